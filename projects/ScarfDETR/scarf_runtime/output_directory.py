"""Owns a command's output directory: its lock, the files that it wrote, and the state of its run.

A hidden ledger has a checksum of each file that a command wrote. Any other file, and one that was
changed since, is the user's, and is never replaced or removed.
"""

import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from .errors import InputError
from .files import claim, numbered_path, replace_files, write_atomically, writing
from .journal import Record, append_record, read_records, rewrite_records

LEDGER_NAME = ".scarf-detr-outputs.jsonl"
_STAGING_NAME = ".scarf-detr-staging"
_MAX_CHECKED_BYTES = 1 << 24  # of a file's beginning; its size covers the rest


class _FileVersion(NamedTuple):
    group: str  # the type of run that wrote it
    size: int | None  # None while the file grows
    checked_size: int
    crc: int  # of the first `checked_size` bytes

    def to_record(self, name: str) -> Record:
        identity = {"size": self.size, "checked_size": self.checked_size, "crc": self.crc}
        return {"file": name, "group": self.group, **identity}

    def matches(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file():
            return False
        has_size = self.size in (None, path.stat().st_size)
        return has_size and _compute_crc(path, self.checked_size) == self.crc


def _compute_crc(path: Path, byte_count: int) -> int:
    with path.open("rb") as file:
        return zlib.crc32(file.read(byte_count))


def _read_version(path: Path, group: str, header_size: int | None = None) -> _FileVersion:
    size = path.stat().st_size if header_size is None else None
    checked_size = min(header_size or size or 0, _MAX_CHECKED_BYTES)
    return _FileVersion(group, size, checked_size, _compute_crc(path, checked_size))


class OutputDirectory:
    """Files are named by their POSIX paths relative to ``path``. Change them only in :meth:`lock`.

    Attributes:
        unfinished_run: the settings of a run that was interrupted, or None.
    """

    def __init__(self, path: Path):
        self.path, self._ledger = path, path / LEDGER_NAME
        self._ledger_lock = threading.Lock()  # pictures are written by another thread
        self._read_ledger()

    def _read_ledger(self) -> None:
        self._versions: dict[str, list[_FileVersion]] = {}  # in the order of their creation
        self.unfinished_run: Record | None = None
        for record in read_records(self._ledger):
            with suppress(KeyError, TypeError):
                self._apply_record(record)

    def _apply_record(self, record: Record) -> None:
        if "run" in record:
            self.unfinished_run = record["run"]
            return
        name = record["file"]
        version = _FileVersion(
            record["group"], record["size"], record["checked_size"], record["crc"]
        )
        # A replacement is recorded before the rename, so the file is this version or the last.
        previous = self._versions.get(name, [])[-1:] if record.get("replaces") else []
        self._versions[name] = [*previous, version]

    def _append_record(self, record: Record) -> None:
        with self._ledger_lock:
            append_record(self._ledger, record)
            self._apply_record(record)

    @contextmanager
    def lock(self) -> Iterator[Self]:
        """Create the directory, and keep other commands out of it."""
        with claim(self.path):
            self._read_ledger()  # another command may have finished since the constructor ran
            yield self

    @property
    def has_ledger(self) -> bool:
        return self._ledger.exists()

    def start_run(self, settings: Mapping[str, Any]) -> None:
        """Record what a rerun must match to resume. ``settings`` must survive JSON unchanged."""
        self._append_record({"run": dict(settings)})

    def finish_run(self) -> None:
        self._append_record({"run": None})

    def list_files(self, group: str) -> list[str]:
        """Return the names that a group has written, oldest first."""
        return [name for name, versions in self._versions.items() if versions[-1].group == group]

    def owns(self, name: str) -> bool:
        """Whether a command wrote this file, and nothing has changed it since."""
        path = self.path / name
        is_inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
        return is_inside and any(version.matches(path) for version in self._versions.get(name, ()))

    def find_unused_name(self, name: str) -> str:
        """Return ``name``, or a numbered one if a file has that name."""
        return str(PurePosixPath(name).with_name(numbered_path(self.path / name).name))

    def write_file(self, name: str, content: bytes, group: str, sync: bool = False) -> None:
        """Write a whole file. It may replace only one that :meth:`owns` confirms."""
        path = self.path / name
        if os.path.lexists(path) and not self.owns(name):
            raise InputError(
                f"{path} was changed by another program, so it is kept. Move it, or choose another "
                "--output."
            )
        checked_size = min(len(content), _MAX_CHECKED_BYTES)
        version = _FileVersion(
            group, len(content), checked_size, zlib.crc32(content[:checked_size])
        )
        with writing(path), write_atomically(path, sync=sync) as file:
            file.write(content)
            file.flush()
            self._append_record(version.to_record(name) | {"replaces": True})

    @contextmanager
    def stage_files(self, group: str) -> Iterator[Path]:
        """Yield an empty directory, whose files are moved here if the block does not raise."""
        staging_path = self.path / _STAGING_NAME
        shutil.rmtree(staging_path, ignore_errors=True)  # of a run that was killed
        try:
            with writing(self.path):
                staging_path.mkdir(parents=True)
                yield staging_path
                for path in sorted(staging_path.iterdir()):
                    self._append_record(_read_version(path, group).to_record(path.name))
                    path.replace(self.path / path.name)
        finally:
            shutil.rmtree(staging_path, ignore_errors=True)

    def find_appendable_path(self, name: str, first_line_pattern: bytes) -> Path:
        """Return the path of a log that another library appends to, numbered if ``name`` is taken.

        Such a file is identified by its first line, since that library creates it.
        """

        def is_appendable(path: Path) -> bool:
            with path.open("rb") as file:
                line = file.readline(1 << 16)
            return not line or bool(re.match(first_line_pattern, line))

        return numbered_path(self.path / name, is_appendable)

    def write_unique_file(self, name: str, content: bytes) -> Path:
        """Write a file that is never replaced. It is numbered if ``name`` has other content."""
        path = numbered_path(self.path / name, lambda other: other.read_bytes() == content)
        if not path.exists():
            replace_files({path: content})
        return path

    def register_file(self, name: str, group: str, header_size: int | None = None) -> None:
        """Take ownership of a file that was written directly.

        Args:
            header_size: for a file that still grows, how many of its first bytes will not change.
        """
        self._append_record(_read_version(self.path / name, group, header_size).to_record(name))

    def remove_files(self, names: list[str]) -> None:
        """Remove those that :meth:`owns` confirms and their empty directories. Forget them all."""
        with writing(self.path), self._ledger_lock:
            for name in names:
                if self.owns(name):
                    (self.path / name).unlink()
                    self._remove_empty_parents(name)
                self._versions.pop(name, None)
            records = [x[-1].to_record(name) for name, x in self._versions.items()]
            rewrite_records(self._ledger, [*records, {"run": self.unfinished_run}])

    def _remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):  # at the first one that is not empty
            for parent in PurePosixPath(name).parents[:-1]:
                (self.path / parent).rmdir()
