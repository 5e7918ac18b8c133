"""Turns a source's timestamps into a time that always advances."""

NOMINAL_FPS = 30.0  # of images that have neither timestamps nor a stated rate


class SteadyClock:
    """Seconds since the first timestamp.

    If a timestamp is missing, repeats or jumps back, as when a recording loops, the time advances
    by ``frame_interval`` and continues from there.
    """

    def __init__(self, frame_interval: float = 1 / NOMINAL_FPS):
        self._frame_interval = frame_interval
        self._origin: float | None = None  # the timestamp that corresponds to time 0
        self._time = -frame_interval

    def advance(self, timestamp: float | None) -> float:
        """Return the time of the next frame, which has ``timestamp``."""
        if timestamp is None or self._origin is None or timestamp - self._origin <= self._time:
            self._time += self._frame_interval
            if timestamp is not None:
                self._origin = timestamp - self._time
        else:
            self._time = timestamp - self._origin
        return self._time
