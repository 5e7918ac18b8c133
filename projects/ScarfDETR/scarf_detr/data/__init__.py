"""Data sets of image pairs: describing, reading, augmenting and batching them."""

from .catalog import class_names, load_records, manifest_split, register_builtin, register_manifest
from .loaders import build_test_loader, build_train_loader
from .mapper import MAPPER_REGISTRY, PairedDatasetMapper, build_mapper

register_builtin()

__all__ = [
    "MAPPER_REGISTRY",
    "PairedDatasetMapper",
    "build_mapper",
    "build_test_loader",
    "build_train_loader",
    "class_names",
    "load_records",
    "manifest_split",
    "register_manifest",
]
