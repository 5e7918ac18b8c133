"""A config means what it says, and comes back from a checkpoint as it went in."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from detectron2.config import CfgNode
from detectron2.modeling import build_model

from helpers import TIMM, tiny_config, train_command
from manifests.builders import write
from modeling.hosts import save_host
from runtime.rigs import RELEASED
from scarf_detr import InputError, Predictor, model_zoo
from scarf_detr.checkpoint import Checkpoint, load_model
from scarf_detr.config import (
    CONFIG_DIR,
    default_config,
    load_config,
    parse_config,
    set_key,
    settings_of,
    stored_config,
)
from scarf_detr.config.unread import refuse_unread, unread_keys, warn_of_idle
from scarf_detr.data import build_mapper
from scarf_detr.engine import Trainer
from scarf_detr.engine.schedule import build_schedule, set_schedule

TEXTS = [
    "1",
    "20270102",
    "1e-4",
    "None",
    "True",
    "no",
    "[1]",
    "{}",
    "0o7",
    "'a'",
    "é: #",
    " ",
    "1_0",
]


@pytest.mark.parametrize("seed", range(12))
def test_any_config_comes_back_from_a_checkpoint(seed, tmp_path):
    rng, cfg = np.random.default_rng(seed), default_config()
    checked = (
        "INPUT.",
        "SOLVER.LR_SCHEDULER_NAME",
        "SOLVER.OPTIMIZER",
        "SOLVER.PRECISION",
        "MODEL.DEVICE",
        "MODEL.HUB.CONFIG",
    )
    for key, value in list(settings_of(cfg)):
        if isinstance(value, str) and not key.startswith(checked):
            set_key(cfg, key, str(rng.choice(TEXTS)), "The test")
        elif type(value) is float and 0 < value < 1:
            set_key(cfg, key, float(10 ** rng.uniform(-9, 0)), "The test")
    cfg.MINE = CfgNode({"NOTE": str(rng.choice(TEXTS))})
    cfg.MODEL.DETECTOR.CLASS_NAMES = rng.choice(TEXTS, 3).tolist()
    Checkpoint({}, stored_config(cfg), []).write(tmp_path / "a.pth")
    restored = parse_config(Checkpoint.read(tmp_path / "a.pth").config)
    assert yaml.safe_load(restored.dump()) == yaml.safe_load(cfg.dump())


def test_bases_are_found_by_name_and_no_block_is_lost(tmp_path, monkeypatch):
    mine = write(
        tmp_path / "mine.yaml", "_BASE_: lite/scarf_align_r18.yaml\nOUTPUT_DIR: '20270102'"
    )
    assert (load_config(mine).SOLVER.MAX_ITER, load_config(mine).OUTPUT_DIR) == (1600, "20270102")
    write(tmp_path / "other.yaml", "_BASE_: mine.yaml")
    for text, message in [
        ("SOLVER: {MAX_ITER: 1}\nSEED: 1\nSOLVER: {BASE_LR: 0.1}", "SOLVER is given twice"),
        ("SOLVER: {MAX_ITER: 1}\nSOLVER.MAX_ITER: 2", "sets SOLVER.MAX_ITER twice"),
        ("_BASE_: mine.yaml", "its own _BASE_"),
        ("_BASE_: other.yaml", "its own _BASE_"),
        ("_BASE_: lite/scarf_align_r19.yaml", "_BASE_ is missing.*Did you mean lite/"),
        ("SEED: !!python/object/apply:os.getpid []", "plain YAML"),
    ]:
        with pytest.raises(InputError, match=message):
            load_config(write(mine, text))


def test_a_base_yaml_in_the_working_folder_is_not_ours(trained, scenes, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "base.yaml", "hydra: 1").parent)
    results = f"both={trained}/results_both.json"
    assert "AP50" in cli("evaluate", "--data", scenes, "--output", "out", "--results", results)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("SOLVER.CLIP_GRADIENTS.ENABLED", True, "Set SOLVER.MAX_GRAD_NORM"),
        ("INPUT.CROP.ENABLED", True, "INPUT.AUGMENTATION"),
        ("DATALOADER.SAMPLER_TRAIN", "RepeatFactorTrainingSampler", "does not read it"),
        ("TEST.AUG.ENABLED", True, "INPUT.MIN_SIZE_TEST"),
        ("MODEL.RESNETS.NUM_GROUPS", 32, "does not read it"),
        ("INPUT.AUGMENTATION", "jiter", "Choose from"),
        ("SOLVER.BASE_LR", "fast", "Give a float"),
        ("SOLVER.BASE_LRR", 0.1, "Did you mean SOLVER.BASE_LR"),
        ("INPUT.MIN_SIZE_TRAIN", [np.int64(96)], "cannot store"),
    ],
)
def test_the_trainer_refuses_what_python_has_set(key, value, message, scenes, tmp_path):
    node = cfg = tiny_config(data=scenes, output=tmp_path)
    *parents, name = key.split(".")
    for parent in parents:
        node = node[parent]
    node[name] = value
    with pytest.raises(InputError, match=message):
        Trainer(cfg)


def test_a_stored_run_with_such_a_key_opens_and_resumes(scenes, tmp_path, cli, refusal):
    cli(*train_command(scenes, tmp_path))
    checkpoint = Checkpoint.read(path := tmp_path / "model_final.pth")
    checkpoint.config = parse_config(checkpoint.config, ["INPUT.CROP.ENABLED", True]).dump()
    checkpoint.write(path)
    assert load_model(path)[1].INPUT.CROP.ENABLED
    for steps, more in [(4, ["INPUT.CROP.ENABLED", True]), (5, [])]:
        command = train_command(
            scenes, tmp_path, "SOLVER.MAX_ITER", steps, *more, flags=["--resume"]
        )
        assert f"from step {steps - 1}" in cli(*command)
    command = ["evaluate", "--weights", path, "--data", scenes, "--output", tmp_path]
    assert "does not read it" in refusal(*command, "TEST.AUG.ENABLED", True)
    assert "only in training" in refusal(*command, "SOLVER.BASE_LR", 1)


def test_a_key_that_this_config_leaves_idle_is_named_and_ours_have_none(caplog):
    for path in CONFIG_DIR.rglob("*.yaml"):
        warn_of_idle(load_config(path))
        warn_of_idle(load_config(path, ["SOLVER.MINUTES", 5]))
    assert not caplog.messages
    warn_of_idle(load_config("lite/scarf_align_r18.yaml", ["SOLVER.EPOCHS", 50]))
    assert caplog.messages == ["warning: SOLVER.EPOCHS does nothing while SOLVER.MAX_ITER is 1600."]


def test_every_key_is_read_by_something_or_else_refused(scenes, tmp_path, monkeypatch):
    """Only the product's own code counts, and not the checks, which look at every key."""
    read, names = set(), {}

    def noting(error):
        def get(node, name):
            if name not in node:
                raise error(name)
            caller = Path(sys._getframe(1).f_code.co_filename)
            is_a_check = caller.parent.name == "config" and caller.name != "plugins.py"
            if "ScarfDETR" in caller.parts and not is_a_check:
                read.add((frozenset(node), name))  # a node is known by its keys, in any copy
            return dict.__getitem__(node, name)

        return get

    for key, _ in settings_of(cfg := default_config()):
        *parents, name = key.split(".")
        node = cfg
        for parent in parents:
            node = node[parent]
        names[key] = frozenset(node), name
    save_host("detr", tmp_path / "host")
    monkeypatch.setattr(CfgNode, "__getattr__", noting(AttributeError))
    monkeypatch.setattr(CfgNode, "__getitem__", noting(KeyError))

    Trainer(tiny_config(data=scenes, output=tmp_path / "a")).train()
    with pytest.raises(InputError, match="not finite"):
        diverging = [
            "MODEL.PIXEL_STD",
            [0, 0, 0],
            "MODEL.DETECTOR.NAME",
            "DINO",
            "SOLVER.MAX_BAD_STEPS",
            1,
        ]
        Trainer(tiny_config(*diverging, data=scenes, output=tmp_path / "c")).train()
    Predictor(weights := str(tmp_path / "a/model_final.pth"))
    Trainer(tiny_config("MODEL.WEIGHTS", weights, data=scenes, output=tmp_path / "b"))
    swin = load_config(
        "base.yaml", ["MODEL.SCARF_SWIN.VARIANT", "tiny", "MODEL.BACKBONE.WEIGHTS", ""]
    )
    build_model(swin), set_schedule(swin.SOLVER, 100), build_schedule(swin)(1)
    build_model(tiny_config(*TIMM, "MODEL.TIMM.NAME", "test_resnet"))
    pretraining = load_config("realtime/pretrain_nano.yaml")
    pretraining.MODEL.DETECTOR.CLASS_NAMES = ["person"]
    build_mapper(pretraining, True), build_schedule(pretraining)(1)
    build_model(load_config("hub/scarf_detr_r50.yaml", ["MODEL.HUB.NAME", str(tmp_path / "host")]))
    assert {key for key, mark in names.items() if mark not in read} == {*unread_keys(), "VERSION"}


