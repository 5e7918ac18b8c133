"""detections.json, with one frame to a line. It is valid JSON after every frame."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..files import writing

_HEADER_START, _HEADER_END, _FOOTER = b'{"classes": [', b'"frames": [', b"\n]}\n"


class DetectionsFile:
    """Creates the file, or with ``kept_frame_count`` continues it after that many frames.

    Attributes:
        header_size: the bytes before the first frame.
    """

    def __init__(self, path: Path, classes: Sequence[str], kept_frame_count: int = 0):
        header = f'{{"classes": {json.dumps(list(classes))}, '.encode() + _HEADER_END
        self._path, self.header_size = path, len(header)
        with writing(path):
            self._file = path.open("r+b" if kept_frame_count else "xb", buffering=0)
        self._separator, self._length = b"\n", 0
        if kept_frame_count:
            self._separator, self._length = b",\n", _find_end_of_frame(path, kept_frame_count)
        self._append(b"" if kept_frame_count else header)
        self._file.truncate()

    def write(self, line: str) -> None:
        self._append(self._separator + line.encode())
        self._separator = b",\n"

    def _append(self, content: bytes) -> None:
        """One write puts it and a new footer over the old footer."""
        with writing(self._path):
            self._file.seek(self._length)
            try:
                remainder = content + _FOOTER
                while remainder:
                    remainder = remainder[self._file.write(remainder) :]
            except OSError:  # the old footer's space is still allocated, even on a full disk
                self._file.seek(self._length)
                self._file.write(_FOOTER)
                self._file.truncate()
                raise
        self._length += len(content)

    def close(self) -> None:
        self._file.close()


def _find_end_of_frame(path: Path, frame_count: int) -> int:
    with path.open("rb") as file:
        for _ in range(frame_count):  # the header, and all frames but the last
            file.readline()
        return file.tell() + len(file.readline().rstrip(b",\n"))


def read_frames(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the complete frames of such a file, and nothing for any other file."""
    with path.open("rb") as file:
        if not _has_header(file.readline(1 << 20)):
            return
        for line in file:
            try:
                frame = json.loads(line.rstrip(b",\r\n"))
            except ValueError:
                return
            if not isinstance(frame, dict) or "key" not in frame:
                return
            yield frame


def _has_header(first_line: bytes) -> bool:
    return first_line.startswith(_HEADER_START) and first_line.rstrip().endswith(_HEADER_END)
