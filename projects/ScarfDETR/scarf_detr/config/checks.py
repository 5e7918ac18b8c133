"""The values that keys may take. A part checks for itself what depends on other parts."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from detectron2.config import CfgNode

from scarf_runtime.errors import InputError, check_choice

_CHOICES = {
    "INPUT.AUGMENTATION": ["detr", "jitter", "mosaic", "resize"],
    "INPUT.FORMAT": ["RGB", "BGR"],
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ["choice", "range"],
    "INPUT.MODALITY_DROPOUT.MODE": ["pseudo", "vanilla", "none"],
    "INPUT.RANDOM_FLIP": ["horizontal", "vertical", "none"],
    "SOLVER.LR_SCHEDULER_NAME": ["WarmupMultiStepLR", "WarmupCosineLR", "WarmupStableDecayLR"],
    "SOLVER.OPTIMIZER": ["AdamW", "Muon"],
    "SOLVER.PRECISION": ["fp32", "bf16", "fp16", "auto"],
}


def _are_numbers(row: Any, count: int) -> bool:
    kinds = [type(x) in (int, float) for x in row] if isinstance(row, list | tuple) else []
    return kinds == [True] * count


def _is_a_table(rows: Any, height: int, width: int) -> bool:
    return len(rows) == height and all(_are_numbers(row, width) for row in rows)


def _is_a_threshold(row: Any) -> bool:
    types = list(map(type, row)) if isinstance(row, list | tuple) else []
    return types in ([str, str, float], [str, str, int]) and 0 <= row[2] <= 1


_RULES: dict[str, tuple[Callable[[Any], bool], list[str]]] = {
    "a number above 0": (
        lambda value: value > 0,
        [
            "MODEL.ALIGN_DETR.EARLY_MATCHES",
            "MODEL.DETECTOR.NUM_CLASSES",
            "MODEL.DETECTOR.NUM_QUERIES",
            "MODEL.SCARF_NECK.FFN_RATIO",
            "MODEL.SCARF_NECK.NUM_POINTS",
            "MODEL.SCARF_SWIN.WINDOW_SIZE",
            "MODEL.TRANSFORMER.DECODER_LAYERS",
            "MODEL.TRANSFORMER.FFN_CHANNELS",
            "MODEL.TRANSFORMER.NUM_HEADS",
            "MODEL.TRANSFORMER.NUM_POINTS",
            "SOLVER.ACCUMULATION_STEPS",
            "SOLVER.EPOCHS",
            "SOLVER.IMS_PER_BATCH",
            "SOLVER.KEEP_CHECKPOINTS",
            "SOLVER.MAX_BAD_STEPS",
            "TEST.DETECTIONS_PER_IMAGE",
            "TEST.SCORED_DETECTIONS",
        ],
    ),
    "0 or more": (
        lambda value: value >= 0,
        [
            "DATALOADER.NUM_WORKERS",
            "INPUT.MIN_SIZE_TEST",
            "SOLVER.BACKBONE_MULTIPLIER",
            "SOLVER.NECK_MULTIPLIER",
            "SOLVER.WARMUP_ITERS",
            "SOLVER.WEIGHT_DECAY",
            "MODEL.SCARF_NECK.NUM_BLOCKS",
            "MODEL.TRANSFORMER.ENCODER_LAYERS",
            "SOLVER.BASE_LR",
            "SOLVER.CHECKPOINT_PERIOD",
            "SOLVER.MAX_GRAD_NORM",
            "SOLVER.MAX_ITER",
            "SOLVER.MIN_ITER",
            "INPUT.MOSAIC.PHOTOMETRIC",
            "MODEL.SCARF_NECK.SKIPPED_SCALES",
            "TEST.EVAL_PERIOD",
            "TEST.IMS_PER_BATCH",
        ],
    ),
    "a share from 0 to 1": (
        lambda value: 0 <= value <= 1,
        [
            "DATASETS.CLASS_BALANCE",
            "INPUT.DEGRADATION.RATIO",
            "INPUT.INVERSION_RATIO",
            "INPUT.SIMULATION.INFRARED_RATIO",
            "INPUT.SIMULATION.NIGHT_RATIO",
            "INPUT.SIMULATION.PAIR_RATIO",
            "SOLVER.DECAY_FRACTION",
            "INPUT.MODALITY_DROPOUT.RATIO",
            "INPUT.MOSAIC.MIXUP",
            "INPUT.MOSAIC.RATIO",
            "INPUT.MOSAIC.UNTIL",
            "MODEL.DENOISING.LABEL_NOISE",
            "SOLVER.LAYER_DECAY",
            "TEST.NMS_IOU",
        ],
    ),
    "a number of minutes, up to a year's": (lambda x: 0 <= x <= 525_600, ["SOLVER.MINUTES"]),
    "0 or more, and below 1": (
        lambda value: 0 <= value < 1,
        ["MODEL.SCARF_SWIN.DROP_PATH_RATE", "SOLVER.EMA_DECAY"],
    ),
    "a multiple of 32": (lambda value: value > 0 and value % 32 == 0, ["MODEL.NECK.CHANNELS"]),
    "two numbers above 0": (
        lambda pair: _are_numbers(pair, 2) and min(pair) > 0,
        ["INPUT.JITTER.SIZE", "INPUT.JITTER.SCALES"],
    ),
    "[], or [min, max] above 0": (
        lambda sizes: not sizes or (_are_numbers(sizes, 2) and 0 < sizes[0] <= sizes[1]),
        ["INPUT.MOSAIC.OBJECT_SIZES"],
    ),
    "[], or weights of 0 or more that are not all 0": (
        lambda weights: (
            not weights
            or (_are_numbers(weights, len(weights)) and min(weights) >= 0 < sum(weights))
        ),
        ["DATASETS.WEIGHTS", "DATASETS.FINAL_WEIGHTS"],
    ),
    "[], or two whole numbers above 0": (
        lambda size: not size or (list(map(type, size)) == [int, int] and min(size) > 0),
        ["INPUT.FIXED_SIZE"],
    ),
    "[], or [three means, three deviations above 0]": (
        lambda rows: not rows or (_is_a_table(rows, 2, 3) and min(rows[1]) > 0),
        ["MODEL.HUB.PIXELS"],
    ),
    "two lists, each [] or [low, high]": (
        lambda ranges: (
            len(ranges) == 2
            and all(r in ([], ()) or (_are_numbers(r, 2) and r[0] < r[1]) for r in ranges)
        ),
        ["INPUT.RIG.RANGES"],
    ),
    "rising whole numbers, such as [8, 16, 32]": (
        lambda xs: {type(x) for x in xs} == {int} and [0, *xs] == sorted({0, *xs}),
        ["MODEL.TIMM.STRIDES"],
    ),
    "pairs of names, such as [[van, truck]]": (
        lambda pairs: all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs),
        ["MODEL.DETECTOR.CLASS_MAP"],
    ),
    "rows such as [[both, person, 0.5]]": (
        lambda rows: all(map(_is_a_threshold, rows)),
        ["TEST.THRESHOLDS"],
    ),
    'two different names, neither of them "both"': (
        lambda names: len(names) == len(set(names) - {"both"}) == 2,
        ["INPUT.MODALITIES"],
    ),
}


def check_config(cfg: CfgNode) -> None:
    for key, options in _CHOICES.items():
        check_choice(key, attrgetter(key)(cfg), options)
    check_choice("INPUT.SINGLE_MODALITY", cfg.INPUT.SINGLE_MODALITY, [*cfg.INPUT.MODALITIES, ""])
    for wanted, (holds, keys) in _RULES.items():
        for key in keys:
            if not holds(value := attrgetter(key)(cfg)):
                raise InputError(f"{key} is {value!r}. Give {wanted}.")
    simulation = cfg.INPUT.SIMULATION
    if simulation.PAIR_RATIO + simulation.INFRARED_RATIO > 1:
        raise InputError(
            f"INPUT.SIMULATION.PAIR_RATIO is {simulation.PAIR_RATIO} and INFRARED_RATIO is "
            f"{simulation.INFRARED_RATIO}. Give fractions whose sum is at most 1."
        )
    for mode, _, _ in cfg.TEST.THRESHOLDS:
        check_choice("A mode in TEST.THRESHOLDS", mode, ["both", *cfg.INPUT.MODALITIES])
