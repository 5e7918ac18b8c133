"""Score a model on a set whose second camera is cut down to the middle of the picture."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from scarf_detr.checkpoint import load_model
from scarf_detr.data import build_mapper
from scarf_detr.data.reading import read_record
from scarf_detr.engine import use_manifest
from scarf_detr.engine.evaluate import build_evaluator
from scarf_detr.modeling import optimise_for_cpu
from scarf_detr_command.console import plain_errors
from scarf_runtime.memory import reuse_freed_memory
from scarf_runtime.tables import format_rows

_SHARES = (0.25, 0.45, 0.75)  # of the picture's area


def _middle(size: Sequence[int], share: float) -> np.ndarray:
    top, left = (round(side * (1 - share**0.5) / 2) for side in size[:2])
    coverage = np.zeros((*size[:2], 1), np.uint8)
    coverage[top:-top, left:-left] = 255
    return coverage


@plain_errors()
@torch.no_grad()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", required=True, metavar="W")
    parser.add_argument("--data", required=True, metavar="M", help="a manifest of complete pairs")
    parser.add_argument("--split", default="val")
    parser.add_argument("--every", type=int, default=1, help="score only each so many pairs")
    args = parser.parse_args(argv)
    reuse_freed_memory(of_any_size=True)
    model, cfg, classes = load_model(args.weights, ["INPUT.PARTIAL_VIEWS", True])
    evaluator = build_evaluator(cfg, use_manifest(cfg, args.data)[args.split], classes)
    mapper, (first, second) = build_mapper(cfg, False), optimise_for_cpu(model).modalities
    found: dict[str, dict[Any, np.ndarray]] = defaultdict(dict)
    for record in evaluator.benchmark.records[:: args.every]:
        images, size = read_record(record, (first, second)), (record["height"], record["width"])
        whole, padding = model.encode([mapper(record)["images"][first]])
        fused = {f"{first} alone": model.fuse(whole, None)}
        for share in _SHARES:
            coverage = _middle(size, share)
            arrays = images | {second: images[second] & coverage}
            sample = mapper(record | {"arrays": arrays, "coverage": {second: coverage}})
            part, _ = model.encode([sample["images"][second]])
            fused[f"{share:.0%} covered"] = model.fuse(whole, part, model.trust([sample], padding))
            fused[f"{share:.0%}, the rest as black"] = model.fuse(whole, part)
        for name, maps in fused.items():
            found[name][record["image_id"]] = evaluator.rows(model.detect(maps, padding, [size])[0])
    scores = {name: evaluator.benchmark.score_images(images) for name, images in found.items()}
    rows = [[name, f"{x['AP']:.1f}", f"{x['AP50']:.1f}"] for name, x in scores.items()]
    print(format_rows([["", "AP", "AP50"], *rows]))


if __name__ == "__main__":
    main()
