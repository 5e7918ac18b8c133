import json
import random

import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, BoxMode, Instances
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from manifests.builders import OBJECTS, coco, data_set, register, write
from scarf_detr import InputError
from scarf_detr.evaluation import Benchmark, ModalityEvaluator, format_scores
from scarf_detr.evaluation.coco import AveragePrecision
from scarf_detr.evaluation.matching import Truth
from scarf_detr.evaluation.miss_rate import MissRate
from scarf_detr.evaluation.mixes import draw_mix

CAMERAS = ("visible", "infrared")


def test_all_six_settings_equal_pycocotools(tmp_path, cli):
    rng = random.Random(0)

    def box():
        return [rng.uniform(0, 30), rng.uniform(0, 10), rng.uniform(8, 30), rng.uniform(8, 20)]

    objects = {
        f"{i:02}": [(rng.choice(["person", "car"]), *box()) for _ in range(i % 4)]
        for i in range(23)
    }
    manifest, labels = data_set(tmp_path, objects=objects), coco(objects) | {"info": {}}
    for item in labels["annotations"]:
        item |= {"iscrowd": int(rng.random() < 0.1), "area": item["bbox"][2] * item["bbox"][3]}
    write(tmp_path / "labels.json", json.dumps(labels))
    results = {}
    for mode, noise in [("both", 1), ("visible", 2), ("infrared", 3)]:
        results[mode] = [
            {"image_id": a["image_id"], "category_id": a["category_id"], "score": rng.random()}
            | {"bbox": [x + rng.uniform(-noise, noise) for x in a["bbox"]]}
            for a in labels["annotations"] * 2
        ]
        write(tmp_path / f"{mode}.json", json.dumps(results[mode]))

    files = [f"{mode}={tmp_path / mode}.json" for mode in results]
    table = cli(
        "evaluate",
        "--data",
        manifest,
        "--split",
        "train",
        "--output",
        tmp_path / "out",
        "--results",
        *files,
    )
    scores, mixes = (
        json.loads((tmp_path / f"out/modality_{x}.json").read_text())
        for x in ("benchmark", "mixes")
    )
    assert list(scores) == ["both", "visible", "infrared", "mix30", "mix50", "mix70"]
    for name, visible in [("mix30", 7), ("mix50", 12), ("mix70", 16)]:
        assert [len(mixes[name][camera]) for camera in CAMERAS] == [visible, 23 - visible]
        results[name] = [
            r for m in CAMERAS for r in results[m] if f"{r['image_id'] - 1:02}" in mixes[name][m]
        ]
    truth = COCO(tmp_path / "labels.json")
    for name, ours in scores.items():
        scorer = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results[name]))), "bbox")
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
        expected = [*scorer.stats[:3], scorer.eval["precision"][:, :, 1, 0, -1].mean()]
        assert [ours[m] / 100 for m in ("AP", "AP50", "AP75", "AP-car")] == pytest.approx(
            expected, abs=1e-12
        )
        assert f"{ours['AP50']:.1f}" in table


@pytest.mark.parametrize("seed", range(6))
def test_ties_crowds_the_cap_and_repeated_images_equal_pycocotools(seed, monkeypatch):
    """Boxes on a coarse grid tie in overlap; so, on even seeds, do scores."""
    monkeypatch.setattr("scarf_detr.evaluation.matching._PAIRS_AT_ONCE", 50)
    rng = np.random.default_rng(seed)

    def rows(count, fifth):
        corners, sides = rng.integers(0, 3, (count, 2)), rng.integers(3, 6, (count, 2))
        return np.column_stack([corners, sides, fifth, rng.integers(0, 2, count)]).astype(float)

    truth = [rows(n, rng.random(n) < 0.2) for n in rng.integers(0, 9, 8)]
    found = [rows(n, rng.random(n).round(16 if seed % 2 else 1)) for n in [0, 260, *range(3, 9)]]
    copies = rng.integers(0, 3, 8) if seed % 2 else np.ones(8, int)

    def as_coco(images, fifth):
        drawn = [image for image, n in zip(images, copies, strict=True) for _ in range(n)]
        boxes = [(i, row) for i, image in enumerate(drawn) for row in image.tolist()]
        labels = COCO()
        labels.dataset["images"] = [{"id": i} for i in range(len(drawn))]
        labels.dataset["categories"] = [{"id": i} for i in range(3)]
        labels.dataset["annotations"] = [
            {
                "id": n,
                "image_id": i,
                "category_id": int(r[5]),
                "bbox": r[:4],
                "area": 1,
                fifth: r[4],
            }
            for n, (i, r) in enumerate(boxes, start=1)
        ]
        labels.createIndex()
        return labels

    scorer = COCOeval(as_coco(truth, "iscrowd"), as_coco(found, "score"), "bbox")
    scorer.evaluate(), scorer.accumulate()
    records = [
        {
            "annotations": [
                {"bbox": r[:4], "bbox_mode": BoxMode.XYWH_ABS, "iscrowd": r[4], "category_id": r[5]}
                for r in image.tolist()
            ]
        }
        for image in truth
    ]
    ours = AveragePrecision(Truth.of(records, "abc"), {"any": found})(["any"] * 8).curves(0, copies)
    np.testing.assert_allclose(ours, scorer.eval["precision"][..., 0, -1], rtol=0, atol=1e-12)


