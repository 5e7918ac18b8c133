"""Set runs side by side, with their spread over seeds and paired bootstrap intervals."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scarf_runtime.errors import InputError, check_choice

from .arguments import check_new_file
from .console import log_to_console
from .loading import load_extension

_FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".tex": "latex"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="[NAME=]DIR",
        help="a folder that train or evaluate wrote, or one that holds such a folder for each seed",
    )
    add("--format", choices=_FORMATS.values(), help="default: by --output's suffix, or else text")
    add("--output", type=Path, metavar="FILE", help=f"ending in {', '.join(_FORMATS)}")
    add("--resamples", type=int, default=500, help="for the intervals (default: 500)")
    add("--force", action="store_true", help="overwrite the output")


def run(args: Namespace) -> None:
    if not 20 <= args.resamples <= 100_000:
        raise InputError(f"--resamples is {args.resamples}. Give a number from 20 to 100,000.")
    if args.output:
        check_choice("The suffix of --output", args.output.suffix, _FORMATS)
        check_new_file(args.output, [], args.force, args.output.suffix)
    load_extension()
    from scarf_detr.evaluation.comparison_tables import FORMATS
    from scarf_detr.evaluation.gathering import compare_folders
    from scarf_runtime.files import write_text, writing

    log_to_console(use_stderr=True)  # the table may be piped
    name = args.format or (_FORMATS[args.output.suffix] if args.output else "text")
    table = FORMATS[name](compare_folders(args.runs, args.resamples))
    if args.output:
        with writing(args.output):
            write_text(args.output, table + "\n")
    print(f"Wrote {args.output}" if args.output else table)
