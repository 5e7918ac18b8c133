"""Prediction on local files opens no network socket and writes nothing to the home directory."""

import os
import platform
import signal
import subprocess
import sys

import pytest

from .rigs import MODEL, RELEASED, frames_in, predict

SOCKET_SYSCALLS = {"x86_64": 41, "aarch64": 198}
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in SOCKET_SYSCALLS, reason="needs seccomp"
)

# A seccomp filter covers native code and every thread, which Python's audit hooks do not. An IPv4
# socket kills the process. IPv6 is reported as unsupported, since urllib3 probes it on import.
FORBID_SOCKETS = f"""
import ctypes, errno, resource, socket, struct
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
KILL_PROCESS, FAIL, ALLOW = 0x80000000, 0x50000, 0x7FFF0000
instructions = [
    (LOAD, 0, 0, 0),  # the number of the system call
    (JUMP_IF_EQUAL, 0, 5, {SOCKET_SYSCALLS.get(platform.machine())}),
    (LOAD, 0, 0, 16),  # its first argument
    (JUMP_IF_EQUAL, 0, 1, socket.AF_INET),
    (RETURN, 0, 0, KILL_PROCESS),
    (JUMP_IF_EQUAL, 0, 1, socket.AF_INET6),
    (RETURN, 0, 0, FAIL | errno.EAFNOSUPPORT),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *x) for x in instructions))
program = struct.pack("HP", len(instructions), ctypes.addressof(code))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
prctl = ctypes.CDLL(None).prctl
NO_NEW_PRIVS, SET_SECCOMP, FILTER_MODE = 38, 22, 2
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == prctl(SET_SECCOMP, FILTER_MODE, program, 0, 0) == 0
"""


def run_without_sockets(script, home, *arguments):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("ORT_DISABLE_TELEMETRY", "CI") and not name.startswith("XDG_")
    }
    command = [sys.executable, "-c", FORBID_SOCKETS + script, *arguments]
    return subprocess.run(command, env=environment | {"HOME": str(home)}).returncode


def test_filter_kills_process_that_creates_socket(tmp_path):
    assert run_without_sockets("socket.socket()", tmp_path) == -signal.SIGSYS


@pytest.mark.parametrize(
    ("weights", "flags"),
    [
        (MODEL, []),  # OpenVINO, after ONNX Runtime was asked for a GPU
        (MODEL, ["--backend", "onnxruntime"]),
        (RELEASED / "run/model_final.pth", []),
    ],
    ids=["openvino", "onnxruntime", "torch"],
)
def test_predict_opens_no_socket(weights, flags, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    command = predict(tmp_path / "out", *flags, weights=weights, visible=RELEASED / "visible/0.png")
    script = "import scarf_detr_command; scarf_detr_command.main()"
    assert run_without_sockets(script, home, *command) == 0
    assert frames_in(tmp_path / "out")[0]["detections"]
    assert [path for path in home.rglob("*") if path.is_file()] == []
