"""What ``predict`` says as it goes, and at its end."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from scarf_runtime.errors import InputError, some

if TYPE_CHECKING:
    from scarf_runtime import Result


class Tally:
    """Says when a camera goes and comes back, and counts what happened."""

    def __init__(self, cameras: Sequence[str], say: Callable[[str], object], is_video: bool):
        self._states, self._say = dict.fromkeys(cameras, "working"), say
        self._is_video, self._failing = is_video, set[str]()
        self._modes: Counter[str] = Counter()
        self._boxes: Counter[str] = Counter()
        self.errors = self._blind = self._tracks = self._max_track_id = 0
        self.first_error = ""

    def note(self, result: "Result") -> None:
        frame = result.frame
        for camera, error in frame.errors.items():
            is_lasting = self._is_video or camera == "pair"  # it would be said of every frame
            if not (is_lasting and camera in self._failing):
                print(f"Skipped: {error}", file=sys.stderr)
        self._failing = set(frame.errors)
        self.first_error = self.first_error or next(iter(frame.errors.values()), "")
        for camera, before in self._states.items():
            state = result.faults.get(camera, "working" if camera in frame.images else "missing")
            if state != before:
                self._say(f"{frame.key}: {camera} is {state}{' again' * (state == 'working')}")
            self._states[camera] = state
        self.errors += len(frame.errors)
        self._blind += result.view is None
        self._modes[" + ".join(result.modalities) or "no usable picture"] += 1
        self._boxes.update(result.names)
        if result.ids is not None:  # a new track has a higher id than all before it
            new_ids = result.ids[result.ids > self._max_track_id]
            self._tracks += len(new_ids)
            self._max_track_id = int(new_ids.max(initial=self._max_track_id))

    @property
    def frames(self) -> int:
        return self._modes.total()

    def summary(self) -> str:
        boxes = some((f"{count} {name}" for name, count in self._boxes.most_common()), 10)
        tracks = f" on {self._tracks} track{'s' * (self._tracks > 1)}" if self._tracks else ""
        modes = ", ".join(f"{count} with {mode}" for mode, count in self._modes.items())
        return f"Found {boxes or 'nothing'}{tracks}. Frames: {modes or 'none'}."

    def raise_if_failed(self, is_live: bool) -> None:
        """A live camera that was away for a while, and was said to be, is no failure."""
        is_all_blind = 0 < self._blind == self.frames
        if self.errors or (is_all_blind if is_live else self._blind):
            raise InputError(
                f"{self.errors} inputs could not be used, and {self._blind} frames had no usable "
                "picture: their detections are null, which is not an empty scene. Check those "
                "files or cameras. The rest is done."
            )
