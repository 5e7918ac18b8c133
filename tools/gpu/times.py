"""Times whole models on a device, with random weights: python -m gpu.times DEVICE."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmark_op import load_peer, peak_mib
from scarf_runtime.tables import format_rows
from scarf_runtime.timing import milliseconds

from .peer import sampling_by
from .subjects import batch_of, config, predictor_of, scene, step_of

_SIZES = {
    "realtime/scarf_nano.yaml": [256, 320],
    "lite/scarf_align_r18.yaml": [352, 448],
    "detectors/scarf_dino_swin_s.yaml": [800, 1000],
}
_SMALL = [96, 128]  # for trying this on a CPU


def _step_rows(device: str, peer: Callable[..., torch.Tensor] | None) -> Iterator[list[str]]:
    for name, size in _SIZES.items():
        size = _SMALL if device == "cpu" else size
        for precision in ("fp32", "auto"):
            cfg = config(name, device, "INPUT.FIXED_SIZE", size, "SOLVER.PRECISION", precision)
            step = step_of(cfg)
            ours = partial(step, batch_of(cfg))
            tasks = [ours, sampling_by(peer)(ours)]
            own, other = milliseconds(tasks, seconds=2)
            memory = " / ".join(f"{peak_mib(x, step.device.type) / 1024:.2f}" for x in tasks)
            about = f"{size[1]}x{size[0]}, {str(step.dtype).removeprefix('torch.')}"
            yield [name, about, f"{own:.1f}", f"{other:.1f}", f"{other / own:.2f}", memory]


def _prediction_rows(device: str, peer: Callable[..., torch.Tensor] | None) -> Iterator[list[str]]:
    for name, size in _SIZES.items():
        size = _SMALL if device == "cpu" else size
        ours = partial(predictor_of(config(name, device, "INPUT.FIXED_SIZE", size)), **scene())
        own, other = milliseconds([ours, sampling_by(peer)(ours)], seconds=2)
        yield [name, f"{size[1]}x{size[0]}", f"{own:.1f}", f"{other:.1f}", f"{other / own:.2f}"]


def main(device: str) -> None:
    peer = load_peer(device.partition(":")[0], torch.float32)
    kernel = "on Deformable DETR's kernel" if peer else "on grid_sample"
    heading = ["A step of two pairs", "", "ms", kernel, "ratio", "GiB of activations"]
    print(format_rows([heading, *_step_rows(device, peer)]), end="\n\n")
    heading = ["Predictor, a 640x480 pair", "", "ms", kernel, "ratio"]
    print(format_rows([heading, *_prediction_rows(device, peer)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
