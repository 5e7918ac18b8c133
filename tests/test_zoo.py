"""The shipped models, and the making of their files."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from helpers import assert_same_detections, sample
from modeling.hosts import save_host
from pack_weights import pack
from scarf_detr import InputError, Predictor, model_zoo
from scarf_detr.checkpoint import Checkpoint, shipped
from scarf_detr.config import CONFIG_DIR
from scarf_detr.engine import Trainer, use_manifest
from scarf_runtime import zoo


def test_the_catalogue_names_real_configs_and_small_files():
    configs = [
        *zoo.read_catalog()["paper"],
        *(x.config for x in shipped.shipped_models().values()),
    ]
    assert [name for name in configs if not (CONFIG_DIR / name).is_file()] == []
    files = list(shipped.ZOO_DIR.glob("*.safetensors"))
    assert {file.stem for file in files} == set(shipped.shipped_models())
    assert sum(file.stat().st_size for file in files) <= 25e6


def test_a_config_without_weights_gives_a_fresh_model_and_says_so():
    assert model_zoo.get("demo.yaml", device="cpu").modalities == ("visible", "infrared")
    with pytest.raises(InputError, match=r"has no trained weights\. These have: scarf-nano, road"):
        model_zoo.get("flir/scarf_dino_swin_s.yaml", trained=True)
    with pytest.raises(InputError, match="scarf-detr zoo"):
        Predictor("road-r51")


@torch.no_grad()
def test_a_packed_run_opens_by_name_as_it_was_trained(scenes, cli, tmp_path, monkeypatch):
    save_host("detr", tmp_path / "host", noise=0)
    config = {
        "_BASE_": str(CONFIG_DIR / "hub/scarf_detr_r50_cached.yaml"),
        "MODEL": {"HUB": {"NAME": str(tmp_path / "host")}},
        "INPUT": {"MIN_SIZE_TRAIN": [96], "MIN_SIZE_TEST": 96},
        "SOLVER": {"MAX_ITER": 2, "BASE_LR": 0.01, "FEATURE_CACHE": ""},
    }
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.yaml").write_text(json.dumps(config))
    with torch.enable_grad():
        cli("train", "--config-file", "own.yaml", "--data", scenes)
    trained, packed = Checkpoint.read("output/model_final.pth"), pack("output/model_final.pth")
    assert not [name for name in packed if name.startswith("backbone.") or ".mlp." in name]

    start = model_zoo.get_config(str(tmp_path / "own.yaml"))
    use_manifest(start, scenes)
    start.OUTPUT_DIR = "unused"
    first = Trainer(start).model.state_dict()
    for name, halfway in pack("output/model_final.pth", blend=0.5).items():
        torch.testing.assert_close(halfway, ((first[name] + trained.weights[name]) / 2).half())

    save_file(packed, "own.safetensors")
    entry = {"config": str(tmp_path / "own.yaml"), "classes": trained.classes}
    entry |= {"about": "", "metric": "AP", "scores": {}}
    (tmp_path / "models.yaml").write_text(json.dumps({"trained": {"own": entry}}))
    monkeypatch.setattr(shipped, "ZOO_DIR", tmp_path)
    monkeypatch.setattr(zoo, "CATALOG_PATH", tmp_path / "models.yaml")
    weights = model_zoo.get("own", trained=True, device="cpu").state_dict()
    torch.testing.assert_close(weights, trained.weights, rtol=1e-3, atol=1e-7)


@torch.no_grad()
def test_road_r50_is_its_file_on_its_host_whatever_the_seed(needs_road):
    needs_road()
    model = model_zoo.get("road-r50", trained=True, device="cpu")
    weights = model.state_dict()
    for name, tensor in load_file(shipped.ZOO_DIR / "road-r50.safetensors").items():
        assert torch.equal(weights[name], tensor.float())
    torch.manual_seed(1)
    again = model_zoo.get("road-r50", trained=True, device="cpu")
    assert_same_detections(*(x([sample()])[0]["instances"] for x in (model, again)), 0)


def test_opening_road_r50_builds_its_host_once_and_says_nothing(needs_road, monkeypatch, caplog):
    from transformers import DetrForObjectDetection as Host

    needs_road()
    built, build = [], Host.__init__
    monkeypatch.setattr(Host, "__init__", lambda *x: built.append(build(*x) or x[0]))
    with caplog.at_level("INFO", "scarf_detr"):
        assert Predictor("road-r50").classes == ["car", "person", "bike"]
    assert (sum(host.device.type != "meta" for host in built), caplog.messages) == (1, [])
