"""Videos, cameras on the loopback interface, and a small trained model to feed them to."""

import json
import threading
import time
from fractions import Fraction
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np

from scarf_runtime.engines import onnxruntime
from scarf_runtime.rig import Rig

RELEASED = Path(__file__).parents[1] / "fixtures/release_0_2_1"
MODEL = RELEASED / "model.onnx"  # finds a person and a car in each of that folder's pairs


open_cached_session = cache(onnxruntime.open_session)


def speed_up_commands(monkeypatch):
    """Load each ONNX Runtime session once, and skip the check for misaligned cameras."""
    monkeypatch.setattr(onnxruntime, "open_session", open_cached_session)
    monkeypatch.setattr("scarf_runtime.align.watch.find_drift", lambda *_: None)


def pair(number=0):
    """As OpenCV reads them."""
    paths = {camera: RELEASED / f"{camera}/{number}.png" for camera in ("visible", "infrared")}
    return {camera: cv2.imread(path, cv2.IMREAD_UNCHANGED) for camera, path in paths.items()}


def predict(output, *more, weights=MODEL, **cameras):
    flags = [word for camera, source in cameras.items() for word in (f"--{camera}", source)]
    return list(map(str, ["predict", "--weights", weights, "--output", output, *flags, *more]))


def frames_in(folder):
    return json.loads((folder / "detections.json").read_text())["frames"]


def write_video(path, pictures, fps=30, codec="h264", layout="yuv420p", sound=0, first=0):
    """From RGB or 16-bit grey. ``sound`` is its length in seconds; ``first``, a frame's number."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1000))
        audio = container.add_stream("mp2", 32000, layout="mono") if sound else None
        for number, pixels in enumerate(pictures, start=first):
            if pixels is None:  # a gap
                continue
            if number == first:
                encoder = stream.codec_context
                (encoder.height, encoder.width), encoder.pix_fmt = pixels.shape[:2], layout
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray16le")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            samples = np.zeros((1, 32000 * sound), "i2")
            frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            frame.sample_rate, frame.pts = 32000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
    return str(path)


def clock(fps, seconds):
    """Each frame shows its own time, in hundredths of a second, as the grey of its left half."""
    for number in range(round(fps * seconds)):
        image = np.full((120, 160, 3), 200, "u1")
        image[:, :80] = round(100 * number / fps) % 256
        yield image


class Server:
    """Serves ``content`` as a file, with no ranges; or else ``image`` as a camera's MJPEG."""

    def __init__(self, image=None, content=None, tls_context=None):
        self.state = "working"  # or "stalled", or "closed"
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if server.state == "closed":
                    return
                self.send_response(200)
                try:
                    self.send_file() if content else self.send_pictures()
                except OSError:
                    return

            def send_file(self):
                self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content)

            def send_pictures(self):
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                rng = np.random.default_rng(0)
                while server.state != "closed":
                    time.sleep(1 / 25)
                    if server.state == "working":
                        noisy = cv2.add(image, rng.integers(0, 6, image.shape, "u1"))
                        jpeg = cv2.imencode(".jpg", noisy)[1].tobytes()
                        head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                        self.wfile.write(head.encode() + b"\r\n\r\n" + jpeg + b"\r\n")

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._http.server_port}"
        self.url = f"http{'s' * bool(tls_context)}://{self.host}/stream"
        if tls_context:
            self._http.socket = tls_context.wrap_socket(self._http.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.state = "closed"
        self._http.shutdown()
        self._http.server_close()


def to_8_bit(image, value_range=None):
    rig = Rig().with_camera("infrared", range=value_range)
    return rig.to_8_bit(image, "infrared", "An image").pixels
