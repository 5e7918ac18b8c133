"""A rig: how two cameras' images come onto one 8-bit pixel grid, the frame that boxes are in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .camera_settings import SETTING_PARSERS, Camera, Matrix, OtherViewError
from .coverage import resize_coverage, unless_whole, warped_coverage
from .depth import missed_values, stretch, with_nan_for_no_data
from .entries import Entry
from .errors import InputError
from .images import Size, describe, resize
from .orientation import FLIPS
from .text import read_yaml
from .warping import move, scaling, warp

MANIFEST_KEYS = (
    # The rig's keys. A manifest is a calibration too.
    *("boxes_in", "homography", *SETTING_PARSERS, "offset", "recordings"),
    *("splits", "root", "classes", "yolo_classes", "rename", "drop", "ignore", "incomplete"),
    *("subsets", "miss_rate", "pair_labels"),
)
MAX_OFFSET = 1e6  # seconds
# The keys of cfg.INPUT.RIG that hold a calibration's values as they are, one for each camera.
_CONFIG_KEYS = {"crop": "CROPS", "flip": "FLIPS", "polarity": "POLARITIES", "palette": "PALETTES"}
Resize = Callable[[np.ndarray, int, int], np.ndarray]


class Picture(NamedTuple):
    pixels: np.ndarray  # 8-bit, and black where the camera does not see
    coverage: np.ndarray | None = None  # as in coverage.py


@dataclass(frozen=True)
class Rig:
    cameras: tuple[Camera, ...] = ()
    frame: str | None = None  # the camera whose pixels the boxes are in, if that is stated
    offset: float = 0.0  # the seconds by which the second camera shows an event later
    recordings: tuple[str, ...] = ()  # fingerprints of the videos that `offset` is limited to

    def __getitem__(self, name: str) -> Camera:
        return next((camera for camera in self.cameras if camera.name == name), Camera(name))

    def with_camera(self, name: str, **changes: Any) -> Self:
        return self.replace_camera(self[name]._replace(**changes))

    def replace_camera(self, new_camera: Camera) -> Self:
        cameras = {camera.name: camera for camera in (*self.cameras, new_camera)}
        return replace(self, cameras=tuple(cameras.values()))

    def over(self, trained: "Rig") -> "Rig":
        """The rule of precedence: a manifest's or a calibration's rig replaces a model's.

        A camera with no range borrows the model's, for the images whose values that range fits.
        """
        rig = self
        for camera in trained.cameras:
            if camera.range and not self[camera.name].range:
                rig = rig.with_camera(camera.name, range=camera.range, is_borrowed=True)
        return rig

    @property
    def warped(self) -> Camera | None:
        return next((camera for camera in self.cameras if camera.homography), None)

    # The form that manifests, calibration files and exported models have.

    @classmethod
    def parse(cls, top: Entry, names: Sequence[str]) -> Self:
        """Read the rig's keys from the root mapping ``top``, for the cameras ``names``."""
        frame = top["boxes_in"].value if top["boxes_in"] else None
        if frame not in (None, *names) or (top["homography"] and frame is None):
            raise top["boxes_in"].error(
                f"Name the camera whose pixels the boxes are in: {' or '.join(names)}."
            )
        rig = cls(tuple(map(Camera, names)), frame)
        if top["homography"]:
            (other,) = set(names) - {frame}
            rig = rig.with_camera(other, homography=_homography(top["homography"], other, frame))
        return rig._with_settings(top, names)

    def _with_settings(self, root: Entry, names: Sequence[str]) -> Self:
        """Add the per-camera keys, the offset and the recordings that ``root`` holds."""
        rig = self
        for key, parse_setting in SETTING_PARSERS.items():
            for name, entry in root[key].items(names):
                rig = rig.with_camera(name, **{key: parse_setting(entry)})
        for camera in rig.cameras:
            if camera.crop and camera.size:
                x, y, width, height = camera.crop
                if x + width > camera.size[1] or y + height > camera.size[0]:
                    raise root["crop"][camera.name].error(
                        f"Give [x, y, width, height] within its size, {describe(camera.size)}."
                    )
        recordings = tuple(root["recordings"].texts())
        return replace(rig, offset=_parse_offset(root["offset"]), recordings=recordings)

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = {"boxes_in": self.frame}
        if (other := self.warped) and other.homography:
            content["homography"] = {f"{other.name}_to_{self.frame}": _rows(other.homography)}
        settings = {camera.name: camera.to_dict() for camera in self.cameras}
        for key in SETTING_PARSERS:
            content[key] = {name: values[key] for name, values in settings.items() if key in values}
        content |= {"offset": self.offset, "recordings": list(self.recordings)}
        return {key: value for key, value in content.items() if value}

    # The same, spelt as the keys of a Detectron2 config: cfg.INPUT.RIG.

    @classmethod
    def from_config(cls, options: Mapping[str, Any]) -> Self:
        """Read the rig that ``cfg.INPUT`` holds."""
        keys, names, cameras = options["RIG"], options["MODALITIES"], []
        for name, size, values in zip(names, keys["SIZES"], keys["RANGES"], strict=True):
            matrix = tuple(map(tuple, keys["HOMOGRAPHY"])) if name != keys["FRAME"] else ()
            cameras.append(Camera(name, tuple(size) or None, tuple(values) or None, matrix or None))
        settings = {"offset": keys["OFFSET"], "recordings": keys["RECORDINGS"]}
        for key, config_key in _CONFIG_KEYS.items():
            by_camera = zip(names, keys[config_key], strict=False)
            settings[key] = {name: value for name, value in by_camera if value}
        rig = cls(tuple(cameras), keys["FRAME"] or None)
        return rig._with_settings(Entry(settings, Path("INPUT.RIG")), names)

    def to_config(self, options: Mapping[str, Any]) -> None:
        """Into ``cfg.INPUT``."""
        cameras = [self[name] for name in options["MODALITIES"]]
        options["RIG"].update(
            RANGES=[list(camera.range or ()) for camera in cameras],
            FRAME=self.frame or "",
            SIZES=[list(camera.size or ()) for camera in cameras],
            HOMOGRAPHY=_rows((self.warped and self.warped.homography) or ()),
            OFFSET=float(self.offset),
            RECORDINGS=list(self.recordings),
        )
        for key, config_key in _CONFIG_KEYS.items():
            default: Any = [] if key == "crop" else ""
            options["RIG"][config_key] = [camera.to_dict().get(key, default) for camera in cameras]

    def describe(self) -> str:
        """What it does to images, in sentences; nothing if it leaves them as they are."""
        sentences = [
            f"Deep {x.name} images run from black at {x.range[0]:g} to white at {x.range[1]:g}."
            for x in self.cameras
            if x.range
        ]
        for camera in self.cameras:
            settings = [f"{key} {x}" for key, x in camera.to_dict().items() if key in _CONFIG_KEYS]
            if settings:
                sentences.append(f"The {camera.name} camera has {', '.join(settings)}.")
        if (other := self.warped) and other.homography:
            matrix = np.round(other.homography, 5).tolist()
            sentences.append(f"The {other.name} images are warped by {matrix}.")
        if self.frame:
            sentences.append(f"Boxes are in the {self.frame} camera's pixels.")
        return " ".join(sentences)

    def to_8_bit(self, image: np.ndarray, name: str, source: object) -> Picture:
        """Convert a camera's raw image to cropped, upright, white-hot 8-bit pixels."""
        camera = self[name]
        if self.warped:
            camera.validate_size(image.shape[:2], source)
        image = FLIPS[camera.flip].apply(camera.crop_image(image, source))
        if image.dtype == np.uint8:
            return Picture(camera.convert_to_white_hot(image))
        values = with_nan_for_no_data(image)
        has_data = np.isfinite(values[..., :1])
        pixels = camera.convert_to_white_hot(_normalize_to_uint8(values, camera, source))
        if camera.polarity == "black-hot":
            pixels *= has_data
        return Picture(pixels, unless_whole(has_data[..., 0].view(np.uint8) * np.uint8(255)))

    def get_homography(self, name: str, size: Size, reference_size: Size) -> Matrix | None:
        """Return a camera's homography, scaled to these two cropped image sizes."""
        camera = self[name]
        if not camera.homography:
            return None
        calibrated_reference_size = self[self.frame or ""].cropped_size or reference_size
        matrix = (
            scaling(calibrated_reference_size, reference_size)
            @ np.array(camera.homography)
            @ scaling(size, camera.cropped_size or size)
        )
        return tuple(map(tuple, matrix.tolist()))

    def to_frame(
        self, picture: Picture, name: str, frame: Size, source: object, resize: Resize = resize
    ) -> Picture:
        """A camera's picture from :meth:`to_8_bit`, warped or resized to the frame's size."""
        image, coverage = picture
        if matrix := self.get_homography(name, image.shape[:2], frame):
            if coverage is None:
                coverage = warped_coverage(matrix, image.shape[:2], frame)
            else:
                coverage = unless_whole(warp(coverage, np.array(matrix), frame))
            return Picture(warp(image, np.array(matrix), frame), coverage)
        if not same_shape(image.shape[:2], frame):
            turned = " Was it turned, as by EXIF?" if same_shape(image.shape[1::-1], frame) else ""
            raise OtherViewError(
                f"{source} is {describe(image.shape)}, but its labels or its partner are "
                f"{describe(frame)}, another aspect ratio.{turned} If the cameras' views differ, "
                "`scarf-detr align` finds the homography for the manifest or the calibration."
            )
        coverage = None if coverage is None else resize_coverage(coverage, *frame)
        return Picture(resize(image, *frame), coverage)

    def box_to_frame(self, box: Sequence[float], name: str, size: Size, frame: Size) -> list[float]:
        """Move (x, y, w, h) from a camera's raw image of ``size`` to the frame."""
        x, y, width, height = self[name].transform_raw_box(list(box), size)
        size = self[name].get_cropped_size(size)
        if not (matrix := self.get_homography(name, size, frame)):
            scale_x, scale_y = frame[1] / size[1], frame[0] / size[0]
            return [x * scale_x, y * scale_y, width * scale_x, height * scale_y]
        # A homography, as OpenCV estimates one, has whole numbers at the centres of pixels.
        corners = np.array([(x + i * width, y + j * height) for i in (0, 1) for j in (0, 1)])
        corners = move(corners - 0.5, np.array(matrix, float)) + 0.5
        return [*corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist()]


