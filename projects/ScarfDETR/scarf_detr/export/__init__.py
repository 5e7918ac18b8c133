"""Writes a model as ONNX. Needs the ``onnx`` extra."""

from .export import export_onnx

__all__ = ["export_onnx"]
