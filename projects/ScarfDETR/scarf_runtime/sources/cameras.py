"""Frames from live cameras, which may stall, disconnect and reconnect."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import count

from ..addresses import public_name
from ..errors import InputError
from .decoding import TIMEOUT, Decoder
from .frame import Frame, LazyFrame, LazyImage
from .synchronizer import Synchronizer

logger = logging.getLogger(__name__)

# In seconds:
_HEARTBEAT_INTERVAL = 0.5  # between the empty frames that report that all cameras are silent
_RETRY_INTERVAL = 0.5  # between attempts to connect
_FIRST_IMAGE_TIMEOUT = 2 * TIMEOUT  # within which some camera must answer
_SECOND_CAMERA_TIMEOUT = 1.0  # after which the first frame no longer waits for the other camera


class LiveCamera:
    """Reads one camera in a thread, and reconnects until it is stopped.

    Attributes:
        error: why it has delivered no image since the last one, if that is known.
    """

    def __init__(self, camera: str, source: str, decoder: Decoder | None = None):
        self.camera, self.name = camera, public_name(source)
        self._source, self._decoder = source, decoder
        self.has_delivered, self.error = False, ""

    def run(self, deliver: Callable[[str, LazyImage], None], stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._read_stream(deliver, stop)
                error = f"{self.name} closed its stream."
            except InputError as exception:
                error = str(exception)
            if not self.error and not stop.is_set():
                logger.warning("%s: %s Trying again until it answers.", self.camera, error)
            self.error = error
            stop.wait(_RETRY_INTERVAL)

    def _read_stream(
        self, deliver: Callable[[str, LazyImage], None], stop: threading.Event
    ) -> None:
        decoder, self._decoder = self._decoder or Decoder(self._source, live=True), None
        with closing(decoder):
            for picture in decoder.pictures():
                deliver(self.camera, picture)
                self.has_delivered, self.error = True, ""
                if stop.is_set():
                    return


class _LiveImages:
    """A thread-safe synchronizer that stamps each image on arrival, and keeps only the newest."""

    def __init__(self, cameras: Sequence[str], offset: float):
        self._synchronizer, self._lock = Synchronizer(cameras, offset), threading.Lock()
        self.has_arrived = threading.Event()

    def push(self, camera: str, image: LazyImage) -> None:
        with self._lock:
            now = time.monotonic()
            self._synchronizer.push(camera, now, image)
            self._synchronizer.discard_before(now)
            self.has_arrived.set()

    def wait_for_images(self) -> tuple[float, dict[str, LazyImage]]:
        """Return the monotonic time and its images, at the next arrival or heartbeat."""
        self.has_arrived.wait(_HEARTBEAT_INTERVAL)
        with self._lock:
            self.has_arrived.clear()
            now = time.monotonic()
            return now, self._synchronizer.select_images(now)


def _wait_for_first_images(cameras: Sequence[LiveCamera], has_arrived: threading.Event) -> None:
    if not has_arrived.wait(_FIRST_IMAGE_TIMEOUT):
        errors = (camera.error or f"{camera.name} sends no picture." for camera in cameras)
        raise InputError(f"{' '.join(errors)} Check the address in a player.")
    deadline = time.monotonic() + _SECOND_CAMERA_TIMEOUT
    while time.monotonic() < deadline and not all(x.has_delivered or x.error for x in cameras):
        time.sleep(0.01)


def iter_live_frames(
    cameras: Sequence[LiveCamera], offset: float
) -> Generator[LazyFrame, None, None]:
    """Yield a frame whenever there is a new image, and an empty one at each silent heartbeat."""
    names = {camera.camera: camera.name for camera in cameras}
    live_images, stop = _LiveImages(list(names), offset), threading.Event()
    threads = [
        threading.Thread(target=camera.run, args=(live_images.push, stop), daemon=True)
        for camera in cameras
    ]
    for thread in threads:
        thread.start()
    try:
        _wait_for_first_images(cameras, live_images.has_arrived)
        time.sleep(abs(offset))  # until the delayed camera's first image is due
        start_time, indices = time.monotonic(), count()
        last_time, last_images = start_time, dict[str, LazyImage]()
        while True:
            now, images = live_images.wait_for_images()
            is_new = any(image is not last_images.get(name) for name, image in images.items())
            if not is_new and (images or now - last_time < _HEARTBEAT_INTERVAL):
                continue
            last_time, last_images = now, images
            frame = Frame(f"{next(indices):06}", now - start_time, {}, dict(names))
            frame.stale, frame.wall_time = names.keys() - images.keys(), time.time()
            yield LazyFrame(frame, images)
    finally:
        stop.set()
        for thread in threads:
            thread.join(_HEARTBEAT_INTERVAL)  # one that reads a stalled camera ends at its timeout
