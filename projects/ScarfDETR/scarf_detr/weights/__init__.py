"""Weights as named tensors, whatever model they belong to."""

from .files import read_tensor_file, weights_in
from .names import check_fit, rename

__all__ = ["check_fit", "read_tensor_file", "rename", "weights_in"]
