"""The benchmark as one HTML page that needs no other file, and no script."""

from .page import html_report

__all__ = ["html_report"]
