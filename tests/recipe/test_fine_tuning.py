"""How the real-time presets start from the bundled weights."""

import pytest
import torch
import yaml

from scarf_detr import InputError, model_zoo
from scarf_detr.checkpoint import Checkpoint, restore
from scarf_detr.config import load_config

PRESET = "realtime/scarf_nano.yaml"
SHORT_RUN = ["INPUT.JITTER.SIZE", [64, 96], "INPUT.MIN_SIZE_TEST", 64, "SOLVER.IMS_PER_BATCH", 2]
RANDOM_BACKBONE = ["MODEL.BACKBONE.WEIGHTS", "", "MODEL.TIMM.NAME", "mobilenetv4_conv_small"]
RELEASE_0_6_PRESET = [
    *("MODEL.WEIGHTS", "", "MODEL.TIMM.STRIDES", [8, 16], "MODEL.TIMM.FINAL_EXPANSION", True),
    *("MODEL.SCARF_NECK.SKIPPED_SCALES", 1, "MODEL.DETECTOR.NUM_QUERIES", 50),
    *("MODEL.TRANSFORMER.ENCODER_LAYERS", 2, "INPUT.DEGRADATION.RATIO", 0),
    *("INPUT.INVERSION_RATIO", 0, "SOLVER.OPTIMIZER", "AdamW", "SOLVER.BASE_LR", 0.002),
]


@pytest.fixture(scope="module")
def bundled_weights():
    return Checkpoint.read("scarf-nano").weights


def test_train_without_a_config_carries_classes_over_and_evaluates_its_own_run(
    scenes, cli, tmp_path, bundled_weights
):
    overrides = ["SOLVER.MAX_ITER", 1, "SOLVER.BASE_LR", 0, "OUTPUT_DIR", tmp_path]
    cli("train", "--data", scenes, *SHORT_RUN, *overrides)
    trained = Checkpoint.read(tmp_path / "model_final.pth")
    rows = [Checkpoint.read("scarf-nano").classes.index(name) for name in trained.classes]
    name = "detector.dense.classifier.layers.1.weight"
    assert rows != list(range(len(rows)))
    assert torch.equal(trained.weights[name], bundled_weights[name][rows])

    output = cli("train", "--data", scenes, "--eval-only", *SHORT_RUN, *overrides)
    assert f"Evaluating {tmp_path / 'model_final.pth'}" in output


def test_dense_preset_starts_from_the_bundled_encoder_and_head(bundled_weights):
    model, _ = restore(load_config("realtime/scarf_nano_dense.yaml"), classes=["car"])
    weights = model.state_dict()
    for own, source in [
        ("detector.encoder.halve.0.0.weight", "detector.transformer.encoder.halve.0.0.weight"),
        ("detector.head.edges.layers.1.weight", "detector.dense.edges.layers.1.weight"),
    ]:
        assert torch.equal(weights[own], bundled_weights[source])


@pytest.mark.parametrize("backbone", ["resnet10t", "mobilenetv3_large_100", "efficientnet_lite0"])
def test_another_backbone_replaces_the_bundled_start(backbone, caplog):
    cfg = load_config(PRESET, ["MODEL.BACKBONE.WEIGHTS", "", "MODEL.TIMM.NAME", backbone])
    model, settings = restore(cfg, classes=["car"])
    assert settings["MODEL.TIMM.NAME"].startswith(backbone)
    assert "scarf-nano was trained with another MODEL.BACKBONE.WEIGHTS" in caplog.text
    with torch.no_grad():
        assert len(model.eval()([{"image": torch.zeros(3, 64, 64)}])[0]["instances"])


def test_weights_given_for_tuning_are_never_replaced():
    cfg = load_config(PRESET, ["SOLVER.TUNING", True, "MODEL.NECK.CHANNELS", 32])
    with pytest.raises(InputError, match="scarf-nano"):
        restore(cfg, classes=["car"])


def test_untrained_zoo_config_names_no_weights():
    assert model_zoo.get_config("scarf-nano").MODEL.WEIGHTS == ""
    assert model_zoo.get_config("scarf-nano", trained=True).MODEL.WEIGHTS == "scarf-nano"


def test_run_of_release_0_6_resumes_and_loads_under_todays_preset(scenes, cli, tmp_path):
    def train(output_directory, step_count, *overrides):
        command = ["train", "--config-file", PRESET, "--data", scenes, "--resume"]
        settings = ["SOLVER.MAX_ITER", step_count, "SOLVER.CHECKPOINT_PERIOD", 1]
        settings += ["OUTPUT_DIR", output_directory]
        cli(*command, *SHORT_RUN, *RANDOM_BACKBONE, *settings, *overrides)
        return Checkpoint.read(output_directory / "model_final.pth").weights

    expected = train(tmp_path / "unbroken", 2, *RELEASE_0_6_PRESET)
    checkpoint = Checkpoint.read(tmp_path / "unbroken/model_0000000.pth")
    config = yaml.safe_load(checkpoint.config)
    del config["MODEL"]["TIMM"]["FINAL_EXPANSION"], config["SOLVER"]["OPTIMIZER"]
    del config["INPUT"]["DEGRADATION"], config["INPUT"]["INVERSION_RATIO"]
    checkpoint.config = yaml.safe_dump(config)
    checkpoint.write(tmp_path / "resumed/model_0000000.pth")
    torch.testing.assert_close(train(tmp_path / "resumed", 2), expected, rtol=0, atol=0)

    cfg = load_config(PRESET, ["MODEL.WEIGHTS", str(tmp_path / "resumed/model_final.pth")])
    torch.testing.assert_close(restore(cfg)[0].state_dict(), expected, rtol=0, atol=0)
