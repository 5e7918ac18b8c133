"""The ablation runner."""

import json

import numpy as np
import pytest
import torch

import ablate
from helpers import TINY, assert_same_detections, sample, tiny_model
from study.variants import FilledInBlack, merge


def test_a_study_resumes_and_never_mixes_configs(scenes, tmp_path, monkeypatch, capsys):
    command = ["--data", scenes, "--unseen", scenes.parent / "." / scenes.name, "--seeds", 0, 1]
    command += ["--output", tmp_path, "--config-file", "demo.yaml", "--resamples", 20]
    command += ["--variants", "scarf", "visible", "infrared", "concatenated"]
    command += ["--add", "same", "SOLVER.KEEP_CHECKPOINTS", 1, "--set", *TINY]
    ablate.main(list(map(str, command)))
    report = (tmp_path / "ablation.md").read_text()
    summary, suppressed = json.loads((tmp_path / "ablation.json").read_text()).values()
    assert list(summary["visible"]) == ["visible"]
    assert list(suppressed["merged"]) == ["both"]
    assert list(suppressed) == [*summary, "merged"]
    assert (tmp_path / "ablation.png").stat().st_size > 10_000
    assert summary["same"]["both"]["AP50"]["gain_interval"] == [0, 0]
    for seed, score in summary["scarf"]["infrared"]["AP50"]["seeds"].items():
        (scores,) = tmp_path.glob(f"scarf/seed{seed}/*/modality_benchmark.json")
        assert score == json.loads(scores.read_text())["infrared"]["AP50"]

    monkeypatch.setattr("study.runs.Trainer", None)
    ablate.main(list(map(str, command)))
    assert (tmp_path / "ablation.md").read_text() == report
    with pytest.raises(SystemExit):
        ablate.main([*map(str, command), "SOLVER.MAX_ITER", "4"])
    assert "holds a run with another config" in capsys.readouterr().err


@torch.no_grad()
def test_the_baselines():
    a, b = [0, 0, 10, 10, 0.9, 0], [30, 0, 10, 10, 0.2, 0]
    near_a, other_class = [1, 0, 10, 10, 0.8, 0], [0, 0, 10, 10, 0.5, 1]
    merged = merge([np.array([b, near_a]), np.array([a, other_class])], 0.5)
    assert merged.tolist() == [a, other_class, b]

    model, pair = tiny_model().eval(), sample()
    modes = FilledInBlack(model, model.modalities)([pair])[0]["modes"]
    pair["images"]["visible"].zero_()
    assert_same_detections(modes["infrared"], model([pair])[0]["instances"])
