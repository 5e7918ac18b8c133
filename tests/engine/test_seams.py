"""Building on the package from outside it: plug-ins, a trainer's builders and LazyConfig."""

import json
import subprocess
import sys

import pytest
import torch
from detectron2.config import LazyConfig, instantiate
from detectron2.engine import SimpleTrainer, hooks
from detectron2.evaluation import DatasetEvaluator, inference_on_dataset

from helpers import tiny_config, train_command
from scarf_detr.checkpoint import Checkpoint
from scarf_detr.config import CONFIG_DIR, plugins
from scarf_detr.data import PairedDatasetMapper
from scarf_detr.engine import Trainer, TrainLoader
from scarf_detr_command import _COMMANDS, build_parser

PLUGIN = """
import multiprocessing
from pathlib import Path

from detectron2.config import CfgNode
from torch import nn

from beside import flatten_maps
from scarf_detr.data import MAPPER_REGISTRY, PairedDatasetMapper
from scarf_detr.modeling import ENCODER_REGISTRY, Encoder

multiprocessing.set_start_method("spawn", force=True)  # as on macOS and Windows


def add_config(cfg):
    cfg.MINE = CfgNode({"KERNEL": 1, "MARKS": ""})


@ENCODER_REGISTRY.register()
class Smoothing(Encoder):
    def __init__(self, cfg):
        super().__init__()
        width = cfg.MODEL.NECK.CHANNELS
        self.conv = nn.Conv2d(width, width, cfg.MINE.KERNEL, padding="same")

    def forward(self, maps, position, layout):
        return flatten_maps([self.conv(x) for x in maps])


@MAPPER_REGISTRY.register()
class Marking:
    def __init__(self, cfg, is_train):
        self.inner, self.marks = PairedDatasetMapper(cfg, is_train), Path(cfg.MINE.MARKS)

    def __call__(self, record):
        (self.marks / multiprocessing.current_process().name).touch()
        return self.inner(record)
"""


def test_a_plugin_reaches_ranks_workers_and_later_commands(scenes, tmp_path, refusal):
    def run(*words):
        command = [sys.executable, "-m", "scarf_detr_command", *words]
        subprocess.run(list(map(str, command)), check=True)

    (plugin := tmp_path / "my parts.py").write_text(PLUGIN)
    (tmp_path / "beside.py").write_text("from scarf_detr.modeling.layers import flatten_maps")
    settings = ["MODEL.TRANSFORMER.ENCODER", "Smoothing", "INPUT.MAPPER", "Marking"]
    settings += ["MINE.KERNEL", 3, "MINE.MARKS", tmp_path, "DATALOADER.NUM_WORKERS", 1]
    flags = ["--plugin", plugin, "--num-gpus", 2]
    run(*train_command(scenes, tmp_path / "run", *settings, "DATASETS.TEST", (), flags=flags))
    assert {path.name.split(":")[0] for path in tmp_path.glob("Process-*:*")} == {
        "Process-1",
        "Process-2",
    }
    weights = tmp_path / "run/model_final.pth"
    assert (
        Checkpoint.read(weights).weights["detector.transformer.encoder.conv.weight"].shape[3] == 3
    )

    predict = ["predict", "--weights", weights, "--visible", scenes.parent / "test/visible"]
    predict += ["--output", tmp_path / "found", "--threshold", 0]
    message = refusal(*predict)
    assert "MODEL.TRANSFORMER.ENCODER is 'Smoothing', which is not registered" in message
    assert "--plugin" in message
    run(*predict, "--plugin", plugin)
    assert len(json.loads((tmp_path / "found/detections.json").read_text())["frames"]) == 5


