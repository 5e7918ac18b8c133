"""The arguments that several subcommands take."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from scarf_runtime.addresses import public_name
from scarf_runtime.cameras import CAMERAS
from scarf_runtime.errors import InputError
from scarf_runtime.zoo import DEFAULT_MODEL

CONFIG = "a path, or a name under configs/"
WEIGHTS = "a checkpoint, a name from `scarf-detr zoo`, or a Hugging Face detector's name or folder"
ANY_WEIGHTS = f"an exported .onnx file, {WEIGHTS}"
DEFAULT_WEIGHTS = f"(default: {DEFAULT_MODEL})"


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="config overrides")


def split_overrides(words: Sequence[str], args: Namespace) -> tuple[list[str], list[str]]:
    """A flag's own words, and all overrides. argparse gives a flag of many words those too."""
    own = list(takewhile(lambda word: not re.fullmatch(r"[A-Z]+(\.[A-Z_]+)+", word), words))
    return own, [*words[len(own) :], *args.opts]


def add_calibration(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--calibration", metavar="FILE", help="a YAML file in place of the model's own, or none"
    )


def add_threshold(parser: ArgumentParser, what: str) -> None:
    def score(text: str) -> float | str:
        return text if text == "auto" else float(text)

    why = f"{what} (default: auto, which is what training chose, or else 0.3)"
    parser.add_argument("--threshold", type=score, default="auto", metavar="SCORE", help=why)


def add_size(parser: ArgumentParser) -> None:
    why = "of the input (default: as the training images are tested)"
    parser.add_argument("--size", metavar="WxH", help=why)


def parse_size(text: str | None) -> tuple[int, int] | None:
    """(height, width)."""
    if text is None:
        return None
    width, _, height = text.partition("x")
    if not all(side.isdecimal() and 32 <= int(side) <= 8192 for side in (width, height)):
        raise InputError(
            f"--size is {text!r}. Give WIDTHxHEIGHT such as 640x512, each from 32 to 8192."
        )
    return int(height), int(width)


def add_backend(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--backend",
        metavar="onnxruntime|openvino",
        help="for an .onnx file (default: the faster of those installed)",
    )
    add(
        "--precision",
        default="fp32",
        metavar="fp32|auto",
        help="auto runs the backbone in bf16 or fp16, if the hardware is fast in that",
    )


def add_cameras(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--visible", "--first", metavar="PATH", help=what)
    parser.add_argument("--infrared", "--second", metavar="PATH", help="likewise; give one or both")
    add_calibration(parser)


def add_offset(parser: ArgumentParser, default: str = "the calibration's, or 0") -> None:
    why = f"by which the infrared camera shows things later than the visible (default: {default})"
    parser.add_argument("--offset", type=float, metavar="SECONDS", help=why)


def source_words(args: Namespace) -> list[str]:
    """The flags that name the same input again, with no password in them."""
    given = {"--visible": args.visible, "--infrared": args.infrared}
    words = [x for flag, source in given.items() if source for x in (flag, public_name(source))]
    return words + ([f"--offset={args.offset:g}"] if args.offset else [])


def camera_sources(args: Namespace, cameras: Sequence[str]) -> dict[str, str]:
    """Each camera's source, by the model's names. For other names, the flags are its two slots."""
    names = CAMERAS if set(cameras) == set(CAMERAS) else cameras
    given = zip(names, (args.visible, args.infrared), strict=True)
    if sources := {camera: source for camera, source in given if source is not None}:
        return sources
    raise InputError("There is no input. Give --visible, --infrared or both.")


def check_new_file(output: Path, inputs: Iterable[str | None], force: bool, suffix: str) -> None:
    if output.suffix != suffix:
        raise InputError(f"--output is {output}. Give a file name that ends in {suffix}.")
    if output.exists() and any(x and Path(x).exists() and output.samefile(x) for x in inputs):
        raise InputError(f"{output} exists, and is an input. Choose another --output.")
    if output.exists() and not force:
        raise InputError(f"{output} exists. Choose another --output, or add --force.")
