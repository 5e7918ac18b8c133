"""Runs a model through the modality benchmark."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluator, inference_on_dataset
from detectron2.utils import comm
from torch import nn

from scarf_runtime.errors import InputError
from scarf_runtime.files import write_json, write_text
from scarf_runtime.output_directory import OutputDirectory
from scarf_runtime.progress import show_progress
from scarf_runtime.rig import Rig
from scarf_runtime.thresholds import Thresholds
from scarf_runtime.zoo import DEFAULT_MODEL

from ..checkpoint import Checkpoint, RunFolder, restore
from ..data import build_test_loader, class_names
from ..data.index import Record
from ..data.loaders import Loader
from ..evaluation import ModalityEvaluator, Scores, format_scores
from ..evaluation.evaluator import score_folder
from ..evaluation.folder import FAULT_FILE, REPORT_FILE
from ..evaluation.report import html_report
from ..evaluation.scored import About, model_name
from ..modeling import optimise_for_cpu

logger = logging.getLogger(__name__)


def build_evaluator(cfg: CfgNode, name: str, classes: Sequence[str]) -> ModalityEvaluator:
    options = {"seed": cfg.TEST.MIX_SEED, "most": cfg.TEST.SCORED_DETECTIONS}
    options["threshold"] = Thresholds(cfg.TEST.THRESHOLDS)
    return ModalityEvaluator(
        name, model_classes=classes, modalities=cfg.INPUT.MODALITIES, **options
    )


class _WithProgress:
    def __init__(self, loader: Any):
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        if not comm.is_main_process():
            return iter(self._loader)
        return show_progress(self._loader, len(self), "Scoring")


def run_inference(model: nn.Module, loader: Any, evaluator: DatasetEvaluator) -> Scores:
    modes = [(module, module.training) for module in model.modules()]
    scores = inference_on_dataset(model, _WithProgress(loader), evaluator)
    for module, training in modes:  # Detectron2 restores one mode for all
        module.training = training
    return scores


def run_benchmark(
    cfg: CfgNode, model: nn.Module, evaluator: DatasetEvaluator, loader: Any = None
) -> Scores:
    """Run the model over a loader, by default that of our evaluator's set, and log the scores."""
    is_ours = isinstance(evaluator, ModalityEvaluator)
    if loader is None:
        loader = benchmark_loader(cfg, evaluator.benchmark.records)
    scores = run_inference(model, loader, evaluator)
    if comm.is_main_process() and is_ours:
        benchmark = evaluator.benchmark
        table = format_scores(scores, cfg.INPUT.MODALITIES, benchmark.thresholds)
        logger.info("%s, %d images:\n%s", benchmark.title, len(benchmark.records), table)
    elif comm.is_main_process():
        logger.info("%s", dict(scores))
    return scores


