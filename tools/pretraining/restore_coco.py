"""Converts a copy of COCO train2017 with square images and YOLO labels to the standard layout.

The standard download does not need this. The bundled scarf-nano was trained on a copy whose images
are resized to 256x256, and this script restores their aspect ratios.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from scarf_detr.data.catalog import read_manifest

# YOLO class indices of the classes in the coco_road manifest.
_CLASS_NAMES = {0: "person", 1: "bicycle", 2: "car", 3: "motorcycle", 5: "bus", 7: "truck"}
_VALIDATION_PERIOD = 50
_SIDE_CANDIDATES = np.arange(100, 641)
_COMMON_SIDES = (640, 480, 427, 426, 425, 428, 424, 500, 375, 333, 612, 360)
_TYPICAL_SHORT_SIDE = 460
_LABEL_PRECISION = 1e-6


def recover_side(centers: np.ndarray, extents: np.ndarray) -> int:
    """Return the original image side in pixels, from normalized box coordinates along that axis.

    COCO states boxes in hundredths of a pixel, and the YOLO labels keep six decimals, so few
    candidate sides turn every coordinate back into an integer number of hundredths. A multiple of
    the true side does too, so a tie goes to a common side.
    """
    coordinates = np.concatenate([extents, centers - extents / 2])
    hundredths = 100 * _SIDE_CANDIDATES[:, None] * coordinates
    tolerance = 100 * _SIDE_CANDIDATES[:, None] * _LABEL_PRECISION * 0.8
    mismatch_counts = (np.abs(hundredths - hundredths.round()) > tolerance).sum(axis=1)
    best_sides = _SIDE_CANDIDATES[mismatch_counts == mismatch_counts.min()].tolist()
    fallback = min(best_sides, key=lambda side: abs(side - _TYPICAL_SHORT_SIDE))
    return next((side for side in _COMMON_SIDES if side in best_sides), fallback)


def convert_image(source: Path, target: Path, rows: np.ndarray) -> tuple[int, int]:
    """Write the image at its original aspect ratio, and return its (width, height)."""
    original_size = np.array([recover_side(rows[:, axis], rows[:, axis + 2]) for axis in (1, 2)])
    image = cv2.imread(str(source))
    assert image is not None, f"{source} is not an image"
    width, height = (original_size * len(image) / original_size.min()).round().astype(int).tolist()
    resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(str(target), resized, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return width, height


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, required=True, help="searched recursively")
    parser.add_argument("--labels", type=Path, required=True, help="a directory of .txt files")
    parser.add_argument("--output", type=Path, default=Path("datasets/coco"))
    args = parser.parse_args()

    # The manifest drops COCO's other classes by name, so the label files must list them.
    other_names = list(read_manifest("coco_road").drop)
    categories = [{"id": index, "name": name} for index, name in _CLASS_NAMES.items()]
    categories += [{"id": 100 + index, "name": name} for index, name in enumerate(other_names)]
    splits: dict[str, dict[str, list]] = {}
    for split in ("train2017", "val2017"):
        splits[split] = {"images": [], "annotations": [], "categories": categories}
        (args.output / split).mkdir(parents=True)

    for source in sorted(args.images.rglob("*.jpg")):
        label_path = args.labels / f"{source.stem}.txt"
        text = label_path.read_text() if label_path.exists() else ""
        rows = np.array(text.split(), dtype=float).reshape(-1, 5)
        if not (objects := [row for row in rows.tolist() if row[0] in _CLASS_NAMES]):
            continue
        image_id = int(source.stem)
        split = "train2017" if image_id % _VALIDATION_PERIOD else "val2017"
        width, height = convert_image(source, args.output / split / source.name, rows)
        image = {"id": image_id, "file_name": source.name, "width": width, "height": height}
        splits[split]["images"].append(image)
        annotations = splits[split]["annotations"]
        for class_index, x, y, box_width, box_height in objects:
            box = np.array([x - box_width / 2, y - box_height / 2, box_width, box_height])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(class_index),
                    "bbox": (box * [width, height, width, height]).round(2).tolist(),
                }
            )

    (args.output / "annotations").mkdir()
    for split, content in splits.items():
        (args.output / f"annotations/instances_{split}.json").write_text(json.dumps(content))
        print(f"{split}: {len(content['images'])} images, {len(content['annotations'])} boxes")


if __name__ == "__main__":
    main()
