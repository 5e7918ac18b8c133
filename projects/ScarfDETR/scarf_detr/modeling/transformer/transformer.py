"""DINO's two-stage deformable transformer (Zhang et al., 2023), which every detector shares."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ...config import registered
from ..boxes import inverse_sigmoid
from ..layers import MLP, zero_
from ..structures import Padding
from .encoder import ENCODER_REGISTRY, Encoder
from .layers import DecoderLayer, layer_sizes, xavier_mlp
from .layout import Layout, layout_of, sine_code


class Memory(NamedTuple):
    """The encoder's output."""

    tokens: Tensor  # (B, N, C)
    layout: Layout


class Predictions(NamedTuple):
    """Class logits (..., B, Q, classes) and boxes (..., B, Q, 4) as (cx, cy, w, h), in float32."""

    logits: Tensor
    boxes: Tensor

    def queries(self, which: slice) -> "Predictions":
        return Predictions(self.logits[..., which, :], self.boxes[..., which, :])

    def extended(self, other: "Predictions") -> "Predictions":
        """These stacked layers' predictions, followed by those of one more layer."""
        return Predictions(*(torch.cat([a, b[None]]) for a, b in zip(self, other, strict=True)))

    @classmethod
    def stack(cls, layers: Sequence["Predictions"]) -> Self:
        return cls(*map(torch.stack, zip(*layers, strict=True)))


class Head(nn.Module):
    """Classifies a query, and moves its box."""

    class_layers = (("classifier", 1),)

    def __init__(self, channels: int, num_classes: int):
        super().__init__()
        self.classifier = nn.Linear(channels, num_classes)
        self.box = MLP(channels, channels, channels, 4)
        nn.init.constant_(self.classifier.bias, -math.log(99))  # a prior of 0.01
        zero_(self.box.layers[-1])

    def move(self, x: Tensor, box_logits: Tensor) -> Tensor:
        return (self.box(x).float() + box_logits).sigmoid()

    def forward(self, x: Tensor, box_logits: Tensor) -> Predictions:
        return Predictions(self.classifier(x).float(), self.move(x, box_logits))


def pick(tensor: Tensor, indices: Tensor) -> Tensor:
    """Rows (B, K) of a (B or 1, N, C) tensor."""
    tensor = tensor.expand(indices.shape[0], -1, -1)
    return tensor.gather(1, indices[..., None].expand(-1, -1, tensor.shape[-1]))


