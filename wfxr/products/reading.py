"""Read a forecast back from what `wfxr forecast` or `wfxr outlook` wrote."""

import os
import warnings
from itertools import product
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import rioxarray
import xarray as xr

from wfxr.cube.clock import parse_day, parse_time
from wfxr.cube.results import (
    FIRE_ID,
    FORECAST,
    ISSUE_TIME,
    OF_DETECTIONS,
    OUTLOOK,
    ResultKind,
    kind_of,
)
from wfxr.cube.schema import with_followed
from wfxr.cube.space.grid import CHUNK
from wfxr.errors import InputError
from wfxr.fires import ids
from wfxr.io.paths import Source, reading, suffix_of
from wfxr.products.archive import EARLIER, with_entries
from wfxr.products.cog import TAGGED
from wfxr.products.mosaic import mosaic
from wfxr.products.parts import is_part, parts_of
from wfxr.products.zarr_store import BOUNDS
from wfxr.sources.detections.regions import WHOLE

COG_TAGS = (
    "model",
    "days_used",
    "satellites",
    "simulated",
    "valid_from",
    "valid_until",
    ISSUE_TIME,
)


def open_forecast(source: Source, *, every_issue: bool = False) -> xr.Dataset:
    """Open a forecast, an outlook or an archive of either.

    Args:
        source: Its Zarr store, the folder that holds `forecast.zarr` or else `outlook.zarr`,
            or the COG of one forecast or outlook.
        every_issue: Give all of an archive's forecasts, along `issue_time`.

    Returns:
        A lazy dataset. An archive is sorted by date, and has the latest forecast of each day. If
        its entries lie on several grids, it is on one that holds them, in the CRS of the latest.

    Examples:
        >>> wfxr.simulate(days=3, size=32).fire.forecast().fire.to_zarr("out/forecast.zarr")
        >>> wfxr.open_forecast("out").fire_probability.dims
        ('time', 'y', 'x')
    """
    first, *others = parts = open_parts(source, every_issue=every_issue)
    dim = next((dim for dim in (FORECAST.issued, ISSUE_TIME) if dim in first.dims), None)
    return mosaic(parts, dim) if others and dim else first


def open_parts(source: Source, *, every_issue: bool = False) -> list[xr.Dataset]:
    """The parts of what `open_forecast` opens, each on its own grid, as it is stored."""
    with reading(source):
        if suffix_of(source) in (".tif", ".tiff"):
            return [_from_cog(source)]
        store = store_in(source) or source
        regions = parts_of(store) or {os.fspath(store): WHOLE}
        parts = [_open_part(name, region, every_issue) for name, region in regions.items()]
    return [part for part in parts if all(part.sizes.values())] or parts


def open_entry(part: str, region: str, slot: int) -> xr.Dataset:
    """One outlook of an archive's part, at a cost that does not depend on how many it holds."""
    return _open_part(part, region, every_issue=False, slot=slot).squeeze(ISSUE_TIME)


def _open_part(store: str, region: str, every_issue: bool, slot: int | None = None) -> xr.Dataset:
    ds = open_product(store, slot)
    if (kind := kind_of(ds)) is None:
        raise InputError("it is not a forecast, as it has no fire_probability.")
    if kind.issued not in ds.dims:
        return ds
    ds = with_entries(ds.assign_attrs(region=region) if region else ds)
    if every_issue and is_part(f"{store}/{EARLIER}"):
        both = [ds, with_entries(open_product(f"{store}/{EARLIER}"))]
        ds = xr.concat(both, kind.issued, "minimal", "minimal", compat="override")
    ds = ds.sortby(kind.issued).isel({kind.issued: slice(ds.indexes[kind.issued].notna().sum())})
    if every_issue and kind.issued != ISSUE_TIME:
        ds = ds.swap_dims({kind.issued: ISSUE_TIME}).drop_duplicates(ISSUE_TIME).sortby(ISSUE_TIME)
    ds.encoding["source"] = store
    return ds


def store_in(folder: Source) -> Path | None:
    """The store in a local folder of products: the forecast's, or else the outlook's."""
    stores = (Path(folder, f"{kind.name}.zarr") for kind in (FORECAST, OUTLOOK))
    return next(filter(Path.is_dir, stores), None)


