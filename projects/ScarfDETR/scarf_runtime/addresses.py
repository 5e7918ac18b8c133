"""Names of sources that are safe to show: a camera's address often holds its password."""

import os
import re
from pathlib import Path

_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*)(:\d{1,5})?")
_SCHEME = re.compile(r"[A-Za-z][\w+.-]*")
# A URL with a mistyped or missing scheme.
_MALFORMED_URL = re.compile(
    r":[^\\]*@|(?i:pass(word)?|pwd)="
    r"|^(?i:https?|rtsps?|rtmps?)[:/]|^(\d+\.){3}\d+[:/]|^[\w.-]+:\d+/"
)


def printable(name: str) -> str:
    """A file's name, with an escape for each byte that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def is_device(source: str) -> bool:
    path = Path(source.partition("?")[0])
    if source.partition("?")[0].isdecimal():
        return not (path.exists() or os.path.lexists(source))
    # Ordinary files may lie under /dev/shm, and a camera that is unplugged is not there at all.
    return path.is_fifo() or (source.startswith("/dev/") and not (path.is_file() or path.is_dir()))


def public_name(source: str) -> str:
    """Return a path as it is, and of a URL only the scheme, host and port.

    Cameras put passwords and keys of any length in the login, the path and the query.
    """
    scheme, separator, remainder = source.partition("://")
    if not separator:
        is_url = _MALFORMED_URL.search(source) and not os.path.lexists(source)
        return "the address" if is_url else printable(source)
    if not _SCHEME.fullmatch(scheme):
        return "the address"
    login, _, location = remainder.rpartition("@")
    host = re.split("[/?#;]", location)[0]
    # With a delimiter before the last "@", no rule tells the host from a part of the password.
    is_unambiguous = not re.search("[/?#]", login) and _HOST_AND_PORT.fullmatch(host)
    return f"{scheme}://{host if is_unambiguous else '...'}"
