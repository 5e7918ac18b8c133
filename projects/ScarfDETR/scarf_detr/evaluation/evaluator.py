"""The benchmark as a Detectron2 evaluator."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils import comm

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.errors import InputError, some
from scarf_runtime.thresholds import DEFAULT_THRESHOLD, Thresholds

from ..data.camera_labels import iterate_all_annotations
from ..data.synonyms import find_classes
from .benchmark import Benchmark, Scores
from .folder import ScoreFolder, result_file
from .matching import Found
from .result_files import write_results
from .scored import About


class ModalityEvaluator(DatasetEvaluator):
    """Scores a model's ``modes`` outputs, which ``PairedDatasetMapper`` asks it for.

    Args:
        output_dir: where to write the scores, the mixes and each mode's COCO results, if anywhere.
        model_classes: the names of the model's classes, which are matched to the data set's by
            name, whatever its case, or by a synonym. By default they are the data set's own.
        seed: of the mixes.
        most: how many of an image's detections of each class count.
        threshold: the score at which precision, recall and the errors are counted.
    """

    def __init__(
        self,
        dataset_name: str,
        output_dir: str | Path | None = None,
        *,
        model_classes: Sequence[str] | None = None,
        modalities: Sequence[str] = CAMERAS,
        seed: int = 0,
        most: int = 100,
        threshold: float | Thresholds = DEFAULT_THRESHOLD,
    ):
        self.benchmark = Benchmark(dataset_name, modalities, seed, most, threshold)
        self._folder = None if output_dir is None else score_folder(output_dir, modalities)
        classes = self.benchmark.classes
        model_classes = classes if model_classes is None else model_classes
        # A synonym counts only where the model has no class of the very name.
        sources = find_classes(classes, model_classes)
        meant = {model_classes[index].casefold() for index in sources if index is not None}
        places = zip(model_classes, find_classes(model_classes, classes), strict=True)
        labels = [x if x is not None and name.casefold() in meant else -1 for name, x in places]
        used = {
            a["category_id"] for r in self.benchmark.records for a in iterate_all_annotations(r)
        }
        if unknown := [classes[label] for label in sorted(used.difference(labels))]:
            raise InputError(
                f"{dataset_name} has classes that the model lacks: {some(unknown)}. The model has "
                f"{some(model_classes, 20)}. Rename or drop them in the manifest."
            )
        self._labels = np.array(labels)
        self.reset()

    def reset(self) -> None:
        self.found: dict[str, dict[Any, Found]] = defaultdict(dict)

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for sample, output in zip(inputs, outputs, strict=True):
            if "modes" not in output:
                raise InputError(
                    "ModalityEvaluator needs the detections of every mode. Load the data with "
                    "PairedDatasetMapper(cfg, is_train=False), and leave TEST.ALL_MODES on."
                )
            for mode, instances in output["modes"].items():
                self.found[mode][sample["image_id"]] = self.rows(instances)

    def rows(self, instances: Instances) -> Found:
        """A model's detections in the data set's classes."""
        rows = convert_to_rows(instances)
        classes = rows[:, 5].astype(int)
        if classes.max(initial=0) >= len(self._labels):
            raise InputError(
                f"The model has more classes than the {len(self._labels)} that ModalityEvaluator "
                "knows. Pass model_classes, or set MODEL.DETECTOR.NUM_CLASSES."
            )
        rows[:, 5] = self._labels[classes]
        return rows[rows[:, 5] >= 0]

    def evaluate(self) -> Scores:
        """{setting: {"AP": ..., "AP50": ..., "AP75": ..., "AP-person": ...}} on the main rank."""
        ranks = comm.gather(dict(self.found))
        if not comm.is_main_process():
            return {}
        found: dict[str, dict[Any, Found]] = {"both": {}}
        for rank in ranks:
            for mode, images in rank.items():
                found.setdefault(mode, {}).update(images)
        self.found = found
        scores = self.benchmark.score(found)
        if self._folder:
            with self._folder.replacing() as folder:
                self.save(scores, folder, About(data=self.benchmark.title))
        return OrderedDict(scores)

    def save(self, scores: Scores, folder: Path, about: About) -> None:
        for mode, images in self.found.items():
            write_results(folder / result_file(mode), images, self.benchmark)
        self.benchmark.save(scores, folder, about)


def convert_to_rows(instances: Instances) -> Found:
    instances = instances.to("cpu")
    corners = instances.pred_boxes.tensor.numpy()
    sizes = corners[:, 2:] - corners[:, :2]
    columns = [corners[:, :2], sizes, instances.scores.numpy(), instances.pred_classes.numpy()]
    return np.column_stack(columns).astype(np.float32)


def score_folder(path: str | Path, modalities: Sequence[str], *more: str) -> ScoreFolder:
    """The folder that takes what an evaluator saves, and ``more`` files."""
    return ScoreFolder(path, [*map(result_file, ["both", *modalities]), *more])
