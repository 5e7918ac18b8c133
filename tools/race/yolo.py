"""Trains one camera's YOLO11n from random weights, exports it, and predicts with the export.

It runs in the peer's own environment, in a folder that holds ``data.yaml``, and leaves a file
``<height>x<width>.onnx`` for each size and a ``<split>.json`` of rows (x, y, w, h, score, class).
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any


def _import_offline(folder: Path) -> Any:
    """Ultralytics would otherwise fetch a font, install packages and send usage reports."""
    settings = folder / "settings"
    (settings / "Ultralytics").mkdir(parents=True, exist_ok=True)
    (settings / "Ultralytics/Arial.ttf").touch()
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(settings))
    import ultralytics

    ultralytics.settings.update(sync=False)
    return ultralytics.YOLO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--sizes", type=json.loads, required=True, help="the first is scored")
    parser.add_argument("--split", required=True)
    args, folder = parser.parse_args(), Path.cwd()
    yolo, weights = _import_offline(folder), folder / "run/weights/last.pt"

    if not (folder / "training.json").exists():
        model, start = yolo("yolo11n.yaml"), time.perf_counter()
        model.train(
            **{"data": "data.yaml", "project": folder, "name": "run", "exist_ok": True},
            **{"imgsz": max(args.sizes[0]), "batch": 16, "nbs": 16, "time": args.minutes / 60},
            **{"seed": args.seed, "device": "cpu", "amp": False, "val": False, "plots": False},
        )
        spent = {"minutes": (time.perf_counter() - start) / 60, "epochs": model.trainer.epoch + 1}
        (folder / "training.json").write_text(json.dumps(spent))
    files = [folder / f"{height}x{width}.onnx" for height, width in args.sizes]
    shapes = [[side + -side % 32 for side in size] for size in args.sizes]  # it pads to these
    for size, file in zip(shapes, files, strict=True):
        if not file.exists():
            shutil.move(yolo(weights).export(format="onnx", imgsz=size, simplify=False), file)

    rows = {}
    options = {"imgsz": shapes[0], "conf": 0.001, "stream": True, "verbose": False}
    for result in yolo(files[0], task="detect").predict(f"images/{args.split}", **options):
        found = result.boxes.data.numpy().copy()
        found[:, 2:4] -= found[:, :2]
        rows[Path(result.path).stem] = found.tolist()
    (folder / f"{args.split}.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
