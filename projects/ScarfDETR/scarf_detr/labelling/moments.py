"""Chooses the frames that are worth labelling."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from scarf_runtime.result import View

_CELLS, _CHANGE = (64, 48), 12  # a frame is new if some cell differs by this many grey levels
_REMEMBERED = 500  # frames
_NEIGHBOUR = 0.15  # seconds to the frames that a track is followed through


class Moment(NamedTuple):
    view: View
    before: View | None = None  # a video's frames on either side
    after: View | None = None


class MomentPicker:
    """Passes over frames that are nearly the same as an earlier one, or that come too soon.

    Args:
        spacing: for a video, the least seconds between two moments; None for a folder.

    Attributes:
        skipped: how many frames were passed over, by the reason.
    """

    def __init__(self, spacing: float | None):
        self._spacing, self._due, self.skipped = spacing, 0.0, Counter[str]()
        self._seen: deque[tuple[str, np.ndarray]] = deque(maxlen=_REMEMBERED)

    def _is_new(self, view: View) -> bool:
        smalls = (cv2.resize(x, _CELLS, interpolation=cv2.INTER_AREA) for x in view.images.values())
        cells = np.array([np.atleast_3d(x).mean(2, dtype=np.float32) for x in smalls])
        cells -= cells.mean((1, 2), keepdims=True)  # a change of exposure is no news
        for mode, other in reversed(self._seen):
            if mode == view.mode and cv2.norm(cells, other, cv2.NORM_INF) < _CHANGE:
                return False
        self._seen.append((view.mode, cells))
        return True

    def _is_wanted(self, view: View) -> bool:
        if view.frame.time < self._due:
            self.skipped["too soon after another"] += 1
        elif self._is_new(view):
            self._due = view.frame.time + (self._spacing or 0) - 1e-3
            return True
        else:
            self.skipped["nearly the same as another"] += 1
        return False

    def pick(self, views: Iterable[View]) -> Iterator[Moment]:
        if self._spacing is None:
            yield from map(Moment, filter(self._is_wanted, views))
            return
        recent, waiting = deque[View](), deque[Moment]()
        for view in views:
            while waiting and view.frame.time - waiting[0].view.frame.time >= _NEIGHBOUR:
                moment = waiting.popleft()
                yield moment._replace(after=_if_alike(view, moment.view))
            while len(recent) > 1 and view.frame.time - recent[1].frame.time >= _NEIGHBOUR:
                recent.popleft()
            if self._is_wanted(view):
                waiting.append(Moment(view, _if_alike(recent[0], view) if recent else None))
            recent.append(view)
        yield from waiting


def _if_alike(neighbour: View, view: View) -> View | None:
    """A frame that is far off in time, or has lost a camera, says nothing about a track."""
    is_near = abs(neighbour.frame.time - view.frame.time) <= 2 * _NEIGHBOUR
    return neighbour if is_near and neighbour.mode == view.mode else None
