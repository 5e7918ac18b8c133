"""How the op is compiled. setup.py runs this file by its path, so it imports nothing of ours.

As a script, it builds the op in the folder that it is given.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension


def why_no_cuda() -> str:
    """What keeps the CUDA kernels from being built, if anything does."""
    wanted = (torch.version.cuda or "").partition(".")[0]
    home = Path(cpp_extension.CUDA_HOME or "")
    nvcc, header = home / "bin/nvcc", "include/cuda_runtime.h"
    if not wanted:
        return "this torch has no CUDA"
    if os.getenv("SCARF_DETR_CUDA") == "0":
        return "SCARF_DETR_CUDA is 0"
    if not nvcc.is_file():
        return f"the nvcc of CUDA {wanted} was not found; set CUDA_HOME to its toolkit"
    if not any([*home.glob(header), *home.glob(f"targets/*/{header}")]):
        return f"{home} has nvcc but not CUDA's headers; set CUDA_HOME to the whole toolkit"
    said = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    if not re.search(rf"release {wanted}\.", said):
        return f"{nvcc} is not of CUDA {wanted}, as this torch is; set CUDA_HOME to one that is"
    return ""


WITH_CUDA = not why_no_cuda()
# For when no GPU can be asked. Newer ones use the PTX, and CUDA 13 drops those before Turing.
ARCHITECTURES = (
    "6.0;7.0;" * (torch.version.cuda or "").startswith(("11", "12")) + "7.5;8.0;8.6;9.0+PTX"
)
# Torch turns off the 16-bit types' conversions, for the sake of its own types.
NVCC_FLAGS = ["-O3", "-U__CUDA_NO_HALF_CONVERSIONS__", "-U__CUDA_NO_BFLOAT16_CONVERSIONS__"]
# No -march: csrc/cpu builds each instruction set, and one is chosen at run time.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fvisibility=hidden"]
FLAGS += ["-DSCARF_WITH_CUDA"] * WITH_CUDA
if torch.backends.openmp.is_available() and sys.platform == "linux":
    # at::parallel_for is inlined, and is serial without this. Torch brings the OpenMP library.
    FLAGS.append("-fopenmp")


def sources(csrc: Path) -> list[str]:
    on_gpu = [csrc / "cuda/backend.cpp", csrc / "cuda/kernels.cu"] if WITH_CUDA else []
    return list(map(str, [csrc / "ops.cpp", *sorted(csrc.glob("cpu/*.cpp")), *on_gpu]))


if __name__ == "__main__":
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", ARCHITECTURES)  # a cluster may share the cache
    cpp_extension.load(
        "kernels",
        sources(Path(__file__).with_name("csrc")),
        extra_cflags=FLAGS,
        extra_cuda_cflags=NVCC_FLAGS,
        extra_include_paths=[str(Path(sys.prefix, "include"))],  # conda keeps torch's there
        build_directory=sys.argv[1],
        is_python_module=False,
    )
