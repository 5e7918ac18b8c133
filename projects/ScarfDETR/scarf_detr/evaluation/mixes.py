"""Which modality each image keeps in the benchmark's mixed settings."""

from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256

SHARES = (30, 50, 70)  # percent of the images that keep the first modality


def draw_mix(
    available: Mapping[str, Collection[str]], modalities: Sequence[str], share: int, seed: int
) -> dict[str, str]:
    """The modality for each image key, given those that it has.

    Exactly ``share`` percent, rounded half up, get the first, unless records with one image rule
    that out. Keys are ranked by a hash, so their order, the platform and library versions do not
    matter, and each mix's first-modality images are among the next's.
    """
    first, second = modalities

    def rank(key: str) -> tuple[bool, bytes]:
        return second in available[key], sha256(f"{seed}:{key}".encode()).digest()

    candidates = sorted((key for key in available if first in available[key]), key=rank)
    chosen = set(candidates[: (len(available) * share + 50) // 100])
    return {
        key: first if key in chosen or second not in available[key] else second
        for key in sorted(available)
    }
