"""Starting from MMDetection's files, and from ours with other classes."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import assert_same_detections, tiny_config
from parity import cases, compare
from scarf_detr.checkpoint import Checkpoint, load_model
from scarf_detr.engine import Trainer

FIXTURES = Path(__file__).parents[1] / "fixtures"
CLASSES = ("truck", "person", "bicycle", "kite", "automobile")
LIGHT = [
    "MODEL.SCARF_NECK.NUM_BLOCKS",
    1,
    "MODEL.SCARF_NECK.FFN_RATIO",
    0.25,
    "MODEL.DEVICE",
    "cpu",
]


def write_source(path, case="dino_swin", change=lambda weights: weights, cfg=""):
    """In the published files' old format, and with objects beside the weights."""
    weights = change(cases.seeded_weights(compare.read_reference(case, FIXTURES)["shapes"]))
    meta = {
        "cfg": cfg,
        "dataset_meta": {"classes": CLASSES},
        "seed": np.int64(1),
        "args": argparse.Namespace(a=1),
    }
    torch.save({"meta": meta, "state_dict": weights}, path, _use_new_zipfile_serialization=False)
    return weights


def convert(source, output, *more, detector="align"):
    return [
        "convert",
        source,
        "--config-file",
        f"detectors/scarf_{detector}_swin_s.yaml",
        "--output",
        output,
        *more,
        *LIGHT,
    ]


def test_a_converted_start_follows_its_source_and_detects_as_it_does(tmp_path, cli, refusal):
    write_source(source := tmp_path / "dino.pth")
    cli(*convert(source, tmp_path / "start.pth", "TEST.DETECTIONS_PER_IMAGE", 13))
    model, cfg, classes = load_model(tmp_path / "start.pth")
    assert classes == list(CLASSES)
    assert (cfg.MODEL.NECK.BIAS, cfg.MODEL.TRANSFORMER.POSITION_TEMPERATURE) == (False, 20)
    image = cases.seeded_batch(cases.CASES["dino_swin"])[0][0]
    with torch.no_grad():
        (output,) = model([{"images": {"visible": image, "infrared": image}, "all_modes": True}])
    expected = [row[4] for row in compare.read_reference("dino_swin", FIXTURES)["alone"][0]]
    assert output["instances"].scores.tolist() == pytest.approx(expected, abs=1e-4)
    assert_same_detections(output["modes"]["infrared"], output["instances"])
    assert "exists" in refusal(*convert(source, tmp_path / "start.pth"))
    assert "exists" in refusal(*convert(source, source, "--force"))


def test_classes_carry_over_by_name_and_by_map(scenes, tmp_path, cli):
    def objects365_name(weights):
        return {name.replace("dn_generator.", ""): x for name, x in weights.items()}

    text = "model = dict(positional_encoding=dict(\n normalize=True, offset=-0.25, temperature=30))"
    source = write_source(tmp_path / "co.pth", "co_dino_swin", objects365_name, text)
    cli(
        *convert(
            tmp_path / "co.pth",
            tmp_path / "start.pth",
            "--map",
            "car=automobile",
            "--data",
            scenes,
            detector="co_dino",
        )
    )
    start = Checkpoint.read(tmp_path / "start.pth")
    assert start.classes == ["person", "car"]
    assert start.settings["MODEL.TRANSFORMER.POSITION_OFFSET"] == -0.25
    for ours, theirs, rows in [
        ("denoiser.label_embedding.weight", "query_head.label_embedding.weight", [1, 4]),
        ("transformer.heads.1.classifier.bias", "query_head.cls_branches.1.bias", [1, 4]),
        ("atss.classifier.weight", "bbox_head.0.atss_cls.weight", [1, 4]),
        ("roi_head.classifier.bias", "roi_head.0.bbox_head.fc_cls.bias", [1, 4, 5]),
        (
            "roi_head.class_deltas.bias",
            "roi_head.0.bbox_head.fc_reg.bias",
            [4, 5, 6, 7, 16, 17, 18, 19],
        ),
    ]:
        assert torch.equal(start.weights[f"detector.{ours}"], source[theirs][rows])


def test_model_weights_takes_such_a_file_for_another_detector_too(scenes, tmp_path):
    source = write_source(tmp_path / "dino.pth")
    settings = [
        "MODEL.WEIGHTS",
        str(tmp_path / "dino.pth"),
        "MODEL.DETECTOR.NAME",
        "DDQ",
        "SOLVER.MAX_ITER",
        1,
    ]
    cfg = tiny_config(
        *settings, *LIGHT, "INPUT.MIN_SIZE_TRAIN", [32], data=scenes, output=tmp_path / "run"
    )
    cfg.DATASETS.TEST = ()
    trainer = Trainer(cfg)
    bias = trainer.model.detector.transformer.proposal_head.classifier.bias
    assert bias.tolist() == pytest.approx(
        [source["bbox_head.cls_branches.2.bias"][1].item(), -4.59512]
    )
    trainer.train()
    (tmp_path / "dino.pth").unlink()
    assert Trainer(cfg, resume=True).start_iter == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda weights: weights | {"bbox_head.surprise.weight": torch.ones(1)},
            "unknown: detector.bbox_head.surprise",
        ),
        (
            lambda weights: {n: x for n, x in weights.items() if n != "decoder.norm.bias"},
            "missing: detector.transformer.decoder_norm",
        ),
        (
            lambda weights: {n: x for n, x in weights.items() if "decoder" not in n},
            "is not MMDetection 3's",
        ),
    ],
)
def test_every_key_is_accounted_for(change, message, tmp_path, refusal):
    write_source(tmp_path / "dino.pth", change=change)
    assert message in refusal(*convert(tmp_path / "dino.pth", tmp_path / "start.pth"))
    assert not (tmp_path / "start.pth").exists()


class ConfigDict(dict):
    """As MMEngine has one."""


@pytest.mark.parametrize("zipped", [False, True])
def test_the_objects_beside_the_weights_are_passed_over(zipped, tmp_path):
    objects = [ConfigDict(a=1), np.ones(3), Path("a"), getattr]
    content = {"meta": objects, "state_dict": {"a": torch.ones(2)}}
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    before = torch.serialization.get_safe_globals()
    assert Checkpoint.read(tmp_path / "a.pth").weights["a"].tolist() == [1, 1]
    assert set(torch.serialization.get_safe_globals()) == set(before)
