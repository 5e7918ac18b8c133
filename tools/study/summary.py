"""A study's runs, compared as ``scarf-detr compare`` does, in the three modes."""

from scarf_detr.evaluation import Benchmark
from scarf_detr.evaluation.comparison import Runs, Summary, summarise
from scarf_detr.evaluation.comparison_tables import metric_table


def summarise_modes(benchmark: Benchmark, runs: Runs, resamples: int = 500) -> Summary:
    settings = {mode: benchmark.settings()[mode] for mode in ("both", *benchmark.modalities)}
    return summarise(benchmark.truth, settings, runs, resamples, benchmark.most)


def summary_tables(summary: Summary, modes: list[str]) -> list[str]:
    return [metric_table(summary, modes, metric) for metric in ("AP", "AP50")]
