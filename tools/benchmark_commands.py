"""Times what users wait for: each subcommand and Python entry point, on synthetic images.

Each command is a process of its own, so its time includes Python's start. Weights are untrained,
and the threshold is set so that ten boxes a frame are drawn all the same.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import scarf_runtime
from scarf_detr import Predictor
from scarf_detr.data import register_manifest
from scarf_detr.data.demo_scenes import draw_scene
from scarf_detr.evaluation import Benchmark
from scarf_runtime.cameras import CAMERAS

_CLASSES = ["person", "car", "bike"]


def _write_set(folder: Path, size: str, count: int, different: int = sys.maxsize) -> Path:
    """Pairs with eight objects in each. After so many different ones, the rest are links."""
    width, height = map(int, size.split("x"))
    rng = np.random.default_rng(0)
    for camera in CAMERAS:
        (folder / camera).mkdir(parents=True)
    for index, (slot, camera) in product(range(count), enumerate(CAMERAS)):
        path = folder / camera / f"{index:05}.jpg"
        if index >= different:
            path.hardlink_to(path.with_stem(f"{index % different:05}"))
        else:
            scene: Any = draw_scene(np.random.default_rng(index))[slot]
            image = cv2.resize(scene, (width, height))
            cv2.imwrite(str(path), cv2.add(image, rng.integers(0, 8, image.shape, dtype=np.uint8)))
    boxes = (rng.uniform(0.05, 0.45, (8 * count, 4)) * (width, height, width, height)).tolist()
    labels = {
        "images": [{"id": index, "file_name": f"{index:05}.jpg"} for index in range(count)],
        "categories": [{"id": index, "name": name} for index, name in enumerate(_CLASSES)],
        "annotations": [
            {"id": n, "image_id": n // 8, "category_id": n % 3, "bbox": box}
            for n, box in enumerate(boxes)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(labels))
    split = {camera: camera for camera in CAMERAS} | {"labels": "labels.json"}
    (folder / "data.yaml").write_text(json.dumps({"splits": {"train": split}}))
    return folder / "data.yaml"


def _command(*arguments: object) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "speed.command", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    in_model, gigabytes = json.loads(done.stdout.splitlines()[-1])
    share = f", {in_model / seconds:.0%} in the model" if in_model else ""
    return f"{seconds:.2f} s, {gigabytes:.1f} GB{share}"


def _call(function: Callable[[], Any], repeats: int = 1) -> str:
    return f"{min(timeit.repeat(function, number=1, repeat=repeats)):.3g} s"


def _steps(data: Path, out: Path, model: list[str]) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each needs what those before it wrote."""

    def command(name: str, *arguments: object) -> tuple[str, Callable[[], str]]:
        return name, partial(_command, name.split()[0], *arguments)

    checkpoint, exported = out / "model_final.pth", out / "model.onnx"
    weights, scored = ["--weights", checkpoint], ["--data", data, "--split", "train", "--output"]
    folders = [x for camera in CAMERAS for x in (f"--{camera}", data.parent / camera)]
    yield command("check-data", data, "--output", out / "checked")
    yield command("align", *folders, "--output", out / "rig.yaml")
    yield command("train", "--data", data, *model, "SOLVER.MAX_ITER", 2, "OUTPUT_DIR", out)
    yield command("export", *weights, "--output", exported)
    yield command("evaluate", *weights, *scored, out / "a")
    files = [f"{mode}={out}/a/results_{mode}.json" for mode in ("both", *CAMERAS)]
    yield command("evaluate --results", "--results", *files, *scored, out / "b")
    yield command("compare", out / "a", out / "b")
    yield command("profile", *weights)
    yield command("draw", *weights, *folders, "--output", out / "modes.png")

    pair: Any = {camera: cv2.imread(f"{data.parent}/{camera}/00000.jpg") for camera in CAMERAS}
    least = Predictor(checkpoint)(**pair).scores[9].item()
    rows = [[mode, name, least] for mode in ("both", *CAMERAS) for name in _CLASSES]
    yield command("label", *weights, *folders, "--output", out / "set", "TEST.THRESHOLDS", rows)
    for kind, path in {"checkpoint": checkpoint, "ONNX": exported}.items():
        words = ["--weights", path, *folders, "--threshold", least, "--output", out / kind]
        yield command(f"predict {kind}", *words)
        open_it = partial(Predictor if path == checkpoint else scarf_runtime.Predictor, path)
        yield f"Predictor {kind}, opening", partial(_call, open_it)
        yield f"Predictor {kind}, a call", partial(_call, partial(open_it(), **pair), repeats=5)


def _time_scoring(folder: Path, images: int = 3463, detections: int = 300) -> str:
    """A third of the detections lie near an object."""
    data = _write_set(folder, "640x512", images, different=10)
    benchmark = Benchmark(register_manifest("scored", data)["train"])
    rng, found = np.random.default_rng(0), {}
    for mode in ("both", *CAMERAS):
        rows = rng.uniform(0, (300, 250, 300, 250, 1, 3), (images, detections, 6))
        truth = [
            [[*x["bbox"], x["category_id"]] for x in r["annotations"]] for r in benchmark.records
        ]
        near = np.array(truth)[:, np.arange(detections // 3) % 8]
        rows[:, ::3, :4] = near[..., :4] * rng.uniform(0.85, 1.15, near[..., :4].shape)
        rows[..., 5] = rows[..., 5].astype(int)
        rows[:, ::3, 5] = near[..., 4]
        found[mode] = dict(zip(benchmark.image_ids, rows, strict=True))
    return _call(partial(benchmark.score, found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--config-file", default="realtime/scarf_nano.yaml")
    add("--inputs", nargs="+", default=["10:320x256", "300:1920x1080"], metavar="PAIRS:WxH")
    add("--skip", nargs="+", default=[], metavar="STEP", help="such as label, or scoring")
    add("opts", nargs="*", metavar="KEY VALUE", help="config overrides")
    args = parser.parse_args()
    own = Path(args.config_file)
    model = ["--config-file", str(own.absolute()) if own.is_file() else str(own), *args.opts]

    for word in ("--help", "zoo"):
        print(f"scarf-detr {word}: {_command(word)}")
    with tempfile.TemporaryDirectory() as temporary:
        if "scoring" not in args.skip:
            seconds = _time_scoring(Path(temporary, "scored"))
            print(f"Scoring six settings, 3,463 images, 300 detections each: {seconds}")
        for count, size in (text.split(":") for text in args.inputs):
            data = _write_set(Path(temporary, f"{size}_{count}"), size, int(count))
            print(f"{count} pairs of {size}")
            for name, run in _steps(data, Path(f"{data.parent}_out"), model):
                if name.split()[0] not in args.skip:
                    print(f"  {name}: {run()}", flush=True)


if __name__ == "__main__":
    main()
