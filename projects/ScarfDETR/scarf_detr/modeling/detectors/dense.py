"""The real-time DETR without its decoder: the dense head's own boxes, which need NMS."""

from typing import Any

from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from scarf_runtime.errors import InputError

from ...config import registered
from ..structures import Detections, Padding, Targets
from ..transformer import ENCODER_REGISTRY, Encoder, Memory, pick
from ..transformer.layout import layout_of
from .base import DETECTOR_REGISTRY, Detector, best_pairs
from .dense_head import DenseHead

_REAL_TIME_DETR_PREFIXES = {
    "detector.transformer.encoder.": "detector.encoder.",
    "detector.dense.": "detector.head.",
}


@DETECTOR_REGISTRY.register()
class DenseDetector(Detector):
    size_divisibility = 32

    @configurable
    def __init__(self, *, encoder: Encoder, head: DenseHead, detections_per_image: int = 300):
        super().__init__()
        self.encoder, self.head, self.detections_per_image = encoder, head, detections_per_image

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        encoder = registered(cfg, "MODEL.TRANSFORMER.ENCODER", ENCODER_REGISTRY)(cfg)
        if encoder.uses_position:
            raise InputError(
                "DenseDetector has no position code. Set MODEL.TRANSFORMER.ENCODER to ConvEncoder."
            )
        return {
            "encoder": encoder,
            "head": DenseHead(cfg.MODEL.NECK.CHANNELS, cfg.MODEL.DETECTOR.NUM_CLASSES),
            "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def repeated_blocks(self) -> dict[str, list[nn.Module]]:
        return {"encoder": self.encoder.repeated_blocks()}

    def convert_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Take the encoder and the dense head of a RealTimeDETR, and drop its decoder."""
        if not any(name.startswith("detector.dense.") for name in weights):
            return weights
        converted = {name: x for name, x in weights.items() if not name.startswith("detector.")}
        for source, target in _REAL_TIME_DETR_PREFIXES.items():
            converted |= {
                target + name.removeprefix(source): tensor
                for name, tensor in weights.items()
                if name.startswith(source)
            }
        return converted

    def get_maskable_class_count(self) -> int:
        return self.head.classifier.widths[-1]

    def _encode(self, maps: list[Tensor], padding: Padding) -> Memory:
        layout = layout_of(maps, padding.as_picture())
        return Memory(self.encoder(maps, None, layout), layout)

    def losses(self, maps: list[Tensor], padding: Padding, targets: Targets) -> dict[str, Tensor]:
        return self.head.losses(self._encode(maps, padding), targets.in_padded(padding))

    def candidates(self, maps: list[Tensor], padding: Padding) -> Detections:
        tokens, layout = self._encode(maps, padding)
        logits = self.head.classifier(tokens).float()
        count = min(self.detections_per_image, int(logits.shape[1]))
        chosen = logits.amax(-1).topk(count, dim=1).indices  # only these need a box
        edge_logits = self.head.edge_logits(pick(tokens, chosen))
        boxes = self.head.boxes(edge_logits, pick(layout.cells, chosen))
        boxes = boxes / padding.shares(boxes)[:, None]
        return best_pairs(pick(logits, chosen), boxes, self.detections_per_image)
