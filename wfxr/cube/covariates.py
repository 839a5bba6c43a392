"""Add a user's own rasters to a cube, regridded rightly for their kind."""

import re
import warnings
from typing import Literal

import dask.array as da
import numpy as np
import pyproj
import xarray as xr

from wfxr.cube.clock import list_days
from wfxr.cube.fills import is_fill
from wfxr.cube.schema import DIMS, standardise, with_notes
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import ATTRS, KINDS, WSTS_COVARIATES, Kind, Variable, is_covariate
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.errors import CubeError, NoOverlapError

CovariateKind = Literal["continuous", "classes", "bearing"]
FLAT = -1  # the aspect of level ground, in LANDFIRE and ArcGIS
LOWEST_M, HIGHEST_M = -450, 8900  # of any land
FOOT_M = 0.3048
TERRAIN = ("elevation", "slope", "aspect")
KEPT_ATTRS = ("long_name", "units", "flag_values", "flag_meanings", "role", "kind")


def add_covariate(
    ds: xr.Dataset, raster: xr.DataArray, name: str, *, kind: CovariateKind | None = None
) -> xr.Dataset:
    """Continuous values are interpolated or averaged, classes take the commonest, and bearings
    are averaged as directions. Several steps a day become one; a day without any is NaN.
    """
    cube = standardise(ds)
    reserved = name in cube.coords or not (is_covariate(name) or name == "frp")
    if reserved or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise CubeError(f"A covariate needs a snake_case name of its own, not {name!r}.")
    attrs = {"long_name": name, **ATTRS.get(name, {})}
    attrs |= {key: raster.attrs[key] for key in KEPT_ATTRS if key in raster.attrs}
    attrs |= {"kind": kind} if kind else {}
    how = Variable.of(name, attrs).kind
    if how is KINDS["continuous"] and "kind" not in attrs and name not in ATTRS:
        integers = np.dtype(raster.encoding.get("dtype", raster.dtype)).kind in "iub"
        units = str(raster.attrs.get("units")).lower()
        angles = re.fullmatch(r"deg(rees?)?([ _]?(t|true))?", units)
        if integers or angles or "dir" in name:
            raise CubeError(f"Say what {name} holds: kind='continuous', 'classes' or 'bearing'.")
    attrs["kind"] = next(word for word, listed in KINDS.items() if listed is how)
    grid, own = Grid.of(cube), cube.indexes["time"]
    if "time" in raster.dims:
        raster = raster.isel(time=raster["time"].dt.floor("D").isin(own.values).values)
    if raster.sizes.get("time") == 0:
        raise NoOverlapError(f"{name} has none of the cube's days. If it is static, drop its time.")
    if name == "elevation":
        raster, attrs["units"] = _in_metres(raster, grid), "m"
    else:
        raster = regrid.clip_to(raster, grid)
    if how is KINDS["bearing"]:
        flat = (raster == FLAT) & (name == "aspect" or not (raster < FLAT).any())
        raster = raster.where(~flat & (abs(raster) <= 360))
    raster, notes = _with_values(raster, name)
    cube = with_notes(cube, *notes)

    def regridded(steps: np.ndarray) -> da.Array:
        return regrid.by_tile(_regrid, grid, steps, Grid.of(raster), how, dtype="float32")

    if "time" not in raster.dims:
        return _assign(cube, name, xr.Variable(("y", "x"), regridded(raster.values[None]), attrs))
    days = raster["time"].dt.floor("D").values
    lacking = own.difference(days)
    blank = da.full(grid.shape, np.nan, "f4")
    steps = (raster[days == day].values for day in own.values)
    maps = [regridded(values) if len(values) else blank for values in steps]
    if len(lacking):
        note = f"{name} is missing on {len(lacking)} of {len(own)} days: {list_days(lacking)}."
        cube = with_notes(cube, note)
        if len(lacking) > len(own) / 2:
            warnings.warn(f"{note} A model takes it as average there.", stacklevel=3)
    return _assign(cube, name, xr.Variable(DIMS, da.stack(maps), attrs))


