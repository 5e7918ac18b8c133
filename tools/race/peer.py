"""The peer: a YOLO for each camera, whose detections are merged by NMS for a pair."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml
from detectron2.structures import BoxMode

from scarf_detr.data.index import Record
from scarf_detr.data.reading import read_record
from scarf_detr.evaluation.matching import Found
from scarf_runtime.images import Size


def _write_split(records: Sequence[Record], camera: str, folder: Path, split: str) -> None:
    images, labels = folder / "images" / split, folder / "labels" / split
    for path in (images, labels):
        path.mkdir(parents=True, exist_ok=True)
    for index, record in enumerate(records):
        image = read_record(record, [camera])[camera]
        cv2.imwrite(str(images / f"{index}.jpg"), image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 98])
        lines = []
        for item in record["annotations"]:
            x, y, w, h = BoxMode.convert(item["bbox"], item["bbox_mode"], BoxMode.XYWH_ABS)
            box = np.array([x + w / 2, y + h / 2, w, h]) / (image.shape[1::-1] * 2)
            if not item.get("iscrowd"):
                lines.append(" ".join(map(str, [item["category_id"], *box.clip(0, 1)])) + "\n")
        (labels / f"{index}.txt").write_text("".join(lines))


def run_yolo(
    python: str,
    folder: Path,
    *,
    camera: str,
    classes: Sequence[str],
    training: Sequence[Record],
    scored: tuple[str, Sequence[Record]],
    sizes: Sequence[Size],
    minutes: float,
    seed: int,
) -> list[Found]:
    """The detections on the ``scored`` split, from the run in ``folder``, made if need be."""
    split, records = scored
    if not (result := folder / f"{split}.json").exists():
        _write_split(training, camera, folder, "train")
        _write_split(records, camera, folder, split)
        # It validates once, at the end, and we ignore that. A few images keep it short.
        _write_split(training[:4], camera, folder, "few")
        data = {"path": str(folder.resolve()), "train": "images/train", "val": "images/few"}
        (folder / "data.yaml").write_text(yaml.safe_dump(data | {"names": list(classes)}))
        options = {"minutes": minutes, "seed": seed, "sizes": json.dumps(sizes), "split": split}
        script = Path(__file__).resolve().with_name("yolo.py")
        words = [f"--{name}={value}" for name, value in options.items()]
        with (folder / "log.txt").open("a") as log:
            subprocess.run([python, script, *words], cwd=folder, stdout=log, stderr=log, check=True)
    rows = json.loads(result.read_text())
    return [np.array(rows[str(index)]).reshape(-1, 6) for index in range(len(records))]
