"""Draws synthetic street scenes in which each camera sees objects that the other misses."""

from pathlib import Path

import cv2
import numpy as np

from scarf_runtime.files import write_json, write_text

CLASSES = ("person", "car")
HEIGHT, WIDTH = 96, 128
_SHARPNESS = 4  # shapes are drawn this much larger, then shrunk
_HORIZON = HEIGHT // 3

Box = tuple[int, int, int, int]  # x, y, width, height


def _silhouette(label: int, width: int, height: int) -> np.ndarray:
    """(height, width, 1) coverage in [0, 1], touching all four sides."""
    canvas = np.zeros((height * _SHARPNESS, width * _SHARPNESS), np.uint8)
    scale = np.array(canvas.shape[::-1])

    def polygon(*points: tuple[float, float]) -> None:
        cv2.fillPoly(canvas, [(np.array(points) * scale).astype(np.int32)], (255,))

    def oval(x: float, y: float, x_radius: float, y_radius: float) -> None:
        centre, radii = (np.array([(x, y), (x_radius, y_radius)]) * scale).astype(int).tolist()
        cv2.ellipse(canvas, centre, radii, 0, 0, 360, (255,), cv2.FILLED)

    if CLASSES[label] == "person":
        oval(0.5, 0.11, 0.26, 0.11)
        polygon((0.15, 0.22), (0.85, 0.22), (1, 0.6), (0, 0.6))
        polygon((0.2, 0.6), (0.8, 0.6), (0.9, 1), (0.6, 1), (0.5, 0.7), (0.4, 1), (0.1, 1))
    else:
        polygon((0.3, 0), (0.68, 0), (0.82, 0.4), (0.16, 0.4))
        polygon((0, 0.4), (1, 0.42), (1, 0.8), (0, 0.8))
        oval(0.22, 0.8, 0.1, 0.2)
        oval(0.78, 0.8, 0.1, 0.2)
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)[..., None] / 255


def _backdrop(rng: np.random.Generator, sky: np.ndarray, road: np.ndarray) -> np.ndarray:
    image = np.empty((HEIGHT, WIDTH, len(sky)))
    image[:_HORIZON], image[_HORIZON:] = sky, road
    patches = cv2.resize(rng.normal(0, 7, (5, 6)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return image + patches[..., None]


def _place(rng: np.random.Generator, label: int, taken: list[Box]) -> Box | None:
    size = rng.uniform(0.75, 1.4)
    width, height = (round(size * side) for side in [(12, 28), (32, 16)][label])
    x = int(rng.integers(WIDTH - width))
    y = int(rng.integers(max(_HORIZON + 4, height), HEIGHT)) - height
    clear = all(x > u + w or u > x + width or y > v + h or v > y + height for u, v, w, h in taken)
    return (x, y, width, height) if clear else None


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[tuple[int, Box]]]:
    """A BGR image, a grey thermal one, and each object's (class, box).

    By night, unlit objects are lost to the visible camera; by day, those in shade. Objects as warm
    as the road, which are more by day, are lost to the thermal one. None is lost to both.
    """
    night = rng.random() < 0.5
    light = 0.25 if night else 1.0
    visible = _backdrop(rng, np.array([225, 190, 150]), np.array([115, 118, 120])) * light
    thermal = _backdrop(rng, np.array([30]), np.array([70 if night else 100]))
    thermal += rng.uniform(-10, 10)
    unlit, cold = (0.45, 0.15) if night else (0.1, 0.4)

    objects: list[tuple[int, Box]] = []
    for label in rng.integers(len(CLASSES), size=rng.integers(3, 8)).tolist():
        if (box := _place(rng, label, [box for _, box in objects])) is None:
            continue
        objects.append((label, box))
        x, y, width, height = box
        cover, fate = _silhouette(label, width, height), rng.random()
        colour = rng.permutation([rng.uniform(190, 255), rng.uniform(0, 255), rng.uniform(0, 60)])
        for image, paint, seen in [
            (visible, colour * (0.7 if night else 1), fate >= unlit),
            (thermal, rng.uniform(170, 250), fate < 1 - cold),
        ]:
            if seen:
                patch = image[y : y + height, x : x + width]
                patch += cover * (paint - patch)

    def record(image: np.ndarray) -> np.ndarray:
        return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)

    return record(visible), record(thermal)[..., 0], objects


def write_scenes(folder: Path, counts: dict[str, int], seed: int = 0) -> Path:
    """Write each split's scenes with COCO labels, and return the path of their manifest."""
    manifest = ["splits:"]
    for number, (split, count) in enumerate(counts.items()):
        images = []
        annotations: list[dict[str, object]] = []
        for index in range(count):
            visible, thermal, objects = draw_scene(np.random.default_rng([seed, number, index]))
            name = f"{split}{index:04}.png"
            for modality, image in [("visible", visible), ("infrared", thermal)]:
                (folder / split / modality).mkdir(parents=True, exist_ok=True)
                (folder / split / modality / name).write_bytes(cv2.imencode(".png", image)[1].data)
            images.append({"id": index + 1, "file_name": name, "height": HEIGHT, "width": WIDTH})
            for label, box in objects:
                ids = {"id": len(annotations) + 1, "image_id": index + 1, "category_id": label + 1}
                annotations.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
        labels = {
            "info": {},
            "images": images,
            "annotations": annotations,
            "categories": categories,
        }
        write_json(folder / f"{split}.json", labels, indent=None)
        manifest.append(
            f"  {split}: {{visible: {split}/visible, infrared: {split}/infrared, "
            f"labels: {split}.json}}"
        )
    write_text(folder / "data.yaml", "\n".join(manifest) + "\n")
    return folder / "data.yaml"