def test_every_command_takes_plugins_and_names_their_faults(tmp_path, refusal, monkeypatch):
    (commands,) = build_parser()._subparsers._group_actions
    assert sum("--plugin" in x.format_help() for x in commands.choices.values()) == len(_COMMANDS)
    monkeypatch.setattr(plugins, "_LOADED", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert "is not a Python file" in refusal("zoo", "--plugin", tmp_path / "absent.py")
    (tmp_path / "a.py").write_text("x = 1\ny = x / 0")
    assert "a.py failed at line 2 with ZeroDiv" in refusal("zoo", "--plugin", tmp_path / "a.py")
    (tmp_path / "b.py").write_text("def add_config(cfg):\n    cfg.MINE.A = 1")
    words = ["train", "--config-file", "demo.yaml", "--plugin", tmp_path / "b.py"]
    assert "b.py failed at line 2 with AttributeError: MINE" in refusal(*words)


def test_workers_are_forked_whatever_the_default(scenes, monkeypatch):
    monkeypatch.setattr("multiprocessing.get_start_method", lambda **_: "forkserver")
    cfg = tiny_config("DATALOADER.NUM_WORKERS", 1, data=scenes)
    loader = Trainer.build_test_loader(cfg, cfg.DATASETS.TEST[0])
    assert loader._loader.multiprocessing_context.get_start_method() == "fork"


class Counting(DatasetEvaluator):
    def reset(self):
        self.images = 0

    def process(self, inputs, outputs):
        self.images += len(outputs)

    def evaluate(self):
        return {"bbox": {"AP": self.images}}


class OwnTrainer(Trainer):
    @classmethod
    def build_model(cls, cfg):
        model = super().build_model(cfg)
        model.neck.requires_grad_(False)
        return model

    @classmethod
    def build_optimizer(cls, cfg, model):
        return torch.optim.SGD([x for x in model.parameters() if x.requires_grad], 0.1, 0.9)

    @classmethod
    def build_lr_scheduler(cls, cfg, optimizer):
        return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @classmethod
    def build_train_loader(cls, cfg):
        return TrainLoader(cfg, PairedDatasetMapper(cfg, True, dropout="none"))

    @classmethod
    def build_test_loader(cls, cfg, name):
        return list(super().build_test_loader(cfg, name))[:2]

    @classmethod
    def build_evaluator(cls, cfg, name):
        return Counting()


def test_a_subclass_replaces_each_builder_and_still_resumes_exactly(scenes, tmp_path):
    def train(folder, steps):
        cfg = tiny_config("SOLVER.MAX_ITER", steps, data=scenes, output=tmp_path / folder)
        cfg.DATASETS.VAL = cfg.DATASETS.TEST
        trainer = OwnTrainer(cfg, resume=True)
        assert list(trainer.train().values()) == [{"bbox": {"AP": 2}}]
        return trainer

    whole, _, resumed = train("a", 4), train("b", 2), train("b", 4)
    assert whole.metrics["lr"] == resumed.metrics["lr"] == 0.1 / 8
    torch.testing.assert_close(whole.model.state_dict(), resumed.model.state_dict(), rtol=0, atol=0)
    assert not whole.model.neck.groups[0][0].attention.output.weight.any()
    assert Checkpoint.read(tmp_path / "a/model_best.pth").score == 2


@pytest.mark.filterwarnings("ignore:Seems like `optimizer.step")
def test_the_lazy_config_trains_and_scores_with_detectron2_alone(scenes):
    cfg = LazyConfig.load(str(CONFIG_DIR / "lazy/scarf_align_r18.py"))
    overrides = [f"data.path={scenes}", "model.detector.transformer.num_classes=2"]
    cfg = LazyConfig.apply_overrides(cfg, [*overrides, "model.backbone.weights=''"])
    for mapper in (cfg.dataloader.train.mapper, cfg.dataloader.test.mapper):
        mapper.augmentations[0].short_edge_length = 96
    cfg.optimizer.params.model = model = instantiate(cfg.model)
    trainer = SimpleTrainer(model, instantiate(cfg.dataloader.train), instantiate(cfg.optimizer))
    trainer.register_hooks([hooks.LRScheduler(scheduler=instantiate(cfg.lr_multiplier))])
    trainer.train(0, 2)
    assert model.neck.groups[0][0].attention.output.weight.any()
    loader, evaluator = instantiate(cfg.dataloader.test), instantiate(cfg.dataloader.evaluator)
    assert {"both", "visible", "infrared"} < set(inference_on_dataset(model, loader, evaluator))
