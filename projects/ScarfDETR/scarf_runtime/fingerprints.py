"""Short identifiers of a run's inputs, by which a rerun knows that it may resume."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

_SAMPLE_BYTES = 1 << 20


def fingerprint_value(value: object) -> str:
    """Hash a value's JSON form, so that a ledger stores neither paths nor settings."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def fingerprint_files(paths: Sequence[str]) -> str:
    """Hash the files' names and sizes, and the middle of the first and the last file.

    A name that is no file, such as a model's in the zoo, counts by itself.
    """
    files = sorted(Path(path).expanduser() for path in paths)
    sizes = [path.stat().st_size if path.is_file() else None for path in files]
    samples = [_hash_middle(path) for path in files[:1] + files[-1:] if path.is_file()]
    names = [path.name if path.is_file() else str(path) for path in files]
    return fingerprint_value([names, sizes, samples])


def _hash_middle(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _SAMPLE_BYTES) // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()
