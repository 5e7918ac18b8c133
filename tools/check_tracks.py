"""Measures how many ids outlast a camera's failure and return, on your own pairs of videos.

Each camera in turn is black for a while. The objects that count are those that a run with no
failure follows from just before that time to just after it.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from scarf_detr_command.loading import open_predictor
from scarf_runtime import Result
from scarf_runtime.boxes import overlaps
from scarf_runtime.sources import open_streams

_MARGIN = 1.0  # seconds before the failure and after it


def _ids(result: Result, reference: Result) -> dict[int, int]:
    """By the reference's id, that of the box in the same place."""
    assert result.ids is not None and reference.ids is not None
    same = overlaps(reference.boxes, result.boxes) > 0.9
    return {int(reference.ids[i]): int(result.ids[j]) for i, j in zip(*same.nonzero(), strict=True)}


def _kept(
    results: Sequence[Result], reference: Sequence[Result], ends: Sequence[int]
) -> list[bool]:
    before, after = (_ids(results[end], reference[end]) for end in ends)
    return [before[number] == after[number] for number in before.keys() & after.keys()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--weights", required=True)
    add("--visible", required=True, type=Path, help="a folder of videos")
    add("--infrared", required=True, type=Path, help="a folder of videos of the same names")
    add("--seconds", type=float, default=2.0, help="that the failure lasts (default: 2)")
    add("--step", type=int, default=3, help="use one of so many frames (default: 3)")
    add("--threshold", type=float, default=0.7)
    args = parser.parse_args()
    predictor, totals = open_predictor(args.weights, threshold=args.threshold), Counter[tuple]()
    for video in sorted(args.visible.iterdir()):
        streams = open_streams({"visible": video, "infrared": args.infrared / video.name})
        count = round((args.seconds + 2 * _MARGIN) * (streams.fps or 0))
        frames = list(islice(streams.frames, 0, count, args.step))
        failing = [n for n, x in enumerate(frames) if 0 <= x.time - _MARGIN < args.seconds]
        reference = list(predictor.stream(frames, track=True))
        for camera in predictor.cameras:
            spoilt = [
                replace(x, images=x.images | {camera: x.images[camera] * 0}) if n in failing else x
                for n, x in enumerate(frames)
            ]
            results = list(predictor.stream(spoilt, track=True))
            kept = _kept(results, reference, [failing[0] - 1, failing[-1] + 1])
            totals.update((camera, x) for x in kept)
            print(f"{video.name}, without {camera}: {sum(kept)} of {len(kept)} ids", flush=True)
    for camera in predictor.cameras:
        kept_count, lost = totals[camera, True], totals[camera, False]
        print(f"Without {camera}: {kept_count} of {kept_count + lost} ids are kept.")


if __name__ == "__main__":
    main()
