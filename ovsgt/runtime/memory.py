"""Reusing freed memory. A CPU's large tensors otherwise cost as much in page faults as in work."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
KEPT = 2**30  # In bytes. A larger block, or more than this at the heap's end, still goes back.


def keep_freed_memory() -> None:
    """For the whole process. By default, glibc gives each block of over 32 MB back at once."""
    if platform.libc_ver()[0] == "glibc":
        for option in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(option, KEPT)
