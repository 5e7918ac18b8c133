"""Finds a class in another list of classes, which may spell it otherwise."""

from collections.abc import Sequence

# What visible + infrared data sets call COCO's classes.
_SYNONYMS = {
    "people": "person",
    "pedestrian": "person",
    "bike": "bicycle",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
    "lamp": "traffic light",
}


def _meaning(name: str) -> str:
    name = name.casefold().replace("_", " ")
    return _SYNONYMS.get(name, name)


def find_classes(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Each name's place among the known: as it is, in another case, or else as a synonym."""
    places: list[int | None] = [None] * len(names)
    for spelling in (_meaning, str.casefold, str):
        first = {spelling(name): index for index, name in reversed(list(enumerate(known)))}
        places = [first.get(spelling(x), place) for x, place in zip(names, places, strict=True)]
    return places
