"""Times the indexing of many pairs with VOC labels, and our mapper against Detectron2's."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from statistics import median

import cv2
import detectron2.data.transforms as T
import numpy as np
import torch
from detectron2.data import DatasetCatalog
from detectron2.data.detection_utils import read_image

from scarf_detr.config import load_config
from scarf_detr.data import PairedDatasetMapper, register_manifest
from scarf_detr.data.augmentation import build_augmentations
from scarf_detr.data.index import Record

OBJECT = (
    "<object><name>person</name><pose>Unspecified</pose><truncated>0</truncated>"
    "<difficult>0</difficult><bndbox><xmin>{}</xmin><ymin>428</ymin><xmax>351</xmax>"
    "<ymax>662</ymax></bndbox></object>"
)
OBJECTS = "".join(map(OBJECT.format, (87, 187, 287)))
VOC = f"<annotation><size><width>1280</width><height>1024</height></size>{OBJECTS}</annotation>"
MANIFEST = "classes: [person]\nsplits:\n  train: {visible: v, infrared: i, labels: labels}\n"


def write_pairs(folder: Path, count: int, image: bytes) -> Path:
    for name, suffix, content in [
        ("v", "jpg", image),
        ("i", "jpg", image),
        ("labels", "xml", VOC.encode()),
    ]:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            (folder / name / f"{number:06}.{suffix}").write_bytes(content)
    (folder / "data.yaml").write_text(MANIFEST)
    return folder / "data.yaml"


def load(name: str, manifest: Path) -> list[Record]:
    return DatasetCatalog.get(next(iter(register_manifest(name, manifest).values())))


def time_indexing(folder: Path, count: int) -> None:
    manifest = write_pairs(
        folder, count, b""
    )  # indexing opens no image whose labels state its size
    start = time.perf_counter()
    assert len(load(f"timed{count}", manifest)) == count
    seconds = time.perf_counter() - start
    tracemalloc.start()
    load(f"traced{count}", manifest)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    print(f"index {count:7} pairs: {seconds:5.2f} s, peak {peak:4.0f} MiB")
    tracemalloc.stop()


def rate(mapper: Callable[[Record], object], records: list[Record]) -> float:
    np.random.seed(0)
    start = time.perf_counter()
    for record in records:
        mapper(record)
    return len(records) / (time.perf_counter() - start)


def time_mapping(records: list[Record], config: str, is_train: bool) -> None:
    cfg = load_config(config)
    augmentations = T.AugmentationList(build_augmentations(cfg, is_train))

    def stock(record: Record) -> list[torch.Tensor]:
        first, second = (read_image(path, "RGB") for path in record["files"].values())
        transform = augmentations(inputs := T.AugInput(first))
        images = inputs.image, transform.apply_image(second)
        return [torch.as_tensor(np.ascontiguousarray(x.transpose(2, 0, 1))) for x in images]

    mappers = [PairedDatasetMapper(cfg, is_train), stock]
    ours, theirs = map(
        median, zip(*([rate(m, records) for m in mappers] for _ in range(5)), strict=True)
    )
    print(
        f"map, {config}, {'training' if is_train else 'testing'}: {ours:.1f} pairs/s, stock "
        f"{theirs:.1f}: {ours / theirs:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="*", default=[10_000, 100_000], help="to index")
    parser.add_argument("--data", type=Path, help="a manifest to map (default: 1280x1024 noise)")
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for count in args.pairs:
            time_indexing(Path(scratch, str(count)), count)
        noise = np.random.default_rng(0).integers(0, 256, (64, 80, 3), dtype=np.uint8)
        image = cv2.imencode(".jpg", cv2.resize(noise, (1280, 1024)))[1].tobytes()
        records = load("mapped", args.data or write_pairs(Path(scratch, "mapped"), 20, image))[:20]
        for config, is_train in [
            ("base.yaml", True),
            ("base.yaml", False),
            ("lite/scarf_align_r18.yaml", True),
        ]:
            time_mapping(records, config, is_train)


if __name__ == "__main__":
    main()
