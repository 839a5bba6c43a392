"""Paint a scar onto labelled imagery, with any generator."""

from collections.abc import Callable
from typing import Protocol

import dask
import dask.array as da
import numpy as np
import xarray as xr

from wfxr.cube.space.box import Box

Paint = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from an image and its mask to an image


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
    paint_block: Paint, pre: np.ndarray, mask: np.ndarray, size: int, halo: int
) -> np.ndarray:
    """Paint only the blocks that hold scar. Outside the mask, every pixel stays as it was."""
    out, scene = pre.copy(), Box(0, 0, *mask.shape)
    for block in scene.blocks(size):
        if (scar := mask[block.within(scene)]).any():
            padded = block.pad(halo) & scene
            painted = paint_block(pre[:, *padded.within(scene)], mask[padded.within(scene)])
            np.copyto(out[:, *block.within(scene)], painted[:, *block.within(padded)], where=scar)
    return out
