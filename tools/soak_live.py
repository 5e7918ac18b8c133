"""Run `scarf-detr predict` on two loopback cameras that stall, disconnect and change resolution.

It prints the process's memory, threads, file descriptors and latency, and the size of its output,
for each sixth of the run. Latency is from sending the first visible image of a new resolution to
reading the first result that has it. Linux only.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO

import cv2
import numpy as np

# In seconds:
_CYCLE, _RESOLUTION_PERIOD = 60, 5
_OUTAGES = {  # within each cycle; a stall outlasts the reader's timeout
    "visible": {"closed": (31, 34), "stalled": (46, 53)},
    "infrared": {"stalled": (11, 18), "closed": (47, 50)},
}
_WINDOW_COUNT = 6


class LoopbackCamera:
    """Serves a scrolling image as MJPEG.

    Attributes:
        switch_times: by width, when the first image was sent after a change of resolution.
    """

    def __init__(self, name: str, image: np.ndarray, fps: float):
        self._name, self._image, self._fps = name, image, fps
        self._start_time, self._width = time.monotonic(), image.shape[1]
        self.switch_times: dict[int, float] = {}
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if camera.get_state() != "closed":
                    self.send_response(200)
                    self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                    self.end_headers()
                    with suppress(ConnectionError):
                        camera.send_images(self.wfile)  # type: ignore[arg-type]

            def log_message(self, *_: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}/stream"

    def get_state(self) -> str:
        phase = (time.monotonic() - self._start_time) % _CYCLE
        outages = _OUTAGES[self._name].items()
        return next((state for state, (start, end) in outages if start <= phase < end), "working")

    def send_images(self, output: IO[bytes]) -> None:
        was_working = False
        while (state := self.get_state()) != "closed":
            if state == "working":
                elapsed = time.monotonic() - self._start_time
                scale = 1 + int(elapsed / _RESOLUTION_PERIOD) % 2
                image = cv2.resize(
                    np.roll(self._image, int(8 * elapsed), 1), None, None, scale, scale
                )
                jpeg = cv2.imencode(".jpg", image)[1].tobytes()
                if image.shape[1] != self._width and was_working:
                    self.switch_times[image.shape[1]] = time.monotonic()
                self._width = image.shape[1]
                header = (
                    f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                )
                output.write(header.encode() + jpeg + b"\r\n")
            was_working = state == "working"
            time.sleep(1 / self._fps)


def measure_process(pid: int, output_directory: Path) -> dict[str, float]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {key: value for key, _, value in (line.partition(":") for line in lines)}
    output_bytes = 0
    for path in output_directory.iterdir():
        with suppress(FileNotFoundError):
            output_bytes += path.stat().st_size
    return {
        "RSS MB": int(status["VmRSS"].split()[0]) / 1000,
        "threads": int(status["Threads"]),
        "descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
        "output MB": output_bytes / 1e6,
    }


def print_window(minutes: float, samples: dict[str, list[float]], modes: Counter[str]) -> None:
    cells = [f"{key} {statistics.median(x):.1f} / {max(x):.1f}" for key, x in samples.items()]
    print(f"to {minutes:.0f} min, median / max: {', '.join(cells)}; {dict(modes)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--weights", "--visible", "--infrared"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--fps", type=float, default=5)
    parser.add_argument("--max-disk", default="5M")
    args = parser.parse_args()
    cameras = {}
    for name in _OUTAGES:
        if (image := cv2.imread(getattr(args, name))) is None:
            parser.error(f"--{name} is no image")
        cameras[name] = LoopbackCamera(name, image, args.fps)

    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "scarf_detr_command", "predict", "--weights", args.weights]
        command += [word for name, x in cameras.items() for word in (f"--{name}", x.url)]
        command += ["--mot", "--jsonl", "--output", directory, "--max-disk", args.max_disk]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            start_time, window_index = time.monotonic(), 1
            samples: dict[str, list[float]] = {}
            modes = Counter[str]()
            for line in process.stdout:
                now, frame = time.monotonic(), json.loads(line)
                modes["+".join(frame["modalities"]) or "none"] += 1
                values = (
                    measure_process(process.pid, Path(directory)) if modes.total() % 8 == 1 else {}
                )
                if sent_time := cameras["visible"].switch_times.pop(frame["width"], None):
                    values["latency ms"] = 1000 * (now - sent_time)
                for key, value in values.items():
                    samples.setdefault(key, []).append(value)
                if (
                    minutes := (now - start_time) / 60
                ) >= args.minutes * window_index / _WINDOW_COUNT:
                    print_window(minutes, samples, modes)
                    samples, modes, window_index = {}, Counter(), window_index + 1
                    if window_index > _WINDOW_COUNT:
                        break
            process.terminate()
            process.communicate()
        print(f"Exit status {process.returncode}")


if __name__ == "__main__":
    main()