def open_product(source: Source, slot: int | None = None) -> xr.Dataset:
    """One Zarr group as a lazy dataset, without what is stored only for other programs.

    With a `slot`, it is that entry alone of an archive of outlooks.
    """
    if Path(source).is_file():
        raise InputError("expected a forecast: forecast.zarr, its folder, or a forecast_DAY.tif.")
    with warnings.catch_warnings():  # products are consolidated; callers tell other stores apart
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        ds = xr.open_zarr(
            os.fspath(source), chunks={} if slot is None else None, decode_coords="all"
        )
    if (kind := kind_of(ds)) and "_CRS" in ds[kind.variable].attrs:
        _check_chunks(ds, kind, source, slot)
    if slot is not None:
        ds = ds.isel({ISSUE_TIME: [slot]})
        ds = ds.assign(ds.chunk(y=CHUNK, x=CHUNK).data_vars.variables)
    for variable in ds.variables.values():
        variable.attrs.pop("_CRS", None)  # GDAL's copy of the CRS, which NetCDF cannot hold
        variable.encoding.pop("bounds", None)
    if kind is OUTLOOK and ISSUE_TIME not in ds.dims and ds.attrs.get("wfxr_format_version") == 1:
        ds.coords[OF_DETECTIONS] = np.uint8(1)
    if FIRE_ID in ds:  # older formats, and the entries that they left in an archive, have wider ids
        ds[FIRE_ID].data = ds[FIRE_ID].data.map_blocks(ids.from_raster, dtype="int64")
    return with_followed(ds.drop_vars(BOUNDS, errors="ignore"))


def _check_chunks(ds: xr.Dataset, kind: ResultKind, source: Source, slot: int | None) -> None:
    """Refuse a store that has lost a chunk, which Zarr would read as no fire."""
    filesystem, path = fsspec.url_to_fs(os.fspath(source))
    if "http" in filesystem.protocol or not filesystem.exists(f"{path}/.zgroup"):
        return
    filesystem.invalidate_cache()
    maps, folder = ds[kind.variable], f"{path}/{kind.variable}"
    first, *others = map(range, -(-np.array(maps.shape) // maps.encoding["chunks"]))
    free = np.flatnonzero(ds[kind.issued].isnull()) if kind.issued in ds.dims else ()
    listed = filesystem.ls(folder, False) if slot is None else ()
    there = {file.rpartition("/")[2] for file in listed}
    for index in product(sorted({*first} - {*free}) if slot is None else [slot], *others):
        name = ".".join(map(str, index))
        if name not in there and not filesystem.exists(f"{folder}/{name}"):
            raise InputError(f"it is damaged: the chunk {kind.variable}/{name} is missing.")


def _from_cog(source: Source) -> xr.Dataset:
    bands = rioxarray.open_rasterio(os.fspath(source), masked=True, chunks=1024)
    assert isinstance(bands, xr.DataArray)
    names = bands.attrs.get("long_name", "")
    names = [names] if isinstance(names, str) else list(names)
    ours = [n for n, name in enumerate(names) if str(name).startswith("fire_probability ")]
    if "days_used" not in bands.attrs:
        raise InputError("it is not a forecast that wfxr wrote, as it has no tag days_used.")
    attrs = {key: bands.attrs[key] for key in COG_TAGS if key in bands.attrs}
    bands = bands.assign_coords({key: bands.attrs[key] for key in TAGGED if key in bands.attrs})
    if within := [n for n, name in enumerate(names) if name.startswith(f"{OUTLOOK.variable} ")]:
        horizons = pd.to_timedelta([names[n].split()[1] for n in within]).as_unit("ns")
        coords = {"horizon": horizons, ISSUE_TIME: parse_time(attrs["valid_from"])}
        return xr.Dataset(
            {OUTLOOK.variable: bands[within].rename(band="horizon")}, attrs=attrs
        ).assign_coords(coords)
    issued = parse_day(bands.attrs["days_used"].partition("/")[2])
    days = [parse_day(names[n].split()[1]) for n in ours] or [parse_day(bands.attrs["valid_from"])]
    probability = bands[ours or [0]].rename(band="time").assign_coords(time=pd.DatetimeIndex(days))
    return xr.Dataset({"fire_probability": probability}, attrs=attrs).assign_coords(
        forecast_reference_time=("time", [issued] * len(days)),
        forecast_period=("time", pd.DatetimeIndex(days) - issued),
    )
