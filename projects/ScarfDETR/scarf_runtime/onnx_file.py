"""What an exported file says about itself, in its metadata.

Version 4 has these entries, each of them JSON but the last two:

    classes      a list of names
    modalities   the names of the two image inputs
    batched      whether the graph takes several images at once
    scarf_detr   format_version
                 rig: as in a calibration file
                 finish: the detector's last step, which is outside the graph; see boxes.FINISHES
                 nms_iou, single_camera, grey_cameras
                 thresholds: rows of [mode, class, score]
                 stretches: whether the model was trained on images stretched to one size
                 mode: the only one that the graph has, or "" if it has all three
                 letterbox: whether frames are padded to the input's aspect ratio, not stretched
    config       the checkpoint's, as YAML
    scarf_detr_sha256   the file's checksum; see onnx_checksum.py

Version 3 lacks the checksum and ``letterbox``, and its rig has only boxes_in, homography, range and
size. Version 2 lacks ``stretches`` and ``mode``. Version 1 lacks ``thresholds`` too, and its graph
has no ``coverage``. A file from before that lacks ``scarf_detr``, which is made from its config.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from .boxes import FINISHES
from .cameras import GREY_CAMERAS
from .entries import Entry
from .errors import InputError
from .rig import Rig

FORMAT_VERSION = 4
OUTPUTS = ["boxes", "scores", "classes"]
WARP, COVERAGE = "warp", "coverage"  # inputs that have a default, as any further one must
MAP_PREFIX = "map_"  # of the names of the backbone's outputs within the graph
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, RecursionError, yaml.YAMLError)


class About(NamedTuple):
    classes: list[str]
    modalities: list[str]
    batched: bool
    config: str
    rig: Rig
    finish: str
    nms_iou: float
    single_camera: str
    grey_cameras: list[str]
    thresholds: Sequence[Sequence[Any]] = []
    stretches: bool = False
    mode: str = ""
    letterbox: bool = False

    def to_metadata(self) -> dict[str, str]:
        settings = {
            "format_version": FORMAT_VERSION,
            "rig": self.rig.to_dict(),
            "finish": self.finish,
            "nms_iou": self.nms_iou,
            "single_camera": self.single_camera,
            "grey_cameras": self.grey_cameras,
            "thresholds": self.thresholds,
            "stretches": self.stretches,
            "mode": self.mode,
            "letterbox": self.letterbox,
        }
        return {
            "classes": json.dumps(self.classes),
            "modalities": json.dumps(self.modalities),
            "batched": json.dumps(self.batched),
            "config": self.config,
            "scarf_detr": json.dumps(settings),
        }

    @classmethod
    def from_metadata(cls, entries: Mapping[str, str], path: Path) -> Self:
        if not {"classes", "modalities", "batched", "config"} <= set(entries):
            raise InputError(f"{path} was not written by `scarf-detr export`. Give one that was.")
        try:
            about = cls._parse_metadata(entries, path)
            about._validate()
        except InputError:
            raise
        except _PARSE_ERRORS as error:
            raise InputError(
                f"{path} has metadata that `scarf-detr export` did not write "
                f"({type(error).__name__}: {error}). Export it again."
            ) from error
        return about

    @classmethod
    def _parse_metadata(cls, entries: Mapping[str, str], path: Path) -> Self:
        modalities = json.loads(entries["modalities"])
        if not (_is_name_list(modalities) and len(set(modalities)) == len(modalities) == 2):
            raise ValueError("modalities is not two names")
        if "scarf_detr" in entries:
            settings = json.loads(entries["scarf_detr"])
            if (version := settings["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this Scarf-DETR reads up to "
                    f"{FORMAT_VERSION}. Upgrade it."
                )
        else:
            settings = _from_config(entries["config"])
        return cls(
            classes=json.loads(entries["classes"]),
            modalities=modalities,
            batched=json.loads(entries["batched"]),
            config=entries["config"],
            rig=Rig.parse(Entry(settings["rig"], path), modalities),
            finish=settings["finish"],
            nms_iou=settings["nms_iou"],
            single_camera=settings["single_camera"],
            grey_cameras=settings["grey_cameras"],
            thresholds=settings.get("thresholds", []),
            stretches=settings.get("stretches", False),
            mode=settings.get("mode", ""),
            letterbox=settings.get("letterbox", False),
        )

    def _validate(self) -> None:
        is_valid = {
            "classes": _is_name_list(self.classes) and self.classes,
            "finish": self.finish in FINISHES,
            "nms_iou": 0 <= self.nms_iou <= 1,
            "single_camera": self.single_camera in ("", *self.modalities),
            "grey_cameras": _is_name_list(self.grey_cameras),
            "thresholds": all(
                _is_name_list([mode, name]) and 0 <= score <= 1
                for mode, name, score in self.thresholds
            ),
            "mode": self.mode in ("", "both", *self.modalities),
        }
        if invalid_keys := [key for key, value in is_valid.items() if not value]:
            raise ValueError(f"{', '.join(invalid_keys)} is invalid")


def _is_name_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _from_config(text: str) -> dict[str, Any]:
    config = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    finishes = {"DDQ": "drop_zeros", "CoDINO": "soft_nms"}
    later_rig_keys = ("CROPS", "FLIPS", "POLARITIES", "PALETTES", "RECORDINGS")
    config["INPUT"]["RIG"] |= {"OFFSET": 0.0, **{key: [] for key in later_rig_keys}}
    return {
        "rig": Rig.from_config(config["INPUT"]).to_dict(),
        "finish": finishes.get(config["MODEL"]["DETECTOR"]["NAME"], "none"),
        "nms_iou": 0.0,
        "single_camera": config["INPUT"]["SINGLE_MODALITY"],
        "grey_cameras": list(GREY_CAMERAS),
    }
