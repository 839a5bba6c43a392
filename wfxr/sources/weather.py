"""Weather files and datasets, however their axes are named, in the form that a cube carries."""

import os

import numpy as np
import pandas as pd
import rasterio
import xarray as xr

from wfxr.cube.forcing import AVAILABLE, DIMS, LAT, LON, STEP, VALID, forcing_names
from wfxr.cube.space.grid import LONLAT, Grid, north_up
from wfxr.cube.space.regrid import warp
from wfxr.cube.variables import WIND, Variable
from wfxr.errors import InputError
from wfxr.sources.paths import Source, public_name, reading, suffix_of

ALIASES = {
    "u10": ("10u", "u10m", "ugrd10m", "ugrd_10maboveground", "wind_u_10m", "eastward_wind", "uas"),
    "v10": ("10v", "v10m", "vgrd10m", "vgrd_10maboveground", "wind_v_10m", "northward_wind", "vas"),
    LAT: ("latitude", "lat"),
    LON: ("longitude", "lon"),
    "step": ("lead_time", "forecast_period", "prediction_timedelta"),
    "run": ("forecast_reference_time", "reference_time", "reftime", "init_time", "run_time"),
}
METRES_A_SECOND = {"kt": 0.5144, "kn": 0.5144, "knot": 0.5144, "km": 1 / 3.6, "mph": 0.447}
GRIB_NAMES = {("UGRD", "10-HTGL"): "u10", ("VGRD", "10-HTGL"): "v10"}


def open_weather(source: Source | xr.Dataset) -> xr.Dataset:
    """Its fields over (step, latitude, longitude), still lazy if the file is."""
    name = "a dataset" if isinstance(source, xr.Dataset) else public_name(source)
    with reading(name if isinstance(source, xr.Dataset) else source):
        ds = _renamed(source if isinstance(source, xr.Dataset) else _open(source))
        if not set(WIND) <= set(ds.data_vars):
            raise InputError(f"weather needs u10 and v10, but it has {', '.join(map(str, ds))}.")
        if STEP in ds.dims:  # it is in that form already
            return ds[forcing_names(ds)].assign_attrs(source=ds.attrs.get("weather", name))
        ds = _on_degrees(_by_step(ds))
        extra = [dim for dim in ds["u10"].dims if dim not in DIMS]
        if several := [str(dim) for dim in extra if ds.sizes[dim] > 1]:
            raise InputError(f"its wind has several values along {several[0]}. Select one.")
        ds = ds.squeeze(extra)
        fields = {k: _in_si(ds[k]).transpose(*DIMS) for k in ds if set(ds[k].dims) == set(DIMS)}
        ds = xr.Dataset({k: field.variable for k, field in fields.items()}, ds.coords)
        ds = ds.drop_vars(set(ds.coords) - {VALID, AVAILABLE, LAT, LON}).drop_encoding()
        return ds.sortby(LAT).assign_attrs(source=name)


def read_grib(file: rasterio.DatasetReader) -> xr.Dataset:
    """The messages of a GRIB file, over (step, y, x)."""
    at = file.transform
    grid = Grid(file.crs.to_wkt(), at.c, at.f, file.height, file.width, at.a, -at.e)
    fields: dict[str, dict[tuple, np.ndarray]] = {}
    for band in file.indexes:
        tags = file.tags(band)
        key = tags["GRIB_ELEMENT"], tags["GRIB_SHORT_NAME"]
        name = GRIB_NAMES.get(key, "_".join(key).lower().replace("-", "_"))
        times = tuple(int(tags[f"GRIB_{which}_TIME"].split()[0]) for which in ("REF", "VALID"))
        fields.setdefault(name, {})[times] = file.read(band, masked=True).filled(np.nan)
    steps = sorted({times for messages in fields.values() for times in messages})
    blank = np.full(grid.shape, np.nan)
    maps = {
        name: (("message", "y", "x"), np.array([messages.get(s, blank) for s in steps], "float32"))
        for name, messages in fields.items()
    }
    run, valid = (
        ("message", pd.to_datetime(times, unit="s")) for times in zip(*steps, strict=True)
    )
    return grid.label(xr.Dataset(maps, {"run": run, "valid_time": valid}))


def _open(source: Source) -> xr.Dataset:
    path = os.fspath(source)
    if suffix_of(source) == ".zarr":
        return xr.open_zarr(path, chunks=None, decode_timedelta=True)
    if suffix_of(source).startswith((".grib", ".grb")):
        with rasterio.Env(GRIB_NORMALIZE_UNITS="NO"), rasterio.open(path) as file:
            return read_grib(file)
    return xr.open_dataset(path, decode_timedelta=True)


