"""Hide parts of a cube's fire maps."""

from typing import Any, get_args

import dask.array as da
import numpy as np
import xarray as xr

from wfxr.cube import masks
from wfxr.cube.grid import north_up
from wfxr.cube.masks import MaskKind
from wfxr.cube.schema import DIMS, standardise
from wfxr.errors import CubeError, InputError


def hide(ds: xr.Dataset, mask: xr.DataArray | np.ndarray) -> xr.Dataset:
    """Make the fire, and its detection time, unseen wherever `mask` is true."""
    cube = standardise(ds)
    if not isinstance(mask, xr.DataArray):  # laid out like the caller's own data
        dims = [dim for dim in ds.active_fire.dims if np.ndim(mask) == 3 or dim != "time"]
        if np.shape(mask) != (shape := tuple(ds.sizes[dim] for dim in dims)):
            raise CubeError(f"The mask's shape is {np.shape(mask)}, but the cube's is {shape}.")
        mask = xr.DataArray(mask, dims=dims, coords={dim: ds[dim].values for dim in dims})
    keep = ~_aligned(mask, ds, cube)
    fire = [name for name in cube if name == "active_fire" or str(name).endswith("detection_time")]
    hidden = {name: cube[name].copy(data=cube[name].variable.where(keep).data) for name in fire}
    if "observed" in cube:
        hidden["observed"] = cube.observed.copy(data=cube.observed.variable.where(keep, 0).data)
    return cube.assign(hidden)


def corrupt(
    ds: xr.Dataset,
    eta: float,
    *,
    kind: MaskKind = "pixel",
    seed: int | None = None,
    on_fire: bool = False,
) -> xr.Dataset:
    """Hide a share `eta` of each day's fire map. A day's mask follows from its date and `seed`."""
    if not 0 <= eta <= 1:
        raise InputError(f"eta is the share of pixels to hide, from 0 to 1, not {eta}.")
    if kind not in get_args(MaskKind):
        raise InputError(f"The kind of mask is one of {get_args(MaskKind)}, not {kind!r}.")
    if on_fire and kind != "block":
        raise InputError("on_fire centres blocks on the fire, so it needs kind='block'.")
    cube = standardise(ds)
    fire = cube.active_fire.isel(member=0, drop=True, missing_dims="ignore")
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
    days = fire["time"].values.astype("datetime64[D]").astype(int).tolist()
    options: Any = {"kind": kind, "eta": eta, "seeds": [(seed, day) for day in days]}
    draw, data = _draw_on_fire if on_fire else _draw, fire.data
    if not isinstance(data, da.Array):
        hidden = draw(data, **options)
    else:  # a mask that ignores the fire need not read it
        like = data.rechunk({1: -1, 2: -1}) if on_fire else da.empty_like(data, dtype=bool)
        hidden = like.map_blocks(draw, meta=np.empty((0, 0, 0), bool), **options)
    return hide(cube, xr.DataArray(hidden, dims=DIMS, coords={dim: fire[dim] for dim in DIMS}))


def _draw(
    block: np.ndarray, kind: MaskKind, eta: float, seeds: list, block_info: Any = None
) -> np.ndarray:
    shape, (days, rows, cols) = _place(block, block_info)
    return np.stack([masks.mask(kind, eta, seeds[day], shape[1:], rows, cols) for day in days])


def _draw_on_fire(
    block: np.ndarray, kind: MaskKind, eta: float, seeds: list, block_info: Any = None
) -> np.ndarray:
    shape, (days, _, _) = _place(block, block_info)
    rngs = (np.random.default_rng([key % 2**64 for key in seeds[day]]) for day in days)
    pairs = zip(rngs, block == 1, strict=True)
    return np.stack([masks.block_order(shape[1:], eta, rng, burning) < 1 for rng, burning in pairs])


def _place(block: np.ndarray, block_info: Any) -> tuple[Any, list[range]]:
    """The shape of the whole array, and the block's place in it."""
    if block_info is None:
        return block.shape, [range(size) for size in block.shape]
    return block_info[0]["shape"], [range(*span) for span in block_info[0]["array-location"]]


def _aligned(mask: xr.DataArray, original: xr.Dataset, cube: xr.Dataset) -> xr.Variable:
    if not set(mask.dims) <= set(DIMS):
        raise CubeError(f"The mask has the dimensions {mask.dims}; they must be among {DIMS}.")
    unlabelled = {dim: original[dim].values for dim in mask.dims if dim not in mask.coords}
    mask = mask.assign_coords(unlabelled).fillna(0).astype(bool)
    if "time" in mask.coords:
        mask = mask if "time" in mask.dims else mask.expand_dims("time")
        mask = mask.assign_coords(time=mask["time"].dt.floor("D"))
        mask = mask.reindex(time=cube["time"].values, fill_value=False)
    mask = north_up(mask) if {"y", "x"} <= set(mask.dims) else mask
    for dim in {"y", "x"} & set(mask.dims):
        if not np.array_equal(np.sort(mask[dim]), np.sort(cube[dim])):
            raise CubeError(
                f"The mask's {dim} coordinate differs from the cube's. "
                "For a raster on another grid, use ds.fire.occlude(raster)."
            )
        if not np.array_equal(mask[dim], cube[dim]):
            mask = mask.sel({dim: cube[dim].values})
    return mask.variable
