"""Settings of the whole process, which a command may make and a library may not."""

import atexit
import ctypes
import gc
import os
import platform

MIB = 2**20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # glibc's malloc.h


def tune_memory() -> None:
    # The libraries make a million lasting objects. Sweeping those, as they are imported and again
    # at exit, would take over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Left alone, each thread keeps the most that it ever held, and the peak nearly doubles.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, max((os.cpu_count() or 1) // 4, 1))
        mallopt(M_MMAP_THRESHOLD, 8 * MIB)
        mallopt(M_TRIM_THRESHOLD, 128 * MIB)
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch, as NumPy has
