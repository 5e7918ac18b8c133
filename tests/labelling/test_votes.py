"""Worked out by hand."""

import cv2
import numpy as np
import pytest

from scarf_detr.labelling import LabelledSet, Teacher
from scarf_detr.labelling.moments import Moment, MomentPicker
from scarf_detr.labelling.votes import Look, as_votes, fuse, verdicts, with_neighbours
from scarf_runtime.backend import Backend
from scarf_runtime.boxes import Boxes
from scarf_runtime.output_directory import OutputDirectory
from scarf_runtime.result import View
from scarf_runtime.rig import Rig
from scarf_runtime.sources import Frame
from scarf_runtime.thresholds import Thresholds


def found(*rows):
    """Each row is a square's left edge, its score, and perhaps its class. The side is 0.1."""
    boxes = np.array([[x, 0, x + 0.1, 0.1] for x, *_ in rows]).reshape(-1, 4)
    classes = np.array([row[2] if len(row) > 2 else 0 for row in rows], int)
    return Boxes(boxes, np.array([row[1] for row in rows], float), classes)


def lefts_and_scores(boxes):
    return pytest.approx(np.column_stack([boxes.boxes[:, 0], boxes.scores]).flatten().tolist())


def test_a_vote_is_a_half_at_its_classs_threshold():
    votes = as_votes(found((0, 0.9), (0.01, 0.85), (0.3, 0.4), (0.6, 0.2, 1)), np.array([0.8, 0.2]))
    assert lefts_and_scores(votes) == [0, 0.75, 0.3, 0.25, 0.6, 0.5]


def test_looks_vote_by_their_weight_and_only_on_what_they_see():
    left = np.array([[[255], [0]]], "u1")
    pair, alone = found((0, 1), (0.7, 0.9)), found((0.015, 1), (0.3, 0.75), (0, 0.6, 1))
    fused = fuse([Look(pair, 2), Look(alone, 1, left)])
    assert lefts_and_scores(fused) == [0.005, 1, 0.7, 0.9, 0.3, 0.25, 0, 0.2]
    labels, regions = verdicts(fused)
    assert (len(labels.scores), len(regions.scores)) == (2, 2)
    assert not len(verdicts(fuse([Look(found(), 1)] * 2))[0].scores)


def test_a_track_confirms_a_faint_box_doubts_a_flicker_and_marks_a_gap():
    before, after = found((0, 0.9), (0.6, 1)), found((0.04, 0.9), (0.64, 1))
    labels, regions = verdicts(with_neighbours(found((0.02, 0.3), (0.3, 0.5)), before, after))
    assert lefts_and_scores(labels) == [0.02, 0.6]
    assert regions.boxes[:, 0] == pytest.approx([0.62, 0.3])


def test_a_stray_box_in_a_crowd_is_not_confirmed_by_its_neighbours_track():
    around = found((0, 1))
    labels, regions = verdicts(with_neighbours(found((0, 0.9), (0.05, 0.25)), around, around))
    assert lefts_and_scores(labels) == [0, 0.95]
    assert lefts_and_scores(regions) == [0.05, 0.125]


class SpotFinder(Backend):
    """Finds the bright pixels of the visible image, a little less surely in a pair."""

    classes, thresholds, fixed_size = ("spot",), Thresholds(default=0.5), (10, 20)

    def prepare(self, view):
        return view.images, view.size

    def detect(self, batch):
        def spot(images):
            x, y, w, h = cv2.boundingRect(images["visible"])
            box = np.array([[x, y, x + w, y + h]]) / (20, 10, 20, 10)
            return Boxes(box, np.array([1.1 - 0.2 * len(images)]), np.array([0]))

        return [spot(images) if "visible" in images else found() for images in batch]


def test_a_teacher_mirrors_its_boxes_back_and_asks_each_camera_too():
    images = dict(zip(("visible", "infrared"), np.zeros((2, 10, 20, 1), "u1"), strict=True))
    images["visible"][2:6, 3:8] = 255
    moment = Moment(View(images, (10, 20), Rig(), Frame("a", 0, {}, {})))
    labels, regions = Teacher(SpotFinder(), np.array([True]))(moment)
    assert labels.boxes.tolist() == [pytest.approx([0.15, 0.2, 0.4, 0.6])]
    assert (labels.scores.tolist(), len(regions.scores)) == (pytest.approx([(1.4 + 0.9) / 4]), 0)
    assert not len(Teacher(SpotFinder(), np.array([False]))(moment)[0].scores)


def views(places, fps=10):
    """Of a small object in a noisy scene whose light rises."""
    rng = np.random.default_rng(0)
    for index, place in enumerate(places):
        image = rng.integers(60, 80, (192, 256, 1), "u1") + index
        image[100:108, place : place + 4] = 200
        frame = Frame(str(index), index / fps, {}, {})
        yield View({"infrared": image}, (192, 256), Rig(), frame)


def test_frames_are_passed_over_unless_something_new_is_in_them():
    picker = MomentPicker(None)
    assert [x.view.frame.key for x in picker.pick(views([0, 0, 40, 0, 80, 40]))] == ["0", "2", "4"]
    assert picker.skipped == {"nearly the same as another": 3}


def test_a_videos_moments_are_spaced_and_come_with_their_neighbours():
    moments = MomentPicker(0.5).pick(views(range(0, 110, 10)))
    keys = [[x and x.frame.key for x in moment] for moment in moments]
    assert keys == [["0", None, "2"], ["5", "3", "7"], ["10", "8", None]]


def test_a_preview_blends_the_cameras_only_where_both_see(tmp_path):
    covered = np.zeros((32, 64, 1), "u1")
    covered[:, :32] = 255
    images = {"visible": np.full((32, 64, 3), 200, "u1"), "infrared": covered & 100}
    view = View(images, (32, 64), Rig(), Frame("a", 0, images, {}), {"infrared": covered})
    options = {
        "teacher_name": "a",
        "cameras": list(images),
        "classes": ["car"],
        "listed_classes": [],
    }
    LabelledSet(OutputDirectory(tmp_path), {}, **options).add(view, found(), found())
    preview = cv2.imread(tmp_path / "images/default/a.jpg")
    assert preview[16, [8, 56]] == pytest.approx(np.array([[150] * 3, [200] * 3]), abs=2)
