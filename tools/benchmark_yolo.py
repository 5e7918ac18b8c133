"""Train and time our real-time detector beside a YOLO11n for each camera, on this machine.

Both sides train for the same minutes on one thread, and each is scored and timed from its exported
file. The YOLOs start from random weights, in an environment of their own. Run it again to go on
after a stop, or to add seeds. It writes comparison.md and comparison.json.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from race.ours import run_ours
from race.peer import run_yolo
from race.timing import time_everything
from scarf_detr.config import load_config
from scarf_detr.data import load_records
from scarf_detr.data.augmentation import tested_size
from scarf_detr.engine import use_manifest
from scarf_detr.evaluation import Benchmark
from scarf_detr.evaluation.comparison_tables import LEGEND
from scarf_detr_command.console import log_to_console, plain_errors
from scarf_runtime.errors import check_choice
from scarf_runtime.files import write_json, write_text
from scarf_runtime.images import Size
from scarf_runtime.memory import reuse_freed_memory
from scarf_runtime.rig import Rig
from scarf_runtime.tables import format_rows
from study.runs import Detections
from study.summary import summarise_modes, summary_tables
from study.variants import merge

_PEER, _MERGING_IOU, _CAMERA_SIZE = "two YOLO11n", 0.5, (480, 640)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", required=True, metavar="M", help="a manifest")
    add("--output", required=True, type=Path, metavar="DIR")
    add("--peer-python", required=True, metavar="PYTHON", help="one that has ultralytics and onnx")
    add("--config-files", nargs="*", default=["realtime/scarf_nano.yaml"], metavar="C")
    add("--minutes", type=float, default=21, help="for each side; the two YOLOs share them")
    add("--our-minutes", nargs="+", type=float, metavar="N", help="ours, if they are others")
    add("--split", default="val", help="to score; keep test for a frozen recipe (default: val)")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--no-timing", action="store_true", help="timing needs an idle machine")
    return parser.parse_args(argv)


def _sizes(benchmark: Benchmark) -> list[Size]:
    """The images' own, as the real-time preset tests them, and a common camera's."""
    first, cfg = benchmark.records[0], load_config("realtime/scarf_nano.yaml")
    rig = Rig().with_camera(benchmark.modalities[0], size=(first["height"], first["width"]))
    return [tested_size(cfg, rig), _CAMERA_SIZE]


def _run_peers(
    args: argparse.Namespace, training: str, benchmark: Benchmark, seed: int
) -> tuple[Detections, list[Path]]:
    folders = {
        camera: args.output / f"yolo_{camera}_{args.minutes / 2:g}min/seed{seed}"
        for camera in benchmark.modalities
    }
    found = {
        camera: run_yolo(
            args.peer_python,
            folder,
            camera=camera,
            classes=benchmark.classes,
            training=load_records(training),
            scored=(args.split, benchmark.records),
            sizes=_sizes(benchmark),
            minutes=args.minutes / 2,
            seed=seed,
        )
        for camera, folder in folders.items()
    }
    merged = [merge(pair, _MERGING_IOU) for pair in zip(*found.values(), strict=True)]
    return {"both": merged, **found}, list(folders.values())


@plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    log_to_console()
    reuse_freed_memory(of_any_size=False)  # as `scarf-detr train` does
    splits = use_manifest(load_config("base.yaml"), args.data)
    for split in ("train", args.split):
        check_choice(f"{args.data}: a split that is needed", split, splits)
    benchmark, ours = Benchmark(splits[args.split]), {}
    runs: dict[str, dict[int, Detections]] = {_PEER: {}}
    for seed in args.seeds:
        runs[_PEER][seed], peers = _run_peers(args, splits["train"], benchmark, seed)
        for config in args.config_files:
            for minutes in args.our_minutes or [args.minutes]:
                name = f"{Path(config).stem}_{minutes:g}min"
                ours[Path(config).stem] = folder = args.output / name / f"seed{seed}"
                settings = ["SEED", seed, "SOLVER.MINUTES", minutes, "OUTPUT_DIR", str(folder)]
                cfg = load_config(config, [*settings, "DATASETS.TRAIN", (splits["train"],)])
                runs.setdefault(name, {})[seed] = run_ours(cfg, benchmark, _sizes(benchmark))

    results: dict[str, Any] = {"scores": summarise_modes(benchmark, runs)}
    modes = ["both", *benchmark.modalities]
    parts = [f"## {args.data}, {args.split}", LEGEND]
    parts += summary_tables(results["scores"], modes)
    if not args.no_timing:
        results["milliseconds"] = rows = time_everything(_PEER, peers, ours, _sizes(benchmark))
        parts += ["## Milliseconds for a pair", format_rows(rows)]
    write_json(args.output / "comparison.json", results)
    write_text(args.output / "comparison.md", "\n\n".join(parts) + "\n")
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
