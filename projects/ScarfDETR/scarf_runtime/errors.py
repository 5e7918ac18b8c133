"""The error that users can cure."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec

NEEDS_DETECTRON2 = (
    "Scarf-DETR needs Detectron2 for this, which is not on PyPI. Run `conda install -c conda-forge "
    'detectron2` and `pip install ".[train]"`, or `make env` for a whole environment.'
)


class InputError(ValueError):
    """A file, key or value is wrong. Commands print its message alone, without a traceback."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def did_you_mean(name: object, options: Iterable[str], cutoff: float = 0.6) -> str:
    close = get_close_matches(str(name), list(options), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]}?" if close else ""


def check_choice(key: str, value: object, options: Collection[object]) -> None:
    if value not in options:
        raise InputError(f"{key} is {value!r}. Choose from: {some(options, 20)}.")


def require(extra: str, *modules: str) -> None:
    """Raise unless these modules, which an extra of ours installs, are there."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"This needs {some(missing)}. In Scarf-DETR's source folder, run: "
            f'pip install ".[{extra}]"'
        )
