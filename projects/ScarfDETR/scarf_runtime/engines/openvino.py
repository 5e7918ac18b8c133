"""OpenVINO on a CPU. Each mode is compiled with fixed shapes, which folds the graph's If away."""

import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..coverage import GRID
from ..errors import InputError, require
from ..onnx_file import COVERAGE, MAP_PREFIX, OUTPUTS
from .base import Engine, thread_count

_MODES = [(1, 1), (1, 0), (0, 1)]  # how many images each camera has


def import_privately(name: str) -> Any:
    """Import OpenVINO or NNCF without the package that would report their use to Intel."""
    if "openvino_telemetry" in sys.modules:
        return import_module(name)
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        return import_module(name)
    finally:
        del sys.modules["openvino_telemetry"]


@cache
def shared_core() -> Any:
    """The one Core of this process.

    Each Core gives the thread a stack for signals, and puts the one before back as it is freed. Two
    that are freed out of turn leave a stack that is gone, and the next Ctrl-C crashes the process.
    """
    return import_privately("openvino").Core()


def compile_options(in_fp32: bool) -> dict[str, Any]:
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if in_fp32 else {}
    return {"INFERENCE_NUM_THREADS": thread_count(), "ENABLE_CPU_PINNING": False, **precision}


class OpenVino(Engine):
    """With the precision ``auto``, the backbone runs in bf16 or fp16 if the processor has that.

    The rest is compiled apart, in fp32, since boxes and sampling positions need its digits.
    """

    name = "openvino"

    def __init__(self, path: Path, precision: str = "fp32"):
        require("openvino", "openvino")
        self._openvino = import_privately("openvino")
        self._core, self._is_mixed = shared_core(), precision == "auto"
        try:
            self._model = model = self._core.read_model(path)
        except RuntimeError as error:
            raise InputError(
                f"{path} is missing, damaged or no model that OpenVINO can read. Export it again, "
                "or use --backend onnxruntime."
            ) from error
        entries = model.get_rt_info()["framework"] if model.has_rt_info("framework") else {}
        self.metadata = {key: entries[key].astype(str) for key in entries}
        self._requests: dict[tuple[int, ...], list[Any]] = {}
        self._lock = threading.Lock()  # a request serves one call at a time

    @property
    def size(self) -> tuple[int, int]:  # type: ignore[override]
        shape = self._model.input(0).partial_shape
        return shape[1].get_length(), shape[2].get_length()

    def warm_up(self) -> None:
        with self._lock:
            inputs = self._model.inputs
            for mode in _MODES if inputs[0].partial_shape.is_dynamic else [(1,) * len(inputs)]:
                self._stages(mode)

    def run(self, images: Mapping[str, np.ndarray], coverage: np.ndarray) -> Sequence[np.ndarray]:
        batches = [images[port.any_name] for port in self._model.inputs]
        with self._lock:
            rows = [
                self._run_one([x[index : index + 1] for x in batches], coverage)
                for index in range(max(map(len, batches)))
            ]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def _run_one(self, batches: list[np.ndarray], coverage: np.ndarray) -> list[np.ndarray]:
        outputs: list[np.ndarray] = []
        for request in self._stages(tuple(map(len, batches))):
            inputs = [*batches, coverage, *outputs]
            found = request.infer(inputs, share_inputs=True, share_outputs=True)
            outputs = list(found.to_tuple())
        return [found[name].copy() for name in OUTPUTS]

    def _stages(self, mode: tuple[int, ...]) -> list[Any]:
        if mode not in self._requests:
            model = self._model.clone()
            model.reshape({index: [count, *self.size, 3] for index, count in enumerate(mode)})
            self._take_coverage(model)
            backbone = self._backbone_of(model)
            for op in backbone.get_ops():
                if op.get_type_name() == "GridSample":  # the warp
                    op.output(0).replace(op.input_value(0))
            stages = [(model, compile_options(in_fp32=True))]
            if self._is_mixed:
                stages.insert(0, (backbone.clone(), compile_options(in_fp32=False)))
                self._start_after(backbone, model)
            self._requests[mode] = [
                self._core.compile_model(stage, "CPU", options).create_infer_request()
                for stage, options in stages
            ]
        return self._requests[mode]

    def _take_coverage(self, model: Any) -> None:
        """Make it the next input. OpenVINO has read an input with a default as a constant."""
        given = self._openvino.opset13.parameter([2, GRID, GRID], np.float32)
        for op in model.get_ops():
            if op.get_type_name() == "Constant" and COVERAGE in op.output(0).get_names():
                op.output(0).replace(given.output(0))
        model.add_parameters([given])

    def _backbone_of(self, model: Any) -> Any:
        """The part of the model that makes the maps. It shares the model's nodes."""
        maps = [
            output
            for op in model.get_ordered_ops()
            for output in op.outputs()
            if any(name.startswith(MAP_PREFIX) for name in output.get_names())
        ]
        return self._openvino.Model(maps, model.get_parameters())

    def _start_after(self, backbone: Any, model: Any) -> None:
        """Make the backbone's maps further inputs of the model."""
        for output in [result.input_value(0) for result in backbone.get_results()]:
            given = self._openvino.op.Parameter(output.element_type, output.partial_shape)
            output.replace(given.output(0))
            model.add_parameters([given])
