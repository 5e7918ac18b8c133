"""What each training step sees, as a function of the seed and the step alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .mixture import DatasetMixture

_ORDER, _DROPOUT, _SAMPLE, _MODEL, _COMPANIONS, _MIXTURE = range(6)  # independent random streams


class Draw(NamedTuple):
    record: int
    seed: int  # for the mapper
    dropout: bool | None  # None leaves it to the mapper
    companions: tuple[int, ...] = ()  # other records, for a mosaic
    progress: float = 0  # the share of the run that is done


def _seed(*words: int) -> int:
    return int(np.random.SeedSequence(words).generate_state(1)[0])


def model_seed(seed: int, step: int, rank: int) -> int:
    """The seed of the model's own draws in a step: denoising noise and drop path."""
    return _seed(seed, _MODEL, step, rank)


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng(_seed(seed, _ORDER, epoch)).permutation(size)


@dataclass(frozen=True)
class StepSampler:
    """A batch sampler over shuffled epochs laid end to end. Ranks share out each batch.

    With a ``mixture``, records are sampled from it instead, and there are no epochs.

    Modality dropout is drawn once a step, alike on every rank, as the shapes in Sec. 3.3 imply.
    Drawn for each pair at 60%, single views would make up 75% of every step's loss.
    """

    size: int
    batch_size: int  # over all ranks
    steps: range
    seed: int
    dropout_ratio: float | None
    rank: int = 0
    world_size: int = 1
    companions: int = 0
    mixture: DatasetMixture | None = None

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[list[Draw]]:
        share = self.batch_size // self.world_size
        for step in self.steps:
            ratio = self.dropout_ratio
            dropout = None if ratio is None else _seed(self.seed, _DROPOUT, step) < ratio * 2**32
            first = step * self.batch_size + self.rank * share
            yield [self._draw(position, step, dropout) for position in range(first, first + share)]

    def _draw(self, position: int, step: int, dropout: bool | None) -> Draw:
        progress = step / self.steps.stop
        record, *companions = self._choose_records(position, progress)
        draw = Draw(record, _seed(self.seed, _SAMPLE, position), dropout)
        return (
            draw._replace(companions=tuple(companions), progress=progress) if companions else draw
        )

    def _choose_records(self, position: int, progress: float) -> list[int]:
        """Return the index of the sample's record, followed by those of its companions."""
        if self.mixture:
            seed = _seed(self.seed, _MIXTURE, position)
            return self.mixture.sample_records(seed, progress, 1 + self.companions)
        epoch, index = divmod(position, self.size)
        record = int(_epoch_order(self.seed, epoch, self.size)[index])
        seeds = (_seed(self.seed, _COMPANIONS, position, i) for i in range(self.companions))
        return [record, *(seed % self.size for seed in seeds)]
