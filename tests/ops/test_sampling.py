"""The public operators, on every device here. Written for unittest, which needs no installing."""

import unittest
import warnings
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import torch

from scarf_detr import ops
from scarf_detr.ops import native, self_check

from .reference import FORMS, assert_agree, dense, draw_case, run, with_gradients

KERNELS = torch.ops.scarf_detr


def native_call(case):
    """The case as (the registered operator, its arguments)."""
    inputs = [x.detach().requires_grad_() for x in case.inputs]
    if case.form == "locations":
        levels = [torch.tensor(x, device=case.value.device) for x in (case.shapes, case.starts)]
        return KERNELS.ms_deform_attn.default, (*inputs, *levels)
    if case.references is None:
        return KERNELS.mada.default, tuple(inputs)
    sides = [side for shape in case.shapes for side in shape]
    return KERNELS.fused_deform_attn.default, (*inputs, case.references, case.ratios, sides)


class RightAnswers:
    """What the kernels and the twin must all do."""

    device = "cpu"

    def check(self, case):
        actual = with_gradients(run, case)
        assert [x.dtype for x in actual] == [x.dtype for x in (case.value, *case.inputs)]
        assert_agree(actual, case)

    def test_values_and_gradients_in_every_dtype(self):
        half, bfloat, single, double = torch.float16, torch.bfloat16, torch.float32, torch.float64
        types = [
            (single,),
            (double,),
            (bfloat,),
            (bfloat, single),
            (single,),
            (half,),
            (half, single),
        ]
        for seed in range(168):
            case = draw_case(seed).to(self.device, *types[seed % len(types)])
            if case.offsets.element_size() == 2:  # coarse numbers would lie on the grid's lines
                assert_agree([run(case)], case)
            else:
                self.check(case)

    def test_points_exactly_on_pixel_centres_and_borders(self):
        for seed in range(8):
            case = draw_case(seed, ("paired", "single")[seed % 2], sides=[1, 2, 4, 8])
            offsets = (case.offsets * 2).round() / 2
            for dtype in (torch.float32, torch.bfloat16, torch.float16):
                self.check(replace(case, offsets=offsets).to(self.device, dtype))
            case = draw_case(seed, "locations", sides=[1, 2, 4, 8])
            self.check(replace(case, offsets=(case.offsets * 16).round() / 16).to(self.device))

    def test_a_case_worked_by_hand(self):
        value = torch.tensor([[[1.0, 2.0]], [[10.0, 20.0]]]).view(1, 2, 1, 2, 1, 1)
        offsets = torch.zeros(1, 1, 2, 1, 2, 2, 1, 2)
        offsets[..., 0, 1, 0, 0] = 0.5  # to update the first map, look right in the second
        result = ops.mada(*(x.to(self.device) for x in (value, offsets, offsets[..., 1])))
        expected = [(1 + 15) / 2, (2 + 10) / 2, (1 + 10) / 2, (2 + 20) / 2]
        torch.testing.assert_close(result.flatten().cpu(), torch.tensor(expected))

    def test_inputs_that_are_strided_or_unaligned(self):
        for seed in range(len(FORMS)):
            case = draw_case(seed, channels=32).to(self.device)
            self.check(case.with_inputs(*(torch.stack([x, x], -1)[..., 1] for x in case.inputs)))
            shifted = (
                torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape) for x in case.inputs
            )
            self.check(case.with_inputs(*shifted))

    def test_few_queries_on_large_maps_and_many_on_small(self):
        for seed, form in enumerate(FORMS[:3]):
            self.check(
                draw_case(seed, form, sides=[31, 40], queries=3, channels=32).to(self.device)
            )
            self.check(draw_case(seed, form, queries=900, heads=3, channels=32).to(self.device))

    def test_far_and_infinite_offsets_read_nothing(self):
        for seed in range(12):
            case = draw_case(seed)
            for index, far in enumerate([1e9, -3e38, 2.0**31, -(2.0**31), torch.inf, -torch.inf]):
                case.offsets.view(-1)[index::13] = far
            self.check(case.to(self.device))

    def test_a_nan_reaches_its_own_row_and_no_other(self):
        for seed in range(12):
            for name in ("offsets", "scores"):
                case = draw_case(seed)
                getattr(case, name).view(-1)[seed % case.scores.numel()] = torch.nan
                expected = dense(case.to("cpu", torch.float64)).isnan()
                output, *_, grad_scores = with_gradients(run, case.to(self.device))
                assert expected.sum() == case.value.shape[-1]
                assert torch.equal(output.isnan().cpu(), expected), case
                assert grad_scores.isnan().any() or (case.form, name) == ("locations", "scores")

    def test_a_sample_outside_reads_zero_even_beside_a_nan(self):
        case = draw_case(0, "paired", channels=32)
        case = replace(case, value=case.value * torch.nan, offsets=case.offsets + 99)
        assert not run(case.to(self.device)).any()

    def test_extreme_logits(self):
        for seed, form in enumerate(FORMS[1:]):
            case = draw_case(seed, form, points=3)
            case.scores[..., 0] = -torch.inf
            case.scores = (case.scores * 8).round() * 4
            expected = [dense(case.to("cpu", torch.float64))]
            for shift in (0, 1000, -1000):
                shifted = replace(case, scores=case.scores + shift).to(self.device)
                assert_agree([run(shifted)], case, expected)

    def test_empty_inputs(self):
        for form, empty in [("paired", "batch"), ("locations", "batch"), ("boxes", "queries")]:
            case = draw_case(0, form, **{empty: 0}).to(self.device)
            output, grad_value, *_ = with_gradients(run, case)
            assert output.shape == dense(case.to("cpu", torch.float64)).shape
            assert grad_value.shape == case.value.shape
            assert not grad_value.any()

    def test_shapes_that_disagree_raise(self):
        for form in FORMS:
            case = draw_case(3, form, batch=2, heads=2, sides=[3, 5]).to(self.device)
            wrong = [
                replace(case, value=case.value[:1]),
                replace(case, value=case.value[..., :1, :]),
                replace(case, scores=case.scores[:1]),
                replace(case, offsets=torch.cat([case.offsets] * 2, -1)),
            ]
            if form != "locations" or self.device == "cpu":  # a GPU asserts, which ends the process
                wrong.append(replace(case, value=torch.cat([case.value] * 2, -3)))
                wrong.append(replace(case, value=case.value[..., 1:, :, :]))
            for bad in wrong:
                with self.assertRaises((ValueError, RuntimeError), msg=str(bad)):
                    run(bad)

    def test_references_may_not_ask_for_a_gradient(self):
        case = draw_case(0, "boxes").to(self.device)
        with self.assertRaisesRegex(ValueError, "Detach"):
            run(replace(case, references=case.references.requires_grad_()))

    def test_autocast_keeps_positions_in_float32(self):
        for seed in range(len(FORMS)):
            case = draw_case(seed).to(self.device, torch.bfloat16, torch.float32)
            with torch.autocast(self.device, torch.bfloat16):
                output = run(case)
            assert output.dtype == torch.bfloat16
            assert torch.equal(output, run(case))


