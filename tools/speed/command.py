"""`scarf-detr`, which then prints the seconds that it spent in the model, and its peak memory."""

import json
import time
from importlib import import_module
from typing import Any
from unittest.mock import patch

import scarf_detr_command

from . import peak_gigabytes

_seconds: list[float] = []


def _import_with_a_clock(name: str) -> Any:
    """Torch must load no sooner than the command would load it."""
    module = import_module(name)
    if name != "scarf_detr" or module.modeling.ScarfDETR.forward.__name__ == "timed":
        return module
    model = module.modeling.ScarfDETR
    forward = model.forward

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = forward(*arguments)
        _seconds.append(time.perf_counter() - start)
        return result

    model.forward = timed
    return module


if __name__ == "__main__":
    try:
        with patch("scarf_detr_command.loading.import_module", _import_with_a_clock):
            scarf_detr_command.main()
    finally:
        print(json.dumps([sum(_seconds), peak_gigabytes()]))
