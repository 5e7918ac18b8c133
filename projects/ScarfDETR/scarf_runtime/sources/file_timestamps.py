"""Reads the timestamp in an image file's name."""

import re
from datetime import datetime

# After a separator other than a decimal point, other digit counts are more likely a counter.
_FRACTION = r"(?:[.,](\d+)|[-_]?(\d{3}|\d{6}|\d{9}))?(?!\d)"
# 2024-05-01T12-30-59.250, 20240501_123059_250, 20240501123059250 and similar.
_DATE_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)[-_T /]?"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)" + _FRACTION + "(Z?)"
)
# Unix time from 2001 to 2033: seconds with an optional fraction, or ms, us or ns.
_UNIX_TIME = re.compile(r"(?<![\d.])(1\d{9})" + _FRACTION)
_DECIMAL_SECONDS = re.compile(r"(?<![\d.])\d+\.\d{2,}(?![\d.])")


def parse_wall_time(key: str) -> float | None:
    """Return the Unix time that a key spells. A date is local time, unless it ends in ``Z``."""
    if match := _DATE_TIME.search(key):
        year, month, day, hour, minute, second, decimals, subseconds, zone = match.groups()
        try:
            text = f"{year}-{month}-{day}T{hour}:{minute}:{second}{zone}"
            fraction = float(f"0.{decimals or subseconds or 0}")
            return datetime.fromisoformat(text).timestamp() + fraction
        except (ValueError, OSError):  # the digits are no date
            pass
    if match := _UNIX_TIME.search(key):
        return float(f"{match[1]}.{match[2] or match[3] or 0}")
    return None


def parse_decimal_seconds(key: str) -> float | None:
    """Return seconds from an unknown origin, such as ``83.250`` since a device's boot."""
    matches = _DECIMAL_SECONDS.findall(key)
    return float(matches[-1]) if matches else None
