"""What an exported file costs: its time for a pair, and its accuracy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from scarf_runtime.coverage import both_grids
from scarf_runtime.onnx_backend import OnnxBackend

from ..engine.evaluate import build_evaluator, run_benchmark
from ..inference.onnx_model import load_onnx


def bare_pair(
    path: Path, engine: str | None = None, precision: str = "fp32"
) -> Callable[[], object]:
    """A task that runs the file's network on one pair, and does nothing else."""
    backend = OnnxBackend(path, backend=engine, precision=precision)
    image = np.random.default_rng(0).integers(0, 256, (1, *backend.fixed_size, 3), np.uint8)
    images, coverage = dict.fromkeys(backend.cameras, image), both_grids({}, backend.cameras)
    return partial(backend.engine.run, images, coverage)


def average_precisions(path: Path, dataset: str) -> dict[str, float]:
    """By mode, the file's AP on a registered data set."""
    model, cfg, classes = load_onnx(path)
    scores = run_benchmark(cfg, model, build_evaluator(cfg, dataset, classes))
    modes = ("both", *cfg.INPUT.MODALITIES)
    return {mode: scores[mode]["AP"] for mode in modes if scores.get(mode)}
