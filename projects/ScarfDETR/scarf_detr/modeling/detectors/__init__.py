from .align import AlignDETR
from .base import DETECTOR_REGISTRY, Detector
from .co_dino import CoDINO
from .ddq import DDQ
from .dense import DenseDetector
from .dino import DINO
from .real_time import RealTimeDETR

__all__ = [
    "DDQ",
    "DETECTOR_REGISTRY",
    "DINO",
    "AlignDETR",
    "CoDINO",
    "DenseDetector",
    "Detector",
    "RealTimeDETR",
]
