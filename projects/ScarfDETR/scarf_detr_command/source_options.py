"""What ``predict`` and ``label`` share about their input: its timing, and its identity."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING

from scarf_runtime.addresses import public_name
from scarf_runtime.errors import InputError

if TYPE_CHECKING:
    from scarf_runtime import Predictor, Rig
    from scarf_runtime.sources import Streams, Timing


def _parse_rates(text: str) -> list[float]:
    if not re.fullmatch(r"\d*\.?\d+(,\d*\.?\d+)?", text):
        raise ArgumentTypeError(f"{text!r} is no frame rate. Give one as 25, or two as 25,9.")
    return list(map(float, text.split(",")))


def add_fps(parser: ArgumentParser) -> None:
    help_text = "of images and bare streams that state none; VISIBLE,INFRARED if they differ"
    parser.add_argument("--fps", type=_parse_rates, metavar="RATE", help=help_text)


def format_fps_argument(args: Namespace) -> list[str]:
    return ["--fps", ",".join(f"{rate:g}" for rate in args.fps)] if args.fps else []


def create_timing(args: Namespace, sources: Mapping[str, str], rig: "Rig") -> "Timing":
    from scarf_runtime.sources import Timing

    rates = args.fps or []
    if len(rates) > len(sources):
        raise InputError("--fps has two rates, but there is one camera. Give one rate.")
    fps = dict(zip(sources, rates * 2, strict=False)) if rates else None
    return Timing(args.offset, fps, rig)


def fingerprint_run(
    args: Namespace,
    predictor: "Predictor",
    sources: Mapping[str, str],
    streams: "Streams",
    options: object,
) -> dict[str, str]:
    """Identify all that decides a run's results, by names that a message can use."""
    from scarf_runtime.fingerprints import fingerprint_files, fingerprint_value

    urls = [public_name(source) for source in sources.values() if "://" in source]
    inputs = [list(sources), urls, list(streams.recordings), fingerprint_files(streams.paths)]
    return {
        "weights": fingerprint_files([args.weights]),
        "input": fingerprint_value(inputs),
        "calibration": fingerprint_value(predictor.rig.to_dict()),
        "offset or frame rate": fingerprint_value([streams.offset, args.fps]),
        "classes": fingerprint_value(predictor.wanted.tolist()),
        "options": fingerprint_value(options),
    }
