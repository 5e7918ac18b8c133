"""Training and evaluation runs."""

from .datasets import TrainLoader, use_manifest
from .evaluate import evaluate, evaluate_weights
from .launch import launch
from .trainer import Trainer
from .tuning import tuning_config

__all__ = [
    "TrainLoader",
    "Trainer",
    "evaluate",
    "evaluate_weights",
    "launch",
    "tuning_config",
    "use_manifest",
]
