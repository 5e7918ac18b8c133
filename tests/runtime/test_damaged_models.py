"""Damaged and foreign model files."""

import json
import random

import onnx
import pytest
import torch

from scarf_detr.weights import read_tensor_file
from scarf_runtime import InputError, Predictor
from scarf_runtime.engines.base import thread_count
from scarf_runtime.onnx_backend import OnnxBackend
from scarf_runtime.onnx_checksum import CHECKSUM_KEY, CHECKSUM_PLACEHOLDER, insert_checksum
from scarf_runtime.onnx_file import About

from .rigs import MODEL, RELEASED


def zero_middle(content, byte_count):
    middle = len(content) // 2
    return content[:middle] + bytes(byte_count) + content[middle + byte_count :]


def test_checkpoint_with_zeroed_block_is_rejected(tmp_path):
    torch.save({"weight": torch.ones(50_000)}, path := tmp_path / "a.pth")
    assert read_tensor_file(path)["weight"].sum() == 50_000
    path.write_bytes(zero_middle(path.read_bytes(), 72_000))
    with pytest.raises(InputError, match=r"a\.pth is damaged \(Bad CRC"):
        read_tensor_file(path)


def test_export_with_zeroed_block_is_rejected(tmp_path):
    model = onnx.load(MODEL)
    model.metadata_props.add(key=CHECKSUM_KEY, value=CHECKSUM_PLACEHOLDER)
    content = insert_checksum(model.SerializeToString())
    (path := tmp_path / "a.onnx").write_bytes(content)
    assert Predictor(path, backend="onnxruntime").classes == ["person", "car"]
    path.write_bytes(zero_middle(content, 4096))
    with pytest.raises(InputError, match=r"a\.onnx is damaged: it differs from its checksum"):
        Predictor(path)


@pytest.mark.parametrize("command", ["profile", "export"])
def test_command_that_needs_checkpoint_names_onnx_file(command, tmp_path, refusal):
    flags = ["--output", tmp_path / "b.onnx"] * (command == "export")
    assert "model.onnx is an exported model" in refusal(command, "--weights", MODEL, *flags)


def test_export_size_beyond_memory_is_rejected(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 1 << 20, "SC_PAGE_SIZE": 4096}.get)
    flags = ["--output", tmp_path / "a.onnx", "--size", "8192x8192"]
    message = refusal("export", "--weights", RELEASED / "run/model_final.pth", *flags)
    assert "8192x8192 images needs at least" in message


def test_invalid_rig_in_config_of_oldest_exports_is_rejected():
    entries = {entry.key: entry.value for entry in onnx.load(MODEL).metadata_props}
    entries["config"] = entries["config"].replace("7000", "low")
    with pytest.raises(InputError, match=r"model\.onnx: range\.infrared"):
        About.from_metadata(entries, MODEL)


def test_mutated_metadata_is_read_or_rejected_with_message():
    entries = OnnxBackend(MODEL, backend="onnxruntime").about.to_metadata()
    with pytest.raises(InputError, match="not written by `scarf-detr export`"):
        About.from_metadata({"config": "{}"}, MODEL)
    values = [None, True, -1, 1e999, "", "x", [], [[]], [1, 2], {}, {"visible": [1]}, ["a", "a"]]
    rng, rejected_count = random.Random(0), 0
    for _ in range(300):
        settings = json.loads(entries["scarf_detr"])
        target = rng.choice([settings, settings["rig"]])
        target[rng.choice([*target, "crop", "palette", "offset"])] = rng.choice(values)
        mutated = entries | {"scarf_detr": json.dumps(settings)}
        if rng.random() < 0.3:
            mutated[rng.choice(list(entries))] = json.dumps(rng.choice(values))
        try:
            About.from_metadata(mutated, MODEL)
        except InputError as error:
            assert str(MODEL) in str(error)
            rejected_count += 1
    assert 100 < rejected_count < 300


@pytest.mark.parametrize(("value", "expected"), [("4,2", 4), (" 3 ", 3), ("0", 7), ("many", 7)])
def test_thread_count_reads_openmp_syntax(value, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 7)
    assert thread_count() == expected
