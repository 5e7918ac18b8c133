"""Imports run one way."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import scarf_detr

PACKAGE = Path(scarf_detr.__file__).parent
LAYERS = [
    {"ops", "weights", "config"},
    {"data"},
    {"modeling", "evaluation"},
    {"checkpoint"},
    {"engine", "inference"},
    {"export", "labelling"},
]


def test_a_package_imports_only_from_those_below_it():
    height = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    edges = set()
    for path in PACKAGE.rglob("*.py"):
        own, *_ = parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                package = ".".join(["scarf_detr", *parts[:-1]])
                edges.add(
                    (own, resolve_name("." * node.level + node.module, package).split(".")[1])
                )
    assert ("engine", "checkpoint") in edges
    assert not {(a, b) for a, b in edges if a not in (b, "__init__") and height[a] <= height[b]}


def imported_by(package):
    """(file, top-level package) for each absolute import, within functions too."""
    for path in (PACKAGE.parent / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.name, node.module.split(".")[0]


def test_the_runtime_needs_no_torch_and_only_the_entry_point_knows_the_command():
    needed = {name for _, name in imported_by("scarf_runtime")}
    assert "cv2" in needed
    assert not needed & {"torch", "torchvision", "detectron2", "scarf_detr", "scarf_detr_command"}
    callers = [file for file, name in imported_by("scarf_detr") if name == "scarf_detr_command"]
    assert callers == ["cli.py"]


STATE = """
import logging, os, signal
import av, cv2, detectron2.engine, detectron2.modeling, torch, yaml
from detectron2.utils.file_io import PathManager
from PIL import Image, ImageFile

def state():
    return repr([
        vars(PathManager), dict(os.environ), logging.root.handlers, av.logging.get_level(),
        cv2.getNumThreads(), torch.get_num_threads(), torch.get_rng_state().tolist(),
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, signal.getsignal(signal.SIGINT),
        yaml.SafeLoader.yaml_implicit_resolvers, yaml.SafeLoader.yaml_constructors,
    ])

before = state()
import scarf_detr.engine, scarf_detr.export, scarf_detr_command, scarf_runtime.sources
assert state() == before
"""


def test_importing_changes_no_librarys_settings():
    subprocess.run([sys.executable, "-c", STATE], check=True)


def test_no_test_imports_from_another():
    for path in Path(__file__).parent.rglob("*.py"):
        imports = [x for x in ast.walk(ast.parse(path.read_text())) if type(x) is ast.ImportFrom]
        assert not [x.module for x in imports if "test_" in (x.module or "")], path


def test_a_torch_that_detectron2_cannot_use_is_named():
    script = "import torch; del torch.jit.script; import scarf_detr"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "torch<2.16"' in done.stderr
