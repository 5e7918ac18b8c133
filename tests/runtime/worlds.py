"""A drawn world, and rigs that are cut out of it."""

import cv2
import numpy as np

from scarf_runtime.rig import Rig, choose_rig
from scarf_runtime.warping import move, outline

WORLD = (240, 320)
CAMERAS = Rig().with_camera("visible").with_camera("infrared")


def world(seed, moment=0):
    """The same shapes for two cameras, in unrelated greys. Each misses some, and some move."""
    rng, views = np.random.default_rng(seed), np.full((2, *WORLD), 120, "u1")
    for index in range(70):
        place, size, angle = rng.uniform(0, WORLD[::-1]), rng.uniform(8, 60, 2), rng.uniform(0, 180)
        place = (place + moment * rng.normal(0, 3, 2) * (index > 50)) % WORLD[::-1]
        for view, grey, is_seen in zip(
            views, rng.integers(256, size=2), rng.random(2) < 0.8, strict=True
        ):
            if is_seen:
                cv2.ellipse(view, (place, size, angle), int(grey), -1, cv2.LINE_AA)
    return views


def placed(size, scale, degrees, shift=(12, -8)):
    """From the pixels of a camera of ``size`` to the world's, with some perspective."""
    turn = cv2.getRotationMatrix2D((0, 0), degrees, scale * WORLD[1] / size[1])[:, :2]
    corners = (
        (outline(size) - np.divide(size[::-1], 2)) @ turn.T + np.divide(WORLD[::-1], 2) + shift
    )
    corners += scale * np.array([[4, 0], [-3, 2], [3, 0], [0, -3]])
    return cv2.getPerspectiveTransform(outline(size).astype("f4"), corners.astype("f4"))


def through(image, matrix, size):
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(
        image, matrix, size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
    )


def folders(path, pairs):
    for number, pair in enumerate(pairs):
        for camera, image in zip(("visible", "infrared"), pair, strict=True):
            (path / camera).mkdir(exist_ok=True)
            cv2.imwrite(path / camera / f"{number}.png", image)
    return ["--visible", path / "visible", "--infrared", path / "infrared"]


def corner_error(calibration, camera, truth, size):
    found = np.array(choose_rig(CAMERAS, calibration)[camera].homography)
    return np.abs(move(outline(size), found) - move(outline(size), truth)).max() / WORLD[1]
