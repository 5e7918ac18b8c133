"""Time each preset's pair beside its host run twice, in torch and exported.

The hosts have their published sizes, as the library's conversion scripts give them, and random
weights. So nothing is downloaded.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from detectron2.modeling import build_model

from scarf_detr.config import load_config
from scarf_detr.export import export_onnx
from scarf_detr.export.cost import bare_pair
from scarf_detr.export.graph import as_model, fold_constants
from scarf_detr.export.parts import trace
from scarf_detr.modeling import optimise_for_cpu
from scarf_runtime.engines.onnxruntime import open_session
from scarf_runtime.engines.openvino import compile_options, shared_core
from scarf_runtime.memory import reuse_freed_memory
from scarf_runtime.tables import format_rows
from scarf_runtime.timing import milliseconds

_HGNET_B0 = {
    "model_type": "hgnet_v2",
    "hidden_sizes": [128, 256, 512, 1024],
    "stem_channels": [3, 16, 16],
    "stage_in_channels": [16, 64, 256, 512],
    "stage_mid_channels": [16, 32, 64, 128],
    "stage_out_channels": [64, 256, 512, 1024],
    "stage_num_blocks": [1, 1, 2, 1],
    "stage_numb_of_layers": [3, 3, 3, 3],
    "use_learnable_affine_block": True,
    "out_indices": [3, 4],
}
_NANO = {
    "backbone_config": _HGNET_B0,
    "encoder_in_channels": [512, 1024],
    "feat_strides": [16, 32],
    "encoder_hidden_dim": 128,
    "encode_proj_layers": [1],
    "encoder_ffn_dim": 512,
    "hidden_expansion": 0.34,
    "depth_mult": 0.5,
    "d_model": 128,
    "decoder_in_channels": [128, 128],
    "decoder_ffn_dim": 512,
    "num_feature_levels": 2,
    "decoder_layers": 3,
    "decoder_n_points": [6, 6],
}
_RESNET_18 = {"model_type": "rt_detr_resnet", "layer_type": "basic", "out_indices": [2, 3, 4]}
_RESNET_18 |= {"hidden_sizes": [64, 128, 256, 512], "depths": [2, 2, 2, 2]}
_VIT_TINY = {"model_type": "lw_detr_vit", "hidden_size": 192, "num_hidden_layers": 6}
_VIT_TINY |= {"window_block_indices": [0, 2, 4], "out_indices": [2, 4, 6]}
_DINOV2 = {"model_type": "rf_detr_dinov2", "hidden_size": 384, "num_attention_heads": 6}
_DINOV2 |= {"patch_size": 16, "num_windows": 2, "image_size": 384, "out_indices": [3, 6, 9, 12]}
HOSTS: dict[str, dict[str, Any]] = {
    "scarf_dfine_n": {"model_type": "d_fine", **_NANO},
    "scarf_deimv2_n": {"model_type": "deimv2", **_NANO},
    "scarf_rtdetr_v2_r18": {
        "model_type": "rt_detr_v2",
        "backbone_config": _RESNET_18,
        "encoder_in_channels": [128, 256, 512],
        "hidden_expansion": 0.5,
        "decoder_layers": 3,
    },
    "scarf_lw_detr_t": {
        "model_type": "lw_detr",
        "backbone_config": _VIT_TINY,
        "projector_scale_factors": [1.0],
        "num_queries": 100,
        "decoder_n_points": 2,
    },
    "scarf_rf_detr_n": {
        "model_type": "rf_detr",
        "backbone_config": _DINOV2,
        "decoder_layers": 2,
        "decoder_n_points": 2,
    },
}
Task = Callable[[], object]


def _host(preset: str) -> Any:
    settings, make = dict(HOSTS[preset]), transformers.AutoConfig.for_model
    settings["backbone_config"] = make(**settings["backbone_config"])
    config = make(**settings, num_labels=80)
    torch.manual_seed(0)
    host = transformers.AutoModelForObjectDetection.from_config(config)
    # An export is checked against torch, and as a host starts, all of its proposals tie.
    for weight in host.parameters():
        weight += 0.02 * torch.randn_like(weight)
    with ExitStack() as hooks:
        for norm in (x for x in host.modules() if hasattr(x, "running_mean")):
            hooks.enter_context(norm.register_forward_pre_hook(_take_statistics))
        host.eval()(pixel_values=torch.rand(1, 3, 384, 384))
    return host


def _take_statistics(norm: Any, inputs: tuple[torch.Tensor]) -> None:
    norm.running_mean[:], norm.running_var[:] = inputs[0].mean((0, 2, 3)), inputs[0].var((0, 2, 3))


def _exported(host: Any, pixels: torch.Tensor, file: Path) -> dict[str, Task]:
    def run(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = host(pixel_values=x)
        return outputs.logits, outputs.pred_boxes

    graph = trace(host, run, {"pixels": pixels}, ["logits", "boxes"], is_fixed=True)
    file.write_bytes(fold_constants(as_model(graph)).SerializeToString())
    compiled = shared_core().compile_model(file, "CPU", compile_options(in_fp32=True))
    return {
        "onnxruntime": partial(open_session(file, "cpu").run, None, {"pixels": pixels.numpy()}),
        "openvino": partial(compiled.create_infer_request().infer, [pixels.numpy()]),
    }


@torch.no_grad()
def measure(preset: str, folder: Path, args: argparse.Namespace) -> list[str]:
    host = _host(preset)
    host.save_pretrained(folder)
    settings = ["MODEL.HUB.NAME", str(folder), "MODEL.DEVICE", "cpu", *args.set]
    cfg = load_config(f"hub/{preset}.yaml", settings)
    model, size = build_model(cfg).eval(), tuple(cfg.INPUT.FIXED_SIZE)
    export_onnx(model, cfg, list(map(str, range(80))), size, folder / "pair.onnx", mode=args.mode)
    pixels = torch.rand(1, 3, *size)
    pair = [{"images": dict.fromkeys(model.modalities, (255 * pixels[0]).byte())}]

    tasks: dict[str, tuple[Task, Task]] = {}
    tasks["torch"] = partial(optimise_for_cpu(model), pair), partial(host, pixel_values=pixels)
    for engine, theirs in _exported(host, pixels, folder / "host.onnx").items():
        tasks[engine] = bare_pair(folder / "pair.onnx", engine), theirs
    row = [preset, f"{sum(x.numel() for x in host.parameters()) / 1e6:.1f}"]
    for ours, once in (milliseconds(both, args.seconds) for both in tasks.values()):
        row.append(f"{ours:.0f} / {2 * once:.0f} = {ours / (2 * once):.2f}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=list(HOSTS), choices=list(HOSTS))
    parser.add_argument("--seconds", type=float, default=6, help="to spend on each figure")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY VALUE", help="for our models")
    parser.add_argument("--mode", default="", choices=["", "both"], help="as for export")
    args = parser.parse_args()
    reuse_freed_memory(True)
    transformers.logging.disable_progress_bar()
    rows = [
        ["ms: a pair / the host twice", "host's weights, M", "torch", "ONNX Runtime", "OpenVINO"]
    ]
    for preset in args.presets:
        with TemporaryDirectory() as folder:
            rows.append(measure(preset, Path(folder), args))
        print(*rows[-1], sep=", ", flush=True)
    print(format_rows(rows))


if __name__ == "__main__":
    main()
