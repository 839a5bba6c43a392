"""Read a forecast back from what `wfxr forecast` wrote."""

import os
import warnings
from pathlib import Path

import pandas as pd
import rioxarray
import xarray as xr

from wfxr.cube.days import parse_day
from wfxr.errors import InputError
from wfxr.io.archive import ISSUED
from wfxr.io.sources import Source, reading, suffix_of


def open_forecast(source: Source) -> xr.Dataset:
    """Open a forecast or an archive: its Zarr store, the folder that holds that, or one COG."""
    with reading(source):
        if suffix_of(source) in (".tif", ".tiff"):
            return _from_cog(source)
        inner = Path(source, "forecast.zarr")
        ds = open_product(inner if inner.is_dir() else source)
        if "fire_probability" not in ds:
            raise InputError("it is not a forecast, as it has no fire_probability.")
        return ds.sortby(ISSUED) if ISSUED in ds.dims else ds


def open_product(source: Source) -> xr.Dataset:
    if Path(source).is_file():
        raise InputError("expected a forecast: forecast.zarr, its folder, or a forecast_DAY.tif.")
    with warnings.catch_warnings():  # products are consolidated; callers tell other stores apart
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        return xr.open_zarr(os.fspath(source), decode_coords="all")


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
    chance = bands[ours or [0]].rename(band="time").assign_coords(time=pd.DatetimeIndex(days))
    attrs = {
        key: bands.attrs[key]
        for key in ("model", "days_used", "satellites", "simulated")
        if key in bands.attrs
    }
    return xr.Dataset({"fire_probability": chance}, attrs=attrs).assign_coords(
        forecast_reference_time=("time", [issued] * len(days)),
        forecast_period=("time", pd.DatetimeIndex(days) - issued),
    )
