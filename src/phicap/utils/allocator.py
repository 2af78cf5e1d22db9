"""Keeping freed memory, so that each step does not fault its tensors' pages in anew."""

import ctypes
import os
import platform

# From glibc's malloc.h. The threshold is the highest that mallopt(3) allows.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_KEPT_BLOCK, MOST_KEPT = 2**25, 2**29


def keep_freed_memory() -> None:
    """For the whole process, so only commands call it. A user's own tuning of glibc stands."""
    tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
