"""No command writes over a file that it did not make, or over a run that is going on."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
from hashlib import sha1
from importlib.metadata import version

import pytest

from helpers import tiny_config, train_command
from manifests.builders import write
from scarf_detr import InputError
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.engine import Trainer, hooks
from scarf_detr.evaluation.folder import ScoreFolder
from scarf_detr_command import main
from scarf_detr_command.console import TRACEBACK
from scarf_runtime.files import claim


def test_train_leaves_the_users_files_in_its_folder_as_they_are(scenes, tmp_path, cli):
    texts = {"config.yaml": "_BASE_: demo.yaml  # mine", "log.txt": "notes", "metrics.json": "[1]"}
    for name, text in texts.items():
        write(tmp_path / name, text)
    command = train_command(scenes, tmp_path, flags=["--resume"])
    command[2] = tmp_path / "config.yaml"
    cli(*command)
    (tmp_path / "model_final.pth").rename(tmp_path / "model_0000002.pth")
    cli(*command, "SOLVER.MAX_ITER", 4)
    assert {name: (tmp_path / name).read_text() for name in texts} == texts
    assert "MAX_ITER: 3" in (tmp_path / "config_2.yaml").read_text()
    assert "from step 3" in (tmp_path / "log_2.txt").read_text()
    assert not (tmp_path / "metrics_3.json").exists()


@pytest.mark.parametrize("name", ["results_both.json", "last_checkpoint"])
def test_a_file_in_the_way_is_found_before_training(name, scenes, tmp_path, refusal):
    write(tmp_path / name, "mine")
    assert name in refusal(*train_command(scenes, tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_of_two_runs_on_one_folder_the_second_is_refused(scenes, trained, tmp_path, refusal):
    first, second = (Trainer(tiny_config(data=scenes, output=tmp_path)) for _ in range(2))
    with claim(tmp_path):
        assert "Another command" in refusal(*train_command(scenes, tmp_path, flags=["--resume"]))
        command = ["evaluate", "--weights", trained / "model_final.pth", "--data", scenes]
        assert "Another command" in refusal(*command, "--output", tmp_path)
    assert not list(tmp_path.iterdir())
    first.train()
    with pytest.raises(InputError, match="Another run"):
        second.train()


def test_a_second_evaluation_replaces_the_first_and_nothing_else(
    trained, scenes, tmp_path, cli, refusal, monkeypatch
):
    def names():
        return {path.name for path in tmp_path.iterdir()}

    command = ["evaluate", "--data", scenes, "--output", tmp_path]
    model = [*command, "--weights", trained / "model_final.pth"]
    write(tmp_path / "notes.txt", "mine")
    cli(*model, "--faults")
    cli(*command, "--results", f"both={tmp_path}/results_both.json")
    scores = {
        "modality_benchmark.json",
        "modality_mixes.json",
        "report.html",
        "scored.npz",
        ".scarf-detr-outputs.jsonl",
    }
    assert names() == {"notes.txt", "results_both.json", *scores}
    cli(*model)

    monkeypatch.setattr("scarf_detr.modeling.ScarfDETR.forward", None)  # both are found before it
    write(tmp_path / "report.html", "edited")
    assert "report.html was not written by an evaluation, or was changed" in refusal(*model)
    assert "could not be written" in refusal(*model, "--output", tmp_path / "notes.txt/out")


def test_full_disk_keeps_the_earlier_evaluation(trained, scenes, tmp_path, refusal, monkeypatch):
    def read_files():
        return {path.name: path.read_bytes() for path in (tmp_path / "scores").iterdir()}

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(trained, tmp_path / "scores", ignore=shutil.ignore_patterns("*.pth"))
    expected = read_files()
    monkeypatch.setattr("scarf_detr.evaluation.Benchmark.save", raise_disk_full)
    arguments = ["--weights", trained / "model_final.pth", "--data", scenes]
    assert "No space left" in refusal("evaluate", *arguments, "--output", tmp_path / "scores")
    assert read_files() == expected


def test_evaluation_of_release_0_6_is_replaced_unless_edited(tmp_path):
    for name in ("report.html", "results_both.json"):
        (tmp_path / name).write_text("old")
    digests = {"report.html": sha1(b"old").hexdigest(), "results_both.json": sha1(b"").hexdigest()}
    (tmp_path / "evaluation_files.json").write_text(json.dumps(digests))
    with pytest.raises(InputError, match=r"results_both\.json was not written by an evaluation"):
        ScoreFolder(tmp_path, ["results_both.json"])
    with ScoreFolder(tmp_path, ["report.html"]).replacing() as staging_path:
        (staging_path / "report.html").write_text("new")
    contents = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert contents == {"report.html": "new", "results_both.json": "old"}


def test_a_folder_that_0_2_filled_is_ours(trained, scenes, tmp_path, cli):
    for path in trained.glob("[mr]*_*.json"):
        shutil.copy(path, tmp_path)
    cli(
        "evaluate", "--data", scenes, "--output", tmp_path, "--weights", trained / "model_final.pth"
    )


@pytest.mark.parametrize("fault", ["a hang-up", "a dead worker"])
def test_a_run_saves_before_it_ends(fault, scenes, tmp_path):
    def strike():
        if fault == "a hang-up":
            os.kill(os.getpid(), signal.SIGHUP)
        for child in multiprocessing.active_children() if fault == "a dead worker" else ():
            child.kill()

    settings = ["SOLVER.MAX_ITER", 50, "DATALOADER.NUM_WORKERS", 1]
    trainer = Trainer(tiny_config(*settings, data=scenes, output=tmp_path))
    trainer.register_hooks([hooks.Every(2, strike, at_end=False)])
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with pytest.raises((SystemExit, InputError), match="129" if fault == "a hang-up" else "died"):
        trainer.train()
    signal.signal(signal.SIGHUP, previous)
    (path,) = tmp_path.glob("model_*.pth")
    assert 1 <= Checkpoint.read(path).trainer["iteration"] < 10


def test_fp16s_first_steps_log_their_loss(scenes, tmp_path, cli):
    printed = cli(
        *train_command(scenes, tmp_path, "SOLVER.PRECISION", "fp16", "SOLVER.MAX_ITER", 1)
    )
    first = json.loads((tmp_path / "metrics.json").read_text().splitlines()[0])
    assert "gradient_norm" not in first  # so the step was not applied
    assert f"loss {first['total_loss']:.3f}" in printed


def test_the_version_and_a_hidden_traceback(capsys, monkeypatch):
    monkeypatch.setenv(TRACEBACK, "")
    for words in (["--version"], ["check-data", "gone.yaml", "--traceback"]):
        with pytest.raises(SystemExit):
            main(words)
    printed = capsys.readouterr()
    assert printed.out == f"scarf-detr {version('scarf-detr')}\n"
    assert "in read_manifest" in printed.err
