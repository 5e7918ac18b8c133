"""The checksum that an exported file carries in its metadata.

It is the SHA-256 of the whole file, computed with its own 64 digits set to "0". It is found in the
bytes, so that a damaged graph is never handed to a back end.
"""

import hashlib
from pathlib import Path

from .errors import InputError
from .text import MIB, read_bytes

CHECKSUM_KEY, CHECKSUM_PLACEHOLDER = "scarf_detr_sha256", "0" * 64
# The key, and Protobuf's tag and length of the value that follows it.
_MARKER = CHECKSUM_KEY.encode() + bytes([0x12, len(CHECKSUM_PLACEHOLDER)])
_MAX_FILE_BYTES = 2048 * MIB  # Protobuf's limit


def _compute_checksum(content: bytes) -> tuple[slice, bytes]:
    """Return the range of the stored digits, and the digits that they should be."""
    start = content.rindex(_MARKER) + len(_MARKER)
    end = start + len(CHECKSUM_PLACEHOLDER)
    digest = hashlib.sha256(memoryview(content)[:start])
    digest.update(CHECKSUM_PLACEHOLDER.encode() + content[end:])
    return slice(start, end), digest.hexdigest().encode()


def insert_checksum(content: bytes) -> bytes:
    """Fill in the entry ``CHECKSUM_KEY`` of a serialized model, which holds the placeholder."""
    digits, checksum = _compute_checksum(content)
    return content[: digits.start] + checksum + content[digits.stop :]


def verify_checksum(path: Path) -> None:
    """Raise if the file differs from its checksum. Files before format version 4 have none."""
    if not path.is_file() or _MARKER not in (content := read_bytes(path, _MAX_FILE_BYTES)):
        return
    digits, checksum = _compute_checksum(content)
    if content[digits] != checksum:
        raise InputError(
            f"{path} is damaged: it differs from its checksum. Copy or export it again. If you "
            f"changed it on purpose, remove the metadata entry {CHECKSUM_KEY}."
        )
