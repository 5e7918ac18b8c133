"""DDQ-DETR (Zhang et al., 2023): many proposals, thinned by suppression to distinct queries."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import configurable
from torch import Tensor, nn

from ..boxes import corners
from ..losses import DenseCriterion, match, name_losses, normaliser
from ..structures import Padding, Targets
from ..suppression import survivors
from ..transformer import Head, Memory, Predictions, pick
from .base import DETECTOR_REGISTRY
from .dino import DINO

_IOU = 0.8  # two queries that overlap by more than this are duplicates
_DENSE_RATIO, _DENSE_MATCHES = 1.5, 4  # dense queries for each distinct one, and for each object


def _distinct(boxes: Tensor, scores: Tensor) -> Tensor:
    """(B, N): which of each image's corners survive. They lie within -0.5 and 1.5."""
    return torch.stack(survivors(boxes.unbind(), scores.unbind(), _IOU, span=2))


@DETECTOR_REGISTRY.register()
class DDQ(DINO):
    optional_parts = ("query_map", "dense_proposal_head", "dense_heads")
    exports_batches = False
    last_step = "drop_zeros"  # a suppressed query has a score of 0

    @configurable
    def __init__(self, **dino: Any):
        super().__init__(**dino | {"learned_queries": False})
        sizes = self.transformer.channels, self.transformer.num_classes
        self.query_map = nn.Linear(sizes[0], sizes[0])
        self.dense_proposal_head = Head(*sizes)
        self.dense_heads = nn.ModuleList(Head(*sizes) for _ in self.transformer.heads)

    @torch.no_grad()
    def _distinct_tokens(self, memory: Memory) -> Tensor:
        """(B, Q) tokens that survive suppression, best first; -1 where too few do."""
        transformer, count = self.transformer, int(memory.tokens.shape[1])
        ranked = transformer.best_tokens(memory, transformer.proposal_head, count)
        # Suppression never looks down the ranking, so the best few thousand usually settle it.
        length = ranked.shape[1] if torch.jit.is_tracing() else 2 * self.num_queries
        while True:
            best = ranked[:, :length]
            boxes = corners(transformer.propose(memory, transformer.proposal_head, best)[0].boxes)
            order = torch.arange(best.shape[1], 0, -1, device=best.device).to(boxes)
            kept = _distinct(boxes, order.expand(boxes.shape[0], -1))
            if length >= ranked.shape[1] or kept.sum(1).min() >= self.num_queries:
                break
            length *= 2
        spare = (0, self.num_queries)
        places = F.pad(order * kept, spare).topk(self.num_queries, dim=1).indices
        return F.pad(best.masked_fill(~kept, -1), spare, value=-1).gather(1, places)

    def start_queries(self, memory: Memory) -> tuple[Tensor, Predictions]:
        tokens = self._distinct_tokens(memory)
        spare, tokens = tokens[..., None] < 0, tokens.masked_fill(tokens < 0, 0)
        (logits, boxes), _ = self.transformer.propose(
            memory, self.transformer.proposal_head, tokens
        )
        content = self.query_map(pick(memory.tokens.detach(), tokens)).masked_fill(spare, 0)
        return content, Predictions(logits.masked_fill(spare, 0), boxes.masked_fill(spare, 0.5))

    def refine(
        self, memory: Memory, content: Tensor, boxes: Tensor, attn_mask: Tensor | None, noisy: int
    ) -> tuple[Predictions, Tensor | None]:
        batch, count = content.shape[:2]
        eligible = [content.new_ones(batch, count - noisy, dtype=torch.bool)]

        @torch.no_grad()
        def suppress(head: Head, queries: Tensor, boxes: Tensor) -> Tensor:
            scores = head.classifier(queries[:, noisy:]).float().amax(-1)
            rivals = corners(boxes[:, noisy:]) * eligible[-1][..., None]
            kept = _distinct(rivals, scores) & eligible[-1]
            # Only two suppressed queries are hidden from each other.
            reads = kept[:, :, None] | kept[:, None, :]
            # The authors read the kept set back from row 0 of this mask, so while the first query
            # is kept, all count as kept. Their weights were trained that way.
            eligible.append(reads[:, 0])
            if attn_mask is None:
                return reads[:, None]
            return attn_mask & F.pad(reads[:, None], (noisy, 0, noisy, 0), value=True)

        outputs = self.transformer.decode(memory, content, boxes, attn_mask, revise=suppress)
        return outputs, torch.stack(eligible)

    def extra_losses(self, memory: Memory, padding: Padding, targets: Targets) -> dict[str, Tensor]:
        """Dense queries: unsuppressed, hidden from the others, and with heads of their own."""
        transformer, head = self.transformer, self.dense_proposal_head
        tokens = transformer.best_tokens(memory, head, int(_DENSE_RATIO * self.num_queries))
        proposals, _ = transformer.propose(memory, head, tokens)
        content = self.query_map(pick(memory.tokens.detach(), tokens))
        found = transformer.decode(
            memory, content, proposals.boxes.detach(), heads=self.dense_heads
        )
        found = found.extended(proposals)

        # The authors' cost takes the sigmoid of scores that have had one already.
        scored, repeats = (
            found._replace(logits=found.logits.sigmoid()),
            [_DENSE_MATCHES] * len(found.boxes),
        )
        terms = DenseCriterion()(
            found, match(scored, targets, repeats, corner_l1=True), targets, rivals=True
        )
        del terms["l1"]
        layers = [f"dense{layer}" for layer in (*range(len(self.dense_heads)), "enc")]
        return name_losses(terms, normaliser(terms["weight"]), layers)
