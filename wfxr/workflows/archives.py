"""The archive of a daily outlook. A scene that is split has one for each region."""

import os

import xarray as xr

from wfxr.cube.results import FIRE_ID, ISSUE_TIME, OUTLOOK, kind_of
from wfxr.cube.schema import follows_detections
from wfxr.cube.space.grid import Grid, on_grid_of
from wfxr.errors import OutputError
from wfxr.products.reading import open_forecast
from wfxr.sources.paths import Source, locate, public_name, writing


def store_of(archive: Source, region: str) -> str:
    return f"{os.fspath(archive).rstrip('/')}/{region}".rstrip("/")


def archive_of(archive: Source | None, region: str) -> xr.Dataset | None:
    if archive is None:
        return None
    with writing(store := store_of(archive, region)):
        filesystem, path = locate(store)
        filesystem.invalidate_cache()
        if not filesystem.exists(f"{path}/.zmetadata"):
            return None
    if kind_of(held := open_forecast(store)) is not OUTLOOK or ISSUE_TIME not in held.dims:
        raise OutputError(f"{public_name(store)} is a Zarr store, but not an archive of outlooks.")
    return held


def fitted(outlook: xr.Dataset, store: str) -> xr.Dataset:
    """A grid that follows the detections changes from day to day, so it is cut or padded to the
    archive's.
    """
    held, entry = archive_of(store, ""), outlook[[OUTLOOK.variable, FIRE_ID]]
    if held is not None and follows_detections(outlook) and held.rio.crs == outlook.rio.crs:
        return Grid.of(held).label(on_grid_of(held, entry, fill=0))
    return entry
