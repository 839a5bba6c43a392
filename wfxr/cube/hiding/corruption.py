"""Hide parts of a cube's fire maps."""

from functools import partial
from typing import Any, get_args

import dask.array as da
import numpy as np
import xarray as xr

from wfxr.cube.clock import day_numbers
from wfxr.cube.hiding import masks
from wfxr.cube.hiding.masks import MaskKind
from wfxr.cube.schema import DIMS, standardise
from wfxr.cube.space.grid import north_up
from wfxr.cube.variables import variables_of
from wfxr.errors import CubeError, InputError, check_choice


def hide(ds: xr.Dataset, mask: xr.DataArray | np.ndarray) -> xr.Dataset:
    """Make the fire, and all that is observed with it, unseen wherever `mask` is true."""
    cube = standardise(ds)
    if not isinstance(mask, xr.DataArray):  # laid out like the caller's own data
        dims = [dim for dim in ds.active_fire.dims if np.ndim(mask) == 3 or dim != "time"]
        if np.shape(mask) != (shape := tuple(ds.sizes[dim] for dim in dims)):
            raise CubeError(f"The mask's shape is {np.shape(mask)}, but the cube's is {shape}.")
        mask = xr.DataArray(mask, dims=dims, coords={dim: ds[dim].values for dim in dims})
    hidden = _aligned(mask, ds, cube)
    observed = [name for name, row in variables_of(cube).items() if row.is_observed]
    layers = {name: _without(cube, name, hidden) for name in observed}
    return mark_unseen(cube.assign(layers), hidden)


def mark_unseen(cube: xr.Dataset, hidden: xr.Variable) -> xr.Dataset:
    """Bring the cube's coverage into line with pixels that have been hidden."""
    if "observed" in cube:
        observed = cube["observed"]
        cube = cube.assign(observed=_kept(observed, observed.variable.where(~hidden, 0)))
    if "missing_overpass" in cube.variables:  # it no longer explains all that is unseen
        on_day = hidden.any([dim for dim in hidden.dims if dim != "time"])
        missing = cube["missing_overpass"]
        cube = cube.assign(missing_overpass=_kept(missing, missing.variable.where(~on_day, 0)))
    return cube


def _without(cube: xr.Dataset, name: str, hidden: xr.Variable) -> xr.Variable:
    layer = cube[name].variable
    if name == "burn_day":  # it goes with the detection that it names
        hidden = (hidden & (layer == xr.Variable("time", day_numbers(cube["time"])))).any("time")
    elif "time" not in layer.dims and "time" in hidden.dims:
        hidden = hidden.any("time")
    return _kept(cube[name], layer.where(~hidden))


def _kept(old: xr.DataArray, new: xr.Variable) -> xr.Variable:
    return old.variable.copy(data=new.transpose(*old.dims).data)


def corrupt(
    ds: xr.Dataset, eta: float, *, kind: MaskKind, seed: int | None, on_fire: bool
) -> xr.Dataset:
    """Hide a share `eta` of each day's fire map. A day's mask follows from its date and `seed`."""
    masks.check_eta(eta)
    check_choice("kind of mask", kind, get_args(MaskKind))
    if on_fire and kind != "block":
        raise InputError("on_fire centres blocks on the fire, so it needs kind='block'.")
    cube = standardise(ds)
    fire = cube.active_fire.isel(member=0, drop=True, missing_dims="ignore")
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
    seeds = [(seed, day) for day in day_numbers(fire["time"]).tolist()]
    draw = partial(_draw, kind, eta, seeds, on_fire)
    if not isinstance(data := fire.data, da.Array):
        hidden = draw(data)
    else:  # a mask that ignores the fire need not read it
        like = data.rechunk({1: -1, 2: -1}) if on_fire else da.empty_like(data, dtype=bool)
        hidden = like.map_blocks(draw, meta=np.empty((0, 0, 0), bool))
    return hide(cube, xr.DataArray(hidden, dims=DIMS, coords={dim: fire[dim] for dim in DIMS}))


def _draw(
    kind: MaskKind, eta: float, seeds: list, on_fire: bool, fire: np.ndarray, block_info: Any = None
) -> np.ndarray:
    """The masks of one Dask block of the fire's maps, or of all of them."""
    scene = (block_info[0]["shape"] if block_info else fire.shape)[1:]
    spans = block_info[0]["array-location"] if block_info else [(0, n) for n in fire.shape]
    days, rows, cols = (range(*span) for span in spans)
    if not on_fire:
        return np.stack([masks.mask(kind, eta, seeds[day], scene, rows, cols) for day in days])
    pairs = zip(days, fire == 1, strict=True)
    return np.stack([masks.blocks(scene, eta, seeds[day], burning) for day, burning in pairs])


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
            cause = f"The mask's {dim} coordinate differs from the cube's"
            raise CubeError(f"{cause}. For a raster on another grid, use ds.fire.occlude(raster).")
        if not np.array_equal(mask[dim], cube[dim]):
            mask = mask.sel({dim: cube[dim].values})
    return mask.variable
