"""Checks the values in a YAML file that a user wrote."""

import math
import reprlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from .errors import InputError, did_you_mean


def class_name(text: object) -> str:
    return normalize("NFC", str(text).strip())


def numbers(values: Iterable[Any]) -> list[float]:
    """Raises TypeError or ValueError unless all are finite numbers, or text that spells one."""
    result = list(map(float, values))
    if not math.isfinite(sum(result)):
        raise ValueError("a number is not finite")
    return result


class Entry:
    """A value in a YAML file, all of whose scalars are text. It knows its place, for messages."""

    def __init__(self, value: Any, file: Path, place: str = ""):
        self.value, self.file, self.place = value, file, place

    def error(self, cure: str) -> InputError:
        subject = f"{self.file}: {self.place}" if self.place else self.file
        found = "is missing" if self.value in (None, "") else f"is {reprlib.repr(self.value)}"
        return InputError(f"{subject} {found}. {cure}")

    def __bool__(self) -> bool:
        return self.value not in (None, "", "null", "~")

    def __getitem__(self, key: str) -> "Entry":
        return Entry(self.value.get(key), self.file, f"{self.place}.{key}".lstrip("."))

    def items(self, keys: Collection[str] | None = None) -> list[tuple[str, "Entry"]]:
        if self and not isinstance(self.value, dict):
            raise self.error("Give `key: value` pairs.")
        for key in self.value if self else []:
            if keys is not None and key not in keys:
                raise InputError(
                    f"{self.file}: {self[key].place} is no known key.{did_you_mean(key, keys)} "
                    f"The keys here are {', '.join(keys)}."
                )
        return [(key, self[key]) for key in self.value] if self else []

    def text(self, what: str = "a path") -> str:
        if not self or not isinstance(self.value, str):
            raise self.error(f"Give {what}.")
        return self.value

    def texts(self) -> list[str]:
        values = self.value if isinstance(self.value, list) else [self.value] if self else []
        if not all(isinstance(value, str) and value for value in values):
            raise self.error("Give a list of names, such as [a, b].")
        return values

    def classes(self) -> list[str]:
        names = list(map(class_name, self.texts()))
        if len(set(names)) < len(names):
            raise self.error("Give each name once.")
        return names

    def parse_choice(self, options: Collection[str], hint: str = "") -> str:
        """Return the option that the value spells, in any case."""
        choice = str(self.value).strip().lower().replace("_", "-").replace(" ", "-")
        if choice not in options:
            raise self.error(hint or f"Give one of {', '.join(options)}.")
        return choice

    def flag(self) -> bool:
        word = str(self.value).lower() if self else "false"
        if word not in ("true", "yes", "false", "no"):
            raise self.error("Give true or false.")
        return word in ("true", "yes")

    def array(self, shape: tuple[int, ...], cure: str) -> np.ndarray:
        try:
            return np.reshape(numbers(np.ravel(self.value)), shape)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.error(cure) from error
