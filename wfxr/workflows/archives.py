"""The archive of a daily outlook. A scene that is split has one for each region."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import FIRE_ID, ISSUE_TIME, OUTLOOK, WHAT_IF, kind_of
from wfxr.cube.schema import FOLLOWED, follows_detections
from wfxr.cube.space.grid import Grid, on_grid_of
from wfxr.errors import CubeError, OutputError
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


def score_last(
    archive: Source, region: str, cube: xr.Dataset, issued: pd.Timestamp, what_if: bool
) -> pd.DataFrame | str:
    """The scores of the latest earlier outlook, at its longest horizon that has passed; or else
    why there are none. Only a what-if looks back on a what-if.
    """
    from wfxr.evaluation.verification import verify

    held = archive_of(archive, region)
    if held is not None:
        ripe = (held[ISSUE_TIME] + held["horizon"].values[0] <= issued) & (held[WHAT_IF] <= what_if)
    if held is None or not ripe.any():
        return "The archive has no outlook yet whose first horizon has passed."
    last = held.isel({ISSUE_TIME: np.flatnonzero(ripe)[-1]})
    last = last.drop_vars(
        FOLLOWED, errors="ignore"
    )  # what lay off the archive's grid was never kept
    passed = np.flatnonzero(last[ISSUE_TIME].values + last["horizon"].values <= issued)
    for step in passed[::-1]:
        try:
            return verify(last.isel(horizon=[step]), cube)
        except CubeError as error:
            reason = str(error)
    return reason
