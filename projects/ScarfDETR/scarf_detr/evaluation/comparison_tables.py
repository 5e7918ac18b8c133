"""A comparison in the layout of the paper's Table 1, as text, Markdown, CSV or LaTeX."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from scarf_runtime.tables import Rows, format_rows, render

from .comparison import METRICS, Cell, Summary
from .escaping import csv_text, latex_text, markdown_text, plain_text
from .mixes import SHARES

NO_INTERVAL = "(too few images)"
LEGEND = (
    "A score is the mean over the seeds, ± their standard deviation. Intervals are 95%, from "
    "resampling the images: [of the score], or (of the gain over the first row)."
)


class Comparison(NamedTuple):
    summaries: Mapping[str, Summary]  # by data set
    cameras: Sequence[str]

    def titles(self) -> dict[str, str]:
        """Of the settings that any method has, in the paper's order, after that of the pair."""
        first, second = self.cameras
        titles = {"both": "both", second: f"{second} only"}
        titles |= {f"mix{share}": f"{share}% {first}" for share in SHARES}
        titles[first] = f"{first} only"
        used = {key for own in self.summaries.values() for row in own.values() for key in row}
        return {key: title for key, title in titles.items() if key in used}

    def score_rows(self, text: Callable[[str], str], score: Callable[[Cell, bool], str]) -> Rows:
        """``score`` is told whether a cell is the best of its column, in its data set."""
        rows = []
        for data, summary in self.summaries.items():
            for name, own in summary.items():
                cells = [
                    score(own[key][metric], _is_best(summary, name, key, metric))
                    if key in own
                    else "-"
                    for key in self.titles()
                    for metric in METRICS
                ]
                rows.append([text(data) if name == next(iter(summary)) else "", text(name), *cells])
        return rows

    def interval_rows(self, text: Callable[[str], str]) -> Rows:
        titles = self.titles()
        rows = [["Data set", "AP: intervals", *map(text, titles.values())]]
        for data, summary in self.summaries.items():
            for name, own in summary.items():
                cells = [format_interval(own[key]["AP"]) if key in own else "-" for key in titles]
                rows.append([text(data) if name == next(iter(summary)) else "", text(name), *cells])
        return rows


def _is_best(summary: Summary, name: str, setting: str, metric: str) -> bool:
    means = {key: own[setting][metric]["mean"] for key, own in summary.items() if setting in own}
    return len(means) > 1 and round(means[name], 1) == round(max(means.values()), 1)


def _score(cell: Cell, plus_minus: str = " ± ") -> str:
    spread = "" if cell["deviation"] is None else f"{plus_minus}{cell['deviation']:.1f}"
    return f"{cell['mean']:.1f}{spread}"


def format_interval(cell: Cell, with_gain: bool = True) -> str:
    if cell["interval"] is None:
        return f"{cell['gain']:+.1f} {NO_INTERVAL}" if with_gain and "gain" in cell else NO_INTERVAL
    if "gain" not in cell:
        return "[{:.1f}, {:.1f}]".format(*cell["interval"])
    return f"{cell['gain']:+.1f} " * with_gain + "({:+.1f}, {:+.1f})".format(*cell["gain_interval"])


def metric_table(summary: Summary, settings: Sequence[str], metric: str) -> str:
    """A narrow Markdown table of one metric, with each interval beside its score."""
    rows = [[metric, *map(markdown_text, settings)]]
    for name, own in summary.items():
        cells = (own[key][metric] if key in own else None for key in settings)
        texts = (f"{_score(x)} {format_interval(x, with_gain=False)}" if x else "-" for x in cells)
        rows.append([markdown_text(name), *texts])
    return format_rows(rows)


