"""Carries what a detector has learnt about its classes over to another list of classes."""

import logging
from collections.abc import Mapping, Sequence

from torch import Tensor

from scarf_runtime.errors import InputError, did_you_mean, some

from ..data.synonyms import find_classes

logger = logging.getLogger(__name__)


def match_classes(
    classes: Sequence[str], known: Sequence[str], class_map: Sequence[Sequence[str]] = ()
) -> list[int | None]:
    """For each class, the known one that it starts from: by ``class_map``, name or synonym."""
    chosen = {ours: theirs for ours, theirs in class_map}  # noqa: C416 - these are lists
    for ours, theirs in chosen.items():
        for name, names in [(ours, classes), (theirs, known)]:
            if name not in names:
                raise InputError(
                    f"MODEL.DETECTOR.CLASS_MAP starts {ours!r} from {theirs!r}, but {name!r} is "
                    f"not among {some(names, 10)}.{did_you_mean(name, names)}"
                )
    sources = find_classes([chosen.get(name, name) for name in classes], known)
    if list(classes) != list(known):
        pairs = zip(classes, sources, strict=True)
        said = (f"{name} {'afresh' if i is None else f'from {known[i]}'}" for name, i in pairs)
        logger.info("Classes start: %s", some(said, 20))
    return sources


def carry_classes(
    weights: Mapping[str, Tensor],
    fresh: Mapping[str, Tensor],
    class_rows: Mapping[str, int],
    sources: Sequence[int | None],
) -> dict[str, Tensor]:
    """``weights``, with the class layers rebuilt from ``fresh`` and the rows in ``sources``."""
    carried = dict(weights)
    for name, rows in class_rows.items():
        old, new = weights.get(name), fresh[name].clone()
        if old is None or old.shape[1:] != new.shape[1:]:
            continue  # check_fit will report it
        for index, source in enumerate(sources):
            if source is not None:
                new[index * rows : (index + 1) * rows] = old[source * rows : (source + 1) * rows]
        if shared := len(new) - len(sources) * rows:  # a background class comes last
            new[-shared:] = old[-shared:]
        carried[name] = new
    return carried