class Transformer(nn.Module):
    """Three steps that a detector calls in turn: encode, propose and decode."""

    output_eps = 1e-5  # the bound in inverse_sigmoid of the box that an output starts from

    @configurable
    def __init__(
        self,
        *,
        encoder: Encoder,
        num_classes: int,
        channels: int = 256,
        heads: int = 8,
        levels: int = 4,
        points: int = 4,
        ffn_channels: int = 2048,
        decoder_layers: int = 6,
        position_temperature: float = 20,
        position_offset: float = 0,
        head: type[Head] = Head,
        proposes: bool = True,
    ):
        """With ``proposes`` false it has no proposal head, and the detector brings its own."""
        super().__init__()
        self.channels, self.levels, self.num_classes = channels, levels, num_classes
        self.position_temperature, self.position_offset = position_temperature, position_offset
        sizes = (channels, heads, levels, points, ffn_channels)
        self.level_codes = None
        if encoder.uses_position:
            self.level_codes = nn.Parameter(torch.randn(levels, channels))
        self.encoder = encoder
        self.proposal_projection = nn.Linear(channels, channels)
        self.proposal_norm = nn.LayerNorm(channels)
        if proposes:
            self.proposal_head = head(channels, num_classes)
        self.box_position = xavier_mlp(2 * channels, channels, channels)
        self.decoder = nn.ModuleList(DecoderLayer(*sizes) for _ in range(decoder_layers))
        self.decoder_norm = nn.LayerNorm(channels)
        self.heads = nn.ModuleList(head(channels, num_classes) for _ in range(decoder_layers))
        nn.init.xavier_uniform_(self.proposal_projection.weight)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.TRANSFORMER
        return layer_sizes(cfg) | {
            "encoder": registered(cfg, "MODEL.TRANSFORMER.ENCODER", ENCODER_REGISTRY)(cfg),
            "num_classes": cfg.MODEL.DETECTOR.NUM_CLASSES,
            "decoder_layers": options.DECODER_LAYERS,
            "position_temperature": options.POSITION_TEMPERATURE,
            "position_offset": options.POSITION_OFFSET,
        }

    @property
    def stored_settings(self) -> dict[str, Any]:
        # No shape would tell that weights are read with another position code than they learnt.
        return {
            "MODEL.TRANSFORMER.POSITION_TEMPERATURE": self.position_temperature,
            "MODEL.TRANSFORMER.POSITION_OFFSET": self.position_offset,
        }

    def encode(self, maps: list[Tensor], padding: Padding) -> Memory:
        layout, position = layout_of(maps, padding), None
        if self.level_codes is not None:
            position = layout.position_code(
                self.level_codes, self.position_temperature, self.position_offset
            )
        return Memory(self.encoder(maps, position, layout), layout)

    def query_features(self, tokens: Tensor) -> Tensor:
        return self.proposal_norm(self.proposal_projection(tokens))

    def _proposal_features(self, tokens: Tensor, anchor_logits: Tensor) -> Tensor:
        return self.query_features(tokens.masked_fill(anchor_logits[..., :1] == math.inf, 0))

    @torch.no_grad()
    def best_tokens(self, memory: Memory, head: Head, count: int) -> Tensor:
        """The (B, count) tokens with the highest class logits, best first; or all, if fewer."""
        anchors = memory.layout.anchor_logits
        scores = head.classifier(self._proposal_features(memory.tokens, anchors)).amax(-1)
        # Unusable tokens all tie. One number for them keeps rounding from choosing among them.
        blank = self.query_features(torch.zeros_like(memory.tokens[:, :1]))
        scores = torch.where(anchors[..., 0] == math.inf, head.classifier(blank).amax(-1), scores)
        if torch.jit.is_tracing():  # ONNX has no other sort, and its TopK is stable
            return scores.topk(min(count, int(scores.shape[1])), dim=1).indices
        return scores.argsort(dim=1, descending=True, stable=True)[:, :count]

    def propose(self, memory: Memory, head: Head, chosen: Tensor) -> tuple[Predictions, Tensor]:
        """The predictions and features of (B, K) tokens. Only these need a box and a gradient."""
        anchor_logits = pick(memory.layout.anchor_logits, chosen)
        features = self._proposal_features(pick(memory.tokens, chosen), anchor_logits)
        return head(features, anchor_logits), features

    def decode(
        self,
        memory: Memory,
        queries: Tensor,
        boxes: Tensor,
        attn_mask: Tensor | None = None,
        *,
        heads: nn.ModuleList | None = None,
        revise: Callable[[Head, Tensor, Tensor], Tensor] | None = None,
    ) -> Predictions:
        """Refine boxes (B, Q, 4). Stacks every layer's predictions in training, else the last's.

        Args:
            attn_mask: which queries may read which, if not all.
            heads: in place of the transformer's own.
            revise: called between layers with (head, queries, boxes), for a new ``attn_mask``.
        """
        outputs = []
        head: Any
        for index, (layer, head) in enumerate(zip(self.decoder, heads or self.heads, strict=True)):
            last = index == len(self.decoder) - 1
            references = boxes.detach()
            position = self.box_position(self._box_code(references, memory.layout))
            queries = layer(queries, position, references, attn_mask, *memory)
            if self.training or last:
                # "Look forward twice": this loss also reaches the head that made `boxes`.
                start = inverse_sigmoid(boxes, self.output_eps)
                outputs.append(head(self.decoder_norm(queries), start))
            if not last:
                boxes = head.move(queries, inverse_sigmoid(references, 1e-3))
                attn_mask = revise(head, queries, boxes) if revise else attn_mask
        return Predictions.stack(outputs)

    def _box_code(self, boxes: Tensor, layout: Layout) -> Tensor:
        x, y, width, height = (boxes * layout.valid_ratios[:, :1].repeat(1, 1, 2)).unbind(-1)
        return sine_code(torch.stack([y, x, width, height], -1), self.channels // 2).flatten(-2)