def benchmark_loader(cfg: CfgNode, records: list[Record]) -> Loader:
    """A test loader whose samples ask the model for all three modes."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.TEST.ALL_MODES = True
    return build_test_loader(cfg, records)


def evaluate(
    cfg: CfgNode,
    model: nn.Module,
    classes: Sequence[str],
    datasets: Sequence[str],
    output_dir: Path | None,
) -> dict[str, Scores]:
    """Score each data set on our benchmark."""
    return score_sets(cfg, model, datasets, output_dir, partial(build_evaluator, classes=classes))


def score_sets(
    cfg: CfgNode,
    model: nn.Module,
    datasets: Sequence[str],
    output_dir: Path | None,
    make_evaluator: Callable[[CfgNode, str], DatasetEvaluator],
    make_loader: Callable[[CfgNode, str], Any] = lambda *_: None,
    about: About | None = None,
) -> dict[str, Scores]:
    """Score each data set, and write its report. With several, each gets a folder of its name."""
    about = about or About(model_name(cfg.MODEL.WEIGHTS))
    results = {}
    evaluators = {name: make_evaluator(cfg, name) for name in datasets}  # each checks its labels
    if output_dir and comm.is_main_process():
        check_folders(cfg, datasets, output_dir)
    for name, folder in score_folders(datasets, output_dir).items():
        evaluator = evaluators[name]
        results[name] = run_benchmark(cfg, model, evaluator, make_loader(cfg, name))
        if folder and isinstance(evaluator, ModalityEvaluator) and comm.is_main_process():
            write_scores(cfg, evaluator, results[name], folder, about)
            logger.info("Wrote %s", folder / REPORT_FILE)
    return results


def write_scores(
    cfg: CfgNode,
    evaluator: ModalityEvaluator,
    scores: Scores,
    folder: Path,
    about: About,
    faults: dict[str, Any] | None = None,
) -> None:
    """Write the scores, the detections and the report, in place of earlier ones."""
    benchmark, rig = evaluator.benchmark, Rig.from_config(cfg.INPUT)
    names = [REPORT_FILE, FAULT_FILE] if faults else [REPORT_FILE]
    with score_folder(folder, cfg.INPUT.MODALITIES, *names).replacing() as staging_path:
        evaluator.save(scores, staging_path, about._replace(data=benchmark.title))
        if faults:
            write_json(staging_path / FAULT_FILE, faults)
        report = html_report(benchmark, scores, about.model, rig, faults)
        write_text(staging_path / REPORT_FILE, report)


def score_folders(datasets: Sequence[str], output_dir: Path | None) -> dict[str, Any]:
    """Each data set's folder, or None."""
    return {x: output_dir / x if output_dir and len(datasets) > 1 else output_dir for x in datasets}


def check_folders(cfg: CfgNode, datasets: Sequence[str], output_dir: Path) -> None:
    """Raise now if :func:`evaluate` would find a user's file in its way."""
    for folder in filter(None, score_folders(datasets, output_dir).values()):
        score_folder(folder, cfg.INPUT.MODALITIES, REPORT_FILE)


def evaluation_folder(output_dir: str | Path) -> Path:
    """Where a separate evaluation writes: never over a training run's own scores and log."""
    run = RunFolder(output_dir)
    return run.path / "eval" if run.checkpoints() else run.path


def evaluate_weights(cfg: CfgNode) -> dict[str, Scores]:
    """Score MODEL.WEIGHTS, or else OUTPUT_DIR's latest checkpoint, on DATASETS.TEST."""
    cfg = cfg.clone()
    cfg.defrost()
    if not cfg.DATASETS.TEST:
        raise InputError(
            "There is nothing to evaluate on. Pass --data with a manifest that has a test split, "
            "or set DATASETS.TEST."
        )
    # A preset names the default model as its run's start, which is not what the run produced.
    is_explicit = cfg.MODEL.WEIGHTS not in ("", DEFAULT_MODEL)
    if not is_explicit and (latest := RunFolder(cfg.OUTPUT_DIR).latest()):
        cfg.MODEL.WEIGHTS, checkpoint = str(latest[0]), latest[1]
    elif cfg.MODEL.WEIGHTS:
        checkpoint = Checkpoint.read(cfg.MODEL.WEIGHTS)
    else:
        raise InputError(f"{cfg.OUTPUT_DIR} holds no checkpoint to evaluate. Set MODEL.WEIGHTS.")
    classes = checkpoint.classes = checkpoint.classes or class_names(cfg.DATASETS.TEST[0])
    checkpoint.use_as_trained(cfg)
    model = optimise_for_cpu(restore(cfg, checkpoint)[0])
    folder = evaluation_folder(cfg.OUTPUT_DIR)
    logger.info("Evaluating %s into %s", cfg.MODEL.WEIGHTS, folder)
    with OutputDirectory(folder).lock() if comm.is_main_process() else nullcontext():
        return evaluate(cfg, model, classes, cfg.DATASETS.TEST, folder)
