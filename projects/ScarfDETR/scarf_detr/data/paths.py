"""Validates the paths that manifests and list files contain."""

import os
from pathlib import Path

from scarf_runtime.errors import InputError

_MAX_NAME_LENGTH, _MAX_PATH_LENGTH = 255, 2048


def parse_path(text: str, source: object) -> Path:
    """Return ``text`` as a path, with Windows' separators and a leading ``~`` resolved.

    Raises:
        InputError: naming ``source``, if no file system accepts the path.
    """
    path = Path(text.replace("\\", "/"))
    try:
        if b"\0" in os.fsencode(path):
            raise ValueError("it contains a null character")
        if len(text) > _MAX_PATH_LENGTH or any(len(x) > _MAX_NAME_LENGTH for x in path.parts):
            raise ValueError("it is too long")
        return path.expanduser()
    except (RuntimeError, ValueError) as error:  # the first is for an unknown user's home
        cause = str(error).rstrip(".")
        raise InputError(
            f"{source}: {text[:80]!r} is not a valid path ({cause}). Fix it."
        ) from error
