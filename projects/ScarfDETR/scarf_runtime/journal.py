"""An append-only file of JSON records, which survives ``kill -9`` and a full disk."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .files import write_atomically, writing

Record = dict[str, Any]


def _encode_record(record: Record) -> bytes:
    """The newline comes first, so that it also ends a record that was written in part."""
    return b"\n" + json.dumps(record).encode()


def read_records(path: Path) -> Iterator[Record]:
    """Yield the complete records, or nothing if the file does not exist."""
    with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(record := json.loads(line), dict):
                    yield record


def append_record(path: Path, record: Record, sync: bool = False) -> None:
    with writing(path), path.open("ab") as file:
        file.write(_encode_record(record))
        if sync:
            file.flush()
            os.fsync(file.fileno())


def rewrite_records(path: Path, records: Iterable[Record]) -> None:
    with writing(path), write_atomically(path) as file:
        file.writelines(map(_encode_record, records))
