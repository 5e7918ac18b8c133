"""Each family of Hugging Face hosts, read from a folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from helpers import assert_ignores, sample, tiny_config
from scarf_detr import InputError, Predictor
from scarf_detr.checkpoint import Checkpoint, restore
from scarf_detr.data.demo_scenes import draw_scene, write_scenes
from scarf_detr.engine.optimizer import build_optimizer
from scarf_detr.modeling.hub.families import Detr

from .hosts import CLASSES, HOSTS, save_host, scarf

STORED = Path(__file__).parents[1] / "fixtures/hosts"
SQUARE = (96, 96)


@pytest.fixture(scope="module", params=HOSTS)
def folder(request, tmp_path_factory):
    return save_host(request.param, tmp_path_factory.mktemp(request.param, numbered=False))


@torch.no_grad()
def test_before_training_one_image_gives_what_the_hosts_processor_and_model_give(folder):
    host = hf.AutoModelForObjectDetection.from_pretrained(folder).eval()
    processor = hf.AutoImageProcessor.from_pretrained(folder)
    image = draw_scene(np.random.default_rng(0))[0]
    outputs = host(**processor(images=image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0, [image.shape[:2]])
    best = expected["scores"].argsort(descending=True)[:5]

    predictor = Predictor(folder, ["TEST.NMS_IOU", 0], threshold=0)
    with torch.profiler.profile() as profile:
        found = predictor(visible=image[..., ::-1])[:5]
    assert predictor.classes == CLASSES
    assert found.pred_classes.tolist() == expected["labels"][best].tolist()
    assert_close(found.scores, expected["scores"][best], rtol=0, atol=1e-4)
    inside = expected["boxes"][best].clamp(min=0).minimum(torch.tensor(image.shape[1::-1] * 2))
    assert_close(found.pred_boxes.tensor, inside, rtol=0, atol=0.02)
    has_our_op = "scarf_detr::ms_deform_attn" in {event.name for event in profile.events()}
    assert has_our_op == (folder.name not in ("detr", "rt_detr_v2"))


@pytest.mark.parametrize("neck", ["ScarfNeck", "PlainNeck"])
@torch.no_grad()
def test_a_new_neck_hands_on_a_lone_cameras_maps(neck, tmp_path):
    settings = ["MODEL.NECK.NAME", neck, "INPUT.SINGLE_MODALITY", "infrared"]
    model = scarf(save_host("rt_detr", tmp_path), *settings)[0].eval()
    maps, _ = model.encode([sample()["images"]["infrared"]])
    assert_close(model.fuse(None, maps), maps)


def test_classes_carry_over_by_name_and_every_mode_reaches_every_weight(folder):
    source = scarf(folder)[0].detector.state_dict()
    names, class_map = ["People", "van", "drone"], [["van", "car"]]
    options = ["MODEL.DETECTOR.CLASS_NAMES", names, "MODEL.DETECTOR.CLASS_MAP", class_map]
    model = scarf(folder, *options)[0].train()
    rows = model.detector.class_rows()
    assert rows
    for name in rows:
        assert torch.equal(model.detector.state_dict()[name][:2], source[name][[1, 3]])
    mixed = [sample(0, (128, 128)), sample(1, (100, 120), split=True)]
    for batch in [mixed, [sample(0, SQUARE, objects=0)] * 2]:
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            (loss,) = model(batch).values()
        loss.backward()
        assert loss.isfinite()
        assert loss.dtype == torch.float32
        assert [n for n, w in model.named_parameters() if w.requires_grad and w.grad is None] == []


@pytest.mark.parametrize("name", ["rt_detr", "rt_detr_v2", "d_fine", "deimv2"])
def test_the_last_layers_loss_has_the_real_queries_and_no_others(name, tmp_path):
    model = scarf(save_host(name, tmp_path))[0].train()
    given, loss = {}, model.detector.host.loss_function

    def watched(logits, labels, device, pred_boxes, config, outputs_class, outputs_coord, **rest):
        given["logits"] = logits = logits.detach().requires_grad_()
        return loss(
            logits, labels, device, pred_boxes, config, outputs_class, outputs_coord, **rest
        )

    model.detector._host_loss = watched
    model([sample(0, SQUARE)])["loss_host"].backward()
    taught = given["logits"].grad[0].any(-1).tolist()
    assert taught == [False] * (len(taught) - 10) + [True] * 10


def test_a_host_learns_nothing_in_an_ignore_region_but_its_objects(folder):
    assert_ignores(scarf(folder)[0].train(), (128, 128))


@pytest.mark.parametrize("name", ["detr", "deimv2", "rf_detr"])
def test_a_host_is_tuned_by_its_name_and_then_opens_without_it(name, scenes, cli, tmp_path):
    host, run = save_host(name, tmp_path / "host"), tmp_path / "run"
    settings = ["SOLVER.MAX_ITER", 2, "SOLVER.IMS_PER_BATCH", 2, "DATALOADER.NUM_WORKERS", 0]
    settings += ["INPUT.MIN_SIZE_TRAIN", [96]] * (name == "detr")
    settings += ["MODEL.HUB.PIXELS", [[9.0] * 3, [70.0] * 3], "MODEL.HUB.REVISION", "v2"]
    printed = cli("train", "--weights", host, "--data", scenes, *settings, "OUTPUT_DIR", run)
    assert printed.count("person from Person, car from car") == 1
    stored = Checkpoint.read(run / "model_final.pth").settings
    assert (stored["MODEL.HUB.PIXELS"][0], stored["MODEL.HUB.REVISION"]) == ([9] * 3, "v2")
    shutil.rmtree(host)
    cli("evaluate", "--weights", run / "model_final.pth", "--data", scenes, "--output", tmp_path)
    first, second = (json.loads((x / "results_both.json").read_text()) for x in (run, tmp_path))
    assert first
    assert first == second


def test_a_processors_own_statistics_hold_and_gaps_in_the_classes_are_dropped(tmp_path):
    save_host("rt_detr", tmp_path, id2label=dict(enumerate(["N/A", "person", "N/A", "car"])))
    own = {"do_normalize": True, "image_mean": [0.2] * 3, "image_std": [0.4] * 3}
    hf.RTDetrImageProcessor(size={"height": 64, "width": 128}, **own).save_pretrained(tmp_path)
    backend = Predictor(tmp_path).backend
    assert (backend.classes, backend.fixed_size) == (["person", "car"], (64, 128))
    assert backend.model.pixel_mean.unique().item() == 51
    assert backend.model.pixel_std.unique().item() == 102


def test_a_vits_layers_learn_more_slowly_the_deeper_they_lie(tmp_path):
    model, cfg = scarf(save_host("rf_detr", tmp_path))
    groups = build_optimizer(cfg, model).param_groups
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    for part, factor in {"embeddings": 0.8**4, "layer.0": 0.8**3, "layer.2": 0.8}.items():
        (own,) = {rates[x] for name, x in model.backbone.named_parameters() if part in name}
        assert own == pytest.approx(1.5e-4 * 0.7**2 * factor)


def test_what_cannot_be_a_host_is_refused(tmp_path, monkeypatch):
    hf.ResNetConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="Choose from: detr, deformable_detr"):
        Predictor(tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    for mistyped in (f"{tmp_path.name}/model", "nowhere/model.pth"):
        with pytest.raises(InputError, match="no such weights file"):
            Predictor(mistyped)
    save_host("rf_detr", tmp_path)
    with pytest.raises(InputError, match="only square images, and not 128x96"):
        scarf(tmp_path)[0].eval()([sample(0, (96, 128))])
    with pytest.raises(InputError, match=r"Set INPUT\.FIXED_SIZE"):
        Predictor(tmp_path, ["INPUT.MIN_SIZE_TEST", 64])
    settings = ["MODEL.WEIGHTS", str(tmp_path)]
    with pytest.raises(InputError, match="the config is for another model"):
        restore(tiny_config(*settings))
    (tmp_path / "preprocessor_config.json").write_text("{")
    with pytest.raises(InputError, match=r"preprocessor_config\.json"):
        Predictor(tmp_path)


@pytest.mark.parametrize("part", ["backbone", "body", "projection"])
def test_a_part_that_the_library_has_moved_is_named(part, tmp_path, monkeypatch):
    monkeypatch.setattr(Detr, part, "elsewhere")
    with pytest.raises(InputError, match=r"In transformers .* has no .*elsewhere.* pip install"):
        scarf(save_host("detr", tmp_path))


@pytest.mark.parametrize("name", [*(name for name in HOSTS if name != "two_stage"), "road-r50"])
def test_stored_models_give_the_detections_that_they_gave(name, needs_road):
    """The files were written once, under the oldest release of the library. They never change."""
    needs_road(name == "road-r50")
    visible, infrared = draw_scene(np.random.default_rng(0))[:2]
    weights = name if name == "road-r50" else STORED / f"{name}.pth"
    overrides = ["INPUT.MIN_SIZE_TEST", 288] * (name == "road-r50")
    found = Predictor(weights, overrides, threshold=0, warm_up=False)(visible, infrared)[:3]
    expected = json.loads((STORED / "detections.json").read_text())[name]
    assert found.pred_classes.tolist() == expected["classes"]
    assert_close(found.scores, torch.tensor(expected["scores"]), rtol=0, atol=1e-3)
    assert_close(found.pred_boxes.tensor, torch.tensor(expected["boxes"]), rtol=0, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rt_detr_v2", "d_fine", "deimv2", "lw_detr", "rf_detr"])
def test_a_tiny_host_learns_the_demos_scenes(name, cli, tmp_path):
    data = write_scenes(tmp_path / "scenes", {"train": 400, "test": 50})
    has_a_vit = name.endswith("detr")  # which learns slowly from scratch
    own = {} if has_a_vit else {"freeze_backbone_batch_norms": False, "num_denoising": 10}
    host = save_host(name, tmp_path / "host", noise=0, num_queries=20, **own)
    settings = ["SOLVER.MAX_ITER", 1800 if has_a_vit else 1000, "SOLVER.BASE_LR", 0.003]
    settings += ["SOLVER.BACKBONE_MULTIPLIER", 1, "SOLVER.LAYER_DECAY", 1]
    settings += ["INPUT.AUGMENTATION", "resize", "OUTPUT_DIR", tmp_path]
    cli("train", "--weights", host, "--data", data, *settings, "DATALOADER.NUM_WORKERS", 0)
    assert json.loads((tmp_path / "modality_benchmark.json").read_text())["both"]["AP50"] >= 70
