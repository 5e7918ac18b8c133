"""Labels frames of the M3SVD videos with COCO's DETR, as the built-in data set m3svd.

A video whose set exists under OUTPUT/videos is not labelled again, so the script can be rerun.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scarf_detr.data import class_names

_TEACHER = "facebook/detr-resnet-50"
_HELD_OUT_VIDEO = "0117_1605"  # people in smoke
_PAIRED_INTERVAL, _UNPAIRED_INTERVAL = 1.5, 2.5  # seconds between labelled frames


def label_video(infrared_path: Path, visible_path: Path, output_directory: Path) -> None:
    command = [sys.executable, "-m", "scarf_detr_command", "label", "--weights", _TEACHER]
    command += ["--infrared", str(infrared_path), "--output", str(output_directory)]
    if visible_path.exists():
        command += ["--visible", str(visible_path), "--every", str(_PAIRED_INTERVAL)]
    else:
        command += ["--every", str(_UNPAIRED_INTERVAL)]
    subprocess.run([*command, "--classes", *class_names("m3svd_train")], check=True)


def merge_sets(sources: Sequence[Path], cameras: Sequence[str], output_directory: Path) -> None:
    """Copy sets that ``label`` wrote into one, with each set's name before its file names."""
    merged: dict[str, list] = {"images": [], "annotations": []}
    for camera in cameras:
        (output_directory / camera).mkdir(parents=True, exist_ok=True)
    for source in sources:
        content = json.loads((source / "annotations/instances_default.json").read_text())
        merged["categories"] = content["categories"]
        for image in content["images"]:
            file_name = f"{source.name}_{image['file_name']}"
            merged["images"].append(
                image | {"id": f"{source.name}_{image['id']}", "file_name": file_name}
            )
        for item in content["annotations"]:
            ids = {"id": len(merged["annotations"]) + 1}
            merged["annotations"].append(
                item | ids | {"image_id": f"{source.name}_{item['image_id']}"}
            )
        for camera in cameras:
            for path in (source / camera).iterdir():
                shutil.copy(path, output_directory / camera / f"{source.name}_{path.name}")
    (output_directory / "labels.json").write_text(json.dumps(merged))
    print(f"{output_directory}: {len(merged['images'])} frames, {len(merged['annotations'])} boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a directory with visible/ and infrared/")
    parser.add_argument("--output", type=Path, default=Path("datasets/m3svd"))
    args = parser.parse_args()

    paired: list[Path] = []
    unpaired: list[Path] = []
    for infrared_path in sorted(args.videos.glob("infrared/*.mp4")):
        if infrared_path.stem == _HELD_OUT_VIDEO:
            continue
        visible_path = args.videos / "visible" / infrared_path.name
        set_directory = args.output / "videos" / infrared_path.stem
        if not (set_directory / "data.yaml").exists():
            label_video(infrared_path, visible_path, set_directory)
        (paired if visible_path.exists() else unpaired).append(set_directory)
    merge_sets(paired, ["visible", "infrared"], args.output / "paired")
    merge_sets(unpaired, ["infrared"], args.output / "unpaired")


if __name__ == "__main__":
    main()
