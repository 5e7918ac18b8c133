"""ONNX Runtime. One session serves every mode, since fixed shapes make it no faster."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..onnx_file import COVERAGE, OUTPUTS, WARP
from .base import Engine, thread_count

_CUDA = "CUDAExecutionProvider"


def import_onnxruntime() -> Any:
    """Import ONNX Runtime with its telemetry disabled. No other code may import it.

    Unless ``ORT_DISABLE_TELEMETRY`` is set, the import alone stores a device id and connects to
    Microsoft.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()  # the application may have imported it earlier
    return onnxruntime


def has_cuda() -> bool:
    if not find_spec("onnxruntime"):
        return False
    return _CUDA in import_onnxruntime().get_available_providers()


def open_session(model: bytes | Path, device: str | None = None) -> Any:
    """Open a model, on a GPU if ONNX Runtime has one, unless ``device`` says otherwise."""
    require("onnx", "onnxruntime")
    onnxruntime = import_onnxruntime()
    device = device or ("cuda" if has_cuda() else "cpu")
    providers: list[Any] = ["CPUExecutionProvider"]
    if has_cuda() and (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        providers.insert(0, (_CUDA, {"device_id": match[1] or "0"}))
    elif device != "cpu":
        raise InputError(
            f"MODEL.DEVICE is {device!r}, which this ONNX Runtime cannot use. Leave it unset, or "
            "for CUDA install onnxruntime-gpu."
        )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = thread_count()
    # Between frames its threads would spin, on the cores that read and draw.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers)
    except Exception as error:  # its errors share no base class
        if isinstance(model, bytes):
            raise
        raise InputError(
            f"{model} is missing, damaged or no ONNX model. Export it again."
        ) from error


class OnnxRuntime(Engine):
    name = "onnxruntime"

    def __init__(self, path: Path, device: str | None = None):
        self._session = session = open_session(path, device)
        self.metadata = session.get_modelmeta().custom_metadata_map
        self.size = tuple(session.get_inputs()[0].shape[1:3])
        self.on_cpu = _CUDA not in session.get_providers()
        self._optional = [value.name for value in session.get_overridable_initializers()]

    def run(self, images: Mapping[str, np.ndarray], coverage: np.ndarray) -> Sequence[np.ndarray]:
        given = {WARP: np.eye(3, dtype=np.float32), COVERAGE: coverage}
        return self._session.run(OUTPUTS, {**images, **{x: given[x] for x in self._optional}})
