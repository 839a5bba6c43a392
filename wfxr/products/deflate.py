"""The compression of Zarr's chunks and the COG's tiles."""

import zlib
from functools import lru_cache

import numpy as np
from isal import isal_zlib


def deflate(values: np.ndarray) -> bytes:
    """In zlib's format, by ISA-L, which is several times as fast."""
    return isal_zlib.compress(np.ascontiguousarray(values).data.cast("B"), 1)


@lru_cache(maxsize=64)
def deflate_repeated(pattern: bytes, count: int) -> bytes:
    """An empty chunk or tile is the same few bytes every time."""
    return zlib.compress(pattern * count, 4)
