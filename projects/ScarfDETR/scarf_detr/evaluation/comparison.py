"""Means and spreads over seeds, and paired bootstrap intervals over images."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .coco import AveragePrecision
from .matching import Found, Modes, Truth

METRICS = ("AP", "AP50", "AP75")
# With fewer images, a gain on every one of them happens by chance more than 5% of the time.
MIN_IMAGE_COUNT = 5
Detections = Mapping[str, Sequence[Found]]  # by mode, in the order of the images
Runs = Mapping[str, Mapping[Any, Detections]]  # by method and seed
Cell = dict[str, Any]  # seeds, mean, deviation, interval; and gain, gain_interval
Summary = dict[str, dict[str, dict[str, Cell]]]  # by method, setting and metric


def summarise(
    truth: Truth,
    settings: Mapping[str, Modes],
    runs: Runs,
    resamples: int = 500,
    most: int = 100,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> Summary:
    """Gains are over the first method. All are scored on the same resamples of the images.

    The intervals of a setting with under MIN_IMAGE_COUNT labelled images are None.
    """
    images = len(truth.images)
    drawn = np.random.default_rng(0).multinomial(images, [1 / images] * images, resamples)
    draws = np.vstack([np.ones(images, int), drawn])  # the first is the set as it is
    summary: Summary = {}
    bases: dict[str, np.ndarray] = {}
    for name in track(list(runs)):
        seeds = [dict(_scores(truth, settings, x, most, draws)) for x in runs[name].values()]
        summary[name] = {}
        for setting in (x for x in settings if all(x in seed for seed in seeds)):
            scores = np.stack([seed[setting] for seed in seeds])  # (seeds, draws, metrics)
            base = bases.get(setting)
            has_interval = count_labelled_images(truth, settings[setting]) >= MIN_IMAGE_COUNT
            summary[name][setting] = {
                metric: _cell(
                    list(runs[name]),
                    scores[..., i],
                    None if base is None else base[:, i],
                    has_interval,
                )
                for i, metric in enumerate(METRICS)
            }
            if len(summary) == 1:
                bases[setting] = scores.mean(0)
    return summary


def count_labelled_images(truth: Truth, modes: Modes) -> int:
    """Count the images that have an object, each in its entry of ``modes``."""
    return sum(
        bool((truth.select_mode(mode).images[index][:, 4] == 0).any())
        for index, mode in enumerate(modes)
        if mode is not None
    )


def _scores(
    truth: Truth, settings: Mapping[str, Modes], found: Detections, most: int, draws: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """(draws, metrics) for each setting that these modes suffice for, and that has objects."""
    precision = AveragePrecision(truth, found, most, by_size=False)
    for name, modes in settings.items():
        if set(modes) - {None} <= set(found) and (setting := precision(modes)).objects.any():
            yield name, np.array([list(setting.main_scores(x).values()) for x in draws])


def _cell(
    seeds: list[Any], scores: np.ndarray, base: np.ndarray | None, has_interval: bool
) -> Cell:
    """``scores`` is (seeds, draws), and ``base`` the first method's mean in each draw."""
    means = scores.mean(0)
    cell = {
        "seeds": dict(zip(seeds, scores[:, 0].tolist(), strict=True)),
        "mean": float(means[0]),
        "deviation": float(scores[:, 0].std(ddof=1)) if len(seeds) > 1 else None,
        "interval": _interval(means[1:]) if has_interval else None,
    }
    if base is None:
        return cell
    return cell | {
        "gain": float(means[0] - base[0]),
        "gain_interval": _interval((means - base)[1:]) if has_interval else None,
    }


def _interval(draws: np.ndarray) -> list[float]:
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()
