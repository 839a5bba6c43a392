"""Add a user's own rasters to a cube, regridded rightly for their kind."""

import re
from typing import Literal

import dask.array as da
import numpy as np
import xarray as xr
from rasterio.enums import Resampling

from wfxr.cube import regrid
from wfxr.cube.bands import COVARIATES
from wfxr.cube.features import Feature, geometry
from wfxr.cube.grid import Grid
from wfxr.cube.schema import DIMS, NOT_COVARIATES, standardise
from wfxr.errors import CubeError

CovariateKind = Literal["continuous", "classes", "bearing"]
KEPT_ATTRS = ("long_name", "units", "flag_values", "flag_meanings")


def add_covariate(
    ds: xr.Dataset, raster: xr.DataArray, name: str, *, kind: CovariateKind | None = None
) -> xr.Dataset:
    """Continuous values are interpolated or averaged, classes take the commonest, and bearings
    are averaged as directions. Several steps a day become one; a day without any is NaN.
    """
    cube = standardise(ds)
    if name in NOT_COVARIATES | {*cube.coords} or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise CubeError(f"A covariate needs a snake_case name of its own, not {name!r}.")
    how = Feature.of(name, raster.attrs | ({"kind": kind} if kind else {})).kind
    if kind is None and how == "continuous" and "kind" not in raster.attrs:
        integers = np.dtype(raster.encoding.get("dtype", raster.dtype)).kind in "iub"
        angles = str(raster.attrs.get("units")).startswith("deg") or "dir" in name
        if name not in COVARIATES and (integers or angles):
            raise CubeError(f"Say what {name} holds: kind='continuous', 'classes' or 'bearing'.")
    grid = Grid.of(cube)
    raster = regrid.clip_to(raster, grid)
    attrs = {"long_name": name, **COVARIATES.get(name, {}), "kind": how}
    attrs |= {key: raster.attrs[key] for key in KEPT_ATTRS if key in raster.attrs}

    def regridded(steps: np.ndarray) -> da.Array:
        return regrid.by_tile(_regrid, grid, steps, Grid.of(raster), how, dtype="float32")

    if "time" not in raster.dims:
        return _assign(cube, name, xr.Variable(("y", "x"), regridded(raster.values[None]), attrs))
    days = raster["time"].dt.floor("D").values
    if not np.isin(cube["time"].values, days).any():
        raise CubeError(f"{name} has none of the cube's days. If it is static, drop its time.")
    maps = [
        regridded(raster[days == day].values) if day in days else da.full(grid.shape, np.nan, "f4")
        for day in cube["time"].values
    ]
    return _assign(cube, name, xr.Variable(DIMS, da.stack(maps), attrs))


def add_terrain(ds: xr.Dataset, elevation: xr.DataArray) -> xr.Dataset:
    """Add `elevation` (m), and the `slope` and `aspect` that follow from it on the cube's grid."""
    cube = standardise(ds)
    grid = Grid.of(cube)
    raster = regrid.clip_to(elevation, grid)
    for layer, name in enumerate(("elevation", "slope", "aspect")):
        data = regrid.by_tile(
            _terrain, grid, raster.values, Grid.of(raster), layer, dtype="float32"
        )
        cube = _assign(cube, name, xr.Variable(("y", "x"), data, dict(COVARIATES[name])))
    return cube


def slope_and_aspect(padded_elevation: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """In degrees, aspect from true north, given elevation with a rim of one pixel."""
    southward, eastward = (g[1:-1, 1:-1] for g in np.gradient(padded_elevation, grid.dy, grid.dx))
    slope = np.degrees(np.arctan(np.hypot(southward, eastward)))
    aspect = np.degrees(np.arctan2(-eastward, southward)) - geometry(grid)["true_north"][0]
    return slope, np.where(slope > 0, aspect % 360, np.nan)


def _assign(cube: xr.Dataset, name: str, variable: xr.Variable) -> xr.Dataset:
    return cube.assign({name: variable if cube.active_fire.chunks else variable.compute()})


def _regrid(steps: np.ndarray, source: Grid, kind: str, target: Grid) -> np.ndarray:
    finer = regrid.is_finer(source, target)
    if kind == "classes":
        return regrid.warp(
            steps[-1], source, target, Resampling.mode if finer else Resampling.nearest
        )
    method = Resampling.average if finer else Resampling.bilinear
    if kind == "continuous":
        return regrid.warp(steps.mean(axis=0), source, target, method)
    turns = 2 if kind == "axis" else 1
    parts = (part(np.radians(turns * steps)).mean(axis=0) for part in (np.sin, np.cos))
    angle = np.degrees(np.arctan2(*(regrid.warp(p, source, target, method) for p in parts))) / turns
    return angle if kind == "axis" else angle % 360


def _terrain(elevation: np.ndarray, source: Grid, layer: int, target: Grid) -> np.ndarray:
    method = Resampling.average if regrid.is_finer(source, target) else Resampling.cubic
    rim = target.window(-1, -1, target.height + 2, target.width + 2)
    padded = regrid.warp(elevation, source, rim, method)
    return (padded[1:-1, 1:-1], *slope_and_aspect(padded, target))[layer].astype("float32")