def test_what_is_shared_holds_no_path_of_the_users(scenes, tmp_path, cli):
    home = tmp_path / "private"
    save_host("detr", home / "host")
    command = [
        "train",
        "--config-file",
        "hub/scarf_detr_r50_cached.yaml",
        "--data",
        scenes,
        "--resume",
    ]
    command += [
        "MODEL.HUB.NAME",
        home / "host",
        "OUTPUT_DIR",
        home / "run",
        "INPUT.MIN_SIZE_TEST",
        96,
    ]
    command += ["SOLVER.FEATURE_CACHE", home / "cache", "INPUT.MIN_SIZE_TRAIN", [96]]
    cli(*command, "SOLVER.MAX_ITER", 1)
    assert "from step 1" in cli(*command, "SOLVER.MAX_ITER", 2)
    cli("export", "--weights", home / "run/model_final.pth", "--output", home / "a.onnx")
    for path in (home / "run/model_final.pth", home / "a.onnx"):
        assert b"private" not in path.read_bytes()
        assert str(scenes.parent).encode() not in path.read_bytes()


def test_duplicates_are_suppressed_in_our_presets_alone():
    names = (str(x.relative_to(CONFIG_DIR)) for x in CONFIG_DIR.rglob("*.yaml"))
    suppressing = {name for name in names if load_config(name).TEST.NMS_IOU}
    hub = {f"hub/{path.name}" for path in CONFIG_DIR.glob("hub/*")}
    hub |= {f"realtime/{path.name}" for path in CONFIG_DIR.glob("realtime/*")}
    assert suppressing == {"demo.yaml", "lite/scarf_align_r18.yaml", *hub}
    assert model_zoo.get_config("road-r50").TEST.NMS_IOU == 0.7
    assert not parse_config("TEST: {DETECTIONS_PER_IMAGE: 5}").TEST.NMS_IOU


