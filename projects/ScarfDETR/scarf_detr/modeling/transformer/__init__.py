from .conv_encoder import ConvEncoder
from .denoising import Denoiser, DenoisingQueries
from .encoder import ENCODER_REGISTRY, DeformableEncoder, Encoder
from .layout import Layout
from .transformer import Head, Memory, Predictions, Transformer, pick

__all__ = [
    "ENCODER_REGISTRY",
    "ConvEncoder",
    "DeformableEncoder",
    "Denoiser",
    "DenoisingQueries",
    "Encoder",
    "Head",
    "Layout",
    "Memory",
    "Predictions",
    "Transformer",
    "pick",
]
