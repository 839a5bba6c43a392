"""Read a forecast back from what `wfxr forecast` wrote."""

import os
import warnings
from pathlib import Path

import pandas as pd
import rioxarray
import xarray as xr

from wfxr.cube.clock import parse_day
from wfxr.cube.results import kind_of
from wfxr.errors import InputError
from wfxr.sources.paths import Source, reading, suffix_of


def open_forecast(source: Source) -> xr.Dataset:
    """Open a forecast, an outlook or an archive of either.

    Args:
        source: Its Zarr store, the folder that holds `forecast.zarr`, or one forecast's COG.

    Returns:
        A lazy dataset. An archive is sorted by date.

    Examples:
        >>> wfxr.simulate(days=3, size=32).fire.forecast().fire.to_zarr("out/forecast.zarr")
        >>> wfxr.open_forecast("out").fire_probability.dims
        ('time', 'y', 'x')
    """
    with reading(source):
        if suffix_of(source) in (".tif", ".tiff"):
            return _from_cog(source)
        inner = Path(source, "forecast.zarr")
        ds = open_product(inner if inner.is_dir() else source)
        if (kind := kind_of(ds)) is None:
            raise InputError("it is not a forecast, as it has no fire_probability.")
        return ds.sortby(kind.issued) if kind.issued in ds.dims else ds


def open_product(source: Source) -> xr.Dataset:
    if Path(source).is_file():
        raise InputError("expected a forecast: forecast.zarr, its folder, or a forecast_DAY.tif.")
    with warnings.catch_warnings():  # products are consolidated; callers tell other stores apart
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        ds = xr.open_zarr(os.fspath(source), decode_coords="all")
    for variable in ds.variables.values():  # GDAL's copy of the CRS, which NetCDF cannot hold
        variable.attrs.pop("_CRS", None)
    return ds


def _from_cog(source: Source) -> xr.Dataset:
    bands = rioxarray.open_rasterio(os.fspath(source), masked=True, chunks=1024)
    assert isinstance(bands, xr.DataArray)
    names = bands.attrs.get("long_name", "")
    names = [names] if isinstance(names, str) else list(names)
    ours = [n for n, name in enumerate(names) if str(name).startswith("fire_probability ")]
    if "days_used" not in bands.attrs:
        raise InputError("it is not a forecast that wfxr wrote, as it has no tag days_used.")
    issued = parse_day(bands.attrs["days_used"].partition("/")[2])
    days = [parse_day(names[n].split()[1]) for n in ours] or [parse_day(bands.attrs["valid_from"])]
    probability = bands[ours or [0]].rename(band="time").assign_coords(time=pd.DatetimeIndex(days))
    attrs = {
        key: bands.attrs[key]
        for key in ("model", "days_used", "satellites", "simulated")
        if key in bands.attrs
    }
    return xr.Dataset({"fire_probability": probability}, attrs=attrs).assign_coords(
        forecast_reference_time=("time", [issued] * len(days)),
        forecast_period=("time", pd.DatetimeIndex(days) - issued),
    )
