"""Precision, recall and the kinds of error at a threshold; and results in other forms."""

import json

import numpy as np
import pytest
from pycocotools import mask

from manifests.builders import data_set, register, write
from runtime.rigs import RELEASED, predict
from scarf_detr import InputError
from scarf_detr.evaluation import Benchmark, read_results
from scarf_detr.evaluation.errors import FALSE_ALARMS, error_scores, judge
from scarf_detr.evaluation.matching import Truth


def truth_of(*images):
    rows = [np.array([[*x, x[2] * x[3]] for x in image], float).reshape(-1, 7) for image in images]
    return Truth(rows, np.arange(len(images)), ["a", "b"])


def test_each_kind_by_hand():
    objects = [[x, 0, 10, 10, 0, 0] for x in (0, 20, 40, 60)] + [[0, 50, 99, 20, 1, 0]]
    found = [
        [0, 0, 10, 10, 0.9, 0],  # found
        [1, 0, 10, 10, 0.8, 0],  # a duplicate
        [20, 0, 10, 10, 0.8, 1],  # confused
        [46, 0, 10, 10, 0.8, 0],  # misplaced
        [80, 0, 10, 10, 0.5, 1],  # background
        [60, 0, 10, 10, 0.4, 0],  # below the threshold
        [5, 55, 10, 10, 0.9, 0],  # in a crowd
    ]
    judged = judge(truth_of(objects, []), [np.array(found), np.empty((0, 6))], np.full(9, 0.5), 100)
    assert error_scores({"x": judged}, ["x", "x"]) == {
        **{"precision": 20, "recall": 25, "F1": 200 / 9, "false_alarms": 2, "missed": 3},
        **dict.fromkeys(FALSE_ALARMS, 1),
    }
    assert judged.confusion.tolist() == [[1, 1, 2], [0, 0, 0], [2, 1, 0]]
    assert [x[:, 0].tolist() for x in judged.missed] == [[20, 40, 60], []]


@pytest.mark.parametrize("seed", range(10))
def test_the_counts_equal_plain_loops(seed):
    rng = np.random.default_rng(seed)

    def boxes(count, fifth):
        places = np.hstack([rng.uniform(0, 14, (count, 2)), rng.uniform(10, 16, (count, 2))])
        return np.column_stack([places, fifth(count), rng.integers(0, 2, count)])

    objects = [boxes(rng.integers(5), np.zeros) for _ in range(6)]
    found = [boxes(rng.integers(12), rng.random) for _ in range(6)]
    expected = dict.fromkeys(["found", "missed", *FALSE_ALARMS], 0)
    for truth, rows in zip(objects, found, strict=True):
        free = np.ones(len(truth), bool)
        for row in sorted(rows[rows[:, 4] >= 0.3].tolist(), key=lambda row: -row[4]):
            iou = np.ravel(mask.iou([row[:4]], truth[:, :4].copy(), [0] * len(truth)))
            same = truth[:, 5] == row[5]
            if (open_ := same & free & (iou >= 0.5)).any():
                free[(iou * open_).argmax()], kind = False, "found"
            else:
                tests = [same & (iou >= 0.5), iou >= 0.5, same & (iou >= 0.1), [True]]
                kind = next(k for k, x in zip(FALSE_ALARMS, tests, strict=True) if any(x))
            expected[kind] += 1
        expected["missed"] += free.sum()
    judged = judge(truth_of(*objects), found, np.full(9, 0.3), 100)
    assert {kind: counts.sum() for kind, counts in judged.counts.items()} == expected
    assert judged.confusion[:-1].sum() == sum(map(len, objects))
    assert judged.confusion[:, :-1].sum() == sum((x[:, 4] >= 0.3).sum() for x in found)


def test_predicts_output_scores_what_its_model_does(tmp_path, cli, refusal):
    weights, cameras = RELEASED / "run/model_final.pth", ["visible", "infrared"]
    folders = {camera: RELEASED / camera for camera in cameras}
    cli(*predict(tmp_path / "all", "--threshold", 0, "--no-pictures", weights=weights, **folders))
    cli(*predict(tmp_path / "some", "--no-pictures", weights=weights, visible=folders["visible"]))
    command = ["evaluate", "--data", RELEASED / "data.yaml", "--threshold", 0.2, "--output"]
    assert "At a score of 0.2" in cli(*command, tmp_path / "a", "--weights", weights)
    cli(*command, tmp_path / "b", "--results", f"both={tmp_path / 'all'}")
    first, second = (
        json.loads((tmp_path / x / "modality_benchmark.json").read_text()) for x in "ab"
    )
    assert first["both"] == pytest.approx(second["both"], abs=3)  # the file's boxes are rounded
    assert first["both"]["AP"] > 20

    file = tmp_path / "some/detections.json"
    assert "predict with --threshold 0" in cli(
        *command, tmp_path / "c", "--results", f"visible={file}"
    )
    assert "is not the mode both" in refusal(*command, tmp_path / "c", "--results", f"both={file}")
    write(file, file.read_text().replace('"box"', '"bbox"'))
    assert "Predict again" in refusal(*command, tmp_path / "c", "--results", f"visible={file}")


def test_ultralytics_text_files(tmp_path):
    benchmark = Benchmark(register(data_set(tmp_path, "yolo")))
    for path in tmp_path.glob("labels/*.txt"):
        write(tmp_path / "run/labels" / path.name, path.read_text().replace("\n", " 0.05\r\n"))
    assert benchmark.score({"both": read_results(tmp_path / "run", benchmark)})["both"]["AP"] == 100
    with pytest.raises(InputError, match=r"010001\.txt must have .* save_conf=True"):
        read_results(tmp_path / "labels", benchmark)
    with pytest.raises(InputError, match="results for no image"):
        read_results(tmp_path / "visible", benchmark)