def as_text(comparison: Comparison) -> str:
    """Each setting is one column of three numbers, so that the table fits a terminal."""
    table, width = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0)), len(METRICS)
    for title in ("Data set", "Method"):
        table.add_column(title)
    for title in comparison.titles().values():
        heading = "".join(f"{metric:>5}" for metric in METRICS)
        table.add_column(Text(f"{plain_text(title)}\n{heading}"), justify="right")
    for data, name, *cells in comparison.score_rows(plain_text, lambda x, _: _score(x, " ±")):
        groups = [cells[start : start + width] for start in range(0, len(cells), width)]
        lines = (zip(*(cell.split() for cell in group), strict=True) for group in groups)
        texts = ("\n".join("".join(f" {x:>4}" for x in line) for line in own) for own in lines)
        table.add_row(*map(Text, [data, name, *texts]))
    return "\n\n".join([render(table), format_rows(comparison.interval_rows(plain_text)), LEGEND])


def as_markdown(comparison: Comparison) -> str:
    titles = map(markdown_text, comparison.titles().values())
    heading = [f"{title}: {x}" if x == METRICS[0] else x for title in titles for x in METRICS]
    rows = comparison.score_rows(
        markdown_text, lambda x, best: f"**{_score(x)}**" if best else _score(x)
    )
    tables = [["Data set", "Method", *heading], *rows], comparison.interval_rows(markdown_text)
    return "\n\n".join([*map(format_rows, tables), LEGEND])


def as_csv(comparison: Comparison) -> str:
    """A row for each method. After the scores come the spreads and intervals, a number a column."""
    columns = [(key, metric) for key in comparison.titles() for metric in METRICS]
    parts: dict[str, Callable[[Cell], float | None]] = {
        "": lambda cell: cell["mean"],
        " deviation": lambda cell: cell["deviation"],
        " low": lambda cell: (cell["interval"] or [None])[0],
        " high": lambda cell: (cell["interval"] or [None])[-1],
        " gain": lambda cell: cell.get("gain"),
        " gain low": lambda cell: (cell.get("gain_interval") or [None])[0],
        " gain high": lambda cell: (cell.get("gain_interval") or [None])[-1],
    }
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    heading = (csv_text(f"{key} {metric}{part}") for part in parts for key, metric in columns)
    writer.writerow(["data set", "method", *heading])
    for data, summary in comparison.summaries.items():
        for name, own in summary.items():
            values = (
                get(own[key][metric]) if key in own else None
                for get in parts.values()
                for key, metric in columns
            )
            numbers = ("" if value is None else f"{value:.3f}" for value in values)
            writer.writerow([csv_text(data), csv_text(name), *numbers])
    return file.getvalue().rstrip("\n")


def as_latex(comparison: Comparison) -> str:
    """Two tabulars, which need the package booktabs."""

    def score(cell: Cell, is_best: bool) -> str:
        text = _score(cell, r"\,$\pm$\,")
        return rf"\textbf{{{text}}}" if is_best else text

    def tabular(heading: Rows, rows: Rows) -> str:
        # The braces keep a row that begins with [ or * from being read as an option of \\.
        head, body = (
            "\n".join("{}" + " & ".join(x) + r" \\" for x in own) for own in (heading, rows)
        )
        start = rf"\begin{{tabular}}{{ll{'c' * (len(rows[0]) - 2)}}}"
        return "\n".join(
            [start, r"\toprule", head, r"\midrule", body, r"\bottomrule", r"\end{tabular}"]
        )

    titles = comparison.titles().values()
    groups = [rf"\multicolumn{{{len(METRICS)}}}{{c}}{{{latex_text(title)}}}" for title in titles]
    heading = [["Data set", "Method", *groups], ["", "", *METRICS * len(titles)]]
    first, *intervals = comparison.interval_rows(latex_text)
    tables = tabular(heading, comparison.score_rows(latex_text, score)), tabular([first], intervals)
    return "\n\n".join([*tables, f"% {LEGEND}"])


FORMATS = {"text": as_text, "markdown": as_markdown, "csv": as_csv, "latex": as_latex}
