"""DINO (Zhang et al., 2023)."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ..losses import Criterion, Matches, match, name_losses, normaliser
from ..structures import Detections, Padding, Targets
from ..transfer import constant
from ..transformer import Denoiser, Memory, Predictions, Transformer
from .base import DETECTOR_REGISTRY, Detector, best_pairs

_NEVER = -1e4  # the logit of a query that does not count: its score, and its loss, are 0


@DETECTOR_REGISTRY.register()
class DINO(Detector):
    criterion = Criterion()
    averages_over_matches = False  # and not over objects, which may have several matches
    optional_parts: tuple[str, ...] = ("queries",)

    @configurable
    def __init__(
        self,
        *,
        transformer: Transformer,
        denoiser: Denoiser,
        num_queries: int = 900,
        learned_queries: bool = True,
        detections_per_image: int = 300,
    ):
        super().__init__()
        self.transformer, self.denoiser = transformer, denoiser
        self.num_queries, self.detections_per_image = num_queries, detections_per_image
        self.queries = None
        if learned_queries:
            self.queries = nn.Parameter(torch.empty(num_queries, transformer.channels))
            nn.init.xavier_uniform_(self.queries)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "transformer": Transformer(cfg),
            "denoiser": Denoiser(cfg),
            "num_queries": cfg.MODEL.DETECTOR.NUM_QUERIES,
            "learned_queries": cfg.MODEL.DETECTOR.LEARNED_QUERIES,
            "detections_per_image": cfg.TEST.DETECTIONS_PER_IMAGE,
        }

    def repeated_blocks(self) -> dict[str, list[nn.Module]]:
        encoder, decoder = self.transformer.encoder, self.transformer.decoder
        return {"encoder": encoder.repeated_blocks(), "decoder": list(decoder)}

    def get_maskable_class_count(self) -> int:
        return self.transformer.num_classes

    def matches_per_object(self) -> list[int]:
        """How many queries an object gets in each decoder layer, and then among the proposals.

        Without that last entry, the proposals get no loss.
        """
        return [1] * (len(self.transformer.decoder) + 1)

    def start_queries(self, memory: Memory) -> tuple[Tensor, Predictions]:
        """The decoder's first content, and the proposals whose boxes it starts from."""
        head = self.transformer.proposal_head
        best = self.transformer.best_tokens(memory, head, self.num_queries)
        proposals, features = self.transformer.propose(memory, head, best)
        if self.queries is None:
            return features.detach(), proposals
        return self.queries[: features.shape[1]].expand_as(features), proposals

    def refine(
        self, memory: Memory, content: Tensor, boxes: Tensor, attn_mask: Tensor | None, noisy: int
    ) -> tuple[Predictions, Tensor | None]:
        """Decode queries of which the first ``noisy`` are for denoising.

        Returns:
            The predictions; and which of the other queries count in each layer, (layers, B, Q),
            or None if all do.
        """
        return self.transformer.decode(memory, content, boxes, attn_mask), None

    def extra_losses(self, memory: Memory, padding: Padding, targets: Targets) -> dict[str, Tensor]:
        """The losses of a variant's training-only parts."""
        return {}

    def losses(self, maps: list[Tensor], padding: Padding, targets: Targets) -> dict[str, Tensor]:
        memory = self.transformer.encode(maps, padding)
        content, proposals = self.start_queries(memory)
        noisy = self.denoiser(targets)
        split, layers = noisy.content.shape[1], range(len(self.transformer.decoder))
        outputs, eligible = self.refine(
            memory,
            torch.cat([noisy.content, content], dim=1),
            torch.cat([noisy.boxes, proposals.boxes.detach()], dim=1),
            noisy.attn_mask(content.shape[1]),
            split,
        )
        found, denoised = outputs.queries(slice(split, None)), outputs.queries(slice(split))
        repeats, names = self.matches_per_object(), list(map(str, layers))
        if len(repeats) > len(layers):
            found, names = found.extended(proposals), [*names, "enc"]
        if eligible is not None:
            eligible = torch.cat([eligible, torch.ones_like(eligible[:1])])[: len(names)]
            found = found._replace(logits=found.logits.masked_fill(~eligible[..., None], _NEVER))

        counts = constant([len(targets.classes), noisy.positives.numel()], targets.boxes)
        objects, positives = normaliser(counts)
        terms = self.criterion(
            found, match(found, targets, repeats, eligible), targets, rivals=True
        )
        divisor = normaliser(terms["weight"]) if self.averages_over_matches else objects
        noisy_terms = self.criterion(
            denoised, Matches.given(noisy.positives, targets, len(layers)), targets
        )
        return (
            name_losses(terms, divisor, names)
            | name_losses(noisy_terms, positives, [f"dn{layer}" for layer in layers])
            | self.extra_losses(memory, padding, targets)
        )

    def last_predictions(self, maps: list[Tensor], padding: Padding) -> Predictions:
        """The predictions of the decoder's last layer, in inference."""
        memory = self.transformer.encode(maps, padding)
        content, proposals = self.start_queries(memory)
        (logits, boxes), eligible = self.refine(memory, content, proposals.boxes, None, 0)
        if eligible is None:
            return Predictions(logits[-1], boxes[-1])
        return Predictions(logits[-1].masked_fill(~eligible[-1, ..., None], _NEVER), boxes[-1])

    def candidates(self, maps: list[Tensor], padding: Padding) -> Detections:
        return best_pairs(*self.last_predictions(maps, padding), self.detections_per_image)
