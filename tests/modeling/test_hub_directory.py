"""A damaged Hugging Face model directory is reported with the file and the cause."""

import json
import shutil

import pytest

from scarf_detr import InputError
from scarf_detr.checkpoint import load_model

from .hosts import save_host


@pytest.fixture(scope="module")
def intact_directory(tmp_path_factory):
    return save_host("detr", tmp_path_factory.mktemp("detr"))


def replace_values(**values):
    return lambda content: json.dumps(json.loads(content) | values).encode()


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("model.safetensors", lambda content: content[:-100], "is truncated or damaged"),
        ("model.safetensors", lambda _: b"", "is truncated or damaged"),
        ("model.safetensors", lambda _: b"version https://git-lfs.github.com", "git lfs pull"),
        ("model.safetensors", None, "is missing"),
        ("config.json", None, "is missing"),
        ("config.json", lambda content: content[:-100], "is not valid JSON"),
        ("config.json", lambda _: b"[]", "is not a JSON object"),
        ("config.json", replace_values(d_model="wide"), "has an invalid value"),
        ("config.json", replace_values(num_queries=3), "does not describe the weights"),
        ("preprocessor_config.json", lambda _: b"[]", "is not a JSON object"),
    ],
)
def test_damaged_file_is_named(name, corrupt, message, intact_directory, tmp_path):
    path = shutil.copytree(intact_directory, tmp_path / "model") / name
    if corrupt:
        path.write_bytes(corrupt(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match=f"{path} .*{message}"):
        load_model(path.parent)
