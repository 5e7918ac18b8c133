"""Saving and opening weights."""

from .folder import RunFolder
from .format import Checkpoint
from .loading import load_model, restore

__all__ = ["Checkpoint", "RunFolder", "load_model", "restore"]