def test_evaluate_predict_and_export_suppress_alike(tmp_path, cli):
    pair = {camera: RELEASED / camera / "0.png" for camera in ("visible", "infrared")}
    weights, override = RELEASED / "run/model_final.pth", ["TEST.NMS_IOU", 0.7]
    found = Predictor(weights, override)(**pair)
    assert (len(found), len(Predictor(weights)(**pair))) == (3, 6)
    cli("export", "--weights", weights, "--output", tmp_path / "a.onnx", *override)
    expected = pytest.approx(found.scores.tolist(), abs=5e-4)
    assert Predictor(tmp_path / "a.onnx")(**pair).scores.tolist() == expected
    for words in ([weights, *override], [tmp_path / "a.onnx"]):
        cli("evaluate", "--data", RELEASED / "data.yaml", "--output", tmp_path, "--weights", *words)
        results = json.loads((tmp_path / "results_both.json").read_text())
        assert [x["score"] for x in results if x["image_id"] == 0] == expected


@pytest.mark.parametrize(
    ("name", "overrides", "is_rejected"),
    [
        ("realtime/scarf_nano.yaml", ["INPUT.MIN_SIZE_TEST", 1024], True),
        ("realtime/scarf_nano.yaml", ["INPUT.MIN_SIZE_TEST", 800], True),  # Detectron2's default
        ("base.yaml", ["INPUT.MIN_SIZE_TRAIN", [800, 2000]], True),
        ("base.yaml", ["INPUT.MIN_SIZE_TEST", 2000, "INPUT.MAX_SIZE_TEST", 2000], False),
        ("base.yaml", ["INPUT.MAX_SIZE_TEST", 640], False),
    ],
)
def test_min_size_above_max_size_is_rejected(name, overrides, is_rejected):
    cfg = load_config(name, overrides)
    refuse_unread(cfg, cfg.clone(), ())  # a stored config always opens
    for stored in (None, load_config(name)):
        if is_rejected:
            with pytest.raises(InputError, match=r"MIN_SIZE_(\w+) is .*, but INPUT\.MAX_SIZE_\1 "):
                refuse_unread(cfg, stored, ())
        else:
            refuse_unread(cfg, stored, ())
