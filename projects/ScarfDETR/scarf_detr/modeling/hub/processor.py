"""Reads from a host's image processor how its pixels are scaled, and to what size."""

from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from .directory import check_config_files
from .families import Family
from .library import library


def read_processor(hub: CfgNode) -> dict[str, Any]:
    """The settings that came with the host of MODEL.HUB. Many a folder has none."""
    if Path(hub.NAME).is_dir():
        check_config_files(Path(hub.NAME))
    with library(hub.NAME) as transformers:
        try:
            read = transformers.ImageProcessingMixin.get_image_processor_dict
            return read(hub.NAME, revision=hub.REVISION)[0]
        except OSError:
            if Path(hub.NAME, "preprocessor_config.json").exists():
                raise
            return {}


def pixel_statistics(cfg: CfgNode, family: Family) -> list[list[float]]:
    """The mean and the deviation of each channel, out of 255."""
    hub = cfg.MODEL.HUB
    if hub.PIXELS:
        return hub.PIXELS
    own = {} if hub.CONFIG else read_processor(hub)
    if not own.get("do_normalize", family.normalises_pixels):
        return [[0.0] * 3, [255.0] * 3]
    if own.get("image_mean") and own.get("image_std"):
        return [[255 * x for x in own[key]] for key in ("image_mean", "image_std")]
    return [list(cfg.MODEL.PIXEL_MEAN), list(cfg.MODEL.PIXEL_STD)]


def size_settings(processor: dict[str, Any]) -> list[Any]:
    """The config keys and values that resize as a processor does; none if it does not say."""
    size = processor.get("size") or {}
    if isinstance(size, int):  # as the library's first releases wrote it
        size = {"shortest_edge": size, "longest_edge": processor.get("max_size")}
    if size.get("height") and size.get("width"):
        return ["INPUT.FIXED_SIZE", [size["height"], size["width"]]]
    if size.get("max_height") and size.get("max_width"):
        sides = sorted([size["max_height"], size["max_width"]])
    elif size.get("shortest_edge"):
        sides = [size["shortest_edge"], size.get("longest_edge") or 1333]
    else:
        return []
    return [
        "INPUT.FIXED_SIZE",
        [],
        "INPUT.MIN_SIZE_TEST",
        sides[0],
        "INPUT.MAX_SIZE_TEST",
        sides[1],
    ]
