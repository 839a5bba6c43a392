"""Bring a raster on any grid onto a cube's grid, lazily."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import shapely
import xarray as xr
from odc.geo.geom import Geometry
from odc.geo.warp import rio_reproject
from rasterio.features import rasterize

from wfxr.cube.schema import DIMS
from wfxr.cube.space.grid import CHUNK, Grid, north_up, transformer
from wfxr.errors import CubeError, NoOverlapError

# rasterio silences its own warnings about arrays in a way that fails between threads.
RASTERIO = threading.Lock()


def clip_to(raster: xr.DataArray, grid: Grid) -> xr.DataArray:
    """The part of a raster round the grid, north up, as float32 with NaN for nodata."""
    raster = raster.squeeze([d for d in raster.dims if d not in DIMS and raster.sizes[d] == 1])
    if raster.rio.crs is None:
        raise CubeError("the raster has no CRS. If you know it, set it with rio.write_crs(...).")
    if not set(raster.dims) <= set(DIMS):
        raise CubeError(f"the raster has the dimensions {raster.dims}; choose one band or level.")
    raster = north_up(raster)
    source = Grid.of(raster)
    to_source = transformer(grid.require_crs(), source.require_crs())
    west, south, east, north = to_source.transform_bounds(*grid.over(grid.box.pad(2)).bounds)
    if raster.rio.crs.is_geographic:  # longitudes may run from 0 to 360, or the grid across 180
        east += 360 * (east < west)
        middle = (west + east) / 2
        raster = raster.assign_coords(x=raster["x"] - 360 * ((raster["x"] - middle) / 360).round())
        raster = raster if raster.indexes["x"].is_monotonic_increasing else raster.sortby("x")
    pad_x, pad_y = 3 * source.dx, 3 * source.dy
    part = raster.sel(x=slice(west - pad_x, east + pad_x), y=slice(north + pad_y, south - pad_y))
    if not part.size:
        raise NoOverlapError("the raster does not overlap the cube.")
    nodata = raster.rio.nodata
    return (part if nodata is None else part.where(part != nodata)).astype("float32")


def warp(values: np.ndarray, source: Grid, target: Grid, method: str) -> np.ndarray:
    out = np.full(target.shape, np.nan, "float32")
    with RASTERIO:
        return rio_reproject(values, out, source.geobox, target.geobox, method, np.nan, np.nan)


def is_finer(source: Grid, target: Grid) -> bool:
    """Whether several of the source's pixels fall into one of the target's."""
    pixel = target.geobox.center_pixel.extent.to_crs(source.require_crs())
    return pixel.area > 2 * source.dx * source.dy


def project(shape: shapely.Geometry, crs: str, grid: Grid) -> shapely.Geometry:
    """The shape in the grid's CRS, with long straight edges bending as they should."""
    return Geometry(shape, crs).to_crs(grid.require_crs(), shape.length / 256).geom


def number_shapes(shapes: Sequence[shapely.Geometry], grid: Grid) -> np.ndarray:
    """For each pixel, the place in the list of the last shape that covers it, or -1."""
    numbered = [(shape, number) for number, shape in enumerate(shapes)]
    with RASTERIO:
        return rasterize(numbered, grid.shape, fill=-1, transform=grid.transform, dtype="int32")


def by_tile(function: Callable[..., np.ndarray], grid: Grid, *args: Any, dtype: str) -> da.Array:
    """`function(*args, tile's grid)` over the grid, on tiles that do not depend on any chunking."""
    shared = [dask.delayed(arg, pure=True, traverse=False) for arg in args]
    chunks, meta = da.core.normalize_chunks(CHUNK, grid.shape), np.empty((0, 0), dtype)
    return da.map_blocks(_tile, function, grid, *shared, chunks=chunks, meta=meta)


def _tile(function: Callable[..., Any], grid: Grid, *args: Any, block_info: Any) -> np.ndarray:
    rows, cols = (slice(*span) for span in block_info[None]["array-location"])
    return function(*args, grid.over(grid.box.part(rows, cols)))
