"""The benchmark's scores as tables for people."""

import math
from collections.abc import Iterable, Sequence

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.tables import Rows, format_rows
from scarf_runtime.thresholds import Thresholds

from .benchmark import Scores
from .errors import FALSE_ALARMS
from .mixes import SHARES
from .views import IN_VIEW

FaultScores = dict[str, Scores]  # by camera, then by fault, then by metric

_FEW_CLASSES = 6
_TITLES = {"false_alarms": "false alarms an image", "best_F1": "F1 at the best score"}


def _cell(value: float, digits: int = 1) -> str:
    return "-" if math.isnan(value) else f"{value:.{0 if isinstance(value, int) else digits}f}"


def setting_title(name: str, modalities: Sequence[str]) -> str:
    subset, _, setting = name.rpartition("/")
    titles = {f"mix{share}": f"mix, {share}% {modalities[0]}" for share in SHARES}
    titles |= {x + IN_VIEW: f"{x} only, in its view" for x in modalities}
    title = titles.get(setting, setting if setting == "both" else f"{setting} only")
    return f"{subset}: {title}" if subset else title


def _rows(scores: Scores, modalities: Sequence[str], metrics: Iterable[str]) -> Rows:
    """A row for each setting, and a column for each of these metrics that any has."""
    metrics = [name for name in metrics if any(name in values for values in scores.values())]
    rows = [["setting", *(_TITLES.get(name, name.replace("AP-", "AP ", 1)) for name in metrics)]]
    for name, values in scores.items():
        cells = (_cell(values.get(x, math.nan), 2 if x == "false_alarms" else 1) for x in metrics)
        rows.append([setting_title(name, modalities), *cells])
    return rows


def _class_metrics(scores: Scores) -> list[str]:
    return list(dict.fromkeys(x for own in scores.values() for x in own if x.startswith("AP-")))


def score_rows(scores: Scores, modalities: Sequence[str]) -> Rows:
    """With a column for each class, if they are few."""
    classes = _class_metrics(scores)
    metrics = ["MR", "AP", "AP50", "AP75", "APs", "APm", "APl", "AR"]
    return _rows(scores, modalities, metrics + classes * (len(classes) <= _FEW_CLASSES))


def class_rows(scores: Scores, modalities: Sequence[str]) -> Rows:
    """If the classes are many, a row for each that has objects; and otherwise nothing."""
    if len(classes := _class_metrics(scores)) <= _FEW_CLASSES:
        return []
    modes = {name: scores[name] for name in ("both", *modalities) if scores.get(name)}
    rows = [["AP", *(setting_title(name, modalities) for name in modes)]]
    rows += [[x.removeprefix("AP-"), *(_cell(own[x]) for own in modes.values())] for x in classes]
    return [row for row in rows if set(row[1:]) != {"-"}]


def subset_rows(scores: Scores, modalities: Sequence[str]) -> Rows:
    """The subsets side by side, and nothing if there are none."""
    subsets = dict.fromkeys(name.rpartition("/")[0] for name in scores if "/" in name)
    metrics = [x for x in ("MR", "AP", "AP50") if any(x in own for own in scores.values())]
    columns = [(subset, metric) for subset in subsets for metric in metrics]
    rows = [["setting", *(f"{subset}: {metric}" for subset, metric in columns)]]
    for name in (name for name in scores if "/" not in name and not name.endswith(IN_VIEW)):
        values = (scores.get(f"{x}/{name}", {}).get(metric, math.nan) for x, metric in columns)
        rows.append([setting_title(name, modalities), *map(_cell, values)])
    return rows if subsets else []


def error_rows(scores: Scores, modalities: Sequence[str]) -> Rows:
    metrics = ["precision", "recall", "F1", "best_F1", "false_alarms", "missed", *FALSE_ALARMS]
    return _rows({k: x for k, x in scores.items() if not k.endswith(IN_VIEW)}, modalities, metrics)


def fault_rows(faults: FaultScores) -> Rows:
    columns = ["noticed", "unguarded AP", "unguarded AP50", "guarded AP", "guarded AP50"]
    return [["fault", *columns]] + [
        [f"{camera} {fault}", *(_cell(values[column]) for column in columns)]
        for camera, scores in faults.items()
        for fault, values in scores.items()
    ]


def format_scores(
    scores: Scores, modalities: Sequence[str] = CAMERAS, thresholds: Thresholds | None = None
) -> str:
    """With the errors too, if the ``thresholds`` are given at which they were counted."""
    tables = (score_rows(scores, modalities), class_rows(scores, modalities))
    parts = [format_rows(rows) for rows in tables if rows]
    if thresholds is not None:
        errors = format_rows(error_rows(scores, modalities))
        parts.append(f"At {thresholds.describe()} and an IoU of 0.5:\n{errors}")
    return "\n\n".join(parts)
