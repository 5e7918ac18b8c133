"""Hugging Face detectors as hosts: their library supplies the loss, and all but the neck."""

from .backbone import HubBackbone
from .detector import HubDetector

__all__ = ["HubBackbone", "HubDetector"]
