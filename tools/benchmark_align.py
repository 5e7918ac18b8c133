"""Make rigs out of registered pairs, and see how well `scarf-detr align` finds them again.

In a rig, one camera sees 0.3 to 1 of the other's width, turned by up to 10 degrees and with some
perspective. A set's own registration is the truth, but is itself a little off. So each error is
given twice: against that registration, and after allowing for the offset that alignment finds in
the set as it is. Last, the two cameras' pictures are taken from different sets.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from scarf_detr_command.console import plain_errors
from scarf_runtime.align.edges import Grey, shrink, to_grey
from scarf_runtime.align.views import Alignment, find_alignment, improve
from scarf_runtime.images import Size
from scarf_runtime.keys import evenly
from scarf_runtime.rig import Picture
from scarf_runtime.sources import open_streams
from scarf_runtime.tables import format_rows
from scarf_runtime.warping import move, outline

Pairs = list[list[Grey]]
_PAIRS, _SIZES = 20, [(360, 640), (256, 320)]  # of the narrower camera: visible, or infrared
_GOOD, _WRONG = 0.5, 2.0  # mean errors of the corners, in percent of the wider picture's width


class Trial(NamedTuple):
    found: Alignment
    errors: list[float]  # against the registration, and allowing for its offset
    seconds: float


def _read(visible: str, infrared: str) -> Pairs:
    streams = open_streams({"visible": visible, "infrared": infrared})
    frames = islice(streams.frames, 0, None, 4 if streams.fps else 1)
    pairs = [[to_grey(Picture(x), 640) for x in frame.images.values()] for frame in frames]
    return [[shrink(x, pairs[0][0].shape) for x in pair] for pair in pairs if len(pair) == 2]


def _random_view(rng: np.random.Generator, size: Size, frame: Size) -> np.ndarray:
    """From the pixels of a camera of ``size`` to the frame's."""
    scale, sides = rng.uniform(0.3, 1), np.array(frame[::-1])
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-10, 10), scale * min(sides / size[::-1]))
    corners: np.ndarray = (outline(size) - np.divide(size[::-1], 2)) @ turn[:, :2].T
    corners += rng.uniform(-0.015, 0.015, (4, 2)) * scale * frame[1]
    corners += sides * (0.5 + rng.uniform(-0.45, 0.45, 2) * (1 - scale))
    return cv2.getPerspectiveTransform(outline(size).astype("f4"), corners.astype("f4"))


def _trials(pairs: Pairs, rng: np.random.Generator) -> Iterator[Trial]:
    frame = pairs[0][0].shape
    own = improve(evenly(pairs, 2 * _PAIRS), Alignment(1, np.eye(3)), [72, 160, 320]).matrix
    while True:
        narrower = int(rng.integers(2))
        size = _SIZES[narrower]
        view, flags = _random_view(rng, size, frame), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        chosen = [list(pairs[i]) for i in np.sort(rng.permutation(len(pairs))[:_PAIRS])]
        for pair in chosen:
            pair[narrower] = cv2.warpPerspective(
                pair[narrower], view, size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
        start, found = time.perf_counter(), find_alignment(chosen)
        seconds = time.perf_counter() - start
        matrix = found.matrix if found.narrower == narrower else np.linalg.inv(found.matrix)
        truths = view, (own if narrower else np.linalg.inv(own)) @ view
        apart = (move(outline(size), matrix) - move(outline(size), truth) for truth in truths)
        yield Trial(found, [100 * np.hypot(*x.T).mean() / frame[1] for x in apart], seconds)


def _row(name: str, trials: Sequence[Trial]) -> list[str]:
    errors = np.reshape([x.errors for x in trials if x.found.is_found], (-1, 2))
    sure = [x.errors[0] for x in trials if x.found.is_sure]
    counts = [len(trials), *(errors <= _GOOD).sum(0), len(trials) - len(errors), len(sure)]
    worst = f"{max(sure, default=0):.2f}", f"{max(x.seconds for x in trials):.1f}"
    return [name, *map(str, counts), str(sum(error > _WRONG for error in sure)), *worst]


@plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    why = "a name, and two folders, patterns or videos of registered 8-bit pairs; may be repeated"
    parser.add_argument("--set", nargs=3, action="append", required=True, help=why)
    parser.add_argument("--rigs", type=int, default=10, help="for each set")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args(argv)
    rng, sets = np.random.default_rng(args.seed), {name: _read(*rest) for name, *rest in args.set}
    trials = {name: list(islice(_trials(pairs, rng), args.rigs)) for name, pairs in sets.items()}
    trials["all"] = [trial for own in trials.values() for trial in own]
    heading = ["", "rigs", f"within {_GOOD}%", "allowing for the set", "refused", "sure"]
    heading += [f"sure, and over {_WRONG:g}% off", "worst sure error, %", "most seconds"]
    print(format_rows([heading, *(_row(*item) for item in trials.items())]))

    # Sets that are named in a row may share a scene, so each is mixed with a distant one.
    samples, half = [evenly(pairs, _PAIRS) for pairs in sets.values()], len(sets) // 2
    mixed = [
        find_alignment([[a[0], b[1]] for a, b in zip(first, second, strict=False)])
        for first, second in zip(samples, samples[half:] + samples[:half], strict=True)
        if first is not second
    ]
    strongest = max((x.strength for x in mixed), default=0)
    refused = sum(not x.is_found for x in mixed)
    print(f"Unrelated sets: {refused} of {len(mixed)} refused. The strongest: {strongest:.1f}.")


if __name__ == "__main__":
    main()
