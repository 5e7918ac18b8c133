"""Calls on ``transformers``, with plain errors for what it lacks or has moved."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from typing import Any

from packaging.version import Version
from safetensors import SafetensorError

from scarf_runtime.errors import InputError

from .directory import check_config_files, check_weight_files

# The releases that `make check-transformers` tests. A newer one is tried, and not refused.
OLDEST = "5.9.0"
NEWEST = "5.27.1"
_INSTALL = f"pip install 'transformers>={OLDEST},<={NEWEST}' timm"


@cache
def installed() -> Version:
    return Version(version("transformers"))


@contextmanager
def library(name: str) -> Iterator[Any]:
    """``transformers``, kept quiet, for loading the host ``name``."""
    if not name:
        raise InputError("MODEL.HUB.NAME is empty. Give a huggingface.co name, or a folder.")
    try:
        import transformers

        if installed() < Version(OLDEST):
            raise ImportError(f"This is transformers {installed()}.")
        transformers.logging.disable_progress_bar()
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # what it would warn of is checked
        try:
            yield transformers
        finally:
            transformers.logging.set_verbosity(verbosity)
    except ImportError as error:
        raise InputError(f"{name} needs transformers: {_INSTALL} ({error})") from error
    except InputError:
        raise
    except Exception as error:  # a damaged file can make the library raise nearly anything
        raise _explain_load_failure(name, error) from error


def _explain_load_failure(name: str, error: Exception) -> InputError:
    first_line = str(error).strip().partition("\n")[0]
    cause = f"{type(error).__name__}: {first_line}"
    if (directory := Path(name)).is_dir():
        check_config_files(directory)
        check_weight_files(directory)
        return InputError(
            f"{directory / 'config.json'} has an invalid value, or does not describe the weights "
            f"beside it ({cause}). Restore it, or download or save the model again."
        )
    if isinstance(error, SafetensorError):
        return InputError(
            f"The cached weights of {name} are damaged ({cause}). Run `hf download "
            f"--force-download {name}`."
        )
    return InputError(
        f"{name} could not be loaded as a Hugging Face detector, from a directory or from "
        f"huggingface.co. Check the name and the connection. ({cause})"
    )


def moved(what: str) -> InputError:
    return InputError(
        f"In transformers {installed()}, {what}. Upgrade Scarf-DETR, or go back to a release that "
        f"it was tested with: {_INSTALL}"
    )


def part_of(owner: Any, path: str) -> Any:
    """The attribute at a dotted path within one of the library's objects."""
    try:
        return attrgetter(path)(owner)
    except AttributeError:
        raise moved(f"{type(owner).__name__} has no {path}") from None
