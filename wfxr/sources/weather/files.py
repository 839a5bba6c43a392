"""Weather files and datasets, however their axes are named, in the form that a cube carries."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.environment.forcing import AVAILABLE, DIMS, LAT, LON, STEP, VALID, forcing_names
from wfxr.cube.space.grid import LONLAT, Grid, north_up
from wfxr.cube.space.regrid import warp
from wfxr.cube.variables import WIND, Variable
from wfxr.errors import InputError
from wfxr.io.gridded import is_lonlat, open_gridded, renamed
from wfxr.io.paths import Source, public_name, reading, suffix_of
from wfxr.sources.reader import TABLES, VECTORS
from wfxr.sources.weather.fields import speed_factor, with_fire_weather
from wfxr.sources.weather.gfs import LAST_FILES, is_live
from wfxr.sources.weather.spot import read_spot
from wfxr.sources.weather.steps import by_step

ALIASES = {
    "u10": ("10u", "u10m", "ugrd10m", "ugrd_10maboveground", "wind_u_10m", "eastward_wind", "uas"),
    "v10": ("10v", "v10m", "vgrd10m", "vgrd_10maboveground", "wind_v_10m", "northward_wind", "vas"),
}
# THREDDS's names for GRIB's fields, before "_height_above_ground".
THREDDS = {"u-component_of_wind": "u10", "v-component_of_wind": "v10", "Temperature": "t2m"}
THREDDS |= {"Dewpoint_temperature": "d2m", "Relative_humidity": "r2"}


def open_weather(
    source: Source | xr.Dataset | pd.DataFrame,
    date_format: str | None = None,
    issued: pd.Timestamp | None = None,
) -> xr.Dataset:
    """A source's fields over (step, latitude, longitude), still lazy if the file is."""
    is_open = isinstance(source, xr.Dataset | pd.DataFrame)
    name = "a dataset" if is_open else public_name(source)
    with reading(name if is_open else source):
        if isinstance(source, pd.DataFrame) or suffix_of(name) in (*TABLES, *VECTORS):
            source, name = read_spot(source, date_format), f"{name}, which is for one place"
        ds = renamed(_from_thredds(open_gridded(source)), ALIASES)
        if "expver" in ds.dims:  # each of ERA5's times is in either its final or its early release
            ds = ds.chunk({"expver": -1}).max("expver", keep_attrs=True)
        if not set(WIND) <= set(ds.data_vars):
            raise InputError(f"weather needs u10 and v10, but it has {', '.join(map(str, ds))}.")
        if STEP in ds.dims:  # it is in that form already
            return ds[forcing_names(ds)].assign_attrs(source=ds.attrs.get("weather", name))
        if (steps := by_step(ds)) is None or steps[VALID].size < 2:
            cause = "weather needs two or more dates along time or valid_time"
            raise InputError(f"{cause}. For one steady wind, use ds.fire.assume_wind.")
        ds = _on_degrees(_as_appeared(steps, issued))
        extra = [dim for dim in ds["u10"].dims if dim not in DIMS]
        if several := [str(dim) for dim in extra if ds.sizes[dim] > 1]:
            raise InputError(f"its wind has several values along {several[0]}. Select one.")
        ds = ds.squeeze([dim for dim, size in ds.sizes.items() if size == 1 and dim not in DIMS])
        maps = [name for name in ds if set(ds[name].dims) == set(DIMS)]
        ds = with_fire_weather(ds[maps].transpose(*DIMS))
        ds = xr.Dataset({name: _in_si(ds[name]).variable for name in ds}, ds.coords)
        ds = ds.drop_vars(set(ds.coords) - {VALID, AVAILABLE, LAT, LON}).drop_encoding()
        return ds.sortby(LAT).assign_attrs(source=name)


def _as_appeared(steps: xr.Dataset, issued: pd.Timestamp | None) -> xr.Dataset:
    """A file does not say when a run appeared, so each is taken to be as late as GFS's. But the
    newest one that is in hand at a live issue time has appeared by then, however young it is.
    """
    runs, delay = pd.DatetimeIndex(steps[AVAILABLE].values), LAST_FILES
    if issued is not None and is_live(issued):
        delay = min([delay, *(issued - runs[runs <= issued])])
    return steps.assign_coords({AVAILABLE: steps[AVAILABLE].variable + delay.to_timedelta64()})


def _from_thredds(ds: xr.Dataset) -> xr.Dataset:
    """The wind at 10 m and the air at 2 m under our names, along the wind's times.

    THREDDS numbers its axes, as in `time1` and `height_above_ground2`. It does not say that the
    winds of NOAA's projected grids follow those grids.
    """
    for theirs, ours in THREDDS.items():
        if (field := ds.get(f"{theirs}_height_above_ground")) is not None:
            level = {dim: 10 if ours in WIND else 2 for dim in field.dims if "height" in str(dim)}
            if all(metres in field[dim] for dim, metres in level.items()):
                field = field.sel(level, drop=True).assign_attrs(GRIB_uvRelativeToGrid=1)
                ds = ds.drop_vars([field.name]).assign({ours: field})
    for number in re.findall(r"\btime(\d+)", " ".join(map(str, ds.get("u10", ds).dims)))[:1]:
        ds = ds.drop_dims("time", errors="ignore").drop_vars("run", errors="ignore")
        ds = renamed(ds, {"time": [f"time{number}"], "run": [f"reftime{number}"]})
    return ds


def _on_degrees(ds: xr.Dataset) -> xr.Dataset:
    """A single place stands for the degree round it."""
    if not {"y", "x"} <= set(ds.indexes):
        raise InputError("weather needs the axes latitude and longitude, or y and x in a CRS.")
    if not ds.rio.crs:
        raise InputError("it has y and x but no CRS. Set it with ds.rio.write_crs(...).")
    ds = (ds if is_lonlat(ds.rio.crs) else _reprojected(north_up(ds))).rename(y=LAT, x=LON)
    for dim in (dim for dim in (LAT, LON) if ds.sizes[dim] == 1):
        ds = ds.isel({dim: [0, 0]}).assign_coords({dim: ds[dim].item() + np.array([-0.5, 0.5])})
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
    target = Grid.from_transform(LONLAT, box.affine, box.height, box.width)
    fields = {}
    for name, field in ds.data_vars.items():
        if set(field.dims) == {STEP, "y", "x"}:
            maps = [warp(step, source, target, "bilinear") for step in field.values.astype("f4")]
            fields[name] = (STEP, "y", "x"), np.stack(maps), field.attrs
    return target.label(xr.Dataset(fields, {key: ds[key].variable for key in (VALID, AVAILABLE)}))


def _in_si(field: xr.DataArray) -> xr.DataArray:
    name = str(field.name)
    attrs = {key: field.attrs[key] for key in ("long_name", "units") if key in field.attrs}
    if Variable.of(name).partner:
        if (factor := speed_factor(field)) is None and name in WIND:
            found = f"{attrs['units']!r}, which is not known as a unit of speed"
            raise InputError(f"{name} is in {found}. Convert it to m s-1.")
        if factor not in (1, None):
            return (factor * field).drop_attrs().assign_attrs(attrs, units="m s-1")
    return field.drop_attrs(deep=False).assign_attrs(attrs | WIND.get(name, {}))
