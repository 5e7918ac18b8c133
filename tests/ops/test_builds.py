"""What depends on how, and where, the op was built and loaded."""

import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import scarf_detr
from scarf_detr.ops import native

# As on a machine that has torch alone.
NO_DETECTRON2 = "import sys; sys.modules['detectron2'] = None\n"
SETS = ["default", "avx2", "avx512"]


def python(code, **variables):
    environment, tests = os.environ | variables, Path(__file__).parents[1]
    command = [sys.executable, "-c", NO_DETECTRON2 + code]
    return subprocess.run(command, env=environment, cwd=tests, capture_output=True, text=True)


@pytest.mark.parametrize("name", SETS)
def test_every_instruction_set_that_this_machine_has(name):
    best = torch.backends.cpu.get_cpu_capability().lower()
    if SETS.index(name) > (SETS.index(best) if best in SETS else 0):
        pytest.skip(f"this processor has no {name}")
    done = python(
        "import torch, unittest, scarf_detr.ops; print(torch.ops.scarf_detr.instruction_set())\n"
        "unittest.main('ops.test_sampling', 'TestCpuAnswers', exit=False).result.wasSuccessful()"
        " or sys.exit(1)\n"
        "from ops.test_mlp import check; check(250, 256, 128)",
        ATEN_CPU_CAPABILITY=name,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == name.replace("default", "portable")


def test_without_detectron2_the_rest_says_where_to_get_it():
    assert "conda-forge" in python("from scarf_detr import add_scarf_config").stderr
    said = python("from scarf_detr_command import main; main(['demo'])").stderr
    assert said.startswith("error: Scarf-DETR needs Detectron2")


USE_THE_OP = """
import torch, scarf_detr.ops as ops
for _ in range(2):
    logits = torch.ones(1, 2, 2, 1, 2, 2, 1)
    ops.mada(torch.ones(1, 1, 2, 2, 1, 4), torch.zeros(*logits.shape, 2), logits)
print(sorted(ops.native.KERNEL_DEVICES))
"""


def spoilt_install(folder, fault):
    """The variables under which a copy of the package, whose own op is useless, is imported."""
    package = shutil.copytree(Path(scarf_detr.__file__).parent, folder / "scarf_detr")
    for library in list(package.glob("ops/_kernels*.so")):
        if fault == "another release":
            library.replace(library.with_name("_kernels_2_5_1.so"))
        else:
            library.write_bytes(b"needs a CUDA that is not here")
    return {"PYTHONPATH": str(folder), "TORCH_EXTENSIONS_DIR": str(folder / "cache")}


@pytest.mark.parametrize(
    ("fault", "compiler", "reason"),
    [("another release", "no-such-c++", "was not found"), ("does not load", "false", "failed, as")],
)
def test_if_the_op_cannot_be_built_the_twin_runs_and_says_why(fault, compiler, reason, tmp_path):
    done = python(USE_THE_OP, **spoilt_install(tmp_path, fault), CXX=compiler)
    assert (done.returncode, done.stdout) == (0, "[]\n")
    assert done.stderr.count(reason) == 1
    assert "install a C++ compiler" in done.stderr


@pytest.mark.slow
def test_two_ranks_build_the_op_once_and_a_later_process_needs_no_compiler(tmp_path):
    variables = spoilt_install(tmp_path, "another release")
    with ThreadPoolExecutor() as pool:
        ranks = list(pool.map(lambda _: python(USE_THE_OP, **variables), range(2)))
    assert sum(done.stderr.count("Building") for done in ranks) == 1
    for done in [*ranks, python(USE_THE_OP, **variables, CXX="no-such-c++")]:
        assert "'cpu'" in done.stdout, done.stderr


def test_help_loads_no_torch():
    done = python("sys.modules['torch'] = None; from scarf_detr_command import main; main(['-h'])")
    assert done.returncode == 0, done.stderr
    assert "check-data" in done.stdout


def test_a_switch_chooses_the_twin_and_nothing_is_said():
    done = python(USE_THE_OP, SCARF_DETR_TWIN="1")
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize(
    ("release", "switch", "reason"),
    [
        ("12.4", "", ""),
        ("12.4", "0", "is 0"),
        (None, "", "not found"),
        ("12.4", "", "headers"),
        ("13.0", "", "not of CUDA 12"),
    ],
)
def test_cuda_is_built_only_with_an_nvcc_that_suits(release, switch, reason, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    if reason != "headers":
        (tmp_path / "include").mkdir()
        (tmp_path / "include/cuda_runtime.h").touch()
    if release:
        (tmp_path / "bin/nvcc").write_text(f"#!/bin/sh\necho 'Cuda tools, release {release}, V0'\n")
        (tmp_path / "bin/nvcc").chmod(0o755)
    monkeypatch.setattr(torch.version, "cuda", "12.9")
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("SCARF_DETR_CUDA", switch)
    recipe = runpy.run_path(str(Path(native.__file__).with_name("recipe.py")))
    assert reason in recipe["why_no_cuda"]()
    assert any(x.endswith(".cu") for x in recipe["sources"](tmp_path)) == (not reason)
    assert recipe["ARCHITECTURES"].startswith("6.0;7.0;")


def test_a_gpu_whose_kernel_fails_its_own_check_gets_the_twin(monkeypatch):
    def compare(_, device):
        if device == "cuda:1":
            raise RuntimeError("It disagrees.")

    monkeypatch.setattr(native, "compare_with_twin", compare)
    monkeypatch.setattr(native, "KERNEL_DEVICES", frozenset(["cpu", "cuda"]))
    monkeypatch.setattr(native, "_is_ready", native._is_ready.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    assert native.has_kernel("cuda:0")
    with pytest.warns(UserWarning, match="cuda:1.*It disagrees"):
        assert not native.has_kernel("cuda:1")
