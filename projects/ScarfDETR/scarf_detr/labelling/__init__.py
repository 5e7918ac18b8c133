"""Turns unlabelled pairs into a model-labelled set."""

from .folder import LabelledSet
from .moments import MomentPicker
from .teacher import Teacher

__all__ = ["LabelledSet", "MomentPicker", "Teacher"]
