"""Reduces a checkpoint to the float16 tensors that the model zoo ships."""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from scarf_detr.checkpoint import load_model, restore
from scarf_detr_command.arguments import check_new_file
from scarf_detr_command.console import plain_errors
from scarf_runtime.errors import InputError
from scarf_runtime.files import write_atomically


def pack(checkpoint: str | Path, blend: float = 1) -> dict[str, Tensor]:
    """Return all weights, or for a Hugging Face host those that training added or changed.

    Args:
        blend: how much of the way from the run's start to go. Less forgets less.
    """
    model, cfg, _ = load_model(checkpoint, ["MODEL.DEVICE", "cpu"])
    if not cfg.MODEL.HUB.NAME:
        if blend != 1:
            raise InputError(f"--blend is {blend}, but {checkpoint} has no Hugging Face host.")
        return {
            name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
            for name, tensor in model.state_dict().items()
        }
    cfg.MODEL.WEIGHTS = ""
    torch.manual_seed(cfg.SEED)
    start = restore(cfg)[0].state_dict()
    new = ("neck.", *(f"detector.{name}" for name in model.detector.class_rows()))
    return {
        name: start[name].lerp(tensor, blend).half()
        for name, tensor in model.state_dict().items()
        if name.startswith(new) or not torch.equal(tensor, start[name])
    }


@plain_errors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("output", type=Path, help="NAME.safetensors")
    parser.add_argument("--blend", type=float, default=1, help="0 is the start, and 1 the end")
    args = parser.parse_args()
    check_new_file(args.output, [args.checkpoint], force=False, suffix=".safetensors")
    with write_atomically(args.output) as file:
        size = file.write(save(pack(args.checkpoint, args.blend)))
    print(f"Wrote {args.output}, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
