import logging

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from commands import cli, refusal  # noqa: F401
from helpers import tiny_config
from scarf_detr import model_zoo
from scarf_detr.data.demo_scenes import write_scenes
from scarf_detr.engine import Trainer


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """The manifest of a few demo scenes. Tests must not change its files."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), {"train": 10, "test": 5})


@pytest.fixture
def needs_road():
    """Skips the test where road-r50's host can be neither found nor downloaded."""

    def check(needed=True):
        hub = model_zoo.get_config("road-r50").MODEL.HUB
        try:
            if needed:
                hf_hub_download(hub.NAME, "model.safetensors", revision=hub.REVISION)
        except LocalEntryNotFoundError:
            pytest.skip(f"{hub.NAME} cannot be downloaded")

    return check


@pytest.fixture(autouse=True)
def _undo_what_commands_do_to_logging():
    yield
    for name in (
        "scarf_detr",
        "scarf_runtime",
        "detectron2",
        "fvcore",
    ):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The folder of a short training run on ``scenes``. Tests must not change its files."""
    folder = tmp_path_factory.mktemp("run")
    Trainer(tiny_config("SOLVER.MAX_ITER", 8, data=scenes, output=folder)).train()
    return folder
