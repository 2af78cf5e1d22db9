"""Keeping freed memory, so that each step does not fault its tensors' pages in anew."""

import ctypes
import os
import platform

# These two numbers of parameters are from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
LARGEST_KEPT_BLOCK = 2**25  # This is the highest threshold that mallopt(3) allows.
MOST_KEPT = 2**29


def keep_freed_memory() -> None:
    """Tells glibc to keep freed memory, unless the user has set its thresholds.

    This affects the whole process, so only commands call it.
    """
    tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
