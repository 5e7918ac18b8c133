"""Writes results as they come, so that memory stays flat and a crash loses next to nothing."""

from .file_output import FileOutput
from .live_output import LiveOutput
from .result_files import OutputOptions

__all__ = ["FileOutput", "LiveOutput", "OutputOptions"]
