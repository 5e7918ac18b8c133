"""Frames from one or two video files."""

import hashlib
from collections.abc import Generator, Iterator, Mapping
from itertools import chain

from ..clock import SteadyClock
from ..errors import InputError
from .decoding import Decoder
from .frame import LazyFrame, LazyImage
from .synchronizer import Synchronizer


class Video:
    """A video file whose first frame can be decoded.

    Attributes:
        fingerprint: identifies the recording, under any path or URL.
        error: set when the file turns out to be truncated or damaged.
    """

    def __init__(self, decoder: Decoder, fallback_fps: float | None):
        self.decoder, self.error = decoder, ""
        try:
            pictures = decoder.pictures()
            if (first_picture := next(pictures, None)) is None:
                raise InputError(
                    f"{decoder.name} holds no frame that can be read. Check it in a player."
                )
            if not (fps := decoder.stated_fps or fallback_fps):
                raise InputError(
                    f"{decoder.name} has neither timestamps nor a frame rate. Pass the rate that "
                    "it was recorded at, such as --fps 25."
                )
        except InputError:
            decoder.close()
            raise
        self.fps, self._pictures = fps, chain([first_picture], pictures)
        identity = f"{decoder.first_packet_crc} {decoder.seconds:.2f} {decoder.container.size}"
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]

    def iter_images(self) -> Iterator[tuple[float, LazyImage]]:
        """Yield (seconds since the first image, image)."""
        decoder, clock, frame_count = self.decoder, SteadyClock(1 / self.fps), 0
        try:
            for picture in self._pictures:
                frame_count += 1
                yield clock.advance(None if decoder.is_bare else picture.time), picture
            is_complete = not (decoder.ended_early or decoder.damaged)
        except InputError:
            is_complete = False
        if not is_complete:
            self.error = (
                f"{decoder.name} is cut short or damaged: {frame_count} frames of about "
                f"{round(decoder.seconds * self.fps)} could be read. Copy it again."
            )


def iter_video_frames(
    videos: Mapping[str, Video], offset: float
) -> Generator[LazyFrame, None, None]:
    frame_intervals = {camera: 1 / video.fps for camera, video in videos.items()}
    synchronizer = Synchronizer(list(videos), offset, frame_intervals)
    frames = synchronizer.iter_recorded_frames({c: x.iter_images() for c, x in videos.items()})
    try:
        # One frame of lookahead, so that an error at the very end has a frame to be reported in.
        upcoming = next(frames, None)
        while upcoming is not None:
            (frame, images), upcoming = upcoming, next(frames, None)
            for camera, video in videos.items():
                if camera in images or camera in frame.stale:
                    frame.files[camera] = video.decoder.name
                if video.error:
                    frame.errors[camera], video.error = video.error, ""
            yield LazyFrame(frame, images)
    finally:
        for video in videos.values():
            video.decoder.close()
