"""The fire cube: its variables, and the standard form that every operation starts from."""

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, north_up, transformer
from wfxr.cube.space.projection import Bounds, check_box, sample_box
from wfxr.cube.variables import is_covariate
from wfxr.errors import CubeError

DIMS = ("time", "y", "x")
DAY = np.timedelta64(1, "D")
MAX_DAYS = 30 * 366
MAX_PIXELS = 10**9  # seven times the contiguous US
MARGIN = 256  # pixels (96 km) round a box: as far as any bundled model reads or reaches
ONE_SCENE = "A cube is of one scene. Keep several fires in a list, which wfxr.open_fires takes."

# A cube made for a box has a margin, in which these coordinates are 0.
IN_BOX = {"y": "y_in_box", "x": "x_in_box"}
# This coordinate holds the bounds of a grid that followed the detections, so that none lay off it.
FOLLOWED = "detections_grid"


def standardise(ds: xr.Dataset) -> xr.Dataset:
    """Return the cube north up, as (time, y, x), with float32 fire and no day skipped."""
    if "active_fire" not in ds.data_vars:
        raise CubeError(f"A fire cube needs the variable active_fire; this has {list(ds)}.")
    dims = ds.active_fire.dims
    if not set(DIMS) <= set(dims) <= {*DIMS, "member"}:
        if set(DIMS) < set(dims):
            advice = ONE_SCENE
        elif set(dims) == {"y", "x"}:
            advice = "To pick one day and keep time, select with a list: ds.sel(time=[day])."
        else:
            advice = "Give them those names with ds.rename(...)."
        raise CubeError(f"active_fire has the dimensions {dims}, not {DIMS}. {advice}")
    if ds.sizes["y"] * ds.sizes["x"] > MAX_PIXELS:
        raise CubeError(
            f"The grid is {ds.sizes['y']:,} x {ds.sizes['x']:,} pixels, over the limit of "
            f"{MAX_PIXELS:,}. Select a part of it."
        )
    ds = _daily(north_up(ds)).transpose(..., *DIMS)
    if ds.active_fire.encoding.get("_FillValue") == 0:
        raise CubeError(
            "active_fire was stored with a fill_value of 0, so xarray has read all unburned ground "
            "as unseen. Open it with mask_and_scale=False."
        )
    if ds.active_fire.dtype != "float32":
        ds = ds.assign(active_fire=ds.active_fire.astype("float32"))
    for name in ("active_fire", "detection_time", "frp", *filter(is_covariate, map(str, ds))):
        ds = _without_nodata(ds, name) if name in ds else ds
    return ds


def _without_nodata(ds: xr.Dataset, name: str) -> xr.Dataset:
    """The cube with NaN for a map's nodata value, as rioxarray or odc states it."""
    for key in ("_FillValue", "nodata"):
        if pd.notna(nodata := ds.variables[name].attrs.get(key)):
            is_meant = nodata != 0 or name != "active_fire"  # whose 0 is always unburned ground
            layer = ds[name].where(ds[name] != nodata) if is_meant else ds[name]
            ds = ds.assign({name: layer.assign_attrs({key: np.nan})})
    return ds


def has_box(cube: xr.Dataset) -> bool:
    return all(name in cube.coords for name in IN_BOX.values())


def follows_detections(ds: xr.Dataset) -> bool:
    """Whether the grid was made to hold all the fire, and has not been cut since."""
    return FOLLOWED in ds.coords and ds[FOLLOWED].item() == Grid.of(ds).extent


def with_followed(stored: xr.Dataset) -> xr.Dataset:
    """The older formats hold that coordinate as an attribute."""
    if FOLLOWED in stored.attrs:
        stored.coords[FOLLOWED] = stored.attrs.pop(FOLLOWED)
    return stored


def with_box(cube: xr.Dataset, bbox: Bounds) -> xr.Dataset:
    """Results will cover only a box in degrees. The rest of the cube becomes its margin."""
    check_box(bbox)
    grid = Grid.of(cube)
    rows, cols = grid.index(*transformer(LONLAT, grid.require_crs()).transform(*sample_box(bbox)))
    whole = Box(0, 0, *grid.shape)
    if not (box := Box.around(rows, cols) & whole):
        raise CubeError(f"The box {tuple(bbox)} holds no part of the cube.")
    flags = {name: (dim, np.zeros(cube.sizes[dim], "uint8")) for dim, name in IN_BOX.items()}
    for (_, values), span in zip(flags.values(), box.within(whole), strict=True):
        values[span] = 1
    return cube.assign_coords(flags)


def without_margin(cube: xr.Dataset) -> xr.Dataset:
    """The part that was asked for. A slice that holds none of it is taken whole."""
    if not has_box(cube):
        return cube
    inside = {dim: np.flatnonzero(cube[name].values) for dim, name in IN_BOX.items()}
    if all(map(len, inside.values())):
        cube = cube.isel({dim: slice(at[0], at[-1] + 1) for dim, at in inside.items()})
    return cube.drop_vars(IN_BOX.values())


def as_seen(ds: xr.Dataset) -> xr.Dataset:
    """Undo `reconstruct`: the cube as the satellite saw it."""
    if "observed" not in ds:
        return ds
    return ds.assign(active_fire=ds.active_fire.where(ds.observed == 1)).drop_vars("observed")


def as_observed(ds: xr.Dataset) -> xr.Dataset:
    """In the standard form and as it was seen, whatever histories were drawn for it."""
    return as_seen(standardise(ds)).isel(member=0, missing_dims="ignore", drop=True)


def with_notes(ds: xr.Dataset, *notes: str) -> xr.Dataset:
    """Record, for the summary and the products, what was done to the data."""
    lines = [*notes_of(ds), *notes]
    return ds.assign_attrs(notes="\n".join(lines)) if lines else ds


def notes_of(ds: xr.Dataset) -> list[str]:
    return str(ds.attrs.get("notes", "")).splitlines()


def _daily(ds: xr.Dataset) -> xr.Dataset:
    if ds["time"].dtype.kind != "M" or ds.sizes["time"] == 0:
        raise CubeError("The time coordinate must hold at least one date.")
    times = pd.DatetimeIndex(ds["time"].values)
    days = times.normalize()
    if days.has_duplicates:
        raise CubeError(
            f"{days[days.duplicated()][0]:%Y-%m-%d} appears more than once; "
            f"a cube has one step per UTC day. {ONE_SCENE}"
        )
    if (days.max() - days.min()).days > MAX_DAYS:
        raise CubeError(
            f"The dates run from {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}, "
            f"over the limit of {MAX_DAYS:,} days."
        )
    every_day = pd.date_range(days.min(), days.max(), unit=days.unit)
    if times.equals(every_day):
        return ds
    fill = {"observed_until": 24, "observed": 0}
    return ds.assign_coords(time=days).reindex(time=every_day, fill_value=fill)
