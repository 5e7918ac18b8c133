from .base import NECK_REGISTRY, DetectorInput, Maps, Neck
from .plain import PlainNeck
from .scarf import ScarfNeck

__all__ = ["NECK_REGISTRY", "DetectorInput", "Maps", "Neck", "PlainNeck", "ScarfNeck"]
