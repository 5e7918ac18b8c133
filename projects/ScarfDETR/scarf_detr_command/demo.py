"""Train and score a tiny detector on synthetic scenes. Needs no data and no download."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from .arguments import add_overrides
from .console import log_to_console
from .loading import load_extension

SCENES = {"train": 1000, "test": 100}
_PICTURED = slice(2, 8, 2)  # by day and by night


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=Path, default="output/demo", metavar="DIR", help="default: output/demo")
    add_overrides(parser)


def run(args: Namespace) -> None:
    load_extension()
    from scarf_detr.config import CONFIG_DIR, load_config
    from scarf_detr.data import load_records
    from scarf_detr.data.demo_scenes import write_scenes
    from scarf_detr.engine import Trainer, evaluate, use_manifest

    log_to_console()
    cfg = load_config(CONFIG_DIR / "demo.yaml", [*args.opts, "OUTPUT_DIR", str(args.output)])
    manifest, picture = args.output / "demo_scenes/data.yaml", args.output / "detections.png"
    if not manifest.exists():  # which is written last
        print("Drawing day and night scenes. Each camera misses objects that the other sees.")
        write_scenes(manifest.parent, SCENES)
    test_set = use_manifest(cfg, manifest)["test"]
    trainer = Trainer(cfg, resume=True)
    if not trainer.train():  # it had finished before
        evaluate(cfg, trainer.trained_model, trainer.classes, [test_set], None)

    records = load_records(test_set)[_PICTURED]
    picture = _draw(trainer.folder.final, records, picture)
    print(
        f"\nThe picture of both / visible / infrared detections: {picture}\n"
        "These scenes are synthetic: the scores show that it works, not how well on real images.\n"
        f"For your own pairs, write a manifest like {manifest} and run\n"
        "\n    scarf-detr train --data YOUR_MANIFEST.yaml"
    )


def _draw(weights: Path, records: list[dict[str, Any]], path: Path) -> Path:
    from scarf_detr import Predictor
    from scarf_runtime.files import numbered_path
    from scarf_runtime.inputs import frames_of, to_image
    from scarf_runtime.writers.pictures import save_picture

    from .draw import mode_row, mode_sheet

    predictor = Predictor(weights, check_health=False, threshold=0.4)
    frames = frames_of([record["files"] for record in records], predictor.cameras, to_image)
    path, rows = numbered_path(path), [mode_row(predictor, frame) for frame in frames]
    save_picture(path, mode_sheet(predictor.cameras, rows))
    return path
