"""Trains and scores one variant with one seed, or reads back what that gave."""

from collections.abc import Mapping
from pathlib import Path

from detectron2.config import CfgNode

from scarf_detr import InputError
from scarf_detr.config import parse_config
from scarf_detr.data import class_names, load_records
from scarf_detr.engine import Trainer, evaluate
from scarf_detr.engine.datasets import fingerprint
from scarf_detr.evaluation import RESULT_FILE, Benchmark, read_results
from scarf_detr.evaluation.folder import result_file
from scarf_detr.evaluation.matching import NOTHING, Found
from scarf_runtime.files import write_text

from .variants import FilledInBlack, Variant

Detections = dict[str, list[Found]]  # by mode, in the order of a benchmark's images


def _labels(dataset: str) -> str:
    return fingerprint(load_records(dataset), class_names(dataset))


def claim_folder(folder: Path, cfg: CfgNode) -> None:
    """Results of another config or training set must never pass for this one's."""
    about = cfg.clone()
    about.DATASETS.TRAIN = tuple(map(_labels, cfg.DATASETS.TRAIN))
    about.OUTPUT_DIR = about.MODEL.DEVICE = about.SOLVER.FEATURE_CACHE = ""
    path = folder / "variant.yaml"
    if not path.exists():
        write_text(path, about.dump())
    elif parse_config(path.read_text()) != parse_config(about.dump()):  # newer keys take defaults
        raise InputError(
            f"{folder} holds a run with another config or training set. Choose another --output."
        )


def scores_folder(run: Path, benchmark: Benchmark) -> Path:
    return run / f"scores_{_labels(benchmark.name)[:8]}"


def run_variant(
    cfg: CfgNode, variant: Variant, benchmarks: Mapping[str, Benchmark]
) -> dict[str, Detections]:
    """By benchmark, the detections of the run in OUTPUT_DIR, which is made if need be."""
    claim_folder(Path(cfg.OUTPUT_DIR), cfg)
    folders = {
        title: scores_folder(Path(cfg.OUTPUT_DIR), benchmark)
        for title, benchmark in benchmarks.items()
    }
    if waiting := [title for title in folders if not (folders[title] / RESULT_FILE).exists()]:
        trainer = Trainer(cfg, resume=True)
        trainer.train()
        model = trainer.trained_model
        if variant.fills_in_black:
            model = FilledInBlack(model, cfg.INPUT.MODALITIES)
        for title in waiting:
            evaluate(trainer.cfg, model, trainer.classes, [benchmarks[title].name], folders[title])

    only = cfg.INPUT.SINGLE_MODALITY
    modes = [only] if only else ["both", *cfg.INPUT.MODALITIES]
    return {
        title: read_detections(folders[title], benchmarks[title], modes) for title in benchmarks
    }


def read_detections(folder: Path, benchmark: Benchmark, modes: list[str]) -> Detections:
    files = {mode: folder / result_file(mode) for mode in modes}
    found = {mode: read_results(file, benchmark) for mode, file in files.items() if file.exists()}
    return {
        mode: [images.get(image, NOTHING) for image in benchmark.image_ids]
        for mode, images in found.items()
    }
