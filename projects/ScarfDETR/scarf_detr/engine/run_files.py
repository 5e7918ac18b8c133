"""The files that a run writes beside its checkpoints. None may replace or spoil a user's."""

import logging
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from scarf_runtime.errors import InputError
from scarf_runtime.output_directory import OutputDirectory

logger = logging.getLogger(__name__)

# How each file that grows with a run begins.
_BEGINNINGS = {
    "log.txt": rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} ",
    "metrics.json": rb'\{.*"iteration": \d+',
    "last_checkpoint": rb"model_\w+\.pth",
}


def growing_file(folder: Path, name: str) -> Path:
    """The file of that name to append to, or a numbered one if that is another program's."""
    return OutputDirectory(folder).find_appendable_path(name, _BEGINNINGS[name])


def check_pointer(folder: Path) -> None:
    """Detectron2's tools look for this file under its own name alone."""
    if (path := growing_file(folder, "last_checkpoint")).name != "last_checkpoint":
        raise InputError(
            f"{path.with_name('last_checkpoint')} is another program's. Move it, or choose another "
            "OUTPUT_DIR."
        )


def describe_run(folder: Path, cfg: CfgNode) -> None:
    """Write the config, and the names of any images that are held out as val."""
    directory = OutputDirectory(folder)
    directory.write_unique_file("config.yaml", cfg.dump().encode())
    for name in cfg.DATASETS.VAL:
        if keys := MetadataCatalog.get(name).get("held_out"):
            path = directory.write_unique_file("val.txt", "".join(f"{x}\n" for x in keys).encode())
            logger.info(
                f"The set has no splits, so {len(keys)} images are held out as val, in blocks "
                f"of neighbouring frames. {path} lists them."
            )
