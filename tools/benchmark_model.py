"""Times Scarf-DINO (Swin-S, 5 levels, 900 queries, 640x512) against its peers, in one run.

The peers are MMDetection's DINO as installed, and with torch-ms-deform-attn's kernel swapped in.
They get one image even where we get a pair. All run on the CPU, in float32.
"""

import argparse
import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from scarf_runtime.tables import format_rows

TOOLS = Path(__file__).parent
_ROWS = [
    ("inference, one image", "one", "seconds"),
    ("inference, a pair", "pair", "seconds"),
    ("training step, one image", "train", "seconds"),
    ("training's peak memory", "train", "gigabytes"),
]


@cache
def _measure(python: str, module: str, *arguments: str) -> dict[str, float]:
    command = [python, "-m", f"speed.{module}", *arguments]
    done = subprocess.run(command, cwd=TOOLS, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peer-python", type=Path, default=TOOLS.parent / ".conda-mmdet/bin/python")
    add("--repeats", default="3", help="of which the best counts (default: 3)")
    args = parser.parse_args()
    if not args.peer_python.exists():
        sys.exit(f"{args.peer_python} is missing. Run `make .conda-mmdet/.created`.")

    rows = [["", "ours", "MMDetection", "with the kernel", "floor"]]
    for title, task, measure in _ROWS:
        peer = partial(
            _measure, str(args.peer_python.absolute()), "peer", task.replace("pair", "one")
        )
        theirs = [peer(args.repeats, kernel) for kernel in ("installed", "swapped")]
        own = _measure(sys.executable, "ours", task, args.repeats)
        unit, figure = {"seconds": "s", "gigabytes": "GB"}[measure], own[measure]
        cells = [f"{x[measure]:.3g} {unit}, {x[measure] / figure:.2f}x" for x in theirs]
        floor = f"{own['floor']:.3g} s" if measure == "seconds" else "-"
        rows.append([title, f"{figure:.3g} {unit}", *cells, floor])
    print(format_rows(rows))


if __name__ == "__main__":
    main()