class Registration:
    """What only the native operators must do."""

    def test_the_kernel_is_built(self):
        assert self.device in native.KERNEL_DEVICES

    def test_gradcheck(self):
        for seed in range(len(FORMS)):
            case = draw_case(seed, channels=3, queries=2, sides=[2, 3], points=2)
            operator, arguments = native_call(case.to(self.device, torch.float64))
            assert torch.autograd.gradcheck(operator, arguments, nondet_tol=1e-12, fast_mode=True)

    def test_opcheck(self):
        for form in ("locations", "boxes", "paired"):
            torch.library.opcheck(*native_call(draw_case(1, form).to(self.device)))

    def test_compile_makes_one_graph(self):
        cases = [draw_case(1, form).to(self.device) for form in ("locations", "boxes", "paired")]
        compiled = torch.compile(run, fullgraph=True)
        for case in cases:
            assert_agree(with_gradients(compiled, case), case)

    def test_the_first_use_check_passes_good_kernels_and_stops_bad_ones(self):
        with torch.inference_mode(), torch.autocast(self.device):
            self_check.compare_with_twin(KERNELS, self.device)
        names = ["mada", "ms_deform_attn", "fused_deform_attn"]
        good = {n: getattr(KERNELS, n) for name in names for n in (name, f"{name}_backward")}
        faults = {
            "mada": lambda *args: KERNELS.mada(*args) * 1.001,
            "ms_deform_attn": lambda *args: KERNELS.ms_deform_attn(*args) * torch.nan,
            "mada_backward": lambda *args: [x.flip(-1) for x in KERNELS.mada_backward(*args)],
        }
        for name, fault in faults.items():
            with self.assertRaisesRegex(RuntimeError, "disagrees"):
                self_check.compare_with_twin(SimpleNamespace(**good | {name: fault}), self.device)


