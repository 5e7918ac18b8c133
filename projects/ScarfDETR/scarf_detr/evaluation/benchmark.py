"""Scores detections in the six settings: both modalities, each alone, and three mixes."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import MetadataCatalog

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.errors import InputError
from scarf_runtime.files import write_json
from scarf_runtime.thresholds import DEFAULT_THRESHOLD, Thresholds

from ..data import class_names, load_records
from .coco import AveragePrecision
from .errors import error_scores, judge
from .matching import NOTHING, Found, Modes, Truth
from .miss_rate import MissRate
from .mixes import SHARES, draw_mix
from .scored import SCORED_FILE, About, Scored
from .thresholds import choose_thresholds, threshold_scores
from .views import IN_VIEW, truth_in_view

logger = logging.getLogger(__name__)

RESULT_FILE, MIXES_FILE = "modality_benchmark.json", "modality_mixes.json"

Scores = dict[str, dict[str, float]]  # by setting or subset/setting, then by metric
FoundByMode = Mapping[str, Mapping[Any, Found]]  # by "both" or modality, then by image_id


class Benchmark:
    """The labels of a registered data set, as they are now, and its mixes.

    Args:
        most: how many of an image's detections of each class count. COCO's AP counts 100.
        threshold: the score at which precision, recall and the errors are counted.
    """

    chooses_thresholds = False  # if true, scoring first replaces them with those that suit the set

    def __init__(
        self,
        dataset_name: str,
        modalities: Sequence[str] = CAMERAS,
        seed: int = 0,
        most: int = 100,
        threshold: float | Thresholds = DEFAULT_THRESHOLD,
    ):
        self.name, self.modalities, self.seed = dataset_name, list(modalities), seed
        self.most = most
        self.thresholds = (
            threshold if isinstance(threshold, Thresholds) else Thresholds(default=threshold)
        )
        self.records = load_records(dataset_name)
        self.classes = class_names(dataset_name)
        self.image_ids = [record["image_id"] for record in self.records]
        if len(set(self.image_ids)) < len(self.image_ids):
            raise InputError(f"{dataset_name} repeats an image_id. Give each record its own.")
        metadata = MetadataCatalog.get(dataset_name)
        self.title = metadata.get("title", dataset_name)
        if metadata.get("is_model_labelled"):
            self.title += " (model-labelled)"
        self._miss_rate, self._subsets = metadata.get("miss_rate"), metadata.get("subsets", {})
        # The class of each category id in the labels, and so in result files; None if dropped.
        self.label_of_category: dict[Any, int | None] = (
            metadata.get("label_of_category")
            or metadata.get("thing_dataset_id_to_contiguous_id")
            or {label: label for label in range(len(self.classes))}
        )
        self._available = {
            record.get("key", str(record["image_id"])): record.get("files", self.modalities[:1])
            for record in self.records
        }
        if len(self._available) < len(self.records):
            raise InputError(f"{dataset_name} repeats a key. Give each record its own.")
        self.mixes = {
            f"mix{share}": draw_mix(self._available, modalities, share, seed) for share in SHARES
        }

    @cached_property
    def truth(self) -> Truth:
        return Truth.of(self.records, self.classes)

    def settings(self) -> dict[str, list[str | None]]:
        """For each setting, the mode of each image; None for one that lacks the modality."""
        settings: dict[str, list[str | None]] = {"both": ["both"] * len(self.records)}
        for modality in self.modalities:
            settings[modality] = [
                modality if modality in present else None for present in self._available.values()
            ]
        for name, mix in self.mixes.items():
            settings[name] = [mix[key] for key in self._available]
        return settings

    def score(self, given: FoundByMode) -> Scores:
        """Score each setting that the ``given`` modes suffice for, and then in each subset.

        Afterwards, ``found``, ``precision`` and ``judged`` hold the detections and their matches.
        """
        self.found = found = {
            mode: [images.get(image_id, NOTHING) for image_id in self.image_ids]
            for mode, images in given.items()
        }
        self.precision = AveragePrecision(self.truth, found, self.most)
        if self.chooses_thresholds:
            settings = self.settings()
            advice = {mode: threshold_scores(self.precision(settings[mode])) for mode in found}
            self.thresholds = choose_thresholds(self.thresholds, [advice], list(found))
        self.judged = {
            mode: judge(
                self.truth.select_mode(mode),
                images,
                self.thresholds.of(mode, self.classes),
                self.most,
            )
            for mode, images in found.items()
        }

        def precisions(modes: Modes) -> dict[str, float]:
            setting = self.precision(modes)
            return setting.scores() | threshold_scores(setting)

        metrics: list[Callable[[Modes], dict[str, float]]] = [
            *([MissRate(self.records, self.truth, found)] if self._miss_rate else []),
            precisions,
            partial(error_scores, self.judged),
        ]
        self._warn_of_the_cap()

        scores: Scores = {}
        parts = {f"{name}/": set(keys) for name, keys in self._subsets.items() if keys}
        for prefix, keys in ({"": set(self._available)} | parts).items():
            for name, everywhere in self.settings().items():
                modes = [
                    m if k in keys else None
                    for k, m in zip(self._available, everywhere, strict=True)
                ]
                if set(modes) - {None} <= set(found):
                    values = [metric(modes) for metric in metrics] if any(modes) else []
                    scores[prefix + name] = {k: x for value in values for k, x in value.items()}
        return scores | self._scores_in_view()

    @cached_property
    def _truths_in_view(self) -> dict[str, Truth | None]:
        return {
            x: truth_in_view(self.truth.select_mode(x), self.records, x) for x in self.modalities
        }

    def _scores_in_view(self) -> Scores:
        """Each camera that covers a part of the picture, on the objects that lie in that part."""
        scores = {}
        for camera, truth in self._truths_in_view.items():
            if truth and camera in self.found:
                precision = AveragePrecision(truth, {camera: self.found[camera]}, self.most)
                scores[camera + IN_VIEW] = precision(self.settings()[camera]).scores()
        return scores

    def _warn_of_the_cap(self) -> None:
        truths = (self.truth.select_mode(mode) for mode in self.found)
        counts = np.max([truth.count_objects() for truth in truths], axis=(0, 2))
        if counts.max() > self.most:
            logger.warning(
                f"warning: {list(self._available)[counts.argmax()]} has {counts.max()} objects of "
                f"one class, but AP counts only {self.most} detections, as COCO's counts 100. Set "
                "TEST.SCORED_DETECTIONS higher to count them all."
            )

    def score_images(self, found: Mapping[Any, Found]) -> dict[str, float]:
        """AP, AP50 and AP75 over just the images in ``found``."""
        images = {"any": [found.get(image_id, NOTHING) for image_id in self.image_ids]}
        precision = AveragePrecision(self.truth, images, self.most, by_size=False)
        return precision(["any" if x in found else None for x in self.image_ids]).main_scores()

    def scored(self, about: About) -> Scored:
        """The last :meth:`score`'s detections, with all that a comparison needs."""
        return Scored(self.truth, self.settings(), self.most, self.found, about)

    def save(self, scores: Scores, folder: Path, about: About) -> None:
        """Write the mixes' lists, what ``compare`` reads, and the scores, with null for NaN."""
        self.scored(about).write(folder / SCORED_FILE)
        lists = {
            name: {m: [key for key in mix if mix[key] == m] for m in self.modalities}
            for name, mix in self.mixes.items()
        }
        write_json(folder / MIXES_FILE, {"seed": self.seed, **lists})
        plain = {
            setting: {metric: None if math.isnan(x) else x for metric, x in metrics.items()}
            for setting, metrics in scores.items()
        }
        write_json(folder / RESULT_FILE, plain)
