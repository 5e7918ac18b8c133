"""A study as one picture: a panel for each mode, and a row for each variant."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from scarf_detr.evaluation.comparison import Summary


def draw_chart(summary: Summary, modes: Sequence[str], path: Path) -> None:
    """A bar is the mean AP, its whisker the interval, and a dot a seed."""
    figure = Figure(figsize=(9, 0.9 + 0.36 * len(summary)), layout="constrained")
    panels = figure.subplots(1, len(modes), sharex=True, sharey=True)
    for axes, mode in zip(panels, modes, strict=True):
        for row, scores in enumerate(summary.values()):
            if mode not in scores:
                continue
            cell = scores[mode]["AP"]
            seeds = list(cell["seeds"].values())
            axes.barh(row, cell["mean"], 0.7, color="#bfcbd6" if row else "#56b4e9")
            if cell["interval"]:
                axes.plot(cell["interval"], [row, row], color="#222", linewidth=1)
            axes.plot(seeds, [row] * len(seeds), "o", color="#222", markersize=3)
            axes.text(1, row, f"{cell['mean']:.1f}", va="center")
        axes.set_title("both cameras" if mode == "both" else f"{mode} only", parse_math=False)
        axes.set_xlabel("AP")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(summary)), list(summary), parse_math=False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)
