"""Tracks in the MOTChallenge text format."""

from pathlib import Path
from typing import Any

from ..files import writing


class MotFile:
    """Rows of ``frame, id, left, top, width, height, score, -1, -1, -1``.

    As in MOTChallenge, frames and pixels count from 1.
    """

    def __init__(self, path: Path):
        self._path, self._frame_number = path, 0
        with writing(path):
            self._file = path.open("xb", buffering=0)

    def write(self, frame: dict[str, Any]) -> None:
        """Append the next frame of detections.json, whole or not at all."""
        self._frame_number += 1
        rows = []
        for detection in frame["detections"] or ():
            left, top, right, bottom = detection["box"]
            box = f"{left + 1:.2f},{top + 1:.2f},{right - left:.2f},{bottom - top:.2f}"
            rows.append(
                f"{self._frame_number},{detection['id']},{box},{detection['score']},-1,-1,-1\n"
            )
        start, remainder = self._file.tell(), "".join(rows).encode()
        with writing(self._path):
            try:
                while remainder:
                    remainder = remainder[self._file.write(remainder) :]
            except OSError:
                self._file.truncate(start)
                raise

    def close(self) -> None:
        self._file.close()
