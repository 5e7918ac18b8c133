"""From a frame's raw images to the model's input: crop, health check, conversion and warp."""

import logging
from collections.abc import Mapping

import numpy as np

from .backend import Backend
from .errors import InputError
from .health import HealthMonitor
from .images import Size, describe, has_colour
from .result import View
from .rig import Picture, Rig, same_shape, split_pictures
from .sources import Frame
from .stacked_layout import crop_stacked_layout, describe_stacked_layout

logger = logging.getLogger(__name__)

_MAX_ASPECT_RATIO = 50


class Advice:
    """Logs each type of warning once, however many frames cause it."""

    def __init__(self, backend: Backend):
        self._backend, self._logged_topics = backend, set[str]()

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._logged_topics:
            self._logged_topics.add(topic)
            logger.warning("%s", message)

    def check_color(self, camera: str, pixels: np.ndarray, source: str) -> None:
        topic = f"color of {camera}"
        is_unchecked = camera in self._backend.grey_cameras and topic not in self._logged_topics
        if is_unchecked and has_colour(pixels):
            self.warn_once(
                topic,
                f"{source} is in colour, but the model was trained on grey {camera} images, and "
                "will miss objects. If the cameras are swapped, swap them back. If it is false "
                "colour, set the camera to white-hot, or name its `palette` in the calibration.",
            )

    def check_aspect_ratio(self, size: Size) -> None:
        fixed_size = self._backend.fixed_size
        accepts_any_ratio = self._backend.is_meant_to_stretch or self._backend.uses_letterbox
        if fixed_size and not (accepts_any_ratio or same_shape(size, fixed_size)):
            matching_size = f"{fixed_size[1]}x{round(fixed_size[1] * size[0] / size[1])}"
            self.warn_once(
                "aspect ratio",
                f"Images of {describe(size)} are stretched to the exported {describe(fixed_size)}, "
                f"another aspect ratio, which costs accuracy. Export with --size {matching_size}, "
                "or with --letterbox.",
            )


class Viewer:
    """Preprocesses one sequence of frames."""

    def __init__(self, backend: Backend, rig: Rig, advice: Advice, check_health: bool):
        self._backend, self._calibrated_rig, self._rig, self._advice = backend, rig, rig, advice
        self._monitor = HealthMonitor() if check_health else None
        self._reference_camera = rig.frame or backend.cameras[0]  # whose pixels boxes are in
        self._reference_size = rig[rig.frame].cropped_size if rig.frame else None  # last seen
        # Each camera's last raw image and its crop. The monitor knows a repeat by its identity.
        self._last_images: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, frame: Frame) -> tuple[View | None, dict[str, str]]:
        """Return the view, if any camera is usable, and the faults. Adds to ``frame.errors``."""
        cropped_images = {}
        for camera in frame.images:
            try:
                cropped_images[camera] = self._crop_image(frame, camera)
            except InputError as error:
                frame.errors[camera] = str(error)
        faults = {}
        if self._monitor:
            faults = self._monitor.faults(cropped_images, frame.time, frame.compressed)
        pictures = {}
        for camera in self._backend.cameras:
            if camera in cropped_images and camera not in faults:
                try:
                    pictures[camera] = self._convert_to_8_bit(frame, camera)
                except InputError as error:
                    frame.errors[camera] = str(error)
            if camera in frame.errors and camera not in pictures:
                faults.setdefault(camera, "unreadable")
            elif camera in frame.stale:
                faults[camera] = "silent"
        if self._reference_camera in cropped_images.keys() - frame.errors.keys():
            self._update_reference_size(frame.images[self._reference_camera].shape[:2])
        if (single_camera := self._backend.single_camera) in pictures:
            pictures = {single_camera: pictures[single_camera]}
        try:
            return self._create_view(frame, pictures) if pictures else None, faults
        except InputError as error:
            frame.errors["pair"] = str(error)
            return None, faults

    def _crop_image(self, frame: Frame, camera: str) -> np.ndarray:
        image, source = frame.images[camera], frame.get_source_name(camera)
        last_image, last_crop = self._last_images.get(camera, (None, image))
        if image is last_image:
            return last_crop
        settings = self._calibrated_rig[camera]
        if cropped_settings := crop_stacked_layout(settings, image):
            settings = cropped_settings
            self._advice.warn_once(f"layout of {camera}", describe_stacked_layout(settings, source))
        if settings != self._rig[camera]:
            self._rig = self._rig.replace_camera(settings)
        cropped_image = settings.crop_image(image, source)
        self._last_images[camera] = image, cropped_image
        return cropped_image

    def _convert_to_8_bit(self, frame: Frame, camera: str) -> Picture:
        image, source = frame.images[camera], frame.get_source_name(camera)
        if max(image.shape[:2]) > _MAX_ASPECT_RATIO * min(image.shape[:2]):
            raise InputError(
                f"{source} is {describe(image.shape)}, too thin to be a picture. Remove it."
            )
        picture = self._rig.to_8_bit(image, camera, source)
        self._advice.check_color(camera, picture.pixels, source)
        return picture

    def _update_reference_size(self, raw_size: Size) -> None:
        settings = self._rig[self._reference_camera]
        if settings.matches_size(raw_size) or not self._rig.warped:
            self._reference_size = settings.get_cropped_size(raw_size)

    def _create_view(self, frame: Frame, pictures: Mapping[str, Picture]) -> View:
        size = self._get_view_size(frame, pictures)
        aligned = {
            camera: self._rig.to_frame(
                picture, camera, size, frame.get_source_name(camera), self._backend.resize
            )
            for camera, picture in pictures.items()
        }
        images, coverage = split_pictures(aligned)
        self._advice.check_aspect_ratio(size)
        return View(images, size, self._rig, frame, coverage)

    def _get_view_size(self, frame: Frame, pictures: Mapping[str, Picture]) -> Size:
        """Keep the reference camera's size while it fails, so that boxes stay comparable."""
        camera, picture = next(iter(pictures.items()))
        size, picture_size = self._reference_size, picture.pixels.shape[:2]
        if not self._rig.warped:
            if size and (self._reference_camera in pictures or same_shape(picture_size, size)):
                return size
            return picture_size
        if size is None:
            raise InputError(
                f"{frame.get_source_name(camera)} has no {self._reference_camera} partner to give "
                f"its size. Add `size: {{{self._reference_camera}: [width, height]}}` to the "
                "calibration."
            )
        return size
