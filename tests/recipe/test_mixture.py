"""Training on several data sets: sampling weights, and classes that a set does not label."""

import numpy as np
import pytest
import torch

from helpers import sample, tiny_config, tiny_model
from manifests.builders import data_set, register
from scarf_detr import InputError
from scarf_detr.data.mixture import DATASET_INDEX, DatasetMixture, compute_image_weights
from scarf_detr.data.sampler import StepSampler
from scarf_detr.engine.datasets import load_training_set


def make_record(class_indices, dataset_index=0):
    annotations = [{"category_id": index} for index in class_indices]
    return {"annotations": annotations, DATASET_INDEX: dataset_index}


def test_image_weights_follow_the_rarest_class():
    records = [make_record(indices) for indices in ([0], [0, 0], [0], [0, 1], [])]
    assert compute_image_weights(records, 0.5).tolist() == [1, 1, 1, 2, 1]
    assert compute_image_weights(records, 0).tolist() == [1] * 5


@pytest.mark.parametrize(("progress", "expected"), [(0, 0.1), (0.5, 0.3), (1, 0.5)])
def test_mixture_interpolates_weights_and_keeps_companions_in_one_set(progress, expected):
    records = [make_record([0], int(index >= 98)) for index in range(100)]
    mixture = DatasetMixture(records, weights=[9, 1], final_weights=[1, 1])
    is_second_set = np.array([mixture.sample_records(i, progress, 4) for i in range(1000)]) >= 98
    assert is_second_set.mean() == pytest.approx(expected, abs=0.04)
    assert (is_second_set == is_second_set[:, :1]).all()


def test_sampler_with_a_mixture_resumes_exactly():
    mixture = DatasetMixture([make_record([index % 3]) for index in range(20)], class_balance=1)
    options = {"size": 20, "batch_size": 4, "seed": 3, "dropout_ratio": None, "mixture": mixture}
    unbroken = list(StepSampler(steps=range(6), companions=2, **options))
    assert list(StepSampler(steps=range(4, 6), companions=2, **options)) == unbroken[4:]


@pytest.fixture
def two_sets(tmp_path):
    """The names of a set of people and cars, and of one that labels cars only."""
    cars_only = data_set(tmp_path / "cars", classes=["car"], drop=["person"])
    return register(data_set(tmp_path / "all")), register(cars_only)


def test_additional_set_is_mapped_by_class_name(two_sets):
    records, classes = load_training_set(tiny_config("DATASETS.TRAIN", two_sets))
    assert classes == ["person", "car"]
    assert [record.get("unlabelled_classes") for record in records] == [None] * 3 + [[0]] * 3
    assert {x["category_id"] for record in records[3:] for x in record["annotations"]} == {1}


def test_additional_set_with_an_unknown_class_is_rejected(two_sets):
    with pytest.raises(InputError, match="has the classes person, which the first set"):
        load_training_set(tiny_config("DATASETS.TRAIN", two_sets[::-1]))


def test_weight_count_must_match_the_sets(two_sets):
    with pytest.raises(InputError, match=r"DATASETS\.WEIGHTS is \[1\], but DATASETS\.TRAIN has 2"):
        load_training_set(tiny_config("DATASETS.TRAIN", two_sets, "DATASETS.WEIGHTS", [1]))


@pytest.mark.parametrize("detector", ["DINO", "DDQ", "RealTimeDETR", "DenseDetector"])
def test_unlabelled_class_gets_no_gradient(detector):
    model = tiny_model(detector)

    def compute_class_gradients(batch):
        model.zero_grad()
        sum(model(batch).values()).backward()
        biases = [name for name in model.detector.class_rows() if name.endswith("bias")]
        gradients = [model.detector.get_parameter(name).grad for name in biases]
        return torch.stack(gradients).abs().sum(0)

    masked = sample(0, unlabelled_classes=[2])
    assert (compute_class_gradients([masked]) > 0).tolist() == [True, True, False]
    assert compute_class_gradients([masked, sample(1)]).min() > 0


def test_detector_without_class_masks_rejects_unlabelled_classes():
    with pytest.raises(InputError, match="CoDINO cannot train on data sets that label different"):
        tiny_model("CoDINO")([sample(0, unlabelled_classes=[2])])
