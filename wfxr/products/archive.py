"""One Zarr store of many forecasts, or of many outlooks.

An entry's chunks are written first and its date last. Readers go by the consolidated metadata,
which is written after that, so a killed job leaves no partial entry. Adding one reads only the
others' dates, and never puts their maps on Dask, whose graph would grow with the archive.

An entry goes into a part whose grid holds it, or else starts a new part. The parts hold the latest
forecast of each day, so their index is unique. Those that were issued earlier on the same day move
to the part's group `earlier`, which is laid out in the same way.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from numcodecs import Shuffle, Zstd

from wfxr.cube.results import (
    FACTS,
    FIRE_ID,
    FIRE_ID_ATTRS,
    FORECAST,
    ISSUE_TIME,
    LAST_LOOKS,
    OF_DETECTIONS,
    OUTLOOK,
    WHAT_IF,
    require_kind,
)
from wfxr.cube.schema import DAY, FOLLOWED, follows_detections, with_followed
from wfxr.cube.space.grid import CHUNK, Grid, north_up
from wfxr.errors import OutputError
from wfxr.io.lock import locked
from wfxr.io.object_store import place_at
from wfxr.io.paths import Source, public_name, writing
from wfxr.io.staging import Place, check_replaceable, replacing
from wfxr.products.chunks import StoredArray, write_arrays
from wfxr.products.mosaic import pixels_under
from wfxr.products.parts import is_part, new_part, parts_of
from wfxr.products.zarr_store import STORE_MARKERS, Draft, open_store, skeleton, storable
from wfxr.scheduling import Progress
from wfxr.sources.detections.regions import WHOLE

FORMAT_VERSION = 4
NOT_A_TIME = np.iinfo("int64").min  # marks an entry that is being replaced
TEXTS = ("model_sha256", "wfxr_version", "satellites")
EARLIER = "earlier"
KEPT_ATTRS = ("simulated", "region")
ROOM_PIXELS = 256  # that a further part leaves round the fires, for those of the next days
SAME_GROUND_SHARE = 0.9  # of an entry's box that another must cover to replace it
ISSUED = 0  # the rank of an entry that is neither a hindcast nor a what-if
# Probabilities are kept in these steps. Any coarser, and a fire's faint rim would no longer add
# up to the growth that was expected, nor its members give the range that was issued.
STEP = 2.0**-16
LEAST = 2.0**-24  # for what would round to 0, which is kept for ground that cannot burn
ZSTD = Zstd(level=9)  # zlib cannot shrink empty ground over a thousandfold
LEAST_LEVEL = 6  # of compression, for the parts of older formats, which state zlib's quickest


def to_archive(
    results: xr.Dataset, store: Source, *, overwrite: bool = False, progress: Progress | None = None
) -> pd.Series:
    """Add results one by one. A second writer waits for the first.

    Returns, by their reference times, whether each was added. If not, the archive's own stays.
    """
    entries, dim = north_up(as_entries(results)), require_kind(results).issued
    added = pd.Series(False, entries.indexes[dim])
    with writing(store):
        place = place_at(store)
        with locked(place.parent, place.name, place.label) as check_lock:
            writer = _Writer(store, overwrite, check_lock)
            for number in range(len(added)):
                added.iloc[number] = writer.add(_rounded(entries.isel({dim: [number]})))
                if progress:
                    progress(number + 1, len(added))
    return added


def as_entries(results: xr.Dataset) -> xr.Dataset:
    """Results with an archive's dimensions, and each entry's provenance as coordinates."""
    kind = require_kind(results)
    entries = with_entries(kind.as_archive(results))
    along = {name for name, coord in entries.coords.items() if kind.issued in coord.dims}
    entries = entries.drop_vars(along - {kind.issued, *FACTS})
    label = {key: results.attrs[key] for key in KEPT_ATTRS if key in results.attrs}
    entries = entries.assign_coords({key: entries[key].astype("U64") for key in TEXTS})
    return entries.drop_attrs(deep=False).assign_attrs(label, wfxr_format_version=FORMAT_VERSION)


def with_entries(archive: xr.Dataset) -> xr.Dataset:
    """Fill in what is not recorded. The entries of format 1 were issued at the end of their day,
    the outlooks of format 2 are of detections, and those before format 4 have no last looks.
    """
    kind = require_kind(archive)
    times, none = archive[kind.issued].values, np.uint8(0)
    facts: dict[str, Any] = {key: np.array(archive.attrs.get(key, ""), "U64") for key in TEXTS}
    facts |= {"hindcast": none, WHAT_IF: none, ISSUE_TIME: times + DAY}
    if kind is OUTLOOK:
        facts |= dict.fromkeys(LAST_LOOKS, np.datetime64("NaT", "ns"))
        facts[OF_DETECTIONS] = none + (FIRE_ID not in archive)
        if FIRE_ID not in archive:
            maps = archive[kind.variable].isel(horizon=0, drop=True)
            ids = da.zeros(maps.shape, chunks=(1, CHUNK, CHUNK), dtype="int64")
            archive = archive.assign({FIRE_ID: (maps.dims, ids, FIRE_ID_ATTRS)})
    lacking = {
        key: (kind.issued, np.full(len(times), facts[key]))
        for key in facts
        if key not in archive.coords
    }
    return archive.assign_coords(lacking)


@dataclass(frozen=True)
class _Writer:
    """Adds entries to an archive whose lock is held."""

    store: Source
    overwrite: bool
    check_lock: Callable[[], None]

    def add(self, entry: xr.Dataset) -> bool:
        """Add an entry, unless the archive's own for that time stays. Returns whether it did.

        An issued entry outranks a hindcast, and either outranks a what-if. The lesser never joins
        or replaces the other, and gives way to it. Of two issues of one day, the later stands for
        the day and the other goes to the group of earlier issues.
        """
        dim, parts = require_kind(entry).issued, _parts_for(entry, self.store)
        rivals = _rivals(entry, parts)
        if rivals:
            home = max(rivals, key=lambda part: _issued(rivals[part]))
            held = rivals[home]
            are_issues = _rank(entry) == _rank(held) == ISSUED
            if are_issues and _issued(entry) < _issued(held):
                return self._add_earlier(entry, parts)
            if are_issues and _issued(entry) > _issued(held):
                with dask.config.set(scheduler="threads"):  # a cluster may not see the archive
                    self._put(as_entries(held), f"{home}/{EARLIER}", ISSUE_TIME)
            elif _rank(entry) > _rank(held) or (_rank(entry) == _rank(held) and not self.overwrite):
                return False
        part, entry = _placed(entry, parts, self.store)
        moved = [(other, _slots(parts[other], entry, dim)[0]) for other in rivals.keys() - {part}]
        self._put(entry, part, dim, parts.get(part), moved)
        return True

    def _add_earlier(self, entry: xr.Dataset, parts: Mapping[str, xr.Dataset]) -> bool:
        part, entry = _placed(entry, parts, self.store)
        if part not in parts:  # a group of earlier issues needs a part to lie in
            _create(part, entry)
        group = f"{part}/{EARLIER}"
        is_held = is_part(group) and _slots(_opened(group, entry), entry, ISSUE_TIME)
        if is_held and not self.overwrite:
            return False
        self._put(entry, group, ISSUE_TIME)
        return True

    def _put(
        self,
        entry: xr.Dataset,
        part: str,
        label: str,
        held: xr.Dataset | None = None,
        replaced: Collection[tuple[str, int]] = (),
    ) -> None:
        """Write an entry over the one with the same `label`; or in a free slot, or at the end.

        `held` is the part's content, if it is open already. The slots of other parts that are
        `replaced` lose their date just before this one gains it, so no kill leaves it twice.
        """
        if held is None and not is_part(part):
            _create(part, entry)
        held = _opened(part, entry) if held is None else held
        place, dim = place_at(part), require_kind(entry).issued
        if held.attrs.get("wfxr_format_version") != FORMAT_VERSION:
            _migrate(held, place)
        free = np.flatnonzero(held.indexes[dim].isna()).tolist()
        slot = [*_slots(held, entry, label), *free, held.sizes[dim]][0]

        group = _group(place)
        facts = [name for name in FACTS if name in entry.coords and name != dim]
        arrays = {name: group[name] for name in (dim, *facts, *entry.data_vars)}
        for array in arrays.values():
            array.resize((max(slot + 1, held.sizes[dim]), *array.shape[1:]))
        arrays[dim][slot] = NOT_A_TIME
        maps, _ = storable(entry)
        chunks = {}
        for name, layer in maps.items():
            codecs = _codecs(arrays[name])
            stored = StoredArray.open(place.filesystem, f"{place.path}/{name}", codecs)
            chunks[stored] = layer.data.rechunk(stored.chunks)
        write_arrays(chunks, first_step=slot)
        self.check_lock()
        for name in facts:
            arrays[name][slot] = _encoded(maps[name], arrays[name])
        for other, its_slot in replaced:
            _group(place_at(other))[dim][its_slot] = NOT_A_TIME
        arrays[dim][slot] = _encoded(maps[dim], arrays[dim])
        zarr.consolidate_metadata(group.store, zarr_format=2)


def _rounded(entry: xr.Dataset) -> xr.Dataset:
    """An entry with its probabilities as they are kept. Only 0 and 1 themselves become 0 and 1."""

    def in_steps(block: np.ndarray) -> np.ndarray:
        kept, between = block.astype("float32"), (block > 0) & (block < 1)
        kept[between] = (np.rint(block[between] / STEP) * STEP).clip(LEAST, 1 - STEP)
        return kept

    maps = entry[require_kind(entry).variable].variable.chunk({"y": CHUNK, "x": CHUNK})
    kept = maps.copy(data=maps.data.map_blocks(in_steps, dtype="float32"))
    return entry.assign({require_kind(entry).variable: kept})


def _create(part: str, like: xr.Dataset) -> None:
    """Make a part with no entries. A chunk of it holds all the steps of one entry's block."""
    kind, place = require_kind(like), place_at(part)
    empty, encoding = storable(like.isel({kind.issued: slice(0)}))
    for name, layer in empty.items():
        chunks = 1, *layer.shape[1:-2], *(min(size, CHUNK) for size in layer.shape[-2:])
        encoding[name] |= {"chunks": chunks, "compressors": [ZSTD]}
    encoding[kind.variable]["filters"] = [Shuffle(elementsize=4)]
    # A job may have been killed as it made this part.
    check_replaceable(place, overwrite=True, markers=STORE_MARKERS)
    with replacing(place) as draft:
        Draft(draft, place.label).begin(empty, encoding)


