"""``scarf-detr compare``, on folders that evaluate and train wrote."""

import csv
import errno
import io
import json
import os
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from helpers import tiny_config
from manifests.builders import coco, data_set, write
from scarf_detr.engine import Trainer
from scarf_detr.evaluation.comparison_tables import FORMATS
from scarf_detr.evaluation.gathering import compare_folders
from scarf_detr.evaluation.matching import Truth
from scarf_detr.evaluation.scored import About, Scored
from scarf_detr_command import main

OBJECTS = {f"{n:02}": [("car", 4 + n, 2, 20, 20)] for n in range(20)}
FOUND = {"weak/a": 8, "weak/b": 12, "strong": 20}  # how many of those each run finds


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    manifest = data_set(folder / "cars", objects=OBJECTS)
    for name, count in FOUND.items():
        results = [item | {"score": 0.9} for item in coco(OBJECTS)["annotations"][:count]]
        file = write(folder / "r.json", json.dumps(results))
        modes = ["both"] if name == "strong" else ["both", "visible", "infrared"]
        words = ["evaluate", "--data", manifest, "--split", "train", "--output", folder / name]
        main([*map(str, words), "--results", *(f"{mode}={file}" for mode in modes)])
    shutil.rmtree(folder / "cars")  # a comparison needs no data set
    return folder


def test_means_spreads_and_paired_intervals(runs, cli):
    printed = cli("compare", runs / "weak", runs / "strong", "--format", "csv")
    weak, strong = csv.DictReader(io.StringIO(printed))
    assert [(x["data set"], x["method"]) for x in (weak, strong)] == [
        ("cars, train", "weak"),
        ("cars, train", "strong"),
    ]

    def precision(found):  # every box is right, so AP is the share of recall levels reached
        return 100 * (np.linspace(0, 1, 101) <= found[..., None] / 20).mean(-1)

    seeds = precision(np.array([8, 12]))
    assert float(weak["mix30 AP"]) == pytest.approx(seeds.mean(), abs=1e-3)
    assert float(weak["both AP deviation"]) == pytest.approx(seeds.std(ddof=1), abs=1e-3)
    assert (strong["visible AP"], strong["both AP deviation"], weak["both AP gain"]) == ("", "", "")
    draws = np.random.default_rng(1).integers(20, size=(4000, 20))
    gains = 100 - (precision((draws < 8).sum(1)) + precision((draws < 12).sum(1))) / 2
    interval = [float(strong[f"both AP gain {end}"]) for end in ("low", "high")]
    assert interval == pytest.approx(np.percentile(gains, [2.5, 97.5]), abs=3)

    same = compare_folders([f"x={runs / 'weak/a'}", f"y={runs / 'weak/a'}"], 30)
    assert same.summaries["cars, train"]["y"]["both"]["AP"]["gain_interval"] == [0, 0]


def test_names_stay_text_in_every_format(runs, cli, tmp_path):
    name = "=a|<b>_50%&\\x\x1b[1m\n*"
    words = ["compare", f"{name}={runs / 'weak'}", runs / "strong", "--resamples", 20]
    for suffix, expected in {
        "md": r"| =a\|\<b\>\_50%\&\\x \[1m \* |",
        "tex": r"=a\textbar{}\textless{}b\textgreater{}\_50\%\&\textbackslash{}x [1m * &",
        "csv": "'=a|<b>_50%&\\x [1m *,",
        "txt": " =a|<b>_50%&\\x [1m * ",
    }.items():
        cli(*words, "--output", tmp_path / f"table.{suffix}")
        assert expected in (tmp_path / f"table.{suffix}").read_text()
    assert r"\textbf{100.0}" in (tmp_path / "table.tex").read_text()
    assert max(map(len, cli("compare", runs / "weak").splitlines()[:4])) <= 140


def test_training_runs_that_differ_only_in_their_seed_are_one_row(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"run_s0": ["SEED", 0], "run_s1": ["SEED", 1], "fast": ["SOLVER.BASE_LR", 0.01]}
    for name, own in settings.items():
        Trainer(tiny_config("SOLVER.MAX_ITER", 1, *own, data=scenes, output=name)).train()
    (summary,) = compare_folders(list(settings), 20).summaries.values()
    assert {name: list(x["both"]["AP"]["seeds"]) for name, x in summary.items()} == {
        "run": ["run_s0", "run_s1"],
        "fast": ["fast"],
    }
    saved = json.loads((tmp_path / "fast/modality_benchmark.json").read_text())
    assert {k: x["AP50"]["mean"] for k, x in summary["fast"].items()} == pytest.approx(
        {k: x["AP50"] for k, x in saved.items()}
    )


