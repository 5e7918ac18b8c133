"""Draw both / visible / infrared detections side by side, or where MADA samples for a pixel."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scarf_runtime.errors import InputError
from scarf_runtime.zoo import DEFAULT_MODEL

from .arguments import DEFAULT_WEIGHTS, add_cameras, add_threshold, camera_sources, check_new_file
from .console import log_to_console
from .loading import load_extension, open_predictor

if TYPE_CHECKING:
    from scarf_runtime import Predictor, Result
    from scarf_runtime.sources import Frame


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help_text = f"models: one row for each {DEFAULT_WEIGHTS}"
    add("--weights", default=[DEFAULT_MODEL], nargs="+", metavar="W", help=help_text)
    add_cameras(parser, "an image, a folder, or a pattern with *")
    add("--output", required=True, type=Path, metavar="FILE.png")
    add(
        "--pixel", nargs=2, type=float, metavar=("X", "Y"), help="draw this pixel's samples instead"
    )
    add("--pairs", type=int, default=4, help="how many of a folder's to draw (default: 4)")
    add_threshold(parser, "the least score to draw")
    add("--force", action="store_true", help="overwrite the output")


def run(args: Namespace) -> None:
    from scarf_runtime.writers.pictures import save_picture

    log_to_console()
    save_picture(args.output, _samples(args) if args.pixel else _modes(args))
    print(f"Wrote {args.output}")


def _open(weights: str, args: Namespace) -> tuple["Predictor", Iterator["Frame"]]:
    from scarf_runtime.sources import open_streams

    predictor = open_predictor(
        weights,
        needs_torch=bool(args.pixel),
        calibration=args.calibration,
        check_health=False,
        threshold=args.threshold,
    )
    streams = open_streams(camera_sources(args, predictor.cameras))
    check_new_file(args.output, [*args.weights, *streams.paths], args.force, suffix=".png")
    return predictor, islice(streams.frames, max(1, args.pairs))


def _detect(predictor: "Predictor", frames: list["Frame"]) -> list["Result"]:
    results = list(predictor.stream(frames))
    if results[0].frame.errors or results[0].view is None:
        raise InputError(next(iter(results[0].frame.errors.values()), "A camera is silent."))
    return results


def _samples(args: Namespace) -> Any:
    load_extension()
    from scarf_detr.inference.sampling_picture import draw_sampling

    predictor, frames = _open(args.weights[0], args)
    (result,) = _detect(predictor, [next(frames)])
    assert result.view is not None
    sample, _ = predictor.backend.prepare(result.view)
    return draw_sampling(getattr(predictor, "model", None), sample, *args.pixel)


def _modes(args: Namespace) -> Any:
    rows = []
    for weights in args.weights:
        predictor, frames = _open(weights, args)
        caption = "/".join(Path(weights).parts[-2:])
        rows.append([mode_row(predictor, frame, caption) for frame in frames])
    return mode_sheet(predictor.cameras, [row for pair in zip(*rows, strict=True) for row in pair])


def mode_row(predictor: "Predictor", frame: "Frame", caption: str = "") -> list[Any]:
    from scarf_runtime.drawing import mode_panels

    alone = {
        c: replace(frame, images={c: frame.images[c]})
        for c in predictor.cameras
        if c in frame.images
    }
    results = _detect(predictor, [frame, *alone.values()])
    if (view := results[0].view) is None or len(view.images) < 2:
        raise InputError(f"{frame.files} is not a pair, or the model takes none. Give pairs.")
    marks = {mode: x.marks() for mode, x in zip(["both", *alone], results, strict=True)}
    return mode_panels(view.images, view.size, marks, caption)


def mode_sheet(cameras: list[str], rows: list[list[Any]]) -> Any:
    from scarf_runtime.drawing import mode_title, sheet

    return sheet([mode_title(mode) for mode in ("both", *cameras)], rows)
