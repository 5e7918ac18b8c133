"""Co-DINO's training-only heads, on Detectron2's layers and with MMDetection's labelling."""

from .atss import ATSS
from .pyramid import Assigned, Pyramid
from .regions import RegionHead, RegionProposer

__all__ = ["ATSS", "Assigned", "Pyramid", "RegionHead", "RegionProposer"]
