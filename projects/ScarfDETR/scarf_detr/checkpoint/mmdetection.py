"""Translates the weights of MMDetection's DINO, Align-DETR, DDQ and Co-DINO into our names."""

import re

from torch import Tensor

from ..modeling.backbone.resnet import convert_resnet
from ..weights import rename

_SWIN = [
    (r"^patch_embed\.projection", "patch_embed.proj"),
    (r"^stages\.(\d)\.downsample", lambda match: f"stages.{int(match[1]) + 1}.downsample"),
    (r"^patch_embed\.", "stages.0.downsample."),
    (r"attn\.w_msa", "attn"),
    (r"relative_position_bias_table", "bias_table"),
    (r"ffn\.layers\.(\d)(\.0)?", r"mlp.layers.\1"),
    (r"^norm(\d)", lambda match: f"out_norms.stage{int(match[1]) + 1}"),
]

_NECK = [
    (r"^neck\.convs", "neck.merges"),
    (r"^neck\.extra_convs", "neck.extras"),
    (r"\.gn\.", ".norm."),
]

# Co-DINO has a transformer of its own, with other names for DINO's parts.
_CO_DINO_TO_DINO = [
    (r"^query_head\.(cls|reg)_branches", r"bbox_head.\1_branches"),
    (r"^query_head\.(dn_generator\.)?label_embedding", "dn_query_generator.label_embedding"),
    (r"^query_head\.(transformer\.)?", ""),
    (r"^level_embeds$", "level_embed"),
    (r"^query_embed\.", "query_embedding."),
    (r"^enc_output\.", "memory_trans_fc."),
    (r"^enc_output_norm", "memory_trans_norm"),
    (r"attentions\.0", "self_attn"),
    (r"attentions\.1", "cross_attn"),
    (r"ffns\.0", "ffn"),
    (r"ref_point_head\.(\d)", lambda match: f"ref_point_head.layers.{int(match[1]) // 2}"),
]

_TRANSFORMER = [
    (r"^bbox_head\.(aux_)?cls_branches\.(\d+)", r"\1heads.\2.classifier"),
    (
        r"^bbox_head\.(aux_)?reg_branches\.(\d+)\.(\d)",
        lambda match: f"{match[1] or ''}heads.{match[2]}.box.layers.{int(match[3]) // 2}",
    ),
    (r"^level_embed$", "level_codes"),
    (r"^memory_trans_fc", "proposal_projection"),
    (r"^memory_trans_norm", "proposal_norm"),
    (r"^decoder\.ref_point_head", "box_position"),
    (r"^decoder\.norm\.", "decoder_norm."),
    (r"^(encoder|decoder)\.layers\.", r"\1."),
    (r"self_attn\.attn\.in_proj_", "self_attention.qkv."),
    (r"self_attn\.attn\.out_proj", "self_attention.output"),
    (r"(self|cross)_attn", "attention"),
    (r"sampling_offsets", "offsets"),
    (r"attention_weights", "logits"),
    (r"(value|output)_proj", r"\1"),
    (r"norms\.(\d)", lambda match: f"norm{int(match[1]) + 1}"),
    (r"ffn\.layers\.0\.0", "ffn.layers.0"),
]

_OUTSIDE_THE_TRANSFORMER = [
    (r"^query_embedding\.weight", "queries"),
    (r"^dn_query_generator", "denoiser"),
    (r"^aux_heads", "dense_heads"),
    (
        r"^aux_pos_trans(_norm)?\.(\d)",
        lambda m: f"box_contents.{('roi', 'atss')[m[2] != '0']}.{int(bool(m[1]))}",
    ),
    (r"^rpn_head\.rpn_conv", "rpn.head.conv"),
    (r"^rpn_head\.rpn_cls", "rpn.head.objectness_logits"),
    (r"^rpn_head\.rpn_reg", "rpn.head.anchor_deltas"),
    (
        r"^roi_head\.0\.bbox_head\.shared_fcs\.(\d)",
        lambda match: f"roi_head.head.fc{int(match[1]) + 1}",
    ),
    (r"^roi_head\.0\.bbox_head\.fc_cls", "roi_head.classifier"),
    (r"^roi_head\.0\.bbox_head\.fc_reg", "roi_head.class_deltas"),
    (r"^bbox_head\.0\.", "atss."),
    (r"cls_convs\.0", "class_tower"),
    (r"reg_convs\.0", "box_tower"),
    (r"_tower\.conv", "_tower.0"),
    (r"_tower\.gn", "_tower.1"),
    (r"atss_cls", "classifier"),
    (r"atss_reg", "deltas"),
    (r"atss_centerness", "centreness"),
    (r"(scales\.\d)\.scale", r"\1"),
]
_IN_THE_TRANSFORMER = r"^(?=heads\.|level_codes|proposal_|box_position|encoder\.|decoder[._])"
_DUPLICATE = "decoder.aux_reg_branches."  # DDQ lends these to its decoder while it trains


def is_mmdetection(weights: dict[str, Tensor]) -> bool:
    return "neck.convs.0.conv.weight" in weights


def _convert_swin(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    converted = {}
    for name, tensor in weights.items():
        if ".downsample." in name:  # from a cell's (channel, row, column) to (column, row, channel)
            tensor = tensor.unflatten(-1, (-1, 2, 2)).transpose(-1, -3).flatten(-3)
        if not name.endswith("relative_position_index"):
            converted[rename(name, _SWIN)] = tensor
    return converted


def convert_mmdetection(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The same detector in our names, with a PlainNeck. A name that is not known stays unknown."""
    weights = {rename(name, _CO_DINO_TO_DINO): tensor for name, tensor in weights.items()}
    backbone = {
        name.removeprefix("backbone."): tensor
        for name, tensor in weights.items()
        if name.startswith("backbone.")
    }
    backbone = convert_resnet(backbone) if "conv1.weight" in backbone else _convert_swin(backbone)
    converted = {f"backbone.{name}": tensor for name, tensor in backbone.items()}

    # The heads after the decoder's last read the encoder.
    layers = len({m[1] for name in weights if (m := re.match(r"decoder\.layers\.(\d+)", name))})
    detector = [
        *_TRANSFORMER,
        (rf"^heads\.{layers}\.", "proposal_head."),
        (rf"^heads\.{layers + 1}\.", "dense_proposal_head."),
        *_OUTSIDE_THE_TRANSFORMER,
        (_IN_THE_TRANSFORMER, "transformer."),
        ("^", "detector."),
    ]
    for name, tensor in weights.items():
        if not name.startswith(("backbone.", _DUPLICATE)):
            converted[rename(name, _NECK if name.startswith("neck.") else detector)] = tensor
    return converted
