"""Notices a camera that goes on sending frames, but no picture. It judges the raw pixels."""

import math
from collections.abc import Collection, Mapping

import cv2
import numpy as np

from .blank_frames import GRID_SIZE, blank_fault, compute_cell_means, sample_rows
from .clock import SteadyClock

# In grey levels of 8 bits:
_CHANGE, _MOTION = 2.0, 8.0  # of a cell
_REPEAT, _NOISE = 0.03, 0.3  # a pixel's mean change: less than any sensor's noise, and a sensor's
# In seconds. A 9 Hz thermal core holds each picture for 0.11 s, or 0.13 s when read at 30 Hz.
_LONG_HOLD, _FREEZE, _PAUSE = 0.2, 0.4, 0.5


class _History:
    """When one camera's picture last changed, moved, and was held bit for bit."""

    def __init__(self, image: np.ndarray, time: float):
        self.image, self.rows = image, sample_rows(image)
        self.cells = self._at_change = compute_cell_means(self.rows)
        self._at_motion = self.cells.copy()
        self.changed = self.fresh = time
        self.moving_since = self.moved = self.held = -math.inf
        self.cell_moved = np.full(GRID_SIZE, -math.inf)
        self.noisy_pictures = 0  # in a row, up to the newest that was no exact repeat
        self.has_varied = self.lost_an_object = False

    def add(self, image: np.ndarray, time: float) -> None:
        previous, self.image, self.rows = self.rows, image, sample_rows(image)
        cells = self.cells = compute_cell_means(self.rows)
        level = 1 if image.dtype == np.uint8 else max(float(np.ptp(cells)) / 255, 1e-12)
        change = cv2.norm(self.rows, previous, cv2.NORM_L1) / previous.size / level
        if change > _REPEAT:
            self.fresh = time
        elif time - self.fresh >= _LONG_HOLD:
            self.held = time
        if np.abs(cells - self._at_change).max() > _CHANGE * level:
            self.changed, self._at_change = time, cells
        moving = np.abs(cells - self._at_motion).max(2) > _MOTION * level
        if moving.any():
            if time - self.moved > _PAUSE:
                self.moving_since = time
            self.moved = self.cell_moved[moving] = time
            self._at_motion[moving], self.lost_an_object = cells[moving], False
        if change:
            self.has_varied = True
            self.noisy_pictures = self.noisy_pictures + 1 if change > _NOISE or moving.any() else 0

    def look_for_lost_objects(self, other: "_History", time: float) -> None:
        """Note if something stopped in mid-stride here, while the other camera saw it go on."""
        if not _FREEZE <= time - self.moved <= 2 * _FREEZE:
            return
        stopped = self.cell_moved >= self.moved - _LONG_HOLD
        stopped[[0, -1]] = stopped[:, [0, -1]] = False  # there, it may have left the picture
        near = cv2.dilate(stopped.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        self.lost_an_object |= bool((other.cell_moved[near] > self.moved + _LONG_HOLD).any())

    def is_frozen_beside(self, other: "_History", time: float, is_compressed: bool) -> bool:
        # A hold may be briefly broken, since a codec's key frame redraws even a frozen picture.
        holds = self.held >= self.changed and time - self.held <= _PAUSE
        outpaced = other.moved - max(self.changed, other.moving_since) >= _FREEZE
        # A video codec also holds a still scene, whose noise it has removed.
        lost_its_noise = not is_compressed and (self.noisy_pictures >= 3 or not self.has_varied)
        stopped_dead = lost_its_noise or self.lost_an_object
        return holds and outpaced and stopped_dead and time - other.moved <= _PAUSE


class HealthMonitor:
    """Follows a sequence of frames. A camera is well again with its first good frame."""

    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}
        self._clock = SteadyClock()

    def faults(
        self, images: Mapping[str, np.ndarray], time: float, compressed: Collection[str] = ()
    ) -> dict[str, str]:
        """What is wrong with each failing camera's image: it is blank in some way, or "frozen".

        Args:
            compressed: the cameras whose frames are known to come through a lossy video codec.
        """
        histories, faults = self._histories, {}
        time = self._clock.advance(time)
        for camera, image in images.items():
            before = histories[camera].image if camera in histories else None
            if before is None or (before.shape, before.dtype) != (image.shape, image.dtype):
                histories[camera] = _History(image, time)
            elif before is not image:  # or else it is a slower stream's frame, shown again
                histories[camera].add(image, time)
            if fault := blank_fault(image, histories[camera].cells):
                faults[camera] = fault
        if len(images) == 2 and not faults:
            for camera, other in (list(images), list(images)[::-1]):
                histories[camera].look_for_lost_objects(histories[other], time)
                if histories[camera].is_frozen_beside(histories[other], time, camera in compressed):
                    faults[camera] = "frozen"
        return faults
