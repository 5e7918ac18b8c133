"""Test the paper's claims, or a change of your own, on any data set.

It trains each variant with each seed, and writes ablation.md, .json and .png. Run it again to go
on after a stop, or to add seeds or variants. Several may run at once, each with its own --seeds.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from scarf_detr.config import load_config
from scarf_detr.engine import use_manifest
from scarf_detr.evaluation import Benchmark
from scarf_detr.evaluation.comparison_tables import LEGEND
from scarf_detr_command.console import log_to_console, plain_errors
from scarf_runtime.cameras import CAMERAS
from scarf_runtime.errors import InputError, check_choice
from scarf_runtime.files import write_json, write_text
from study.chart import draw_chart
from study.runs import Detections, run_variant
from study.summary import summarise_modes, summary_tables
from study.variants import Variant, merge, paper_variants

Runs = dict[str, dict[int, Detections]]  # by variant and seed


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", required=True, metavar="M", help="a manifest")
    add("--output", required=True, type=Path, metavar="DIR")
    add("--config-file", default="lite/scarf_align_r18_320.yaml", metavar="C", help="the base")
    add("--split", default="test", help="to score; tune on val (default: test)")
    add("--unseen", nargs="+", default=[], metavar="M", help="manifests whose test is scored too")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    names = ", ".join(paper_variants(CAMERAS))
    add("--variants", nargs="*", metavar="NAME", help=f"default: {names}")
    add(
        "--add",
        nargs="+",
        action="append",
        default=[],
        metavar="NAME KEY VALUE",
        help="a variant of your own, such as: --add ema SOLVER.EMA_DECAY 0.99",
    )
    add("--set", nargs="+", default=[], metavar="KEY VALUE", help="overrides for every variant")
    add("--nms-iou", type=float, default=0.6, help="for the second tables (default: 0.6)")
    add("--resamples", type=int, default=500, help="for the intervals (default: 500)")
    return parser.parse_args(argv)


def _variants(args: argparse.Namespace, cameras: Sequence[str]) -> dict[str, Variant]:
    known = paper_variants(cameras)
    names = list(known) if args.variants is None else args.variants
    for name in names:
        check_choice("--variants", name, known)
    chosen = {name: known[name] for name in names}
    for name, *overrides in args.add:
        if name in {*known, *chosen, "merged", ".."} or name != Path(name).name:
            raise InputError(f"--add names {name!r}, which is taken or is a path. Choose another.")
        chosen[name] = Variant(overrides)
    for variant in chosen.values():  # now, and not hours later
        load_config(args.config_file, [*args.set, *variant.overrides])
    return chosen


def _suppressed(runs: Runs, cameras: Sequence[str], iou: float) -> Runs:
    """Merging the specialists removes their own duplicates too, so every model gets the same."""
    suppressed = {
        name: {
            seed: {mode: [merge([x], iou) for x in images] for mode, images in found.items()}
            for seed, found in seeds.items()
        }
        for name, seeds in runs.items()
    }
    for seed in runs[cameras[0]] if set(cameras) <= set(runs) else ():
        pairs = zip(*(runs[camera][seed][camera] for camera in cameras), strict=True)
        suppressed.setdefault("merged", {})[seed] = {"both": [merge(x, iou) for x in pairs]}
    return suppressed


@plain_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    log_to_console()
    base = load_config(args.config_file, args.set)
    cameras, benchmarks = base.INPUT.MODALITIES, {}
    variants = _variants(args, cameras)
    for manifest, split in [*((path, "test") for path in args.unseen), (args.data, args.split)]:
        splits = use_manifest(base, manifest)  # the last leaves its training set in `base`
        check_choice(f"{manifest}: the split to score", split, splits)
        benchmarks[f"{manifest}, {split}"] = Benchmark(
            splits[split], cameras, most=base.TEST.SCORED_DETECTIONS
        )

    runs: dict[str, Runs] = {title: {} for title in benchmarks}
    for seed in args.seeds:
        for name, variant in variants.items():
            print(f"{name}, seed {seed}", flush=True)
            own = ["SEED", seed, "OUTPUT_DIR", str(args.output / name / f"seed{seed}")]
            cfg = load_config(args.config_file, [*args.set, *variant.overrides, *own])
            cfg.DATASETS.TRAIN, cfg.DATASETS.VAL, cfg.DATASETS.TEST = base.DATASETS.TRAIN, (), ()
            for title, found in run_variant(cfg, variant, benchmarks).items():
                runs[title].setdefault(name, {})[seed] = found

    summaries, parts, modes = {}, [LEGEND], ["both", *cameras]
    for title, own_runs in reversed(runs.items()):
        summaries[title] = summarise_modes(benchmarks[title], own_runs, args.resamples)
        suppressed = _suppressed(own_runs, cameras, args.nms_iou)
        summaries[f"{title}, with NMS"] = summarise_modes(
            benchmarks[title], suppressed, args.resamples
        )
    for title, summary in summaries.items():
        parts += [f"## {title}", *summary_tables(summary, modes)]
    draw_chart(next(iter(summaries.values())), modes, args.output / "ablation.png")
    write_json(args.output / "ablation.json", summaries)
    write_text(args.output / "ablation.md", "\n\n".join(parts) + "\n")
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
