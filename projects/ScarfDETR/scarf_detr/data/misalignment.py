"""Checks whether the two cameras of a data set are aligned."""

from collections.abc import Sequence
from contextlib import suppress

from scarf_runtime.align.drift import Drift, find_drift, small_pair
from scarf_runtime.errors import InputError
from scarf_runtime.keys import evenly

from .index import Record
from .reading import place_record, read_raw


def estimate_drift(records: Sequence[Record], samples: int = 20) -> Drift | None:
    """From a sample of the pairs; None if they do not tell."""
    chosen, pairs = evenly([x for x in records if len(x.get("files", ())) == 2], samples), []
    for record in chosen:
        with suppress(InputError):  # which whoever reads it for good will report
            pictures = place_record(record, read_raw(record, record["files"]))
            pairs.append(small_pair(pictures))
            width = next(iter(pictures.values())).pixels.shape[1]
    return find_drift(pairs, list(pictures), width) if pairs else None
