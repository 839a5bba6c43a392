"""One Zarr store of many forecasts, or of many outlooks.

An entry's chunks are written first and its date last. Readers go by the consolidated metadata,
which is written after that, so a killed job leaves no partial entry.

An entry goes into a part whose grid holds it, or else starts a new part. The parts hold the latest
forecast of each day, so their index is unique. Those that were issued earlier on the same day move
to the part's group `earlier`, which is laid out in the same way.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
import zarr

from wfxr.cube.results import (
    FACTS,
    FIRE_ID,
    FIRE_ID_ATTRS,
    FORECAST,
    ISSUE_TIME,
    OF_DETECTIONS,
    OUTLOOK,
    WHAT_IF,
    ResultKind,
    require_kind,
)
from wfxr.cube.schema import DAY, FOLLOWED, follows_detections, with_followed
from wfxr.cube.space.grid import CHUNK, Grid, north_up
from wfxr.errors import OutputError
from wfxr.io.lock import locked
from wfxr.io.paths import Source, locate, make_folder, public_name, writing
from wfxr.products.chunks import StoredArray, write_arrays
from wfxr.products.mosaic import pixels_under
from wfxr.products.parts import new_part, parts_of
from wfxr.products.zarr_store import ENTRIES, Draft, open_store, storable, to_zarr
from wfxr.scheduling import Progress
from wfxr.sources.detections.regions import WHOLE
from wfxr.sources.stores import ZLIB

FORMAT_VERSION = 3
NOT_A_TIME = np.iinfo("int64").min  # marks an entry that is being replaced
TEXTS = ("model_sha256", "wfxr_version", "satellites")
EARLIER = "earlier"
KEPT_ATTRS = ("simulated", "region")
ROOM_PIXELS = 256  # that a further part leaves round the fires, for those of the next days

SAME_GROUND = 0.9  # the share of an entry's box that another must cover to replace it


@dataclass(frozen=True)
class Archived:
    """The reference times of what was offered."""

    added: list[pd.Timestamp] = field(default_factory=list)
    kept: list[pd.Timestamp] = field(default_factory=list)  # the archive's own entry stays


def to_archive(
    results: xr.Dataset, store: Source, *, overwrite: bool = False, progress: Progress | None = None
) -> Archived:
    """Add results one by one. A second writer waits for the first."""
    kind, outcome = require_kind(results), Archived()
    results = north_up(as_entries(results))
    with writing(store):
        filesystem, path = locate(store)
        folder, _, name = path.rstrip("/").rpartition("/")
        make_folder(filesystem, folder or "/")
        with locked(filesystem, f"{folder}/.{name}.lock", public_name(store)) as check_lock:
            for number, time in enumerate(results.indexes[kind.issued]):
                one = results.isel({kind.issued: [number]})
                added = _add(one, store, overwrite, check_lock)
                (outcome.added if added else outcome.kept).append(time)
                if progress:
                    progress(number + 1, results.sizes[kind.issued])
    return outcome


def as_entries(results: xr.Dataset) -> xr.Dataset:
    """With the archive's dimensions, and each entry's provenance as coordinates."""
    entries = with_entries(require_kind(results).as_archive(results))
    label = {key: results.attrs[key] for key in KEPT_ATTRS if key in results.attrs}
    entries = entries.assign_coords({key: entries[key].astype("U64") for key in TEXTS})
    return entries.drop_attrs(deep=False).assign_attrs(label, wfxr_format_version=FORMAT_VERSION)


def with_entries(archive: xr.Dataset) -> xr.Dataset:
    """Fill in what is not recorded. The entries of format 1 were issued at the end of their day,
    and the outlooks of format 2 are of detections.
    """
    kind = require_kind(archive)
    times, none = archive[kind.issued].values, np.zeros(archive.sizes[kind.issued], "uint8")
    facts = {key: np.full(len(times), archive.attrs.get(key, ""), "U64") for key in TEXTS}
    facts |= {"hindcast": none, WHAT_IF: none, ISSUE_TIME: times + DAY}
    if kind is OUTLOOK:
        facts[OF_DETECTIONS] = none + (FIRE_ID not in archive)
        if FIRE_ID not in archive:
            maps = archive[kind.variable].isel(horizon=0, drop=True)
            archive = archive.assign({FIRE_ID: xr.zeros_like(maps, "int64").drop_attrs(deep=False)})
    lacking = {key: (kind.issued, facts[key]) for key in facts if key not in archive.coords}
    return archive.assign_coords(lacking)


def _add(one: xr.Dataset, store: Source, overwrite: bool, check_lock: Callable[[], None]) -> bool:
    """Of two entries for one time, an issued one comes before a hindcast, and either before a
    what-if. The lesser never joins or replaces the other, and gives way to it.
    """
    dim, parts = require_kind(one).issued, _parts_for(one, store)
    same_time = {name: part.isel({dim: _slots(part, one, dim)}) for name, part in parts.items()}
    rivals = {name: e for name, e in same_time.items() if e.sizes[dim] and _are_rivals(one, e)}
    if rivals:
        rival = max(rivals, key=lambda name: rivals[name][ISSUE_TIME].values[0])
        held = rivals[rival]
        ours, theirs = (entry[ISSUE_TIME].values[0] for entry in (one, held))
        rank, held_rank = _rank(one), _rank(held)
        if rank != held_rank:
            if rank > held_rank:
                return False
        elif rank or ours == theirs:
            if not overwrite:
                return False
        elif ours < theirs:
            name, one = _placed(one, parts, store)
            if name not in parts:  # a group of earlier issues needs a part to lie in
                to_zarr(one.isel({dim: slice(0)}), name)
            return _put(one, f"{name}/{EARLIER}", ISSUE_TIME, overwrite, check_lock)
        else:
            with dask.config.set(scheduler="threads"):  # a cluster may not see the archive
                _put(as_entries(held), f"{rival}/{EARLIER}", ISSUE_TIME, True, check_lock)
    name, one = _placed(one, parts, store)
    _put(one, name, dim, True, check_lock, parts.get(name))
    for rival in rivals.keys() - {name}:
        _group(rival)[dim][_slots(parts[rival], one, dim)[0]] = NOT_A_TIME
    return True


def _rank(entry: xr.Dataset) -> int:
    return int(entry["hindcast"][0] + 2 * entry[WHAT_IF][0])


def _are_rivals(one: xr.Dataset, held: xr.Dataset) -> bool:
    """An entry for a box stands beside one of its rank that speaks for other ground."""
    if follows_detections(one) or _rank(one) != _rank(held):
        return True
    box = pixels_under(Grid.of(held), grid := Grid.of(one))
    return bool(box and np.prod((box & grid.box).shape) >= SAME_GROUND * np.prod(box.shape))


def _parts_for(one: xr.Dataset, store: Source) -> dict[str, xr.Dataset]:
    """Those of its region. Any other is opened only to see that this is the right archive."""
    if not (regions := parts_of(store)):
        Draft.beside(store, "").check_target(overwrite=False)
    own = [name for name, region in regions.items() if region == one.attrs.get("region", WHOLE)]
    opened = {name: _opened(name, one) for name in own or list(regions)[:1]}
    return {name: opened[name] for name in own}


def _opened(store: str, one: xr.Dataset) -> xr.Dataset:
    archive = xr.open_zarr(open_store(*locate(store)), decode_coords="all", consolidated=True)
    name, kind = public_name(store), require_kind(one)
    if kind.variable not in archive or kind.issued not in archive.dims:
        raise OutputError(f"{name} is a Zarr store, but not an archive of {kind.name}s.")
    if archive.attrs.get("wfxr_format_version", 1) > FORMAT_VERSION:
        raise OutputError(f"{name} has a format that needs a newer wfxr.")
    if not one[kind.period].variable.equals(archive[kind.period].variable):
        steps = archive.sizes[kind.period]
        advice = f"Pass --days {steps}." if kind is FORECAST else "Select the same."
        raise OutputError(f"{name} holds {kind.name}s of {steps} step(s). {advice}")
    return with_entries(with_followed(archive))


def _placed(
    one: xr.Dataset, parts: Mapping[str, xr.Dataset], store: Source
) -> tuple[str, xr.Dataset]:
    """The smallest part that can hold an entry, or a new one; and the entry on that part's grid.

    A grid that follows the detections has no fire beyond it, so it alone can be widened.
    """
    grid, follows, wider = Grid.of(one), follows_detections(one), {}
    for name, part in parts.items():
        if part.rio.crs == one.rio.crs and grid.over((own := Grid.of(part)).box).matches(own):
            if own.box == grid.box and follows == follows_detections(part):
                return name, one
            if follows and follows_detections(part):
                wider[name] = own.box
    holding = [name for name, box in wider.items() if box | grid.box == box]
    if holding:
        box = wider[name := min(holding, key=lambda name: np.prod(wider[name].shape))]
    else:
        name = new_part(store, one.attrs.get("region", WHOLE))
        box = reduce(or_, wider.values(), grid.box.pad(ROOM_PIXELS * bool(wider)))
    if box == grid.box:
        return name, one
    rows, cols = grid.box.within(box)
    padding = {"y": (rows.start, box.height - rows.stop), "x": (cols.start, box.width - cols.stop)}
    one = one.drop_vars(["y", "x"]).chunk(dict.fromkeys(padding, CHUNK))
    one = grid.over(box).label(one.pad(padding, constant_values=0, keep_attrs=True))
    return name, one.assign_coords({FOLLOWED: grid.over(box).extent})


def _slots(archive: xr.Dataset, one: xr.Dataset, label: str) -> list[int]:
    return np.flatnonzero(archive[label].values == one[label].values).tolist()


def _put(
    one: xr.Dataset,
    store: str,
    label: str,
    overwrite: bool,
    check_lock: Callable[[], None],
    archive: xr.Dataset | None = None,
) -> bool:
    """In place of the entry with the same `label`; or else in a free slot, or at the end."""
    if archive is None and store not in parts_of(store):
        to_zarr(one, store, overwrite=True)  # a job may have been killed as it made this one
        return True
    archive = _opened(store, one) if archive is None else archive
    if (same := _slots(archive, one, label)) and not overwrite:
        return False
    free = np.isnat(archive[require_kind(one).issued].values)
    _write(one, archive, store, int([*same, *np.flatnonzero(free), len(free)][0]), check_lock)
    return True


def _group(store: Source) -> Any:
    target = open_store(*locate(store))
    return zarr.open_group(target, zarr_format=2, mode="r+", use_consolidated=False)


def _write(
    one: xr.Dataset, archive: xr.Dataset, store: Source, slot: int, check_lock: Callable[[], None]
) -> None:
    filesystem, path = locate(store)
    kind, group = require_kind(one), _group(store)
    facts = [name for name in FACTS if name in one.coords and name != kind.issued]
    if archive.attrs.get("wfxr_format_version") != FORMAT_VERSION:
        _migrate(group, kind, archive, facts)
    arrays: dict[str, Any] = {name: group[name] for name in (kind.issued, *facts, *one.data_vars)}
    for array in arrays.values():
        array.resize((max(slot + 1, archive.sizes[kind.issued]), *array.shape[1:]))
    arrays[kind.issued][slot] = NOT_A_TIME
    maps = storable(one)[0].data_vars.items()
    write_arrays(
        {StoredArray.open(filesystem, f"{path}/{k}"): v.data for k, v in maps}, first_step=slot
    )
    check_lock()
    for name in (*facts, kind.issued):
        arrays[name][slot] = _encoded(one[name].values, arrays[name].attrs.get("units"))[0]
    zarr.consolidate_metadata(group.store, zarr_format=2)


def _migrate(group: Any, kind: ResultKind, archive: xr.Dataset, facts: list[str]) -> None:
    """Store what `with_entries` filled in. A killed migration may have left part of it."""
    layout = {"compressors": ZLIB, "fill_value": None, "overwrite": True}
    for name in (name for name in facts if not archive[name].encoding):
        attrs: dict[str, Any] = {"_ARRAY_DIMENSIONS": [kind.issued]}
        if name == ISSUE_TIME:
            attrs["units"] = "seconds since 1970-01-01"
        values = _encoded(archive[name].values, attrs.get("units"))
        group.create_array(name, data=values, chunks=(ENTRIES,), attributes=attrs, **layout)
    maps = group[kind.variable]
    listed = maps.attrs.get("coordinates", "").split()
    maps.attrs["coordinates"] = " ".join(dict.fromkeys(listed + facts))
    if kind is OUTLOOK:
        attrs = {**maps.attrs, **FIRE_ID_ATTRS, "_ARRAY_DIMENSIONS": list(archive[FIRE_ID].dims)}
        shape, chunks = archive[FIRE_ID].shape, (1, *maps.chunks[-2:])
        group.create_array(
            FIRE_ID, shape=shape, dtype="int64", chunks=chunks, attributes=attrs, **layout
        )
    group.attrs.update({"wfxr_format_version": FORMAT_VERSION, "Conventions": "CF-1.10"})


def _encoded(values: np.ndarray, units: str | None) -> np.ndarray:
    if values.dtype.kind != "M":
        return values
    return values.astype("M8[D]" if str(units).startswith("days") else "M8[s]").astype("int64")
