"""What happens around the trainer's steps."""

import logging
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from statistics import fmean
from types import FrameType

import torch
from detectron2.engine import HookBase
from detectron2.utils import comm
from detectron2.utils.events import EventWriter

from scarf_runtime.progress import progress_bar
from scarf_runtime.signals import handling_stop_signals

from .machine import peak_gigabytes

logger = logging.getLogger(__name__)


class Schedule(HookBase):
    """Steps a scheduler. A resumed run replays it, so a changed schedule takes effect at once."""

    def __init__(self, scheduler: torch.optim.lr_scheduler.LRScheduler):
        self._scheduler = scheduler

    def before_train(self) -> None:
        self._advance(self.trainer.start_iter)

    def after_step(self) -> None:
        self._advance(1)

    def _advance(self, steps: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            for _ in range(steps):
                self._scheduler.step()


class Every(HookBase):
    """Calls ``action`` after every ``period`` steps, if that is not 0, and after the last."""

    def __init__(self, period: int, action: Callable[[], object], *, at_end: bool):
        self._period, self._action, self._at_end = period, action, at_end

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        due = self._period and done % self._period == 0
        if self._at_end if done == self.trainer.max_iter else due:
            self._action()


class Progress(HookBase):
    """Shows the mean loss and an ETA, and hands the means and the peak memory to the writers."""

    PERIOD = 20

    def __init__(self, build_writers: Callable[[], list[EventWriter]], steps_per_epoch: float):
        self._build_writers, self._steps_per_epoch = build_writers, steps_per_epoch
        self._window: dict[str, list[float]] = defaultdict(list)

    def before_train(self) -> None:
        self._writers = self._build_writers()
        self._start, self._bar, self._remark = time.perf_counter(), ExitStack(), ""
        bar = progress_bar("Training", self.trainer.max_iter, self.trainer.start_iter)
        self._update = self._bar.enter_context(bar)

    def after_step(self) -> None:
        trainer, done = self.trainer, self.trainer.iter + 1
        for name, value in trainer.metrics.items():
            self._window[name].append(value)
        self._update(done, f" {done}/{trainer.max_iter}{self._remark}")
        if done % self.PERIOD and done not in (trainer.start_iter + 1, trainer.max_iter):
            return
        # The storage keeps all that it is given, so it gets one mean for each period.
        means = {name: fmean(values) for name, values in self._window.items()}
        means["peak_gigabytes"] = peak_gigabytes(trainer.step.device)
        self._window.clear()
        trainer.storage.put_scalars(**means, smoothing_hint=False)
        for writer in self._writers:
            writer.write()
        pace = (time.perf_counter() - self._start) / (done - trainer.start_iter)
        self._remark = f", loss {means.get('total_loss', float('nan')):.2f}"
        logger.info(
            f"step {done}/{trainer.max_iter}  epoch {done / self._steps_per_epoch:.1f}  "
            f"loss {means.get('total_loss', float('nan')):.3f}  lr {means['lr']:.1e}  "
            f"{pace:.2f} s/step  ETA {timedelta(seconds=round(pace * (trainer.max_iter - done)))}",
            extra={"is_routine": True},
        )

    def after_train(self) -> None:
        getattr(self, "_bar", ExitStack()).close()
        for writer in getattr(self, "_writers", []):
            writer.write()
            writer.close()


def exit_on_signal(message: str) -> AbstractContextManager[None]:
    """On Ctrl-C, SIGTERM or SIGHUP, log ``message`` and exit. Nothing is saved."""

    def handle_signal(number: int, _: FrameType | None) -> None:
        logger.warning("%s", message)
        raise SystemExit(128 + number)

    return handling_stop_signals(handle_signal)


class SaveOnSignal(HookBase):
    """On Ctrl-C, SIGTERM or SIGHUP to any rank, all finish their step, save, and exit."""

    def __init__(self, save: Callable[[], object]):
        self._save, self._received = save, 0
        self._handling = ExitStack()

    def before_train(self) -> None:
        self._handling.enter_context(handling_stop_signals(self._note))

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received = number

    def after_step(self) -> None:
        if received := max(comm.all_gather(self._received)):  # between hosts, and not devices
            self._save()
            logger.info("Stopped after step %d. Go on with --resume.", self.trainer.iter + 1)
            raise SystemExit(128 + received)

    def after_train(self) -> None:
        self._handling.close()
