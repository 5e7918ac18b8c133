"""Finds which file of a Hugging Face model directory prevents it from loading."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from scarf_runtime.errors import InputError
from scarf_runtime.text import read_json

from ...weights import read_tensor_file

CONFIG_FILES = ("config.json", "preprocessor_config.json")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in the library's order of preference
_LFS_POINTER = b"version https://git-lfs"
_HINT = "Download or save the model again."


def check_config_files(directory: Path) -> None:
    """Raise if config.json is missing, or if a config file is not a JSON object."""
    if not (directory / "config.json").is_file():
        raise InputError(f"{directory / 'config.json'} is missing. {_HINT}")
    for path in (directory / name for name in CONFIG_FILES):
        if path.exists() and not isinstance(read_json(path), dict):
            raise InputError(f"{path} is not a JSON object. {_HINT}")


def check_weight_files(directory: Path) -> None:
    """Raise if the weights, or one of their shards, are missing or unreadable."""
    for path in _list_weight_files(directory):
        if not path.is_file():
            raise InputError(f"{path} is missing. {_HINT}")
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise InputError(f"{path} is a Git LFS pointer. Run `git lfs pull` in {directory}.")
        if path.suffix != ".safetensors":
            read_tensor_file(path)
            continue
        try:
            safe_open(path, "pt")
        except SafetensorError as error:
            raise InputError(f"{path} is truncated or damaged ({error}). {_HINT}") from error


def _list_weight_files(directory: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (directory / name).exists():
            return [directory / name]
        if (index_path := directory / f"{name}.index.json").exists():
            index = read_json(index_path)
            if not isinstance(index, dict) or not isinstance(index.get("weight_map"), dict):
                raise InputError(f"{index_path} has no weight_map. {_HINT}")
            return sorted({directory / str(shard) for shard in index["weight_map"].values()})
    return [directory / WEIGHT_FILES[0]]
