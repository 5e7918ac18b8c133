"""What a neck must do."""

from abc import ABC, abstractmethod

from detectron2.layers import ShapeSpec
from detectron2.utils.registry import Registry
from torch import Tensor, nn

NECK_REGISTRY = Registry("NECK")
NECK_REGISTRY.__doc__ = """Necks, chosen by MODEL.NECK.NAME and called as (cfg, input_shape).

``input_shape`` is the backbone's ``output_shape()``. The call returns a :class:`Neck`."""

Maps = list[Tensor]  # a (B, C, H, W) map for each scale, finest first


class DetectorInput(ShapeSpec):
    """The shape of a backbone's map that already is what a trained detector reads.

    A neck must keep its width, and should start as the identity.
    """


class Neck(nn.Module, ABC):
    """Turns the maps of one or two modalities into the one set that a detector reads."""

    @abstractmethod
    def forward(self, first: Maps | None, second: Maps | None) -> Maps:
        """Fuse the backbone's maps of the two modalities. A missing one is None.

        Returns:
            MODEL.NECK.NUM_LEVELS maps of MODEL.NECK.CHANNELS channels.
        """

    def repeated_blocks(self) -> list[nn.Module]:
        """The modules that MODEL.ACTIVATION_CHECKPOINTING and MODEL.COMPILE apply to."""
        return []

    def from_plain(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A state dict with which this neck does to one image what a PlainNeck's ``weights`` do."""
        return weights