def test_a_mix_depends_only_on_the_seed_and_the_keys():
    def visible(keys, share=50, seed=0):
        mix = draw_mix(dict.fromkeys(keys, CAMERAS), CAMERAS, share, seed)
        return {key for key in mix if mix[key] == "visible"}

    keys = list("abcdefghij")
    assert visible(keys) == visible(reversed(keys)) != visible(keys, seed=1)
    assert visible(keys, 30) < visible(keys, 50) < visible(keys, 70)
    assert visible(keys) == set("dfghj")  # published scores depend on this staying as it is
    partial = dict.fromkeys(keys, CAMERAS) | {"a": ["visible"], "b": ["infrared"]}
    mix = draw_mix(partial, CAMERAS, 30, 0)
    assert (mix["a"], mix["b"], list(mix.values()).count("visible")) == ("visible", "infrared", 3)


def perfect(record, relabel=lambda label: label):
    boxes = torch.tensor([item["bbox"] for item in record["annotations"]]).view(-1, 4)
    found = Instances(
        (32, 64),
        pred_boxes=Boxes(torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)),
        scores=torch.ones(len(boxes)),
        pred_classes=torch.tensor(
            [relabel(item["category_id"]) for item in record["annotations"]]
        ).long(),
    )
    return {"modes": dict.fromkeys(["both", *record["files"]], found)}


def test_classes_are_matched_by_name(tmp_path):
    name = register(data_set(tmp_path))
    evaluator = ModalityEvaluator(name, model_classes=["bus", "car", "person"])
    records = evaluator.benchmark.records
    evaluator.process(records, [perfect(record, lambda label: 2 - label) for record in records])
    assert [scores["AP"] for scores in evaluator.evaluate().values()] == pytest.approx([100] * 6)
    with pytest.raises(InputError, match="classes that the model lacks: person"):
        ModalityEvaluator(name, model_classes=["rider", "car"])


@pytest.mark.parametrize("classes", [["bus", "car", "People"], ["People", "car", "person"]])
def test_a_synonym_counts_only_if_the_model_lacks_the_name_itself(classes, tmp_path):
    evaluator = ModalityEvaluator(register(data_set(tmp_path)), model_classes=classes)
    found = Instances((9, 9), pred_boxes=Boxes(torch.ones(3, 4)), pred_classes=torch.arange(3))
    found.scores = torch.tensor([0.75, 0.5, 0.25])
    assert evaluator.rows(found)[:, 4:].tolist() == [[0.5, 1], [0.25, 0]]


def test_incomplete_sets_subsets_and_edited_labels(tmp_path):
    name = register(data_set(tmp_path, "voc", incomplete=True, subsets={"[red]night": ["*3"]}))
    (tmp_path / "visible/010003.png").unlink()
    evaluator = ModalityEvaluator(name, tmp_path / "out")
    records = evaluator.benchmark.records
    evaluator.process(records, outputs := [perfect(record) for record in records])
    scores = evaluator.evaluate()
    assert [
        scores[setting]["AP"] for setting in ("both", "visible", "mix70", "[red]night/infrared")
    ] == pytest.approx([100] * 4)
    assert scores["[red]night/visible"] == {}
    assert "[red]night: infrared only" in format_scores(scores)
    assert (
        json.loads((tmp_path / "out/modality_benchmark.json").read_text())["[red]night/both"][
            "AP-person"
        ]
        is None
    )

    path = tmp_path / "labels/010001.xml"
    write(path, path.read_text().replace("<xmin>4<", "<xmin>12<"))
    evaluator = ModalityEvaluator(name, tmp_path / "out")
    evaluator.process(records, outputs)
    assert evaluator.evaluate()["both"]["AP-person"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 9}, "image_id 9"),
        ({"category_id": 0}, "category_id 0"),
        ({"bbox": [1, 2]}, "malformed"),
        ({"score": "nan"}, "impossible"),
    ],
)
def test_results_that_do_not_fit_the_labels_are_refused(change, message, tmp_path, refusal):
    result = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2], "score": 0.5} | change
    path = write(tmp_path / "r.json", json.dumps([result]))
    arguments = [
        "--data",
        data_set(tmp_path),
        "--split",
        "train",
        "--output",
        tmp_path,
        "--results",
        f"both={path}",
    ]
    assert message in refusal("evaluate", *arguments)


def test_only_the_settings_that_the_given_modes_allow_are_scored(tmp_path):
    benchmark = Benchmark(register(data_set(tmp_path, objects=OBJECTS, miss_rate=True)))
    scores = benchmark.score({"infrared": {}})
    assert list(scores) == ["infrared"]
    assert (scores["infrared"]["AP"], "MR" in scores["infrared"]) == (0, True)


def test_miss_rate_worked_by_hand():
    def person(x, height=60, **flags):
        return {"bbox": [x, 100, 20, height], "bbox_mode": 1, "category_id": 0, **flags}

    excused = [person(200, 54), person(250, occlusion=2), person(2), person(300, iscrowd=1)]
    counted = [person(x, occlusion=1) for x in (20, 50, 80, 110)]
    records = [
        {"height": 512, "width": 640, "annotations": a} for a in [counted + excused, *[[]] * 19]
    ]
    # By falling score: the excused, a hit, a false alarm, a hit, five false alarms, a hit.
    order = [*excused, counted[0], person(400), counted[1], *[person(500)] * 5, counted[2]]
    found = [
        np.array([[*item["bbox"], -rank, 0] for rank, item in enumerate(order)]),
        *[np.empty((0, 6))] * 19,
    ]
    # One false alarm in 20 images is allowed from the fourth rate on, and six from the seventh.
    expected = 100 * (0.75 * 0.5 * 0.25) ** (1 / 3)
    assert MissRate(records, Truth.of(records, "a"), {"both": found})(
        ["both"] * 20
    ) == pytest.approx({"MR": expected})
