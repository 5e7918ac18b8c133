"""Times both sides' exported files in turns, with the same threads and precision."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from scarf_detr.data.augmentation import resize
from scarf_detr.data.demo_scenes import draw_scene
from scarf_detr.export.cost import bare_pair
from scarf_runtime import Predictor
from scarf_runtime.engines.base import thread_count
from scarf_runtime.engines.onnxruntime import open_session
from scarf_runtime.engines.openvino import compile_options, shared_core
from scarf_runtime.images import Size
from scarf_runtime.timing import milliseconds

from .ours import exported_file

Task = Callable[[], object]


def _yolo(path: Path, engine: str, precision: str) -> Task:
    """The bare network, with no resizing and no NMS."""
    session = open_session(path, "cpu")
    (port,) = session.get_inputs()
    image = np.random.default_rng(0).random(port.shape, np.float32)
    if engine == "onnxruntime":
        return partial(session.run, None, {port.name: image})
    options = compile_options(in_fp32=precision == "fp32")
    model = shared_core().compile_model(path, "CPU", options)
    return partial(model.create_infer_request().infer, [image], True, True)


def _in_turn(tasks: Sequence[Task]) -> list[object]:
    return [task() for task in tasks]


def _through_predictor(path: Path, engine: str, precision: str) -> Task:
    """From two 640x480 arrays to boxes, with resizing, the health check and NMS."""
    scene = draw_scene(np.random.default_rng(0))[:2]
    pair = [resize(np.atleast_3d(image), 480, 640) for image in scene]
    return partial(Predictor(path, backend=engine, precision=precision), *pair)


def time_everything(
    peer: str, peers: Sequence[Path], ours: Mapping[str, Path], sizes: Sequence[Size]
) -> list[list[str]]:
    """A table's rows. In brackets is how many times as fast as the peers each of ours is."""
    engines = [("onnxruntime", "fp32"), ("openvino", "fp32")]
    core = shared_core()
    if core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name() != "f32":
        engines.append(("openvino", "auto"))
    names = [text for name in ours for text in (name, f"{name}, through Predictor")]
    rows = [[f"{thread_count()} threads"], [peer], *([name] for name in names)]
    for size in sizes:
        for engine in engines:
            tasks: list[Task] = [
                partial(_in_turn, [_yolo(exported_file(x, size), *engine) for x in peers])
            ]
            for folder in ours.values():
                file = exported_file(folder, size)
                tasks += [bare_pair(file, *engine), _through_predictor(file, *engine)]
            theirs, *own = milliseconds(tasks, seconds=8)
            cells = [f"{size[1]}x{size[0]}, {' '.join(engine)}", f"{theirs:.1f}"]
            cells += [f"{time:.1f} ({theirs / time:.2f}x)" for time in own]
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell)
    return rows
