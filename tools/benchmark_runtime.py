"""Times all that `scarf-detr predict` does around the model: reading, checking, drawing, writing.

The model is a tiny exported one, which takes about a millisecond. A frame's cost is the difference
between a long run and a short one, so the command's start is no part of it.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

import av
import cv2
import numpy as np

from scarf_runtime.cameras import CAMERAS

_FIXTURES = Path(__file__).parents[1] / "tests/fixtures/release_0_2_1"


def _pictures(camera: str, size: Sequence[int], count: int) -> Iterator[np.ndarray]:
    """A scene that the model finds objects in, under a texture that drifts."""
    scene = cv2.resize(np.asarray(cv2.imread(str(_FIXTURES / "visible/0.png"))), size)
    grain = np.random.default_rng(0).integers(0, 24, (size[1] // 3, size[0] // 3), np.uint8)
    texture = cv2.cvtColor(cv2.resize(grain, size), cv2.COLOR_GRAY2BGR)
    if camera == "infrared":
        scene = cv2.cvtColor(scene[..., 2], cv2.COLOR_GRAY2BGR)
    return (cv2.add(scene, np.roll(texture, 2 * number, axis=1)) for number in range(count))


def _write(folder: Path, kind: str, size: Sequence[int], count: int) -> list[str]:
    """Returns the command's flags for these inputs."""
    flags = []
    for camera in CAMERAS:
        path = folder / f"{camera}{count}.{kind}"
        flags += [f"--{camera}", str(path)]
        if kind == "mp4":
            with av.open(str(path), "w") as container:
                stream = container.add_stream("h264", 30, {"preset": "veryfast"})
                stream.width, stream.height = size
                for picture in _pictures(camera, size, count):
                    frame = av.VideoFrame.from_ndarray(picture, "bgr24")
                    container.mux(stream.encode(frame))
                container.mux(stream.encode())
            continue
        path.mkdir()
        for number, picture in enumerate(_pictures(camera, size, min(count, 10))):
            cv2.imwrite(
                str(path / f"{number}.jpg"), picture if camera == "visible" else picture[..., 0]
            )
        for number in range(10, count):
            path.joinpath(f"{number}.jpg").hardlink_to(path / f"{number % 10}.jpg")
    return flags


def _peak_megabytes(process: int) -> float:
    """Watches it to its end. The figure that ``wait4`` gives would include this process's own."""
    peak = 0
    with suppress(OSError):
        while found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            peak = int(found[1])
            time.sleep(0.1)
    return peak / 1024


def _run(program: str, flags: Sequence[str], folder: Path) -> np.ndarray:
    """Seconds on the clock and on the processor, and megabytes at the peak."""
    with tempfile.TemporaryDirectory(dir=folder) as output:
        command = [*shlex.split(program), "predict"]
        command += ["--calibration", "none", "--output", output, *flags]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with ThreadPoolExecutor(1) as pool:
            peak = pool.submit(_peak_megabytes, process.pid)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
    if status:
        sys.exit(f"This failed: {shlex.join(command)}")
    return np.array([seconds, usage.ru_utime + usage.ru_stime, peak.result()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--programs", nargs="+", default=["scarf-detr"], help="such as another release's, too")
    add("--weights", default=_FIXTURES / "model.onnx", help="default: that tiny model")
    add("--track", action="store_true", help="pass that flag on")
    add("--sizes", nargs="+", default=["640x480", "1920x1080"])
    add("--kinds", nargs="+", default=["jpg", "mp4"], choices=["jpg", "mp4"])
    add("--counts", nargs=2, type=int, default=[10, 310], help="frames in the two runs")
    add("--repeats", type=int, default=3, help="the least time counts (default: 3)")
    args = parser.parse_args()
    for text, kind in product(args.sizes, args.kinds):
        with tempfile.TemporaryDirectory() as temporary:
            folder, size = Path(temporary), tuple(map(int, text.split("x")))
            common = ["--weights", str(args.weights), *["--track"] * args.track]
            inputs = [common + _write(folder, kind, size, count) for count in args.counts]
            runs = [
                [[_run(program, flags, folder) for flags in inputs] for program in args.programs]
                for _ in range(args.repeats)
            ]
        for program, (short, long) in zip(args.programs, np.min(runs, axis=0), strict=True):
            clock, processor, _ = 1000 * (long - short) / (args.counts[1] - args.counts[0])
            print(
                f"{text} {kind}, {program}: {clock:.1f} ms a pair, {processor:.1f} of processor; "
                f"short run {short[0]:.2f} s; peaks of {short[2]:.0f} and {long[2]:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
