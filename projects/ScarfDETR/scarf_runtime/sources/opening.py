"""Tells video files, at an address too, from live cameras."""

from collections.abc import Mapping
from contextlib import suppress

from ..addresses import is_device, public_name
from ..clock import NOMINAL_FPS
from ..errors import InputError
from .cameras import LiveCamera, iter_live_frames
from .decoding import Decoder
from .frame import FrameSelection, Streams
from .synchronizer import MAX_LIVE_OFFSET
from .timing import Timing
from .videos import Video, iter_video_frames


def open_videos_or_cameras(
    sources: Mapping[str, str], timing: Timing, selection: FrameSelection
) -> Streams:
    files = {c for c, source in sources.items() if "://" not in source and not is_device(source)}
    on_the_web = [c for c, x in sources.items() if x.lower().startswith(("http:", "https:"))]
    opened = {}
    for camera in on_the_web:
        with suppress(InputError):  # then it counts as what its partner is, or as a camera
            opened[camera] = Decoder(sources[camera], live=True)
    for camera, decoder in list(opened.items()):
        is_playlist = decoder.container.format.name == "hls"
        if decoder.seconds if is_playlist else (decoder.container.size or 0) > 0:
            files.add(camera)
            opened.pop(camera).close()

    if not files:
        offset = timing.resolve_offset(len(sources), max_offset=MAX_LIVE_OFFSET)
        cameras = [LiveCamera(name, source, opened.get(name)) for name, source in sources.items()]
        frames = selection.load_frames(iter_live_frames(cameras, offset))
        return Streams(frames, fps=NOMINAL_FPS, live=True, offset=offset)
    for camera in sources.keys() - files:
        if camera in opened or camera not in on_the_web:
            raise InputError(
                f"{public_name(sources[camera])} is a live camera, but its partner is a file. "
                "Give both as the same kind of input."
            )
    videos = {
        camera: _open_video(source, camera in on_the_web, timing.get_fps(camera))
        for camera, source in sources.items()
    }
    recordings = [video.fingerprint for video in videos.values()]
    offset = timing.resolve_offset(len(videos), recordings)
    fps = max(video.fps for video in videos.values())
    end_times = (
        video.decoder.seconds and video.decoder.seconds + max(0, delay)
        for video, delay in zip(videos.values(), (offset, -offset), strict=False)
    )
    return Streams(
        selection.load_frames(iter_video_frames(videos, offset)),
        length=round(fps * max(end_times)) or None,
        fps=fps,
        paths=[source for camera, source in sources.items() if camera not in on_the_web],
        offset=offset,
        recordings=recordings,
    )


def _open_video(source: str, is_on_the_web: bool, fallback_fps: float | None) -> Video:
    try:
        return Video(Decoder(source, live=False), fallback_fps)
    except InputError:
        if not is_on_the_web:
            raise
    # A simple server cannot go back from the index at an MP4's end to its first frame.
    return Video(Decoder(source, live=False, download=True), fallback_fps)
