"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog

from manifests.builders import write
from scarf_detr.checkpoint import load_model
from scarf_detr.config import default_config, settings_of
from scarf_detr.data.catalog import read_manifest
from scarf_detr.export import export_onnx
from scarf_detr_command import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "datasets/README.md", *sorted(ROOT.glob("docs/*.md"))]
# Commands that need a rig, a cluster, others' files or much time are only parsed. So are those of
# the way from two bare cameras, which labelling/test_path.py runs.
ONLY_PARSED = re.compile(
    r"rtsp:|--num-gpus|llvip|msrs|street|dino\.pth|convnext|--int8|--minutes|--dry-run|yolo="
    r"| align |--calibration|train --weights"
)
SHORT_RUN = ["SOLVER.MAX_ITER", 1, "MODEL.BACKBONE.WEIGHTS", "", "OUTPUT_DIR", "run"]
SHORT_RUN += [
    "INPUT.JITTER.SIZE",
    [96, 128],
    "INPUT.MIN_SIZE_TRAIN",
    [96],
    "INPUT.MIN_SIZE_TEST",
    96,
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


COMMANDS = {
    shlex.join(words): words
    for page in PAGES
    for block in blocks(page, "sh")
    for line in block.replace("\\\n", " ").splitlines()
    if (words := shlex.split(line, comments=True))
}


@pytest.fixture
def a_users_folder(scenes, trained, tmp_path, monkeypatch):
    """With the files that the manual speaks of."""
    monkeypatch.chdir(shutil.copytree(scenes.parent, tmp_path / "user"))
    shutil.copytree(trained, "output")
    shutil.copy("data.yaml", "rig.yaml")
    for name in ("model.pth", "other.pth"):
        shutil.copy("output/model_final.pth", name)
    for name, mode in zip("abc", ["both", "visible", "infrared"], strict=True):
        shutil.copy(f"output/results_{mode}.json", f"{name}.json")
    for camera, folder, name in [("visible", "rgb", "a.jpg"), ("infrared", "ir", "b.png")]:
        image = cv2.imread(f"test/{camera}/test0000.png")
        Path(folder).mkdir()
        for path in (name, "rgb/0.png" if folder == "rgb" else "ir/0_ir.tiff"):
            cv2.imwrite(path, image)
        video = cv2.VideoWriter(f"{folder}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 9, (128, 96))
        video.write(image)
        video.release()
    registered = set(DatasetCatalog)
    yield
    for name in set(DatasetCatalog) - registered:
        DatasetCatalog.remove(name)
        MetadataCatalog.remove(name)


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "rig.onnx"
    export_onnx(*load_model(trained / "model_final.pth"), (96, 128), path)
    return path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_keys_and_python_examples(page, a_users_folder, exported, needs_road):
    text = page.read_text()
    for target, _, heading in (link.partition("#") for link in re.findall(r"\]\((.*?)\)", text)):
        path = page.parent / target if target else page
        assert path.exists()
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if heading else [""]
        assert heading in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in titles]
    keys = set(re.findall(r"\b(?:MODEL|INPUT|SOLVER|TEST|DATASETS)\.[A-Z_.]*[A-Z]", text))
    assert keys <= set(dict(settings_of(default_config())))

    shutil.copy(exported, "rig.onnx")
    for example in blocks(page, "python"):
        needs_road("road-r50" in example)
        # test_export.py runs the first of these, and a command the second.
        if "onnxruntime" not in example and not example.startswith("# generous.py"):
            exec(example, {})


@pytest.mark.parametrize("line", [line for line in COMMANDS if line.startswith("scarf-detr ")])
def test_commands(line, a_users_folder, cli, needs_road):
    words = COMMANDS[line][1:]
    if ONLY_PARSED.search(line):
        assert build_parser().parse_args(words).run
    elif "--plugin" in words:  # in a process of its own, since it changes the registries
        Path("generous.py").write_text(blocks(ROOT / "docs/extending.md", "python")[0])
        subprocess.run(
            [sys.executable, "-m", "scarf_detr_command", *words, *map(str, SHORT_RUN)], check=True
        )
    else:
        needs_road("road" in line)
        assert cli(*words, *(SHORT_RUN if words[0] == "train" else []))


def test_the_other_commands_name_what_exists():
    for program, *words in COMMANDS.values():
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        for word in (program, *words):
            assert (
                not word.endswith((".py", ".sh"))
                or (ROOT / word).is_file()
                or word == "generous.py"
            )


def test_the_zoo_page_has_what_the_command_prints(cli):
    page = (ROOT / "MODEL_ZOO.md").read_text()
    tables = re.findall(r"(?:^\|.*\n)+", cli("zoo"), re.M)
    assert len(tables) == 3
    assert [table for table in tables if table not in page] == []


def test_the_manifest_examples_make_one_manifest(tmp_path):
    manifest = read_manifest(
        write(tmp_path / "rig.yaml", "".join(blocks(ROOT / "docs/data.md", "yaml")))
    )
    assert list(manifest.splits) == ["train", "val", "test"]
    assert (manifest.rig.frame, manifest.rig["infrared"].range) == ("visible", (7000, 8000))
