"""What a caller and a calibration state about the sources' timing."""

import logging
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

from ..errors import InputError
from ..rig import MAX_OFFSET, Rig

logger = logging.getLogger(__name__)

FrameRate = float | Mapping[str, float]  # for all cameras, or by camera
MAX_FPS = 1000


class Timing(NamedTuple):
    offset: float | None = None  # replaces the rig's
    fps: FrameRate | None = None  # of sources that state neither timestamps nor a rate
    rig: Rig = Rig()

    def validate(self) -> None:
        offset = 0 if self.offset is None else self.offset
        if not (isinstance(offset, Real) and abs(float(offset)) < MAX_OFFSET):
            raise InputError(f"The offset is {offset!r}. Give it in seconds.")
        rates = self.fps.values() if isinstance(self.fps, Mapping) else [self.fps]
        for rate in rates:
            if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < MAX_FPS):
                raise InputError(f"fps is {rate!r}. Give a rate above 0 and below {MAX_FPS}.")

    def get_fps(self, camera: str) -> float | None:
        return self.fps.get(camera) if isinstance(self.fps, Mapping) else self.fps

    def resolve_offset(
        self, camera_count: int, recordings: Sequence[str] = (), max_offset: float = math.inf
    ) -> float:
        """Return the offset between sources that have timestamps.

        Args:
            recordings: their fingerprints, if they are video files.
        """
        if camera_count < 2:
            self.reject_offset()
            return 0.0
        offset = self._get_stored_offset(recordings) if self.offset is None else self.offset
        if abs(offset) > max_offset:
            raise InputError(
                f"The offset is {offset:g} s. A live camera is delayed in memory, so give at most "
                f"{max_offset:g} s."
            )
        return offset

    def _get_stored_offset(self, recordings: Sequence[str]) -> float:
        if not self.rig.offset:
            return 0.0
        if self.rig.recordings and set(self.rig.recordings) != set(recordings):
            logger.warning(
                "The calibration's offset of %g s was measured on other recordings, so it is not "
                "applied. If it holds for this input too, pass --offset.",
                self.rig.offset,
            )
            return 0.0
        logger.info("Applying the calibration's offset of %g s.", self.rig.offset)
        return self.rig.offset

    def reject_offset(self) -> None:
        """Raise if the caller gave an offset, for sources that are not paired by time."""
        if self.offset:
            raise InputError(
                f"The offset is {self.offset:g}, which is only for two videos, two live cameras, "
                "or images that have timestamps. Remove it."
            )
