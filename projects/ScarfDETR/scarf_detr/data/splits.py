"""Which split is for what, and a val split for a set that has none."""

from collections.abc import Iterable, Sequence

from scarf_runtime.keys import natural_order

_ROLES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_BLOCKS, _LONGEST_BLOCK, _ONE_IN = 10, 200, 5


def roles_of(names: Iterable[str]) -> dict[str, str]:
    """The split that serves as each of train, val and test, if any does."""
    names = sorted(names, key=lambda name: name != name.lower())
    roles = {}
    for role, words in _ROLES.items():
        if found := [name for word in words for name in names if name.casefold() == word]:
            roles[role] = found[0]
    return roles


def hold_out(keys: Sequence[str]) -> set[str]:
    """A fifth of them, in blocks: a frame's neighbours are so like it that they give it away."""
    ordered = sorted(keys, key=natural_order)
    size = min(-(-len(ordered) // _BLOCKS), _LONGEST_BLOCK)
    held = {key for place, key in enumerate(ordered) if place // size % _ONE_IN == _ONE_IN // 2}
    return held or set(ordered[1:])
