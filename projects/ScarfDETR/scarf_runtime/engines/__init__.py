"""The libraries that can run an exported file."""

from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError, check_choice
from .base import Engine
from .onnxruntime import OnnxRuntime, has_cuda
from .openvino import OpenVino

__all__ = ["BACKENDS", "PRECISIONS", "Engine", "OnnxRuntime", "OpenVino", "open_engine"]

BACKENDS, PRECISIONS = ("onnxruntime", "openvino"), ("fp32", "auto")


def open_engine(path: Path, name: str | None, device: str | None, precision: str) -> Engine:
    """Open a file. With no ``name``, a GPU gets ONNX Runtime, and a CPU OpenVINO if installed."""
    check_choice("The precision", precision, PRECISIONS)
    if name is None:
        on_cpu = device == "cpu" or (device is None and not has_cuda())
        name = "openvino" if on_cpu and find_spec("openvino") else "onnxruntime"
    check_choice("The back end", name, BACKENDS)
    if name == "onnxruntime":
        if precision != "fp32":
            raise InputError(f"The precision {precision} needs --backend openvino.")
        return OnnxRuntime(path, device)
    if device not in (None, "cpu"):
        raise InputError(f"MODEL.DEVICE is {device!r}. For a GPU, use --backend onnxruntime.")
    return OpenVino(path, precision)
