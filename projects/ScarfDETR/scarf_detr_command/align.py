"""Find how two cameras' views lie to each other, from a few pairs with no labels."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scarf_runtime.addresses import printable
from scarf_runtime.cameras import order_cameras
from scarf_runtime.errors import InputError, check_choice

from .arguments import CAMERAS, add_offset, check_new_file, source_words
from .console import log_to_console, next_step
from .source_options import add_fps, create_timing, format_fps_argument

if TYPE_CHECKING:
    from scarf_runtime.align.samples import PairSampler

_MOST_PAIRS = 200


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    why = "an image, a folder, a pattern with *, a video, or a camera's number or URL"
    add("--visible", "--first", required=True, metavar="PATH", help=why)
    add("--infrared", "--second", required=True, metavar="PATH", help="likewise")
    add("--output", required=True, type=Path, metavar="FILE.yaml", help="and FILE.png beside it")
    add("--pairs", type=int, default=20, help="how many to look at (default: 20)")
    add("--boxes-in", metavar="CAMERA", help="whose pixels boxes are in (default: the wider's)")
    add_offset(parser, "found from what moves")
    add_fps(parser)
    add("--calibration", metavar="FILE", help="whose crop, flip, palette and so on to start from")
    add("--modalities", nargs=2, default=CAMERAS, metavar="NAME", help="as in INPUT.MODALITIES")
    add("--force", action="store_true", help="overwrite the output")


def run(args: Namespace) -> None:
    from scarf_runtime.align.calibration import calibrate, calibration_text, overlay
    from scarf_runtime.align.samples import PairSampler
    from scarf_runtime.camera_settings import Camera
    from scarf_runtime.files import replace_files
    from scarf_runtime.rig import Rig, choose_rig
    from scarf_runtime.sources import open_streams
    from scarf_runtime.writers.pictures import encode_png

    log_to_console()
    sources = dict(zip(args.modalities, (args.visible, args.infrared), strict=True))
    if len(sources) < 2 or not 0 < args.pairs <= _MOST_PAIRS:
        raise InputError(f"Give two different --modalities, and --pairs from 1 to {_MOST_PAIRS}.")
    check_choice("--boxes-in", args.boxes_in or args.modalities[0], sources)
    timing = create_timing(args, sources, Rig())
    sources = {name: sources[name] for name in order_cameras(args.modalities)}
    initial_rig = choose_rig(Rig(tuple(map(Camera, sources))), args.calibration)
    streams = open_streams(sources, timing)
    streams.frames.close()
    check_new_file(args.output, streams.paths, args.force, suffix=".yaml")
    overlay_path = args.output.with_suffix(".png")
    check_new_file(overlay_path, streams.paths, args.force, suffix=".png")

    sampler = PairSampler(sources, timing, initial_rig, args.pairs)
    offset = args.offset or 0.0
    if streams.fps and args.offset is None:
        offset = _find_offset(sampler, list(sources))
    pairs = sampler.sample_pairs(offset)
    calibration = calibrate(pairs, sampler.rig, args.boxes_in)
    # Two videos' offset depends on when each recording started, so it holds for them alone.
    recordings = tuple(streams.recordings) if offset else ()
    rig = replace(calibration.rig, offset=offset, recordings=recordings)
    replace_files(
        {
            overlay_path: encode_png(overlay(calibration.pairs, rig)),
            args.output: calibration_text(rig).encode(),
        }
    )
    if calibration.alignment.flip != "none":
        print(_describe_flip(calibration.alignment.flip, *sources))
    print(_describe(calibration, len(pairs)))
    if offset:
        print(f"The offset is saved, for {'these recordings' if recordings else 'this rig'}.")
    print(printable(f"Wrote {args.output}. Check in {overlay_path} that the edges fit."))
    argv = ["--calibration", args.output, *source_words(args)]
    print(next_step("predict", *argv, *format_fps_argument(args), "--output", "out"))


def _find_offset(sampler: "PairSampler", cameras: list[str]) -> float:
    first, second = cameras
    if (offset := sampler.find_offset()) is None:
        print("What moves does not tell if the cameras are synchronized. They are taken to be.")
    elif offset:
        lag = f"{abs(offset):g} s {'later' if offset > 0 else 'sooner'}"
        print(f"The {second} camera shows things {lag} than the {first} one.")
    else:
        print("The cameras are synchronized.")
    return offset or 0.0


def _describe_flip(flip: str, first: str, second: str) -> str:
    relation = {"horizontal": "mirrored", "vertical": "flipped vertically", "both": "upside down"}
    return (
        f"The {second} images are {relation[flip]} relative to the {first} ones, so the "
        f"calibration flips them. If it is the {first} camera that is {relation[flip]}, run this "
        f"again with a --calibration that has `flip: {{{first}: {flip}}}`."
    )


def _describe(calibration: Any, pairs: int) -> str:
    from scarf_runtime.coverage import warped_coverage

    rig = calibration.rig
    seen = warped_coverage(
        rig.warped.homography, rig.warped.cropped_size, rig[rig.frame].cropped_size
    )
    text = (
        f"By {pairs} pair{'s' * (pairs > 1)}, the {rig.warped.name} camera covers "
        f"{1 if seen is None else seen.mean() / 255:.0%} of the {rig.frame} picture. Its corners "
        f"are placed to about {calibration.error:.1f}% of the width."
    )
    if calibration.alignment.is_sure:
        return text
    return (
        f"{text}\nwarning: that is only rough. Give more pairs, with edges in all parts of the "
        "view, and at about the distance at which you will detect."
    )
