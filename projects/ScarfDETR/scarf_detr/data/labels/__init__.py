"""Readers of label files. All give the same :class:`Labels`."""

from .coco import read_coco
from .folder import LABEL_SUFFIXES, read_folder
from .types import Labels, Object

__all__ = ["LABEL_SUFFIXES", "Labels", "Object", "read_coco", "read_folder"]
