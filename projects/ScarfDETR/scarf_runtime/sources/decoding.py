"""One video stream through PyAV: from a file, an address or a device."""

import tempfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from ..addresses import is_device, public_name
from ..clock import NOMINAL_FPS
from ..errors import InputError
from ..images import MAX_PIXELS
from ..orientation import Orientation, parse_display_matrix
from .devices import DRIVER, DeviceRelay, build_device_arguments
from .frame import Frame
from .timing import MAX_FPS
from .tls import TLS_HINT, build_tls_options

TIMEOUT = 5.0  # seconds that a camera may take to answer
_MAX_GUESSED_FPS = 61
_TLS_SCHEMES = ("https:", "rtsps:", "rtmps:")
# Before version 19, PyAV would refuse a file whose title is not UTF-8.
_ANY_METADATA: Any = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def _is_capture_device(source: str) -> bool:
    return is_device(source) and not Path(source).is_fifo()


def _arguments(source: str, live: bool) -> dict[str, Any]:
    if _is_capture_device(source):
        return build_device_arguments(source)
    if "://" not in source:  # the prefix keeps a colon in its name from being a protocol's
        return {"file": f"file:{Path(source).expanduser()}"}
    options = build_tls_options()  # for any scheme, since http may redirect to https
    if live:
        options |= {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
        return {"file": source, "timeout": TIMEOUT, "options": options}
    return {"file": source, "timeout": 6 * TIMEOUT, "options": options | {"reconnect": "1"}}


def _download(source: str) -> IO[bytes]:
    """Into a file with no name, which goes when it is closed."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with av.open(**_arguments(source, live=False), format="data") as container:
        for packet in container.demux():
            copy.write(packet)
    copy.seek(0)
    return copy


class Picture:
    """A decoded frame, whose pixels are converted only if they are wanted."""

    def __init__(self, frame: av.VideoFrame, converter: VideoReformatter, is_compressed: bool):
        self._frame, self._converter = frame, converter
        self.time, self._is_compressed = frame.time, is_compressed

    def add_to(self, frame: Frame, camera: str) -> None:
        try:
            frame.images[camera] = self.image
        except (av.FFmpegError, ValueError):
            frame.errors[camera] = (
                f"The {camera} video's pixels are {self._frame.format.name}, which cannot be read. "
                "Choose another pixel format, such as gray16le or yuv420p."
            )
        if self._is_compressed:
            frame.compressed.add(camera)

    @cached_property
    def image(self) -> np.ndarray:
        layout = self._frame.format
        bits, is_grey = layout.components[0].bits, layout.name.startswith(("gray", "ya"))
        if is_grey:  # as it is, since a conversion would scale the counts
            target = layout.name.replace("be", "le").replace("ya8", "gray").replace("ya", "gray")
        else:  # ten bits of YUV are an ordinary picture, and more are counts
            target = "rgb48le" if bits > (8 if layout.is_rgb else 10) else "rgb24"
        pixels = self._converter.reformat(self._frame, format=target).to_ndarray()
        return np.ascontiguousarray(self._get_orientation().apply(np.atleast_3d(pixels)))

    def _get_orientation(self) -> Orientation:
        # `frame.side_data` would cache this container on the frame. That reference cycle would
        # keep each frame's pixels until the garbage collector runs.
        matrix = SideDataContainer(self._frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return Orientation()
        return parse_display_matrix(np.frombuffer(matrix, np.int32).tolist())


class Decoder:
    """Its errors never hold the source's own text, which PyAV's do.

    Attributes:
        damaged: how many packets could not be decoded.
        first_packet_crc: of the first video packet, once that has been read.
    """

    def __init__(self, source: str, live: bool, download: bool = False):
        self.name, self.damaged, self._end = public_name(source), 0, 0.0
        self.first_packet_crc: int | None = None
        self._relay: DeviceRelay | None = None
        av.logging.set_level(None)  # FFmpeg's own lines quote addresses; torchvision turns them on
        arguments = _arguments(source, live)
        if _is_capture_device(source) and DRIVER == "v4l2":
            self._relay = DeviceRelay(arguments, TIMEOUT)
            arguments = self._relay.output_arguments
        try:
            arguments = {"file": _download(source)} if download else arguments
            self.container = av.open(**arguments, mode="r", **_ANY_METADATA)
        except (av.FFmpegError, ValueError) as error:
            reason = (self._relay and self._relay.close()) or _reason(error)
            hint = f" {TLS_HINT}" if source.lower().startswith(_TLS_SCHEMES) else ""
            raise InputError(
                f"{self.name} cannot be opened as a video or a camera ({reason}).{hint}"
            ) from None
        stream = self.container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self.close()
            raise InputError(f"{self.name} holds no video that can be decoded.")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            self.close()
            raise InputError(f"{self.name} has frames of over {MAX_PIXELS // 10**6} megapixels.")
        self._stream = stream
        # A thread for each frame adds a delay.
        stream.codec_context.thread_type = "SLICE" if live else "AUTO"

    def close(self) -> None:
        self.container.close()
        if self._relay:
            self._relay.close()

    @property
    def is_bare(self) -> bool:
        """Whether it is an elementary stream, for which FFmpeg invents timestamps at 25 fps."""
        container_format = self.container.format
        has_no_timestamps = container_format.flags & av.format.Flags.no_timestamps.value
        return bool(has_no_timestamps) or container_format.name.endswith("_pipe")

    @cached_property
    def stated_fps(self) -> float | None:
        """The frame rate in the header. None for an elementary stream that states none."""
        stream = self._stream
        # Gaps lower the average rate. The guess is a multiple if frame intervals are irregular.
        rates = [stream.guessed_rate, stream.average_rate]
        if self.is_bare:
            rates = [stream.codec_context.framerate]
        elif all(rates) and (stream.guessed_rate or 0) > _MAX_GUESSED_FPS:
            rates.reverse()
        valid_rates = (float(rate) for rate in rates if rate and 0 < rate < MAX_FPS)
        return next(valid_rates, None if self.is_bare else NOMINAL_FPS)

    @property
    def seconds(self) -> float:
        """The length that its header states, or 0."""
        if self.container.format.name == "avi":  # FFmpeg fits that duration to the file's size
            return self._stream.frames / (self.stated_fps or NOMINAL_FPS)
        return (self.container.duration or 0) / av.time_base

    @property
    def ended_early(self) -> bool:
        """Whether the file ended before its stated length, which covers its sound too."""
        start = max(0, self.container.start_time or 0) / av.time_base
        is_stated_as_an_end = "matroska" in self.container.format.name
        tolerance = 2.5 / (self.stated_fps or NOMINAL_FPS)
        return self._end - (0 if is_stated_as_an_end else start) < self.seconds - tolerance

    def pictures(self) -> Iterator[Picture]:
        """Passes over what cannot be decoded, and raises InputError if no more can be read."""
        converter, codec = VideoReformatter(), self._stream.codec_context.codec
        is_compressed = codec.lossy and not codec.intra_only
        try:
            for packet in self.container.demux():
                if packet.time_base and (stamp := packet.pts or packet.dts) is not None:
                    end = (stamp + (packet.duration or 0)) * packet.time_base
                    self._end = max(self._end, float(end))
                if packet.stream is not self._stream:
                    continue
                if self.first_packet_crc is None:
                    self.first_packet_crc = zlib.crc32(bytes(packet))
                try:
                    frames = self._stream.decode(packet)
                except av.InvalidDataError:
                    self.damaged += 1
                    continue
                for frame in frames:
                    yield Picture(frame, converter, is_compressed)
        except av.FFmpegError as error:
            raise InputError(f"{self.name} broke off ({_reason(error)}).") from None


def _reason(error: Exception) -> str:
    if isinstance(error, av.ExitError):
        return "no answer in time"
    return getattr(error, "strerror", None) or "this build of FFmpeg has no driver for it"