def copy_scores(source, target, **metadata):
    scored = Scored.read(source / "scored.npz")
    scored._replace(about=scored.about._replace(**metadata)).write(target / "scored.npz")


def list_seeds(*arguments):
    (summary,) = compare_folders(list(map(str, arguments)), 20).summaries.values()
    seeds = {name: row["both"]["AP"]["seeds"] for name, row in summary.items()}
    return {name: [Path(path).name for path in paths] for name, paths in seeds.items()}


def test_subdirectories_are_grouped_by_recipe(runs, tmp_path):
    for name, recipe, seed in [("base_s0", "a", 0), ("base_s1", "a", 1), ("fast", "b", 0)]:
        copy_scores(runs / "strong", tmp_path / "all" / name, recipe=recipe, seed=seed)
    assert list_seeds(tmp_path / "all") == {
        "all/base": ["base_s0", "base_s1"],
        "all/fast": ["fast"],
    }
    assert list(list_seeds(f"x={tmp_path / 'all'}")) == ["x/base", "x/fast"]
    named = [f"x={tmp_path / 'all' / name}" for name in ("base_s0", "fast")]
    assert list_seeds(*named) == {"x": ["base_s0", "fast"]}


def test_stopped_run_has_no_scores(runs, tmp_path, refusal, caplog):
    for name in ("stopped/before", "stopped/after", "finished", "extended"):
        copy_scores(runs / "strong", tmp_path / name)
    assert list_seeds(tmp_path / "stopped") == {"stopped": ["after", "before"]}  # not yet a run
    write(tmp_path / "stopped/config.yaml", "")
    write(tmp_path / "extended/model_0000009.pth", "")
    write(tmp_path / "extended/last_checkpoint", "model_0000009.pth")
    os.utime(tmp_path / "extended/scored.npz", (0, 0))
    assert list_seeds(tmp_path) == {tmp_path.name: ["finished"]}
    assert f"no final scores: {tmp_path / 'extended'}, {tmp_path / 'stopped'}" in caplog.text
    assert list_seeds(tmp_path / "stopped/before") == {"before": ["before"]}
    for name in ("stopped", "extended"):
        assert re.search("holds no scores.*--resume", refusal("compare", tmp_path / name))


def test_too_few_images_give_no_interval(tmp_path):
    ground_truth = Truth([np.array([[0, 0, 9, 9, 0, 0, 81.0]])], np.array([0]), ["car"])
    settings = {mode: [mode] for mode in ("both", "visible", "infrared")}
    for name, width in [("a", 6), ("b", 9)]:
        detections = {"both": [np.array([[0, 0, width, 9, 0.9, 0]])]}
        Scored(ground_truth, settings, 100, detections, About()).write(
            tmp_path / name / "scored.npz"
        )
    comparison = compare_folders([str(tmp_path / "a"), str(tmp_path / "b")], 20)
    for name in ("text", "markdown", "latex"):
        assert "+60.0 (too few images)" in FORMATS[name](comparison)
    row = list(csv.DictReader(io.StringIO(FORMATS["csv"](comparison))))[1]
    assert (row["both AP gain"], row["both AP gain low"], row["both AP high"]) == ("60.000", "", "")


def test_full_disk_names_the_output(runs, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    message = refusal("compare", runs / "strong", "--resamples", 20, "--output", tmp_path / "a.md")
    assert f"{tmp_path / 'a.md'} could not be written (No space left)" in message


def test_other_labels_get_their_own_rows_and_mistakes_are_named(runs, trained, tmp_path, refusal):
    assert len(compare_folders([str(runs / "strong"), str(trained)], 20).summaries) == 2
    assert "holds no scores" in refusal("compare", tmp_path)
    write(tmp_path / "modality_benchmark.json", "{}")
    assert "evaluate --results" in refusal("compare", tmp_path)
    (tmp_path / "scored.npz").write_bytes((trained / "scored.npz").read_bytes()[:500])
    assert "scored.npz is damaged" in refusal("compare", tmp_path)
    assert "--force" in refusal("compare", trained, "--output", write(tmp_path / "a.md", "mine"))
