"""Turn MMDetection's COCO DINO, Align-DETR, DDQ or Co-DINO into a Scarf start."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from scarf_runtime.errors import InputError

from .arguments import CONFIG, add_overrides, check_new_file
from .console import log_to_console
from .loading import load_extension


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="an MMDetection checkpoint")
    add("--config-file", required=True, metavar="C", help=CONFIG)
    add("--output", required=True, type=Path, metavar="W", help="the checkpoint to write")
    add("--data", metavar="M", help="keep this manifest's classes (default: all of the source's)")
    add("--map", nargs="+", default=[], metavar="OURS=THEIRS", help="start a class from another")
    add("--force", action="store_true", help="overwrite the output")
    add_overrides(parser)


def run(args: Namespace) -> None:
    load_extension()
    from scarf_detr.checkpoint import Checkpoint, restore
    from scarf_detr.config import load_config, stored_config
    from scarf_detr.data import class_names
    from scarf_detr.engine import use_manifest

    log_to_console()
    check_new_file(args.output, [args.source], args.force, suffix=".pth")
    pairs = (
        ["MODEL.DETECTOR.CLASS_MAP", [pair.split("=", 1) for pair in args.map]] if args.map else []
    )
    cfg = load_config(args.config_file, [*args.opts, *pairs, "MODEL.WEIGHTS", args.source])
    source = Checkpoint.read(args.source)
    if not source.is_foreign or source.classes is None:
        raise InputError(
            f"{args.source} is not MMDetection's DINO, Align-DETR, DDQ or Co-DINO. Give one."
        )
    classes = source.classes
    if args.data:
        classes = class_names(next(iter(use_manifest(cfg, args.data).values())))
    model, settings = restore(cfg, source, classes)
    start = Checkpoint(model.state_dict(), stored_config(cfg), classes, settings=settings)
    start.write(args.output)
    print(f"Wrote {args.output}, with {len(classes)} classes. Name it in MODEL.WEIGHTS to train.")
