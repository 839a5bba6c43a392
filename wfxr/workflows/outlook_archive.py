"""The archive of a daily outlook. A scene that is split has one for each region."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import ISSUE_TIME, OUTLOOK, kind_of
from wfxr.cube.space.grid import Grid, on_grid_of
from wfxr.errors import CubeError, OutputError
from wfxr.products.archive import check_archive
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


def as_entry(outlook: xr.Dataset, archive: Source, region: str) -> xr.Dataset:
    """A grid that follows the detections changes from day to day, so it is cut or padded to the
    archive's. Raises if the outlook cannot join it.
    """
    held, entry = archive_of(archive, region), outlook[[OUTLOOK.variable]]
    if held is not None and "detections_grid" in outlook.attrs and held.rio.crs == outlook.rio.crs:
        entry = Grid.of(held).label(on_grid_of(held, entry, fill=0))
    with writing(archive):
        check_archive(OUTLOOK.as_archive(entry), store_of(archive, region))
    return entry


def score_last(
    archive: Source, region: str, cube: xr.Dataset, issued: pd.Timestamp
) -> pd.DataFrame | str:
    """The scores of the latest earlier outlook, at its longest horizon that has passed; or else
    why there are none.
    """
    from wfxr.evaluation.outlooks import verify_outlooks

    held = archive_of(archive, region)
    ripe = [] if held is None else held[ISSUE_TIME].values + held["horizon"].values[0] <= issued
    if held is None or not np.any(ripe):
        return "The archive has no outlook yet whose first horizon has passed."
    last = held.isel({ISSUE_TIME: np.flatnonzero(ripe)[-1]})
    last.attrs.pop("detections_grid", None)  # what lay off the archive's grid was never kept
    passed = np.flatnonzero(last[ISSUE_TIME].values + last["horizon"].values <= issued)
    for step in passed[::-1]:
        try:
            return verify_outlooks(last.isel(horizon=[step]), cube, allow_incomplete=False)
        except CubeError as error:
            reason = str(error)
    return reason
