"""Identifies the weights that a run started from, so that resuming from others is rejected."""

from hashlib import file_digest, sha256
from pathlib import Path

from scarf_runtime.errors import InputError

from ..checkpoint import Checkpoint, RunFolder
from ..checkpoint.hosts import names_a_host
from ..checkpoint.shipped import shipped_models
from ..config import parse_config
from ..config.files import read_settings

STATE_KEY = "initial_weights"  # in the trainer's state; runs of release 0.6 lack it


def identify_weights(weights: str) -> str | None:
    """Return a hash of the files that MODEL.WEIGHTS names, or else the name itself.

    A bundled model is identified by its name, since a later release may retrain it.

    Returns:
        "" for no weights, and None for a path that does not exist.
    """
    if not weights:
        return ""
    path = Path(weights).expanduser()
    if not path.is_file() and weights in shipped_models():
        return weights
    if not path.exists():
        return weights if names_a_host(weights) or "://" in weights else None
    files = [path] if path.is_file() else [*path.glob("*.safetensors"), *path.glob("*.bin")]
    digest = sha256()
    for file in sorted(files):
        with file.open("rb") as stream:
            digest.update(file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _is_checkpoint_of_run(weights: str, run_directory: Path) -> bool:
    checkpoints = RunFolder(run_directory).checkpoints()
    return Path(weights).expanduser().resolve() in {path.resolve() for path in checkpoints}


def check_initial_weights(weights: str, path: Path, checkpoint: Checkpoint) -> None:
    """Raise if the run that saved ``checkpoint`` at ``path`` did not start from ``weights``."""
    assert checkpoint.config is not None and checkpoint.trainer is not None
    if not weights or _is_checkpoint_of_run(weights, path.parent):
        return
    expected = checkpoint.trainer.get(STATE_KEY)
    if STATE_KEY not in checkpoint.trainer:
        # An older run stored only a name, which became its own checkpoint's once it was resumed.
        stored_name = parse_config(checkpoint.config).MODEL.WEIGHTS
        if stored_name and not _is_checkpoint_of_run(stored_name, path.parent):
            expected = identify_weights(stored_name)
    if expected is not None and identify_weights(weights) not in (expected, None):
        raise InputError(
            f"{path} belongs to a run that started from other weights than {weights}. To resume "
            "it, give the weights that it started from. To start from these, choose another "
            "OUTPUT_DIR."
        )


def find_initial_weights(weights: str, run_directory: Path) -> str:
    """Return the run's first MODEL.WEIGHTS, if it is resumed with one of its checkpoints there."""
    config_path = run_directory / "config.yaml"
    if weights and _is_checkpoint_of_run(weights, run_directory) and config_path.is_file():
        return read_settings(config_path).get("MODEL.WEIGHTS", (weights,))[0]
    return weights
