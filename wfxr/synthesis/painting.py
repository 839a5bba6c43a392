"""Paint a scar onto labelled imagery, with any generator."""

from collections.abc import Callable
from itertools import product
from typing import Protocol

import dask
import dask.array as da
import numpy as np
import xarray as xr


class Generator(Protocol):
    @property
    def name(self) -> str: ...

    def paint(self, pre: np.ndarray, mask: np.ndarray, seed: int = 0) -> np.ndarray:
        """From an 8-bit (band, y, x) image and a boolean mask, of any size, to a new image."""


def paint(image: xr.Dataset, generator: Generator, *, seed: int = 0) -> xr.Dataset:
    """Put a synthetic `post` beside `pre` and `mask`."""
    pre, mask = image["pre"], image["mask"]
    if pre.chunks:
        job = dask.delayed(generator.paint)(pre.data, mask.data, seed)
        post = da.from_delayed(job, pre.shape, "uint8")
    else:
        post = generator.paint(pre.values, mask.values, seed)
    label = f"post-fire image painted by {generator.name}, not an observation"
    return image.assign(post=pre.copy(data=post)).assign_attrs(synthetic=label)


def by_blocks(
    paint_block: Callable[[np.ndarray, np.ndarray], np.ndarray],
    pre: np.ndarray,
    mask: np.ndarray,
    size: int,
    halo: int,
) -> np.ndarray:
    """Paint only the blocks that hold scar. Outside the mask, every pixel stays as it was."""
    out = pre.copy()
    for top, left in product(*(range(0, length, size) for length in mask.shape)):
        rows = slice(max(top - halo, 0), top + size + halo)
        cols = slice(max(left - halo, 0), left + size + halo)
        own = np.zeros_like(mask[rows, cols])
        own[top - rows.start :, left - cols.start :][:size, :size] = True
        if (own := own & mask[rows, cols]).any():
            out[:, rows, cols][:, own] = paint_block(pre[:, rows, cols], mask[rows, cols])[:, own]
    return out
