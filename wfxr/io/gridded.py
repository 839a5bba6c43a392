"""The one way to open a gridded file: for covariates, terrain, masks, weather and cubes."""

import io
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
import rioxarray
import xarray as xr
from rasterio.vrt import WarpedVRT

from wfxr.cube.space.grid import LONLAT, holds_crs
from wfxr.errors import InputError
from wfxr.io import grib
from wfxr.io.paths import Source, is_zarr, open_zip, read_bytes, suffix_of

NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")
DEGREES = {"y": ("latitude", "lat"), "x": ("longitude", "lon", "long")}
OTHER_NAMES = {
    "y": ("rlat", "grid_latitude", "northing", "projection_y_coordinate", "ydim"),
    "x": ("rlon", "grid_longitude", "easting", "projection_x_coordinate", "xdim"),
    "time": ("day", "date"),
    "step": ("lead_time", "forecast_period", "prediction_timedelta"),
    "run": ("forecast_reference_time", "reference_time", "reftime", "init_time", "run_time"),
}


def open_gridded(source: Source | xr.Dataset) -> xr.Dataset:
    """A lazy dataset with the axes `y` and `x` in the units of its CRS, which is `spatial_ref`."""
    ds = source if isinstance(source, xr.Dataset) else _open(source)
    return _placed(renamed(ds, OTHER_NAMES))


def renamed(ds: xr.Dataset, other_names: Mapping[str, Sequence[str]]) -> xr.Dataset:
    """Whatever goes by one of the other names, in any letter case, takes ours if that is free."""
    ours = {other: name for name, others in other_names.items() for other in (name, *others)}
    found = {ours[key]: name for name in ds.variables if (key := str(name).lower()) in ours}
    return ds.rename({old: new for new, old in found.items() if new not in ds.variables})


def is_lonlat(crs: Any) -> bool:
    """Whether its degrees are the Earth's own, and not those of a rotated pole."""
    return (parsed := pyproj.CRS(crs)).is_geographic and not parsed.is_derived


def _open(source: Source) -> xr.Dataset:
    path, suffix = os.fspath(source), suffix_of(source)
    paths = map(str, sorted(Path(path).glob("[!.]*"))) if os.path.isdir(path) else [path]  # noqa: PTH112
    if gribs := [each for each in paths if re.search(grib.FILE_NAME, each)]:
        return grib.open_grib(*map(_path_or_content, gribs))
    if suffix in (*NETCDF, ".zip") or "wrfout" in path.rpartition("/")[2]:
        files: list[Any] = [_path_or_content(path)]
        if zipfile.is_zipfile(path if isinstance(files[0], str) else io.BytesIO(files[0])):
            archive = open_zip(read_bytes(source))  # the Climate Data Store sends one by any name
            files = [archive.read(name) for name in archive.namelist() if suffix_of(name) in NETCDF]
        if files:
            parts = [_decoded(xr.open_dataset(file, decode_cf=False)) for file in files]
            return xr.merge(parts, "no_conflicts", "outer") if parts[1:] else parts[0]
    if is_zarr(source):
        ds = xr.open_zarr(path, chunks=None, decode_cf=False)
        for variable in ds.variables.values():  # it is Zarr's default, and not meant as no data
            if np.array_equal(variable.attrs.get("_FillValue"), 0):
                del variable.attrs["_FillValue"]
        return _decoded(ds)
    return _open_with_gdal(path)


def _path_or_content(path: str) -> str | bytes:
    """A file's path if it can be read in place, and otherwise its content."""
    is_on_disk = "://" not in path and not path.lower().endswith((".gz", ".bz2", ".xz"))
    return path if is_on_disk else read_bytes(path)


def _decoded(ds: xr.Dataset) -> xr.Dataset:
    steps = ("step", *OTHER_NAMES["step"])
    return xr.decode_cf(ds, decode_timedelta={str(name): name in steps for name in ds.variables})


def _open_with_gdal(path: str) -> xr.Dataset:
    with rasterio.open(path) as file:
        if file.transform.is_rectilinear or not file.crs:
            opened = rioxarray.open_rasterio(path, mask_and_scale=True, cache=False)
        else:
            nodata = {} if file.nodata is not None else {"nodata": np.nan, "dtype": "float32"}
            with WarpedVRT(file, **nodata) as upright:
                opened = rioxarray.open_rasterio(upright, mask_and_scale=True, cache=False).load()  # type: ignore[union-attr]
    if isinstance(opened, list):
        raise InputError("it holds several grids. Open it with xarray and choose one.")
    if isinstance(opened, xr.Dataset):
        return opened
    return opened.to_dataset(name=opened.name or "values")


def _placed(ds: xr.Dataset) -> xr.Dataset:
    ds, crs = _without_crs(ds)
    if not {"y", "x"} <= set(ds.indexes):
        spellings = {names[0]: names for names in DEGREES.values()}
        named = renamed(ds.drop_vars(["y", "x"], errors="ignore"), spellings)
        if all(name in named.variables and named[name].ndim < 2 for name in spellings):
            ds, crs = _along_degrees(named), crs if crs and crs.is_geographic else LONLAT
        elif named.variables.keys() & {"latitude", "XLAT"}:
            raise InputError(
                "its latitudes and longitudes are maps, as in WRF's output, and it has no axes y "
                "and x in a CRS. Regrid it first, as with gdalwarp -geoloc."
            )
    for dim in {"y", "x"} & set(ds.indexes):
        units = str(ds[dim].attrs.get("units", "")).lower()
        is_km = units.startswith(("km", "kilomet"))
        if is_km and crs and crs.axis_info[0].unit_conversion_factor == 1:
            ds = ds.assign_coords({dim: 1000 * ds[dim].values.astype("float64")})
        elif units.startswith(("degrees_n", "degrees_e")):
            crs = crs or LONLAT
    if crs is None:
        return ds
    ds = ds.drop_vars([name for names in DEGREES.values() for name in names], errors="ignore")
    return ds.rio.write_crs(crs, "spatial_ref", inplace=True)


def _without_crs(ds: xr.Dataset) -> tuple[xr.Dataset, Any]:
    """Take out the grid mapping, whatever it is called, and give the CRS that it states."""
    ds = ds.copy(deep=False)
    places = [place for each in ds.variables.values() for place in (each.attrs, each.encoding)]
    named = [place.pop("grid_mapping", None) for place in places]
    holders = [name for name, variable in ds.variables.items() if holds_crs(variable)]
    if (holder := next((name for name in (*named, *holders) if name in holders), None)) is None:
        return ds, ds.rio.crs and pyproj.CRS(ds.rio.crs)
    attrs = ds[holder].attrs
    try:
        crs = pyproj.CRS.from_cf(attrs)
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(f"its grid mapping {holder} is not understood: {error}") from None
    ds = ds.drop_vars(holders)
    if "GeoTransform" in attrs and holder == "spatial_ref":  # a single pixel's size is only there
        ds = ds.assign_coords(spatial_ref=((), 0, {"GeoTransform": attrs["GeoTransform"]}))
    return ds, crs


def _along_degrees(ds: xr.Dataset) -> xr.Dataset:
    for axis, (name, *_) in DEGREES.items():
        if ds[name].size == 1 and name not in ds.dims:  # a single place
            ds = ds.squeeze(ds[name].dims).set_coords(name).expand_dims(name)
        ds = ds.set_coords(name).swap_dims({ds[name].dims[0]: name}).rename({name: axis})
    return ds
