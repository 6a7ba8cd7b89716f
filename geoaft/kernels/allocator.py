"""Keeping the memory that a training step frees, for the next step."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def keep_freed_memory() -> None:
    """By default glibc hands it back to the system, and each step faults its pages in again.

    From now on this process reuses blocks of up to 32 MiB, and keeps up to 512 MiB of them unused.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**29)
