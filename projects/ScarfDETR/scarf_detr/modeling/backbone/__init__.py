from .resnet import ScarfResNet
from .swin import SwinTransformer
from .timm import TimmBackbone

__all__ = ["ScarfResNet", "SwinTransformer", "TimmBackbone"]
