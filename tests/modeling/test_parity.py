"""MMDetection 3.3's own numbers for small seeded cases. `make parity` makes them again."""

from pathlib import Path

import pytest
import torch

from parity import cases, compare

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", cases.SMALL_CASES)
def test_detections_losses_and_gradients(name, tmp_path):
    case, reference = cases.CASES[name], compare.read_reference(name, FIXTURES)
    torch.save({"state_dict": cases.seeded_weights(reference["shapes"])}, tmp_path / "source.pth")
    model = compare.build(case, tmp_path / "source.pth")

    # Float32's rounding can change which boxes are sampled, and which side of a kink a value is on.
    exact_only = {"gradients", "losses"} if case.detector == "CoDINO" else {"gradients"}
    errors = compare.compare(model, case, reference)
    assert all(errors[kind] <= compare.TOLERANCE for kind in set(errors) - exact_only), errors
    with cases.in_float64():
        errors = compare.compare(model, case, reference)
    assert all(error <= compare.TOLERANCE for error in errors.values()), errors
