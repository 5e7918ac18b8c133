"""A run's length in steps, and its learning rate at each."""

import logging
import math
import time
from collections.abc import Callable

from detectron2.config import CfgNode
from detectron2.utils import comm

from scarf_runtime.errors import InputError

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 2
_TIMED_SHARE, _MOST_TIMED_SECONDS = 0.02, 20


def set_schedule(solver: CfgNode, images: int) -> None:
    """Turn epochs into the iterations that Detectron2's schedulers take."""
    pieces = comm.get_world_size() * solver.ACCUMULATION_STEPS
    if solver.IMS_PER_BATCH % pieces:
        raise InputError(
            f"SOLVER.IMS_PER_BATCH is {solver.IMS_PER_BATCH}. Give a multiple of {pieces}: the "
            "number of processes times SOLVER.ACCUMULATION_STEPS."
        )
    if not solver.MAX_ITER:
        solver.MAX_ITER = max(
            1, solver.MIN_ITER, round(solver.EPOCHS * images / solver.IMS_PER_BATCH)
        )
    if solver.LR_SCHEDULER_NAME != "WarmupMultiStepLR":
        return
    steps = solver.STEPS or [
        round(solver.MAX_ITER * e / solver.EPOCHS) for e in solver.DECAY_EPOCHS
    ]
    solver.STEPS = tuple(sorted({step for step in steps if 0 < step < solver.MAX_ITER}))


def seconds_a_step(take_step: Callable[[], object], enough: float) -> float:
    """The mean of a few steps, over at least ``enough`` seconds. Every rank must call this."""
    for _ in range(_WARM_UP_STEPS):
        take_step()
    start, seconds, count = time.perf_counter(), 0.0, 0
    while count < 3 or seconds < enough:
        take_step()
        seconds, count = max(comm.all_gather(time.perf_counter() - start)), count + 1
    return seconds / count


def steps_in(minutes: float, take_step: Callable[[], object]) -> int:
    seconds = seconds_a_step(take_step, min(_TIMED_SHARE * 60 * minutes, _MOST_TIMED_SECONDS))
    steps = max(1, round(60 * minutes / seconds))
    logger.info(f"A step takes {seconds:.2f} s, so {minutes:g} minutes are {steps} steps.")
    return steps


def keep_length(solver: CfgNode, before: CfgNode) -> None:
    """A run that was given in minutes is not timed again as it resumes."""
    if before.MINUTES:
        solver.MINUTES = solver.MINUTES or before.MINUTES
        solver.MAX_ITER = max(1, round(before.MAX_ITER * solver.MINUTES / before.MINUTES))
        logger.info(f"The run's {solver.MINUTES:g} minutes are {solver.MAX_ITER} steps.")


def build_schedule(cfg: CfgNode) -> Callable[[int], float]:
    """The factor on the learning rates at each step. It has no state for resuming to skew."""
    solver = cfg.SOLVER

    def factor(step: int) -> float:
        if solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
            decay = (1 + math.cos(math.pi * step / solver.MAX_ITER)) / 2
        elif solver.LR_SCHEDULER_NAME == "WarmupStableDecayLR":
            decay_steps = max(1, solver.DECAY_FRACTION * solver.MAX_ITER)
            decay = min(1, (solver.MAX_ITER - step) / decay_steps)
        else:
            decay = solver.GAMMA ** sum(step >= milestone for milestone in solver.STEPS)
        warm = min(1, step / solver.WARMUP_ITERS) if solver.WARMUP_ITERS else 1
        return decay * (warm + (1 - warm) * solver.WARMUP_FACTOR)

    return factor
