"""The model. Importing this registers ScarfDETR with its backbones, necks and detectors."""

from .backbone import ScarfResNet, SwinTransformer, TimmBackbone
from .cpu import optimise_for_cpu
from .detectors import (
    DDQ,
    DETECTOR_REGISTRY,
    DINO,
    AlignDETR,
    CoDINO,
    DenseDetector,
    Detector,
    RealTimeDETR,
)
from .hub import HubBackbone, HubDetector
from .meta_arch import ScarfDETR
from .neck import NECK_REGISTRY, Neck, PlainNeck, ScarfNeck
from .structures import Detections, Padding, Targets
from .transformer import ENCODER_REGISTRY, Encoder

__all__ = [
    "DDQ",
    "DETECTOR_REGISTRY",
    "DINO",
    "ENCODER_REGISTRY",
    "NECK_REGISTRY",
    "AlignDETR",
    "CoDINO",
    "DenseDetector",
    "Detections",
    "Detector",
    "Encoder",
    "HubBackbone",
    "HubDetector",
    "Neck",
    "Padding",
    "PlainNeck",
    "RealTimeDETR",
    "ScarfDETR",
    "ScarfNeck",
    "ScarfResNet",
    "SwinTransformer",
    "Targets",
    "TimmBackbone",
    "optimise_for_cpu",
]
