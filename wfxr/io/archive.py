"""One Zarr store of many forecasts, by reference time and period.

A forecast's chunks are written first and its date last. Readers go by the consolidated metadata,
which is written after that, so a killed job leaves the archive as it was.
"""

from typing import Any

import numpy as np
import xarray as xr
import zarr

from wfxr.cube.grid import Grid, north_up
from wfxr.errors import CubeError, OutputError
from wfxr.io.sources import Source, locate, public_name
from wfxr.io.zarr_store import Draft, chunks_of, open_store, storable, to_zarr, write_chunks
from wfxr.scheduling import Progress

ISSUED = "forecast_reference_time"
NOT_A_TIME = np.iinfo("int64").min  # marks a forecast that is being replaced
PER_FORECAST = ("model_sha256", "wfxr_version")


def as_archive(result: xr.Dataset) -> xr.Dataset:
    """One forecast with the dimensions of an archive: reference time and period."""
    if "fire_probability" not in result:
        raise CubeError("An archive holds forecasts, and this has no fire_probability.")
    if ISSUED in result.dims:
        return result
    issued = result[ISSUED].values[:1]
    layers = result[["fire_probability"]].swap_dims(time="forecast_period")
    layers = layers.drop_vars(["time", ISSUED])
    return layers.expand_dims(forecast_reference_time=issued)


def check_archive(forecasts: xr.Dataset, store: Source) -> xr.Dataset | None:
    """The archive, if there is one and these forecasts can join it."""
    filesystem, path = locate(store)
    filesystem.invalidate_cache()
    if not filesystem.exists(f"{path}/.zmetadata"):
        Draft.beside(store, "").check_target(overwrite=False)
        return None
    archive = xr.open_zarr(open_store(filesystem, path), decode_coords="all", consolidated=True)
    name = public_name(store)
    if ISSUED not in archive.dims:
        raise OutputError(f"{name} is a Zarr store, but not an archive of forecasts.")
    ours, theirs = Grid.of(forecasts), Grid.of(archive)
    if forecasts.rio.crs != archive.rio.crs or (ours.bounds, ours.shape) != (
        theirs.bounds,
        theirs.shape,
    ):
        raise OutputError(f"{name} is on another grid. Give the same --bbox and --crs every day.")
    if (days := archive.sizes["forecast_period"]) != forecasts.sizes["forecast_period"]:
        raise OutputError(f"{name} holds forecasts of {days} day(s). Pass --days {days}.")
    return archive


def to_archive(
    forecasts: xr.Dataset,
    store: Source,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[np.datetime64]:
    """Add forecasts one by one, and return the days that were there already and were kept."""
    forecasts, kept = north_up(as_archive(forecasts)), []
    for number, day in enumerate(forecasts[ISSUED].values):
        one = _with_provenance(forecasts.isel({ISSUED: [number]}))
        if (archive := check_archive(one, store)) is None:
            to_zarr(one, store)
        elif day in archive[ISSUED].values and not overwrite:
            kept.append(day)
        else:
            days = archive[ISSUED].values
            slots = [*np.flatnonzero(days == day), *np.flatnonzero(np.isnat(days)), len(days)]
            _write(one, store, int(slots[0]), len(days))
        if progress:
            progress(number + 1, forecasts.sizes[ISSUED])
    return kept


def _with_provenance(one: xr.Dataset) -> xr.Dataset:
    facts = {key: (ISSUED, np.array([one.attrs.get(key, "")], "U64")) for key in PER_FORECAST}
    label = {key: one.attrs[key] for key in ("simulated",) if key in one.attrs}
    return one.drop_attrs(deep=False).assign_coords(facts).assign_attrs(label)


def _write(one: xr.Dataset, store: Source, slot: int, length: int) -> None:
    filesystem, path = locate(store)
    target = open_store(filesystem, path)
    arrays: dict[str, Any] = {
        name: zarr.open_array(target, path=name, zarr_format=2, mode="r+")
        for name in (ISSUED, *PER_FORECAST, "fire_probability")
    }
    for array in arrays.values():
        array.resize((max(slot + 1, length), *array.shape[1:]))
    arrays[ISSUED][slot] = NOT_A_TIME
    chunks = chunks_of(storable(one)[0]["fire_probability"].data, arrays["fire_probability"], slot)
    write_chunks(list(chunks), on_client=isinstance(target, zarr.storage.LocalStore))
    for key in PER_FORECAST:
        arrays[key][slot] = one[key].item()
    arrays[ISSUED][slot] = one[ISSUED].values.astype("datetime64[D]").astype("int64")[0]
    zarr.consolidate_metadata(target, zarr_format=2)
