"""The CUDA kernels' own source, and the CPU's at AVX-512's width, under the sanitizers."""

import os
import shutil
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from .reference import FORMS, assert_agree, by_autograd, dense, draw_case, draw_mlp, upstream_like

HOST, CSRC = Path(__file__).with_name("host"), Path(__file__).parents[2] / "csrc"
BUILDS = {"sm_80": ["-D__CUDA_ARCH__=800"], "sm_90": ["-D__CUDA_ARCH__=900"], "wide_cpu": []}
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    flags = ["-std=c++20", "-Og", "-pthread", "-Wno-psabi", f"-I{CSRC}", f"-I{HOST / 'include'}"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", HOST / "runner.cpp"]
    compiler = os.getenv("CXX", "c++")
    jobs = [
        subprocess.Popen([compiler, *flags, *own, "-o", folder / n]) for n, own in BUILDS.items()
    ]
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    return folder


@pytest.fixture(params=BUILDS)
def program(programs, request):
    return programs / request.param


def execute(program, case):
    """The output and the three gradients, or CalledProcessError."""
    value, offsets, scores = case.inputs
    is_mada, real = value.dim() == 6, torch.promote_types(value.dtype, torch.float32)
    batch, heads, channels, levels = len(value), *value.shape[-2:], len(case.shapes)
    queries, groups = (value.shape[2:4].numel(), levels) if is_mada else (scores.shape[1], 1)
    output = torch.full(
        (*value.shape[:4], heads * channels) if is_mada else (batch, queries, heads * channels), 7.0
    ).to(value)
    sums = torch.zeros(value.shape, dtype=real if program.name.startswith("sm") else value.dtype)
    results = [output, sums, torch.full_like(offsets, 7), torch.full_like(scores, 7)]

    sizes = [min(FORMS.index(case.form), 3), DTYPES.index(value.dtype), DTYPES.index(scores.dtype)]
    sizes += [batch, value.shape[1:-2].numel(), queries, heads, channels, groups, levels]
    sizes.append(scores.numel() // (batch * queries * heads * groups * levels))
    frames = [torch.empty(0) if x is None else x.to(real) for x in (case.references, case.ratios)]
    arrays = [*map(torch.tensor, (case.shapes, case.starts)), *case.inputs, *frames]
    return exchange([program], sizes, [*arrays, upstream_like(output)], results)


def exchange(command, sizes, arrays, results):
    message = struct.pack(f"{len(sizes)}q", *sizes)
    for array in [*arrays, *results]:
        message += (
            struct.pack("q", array.nbytes) + array.flatten().view(torch.uint8).numpy().tobytes()
        )

    done = subprocess.run(command, input=message, capture_output=True, timeout=120)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    pieces = torch.frombuffer(bytearray(done.stdout), dtype=torch.uint8).split(
        [x.nbytes for x in results]
    )
    return [
        x.clone().view(like.dtype).view(like.shape) for x, like in zip(pieces, results, strict=True)
    ]


def small(seed, form=None, **sizes):
    return draw_case(seed, form, **{"heads": 2, "queries": 3, "sides": [1, 2, 3]} | sizes)


def test_values_and_gradients_at_every_width(program):
    for seed, channels in enumerate([32, 32, 32, 32, 32, 32, 1, 3, 8, 20, 37, 64, 136, 48]):
        case = small(seed, channels=channels, points=1 + seed % 4, batch=2 - (channels > 32))
        assert_agree(execute(program, case), case)
    case = small(0, "boxes", channels=16, queries=70, batch=1, heads=1)  # several tiles a head
    assert_agree(execute(program, case), case)


def test_every_dtype(program):
    half = [] if program.name == "wide_cpu" else [torch.float16]  # the CPU widens it beforehand
    for seed, dtype in enumerate([torch.float64, torch.bfloat16, *half]):
        for channels, points in [
            (32, torch.promote_types(dtype, torch.float32)),
            (32, dtype),
            (3, dtype),
        ]:
            case = small(seed, "paired", channels=channels, batch=1).to("cpu", dtype, points)
            assert_agree(execute(program, case), case)


def test_wild_offsets_stay_in_bounds_and_a_nan_shows(program):
    for seed in range(len(FORMS)):
        case = small(seed, channels=16, batch=1)
        for index, far in enumerate([1e9, -3e38, 2.0**31, torch.inf, -torch.inf]):
            case.offsets.view(-1)[index::11] = far
        assert_agree(execute(program, case), case)
        case.offsets.view(-1)[0] = case.scores.view(-1)[-1] = torch.nan
        expected = dense(case.to("cpu", torch.float64)).isnan()
        assert expected.any()
        assert torch.equal(execute(program, case)[0].isnan(), expected)


@pytest.mark.parametrize("change", [1, -1, 2**40])
def test_wrong_shapes_on_the_device_assert(programs, change):
    case = small(0, "locations", sides=[2, 3])
    (height, width), *others = case.shapes
    with pytest.raises(RuntimeError, match="spatial_shapes") as error:
        execute(programs / "sm_90", replace(case, shapes=[(height + change, width), *others]))
    assert "AddressSanitizer" not in str(error.value)


@pytest.mark.skipif(not shutil.which("nvcc") and not os.getenv("CI"), reason="needs nvcc")
def test_bare_nvcc_compiles_for_its_oldest_gpu_from_pascal_on_to_its_newest(tmp_path):
    known = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
    numbers = [int(code.removeprefix("sm_")) for code in known]
    # The source differs before Volta, and from Hopper on.
    chosen = sorted({max(60, min(numbers)), 80, max(numbers)})
    targets = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in chosen]
    command = [
        "nvcc",
        "-std=c++17",
        "-O3",
        "-t2",
        "-Werror=all-warnings",
        "-Wno-deprecated-gpu-targets",
    ]
    subprocess.run(
        [*command, *targets, "-c", CSRC / "cuda/kernels.cu", "-o", tmp_path / "k.o"], check=True
    )


@pytest.mark.parametrize("rows", [1, 65, 127])
def test_the_mlp_at_avx512s_width(programs, rows):
    grad, x, weight1, bias1, weight2, bias2 = case = draw_mlp(rows, 256, 128)
    output, of_x, of_weight1, of_bias1, of_weight2, _ = by_autograd(*case)

    def panels(weight):
        return weight.reshape(2, 64, 2, 128).transpose(1, 2)

    strips = [weight.reshape(4, 32, 256).mT for weight in (weight1, weight2.T)]
    arrays = [x, grad, bias1, bias2, *strips, panels(weight1), panels(weight2.T)]
    expected = [output, of_x, panels(of_weight1), panels(of_weight2.T), of_bias1]
    blanks = [torch.zeros(like.shape) for like in expected]
    actual = exchange([programs / "wide_cpu", "mlp"], [rows, 256, 128], arrays, blanks)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
