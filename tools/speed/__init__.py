"""The processes that benchmark_model.py and benchmark_commands.py start, on Linux."""

from pathlib import Path


def peak_gigabytes() -> float:
    """Of this program. ``getrusage`` would count the one that started it too."""
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e9
