"""Detectron2's own tools work with our parts, and ours with a user's."""

import cv2
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import build_detection_test_loader, build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor, DefaultTrainer
from detectron2.modeling import build_model

from helpers import assert_same_detections, tiny_config
from scarf_detr import add_scarf_config, model_zoo
from scarf_detr.checkpoint import load_model
from scarf_detr.config import CONFIG_DIR
from scarf_detr.data import MAPPER_REGISTRY, PairedDatasetMapper, load_records
from scarf_detr.engine import Trainer, evaluate_weights
from scarf_detr.evaluation import ModalityEvaluator
from scarf_detr.modeling import NECK_REGISTRY, Neck

CONFIGS = sorted(str(path.relative_to(CONFIG_DIR)) for path in CONFIG_DIR.rglob("*.yaml"))


class StockTrainer(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg):
        return build_detection_train_loader(cfg, mapper=PairedDatasetMapper(cfg, True))

    @classmethod
    def build_test_loader(cls, cfg, name):
        return build_detection_test_loader(cfg, name, mapper=PairedDatasetMapper(cfg, False))

    @classmethod
    def build_evaluator(cls, cfg, name):
        return ModalityEvaluator(name)


def test_the_stock_trainer_and_loader_train_paired_and_split_samples(scenes, tmp_path):
    cfg = tiny_config(
        "SOLVER.MAX_ITER",
        6,
        "SOLVER.CHECKPOINT_PERIOD",
        9,
        "MODEL.DETECTOR.NUM_CLASSES",
        2,
        data=scenes,
        output=tmp_path,
    )
    trainer, splits = StockTrainer(cfg), []
    trainer.model.register_forward_pre_hook(
        lambda _, inputs: splits.extend(x.get("split") for x in inputs[0])
    )
    before = trainer.model.neck.groups[0][0].attention.output.weight.clone()
    trainer.train()
    assert {True, False} <= set(splits)
    assert not torch.equal(before, trainer.model.neck.groups[0][0].attention.output.weight)
    cfg.MODEL.WEIGHTS = str(tmp_path / "model_final.pth")
    (scores,) = evaluate_weights(cfg).values()
    assert scores == trainer._last_eval_results


def test_a_plain_coco_data_set_counts_as_visible_in_both_trainers(scenes, tmp_path):
    register_coco_instances(
        "plain", {}, str(scenes.with_name("train.json")), str(scenes.parent / "train/visible")
    )
    cfg = tiny_config(
        "DATASETS.TRAIN", ("plain",), "SOLVER.CHECKPOINT_PERIOD", 9, output=tmp_path / "stock"
    )
    DefaultTrainer(cfg).train()
    assert (tmp_path / "stock/model_final.pth").exists()
    cfg.OUTPUT_DIR, cfg.DATASETS.TEST = str(tmp_path / "ours"), ("plain",)
    scores = Trainer(cfg).train()["plain"]
    assert scores["both"] == scores["visible"]
    assert scores["infrared"] == {}


def test_the_stock_checkpointer_and_predictor_take_our_checkpoint(scenes, tmp_path):
    Trainer(tiny_config("INPUT.MIN_SIZE_TEST", 96, data=scenes, output=tmp_path)).train()
    ours, cfg, _ = load_model(tmp_path / "model_final.pth")
    theirs = build_model(cfg)
    assert DetectionCheckpointer(theirs, str(tmp_path)).resume_or_load("")["iteration"] == 2
    assert all(map(torch.equal, ours.state_dict().values(), theirs.state_dict().values()))
    record = load_records(cfg.DATASETS.TEST[0])[0]
    with torch.no_grad():
        expected = ours([PairedDatasetMapper(cfg, False)(record)])[0]["modes"]["visible"]
    assert_same_detections(
        DefaultPredictor(cfg)(cv2.imread(record["file_name"]))["instances"], expected
    )


def test_a_users_neck_and_mapper_are_chosen_by_config(scenes, tmp_path):
    calls = []

    @NECK_REGISTRY.register()
    class SumNeck(Neck):
        def __init__(self, cfg, input_shape):
            super().__init__()
            widths = [shape.channels for shape in input_shape.values()]
            self.convs = torch.nn.ModuleList(
                torch.nn.Conv2d(w, cfg.MODEL.NECK.CHANNELS, 1) for w in widths
            )

        def forward(self, first, second):
            calls.append("neck")
            return [
                conv(sum(maps))
                for conv, *maps in zip(self.convs, *filter(None, [first, second]), strict=True)
            ]

    @MAPPER_REGISTRY.register()
    def counting_mapper(cfg, is_train):
        inner = PairedDatasetMapper(cfg, is_train)
        return lambda record: calls.append(f"mapper {is_train}") or inner(record)

    Trainer(
        tiny_config(
            "MODEL.NECK.NAME",
            "SumNeck",
            "INPUT.MAPPER",
            "counting_mapper",
            data=scenes,
            output=tmp_path,
        )
    ).train()
    assert set(calls) == {"neck", "mapper True", "mapper False"}


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_builds(name):
    cfg = model_zoo.get_config(name)
    stock = get_cfg()
    add_scarf_config(stock)
    stock.merge_from_file(str(CONFIG_DIR / name))
    assert stock == cfg
    if name.startswith("hub/"):
        return  # test_hub.py builds it, on hosts that need no download
    cfg.MODEL.DEVICE, cfg.MODEL.BACKBONE.WEIGHTS = "meta", ""
    with torch.device("meta"):
        model = build_model(cfg)
    assert type(model.detector).__name__ == cfg.MODEL.DETECTOR.NAME
    if "swin" in name and cfg.MODEL.NECK.NAME == "ScarfNeck":  # Appendix B
        expected = [6, 12, 24, 48] if "swin_l" in name else [3, 6, 12, 24]
        assert [blocks[0].attention.heads for blocks in model.neck.groups] == expected
