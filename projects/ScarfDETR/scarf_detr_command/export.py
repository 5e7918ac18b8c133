"""Write a checkpoint as one ONNX file for all three modes, and check it against PyTorch."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scarf_runtime.errors import InputError, require
from scarf_runtime.zoo import DEFAULT_MODEL

from .arguments import (
    DEFAULT_WEIGHTS,
    WEIGHTS,
    add_calibration,
    add_overrides,
    add_size,
    check_new_file,
    parse_size,
)
from .console import log_to_console, next_step
from .loading import load_extension

_WORTHWHILE_SPEED_UP, _BEARABLE_LOSS = 1.4, 1.0


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", default=DEFAULT_MODEL, metavar="W", help=f"{WEIGHTS} {DEFAULT_WEIGHTS}")
    add("--output", required=True, type=Path, metavar="FILE.onnx")
    add_size(parser)
    add("--letterbox", action="store_true", help="pad frames of another aspect ratio, not stretch")
    add_calibration(parser)
    add(
        "--mode", metavar="both|CAMERA", default="", help="only this, as a fixed graph for TensorRT"
    )
    add("--int8", action="store_true", help="quantise the convolutions, and report what that costs")
    add(
        "--data", metavar="M", help="for --int8: a manifest, to calibrate on train and score on val"
    )
    add("--force", action="store_true", help="overwrite the output")
    add_overrides(parser)


def run(args: Namespace) -> None:
    check_new_file(args.output, [args.weights], args.force, suffix=".onnx")
    size = parse_size(args.size)
    if args.int8 != bool(args.data):
        raise InputError("--int8 is calibrated on the pairs of --data. Give both, or neither.")
    load_extension()
    require("onnx", "onnx", "onnxruntime")
    require("int8", *["nncf", "openvino"] * args.int8)
    from scarf_detr.checkpoint import load_model
    from scarf_detr.config.unread import OF_TRAINING
    from scarf_detr.data.augmentation import tested_size
    from scarf_detr.export import export_onnx
    from scarf_detr.export.memory import guard_memory
    from scarf_runtime.rig import Rig, choose_rig

    log_to_console()
    model, cfg, classes = load_model(args.weights, [*args.opts, "MODEL.DEVICE", "cpu"], OF_TRAINING)
    rig = choose_rig(Rig.from_config(cfg.INPUT), args.calibration)
    if said := rig.describe():
        print(f"Calibration: {said}")
    height, width = size or tested_size(cfg, rig)
    export = partial(
        export_onnx,
        model,
        cfg,
        classes,
        (height, width),
        rig=rig,
        mode=args.mode,
        letterbox=args.letterbox,
    )
    # The file is checked on three pairs at once, if its graph takes batches.
    image_count = 6 if model.detector.exports_batches and not args.mode else 2
    with guard_memory(model, (height, width), image_count):
        if args.int8:
            _export_int8(export, cfg, classes, args)
            print(f"Wrote {args.output}, for {width}x{height} images.")
            return
        errors = export(args.output)
    differences = ", ".join(f"{mode} {error:.0e}" for mode, error in errors.items())
    print(
        f"Wrote {args.output}, for {width}x{height} images. Off from PyTorch by: {differences}. "
        "It runs with no torch."
    )
    if args.mode:
        print(
            f"Next: {shlex.join(['trtexec', f'--onnx={args.output}', '--saveEngine=rig.engine'])}"
        )
        return
    cameras = ["--visible", "0", "--infrared", "1", "--output", "out"]
    print(next_step("predict", "--weights", args.output, *cameras))


def _export_int8(export: Callable[..., Any], cfg: Any, classes: list[str], args: Namespace) -> None:
    """Write the file, and compare it with the one that would have been written in fp32."""
    from scarf_detr.data import load_records
    from scarf_detr.engine import use_manifest
    from scarf_detr.engine.evaluate import build_evaluator
    from scarf_detr.export.cost import average_precisions, bare_pair
    from scarf_runtime.tables import format_rows
    from scarf_runtime.timing import milliseconds

    splits = use_manifest(cfg.clone(), args.data)
    scored = next((name for name in ("val", "test") if name in splits), None)
    if "train" not in splits or not scored:
        raise InputError(f"--int8 needs a train split, and a val or test split, in {args.data}.")
    build_evaluator(cfg, splits[scored], classes)  # which refuses other classes now, and not later
    with TemporaryDirectory() as folder:
        files = {"fp32": Path(folder, "fp32.onnx"), "int8": args.output}
        export(files["int8"], int8_records=load_records(splits["train"]), fp32_path=files["fp32"])
        scores = [average_precisions(file, splits[scored]) for file in files.values()]
        times = milliseconds([bare_pair(file) for file in files.values()])
    rows = [
        [name, *(f"{x:.1f}" for x in (*own.values(), time))]
        for name, own, time in zip(files, scores, times, strict=True)
    ]
    print(format_rows([[f"AP on {scored}", *scores[0], "ms a pair"], *rows]))
    speed_up, loss = times[0] / times[1], max(scores[0][x] - scores[1][x] for x in scores[0])
    is_worthwhile = speed_up >= _WORTHWHILE_SPEED_UP and loss < _BEARABLE_LOSS
    print(
        f"On this machine int8 is {speed_up:.2f} times as fast, and loses up to {max(0, loss):.1f} "
        f"AP. {'That is worth it.' if is_worthwhile else 'That is a poor trade: drop --int8.'}"
    )
