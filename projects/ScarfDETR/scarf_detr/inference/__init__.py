"""Puts a checkpoint into the pipeline of ``scarf_runtime``, and an export into the benchmark."""

from .predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor"]