def _renamed(ds: xr.Dataset) -> xr.Dataset:
    ours = {alias: name for name, aliases in ALIASES.items() for alias in (name, *aliases)}
    found = {ours[key]: name for name in ds.variables if (key := str(name).lower()) in ours}
    return ds.rename({old: new for new, old in found.items() if new not in ds.variables})


def _by_step(ds: xr.Dataset) -> xr.Dataset:
    """Runs and their steps along one dimension, with when each is valid and when it was run."""
    run = ds.get("run")
    if run is None and ("step" in ds.variables or "valid_time" in ds.variables):
        run = ds.get("time")
    valid = ds.get(
        "valid_time", ds.get("time") if run is None or "step" not in ds.variables else None
    )
    if valid is None and run is not None:
        valid = run + ds["step"]
    if valid is None or valid.dtype.kind != "M" or valid.size < 2:
        raise InputError(
            "weather needs two or more dates along time or valid_time. For one steady wind, "
            "use ds.fire.assume_wind."
        )
    if run is None or (run == valid).all():  # an analysis
        run = xr.DataArray(np.datetime64("NaT", "ns"))
    run, valid = xr.broadcast(run.reset_coords(drop=True), valid.reset_coords(drop=True))
    places = np.nonzero(valid.notnull().values)
    steps = {dim: xr.Variable(STEP, at) for dim, at in zip(valid.dims, places, strict=True)}
    times = {VALID: valid, AVAILABLE: run}
    coords = {k: (STEP, v.values[places].astype("M8[ns]")) for k, v in times.items()}
    return ds.isel(steps).assign_coords(coords)


def _on_degrees(ds: xr.Dataset) -> xr.Dataset:
    """A single place stands for the degree round it."""
    if {"y", "x"} <= set(ds.dims) and {"y", "x"} <= set(ds.coords):
        ds = north_up(ds.drop_vars([LAT, LON], errors="ignore"))
        if not ds.rio.crs:
            raise InputError("it has y and x but no CRS. Set it with ds.rio.write_crs(...).")
        ds = (ds if ds.rio.crs.is_geographic else _reprojected(ds)).rename(y=LAT, x=LON)
    for dim in (LAT, LON):
        if dim not in ds.variables or ds[dim].ndim > 1:
            raise InputError("weather needs the axes latitude and longitude, or y and x in a CRS.")
        if ds[dim].size == 1:
            place = ds[dim].item()
            ds = (
                ds.squeeze(ds[dim].dims)
                .drop_vars(dim)
                .expand_dims({dim: [place - 0.5, place + 0.5]})
            )
    return ds


def _reprojected(ds: xr.Dataset) -> xr.Dataset:
    """Winds that follow the grid's axes, as HRRR's do, are turned to east and north."""
    source = Grid.of(ds)
    relative = ds["u10"].attrs.get("GRIB_uvRelativeToGrid") == 1
    if relative or ds["u10"].attrs.get("standard_name") == "x_wind":
        _, north = source.orientation(np.arange(source.height)[:, None], np.arange(source.width))
        sin, cos = (xr.Variable(("y", "x"), f(np.radians(north))) for f in (np.sin, np.cos))
        u, v = _in_si(ds["u10"]), _in_si(ds["v10"])
        ds = ds.assign(u10=(u * cos - v * sin).drop_attrs(), v10=(u * sin + v * cos).drop_attrs())
    box = source.geobox.to_crs(LONLAT)
    at = box.affine
    target = Grid(LONLAT, at.c, at.f, box.height, box.width, at.a, -at.e)
    fields = {}
    for name, field in ds.data_vars.items():
        if set(field.dims) == {STEP, "y", "x"}:
            maps = [warp(step, source, target, "bilinear") for step in field.values.astype("f4")]
            fields[name] = (STEP, "y", "x"), np.stack(maps), field.attrs
    return target.label(xr.Dataset(fields, {key: ds[key].variable for key in (VALID, AVAILABLE)}))


def _in_si(field: xr.DataArray) -> xr.DataArray:
    name, units = str(field.name), str(field.attrs.get("units", "")).lower()
    attrs = {key: field.attrs[key] for key in ("long_name", "units") if key in field.attrs}
    if Variable.of(name).partner:
        for start, factor in METRES_A_SECOND.items():
            if units.startswith(start):
                return (factor * field).drop_attrs().assign_attrs(attrs, units="m s-1")
    return field.drop_attrs(deep=False).assign_attrs(attrs | WIND.get(name, {}))