def add_terrain(ds: xr.Dataset, elevation: xr.DataArray) -> xr.Dataset:
    """Add `elevation` (m), and the `slope` and `aspect` that follow from it on the cube's grid."""
    cube = standardise(ds)
    grid = Grid.of(cube)
    raster = _in_metres(elevation.isel(time=-1, missing_dims="ignore"), grid)
    raster, notes = _with_values(raster, "the terrain")
    cube = with_notes(cube, *notes)
    source = Grid.of(raster)
    for layer, name in enumerate(TERRAIN):
        data = regrid.by_tile(_terrain, grid, raster.values, source, layer, dtype="float32")
        cube = _assign(cube, name, xr.Variable(("y", "x"), data, dict(WSTS_COVARIATES[name])))
    return cube


def slope_and_aspect(padded_elevation: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The slope, and the aspect from true north, in degrees. The heights have a rim of a pixel."""
    rises = np.gradient(padded_elevation, grid.dy * grid.metres, grid.dx * grid.metres)
    southward, eastward = (rise[1:-1, 1:-1] for rise in rises)
    slope = np.degrees(np.arctan(np.hypot(southward, eastward)))
    coarse = CoarseFields.of(grid)
    aspect = np.degrees(np.arctan2(-eastward, southward)) - coarse.in_pixels(coarse.true_north)[0]
    return slope, np.where(slope > 0, aspect % 360, np.nan)


def _in_metres(heights: xr.DataArray, grid: Grid) -> xr.DataArray:
    """The heights round the grid, in metres. A height that no land has is a void."""
    part, axes = regrid.clip_to(heights, grid), pyproj.CRS(heights.rio.crs).axis_info
    units = str(heights.attrs.get("units") or "".join(axis.unit_name for axis in axes[2:])).lower()
    too_high = (part > HIGHEST_M) & (part < HIGHEST_M / FOOT_M)
    if re.search("ft|foot|feet", units):
        part = part * FOOT_M
    elif not units and ("foot" in axes[0].unit_name or too_high.mean() > 0.01):
        advice = "State it, as with gdal_edit -units ft FILE or raster.attrs['units'] = 'ft'; or m."
        raise CubeError(f"The heights state no unit, and may be in feet. {advice}")
    return part.where((part >= LOWEST_M) & (part <= HIGHEST_M))


def _with_values(raster: xr.DataArray, name: str) -> tuple[xr.DataArray, list[str]]:
    """The raster, loaded and without undeclared marks for no data; and a note on those marks."""
    raster, notes = raster.load(), []
    if (is_mark := is_fill(raster.values)).any():
        notes = [f"In {name}, {raster.values[is_mark][0]:g} is taken as a mark for no data."]
        raster = raster.where(~is_mark)
    if raster.isnull().all():
        raise NoOverlapError(f"{name} has no value on the cube's ground: all of it is no data.")
    return raster, notes


def _assign(cube: xr.Dataset, name: str, variable: xr.Variable) -> xr.Dataset:
    return cube.assign({name: variable if cube.active_fire.chunks else variable.compute()})


def _regrid(steps: np.ndarray, source: Grid, kind: Kind, target: Grid) -> np.ndarray:
    finer = regrid.is_finer(source, target)
    if kind.average == "commonest":
        return regrid.warp(steps[-1], source, target, "mode" if finer else "nearest")
    method = "average" if finer else "bilinear"
    if kind.average == "mean":
        return regrid.warp(steps.mean(axis=0), source, target, method)
    turns = 2 if kind.turning == "axis" else 1
    parts = (part(np.radians(turns * steps)).mean(axis=0) for part in (np.sin, np.cos))
    angle = np.degrees(np.arctan2(*(regrid.warp(p, source, target, method) for p in parts))) / turns
    return angle if kind.turning == "axis" else angle % 360


def _terrain(elevation: np.ndarray, source: Grid, layer: int, target: Grid) -> np.ndarray:
    method = "average" if regrid.is_finer(source, target) else "cubic"
    rim = target.over(target.box.pad(1))
    padded = regrid.warp(elevation, source, rim, method)
    return (padded[1:-1, 1:-1], *slope_and_aspect(padded, target))[layer].astype("float32")
