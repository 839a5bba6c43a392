"""Paint a scar onto labelled imagery, with any generator."""

from collections.abc import Callable
from itertools import product
from typing import Protocol

import dask
import dask.array as da
import numpy as np
import xarray as xr
from rasterio.enums import Resampling

from wfxr.cube import regrid
from wfxr.cube.grid import Grid, north_up
from wfxr.errors import CubeError
from wfxr.io.covers import open_raster
from wfxr.io.sources import Source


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


def with_scar(
    image: xr.Dataset, scar: xr.Dataset | xr.DataArray | Source | None, threshold: float
) -> xr.Dataset:
    """The image north up, with the scar on its grid as `mask`."""
    image = north_up(image)
    if "pre" not in image or image["pre"].shape[:-2] != (3,) or image["pre"].dtype != "uint8":
        raise CubeError("Painting needs 8-bit pre(band, y, x). Read it with synthesis.open_image.")
    if scar is None:
        if "mask" not in image:
            raise CubeError("The image has no mask, so give the scar to paint.")
        return image.assign(mask=image["mask"].astype(bool))
    if isinstance(scar, xr.Dataset):
        names = [name for name in ("fire_probability", "mask", "active_fire") if name in scar]
        if not names:
            raise CubeError(f"A scar is a forecast, a fire cube or a mask; this has {list(scar)}.")
        scar = scar[names[0]]
    scar, grid = open_raster(scar), Grid.of(image)
    scar = regrid.clip_to(scar.max("time", keep_attrs=True) if "time" in scar.dims else scar, grid)
    mask = regrid.warp(scar.values, Grid.of(scar), grid, Resampling.bilinear) >= threshold
    if "valid" in image:
        mask &= image["valid"].values.astype(bool)
    if not mask.any():
        raise CubeError(
            f"The scar is under the threshold of {threshold:g} all over the image. "
            f"Near it, it reaches {scar.fillna(0).max().item():.2g}."
        )
    return image.assign(mask=(("y", "x"), mask))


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
