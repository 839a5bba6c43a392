"""Settings of the whole process, which a command may make and a library may not."""

import atexit
import ctypes
import gc
import os
import platform

MIB = 2**20
# By the variable with which a user sets it: its number in glibc's malloc.h, and our value.
ALLOCATOR = {
    "MALLOC_ARENA_MAX": (-8, max((os.cpu_count() or 1) // 4, 1)),
    "MALLOC_MMAP_THRESHOLD_": (-3, 8 * MIB),
    "MALLOC_TRIM_THRESHOLD_": (-1, 128 * MIB),
}


def tune_memory() -> None:
    # The libraries make a million lasting objects. Sweeping those, as they are imported and again
    # at exit, would take over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Left alone, each thread keeps the most that it ever held, and the peak nearly doubles.
        for variable, setting in ALLOCATOR.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(*setting)
        # A fork that reused the memory freed before it would have to copy it first.
        os.register_at_fork(before=lambda: ctypes.CDLL(None).malloc_trim(0))
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch, as NumPy has
