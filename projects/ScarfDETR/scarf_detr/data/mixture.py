"""Sampling weights for training on several data sets, and for rare classes."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from detectron2.config import CfgNode

from .index import Record

DATASET_INDEX = "dataset_index"  # the key of a record that gives its index in DATASETS.TRAIN


def compute_image_weights(records: Sequence[Record], class_balance: float) -> np.ndarray:
    """Weight each image by its rarest class's image frequency, to the power ``-class_balance``.

    An image without objects gets the weight of the most frequent class.
    """
    classes_by_image = [
        {item["category_id"] for item in record.get("annotations", []) if not item.get("iscrowd")}
        for record in records
    ]
    image_counts = Counter(index for classes in classes_by_image for index in classes)
    max_count = max(image_counts.values(), default=1)
    rarest_counts = [
        min((image_counts[index] for index in classes), default=max_count)
        for classes in classes_by_image
    ]
    return (max_count / np.array(rarest_counts)) ** class_balance


class DatasetMixture:
    """Samples a data set by its weight, and then records of that set, with replacement."""

    def __init__(
        self,
        records: Sequence[Record],
        *,
        weights: Sequence[float] = (),
        final_weights: Sequence[float] = (),
        class_balance: float = 0.0,
    ):
        """
        Args:
            weights: for each data set, at the start of the run. By default, the sets' sizes.
            final_weights: at the end of the run, with a linear change between. By default,
                ``weights``.
            class_balance: see :func:`compute_image_weights`.
        """
        dataset_indices = np.array([record.get(DATASET_INDEX, 0) for record in records])
        sizes = np.bincount(dataset_indices, minlength=len(weights))
        self._initial_probabilities = _normalize(np.array(weights or sizes) * (sizes > 0))
        self._final_probabilities = _normalize(
            np.array(final_weights or weights or sizes) * (sizes > 0)
        )
        self._record_indices = [np.flatnonzero(dataset_indices == i) for i in range(len(sizes))]
        self._cumulative_weights = [
            compute_image_weights([records[i] for i in indices.tolist()], class_balance).cumsum()
            for indices in self._record_indices
        ]

    @classmethod
    def from_config(cls, cfg: CfgNode, records: Sequence[Record]) -> Self | None:
        """Return None if the config asks for no weighting."""
        options = cfg.DATASETS
        if not (options.WEIGHTS or options.FINAL_WEIGHTS or options.CLASS_BALANCE):
            return None
        return cls(
            records,
            weights=options.WEIGHTS,
            final_weights=options.FINAL_WEIGHTS,
            class_balance=options.CLASS_BALANCE,
        )

    def sample_records(self, seed: int, progress: float, count: int) -> list[int]:
        """Return the indices of ``count`` records of one set, at ``progress`` from 0 to 1."""
        generator = np.random.default_rng(seed)
        initial, final = self._initial_probabilities, self._final_probabilities
        dataset = generator.choice(len(initial), p=(1 - progress) * initial + progress * final)
        cumulative = self._cumulative_weights[dataset]
        positions = cumulative.searchsorted(generator.random(count) * cumulative[-1])
        return self._record_indices[dataset][positions].tolist()


def _normalize(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
