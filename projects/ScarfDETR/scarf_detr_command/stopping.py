"""Ends a stream cleanly on Ctrl-C, on SIGTERM from Docker or systemd, and on a closed terminal."""

import signal
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from scarf_runtime.signals import handling_stop_signals

T = TypeVar("T")


class _Stopped(BaseException):
    pass


class Stopper:
    """A signal breaks into the wait for an item, but never into the work on one.

    Attributes:
        received: the signal's number, or 0.
    """

    def __init__(self) -> None:
        self.received, self._is_waiting = 0, False
        self.listening = handling_stop_signals(self._note)

    def _note(self, number: int, _: Any) -> None:
        is_second_ctrl_c = self.received == number == signal.SIGINT
        self.received = number
        if self._is_waiting:
            self._is_waiting = False
            raise _Stopped
        if is_second_ctrl_c:
            raise KeyboardInterrupt

    def until_stopped(self, items: Iterable[T]) -> Iterator[T]:
        try:
            self._is_waiting = True
            for item in () if self.received else items:
                self._is_waiting = False
                yield item
                self._is_waiting = True
                if self.received:
                    return
        except _Stopped:
            return
        finally:
            self._is_waiting = False
