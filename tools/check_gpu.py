"""Checks the op and the whole model on a GPU, and writes one report that you can send us.

It takes at most ten minutes, and downloads nothing. The op needs only torch and nvcc; the checks of
the model need Detectron2 too. Each check has a process of its own, so a crash spoils no other.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
_SECONDS = 590


def _commands(device: str, sanitize: bool) -> Iterator[tuple[str, list[str]]]:
    """The quick and vital ones come first, so that a slow machine still gets through them."""
    python = sys.executable
    yield "The machine", [python, "-m", "gpu.machine"]
    yield "Building the op", [python, "setup.py", "--quiet", "build_ext", "--inplace"]
    suite = "TestCuda" if device.startswith("cuda") else "TestCpuAnswers"
    tests = [python, "-m", "unittest", f"ops.test_sampling.{suite}"]
    yield "The op's tests", tests
    if find_spec("detectron2"):
        for check in ("against_the_cpu", "bf16", "resuming", "compiled"):
            yield f"The model: {check}", [python, "-m", "gpu.model", check, device]
        yield "The models' times", [python, "-m", "gpu.times", device]
    else:
        yield "The model", [python, "-c", "raise SystemExit('This needs Detectron2.')"]
    for dtype in ("float32", "bfloat16"):
        options = ["--device", device.partition(":")[0], "--dtype", dtype]
        options += ["--sizes", "640x512", "--seconds", "0.1"] * (device == "cpu")
        yield f"The op's times in {dtype}", [python, "tools/benchmark_op.py", *options]
    for tool in ("memcheck", "racecheck") if sanitize else ():
        sanitizer = ["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}"]
        yield tool, [*sanitizer, *tests, "-k", "every_dtype", "-k", "far_and", "-k", "a_nan"]


def _run(command: Sequence[str], seconds: float | None) -> tuple[str, str]:
    """A verdict, and what the command printed."""
    paths = [ROOT / "projects/ScarfDETR", ROOT / "tests", ROOT / "tools", os.getenv("PYTHONPATH")]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    variables |= {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | variables,
            timeout=seconds,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except subprocess.TimeoutExpired as error:
        return "out of time", (error.output or b"").decode(errors="replace")
    except OSError as error:
        return "FAILED", str(error)
    return "FAILED" if done.returncode else "passed", done.stdout.decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the checks themselves")
    parser.add_argument("--output", type=Path, default=Path("gpu_report.txt"))
    why = "also test under compute-sanitizer, with no limit on the time"
    parser.add_argument("--sanitize", action="store_true", help=why)
    args = parser.parse_args()
    if args.device != "cpu" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU, so there is nothing to check.")
    if args.output.exists():
        sys.exit(f"{args.output} exists. Move it, or give another --output.")

    end, verdicts = time.monotonic() + _SECONDS, []
    for title, command in _commands(args.device, args.sanitize):
        start = time.monotonic()
        verdict, printed = _run(command, None if args.sanitize else max(0, end - start))
        verdicts.append(verdict)
        print(heading := f"{title}: {verdict}, after {time.monotonic() - start:.0f} s", flush=True)
        # A path may name its user.
        printed = printed.replace(str(ROOT), ".").replace(str(Path.home()), "~")
        with args.output.open("a", encoding="utf-8") as report:
            report.write(f"== {heading}\n{printed}\n")
    print(f"Wrote {args.output}.")
    sys.exit(set(verdicts) != {"passed"})


if __name__ == "__main__":
    main()