class TestCpuAnswers(RightAnswers, unittest.TestCase):
    def test_levels_outside_the_value_raise(self):
        value, offsets, scores = (
            torch.ones(1, 8, 1, 4),
            torch.ones(1, 1, 1, 2, 1, 2),
            torch.ones(1, 1, 1, 2, 1),
        )
        for shapes, starts in [
            ([[2, 2], [2, 2]], [0, 5]),
            ([[2, 2], [2, 2]], [-1, 4]),
            ([[-2, -2], [2, 2]], [0, 4]),
            ([[2**32, 2**32], [2, 4]], [0, 0]),
        ]:
            with self.assertRaisesRegex(ValueError, "does not fit"):
                ops.ms_deform_attn(
                    value, torch.tensor(shapes), torch.tensor(starts), offsets, scores
                )

    def test_any_number_of_threads_is_right_and_repeats_its_bits(self):
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        case = draw_case(0, "paired", batch=1, heads=3, channels=32, points=4, sides=[28])
        expected = with_gradients(dense, case.to("cpu", torch.float64))
        for threads in (1, 2, 3, 7):
            torch.set_num_threads(threads)
            first, second = with_gradients(run, case), with_gradients(run, case)
            assert_agree(first, case, expected)
            assert all(map(torch.equal, first, second))


class TestCpuRegistration(Registration, unittest.TestCase):
    device = "cpu"


class TestTwin(RightAnswers, unittest.TestCase):
    def setUp(self):
        self.enterContext(patch.object(native, "KERNEL_DEVICES", frozenset()))
        self.enterContext(patch.object(native, "_build_and_load", lambda: "c++ was not found"))
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        native._is_ready.cache_clear()
        self.addCleanup(native._is_ready.cache_clear)

    def test_its_use_is_said_once_with_how_to_build(self):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            for seed in range(len(FORMS)):
                run(draw_case(seed))
        assert len(said) == 1
        assert "c++ was not found" in str(said[0].message)
        assert "install a C++ compiler" in str(said[0].message)


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class TestCuda(RightAnswers, Registration, unittest.TestCase):
    device = "cuda"

    def test_a_cuda_graph_replays_both_passes_on_its_own_stream(self):
        for form in ("locations", "boxes", "paired"):
            case = draw_case(2, form).to("cuda")
            operator, arguments = native_call(case)
            backward = getattr(KERNELS, f"{operator.overloadpacket.__name__}_backward")
            graph = torch.cuda.CUDAGraph()
            with torch.no_grad():
                upstream = torch.ones_like(operator(*arguments))
                with torch.cuda.graph(graph):
                    captured = [operator(*arguments), *backward(upstream, *arguments)]
                arguments[0].mul_(2)
                graph.replay()
                fresh = [operator(*arguments), *backward(upstream, *arguments)]
            torch.testing.assert_close(captured, fresh, rtol=1e-4, atol=1e-4)

    def test_backward_refuses_deterministic_mode(self):
        self.addCleanup(torch.use_deterministic_algorithms, False)
        torch.use_deterministic_algorithms(True)
        with self.assertRaisesRegex(RuntimeError, "deterministic"):
            with_gradients(run, draw_case(0).to("cuda"))

    def test_offsets_past_32_bits(self):
        if torch.cuda.mem_get_info()[0] < 20 * 2**30:
            self.skipTest("needs 20 GiB")
        side = 2**13 + 8
        value = torch.zeros(1, side * side, 1, 32, dtype=torch.float16, device="cuda")
        value[0, -side:] = 1  # the last row starts past element 2^31
        shapes, starts = torch.tensor([[side, side]]).cuda(), torch.tensor([0]).cuda()
        place = torch.tensor([0.5, 1 - 0.5 / side]).cuda().view(1, 1, 1, 1, 1, 2)
        output = ops.ms_deform_attn(
            value.requires_grad_(), shapes, starts, place, place[..., 0] * 2
        )
        output.sum().backward()
        assert (output > 0.99).all()
        assert value.grad[0, -side:].float().sum() > 31
