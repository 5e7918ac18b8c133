"""The report's pictures: the frames that a detector does worst on, with their true boxes."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np

from scarf_runtime.drawing import WHITE, Mark, blend, detection_marks, mode_title, panel
from scarf_runtime.errors import InputError
from scarf_runtime.rig import Rig
from scarf_runtime.writers.pictures import encode_jpeg

from ...data.reading import read_record
from ..benchmark import Benchmark
from ..errors import above
from ..matching import corners_of
from .markup import figure, grid

_SHOWN, _WIDTH, _RED = 3, 480, (255, 70, 70)


def worst_frames(benchmark: Benchmark, modes: Sequence[str], rig: Rig) -> Iterator[str]:
    """Those with the most errors in the first mode, and those that lose most with a camera."""
    yield "<p>True boxes are white, or red where they were missed. The others are detections."
    counts = {mode: benchmark.judged[mode].counts for mode in modes}
    errors = np.sum([count for kind, count in counts[modes[0]].items() if kind != "found"], axis=0)
    sections = {f"The most errors, with {mode_title(modes[0])}": errors}
    is_pair = [len(record.get("files", ())) == 2 for record in benchmark.records]
    for lost, kept in (benchmark.modalities, benchmark.modalities[::-1]):
        if {"both", kept} <= set(modes):
            losses = counts["both"]["found"] - counts[kept]["found"]
            sections[f"The most objects lost without {lost}"] = losses * is_pair
    for title, badness in sections.items():
        worst = [
            index for index in np.argsort(-badness, kind="stable")[:_SHOWN] if badness[index] > 0
        ]
        yield f"<h3>{escape(title)}</h3>{'' if worst else '<p>No frame has any.'}"
        yield from (_frame(benchmark, index, modes, rig) for index in worst)


def _frame(benchmark: Benchmark, index: int, modes: Sequence[str], rig: Rig) -> str:
    record = benchmark.records[index]
    files = record.get("files") or {benchmark.modalities[0]: record["file_name"]}
    heading = f"<h4>{escape(str(record.get('key', record['image_id'])))}</h4>"
    try:
        images = read_record(record | {"files": files}, files, rig)
    except InputError as error:
        return f"{heading}<p>{escape(str(error))}"
    figures = []
    for mode in modes:
        if seen := [image for camera, image in images.items() if mode in ("both", camera)]:
            picture = panel(blend(seen), seen[0].shape, _marks(benchmark, index, mode), "", _WIDTH)
            data = base64.b64encode(encode_jpeg(picture, quality=80)).decode()
            found, missed, *alarms = (x[index] for x in benchmark.judged[mode].counts.values())
            caption = f"{mode_title(mode)}: {found} found, {missed} missed, {sum(alarms)} false"
            figures.append(figure(caption, f'<img alt="" src="data:image/jpeg;base64,{data}">'))
    return heading + grid(figures)


def _marks(benchmark: Benchmark, index: int, mode: str) -> list[Mark]:
    rows, truth = benchmark.found[mode][index], benchmark.truth.select_mode(mode).images[index]
    rows = above(rows, benchmark.thresholds.of(mode, benchmark.classes))
    missed = benchmark.judged[mode].missed[index]
    names = [[benchmark.classes[int(label)] for label in x[:, 5]] for x in (rows, missed)]
    return [
        *(
            Mark(box, ["missed", x], _RED)
            for box, x in zip(corners_of(missed), names[1], strict=True)
        ),
        *detection_marks(corners_of(rows), rows[:, 4], names[0]),
        *(Mark(box, [], WHITE) for box in corners_of(truth[truth[:, 4] == 0])),
    ]
