"""The report's sections, in order."""

from collections.abc import Iterator, Mapping
from datetime import date
from html import escape

import numpy as np

from scarf_runtime.drawing import mode_title
from scarf_runtime.rig import Rig

from ..benchmark import Benchmark, Scores
from ..coco import Setting
from ..mixes import SHARES
from ..table import FaultScores, class_rows, error_rows, fault_rows, score_rows, subset_rows
from ..thresholds import STEPS, f1
from .frames import worst_frames
from .markup import STYLE, chart, confusion_table, figure, grid, table

_OPEN_CLASSES = 6  # with more, the parts that grow with them are folded
_ERRORS = """A false alarm is a <b>duplicate</b> on an object that was found, is <b>confused</b> if
it lies on an object of another class, is <b>misplaced</b> if it overlaps one of its own class by
0.1 to 0.5, and is otherwise <b>background</b>."""


def html_report(
    benchmark: Benchmark, scores: Scores, model: str, rig: Rig, faults: FaultScores | None = None
) -> str:
    """``benchmark`` must just have given ``scores``."""
    cameras, whole = benchmark.modalities, {k: x for k, x in scores.items() if "/" not in k}
    modes = {
        mode: benchmark.precision(own)
        for mode, own in benchmark.settings().items()
        if mode in ("both", *cameras) and scores.get(mode)
    }
    title, objects = escape(f"{model} on {benchmark.title}"), benchmark.truth.count_objects().sum()
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>",
        f"<p>{date.today()}. {len(benchmark.records):,} images with {objects:,} objects. Scores "
        "are in percent. APs, APm and APl are for objects under 32, up to 96 and over 96 pixels "
        "across.",
        table(score_rows(whole, cameras)),
    ]
    if rows := class_rows(whole, cameras):
        length = -(-len(rows[1:]) // 3) or 1
        columns = (rows[start : start + length] for start in range(1, len(rows), length))
        parts += ["<h2>Each class</h2>", grid(table([rows[0], *own]) for own in columns)]
    if rows := subset_rows(scores, cameras):
        parts += ["<h2>Subsets</h2>", table(rows)]
    parts += [f"<h2>Errors at {escape(benchmark.thresholds.describe())}</h2><p>{_ERRORS}"]
    parts += [table(error_rows(whole, cameras)), *_confusions(benchmark, list(modes))]
    parts += ["<h2>Choosing a threshold</h2>", grid(_threshold_charts(benchmark, modes))]
    parts += _curves(benchmark, whole, modes)
    if faults:
        guarded = "Guarded, a camera that is noticed to fail is left out."
        parts += [f"<h2>When a camera fails</h2><p>{guarded}", table(fault_rows(faults))]
    if modes:
        parts += ["<h2>The worst frames</h2>", *worst_frames(benchmark, list(modes), rig)]
    return "\n".join(parts) + "\n"


def _confusions(benchmark: Benchmark, modes: list[str]) -> Iterator[str]:
    tables = {x: confusion_table(benchmark.judged[x].confusion, benchmark.classes) for x in modes}
    yield "<h2>Confusion</h2>"
    if len(benchmark.classes) <= _OPEN_CLASSES:
        yield grid(figure(mode_title(mode), content) for mode, content in tables.items())
        return
    for index, (mode, content) in enumerate(tables.items()):
        summary = f"<summary>{escape(mode_title(mode))}</summary>"
        yield f"<details{'' if index else ' open'}>{summary}{content}</details>"


def _threshold_charts(benchmark: Benchmark, modes: Mapping[str, Setting]) -> Iterator[str]:
    for mode, setting in modes.items():
        (hits, counted), objects = np.sum(setting.counts(STEPS), axis=1), setting.objects[0].sum()
        with np.errstate(invalid="ignore"):
            curves = {"F1": f1(hits, counted, objects), "precision": 100 * hits / counted}
            curves["recall"] = 100 * hits / objects
        best = f": the best F1 is at {STEPS[curves['F1'].argmax()]:.2f}" if hits.any() else ""
        lines = {name: zip(STEPS, values, strict=True) for name, values in curves.items()}
        marked = np.unique(benchmark.thresholds.of(mode, benchmark.classes))
        yield chart(mode_title(mode) + best, ("threshold", "percent"), lines, 1, marked.tolist())


def _curves(benchmark: Benchmark, scores: Scores, modes: Mapping[str, Setting]) -> Iterator[str]:
    first, second = benchmark.modalities
    shares, charts = {0: second, **{x: f"mix{x}" for x in SHARES}, 100: first}, []
    if all(scores.get(name) for name in shares.values()):
        metrics = ("AP", "AP50", "AP75")
        lines = {m: [(x, scores[name][m]) for x, name in shares.items()] for m in metrics}
        axes = (f"percent of {first} images", "score")
        charts.append(chart("With one camera to an image", axes, lines))
    curves = {mode_title(mode): 100 * setting.curves()[0] for mode, setting in modes.items()}
    by_class = []
    for label, name in enumerate(benchmark.classes):
        if own := {key: x[:, label] for key, x in curves.items() if x[0, label] >= 0}:
            points = {key: enumerate(values) for key, values in own.items()}
            by_class.append(chart(name, ("recall", "precision at an IoU of 0.5"), points))
    yield "<h2>Curves</h2>"
    if len(by_class) <= _OPEN_CLASSES:
        yield grid(charts + by_class)
    else:
        summary = f"<summary>Precision and recall of {len(by_class)} classes</summary>"
        yield f"{grid(charts)}<details>{summary}{grid(by_class)}</details>"
