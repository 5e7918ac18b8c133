"""Reads weight files without running code from them."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from scarf_runtime.errors import InputError


class _Inert:
    """Stands in for a class or function that a file names, and does nothing."""

    def __init__(self, *_: Any):
        pass

    def __setstate__(self, _: Any) -> None:
        pass


class _InertDict:
    """Stands in for a kind of dictionary. Torch fills only the plain kinds."""

    def __new__(cls, *_: Any) -> Any:
        return OrderedDict()


def _read_pickle(path: Path) -> Any:
    """MMDetection saves logs and configs as objects. Each one that torch refuses is made inert."""
    stand_ins: dict[str, type] = {}
    while True:
        try:
            with torch.serialization.safe_globals([(x, name) for name, x in stand_ins.items()]):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+) was not an allowed", str(error))
            name = refused and (refused[1] if "." in refused[1] else f"builtins.{refused[1]}")
            if not name or name in stand_ins:
                raise
            stand_ins[name] = _InertDict if name.lower().endswith("dict") else _Inert


def _verify_zip_checksums(path: Path) -> None:
    """``torch.save`` stores a CRC-32 for each record, which ``torch.load`` never checks."""
    if not zipfile.is_zipfile(path):  # safetensors, or torch's format from before 1.6
        return
    with zipfile.ZipFile(path) as archive:
        for record in archive.infolist():
            if record.CRC:  # it is 0 if the writer turned checksums off
                with archive.open(record) as file:
                    while file.read(1 << 24):  # the last read raises BadZipFile on a mismatch
                        pass


def read_tensor_file(path: str | Path) -> dict[str, Any]:
    """The dictionary in a ``.safetensors`` file, or in one written by ``torch.save``."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such weights file. Check the path, or see `scarf-detr zoo`.")
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path} is an exported model, and this needs a checkpoint. Give the .pth file or the "
            "zoo name that it was exported from. An .onnx file is for predict, label, draw and "
            "evaluate."
        )
    try:
        _verify_zip_checksums(path)
        content = load_file(path) if path.suffix == ".safetensors" else _read_pickle(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged ({error}). Copy or download it again.") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is cut short, damaged or no weights file ({type(error).__name__}), or it "
            "cannot be opened without running code. Use a complete .pth or .safetensors file that "
            "holds a state_dict."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no dictionary of tensors. Save the model's state_dict.")
    return content


def weights_in(content: dict[str, Any]) -> Any:
    """A file's weights: where Detectron2 or MMDetection keeps them, or else all of it."""
    return content.get("model", content.get("state_dict", content))
