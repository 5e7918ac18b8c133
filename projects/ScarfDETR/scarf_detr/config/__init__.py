from .defaults import add_scarf_config
from .files import CONFIG_DIR, settings_of
from .loading import check_values, default_config, load_config, parse_config, set_classes, set_key
from .plugins import load_plugins, registered
from .storing import stored_config, without_paths

__all__ = [
    "CONFIG_DIR",
    "add_scarf_config",
    "check_values",
    "default_config",
    "load_config",
    "load_plugins",
    "parse_config",
    "registered",
    "set_classes",
    "set_key",
    "settings_of",
    "stored_config",
    "without_paths",
]
