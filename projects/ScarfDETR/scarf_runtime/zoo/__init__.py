"""The catalog of trained models, and the default model's export, which runs with no torch."""

from pathlib import Path
from typing import Any

DEFAULT_MODEL = "scarf-nano"
DEFAULT_EXPORT_PATH = Path(__file__).with_name(f"{DEFAULT_MODEL}.onnx")
CATALOG_PATH = Path(__file__).with_name("models.yaml")


def read_catalog() -> dict[str, Any]:
    import yaml  # `scarf-detr --help` imports this module

    return yaml.safe_load(CATALOG_PATH.read_bytes())


def resolve_export(weights: str | Path) -> str | Path:
    """Return the bundled export if ``weights`` is the default model's name and not a file."""
    is_default = weights == DEFAULT_MODEL and not Path(weights).is_file()
    return DEFAULT_EXPORT_PATH if is_default else weights
