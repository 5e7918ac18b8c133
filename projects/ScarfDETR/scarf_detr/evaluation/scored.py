"""One run's detections beside the labels, so that runs can be compared without their data set.

The file is a NumPy archive that holds no Python objects:

    about            JSON: format_version, classes, modes, most, settings, and About's fields
    ranks            each image's place in the order of the ids
    truth, found_N   the rows of all images' objects, and of the Nth mode's detections
    *_counts         how many of those rows each image has

Version 2 is written only if the cameras have separate labels. It adds ``label_cameras`` to
``about``, and ``truth_N`` for the Nth of those cameras.
"""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha1
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from scarf_runtime.addresses import printable
from scarf_runtime.errors import InputError
from scarf_runtime.files import write_atomically

from .matching import Found, Modes, Truth

SCORED_FILE, FORMAT_VERSION = "scored.npz", 2


class About(NamedTuple):
    model: str = ""  # in words, and never a whole path
    data: str = ""
    recipe: str = ""  # a hash that training runs share if they differ only in their seed
    seed: int | None = None


def model_name(path: str | Path) -> str:
    """A file's name, with its folder's if it is one that every run has."""
    path = Path(path)
    is_usual = path.name.startswith(("model_", "results_", "detections.", "predictions."))
    return printable(f"{path.absolute().parent.name}/{path.name}" if is_usual else path.name)


class Scored(NamedTuple):
    truth: Truth
    settings: Mapping[str, Modes]
    most: int
    found: Mapping[str, Sequence[Found]]  # by mode, in the order of the images
    about: About

    def labels_hash(self) -> str:
        digest = sha1(json.dumps([self.truth.classes, self.most]).encode())
        for image in chain(self.truth.images, *self.truth.camera_images.values()):
            digest.update(image.tobytes() + b"|")
        return digest.hexdigest()

    def write(self, path: Path) -> None:
        camera_images = self.truth.camera_images
        about = {"format_version": 1, "classes": self.truth.classes, "most": self.most}
        about |= {"modes": list(self.found), "settings": self.settings, **self.about._asdict()}
        if camera_images:
            about |= {"format_version": 2, "label_cameras": list(camera_images)}
        arrays = {"about": np.array(json.dumps(about)), "ranks": self.truth.ranks}
        tables = {f"found_{index}": images for index, images in enumerate(self.found.values())}
        tables |= {f"truth_{index}": images for index, images in enumerate(camera_images.values())}
        for name, images in {"truth": self.truth.images, **tables}.items():
            arrays[name] = np.concatenate([x for x in images if len(x)] or images[:1])
            arrays[f"{name}_counts"] = np.array(list(map(len, images)))
        with write_atomically(path) as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as archive:
                arrays = dict(archive)
            about = json.loads(str(arrays["about"]))
        except Exception as error:  # a damaged archive can raise nearly anything
            raise InputError(f"{path} is damaged or cut short. Evaluate again.") from error
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} comes from a newer Scarf-DETR. Upgrade this one.")

        def images(name: str) -> list[np.ndarray]:
            return np.split(arrays[name].astype(float), arrays[f"{name}_counts"].cumsum()[:-1])

        found = {mode: images(f"found_{index}") for index, mode in enumerate(about["modes"])}
        cameras = about.get("label_cameras", [])
        camera_images = {camera: images(f"truth_{index}") for index, camera in enumerate(cameras)}
        truth = Truth(images("truth"), arrays["ranks"], about["classes"], camera_images)
        own = About(*(about[field] for field in About._fields))
        return cls(truth, about["settings"], about["most"], found, own)
