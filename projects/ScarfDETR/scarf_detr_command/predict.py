"""Detect objects in a pair, a single image, folders, videos or live cameras."""

import errno
import math
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scarf_runtime.addresses import printable
from scarf_runtime.errors import InputError
from scarf_runtime.progress import show_progress
from scarf_runtime.zoo import DEFAULT_MODEL

from .arguments import (
    ANY_WEIGHTS,
    DEFAULT_WEIGHTS,
    add_backend,
    add_cameras,
    add_offset,
    add_overrides,
    add_threshold,
    camera_sources,
    split_overrides,
)
from .console import log_to_console
from .loading import open_predictor
from .source_options import add_fps, create_timing, fingerprint_run
from .stopping import Stopper
from .tally import Tally

if TYPE_CHECKING:
    from scarf_runtime import Predictor
    from scarf_runtime.output_directory import OutputDirectory
    from scarf_runtime.sources import FrameSelection, Streams
    from scarf_runtime.writers import FileOutput, LiveOutput

_MIN_DISK_BYTES = 100_000
# The flags that decide what is written, beside those that `fingerprint_run` covers.
_RESULT_FLAGS = (
    *("threshold", "track", "mot", "every", "max_frames", "overlay", "no_pictures"),
    *("no_health_check", "precision"),
)


