"""One variable of a gridded file, as a covariate, as terrain or as a mask."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from wfxr.cube import covariates
from wfxr.cube.fire import LazyCube
from wfxr.cube.space.grid import Grid
from wfxr.errors import InputError, NoOverlapError
from wfxr.io.gridded import open_gridded
from wfxr.io.paths import Source, public_name, reading, scrub, suffix_of
from wfxr.sources.weather.steps import by_time

RasterLike = Source | xr.DataArray | xr.Dataset
Covariates = Mapping[str, RasterLike] | Sequence[str]  # by NAME or NAME:KIND; or NAME[:KIND]=FILE
SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"
NASA_FIRE_MASK = "Data Fields/FireMask"  # its path within a grid of an HDF-EOS file
HEIGHTS = ("elevation", "dem", "height", "hgt", "orog", "altitude", "z")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OwnRasters:
    """A user's terrain and covariates, opened once for any number of cubes."""

    terrain: xr.DataArray | None
    others: list[tuple[str, Any, xr.DataArray]]  # each one's name, kind and values

    @classmethod
    def open(cls, terrain: RasterLike | None, given: Covariates) -> "OwnRasters":
        pairs = given.items() if isinstance(given, Mapping) else map(_name_and_file, given)
        named = [(*key.partition(":")[::2], source) for key, source in pairs]
        heights = None if terrain is None else open_raster(terrain, *HEIGHTS)
        others = [(name, kind or None, open_raster(source, name)) for name, kind, source in named]
        return cls(heights, others)

    def added_to(self, cube: xr.Dataset) -> xr.Dataset:
        if self.terrain is not None:
            cube = covariates.add_terrain(cube, self.terrain)
        for name, kind, raster in self.others:
            cube = covariates.add_covariate(cube, raster, name, kind=kind)
        return cube

    def onto(self, fires: Sequence[LazyCube]) -> list[LazyCube]:
        """The fires that the rasters cover, each with its part of them in memory."""
        names = [*covariates.TERRAIN * (self.terrain is not None), *(n for n, *_ in self.others)]
        covered, reason = [], ""
        for fire in fires:
            try:
                cube = self.added_to(fire.cube()[["active_fire"]])[names]
            except NoOverlapError as error:
                reason = str(error)
            else:
                covered.append(fire.with_maps(cube.compute(scheduler="synchronous")))
        if not covered:
            raise InputError(f"The rasters cover none of the fires: {reason}")
        if count := len(fires) - len(covered):
            log.warning("Left out %s of %s fires, where %s", count, len(fires), reason)
        return covered


def _name_and_file(text: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"(\w+(?::(?:continuous|classes|bearing))?)=(.+)", text)):
        raise InputError(
            f"--covariate takes NAME=FILE, or NAME:KIND=FILE where KIND is continuous, "
            f"classes or bearing; not {scrub(text, text.partition('=')[2] or text)!r}."
        )
    return parts[1], parts[2]


def open_raster(source: RasterLike, *likely_names: str) -> xr.DataArray:
    """One variable over (y, x), and `time` if it has several dates."""
    given = isinstance(source, xr.DataArray | xr.Dataset)
    with reading("the raster" if given else source):
        if isinstance(source, xr.DataArray):
            source = _upright(source).to_dataset(name=source.name or "values")
        elif not isinstance(source, xr.Dataset) and suffix_of(source) in (".h5", ".he5", ".hdf"):
            source = _open_nasa_tile(source)
        ds = by_time(open_gridded(source))
        maps = [str(name) for name in ds if {"y", "x"} <= set(ds[name].dims)]
        if not maps:
            raise InputError("it has no map with the axes y and x, or latitude and longitude.")
        wanted = [name for likely in likely_names for name in maps if name.lower() == likely]
        if not wanted and len(maps) > 1:
            raise InputError(
                f"it holds the variables {', '.join(maps)}, and none is called {likely_names[0]}. "
                "Use one of those names, or open it with xarray and choose one."
            )
        return _with_extent(ds[(wanted or maps)[0]])


def _upright(raster: xr.DataArray) -> xr.DataArray:
    turned = "xc" in raster.coords and raster.rio.crs and not raster.rio.transform().is_rectilinear
    if not turned:
        return raster
    nodata = raster.rio.nodata
    raster = raster.drop_vars(["xc", "yc"]).astype("float32")
    return raster.rio.reproject(raster.rio.crs, nodata=np.nan if nodata is None else nodata)


def _with_extent(raster: xr.DataArray) -> xr.DataArray:
    """A single row or column does not say how wide it is. It is taken to have square pixels."""
    single = [dim for dim in ("y", "x") if raster.sizes[dim] == 1 and dim in raster.coords]
    if not single or "GeoTransform" in raster.coords.get("spatial_ref", xr.DataArray()).attrs:
        return raster
    if len(single) == 2:
        raise InputError("it is a single point, so what it covers is not known. Give an area.")
    (dim,), (other,) = single, {"y", "x"} - set(single)
    size = abs(float(raster[other][1] - raster[other][0]))
    halves = raster[dim].item() + size * np.array([-1, 1]) / 4
    return raster.isel({dim: [0, 0]}).assign_coords({dim: halves})


def _open_nasa_tile(source: Source) -> xr.Dataset:
    """The fire mask of VNP14A1 or VJ114A1, as NASA sends them."""
    if suffix_of(source) == ".hdf":
        name = Path(public_name(source)).name
        raise InputError(
            "it is HDF4, which cannot be read here. With a full GDAL, convert each day (band) that "
            f'you need: gdal_translate -b 1 \'HDF4_EOS:EOS_GRID:"{name}":MODIS_Grid_Daily_Fire:'
            "FireMask' FireMask_YYYY-MM-DD.tif"
        )
    with h5py.File(source) as file:
        grids = file.get("HDFEOS/GRIDS", {}).values()
        masks = [grid[NASA_FIRE_MASK][()] for grid in grids if NASA_FIRE_MASK in grid]
        if not masks:
            return xr.open_dataset(source, engine="h5netcdf", phony_dims="sort")
        layout = file["HDFEOS INFORMATION/StructMetadata.0"][()].decode()
    corners = re.findall(r"(?:UpperLeftPointMtrs|LowerRightMtrs)=\((.*?),(.*?)\)", layout)
    (west, north), (east, south) = np.array(corners[:2], float)
    height, width = masks[0].shape
    dx, dy = (east - west) / width, (north - south) / height
    grid = Grid(SINUSOIDAL, west, north, height, width, dx, dy)
    return grid.label(xr.Dataset({"FireMask": (("y", "x"), masks[0])}))
