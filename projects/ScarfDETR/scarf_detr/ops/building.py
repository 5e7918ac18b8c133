"""Builds the op for the torch at hand, when the install did not, and keeps it in a cache."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import torch
from filelock import FileLock

_FOLDER = Path(__file__).parent


class BuildError(Exception):
    """The op could not be built. The message says why."""


def cached_library() -> Path:
    """Where it is, or will be. The name changes with the sources, with torch and with nvcc."""
    switches = os.getenv("CUDA_HOME"), os.getenv("SCARF_DETR_CUDA")
    nvcc = torch.version.cuda and (*switches, shutil.which("nvcc"))
    about = (torch.__file__, torch.__version__, torch.version.cuda, platform.machine(), nvcc)
    digest = sha256(repr(about).encode())
    for path in [_FOLDER / "recipe.py", *sorted(_FOLDER.glob("csrc/**/*.*"))]:
        digest.update(path.read_bytes())
    cache = Path(os.getenv("XDG_CACHE_HOME") or "~/.cache").expanduser() / "torch_extensions"
    folder = Path(os.getenv("TORCH_EXTENSIONS_DIR") or cache)
    return folder / "scarf_detr" / f"kernels_{digest.hexdigest()[:16]}.so"


def build() -> Path:
    """Build the op. One rank builds while the others wait, and a killed build blocks none."""
    if sys.platform == "win32":
        raise BuildError("MSVC lacks the vector extension that it is written in")
    # An environment that is not activated has its compiler and ninja beside its Python.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.getenv("PATH", "")])
    for program in (os.getenv("CXX", "c++").split()[0], "ninja"):
        if not shutil.which(program, path=path):
            raise BuildError(f"{program} was not found")
    library = cached_library()
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():
                _compile(library, os.environ | {"PATH": path})
    except OSError as error:
        raise BuildError(f"{error}; set TORCH_EXTENSIONS_DIR to a folder of yours") from error
    return library


def _compile(library: Path, environment: dict[str, str]) -> None:
    print("Building Scarf-DETR's op for this torch. It takes a minute, once.", file=sys.stderr)
    log = library.with_suffix(".log")
    with tempfile.TemporaryDirectory(dir=library.parent) as folder, log.open("wb") as output:
        command = [sys.executable, str(_FOLDER / "recipe.py"), folder]
        if subprocess.run(command, env=environment, stdout=output, stderr=output).returncode:
            raise BuildError(f"its build failed, as {log} tells")
        Path(folder, "kernels.so").replace(library)
