"""What depends on the environment: the op, and the packages that training needs.

Where torch can be imported, as under ``--no-build-isolation``, both are installed. Elsewhere the
install is the runtime alone, and needs no compiler. The rest is declared in pyproject.toml.
"""

import os
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from setuptools import setup

RUNTIME = [
    *("anyascii", "av>=15", "numpy", "opencv-python-headless", "pillow>=10.4", "pyyaml", "rich"),
    *("openvino>=2025.1", "simplejpeg"),
]
# Detectron2 is needed too, but is not on PyPI. It brings fvcore and iopath.
TRAINING = [
    *("filelock", "huggingface_hub", "ninja", "packaging", "pycocotools", "safetensors"),
    *("scipy", "tensorboard", "timm>=1.0.15", "torch>=2.7"),
]
EXTRAS = {
    "hub": [*TRAINING, "transformers>=5.9"],
    "int8": ["nncf>=3.5", "onnx", "onnxruntime"],
    "onnx": ["onnx", "onnxruntime"],
    "openvino": [],  # part of the plain install
    "track": ["trackers>=2.6,<3"],
    "train": TRAINING,
}


def op() -> dict[str, Any]:
    import torch
    from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

    class BuildIfPossible(BuildExtension):
        def run(self) -> None:
            try:
                super().run()
            except Exception as error:  # torch raises many kinds for want of a toolchain
                print(f"The op was not built ({error}). It is tried again at first use.")
                self.extensions = self.distribution.ext_modules = []

    recipe = runpy.run_path("projects/ScarfDETR/scarf_detr/ops/recipe.py")
    if torch.version.cuda and not recipe["WITH_CUDA"]:
        print(f"The op is built for the CPU alone, since {recipe['why_no_cuda']()}.")
    if recipe["WITH_CUDA"] and not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", recipe["ARCHITECTURES"])
    # The name says which torch it is for: another might load it, and then crash.
    release = torch.__version__.partition("+")[0].replace(".", "_")
    extension = (CUDAExtension if recipe["WITH_CUDA"] else CppExtension)(
        f"scarf_detr.ops._kernels_{release}",
        sources=recipe["sources"](Path("csrc")),
        depends=sorted(map(str, Path("csrc").rglob("*.*h"))),
        extra_compile_args={"cxx": recipe["FLAGS"], "nvcc": recipe["NVCC_FLAGS"]},
    )
    return {"ext_modules": [extension], "cmdclass": {"build_ext": BuildIfPossible}}


has_torch = find_spec("torch") is not None
setup(
    install_requires=RUNTIME + TRAINING * has_torch,
    extras_require=EXTRAS,
    # MSVC lacks the vector extension that the kernels are written in; Windows uses the twin.
    **op() if has_torch and sys.platform != "win32" else {},
)
