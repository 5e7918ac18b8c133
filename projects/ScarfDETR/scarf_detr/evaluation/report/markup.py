"""The report's tables and charts. Every name goes through ``escape``."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

Points = Iterable[tuple[float, float]]

_INKS = ("#222", "#d55e00", "#0072b2")
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1400px; margin: 1.5em auto; padding: 0 1em;
  overflow-wrap: anywhere }
h1 { font-size: clamp(20px, 4vw, 30px); line-height: 1.2 }
h2 { margin: 1.6em 0 .3em } summary { cursor: pointer; margin: .5em 0 }
.scroll { overflow: auto; max-height: 85vh; margin: .5em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: right }
th { position: sticky; top: 0; background: #fff; white-space: normal; overflow-wrap: normal }
tr > :first-child { text-align: left; position: sticky; left: 0; background: #fff;
  max-width: 40vw; overflow: hidden; text-overflow: ellipsis }
th:first-child { z-index: 1 }
.matrix td:not(:first-child) { padding: .1em .4em; text-align: center }
.many th:not(:first-child) { writing-mode: vertical-rl; padding: .3em 0 }
.many { font-size: 12px }
.grid { display: grid; gap: 1em 2em;
  grid-template-columns: repeat(auto-fit, minmax(min(320px, 100%), 1fr)) }
figure { margin: .5em 0; min-width: 0 } figcaption { font-weight: 600 } img { width: 100% }
svg { width: 100%; max-width: 640px; font-size: 11px; text-anchor: middle; fill: #444 }
.legend span { margin-right: 1.2em; display: inline-block }
.legend i { display: inline-block; width: 1.4em; margin-right: .4em; vertical-align: middle;
  border-top: 3px solid }
"""


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading."""
    lines = (
        "".join(f"<{'td' if index else 'th'}>{escape(cell)}" for cell in row)
        for index, row in enumerate(rows)
    )
    return f'<div class="scroll"><table><tr>{"<tr>".join(lines)}</table></div>' if rows else ""


def grid(figures: Iterable[str]) -> str:
    return f'<div class="grid">{"".join(figures)}</div>'


def figure(caption: str, content: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{content}</figure>"


def chart(
    title: str,
    axes: tuple[str, str],
    lines: Mapping[str, Points],
    widest: float = 100,
    marked: Sequence[float] = (),
) -> str:
    """Lines of (x, y), where x is from 0 to ``widest`` and y from 0 to 100. NaN is left out.

    Args:
        marked: each x to draw a dashed line at.
    """

    def at(x: float, y: float) -> tuple[float, float]:
        return round(45 + 325 * x / widest, 1), round(210 - 2 * y, 1)

    def text(x: float, y: float, words: str, more: str = "") -> str:
        return f'<text x="{x}" y="{y}" {more}>{escape(words)}</text>'

    def line(points: Points, ink: str, more: str = "") -> str:
        path = " ".join("{},{}".format(*at(x, y)) for x, y in points if not math.isnan(y))
        return f'<polyline points="{path}" fill="none" stroke="{ink}" {more}/>'

    parts = [text(207, 244, axes[0]), text(-110, 12, axes[1], 'transform="rotate(-90)"')]
    for y in range(0, 101, 20):
        x = y * widest / 100
        parts += [line([(x, 0), (x, 100)], "#e4e4e4"), line([(0, y), (widest, y)], "#e4e4e4")]
        parts += [text(at(x, 0)[0], 226, f"{x:g}"), text(31, at(0, y)[1] + 4, str(y))]
    parts += [line([(x, 0), (x, 100)], "#666", 'stroke-dasharray="4"') for x in marked]
    keys = []
    for (name, points), ink in zip(lines.items(), _INKS, strict=False):
        parts.append(line(points, ink, 'stroke-width="2"'))
        keys.append(f'<span><i style="color:{ink}"></i>{escape(name)}</span>')
    drawing = f'<svg viewBox="0 0 385 250" role="img">{"".join(parts)}</svg>'
    return figure(title, f'<div class="legend">{"".join(keys)}</div>{drawing}')


def confusion_table(confusion: np.ndarray, classes: Sequence[str]) -> str:
    """Only the classes that occur. A cell's shade is its share of its row."""
    shown = [*np.flatnonzero((confusion.sum(0) + confusion.sum(1))[:-1]), len(classes)]
    names = [escape(classes[label]) for label in shown[:-1]]
    lines = ["".join(f"<th>{name}" for name in ["true \\ detected", *names, "missed"])]
    for label, name in zip(shown, [*names, "nothing"], strict=True):
        cells = [f"<td>{name}"]
        for other in shown:
            ink, count = "0,114,178" if other == label else "213,94,0", confusion[label, other]
            shade = 0.1 + 0.5 * count / max(1, confusion[label].sum())
            cells.append(
                f'<td style="background:rgba({ink},{shade:.2f})">{count}' if count else "<td>"
            )
        lines.append("".join(cells))
    kind = "matrix many" if len(names) > 6 else "matrix"
    return f'<div class="scroll"><table class="{kind}"><tr>{"<tr>".join(lines)}</table></div>'
