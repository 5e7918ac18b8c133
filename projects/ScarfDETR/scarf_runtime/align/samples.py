"""Takes the few pairs that alignment needs from directories, videos or live cameras."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice, takewhile

import numpy as np

from ..blank_frames import blank_fault
from ..errors import InputError
from ..images import describe
from ..rig import Picture, Rig
from ..sources import Frame, Streams, Timing, open_streams
from ..stacked_layout import crop_stacked_layout, describe_stacked_layout
from .clocks import find_lag
from .edges import Grey, to_grey

logger = logging.getLogger(__name__)

VIDEO_SECONDS = 20  # of a video that are sampled
_CLIP_WIDTH, _MAX_CLIP_FPS = 256, 30.0
_LIVE_SPACING = 0.5  # seconds between a live rig's pairs


class PairSampler:
    """Reads two sources as 8-bit pictures.

    Attributes:
        rig: the settings that the pictures were read with, with each camera's size and any crop
            that was detected. It has no homography.
    """

    def __init__(self, sources: Mapping[str, str], timing: Timing, rig: Rig, pair_count: int):
        self._sources, self._timing, self._pair_count = sources, timing, pair_count
        self.rig = Rig(tuple(rig[name]._replace(homography=None) for name in sources))
        self._measured_cameras: set[str] = set()

    def _open_streams(self, offset: float) -> Streams:
        timing = self._timing._replace(offset=offset)
        return open_streams(self._sources, timing, sample_count=self._pair_count)

    def _update_settings(self, frame: Frame, name: str) -> None:
        """Take a camera's size from its first image, and require it of the others."""
        image, source, camera = frame.images[name], frame.get_source_name(name), self.rig[name]
        size = image.shape[:2]
        if name not in self._measured_cameras:
            self._measured_cameras.add(name)
            if camera.crop:
                camera.validate_size(size, source)
            camera = camera._replace(size=None, crop=camera.crop and camera.get_crop(size))
            if cropped_camera := crop_stacked_layout(camera, image):
                camera = cropped_camera
                logger.warning("%s", describe_stacked_layout(camera, source))
            self.rig = self.rig.replace_camera(camera._replace(size=size))
        elif camera.size and camera.size != size:
            raise InputError(
                f"{source} is {describe(size)}, but other {name} images are "
                f"{describe(camera.size)}. Give the pictures of one rig, as its cameras took them."
            )

    def _read_picture(self, frame: Frame, name: str) -> Picture:
        self._update_settings(frame, name)
        return self.rig.to_8_bit(frame.images[name], name, frame.get_source_name(name))

    def find_offset(self) -> float | None:
        """Return the seconds by which the second camera lags, or None if no motion tells."""
        streams = self._open_streams(offset=0)
        assert streams.fps
        rate = streams.fps / np.ceil(streams.fps / _MAX_CLIP_FPS - 0.01)
        seconds = _LIVE_SPACING * self._pair_count if streams.live else VIDEO_SECONDS
        clips = self._read_clips(streams, rate, min(seconds, VIDEO_SECONDS))
        if not all(clips):
            return None
        lag = find_lag(clips, rate)
        return round(float(lag.frames / rate), 4) if lag.is_sure else None

    def _read_clips(self, streams: Streams, rate: float, seconds: float) -> list[list[Grey]]:
        """Resample each camera to ``rate``. A frame is held until the next, as by a player."""
        clips: dict[str, list[Grey]] = {name: [] for name in self._sources}
        with closing(streams.frames) as frames:
            for frame in takewhile(lambda x: x.time < seconds, frames):
                index = int(np.ceil(frame.time * rate - 0.1))
                for name, clip in clips.items():
                    if name in frame.errors and not clip:
                        raise InputError(frame.errors[name])
                    if name in frame.images and index >= len(clip):
                        gray = to_grey(self._read_picture(frame, name), _CLIP_WIDTH)
                        clip += (clip[-1:] or [gray]) * (index - len(clip)) + [gray]
        return list(clips.values())

    def sample_pairs(self, offset: float) -> list[dict[str, Picture]]:
        """Return pairs that are spread over the input, and in which both images show a scene."""
        streams, spacing, end_time = self._open_streams(offset), 0.0, np.inf
        if streams.live:
            spacing, end_time = _LIVE_SPACING, _LIVE_SPACING * self._pair_count + VIDEO_SECONDS
        elif streams.fps:
            overlap = (streams.length or np.inf) / streams.fps - 2 * abs(offset)
            spacing = 0.9 * np.clip(overlap, 0, VIDEO_SECONDS) / self._pair_count
            end_time = VIDEO_SECONDS + abs(offset)
        pairs = []
        with closing(streams.frames) as frames:
            for frame in islice(_iter_spaced_frames(frames, spacing, end_time), self._pair_count):
                for error in frame.errors.values():
                    logger.warning("Skipped: %s", error)
                if len(frame.images) == 2 and not any(map(blank_fault, frame.images.values())):
                    pairs.append({name: self._read_picture(frame, name) for name in self._sources})
        if not pairs:
            raise InputError(
                "No pair has a picture from both cameras. Check the files or the cameras."
            )
        return pairs


def _iter_spaced_frames(
    frames: Iterator[Frame], spacing: float, end_time: float
) -> Iterator[Frame]:
    due_time = 0.0
    for frame in takewhile(lambda x: x.time < end_time, frames):
        if frame.time >= due_time and (len(frame.images) == 2 or frame.errors):
            due_time = frame.time + spacing
            yield frame