def _normalize_to_uint8(values: np.ndarray, camera: Camera, source: object) -> np.ndarray:
    if not (camera.range and (image_range := missed_values(values, camera.range))):
        return stretch(values, camera.range)
    if camera.is_borrowed:
        return stretch(values, image_range)
    raise InputError(
        f"{source} has values from {image_range[0]:g} to {image_range[1]:g}, so the {camera.name} "
        f"range of {camera.range[0]:g} to {camera.range[1]:g} clips nearly all of it. Give this "
        "rig's own `range` in its manifest or calibration, or pass --calibration none."
    )


def _parse_offset(entry: Entry) -> float:
    if not entry:
        return 0.0
    hint = "Give the seconds by which the second camera shows an event later, such as 0.25."
    offset = float(entry.array((), hint))
    if abs(offset) >= MAX_OFFSET:
        raise entry.error(hint)
    return offset


def split_pictures(
    pictures: Mapping[str, Picture],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each camera's pixels, and the coverage of those that see only a part of the frame."""
    coverage = {name: x.coverage for name, x in pictures.items() if x.coverage is not None}
    return {name: x.pixels for name, x in pictures.items()}, coverage


def _rows(matrix: Matrix) -> list[list[float]]:
    return [list(row) for row in matrix]


def _homography(entry: Entry, other: str, frame: str | None) -> Matrix:
    directions = [f"{other}_to_{frame}", f"{frame}_to_{other}"]
    if not isinstance(entry.value, dict) or len(entry.value) != 1:
        raise entry.error(f"Give one matrix, under {' or '.join(directions)}.")
    ((direction, given),) = entry.items(directions)
    cure = "Give an invertible 3x3 matrix, row by row."
    if np.linalg.matrix_rank(matrix := given.array((3, 3), cure)) < 3:
        raise given.error(cure)
    matrix = matrix if direction == directions[0] else np.linalg.inv(matrix)
    return tuple(map(tuple, matrix.tolist()))


def same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two sizes have one aspect ratio, but for rounding the smaller to whole pixels."""
    small, large = sorted([tuple(a), tuple(b)])
    return abs(small[1] - small[0] * large[1] / large[0]) <= max(1, large[1] / large[0])


def choose_rig(trained: Rig, calibration: Rig | str | Path | None) -> Rig:
    """The rig to use with a model. ``calibration`` may be a file, a manifest too, or ``"none"``."""
    names = [camera.name for camera in trained.cameras]
    if calibration is None:
        return trained
    if isinstance(calibration, Rig):
        return calibration.over(trained)
    if str(calibration) == "none":
        return Rig(tuple(map(Camera, names)))
    top = Entry(read_yaml(calibration), Path(calibration))
    if not top.items(MANIFEST_KEYS):
        raise InputError(f"{calibration} is empty. Give boxes_in and homography, or pass none.")
    return Rig.parse(top, names).over(trained)
