"""What a report must say of the machine."""

import platform

import torch

from scarf_detr.ops.recipe import why_no_cuda


def describe() -> None:
    print(platform.platform(), "with Python", platform.python_version())
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda}")
    print(f"The CUDA kernels can be built: {why_no_cuda() or 'yes'}")
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        print(f"{gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB")


if __name__ == "__main__":
    describe()
