"""The config that goes into a file which others will get."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from .files import settings_of
from .loading import set_key

_PATHS = (
    *("OUTPUT_DIR", "MODEL.WEIGHTS", "MODEL.BACKBONE.WEIGHTS", "MODEL.HUB.NAME"),
    "SOLVER.FEATURE_CACHE",
)


def _last_name(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _last_name(item) for key, item in value.items()}
    is_private = isinstance(value, str) and (Path(value).is_absolute() or value.startswith("~"))
    return Path(value).name if is_private else value


def without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Cut each absolute path, which may name a person or a customer, to its last name."""
    shorter = {key: _last_name(settings[key]) for key in _PATHS if key in settings}
    if host := settings.get("MODEL.HUB.CONFIG"):
        shorter["MODEL.HUB.CONFIG"] = json.dumps(_last_name(json.loads(host)))
    return dict(settings) | shorter


def stored_config(cfg: CfgNode) -> str:
    stored, settings = cfg.clone(), dict(settings_of(cfg))
    for key, value in without_paths(settings).items():
        if value != settings[key]:
            set_key(stored, key, value, "A checkpoint")
    return stored.dump()
