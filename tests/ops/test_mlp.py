"""relu_mlp against autograd. Small whole numbers make every sum exact, in any order."""

import pytest
import torch

import scarf_detr.ops  # noqa: F401

from .reference import by_autograd, draw_mlp

OP = torch.ops.scarf_detr


def check(*sizes, strided=False):
    case = draw_mlp(*sizes)
    given = [torch.stack([x, x], -1)[..., 0] for x in case] if strided else case
    actual = [OP.relu_mlp(*given[1:]), *OP.relu_mlp_backward(*given)]
    torch.testing.assert_close(actual, by_autograd(*case), rtol=0, atol=0)


@pytest.mark.parametrize("rows", [0, 1, 5, 33, 60, 61, 119, 120, 121, 487])
@pytest.mark.parametrize(("channels", "units"), [(128, 64), (384, 192)])
def test_any_number_of_rows(rows, channels, units):
    check(rows, channels, units)


@pytest.mark.parametrize("shift", [-1000, -30, 1000], ids=["none", "few", "all"])
def test_however_many_units_pass(shift):
    check(130, 128, 128, shift, strided=True)


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_any_number_of_threads(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check(1000, 128, 64)
    finally:
        torch.set_num_threads(before)


def test_a_nan_reaches_its_own_row_alone():
    _, x, *weights = draw_mlp(20, 128, 64)
    x[7, 3] = torch.nan
    assert OP.relu_mlp(x, *weights).isnan().sum(1).tolist() == [0] * 7 + [128] + [0] * 12


@pytest.mark.parametrize("sizes", [(4, 96, 64), (4, 128, 100)])
def test_sizes_that_it_cannot_take_are_refused(sizes):
    with pytest.raises(ValueError, match="divides"):
        OP.relu_mlp(*draw_mlp(*sizes)[1:])


def test_autograd_and_the_compiler_know_it():
    grad, *arguments = draw_mlp(40, 128, 64)
    expected = by_autograd(grad, *arguments)[1:]
    leaves = [x.requires_grad_() for x in arguments]
    actual = torch.autograd.grad(OP.relu_mlp(*leaves), leaves, grad)
    torch.testing.assert_close(list(actual), expected, rtol=0, atol=0)
    torch.library.opcheck(OP.relu_mlp.default, leaves)
