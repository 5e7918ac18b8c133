"""Train a detector, tune a trained one, or evaluate one under a config."""

import logging
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from scarf_runtime.errors import InputError, some
from scarf_runtime.zoo import DEFAULT_MODEL

from .arguments import CONFIG, WEIGHTS, add_overrides
from .console import log_to_console, log_to_file, next_step, plain_errors
from .loading import load_extension, load_plugins

_DEFAULT_CONFIG = "realtime/scarf_nano.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", metavar="C", help=f"{CONFIG} (default: {_DEFAULT_CONFIG})")
    add("--weights", metavar="W", help=f"the model to tune, under its own config: {WEIGHTS}")
    add("--data", metavar="M", help="a manifest; sets the data sets and the classes")
    add(
        "--minutes",
        type=float,
        metavar="N",
        help="train for about this long; a resumed run keeps it",
    )
    add("--dry-run", action="store_true", help="check it all, and tell its time and memory")
    add("--eval-only", action="store_true", help="score MODEL.WEIGHTS, or the run in OUTPUT_DIR")
    add("--resume", action="store_true", help="go on with the run in OUTPUT_DIR, if there is one")
    add("--num-gpus", type=int, default=1, help="processes on this machine, on GPUs or the CPU")
    add("--num-machines", type=int, default=1)
    add("--machine-rank", type=int, default=0, help="this machine's number, from 0")
    add("--dist-url", default="auto", help="tcp://FIRST_MACHINE:PORT, for several machines")
    add_overrides(parser)


def run(args: Namespace) -> None:
    if not (args.config_file or args.weights):
        if not args.data:
            raise InputError(
                f"Give --data to fine-tune {DEFAULT_MODEL}, --config-file to train another model, "
                "or --weights to tune one."
            )
        args.config_file = _DEFAULT_CONFIG
    if args.weights and args.eval_only:
        raise InputError("To score --weights, use `scarf-detr evaluate`.")
    load_extension()
    from scarf_detr.engine import launch

    if args.dry_run and args.eval_only:
        raise InputError("--dry-run tries training steps, so it does not go with --eval-only.")
    if args.minutes is not None:
        if args.eval_only or not args.minutes > 0:
            raise InputError("Give --minutes above 0, and not with --eval-only.")
        args.opts = [*args.opts, "SOLVER.MINUTES", args.minutes]
    device = _config(args).MODEL.DEVICE
    job = (args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    launch(partial(_run_rank, args), device, *job)


def _config(args: Namespace) -> Any:
    from scarf_detr.config import load_config
    from scarf_detr.engine import tuning_config

    if not args.config_file:
        return tuning_config(args.weights, args.opts)
    tuning = ["MODEL.WEIGHTS", args.weights, "SOLVER.TUNING", True] if args.weights else []
    return load_config(args.config_file, [*tuning, *args.opts])


@plain_errors()
def _run_rank(args: Namespace) -> None:
    from detectron2.utils import comm

    from scarf_detr.config import set_key
    from scarf_detr.engine import Trainer, evaluate_weights, use_manifest
    from scarf_detr.engine.run_files import growing_file
    from scarf_runtime.rig import Rig

    log_to_console(comm.is_main_process())
    load_plugins(args.plugin)  # a spawned rank starts without them
    cfg = _config(args)
    if args.data:
        splits = use_manifest(cfg, args.data)
        used = {*cfg.DATASETS.TRAIN, *cfg.DATASETS.VAL, *cfg.DATASETS.TEST}
        if others := [name for name, dataset in splits.items() if dataset not in used]:
            logging.getLogger("scarf_detr").warning(
                f"warning: only the splits train, val and test are used, and not {some(others)}. "
                "Score another with `scarf-detr evaluate --split`."
            )
        for key, value in zip(args.opts[::2], args.opts[1::2], strict=True):
            if key.startswith("DATASETS."):  # an override goes over the manifest
                set_key(cfg, key, value, "The command line")
    if args.eval_only:
        evaluate_weights(cfg)
        return
    trainer = Trainer(cfg, resume=args.resume)
    if args.dry_run:
        logging.getLogger("scarf_detr").info(trainer.dry_run())
        return
    if comm.is_main_process():
        log_to_file(growing_file(trainer.folder.path, "log.txt"))
    trainer.train()
    if comm.is_main_process():
        options = ["--weights", trainer.recommended_weights, "--output", "rig.onnx"]
        is_initial_model = trainer.recommended_weights != str(trainer.folder.final)
        if is_initial_model and args.data and Rig.from_config(trainer.cfg.INPUT).warped:
            options += ["--calibration", args.data]  # only the tuned model stores this set's
        print(next_step("export", *options))
