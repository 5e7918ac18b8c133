"""Chooses score thresholds on training images, when val has too few objects to choose them."""

from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from torch import nn

from scarf_runtime.keys import evenly

from ..data import load_records
from ..data.camera_labels import select_camera_labels
from ..data.index import Record
from ..evaluation import Scores
from ..evaluation.coco import AveragePrecision
from ..evaluation.evaluator import convert_to_rows
from ..evaluation.matching import NOTHING, Found, Truth
from ..evaluation.thresholds import MIN_OBJECT_COUNT, threshold_scores
from .evaluate import benchmark_loader, run_inference

_MAX_IMAGE_COUNT = 100


def needs_training_images(cfg: CfgNode) -> bool:
    """Return whether val has too few objects for the thresholds of any mode that it has images of.

    Without a val split, only fine-tuning needs them: its thresholds are another model's.
    """
    if not cfg.DATASETS.VAL:
        return cfg.SOLVER.TUNING
    counts: dict[str, int] = {}
    for record in (record for name in cfg.DATASETS.VAL for record in load_records(name)):
        for mode in ("both", *record.get("files", ())):
            annotations = select_camera_labels(record, mode).get("annotations", [])
            counts[mode] = counts.get(mode, 0) + sum(not x.get("iscrowd") for x in annotations)
    return min(counts.values()) < MIN_OBJECT_COUNT


def score_training_images(cfg: CfgNode, model: nn.Module, records: Sequence[Record]) -> Scores:
    """Return each mode's threshold scores on a sample of records. Every rank must call this."""
    fully_labelled = [record for record in records if "unlabelled_classes" not in record]
    selected = evenly(fully_labelled, _MAX_IMAGE_COUNT)
    selected = [record | {"image_id": index} for index, record in enumerate(selected)]
    evaluator = _ThresholdEvaluator(Truth.of(selected, cfg.MODEL.DETECTOR.CLASS_NAMES))
    return run_inference(model, benchmark_loader(cfg, selected), evaluator)


class _ThresholdEvaluator(DatasetEvaluator):
    """Takes samples whose ``image_id`` is their index in ``ground_truth``."""

    def __init__(self, ground_truth: Truth):
        self._ground_truth = ground_truth
        self._detections: dict[tuple[str, int], Found] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for sample, output in zip(inputs, outputs, strict=True):
            for mode, instances in output.get("modes", {}).items():
                self._detections[mode, sample["image_id"]] = convert_to_rows(instances)

    def evaluate(self) -> Scores:
        detections = {k: x for rank in comm.all_gather(self._detections) for k, x in rank.items()}
        indices = range(len(self._ground_truth.images))
        scores = {}
        for mode in dict.fromkeys(mode for mode, _ in detections):
            images = [detections.get((mode, index), NOTHING) for index in indices]
            precision = AveragePrecision(self._ground_truth, {mode: images}, by_size=False)
            modes = [mode if (mode, index) in detections else None for index in indices]
            scores[mode] = threshold_scores(precision(modes), always_choose=True)
        return scores
