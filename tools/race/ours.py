"""Our side: trains on one thread, exports, and scores the export."""

from collections.abc import Sequence
from pathlib import Path

import torch
from detectron2.config import CfgNode

from scarf_detr.checkpoint import load_model
from scarf_detr.engine import Trainer, evaluate
from scarf_detr.evaluation import RESULT_FILE, Benchmark
from scarf_detr.export import export_onnx
from scarf_detr.inference.onnx_model import load_onnx
from scarf_runtime.images import Size
from study.runs import Detections, claim_folder, read_detections, scores_folder


def exported_file(folder: Path, size: Size) -> Path:
    return folder / f"{size[0]}x{size[1]}.onnx"


def run_ours(cfg: CfgNode, benchmark: Benchmark, sizes: Sequence[Size]) -> Detections:
    """The detections of the export at the first size, from the run in OUTPUT_DIR."""
    folder = Path(cfg.OUTPUT_DIR)
    claim_folder(folder, cfg)
    scores = scores_folder(folder, benchmark)
    if not (scores / RESULT_FILE).exists():
        torch.set_num_threads(1)
        trainer = Trainer(cfg, resume=True)
        trainer.train()
        trained = load_model(trainer.folder.final, ["MODEL.DEVICE", "cpu"])
        for size in sizes:
            export_onnx(*trained, size, exported_file(folder, size))
        model, own_cfg, classes = load_onnx(exported_file(folder, sizes[0]))
        evaluate(own_cfg, model, classes, [benchmark.name], scores)
    return read_detections(scores, benchmark, ["both", *benchmark.modalities])
