"""Scores equal pycocotools' on every input, and no result file is misread in silence."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from manifests.builders import CLASSES, coco, data_set, register, write
from scarf_detr import InputError
from scarf_detr.evaluation import Benchmark, ModalityEvaluator, read_results


def scores_of(results, manifest, **options):
    benchmark = Benchmark(register(manifest), **options)
    path = write(manifest.with_name("r.json"), json.dumps(results))
    return benchmark.score({"both": read_results(path, benchmark)})["both"]


@pytest.mark.parametrize("seed", range(25))
def test_with_ties_crowds_empty_boxes_and_boxes_past_the_edge(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def box():  # on a coarse grid, so that overlaps tie too
        return (4 * rng.integers([-1, -1, 0, 1], [15, 7, 8, 6])).tolist()

    objects = {
        f"{n}": [(CLASSES[rng.integers(2)], *box()) for _ in range(rng.integers(n < 2, 6))]
        for n in range(12)
    }
    manifest, labels = data_set(tmp_path, objects=objects), coco(objects) | {"info": {}}
    ids = [f"id{n}" if seed % 2 else n for n in rng.permutation(200)[:13].tolist()]
    for image in labels["images"]:
        image["id"] = ids[image["id"]]
    for item in labels["annotations"]:
        item |= {"iscrowd": int(rng.random() < 0.15), "area": item["bbox"][2] * item["bbox"][3]}
        item["area"] = (item["area"], 32**2, 96**2, 2000, 20000)[rng.integers(5)]  # as of a mask
        item["image_id"] = ids[item["image_id"]]
    write(tmp_path / "labels.json", json.dumps(labels))
    results = [
        item | {"score": rng.integers(1, 4) / 4, "bbox": box() if n % 4 == 3 else item["bbox"]}
        for n, item in enumerate(labels["annotations"] * 3 + labels["annotations"][:1] * 150)
    ]
    for item in results:
        item["bbox"] = (item["bbox"] + rng.integers(0, 2, 4) * (rng.random() < 0.5)).tolist()
    for item in results[::7]:  # of another size
        item["bbox"][2:] = [side * int(rng.integers(1, 9)) for side in item["bbox"][2:]]
    results = [results[n] for n in rng.permutation(len(results))]

    ours, truth = scores_of(results, manifest), COCO(tmp_path / "labels.json")
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    names = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR", "ARs", "ARm", "ARl"]
    actual = np.nan_to_num([ours[name] / 100 for name in names], nan=-1)
    assert actual == pytest.approx(scorer.stats, abs=1e-12)


def perfect(objects):
    return [item | {"score": 0.9} for item in coco(objects)["annotations"]]


def test_cocos_cap_is_said_when_it_bites_and_can_be_raised(tmp_path, cli):
    objects = {"a": [("car", 3 * (n % 20), 2 * (n // 20), 2, 2) for n in range(300)]}
    path = write(tmp_path / "r.json", json.dumps(perfect(objects)))
    command = ["evaluate", "--data", data_set(tmp_path, objects=objects), "--split", "train"]
    command += ["--output", tmp_path / "out", "--results", f"both={path}"]
    capped, raised = cli(*command), cli(*command, "TEST.SCORED_DETECTIONS", 300)
    assert " 33.7 " in capped
    assert "a has 300 objects of one class, but AP counts only 100" in capped
    assert " 100.0 " in raised
    assert "counts only" not in raised


# Their numbers are also ids in the labels, but of other images.
OBJECTS = {f"{(n + 3) % 8 + 1:03}": [(CLASSES[n % 2], 10 + 5 * n, 12, 8, 10)] for n in range(8)}


@pytest.mark.parametrize("kind", ["coco", "yolo"])
@pytest.mark.parametrize("form", ["today's", "older", "oldest", "floats"])
def test_ultralytics_files_and_ids_as_floats(form, kind, tmp_path):
    results = perfect(OBJECTS)
    for item, key in zip(results, OBJECTS, strict=True):
        if form == "floats":
            item["image_id"] = float(item["image_id"]) if kind == "coco" else key
            item["category_id"] -= float(kind == "yolo")
        else:
            item |= {"image_id": int(key)} | (
                {"file_name": f"{key}.png"} if form == "today's" else {}
            )
            item["category_id"] -= form == "oldest"
    manifest = data_set(tmp_path, kind, OBJECTS)
    if kind == "coco" and form in ("older", "oldest"):  # their stems are the labels' ids too
        with pytest.raises(InputError, match=r"ambiguous ids.*may be `--image-ids stems"):
            scores_of(results, manifest)
    else:
        assert scores_of(results, manifest)["AP"] == 100


@pytest.mark.parametrize(
    ("image_ids", "category_ids", "expected_ap"),
    [("stems", "from-1", 100), ("labels", "from-1", 0), ("stems", "from-0", 0)],
)
def test_id_options_decide_even_if_another_scheme_scores_better(
    image_ids, category_ids, expected_ap, tmp_path, cli
):
    objects = {key: [("person", *items[0][1:])] for key, items in OBJECTS.items()}
    results = [x | {"image_id": int(key)} for x, key in zip(perfect(objects), objects, strict=True)]
    path = write(tmp_path / "r.json", json.dumps(results))
    command = ["evaluate", "--data", data_set(tmp_path, objects=objects), "--split", "train"]
    command += ["--image-ids", image_ids, "--category-ids", category_ids]
    cli(*command, "--output", tmp_path / "out", "--results", f"both={path}")
    scores = json.loads((tmp_path / "out/modality_benchmark.json").read_text())
    assert scores["both"]["AP"] == expected_ap


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, w, h: [x / 64, y / 32, w / 64, h / 32], "shares of the image"),
        (lambda x, y, w, h: [x, y, x + w, y + h], "corners"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "centres"),
        (lambda *box: [2 * x for x in box], "twice the size"),
    ],
)
def test_boxes_in_another_form_are_named(change, message, tmp_path):
    results = [item | {"bbox": change(*item["bbox"])} for item in perfect(OBJECTS)]
    with pytest.raises(InputError, match=f"r.json: its boxes are .*{message}"):
        scores_of(results, data_set(tmp_path, objects=OBJECTS))


def test_results_for_half_of_the_images_are_named(tmp_path, caplog):
    scores_of(perfect(OBJECTS), manifest := data_set(tmp_path, objects=OBJECTS))
    assert not caplog.messages
    scores_of(perfect(OBJECTS)[:4], manifest)
    assert "no results for 4 of the 8 images" in caplog.text


def test_a_models_classes_match_in_any_case(tmp_path):
    evaluator = ModalityEvaluator(
        register(data_set(tmp_path)), model_classes=["CAR", "x", "Person"]
    )
    assert evaluator._labels.tolist() == [1, -1, 0]
