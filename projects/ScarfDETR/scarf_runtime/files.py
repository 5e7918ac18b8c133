"""Writes files so that a crash or a full disk leaves the old one, never half of the new."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from .errors import InputError

if sys.platform != "win32":
    import fcntl


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file if the disk is full or the folder is read-only."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}). What was written before is "
            "kept. Make room, or choose another folder."
        ) from error


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make a folder, check that it can be written, and keep other commands out of it meanwhile.

    The lock is the system's, so it leaves no file and ends with its process, however that ends.
    """
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another command is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError:  # some network file systems have no locks
            pass
        yield
    finally:
        os.close(descriptor)


@contextmanager
def write_atomically(path: Path, *, shared: bool = False, sync: bool = True) -> Iterator[BinaryIO]:
    """Write a temporary file, and rename it to ``path`` if that succeeds.

    Args:
        shared: other runs may be writing the same file at the same time.
        sync: also survive a power failure, at the cost of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex if shared else 0}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None is replaced until all have been written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(writing(path))
            file = stack.enter_context(write_atomically(path))
            file.write(content)
            file.flush()


def numbered_path(path: Path, may_reuse: Callable[[Path], bool] = lambda _: False) -> Path:
    """``path``, with a number if it is taken."""
    paths = (path.with_stem(f"{path.stem}_{n}") if n > 1 else path for n in count(1))
    return next(x for x in paths if not os.path.lexists(x) or (x.is_file() and may_reuse(x)))


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")
