"""Count a model's parameters and FLOPs, and time it, by backbone, neck and detector."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .arguments import CONFIG, WEIGHTS, add_overrides, add_size, parse_size
from .console import log_to_console
from .loading import load_extension


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--weights", metavar="W", help=WEIGHTS)
    source("--config-file", metavar="C", help=f"{CONFIG}, whose model gets random weights")
    add_size(parser)
    add_overrides(parser)


def _model(args: Namespace) -> tuple[Any, Any]:
    from detectron2.modeling import build_model

    from scarf_detr.checkpoint import load_model
    from scarf_detr.config import load_config
    from scarf_detr.config.unread import OF_TRAINING
    from scarf_detr.modeling.config_check import check_model_config

    if args.weights:
        return load_model(args.weights, args.opts, OF_TRAINING)[:2]
    cfg = load_config(args.config_file, args.opts)
    check_model_config(cfg)
    cfg.MODEL.WEIGHTS = "random"  # a backbone then leaves its ImageNet weights unfetched
    return build_model(cfg).eval(), cfg


def run(args: Namespace) -> None:
    size = parse_size(args.size)
    load_extension()
    import torch

    from scarf_detr.data.augmentation import tested_size
    from scarf_detr.inference.profiling import PARTS, count_flops, count_weights, time_parts
    from scarf_detr.modeling import optimise_for_cpu
    from scarf_runtime.rig import Rig
    from scarf_runtime.tables import format_rows

    log_to_console()
    model, cfg = _model(args)
    height, width = size = size or tested_size(cfg, Rig.from_config(cfg.INPUT))
    optimise_for_cpu(model)
    columns = {"parameters, M": [count / 1e6 for count in count_weights(model)]}
    for title, cameras in {"a pair": 2, "one image": 1}.items():
        columns[f"GFLOPs, {title}"] = [x / 1e9 for x in count_flops(model, size, cameras)]
        columns[f"ms, {title}"] = time_parts(model, size, cameras)
    cells = [[f"{x:.2f}" for x in (*values, sum(values))] for values in columns.values()]
    rows = [list(row) for row in zip([*PARTS, "all"], *cells, strict=True)]
    threads = f", {torch.get_num_threads()} threads" * (model.device.type == "cpu")
    print(f"At {width}x{height}, in torch on {model.device}{threads}. A multiply-add is two FLOPs.")
    print(format_rows([["part", *columns], *rows]))
