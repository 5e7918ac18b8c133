"""Recognizes the frames of InfiRay and Topdon cameras: an 8-bit image above its 16-bit counts."""

import numpy as np

from .camera_settings import Camera

_NEUTRAL_CHROMA = 0x80
_Y16_RANGE = (float(0x8000), float(0x80FF))  # maps the upper half to its low bytes
_MIN_GREEN_EXCESS, _MAX_GRAY_TINT = 40, 12  # in 8-bit levels
_MIN_FRACTION = 0.9  # the counts of a very hot object look like a picture


def _is_stacked(image: np.ndarray) -> bool:
    """Such a camera declares both 4:3 halves as YUYV, although only the upper one is."""
    height, width, channels = image.shape
    if 2 * height != 3 * width:
        return False
    upper, lower = (half[::4, ::4].astype(np.int32) for half in np.array_split(image, 2))
    if image.dtype == np.uint16 and channels == 1:  # read as Y16: chroma is the high byte
        is_picture, is_counts = upper >> 8 == _NEUTRAL_CHROMA, lower >> 8 != _NEUTRAL_CHROMA
    elif image.dtype == np.uint8 and channels == 3:  # read as YUYV: low chroma turns green
        is_picture = np.ptp(upper, axis=2) <= _MAX_GRAY_TINT
        is_counts = lower[..., 1] - lower[..., ::2].max(2) >= _MIN_GREEN_EXCESS
    else:
        return False
    return bool(min(is_picture.mean(), is_counts.mean()) >= _MIN_FRACTION)


def crop_stacked_layout(camera: Camera, image: np.ndarray) -> Camera | None:
    """Return ``camera`` with a crop to the upper half, if ``image`` is stacked.

    A camera that has a crop, or that was calibrated on whole frames of this shape, keeps its
    settings.
    """
    height, width = image.shape[:2]
    is_described = camera.crop or (camera.size and camera.matches_size((height, width)))
    if is_described or not _is_stacked(image):
        return None
    if camera.size and camera.matches_size((height // 2, width)):
        height, width = 2 * camera.size[0], camera.size[1]  # a homography is stated for that size
    elif camera.homography and camera.size:
        return None
    camera = camera._replace(size=(height, width), crop=(0, 0, width, height // 2))
    if image.dtype == np.uint8:
        return camera
    return camera._replace(range=_Y16_RANGE, is_borrowed=False)


def describe_stacked_layout(camera: Camera, source: object) -> str:
    return (
        f"{source} has an image stacked above its raw counts, as InfiRay and Topdon cameras send "
        f"it. Only the upper half is used: crop: {{{camera.name}: {list(camera.crop or ())}}}."
    )