def _parse_byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) ?([KMGT]?)(I?)B?", text.upper())
    if match:
        unit = (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
        if (byte_count := int(float(match[1]) * unit)) >= _MIN_DISK_BYTES:
            return byte_count
    raise ArgumentTypeError(f"{text!r} is no size of at least 100K. Give one such as 500M or 20G.")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", default=DEFAULT_MODEL, metavar="W", help=f"{ANY_WEIGHTS} {DEFAULT_WEIGHTS}")
    add_cameras(
        parser, "an image, a folder, a pattern with *, a video, or a camera's number or URL"
    )
    add_offset(parser)
    add_fps(parser)
    add("--every", type=float, default=0, metavar="SECONDS", help="skip the frames in between")
    add("--max-frames", type=int, metavar="N", help="stop after this many results")
    add("--output", type=Path, metavar="DIR", help="for detections.json and pictures")
    add("--jsonl", action="store_true", help="print each frame's result as a line of JSON")
    add_threshold(parser, "the least score to keep")
    add("--classes", nargs="+", metavar="NAME", help="keep only these")
    add("--track", action="store_true", help="give each object an id, from frame to frame")
    add("--mot", action="store_true", help="track, and write tracks.txt in MOTChallenge's format")
    add(
        "--max-disk",
        type=_parse_byte_count,
        metavar="SIZE",
        help="for live cameras: write segments, and remove the oldest beyond a size such as 20G",
    )
    add("--batch-size", type=int, default=4, help="at most; 1 for live cameras (default: 4)")
    pictures = parser.add_mutually_exclusive_group().add_argument
    pictures("--overlay", action="store_true", help="draw on one camera's picture, at full size")
    pictures("--no-pictures", action="store_true", help="write detections.json alone")
    add("--no-health-check", action="store_true", help="use blank and frozen frames too")
    add("--force", action="store_true", help="replace the results of an earlier run on files")
    add_backend(parser)
    add_overrides(parser)


def _validate_arguments(args: Namespace) -> None:
    if not args.output and not args.jsonl:
        raise InputError("The results have nowhere to go. Give --output, --jsonl or both.")
    if not args.output and (args.mot or args.max_disk):
        raise InputError("--mot and --max-disk apply to the files in --output. Give that too.")
    if not 0 <= args.every < math.inf:
        raise InputError(f"--every is {args.every}. Give 0 or more seconds.")
    if args.max_frames is not None and args.max_frames < 1:
        raise InputError(f"--max-frames is {args.max_frames}. Give 1 or more.")


def run(args: Namespace) -> None:
    from scarf_runtime.align.watch import DriftWatch
    from scarf_runtime.output_directory import OutputDirectory
    from scarf_runtime.sources import FrameSelection, open_streams
    from scarf_runtime.writers import FileOutput

    _validate_arguments(args)
    log_to_console(use_stderr=args.jsonl)
    classes, args.opts = split_overrides(args.classes or [], args)
    predictor = open_predictor(
        args.weights,
        args.opts,
        calibration=args.calibration,
        check_health=not args.no_health_check,
        threshold=args.threshold,
        classes=classes or None,
        backend=args.backend,
        precision=args.precision,
        warm_up=False,  # a live stream does that itself, and files may need only one mode
    )
    sources = camera_sources(args, predictor.cameras)
    selection = FrameSelection(args.every, args.max_frames)
    streams = open_streams(sources, create_timing(args, sources, predictor.rig), selection)
    if args.max_disk and not streams.live:
        raise InputError("--max-disk removes old results, and is only for live cameras. Remove it.")

    say, stopper = partial(_say, use_stderr=args.jsonl), Stopper()
    tally = Tally(list(sources), say, is_video=bool(streams.fps))
    watch = DriftWatch(say, is_video=bool(streams.fps))
    output, first_track_id, is_complete = None, 1, True
    with stopper.listening, ExitStack() as stack:
        if args.output:
            directory = stack.enter_context(OutputDirectory(args.output).lock())
            output = _open_output(directory, args, predictor, sources, streams)
        if isinstance(output, FileOutput) and output.resumed_frame_count:
            selection.skip_count, first_track_id = output.resumed_frame_count, output.first_track_id
            say(f"Resuming the interrupted run after {selection.skip_count} frames.")
        results = predictor.stream(
            streams, args.batch_size, track=args.track or args.mot, first_track_id=first_track_id
        )
        frame_count = _estimate_frame_count(streams, selection)
        with closing(results), closing(output) if output else ExitStack():
            for result in show_progress(stopper.until_stopped(results), frame_count, "Detecting"):
                tally.note(result)
                watch.note(result)
                line = result.to_json()
                if output:
                    output.write(result, line)
                if args.jsonl and not _say(line):
                    is_complete = False
                    break
        if isinstance(output, FileOutput) and is_complete and not stopper.received:
            output.mark_finished()
    watch.finish()
    paths = " and ".join(map(str, output.paths)) if output else ""
    say(f"{'Stopped. ' * bool(stopper.received)}{tally.summary()}{f' Wrote {paths}' * bool(paths)}")
    tally.raise_if_failed(streams.live)
    if stopper.received and not streams.live:  # a camera has no other end
        raise SystemExit(128 + stopper.received)


def _estimate_frame_count(streams: "Streams", selection: "FrameSelection") -> int | None:
    length = None if selection.interval else streams.length
    limits = [limit for limit in (length, selection.max_count) if limit]
    return min(limits) - selection.skip_count if limits else None


def _open_output(
    directory: "OutputDirectory",
    args: Namespace,
    predictor: "Predictor",
    sources: dict[str, str],
    streams: "Streams",
) -> "FileOutput | LiveOutput":
    from scarf_runtime import Result
    from scarf_runtime.writers import FileOutput, LiveOutput, OutputOptions

    draw = Result.overlay if args.overlay else partial(Result.side_by_side, cameras=list(sources))
    fps = min(streams.fps, 1 / args.every) if streams.fps and args.every else streams.fps
    options = OutputOptions(predictor.classes, None if args.no_pictures else draw, fps, args.mot)
    if streams.live:
        return LiveOutput(directory, options, args.max_disk)
    flags = [args.opts, *(getattr(args, flag) for flag in _RESULT_FLAGS)]
    run_settings = fingerprint_run(args, predictor, sources, streams, flags)
    output = FileOutput(directory, options, run_settings, args.force)
    input_files = [*streams.paths, args.weights, *filter(None, [args.calibration])]
    output.validate(input_files, sources.values())
    return output


def _say(line: str, use_stderr: bool = False) -> bool:
    """Whether anyone still listens. A closed terminal or pipe must not cost results."""
    stream = sys.stderr if use_stderr else sys.stdout
    try:
        print(printable(line), file=stream, flush=True)
    except OSError as error:
        with suppress(OSError):  # or Python would fail at it again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EIO:
            raise InputError(f"{stream.name} could not be written ({error.strerror}).") from error
        return False
    return True
