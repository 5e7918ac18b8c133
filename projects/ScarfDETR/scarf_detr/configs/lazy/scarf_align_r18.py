"""A small Scarf-Align-DETR as a LazyConfig, for Detectron2's tools/lazyconfig_train_net.py.

    python lazyconfig_train_net.py --config-file scarf_align_r18.py data.path=rig.yaml \\
        model.detector.transformer.num_classes=2 train.device=cpu
"""

import detectron2.data.transforms as T
import torch
from detectron2.config import LazyCall as L
from detectron2.data import build_detection_test_loader, build_detection_train_loader
from detectron2.solver import WarmupParamScheduler, get_default_optimizer_params
from fvcore.common.param_scheduler import CosineParamScheduler
from omegaconf import OmegaConf

from scarf_detr.data import PairedDatasetMapper, load_records, manifest_split
from scarf_detr.evaluation import ModalityEvaluator
from scarf_detr.modeling import AlignDETR, ScarfDETR, ScarfNeck, TimmBackbone
from scarf_detr.modeling.transformer import DeformableEncoder, Denoiser, Transformer

data = {"path": "???"}  # a manifest with a train and a test split
_train, _test = (L(manifest_split)(path="${data.path}", split=x) for x in ("train", "test"))

_sizes = {"channels": 128, "heads": 4, "levels": 3, "points": 4, "ffn_channels": 384}
model = L(ScarfDETR)(
    backbone=L(TimmBackbone)(name="resnet18", weights="timm/resnet18.a1_in1k", freeze_at=2),
    neck=L(ScarfNeck)(
        in_channels=[128, 256, 512], heads=[4, 8, 16], channels=128, levels=3, blocks=1, ffn_ratio=1
    ),
    detector=L(AlignDETR)(
        transformer=L(Transformer)(
            encoder=L(DeformableEncoder)(layers=1, **_sizes),
            num_classes="???",
            decoder_layers=3,
            **_sizes,
        ),
        denoiser=L(Denoiser)(
            num_classes="${..transformer.num_classes}", channels=128, positives=30
        ),
        num_queries=100,
        learned_queries=False,
    ),
    pixel_mean=[123.675, 116.28, 103.53],
    pixel_std=[58.395, 57.12, 57.375],
    nms_iou=0.7,
)

_resize = L(T.ResizeShortestEdge)(short_edge_length=256, max_size=640)
dataloader = OmegaConf.create()
dataloader.train = L(build_detection_train_loader)(
    dataset=L(load_records)(name=_train),
    mapper=L(PairedDatasetMapper)(is_train=True, augmentations=[_resize, L(T.RandomFlip)()]),
    total_batch_size=4,
)
dataloader.test = L(build_detection_test_loader)(
    dataset=L(load_records)(name=_test),
    mapper=L(PairedDatasetMapper)(is_train=False, augmentations=[_resize]),
)
dataloader.evaluator = L(ModalityEvaluator)(dataset_name=_test)

optimizer = L(torch.optim.AdamW)(
    params=L(get_default_optimizer_params)(weight_decay_norm=0.0), lr=2e-4, weight_decay=0.05
)
lr_multiplier = L(WarmupParamScheduler)(
    scheduler=L(CosineParamScheduler)(start_value=1, end_value=0),
    warmup_factor=0.02,
    warmup_length=0.03,
)
train = {
    "output_dir": "output",
    "init_checkpoint": "",
    "max_iter": 1600,
    "amp": {"enabled": False},
    "ddp": {"broadcast_buffers": False},
    "checkpointer": {"period": 400, "max_to_keep": 3},
    "eval_period": 0,
    "log_period": 20,
    "device": "cuda",
}
