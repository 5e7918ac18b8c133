"""What a look at a data set turns up."""

from collections import defaultdict
from collections.abc import Iterable

from scarf_runtime.errors import InputError, some


class Counts:
    """For each kind of thing, the files or images that have it, once for each time."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, place: str) -> None:
        self._places[kind].append(place)

    def add_all(self, kind: str, places: Iterable[str]) -> None:
        self._places[kind].extend(places)

    def lines(self) -> list[str]:
        return [
            f"{len(places)} {kind}: {some(dict.fromkeys(places), 3)}"
            for kind, places in self._places.items()
            if places
        ]


class Findings:
    """
    Attributes:
        errors: what must be cured before the split is used.
        doubts: counts of what may spoil a run. With ``remarks``, they are the warnings.
        changes: counts of what was changed or passed over, as is meant.
    """

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.remarks: list[str] = []
        self.doubts, self.changes = Counts(), Counts()

    @property
    def warnings(self) -> list[str]:
        return [*self.doubts.lines(), *self.remarks]

    def raise_errors(self) -> None:
        if self.errors:
            more = len(self.errors) - 1
            rest = f" There are {more} more errors, which `scarf-detr check-data` lists."
            raise InputError(self.errors[0] + (rest if more else ""))
