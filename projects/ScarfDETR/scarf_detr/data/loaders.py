"""Batches for training and evaluation, on torch's DataLoader."""

import multiprocessing
import random
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetFromList
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from scarf_runtime.errors import InputError
from scarf_runtime.signals import STOP_SIGNALS
from scarf_runtime.threads import read_ahead

from ..config.plugins import SamePlugins
from .index import Record
from .mapper import Mapper, build_mapper
from .mixture import DatasetMixture
from .mosaic import MOST_COMPANIONS
from .sampler import Draw, StepSampler

Batch = list[dict[str, Any]]

_GPU_TEST_BATCH = 4


class _Samples(Dataset):
    def __init__(self, records: list[Record], mapper: Mapper):
        self.plugins = SamePlugins()  # first, so that a spawned worker can unpickle the mapper
        # Serialised, so that forked workers share the records' memory.
        self.records, self.mapper = DatasetFromList(records, copy=False, serialize=True), mapper

    def __getitem__(self, draw: Draw | int) -> dict[str, Any] | InputError:
        if isinstance(draw, Draw):
            record = self.records[draw.record]
            if draw.dropout is not None:
                record |= {"dropout": draw.dropout}
            if draw.companions:
                companions = [self.records[index] for index in draw.companions]
                record |= {"companions": companions, "progress": draw.progress}
            # Seeding the global generators makes any mapper repeatable, a user's too.
            random.seed(draw.seed)
            np.random.seed(draw.seed)
            torch.default_generator.manual_seed(draw.seed)
        else:
            record = self.records[draw]
        try:
            sample = self.mapper(record)
        except InputError as error:
            return error  # raised in a worker, its message would be buried in a traceback
        if sample is None:
            name = record.get("file_name")
            return InputError(f"INPUT.MAPPER returned None for {name}. It must return a dict.")
        return sample


def _start_method() -> str | None:
    """Under the default of Python 3.14, a worker would import torch and the main script again."""
    spawns = multiprocessing.get_start_method(allow_none=True) == "spawn"
    return "fork" if sys.platform == "linux" and not spawns else None


def _leave_signals_to_the_parent(_: int) -> None:
    """Ctrl-C and job schedulers signal every process, but the trainer must finish its step."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _reporting_dead_workers() -> Iterator[None]:
    """Report a worker's death at the next batch. Torch would raise at once, even within a step."""
    is_ours = hasattr(signal, "SIGCHLD") and threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGCHLD, signal.SIG_DFL) if is_ours else None
    try:
        yield
    except (RuntimeError, ConnectionError, EOFError) as error:  # the last two within a transfer
        is_a_death = "exited unexpectedly" in str(error) or not isinstance(error, RuntimeError)
        if not is_a_death or str(error).startswith("Caught"):  # by a worker that lives
            raise
        raise InputError(
            "A process that reads images died, most likely for want of memory. Lower "
            "DATALOADER.NUM_WORKERS. A training run has saved its last step: go on with --resume."
        ) from error
    finally:
        if previous is not None:
            signal.signal(signal.SIGCHLD, previous)


class _Pinnable:
    """A batch whose images can be pinned, so that copying them to a GPU waits for nothing.

    Torch's own way refuses a grey image, whose three channels are one in memory.
    """

    def __init__(self, samples: list[Any]):
        self.samples = samples

    def pin_memory(self) -> "_Pinnable":
        for sample in self.samples:
            if isinstance(sample, dict) and "images" in sample:
                sample["images"] = {name: _pinned(x) for name, x in sample["images"].items()}
        return self


def _pinned(image: torch.Tensor | None) -> torch.Tensor | None:
    return None if image is None else torch.empty_like(image, pin_memory=True).copy_(image)


class Loader:
    def __init__(
        self, samples: _Samples, batches: Iterable[list[Any]], cfg: CfgNode, ahead: int = 0
    ):
        """With no workers, a thread may read ``ahead`` batches, if they draw no random numbers."""
        workers = cfg.DATALOADER.NUM_WORKERS
        self._ahead = 0 if workers else ahead
        self._loader = DataLoader(
            samples,
            batch_sampler=batches,
            num_workers=workers,
            multiprocessing_context=_start_method() if workers else None,
            collate_fn=_Pinnable,
            pin_memory=cfg.MODEL.DEVICE.startswith("cuda"),
            worker_init_fn=_leave_signals_to_the_parent,
            generator=torch.Generator(),  # so that starting it draws nothing from the global one
        )

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Generator[Batch, None, None]:
        batches: Any = iter(self._loader)
        with _reporting_dead_workers() if self._loader.num_workers else nullcontext():
            try:
                for batch in read_ahead(batches, self._ahead):
                    for sample in batch.samples:
                        if isinstance(sample, InputError):
                            raise sample
                    yield batch.samples
            finally:  # still within: a death may break a transfer before its signal arrives
                if self._loader.num_workers:
                    batches._shutdown_workers()  # they would ignore the SIGTERM sent at exit


def build_train_loader(
    cfg: CfgNode, records: list[Record], steps: range, mapper: Mapper | None = None
) -> Loader:
    """This rank's share of the batches of ``steps``, the same for any number of workers."""
    dropout = cfg.INPUT.MODALITY_DROPOUT
    sampler = StepSampler(
        size=len(records),
        batch_size=cfg.SOLVER.IMS_PER_BATCH,
        steps=steps,
        seed=cfg.SEED,
        dropout_ratio=None if dropout.EACH_PAIR else dropout.RATIO,
        rank=comm.get_rank(),
        world_size=comm.get_world_size(),
        companions=MOST_COMPANIONS if cfg.INPUT.AUGMENTATION == "mosaic" else 0,
        mixture=DatasetMixture.from_config(cfg, records),
    )
    samples = _Samples(records, mapper or build_mapper(cfg, True))
    return Loader(samples, sampler, cfg)


def build_test_loader(cfg: CfgNode, records: list[Record]) -> Loader:
    """This rank's share of the records. Only those of one size share a batch, so none is padded."""
    most = cfg.TEST.IMS_PER_BATCH or (1 if cfg.MODEL.DEVICE == "cpu" else _GPU_TEST_BATCH)
    by_size = defaultdict(list)
    for index in range(comm.get_rank(), len(records), comm.get_world_size()):
        record = records[index]
        by_size[(record["height"], record["width"]) if "height" in record else index].append(index)
    batches = [
        x[start : start + most] for x in by_size.values() for start in range(0, len(x), most)
    ]
    samples = _Samples(records, build_mapper(cfg, False))
    return Loader(samples, batches, cfg, ahead=2)
