"""H.264 in a fragmented MP4, which browsers play, and which is whole after every frame."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from ..errors import InputError
from ..files import writing

_TICK = Fraction(1, 90_000)
# With no index at its end, the muxer has nothing to remember.
_MUXER = {"movflags": "frag_every_frame+empty_moov+default_base_moof+skip_trailer"}
_ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26"}
_BT_601 = 6  # FFmpeg's number for the matrix that OpenCV converts with


class VideoFile:
    def __init__(self, path: Path, fps: float):
        self._path, self._rate = path, Fraction(fps).limit_denominator(1001)
        self._stream: Any = None
        self._stamp = -1
        self._start_time = 0.0  # of the first picture, which the file shows at time 0
        with writing(path):
            self._container = av.open(
                f"file:{path}", "w", "mp4", container_options=_MUXER | {"flush_packets": "1"}
            )

    def _start(self, height: int, width: int) -> None:
        try:
            stream = self._container.add_stream("h264", self._rate, _ENCODER, time_base=_TICK)
        except ValueError as error:
            raise InputError(
                f"{self._path} needs an H.264 encoder, and this FFmpeg has none. Install PyAV "
                "from PyPI, or pass --no-pictures."
            ) from error
        codec = stream.codec_context
        codec.width, codec.height = self._size = width + width % 2, height + height % 2
        codec.colorspace, codec.gop_size = _BT_601, max(1, round(2 * self._rate))
        codec.thread_count = 1  # the other cores are the model's
        self._stream = stream

    def write(self, picture: np.ndarray, time: float) -> None:
        """An RGB picture, shown from ``time`` on. Later ones are fitted to the first one's size."""
        if self._stream is None:
            self._start(*picture.shape[:2])
            self._start_time = time
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size)
        planes: Any = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        self._stamp = frame.pts = max(round((time - self._start_time) / _TICK), self._stamp + 1)
        frame.time_base = _TICK
        self._encode(frame)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        with writing(self._path):
            for packet in self._stream.encode(frame):
                packet.duration = round(1 / self._rate / _TICK)  # else the last one has none
                self._container.mux(packet)

    def close(self) -> None:
        with writing(self._path), self._container:
            if self._stream is not None:
                self._encode(None)
