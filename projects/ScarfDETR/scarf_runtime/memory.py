"""Tunes the C allocator for a process that makes the same large arrays again and again."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # glibc's names for its options


def reuse_freed_memory(of_any_size: bool) -> None:
    """glibc would map each large tensor anew, and the page faults take up to a fifth of the time.

    This is for the whole process, so only a command should call it. Training passes False, which
    leaves out blocks above 32 MiB: their sizes vary, so that keeping them would raise its peak.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_TRIM_THRESHOLD, 2**31 - 1)
        set_option(*((_MMAP_MAX, 0) if of_any_size else (_MMAP_THRESHOLD, 32 << 20)))