def _codecs(array: Any) -> tuple[Any, ...]:
    (compressor,) = array.compressors
    return *array.filters, type(compressor)(level=max(compressor.level, LEAST_LEVEL))


def _rank(entry: xr.Dataset) -> int:
    """An entry's place in the order of precedence, in which the lowest comes first."""
    return int(entry["hindcast"][0] + 2 * entry[WHAT_IF][0])


def _issued(entry: xr.Dataset) -> np.datetime64:
    return entry[ISSUE_TIME].values[0]


def _rivals(entry: xr.Dataset, parts: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """The entries of the same time that cannot stand beside this one, by their parts."""
    dim = require_kind(entry).issued
    same_time = {name: part.isel({dim: _slots(part, entry, dim)}) for name, part in parts.items()}
    same_time = {name: held for name, held in same_time.items() if held.sizes[dim]}
    return {name: held for name, held in same_time.items() if _competes(entry, held)}


def _competes(entry: xr.Dataset, held: xr.Dataset) -> bool:
    """An entry for a box stands beside one of its rank that speaks for other ground."""
    if follows_detections(entry) or _rank(entry) != _rank(held):
        return True
    grid = Grid.of(entry)
    box = pixels_under(Grid.of(held), grid)
    return bool(box and np.prod((box & grid.box).shape) >= SAME_GROUND_SHARE * np.prod(box.shape))


def _parts_for(entry: xr.Dataset, store: Source) -> dict[str, xr.Dataset]:
    """The parts of an entry's region. Another is opened only to see that the archive is right."""
    if not (regions := parts_of(store)):
        check_replaceable(place_at(store), overwrite=False, markers=STORE_MARKERS)
    own = [name for name, region in regions.items() if region == entry.attrs.get("region", WHOLE)]
    opened = {name: _opened(name, entry) for name in own or list(regions)[:1]}
    return {name: opened[name] for name in own}


def _opened(store: str, entry: xr.Dataset) -> xr.Dataset:
    """A part with all that its entries record, if it can take this entry."""
    files = open_store(place_at(store))
    archive = xr.open_zarr(files, chunks=None, decode_coords="all", consolidated=True)
    name, kind = public_name(store), require_kind(entry)
    if kind.variable not in archive or kind.issued not in archive.dims:
        raise OutputError(f"{name} is a Zarr store, but not an archive of {kind.name}s.")
    if archive.attrs.get("wfxr_format_version", 1) > FORMAT_VERSION:
        raise OutputError(f"{name} has a format that needs a newer wfxr.")
    if not entry[kind.period].variable.equals(archive[kind.period].variable):
        steps = archive.sizes[kind.period]
        advice = f"Pass --days {steps}." if kind is FORECAST else "Select the same."
        raise OutputError(f"{name} holds {kind.name}s of {steps} step(s). {advice}")
    return with_entries(with_followed(archive))


def _placed(
    entry: xr.Dataset, parts: Mapping[str, xr.Dataset], store: Source
) -> tuple[str, xr.Dataset]:
    """The smallest part that can hold an entry, or a new one; and the entry on that part's grid.

    A grid that follows the detections has no fire beyond it, so it alone can be widened.
    """
    grid, follows, wider = Grid.of(entry), follows_detections(entry), {}
    for name, part in parts.items():
        if part.rio.crs == entry.rio.crs and grid.over((own := Grid.of(part)).box).matches(own):
            if own.box == grid.box and follows == follows_detections(part):
                return name, entry
            if follows and follows_detections(part):
                wider[name] = own.box
    holding = [name for name, box in wider.items() if box | grid.box == box]
    if holding:
        name = min(holding, key=lambda name: np.prod(wider[name].shape))
        box = wider[name]
    else:
        name = new_part(store, entry.attrs.get("region", WHOLE))
        box = reduce(or_, wider.values(), grid.box.pad(ROOM_PIXELS * bool(wider)))
    if box == grid.box:
        return name, entry
    rows, cols = grid.box.within(box)
    padding = {"y": (rows.start, box.height - rows.stop), "x": (cols.start, box.width - cols.stop)}
    entry = entry.drop_vars(["y", "x"]).chunk(dict.fromkeys(padding, CHUNK))
    entry = grid.over(box).label(entry.pad(padding, constant_values=0, keep_attrs=True))
    return name, entry.assign_coords({FOLLOWED: grid.over(box).extent})


def _slots(archive: xr.Dataset, entry: xr.Dataset, label: str) -> list[int]:
    return np.flatnonzero(archive[label].values == entry[label].values).tolist()


def _group(place: Place) -> Any:
    return zarr.open_group(open_store(place), zarr_format=2, mode="r+", use_consolidated=False)


def _migrate(held: xr.Dataset, place: Place) -> None:
    """Store what `with_entries` filled in, and the attributes that tell of it.

    Readers see none of it until the metadata are consolidated, so a killed job's is done again.
    """
    filled_in = {name for name, variable in held.variables.items() if not variable.encoding}
    attributes = ".zattrs", f"{require_kind(held).variable}/.zattrs"
    migrated, encoding = storable(held.assign_attrs(wfxr_format_version=FORMAT_VERSION))
    for name, content in skeleton(migrated, encoding).items():
        if name in attributes or name.partition("/")[0] in filled_in:
            with replacing(place / name) as draft:
                draft.write(content)


def _encoded(fact: xr.DataArray, array: Any) -> Any:
    """One entry's value, as an array holds it."""
    value, is_in_days = fact.values[0], str(array.attrs.get("units")).startswith("days")
    if fact.dtype.kind != "M":
        return value
    return value.astype("M8[D]" if is_in_days else "M8[s]").astype("int64")
