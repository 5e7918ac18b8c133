"""Capture devices: their FFmpeg arguments, and the process that reads one which may block."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

DRIVER = {"darwin": "avfoundation", "win32": "vfwcap"}.get(sys.platform, "v4l2")
# AVFoundation rejects FFmpeg's default of 29.97 frames a second.
_DEFAULT_OPTIONS = {"avfoundation": {"framerate": "30"}}
_RELAY_SCRIPT = Path(__file__).parents[1] / "device_relay.py"


def build_device_arguments(source: str, driver: str = DRIVER) -> dict[str, Any]:
    """Translate ``NUMBER?option=value&...`` or ``/dev/NAME?...`` to arguments of ``av.open``."""
    name, _, query = source.partition("?")
    if name.isdecimal() and driver == "v4l2":
        name = f"/dev/video{name}"
    options = _DEFAULT_OPTIONS.get(driver, {}) | dict(parse_qsl(query))
    return {"file": name, "format": driver, "options": options}


class DeviceRelay:
    """Runs device_relay.py, whose output ends when the device stalls for ``timeout`` seconds.

    Attributes:
        output_arguments: with which ``av.open`` reads that output.
    """

    def __init__(self, device_arguments: dict[str, Any], timeout: float):
        # -P keeps the script's directory off sys.path. A new session keeps Ctrl-C from it.
        command = [sys.executable, "-P", str(_RELAY_SCRIPT), str(timeout)]
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
        )
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stderr = process, process.stderr
        with process.stdin as stdin:
            json.dump(device_arguments, stdin)
        self.output_arguments = {
            "file": f"pipe:{process.stdout.fileno()}",
            "format": "nut",
            "options": {"analyzeduration": "1", "fpsprobesize": "0"},
        }

    def close(self) -> str:
        """End the process, and return the reason if it had failed."""
        if self._stderr.closed:
            return ""
        with self._process as process:
            process.kill()
            lines = self._stderr.read().splitlines()
        if process.returncode == -signal.SIGALRM:
            return "no answer in time"
        return lines[-1] if lines else ""
