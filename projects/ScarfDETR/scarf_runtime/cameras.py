"""The names of a model's two cameras, unless its config gives others."""

from collections.abc import Sequence

CAMERAS = ("visible", "infrared")
GREY_CAMERAS = ("infrared",)


def order_cameras(names: Sequence[str]) -> Sequence[str]:
    """Return the order that an offset refers to: visible first, or else as given."""
    return CAMERAS if set(names) == set(CAMERAS) else names
