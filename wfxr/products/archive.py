"""One Zarr store of many forecasts, by reference time and period.

A forecast's chunks are written first and its date last. Readers go by the consolidated metadata,
which is written after that, so a killed job leaves the archive as it was.
"""

from typing import Any

import numpy as np
import xarray as xr
import zarr

from wfxr.cube.grid import Grid, north_up
from wfxr.cube.results import require_kind
from wfxr.errors import OutputError
from wfxr.products.zarr_store import Draft, chunks_of, open_store, storable, to_zarr, write_chunks
from wfxr.scheduling import Progress
from wfxr.sources.paths import Source, locate, public_name

NOT_A_TIME = np.iinfo("int64").min  # marks a forecast that is being replaced
PER_FORECAST = ("model_sha256", "wfxr_version")


def check_archive(forecasts: xr.Dataset, store: Source) -> xr.Dataset | None:
    """The archive, if there is one and these forecasts can join it."""
    filesystem, path = locate(store)
    filesystem.invalidate_cache()
    if not filesystem.exists(f"{path}/.zmetadata"):
        Draft.beside(store, "").check_target(overwrite=False)
        return None
    archive = xr.open_zarr(open_store(filesystem, path), decode_coords="all", consolidated=True)
    name, kind = public_name(store), require_kind(forecasts)
    if kind.issued not in archive.dims:
        raise OutputError(f"{name} is a Zarr store, but not an archive of {kind.name}s.")
    ours, theirs = Grid.of(forecasts), Grid.of(archive)
    if forecasts.rio.crs != archive.rio.crs or (ours.bounds, ours.shape) != (
        theirs.bounds,
        theirs.shape,
    ):
        raise OutputError(f"{name} is on another grid. Give the same --bbox and --crs every day.")
    if (days := archive.sizes[kind.period]) != forecasts.sizes[kind.period]:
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
    kind = require_kind(forecasts)
    forecasts, kept = north_up(kind.as_archive(forecasts)), []
    for number, day in enumerate(forecasts[kind.issued].values):
        one = _with_provenance(forecasts.isel({kind.issued: [number]}))
        if (archive := check_archive(one, store)) is None:
            to_zarr(one, store)
        elif day in archive[kind.issued].values and not overwrite:
            kept.append(day)
        else:
            days = archive[kind.issued].values
            slots = [*np.flatnonzero(days == day), *np.flatnonzero(np.isnat(days)), len(days)]
            _write(one, store, int(slots[0]), len(days))
        if progress:
            progress(number + 1, forecasts.sizes[kind.issued])
    return kept


def _with_provenance(one: xr.Dataset) -> xr.Dataset:
    kind = require_kind(one)
    facts = {key: (kind.issued, np.array([one.attrs.get(key, "")], "U64")) for key in PER_FORECAST}
    label = {key: one.attrs[key] for key in ("simulated",) if key in one.attrs}
    return one.drop_attrs(deep=False).assign_coords(facts).assign_attrs(label)


def _write(one: xr.Dataset, store: Source, slot: int, length: int) -> None:
    filesystem, path = locate(store)
    target, kind = open_store(filesystem, path), require_kind(one)
    arrays: dict[str, Any] = {
        name: zarr.open_array(target, path=name, zarr_format=2, mode="r+")
        for name in (kind.issued, *PER_FORECAST, kind.variable)
    }
    for array in arrays.values():
        array.resize((max(slot + 1, length), *array.shape[1:]))
    arrays[kind.issued][slot] = NOT_A_TIME
    chunks = chunks_of(storable(one)[0][kind.variable].data, arrays[kind.variable], slot)
    write_chunks(list(chunks), on_client=isinstance(target, zarr.storage.LocalStore))
    for key in PER_FORECAST:
        arrays[key][slot] = one[key].item()
    arrays[kind.issued][slot] = xr.coding.times.encode_cf_datetime(
        one[kind.issued].values, arrays[kind.issued].attrs["units"]
    )[0][0]
    zarr.consolidate_metadata(target, zarr_format=2)
