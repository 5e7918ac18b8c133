"""Hugging Face hosts, tiny and with random weights."""

import torch
import transformers as hf
from detectron2.modeling import build_model

from helpers import randomise
from scarf_detr.checkpoint.hosts import config_for_host

CLASSES = ["bus", "Person", "kite", "car"]
SMALL = {"d_model": 32, "decoder_ffn_dim": 32, "decoder_layers": 2, "num_queries": 10}
LAYERS = {
    "encoder_layers": 1,
    "encoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4}
RESNET = {"model_type": "resnet", "out_indices": [2, 3, 4], "layer_type": "basic", **STAGES}
HYBRID = LAYERS | {
    "backbone_config": RESNET | {"model_type": "rt_detr_resnet"},
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [16, 16, 32],
    "decoder_in_channels": [32] * 3,
    "hidden_expansion": 0.25,
}
FINE = HYBRID | {"decoder_n_points": [2, 4, 1], "depth_mult": 0.34, "max_num_bins": 8}
VIT = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3, "mlp_ratio": 1}
VIT |= {"patch_size": 8, "out_indices": [1, 2]}
GROUPS = {"group_detr": 2, "decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 2}
GROUPS |= {"c2f_num_blocks": 1, "dropout": 0.0}
LW_VIT = {"model_type": "lw_detr_vit", "num_windows": 4, "window_block_indices": [0]}
LW_VIT |= {"pretrain_image_size": 32, **VIT}
RF_VIT = {"model_type": "rf_detr_dinov2", "num_windows": 2, "image_size": 32, **VIT}
TWO_STAGES = {"two_stage": True, "with_box_refine": True, "two_stage_num_proposals": 10}

# By name, the model type and its settings.
HOSTS = {
    "detr": ("detr", LAYERS | {"backbone_config": RESNET}),
    "deformable_detr": ("deformable_detr", LAYERS | {"backbone_config": RESNET}),
    "two_stage": ("deformable_detr", LAYERS | TWO_STAGES | {"backbone_config": RESNET}),
    "rt_detr": ("rt_detr", HYBRID),
    "rt_detr_v2": ("rt_detr_v2", HYBRID),
    "d_fine": ("d_fine", FINE),
    "deimv2": ("deimv2", FINE),
    "lw_detr": ("lw_detr", GROUPS | {"backbone_config": LW_VIT, "projector_scale_factors": [1.0]}),
    "rf_detr": ("rf_detr", GROUPS | {"backbone_config": RF_VIT}),
}


def processor_of(kind):
    """As each family's conversion script writes it, but for small images."""
    square = {"size": {"height": 96, "width": 96}}
    if kind in ("detr", "deformable_detr"):
        make = hf.DetrImageProcessor if kind == "detr" else hf.DeformableDetrImageProcessor
        return make(size={"shortest_edge": 96, "longest_edge": 160})
    if kind in ("lw_detr", "rf_detr"):
        return hf.DeformableDetrImageProcessor(**square)
    return hf.RTDetrImageProcessor(**square)


def save_host(name, folder, noise=0.1, **changes):
    kind, settings = HOSTS[name]
    settings = SMALL | {"id2label": dict(enumerate(CLASSES))} | settings | changes
    settings["backbone_config"] = hf.AutoConfig.for_model(**settings["backbone_config"])
    torch.manual_seed(0)
    host = hf.AutoModelForObjectDetection.from_config(hf.AutoConfig.for_model(kind, **settings))
    randomise(host, noise).save_pretrained(folder)
    processor_of(kind).save_pretrained(folder)
    return folder


def scarf(folder, *overrides):
    """A host under its family's preset, and that config."""
    cfg = config_for_host(folder)
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", *overrides])
    return build_model(cfg), cfg
