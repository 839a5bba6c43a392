"""The one gridder, from detections to a cube's daily maps; and the way back from maps to rows."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import day_numbers, is_night
from wfxr.cube.detections import INDUSTRY, Detections, table_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import Maps, SparseMaps, Zones, sparse_source, values_at, where_positive
from wfxr.cube.variables import OBSERVATIONS, OVERPASSES, PLACE

VIEWS = tuple(name for name in OBSERVATIONS if name != "first_detection_time")
# The maps that a model's rows are checked against, or are made from if a cube has no table.
ROW_MAPS = tuple(name for name in OBSERVATIONS if name not in PLACE)
END_OF_DAY = 23.98  # the hour of a detection that has none, so that no earlier issue knows it


def daily_maps(
    rows: Detections, days: range, box: Box, names: Collection[str] = VIEWS
) -> dict[str, SparseMaps]:
    """The named views of rows that lie in the box, with all other ground seen and not burning.

    An overpass is recorded by its first detection, so that a later one never alters the record.
    """
    scar, rows = rows, rows.on(days)
    size = (len(days), *box.shape)
    keys, entry = np.unique(pixel_days(rows, days, box), return_inverse=True)
    hour = np.where(rows.timed, rows.time % 24, np.nan)

    def first(values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """For each pixel and day, the value of the first of these rows that lies there."""
        out = np.full(len(keys), np.nan, "float32")
        found, at = np.unique(entry[order], return_index=True)
        out[found] = values[order[at]]
        return out

    values = {
        "active_fire": np.ones(len(keys), "float32"),
        "detection_time": greatest(hour, entry, len(keys)),
        "frp": greatest(rows.frp, entry, len(keys)),
    }
    for overpass, (time, share) in OVERPASSES.items():
        if time in names or share in names:
            own = np.flatnonzero(is_night(hour, rows.lon) == (overpass == "night"))
            values[time] = first(hour, own)
            values[share] = first(rows.frp, own) / np.maximum(values["frp"], 1e-9)
    if set(PLACE) & set(names):  # in an order that does not depend on the grid
        order = np.lexsort([rows.lon, rows.lat, rows.time])
        values |= {PLACE[0]: first(rows.lon, order), PLACE[1]: first(rows.lat, order)}

    maps = {name: listed(keys, values[name], size) for name in VIEWS[:-1] if name in names}
    if "active_fire" in maps:
        maps["active_fire"].background[:] = 0
    if "burn_day" in names:
        pixels, at = np.unique(pixels_in(scar, box), return_index=True)
        maps["burn_day"] = listed(pixels, scar.day[at].astype("float32"), (1, *box.shape))
    return maps


def views_of(
    table: xr.Dataset,
    grid: Grid,
    days: pd.DatetimeIndex,
    unseen: np.ndarray,
    zones: Zones | None = None,
) -> dict[str, SparseMaps]:
    """A cube's maps. On a (day, zone) that is `unseen`, only the detections count as seen."""
    first = int(day_numbers(days[:1])[0])
    rows = Detections.of(table, grid).within(grid.box)
    maps = daily_maps(rows, range(first, first + len(days)), grid.box)
    background = np.where(unseen, np.float32("nan"), np.float32(0))
    return maps | {"active_fire": replace(maps["active_fire"], background=background, zones=zones)}


def pixels_in(rows: Detections, box: Box) -> np.ndarray:
    """Each row's place in a flattened map of the box."""
    return (rows.row - box.top) * box.width + rows.col - box.left


def pixel_days(rows: Detections, days: range, box: Box) -> np.ndarray:
    """Each row's place in flattened daily maps."""
    return (rows.day - days.start) * (box.height * box.width) + pixels_in(rows, box)


def greatest(values: np.ndarray, entry: np.ndarray, count: int) -> np.ndarray:
    """Of the values that belong to each of `count` entries."""
    out = np.full(count, np.nan, "float32")
    np.fmax.at(out, entry, values.astype("float32"))
    return out


def listed(keys: np.ndarray, values: np.ndarray, shape: tuple[int, int, int]) -> SparseMaps:
    """Maps that are NaN except at these ascending flat places."""
    day, row, col = (index.astype("int32") for index in np.unravel_index(keys, shape))
    return SparseMaps(shape, day, row, col, values, np.full((shape[0], 1), np.nan, "float32"))


def detections_in(
    maps: Mapping[str, Maps], days: range, grid: Grid, table: Detections
) -> Detections:
    """The detections that daily maps show, and those of earlier days if `burn_day` shows them.

    The table's rows count wherever the maps still agree with them. Fire that was masked out has no
    rows, and fire that was edited or drawn in gets rows that are made from the maps.
    """
    box, at = grid.box, where_positive(maps["active_fire"])
    shown = {name: values_at(maps[name], *at) for name in maps.keys() - {"burn_day"}}
    unknown = np.full(len(at[0]), np.nan, "float32")
    rows = table.on(days).within(box)
    keys = pd.Index(np.ravel_multi_index(at, (len(days), *box.shape)))
    entry = keys.get_indexer(pixel_days(rows, days, box))
    rows, entry = rows[entry >= 0], entry[entry >= 0]

    agrees = np.bincount(entry, minlength=len(keys)) > 0
    for name, values in {"detection_time": rows.time % 24, "frp": rows.frp}.items():
        gridded = greatest(values, entry, len(keys))
        agrees &= np.isclose(gridded, shown.get(name, unknown), 1e-4, equal_nan=True)
    day, row, col = (index[~agrees] for index in at)
    pixels = Detections.at(24.0 * (day + days.start), row + box.top, col + box.left, grid)
    made = _from_maps(pixels, {name: values[~agrees] for name, values in shown.items()})
    every_overpass = all(time in maps for time, _ in OVERPASSES.values())
    scar = _scar(maps["burn_day"], days.start, grid, table) if "burn_day" in maps else []
    rows = Detections.join([*scar, rows[agrees[entry]], made])
    return replace(rows, every_overpass=every_overpass)


def _from_maps(pixels: Detections, shown: Mapping[str, np.ndarray]) -> Detections:
    """A row for each time at which the maps say that a pixel burned, given its day's start."""
    unknown = np.full(len(pixels), np.nan, "float32")
    frp, last = shown.get("frp", unknown), shown.get("detection_time", unknown)
    lon, lat = (shown.get(name, unknown) for name in PLACE)
    pixels = replace(
        pixels,
        lon=np.where(np.isnan(lon), pixels.lon, lon),
        lat=np.where(np.isnan(lat), pixels.lat, lat),
        type=np.where(shown.get("static_source", unknown) > 0, INDUSTRY, pixels.type),
    )
    earlier = [(shown.get("first_detection_time", unknown), unknown)] + [
        (shown.get(time, unknown), frp * shown.get(share, unknown))
        for time, share in OVERPASSES.values()
    ]
    untimed = np.asarray(np.isnan([last, *(hour for hour, _ in earlier)]).all(axis=0))
    # The last detection also bears the day's greatest power, unless an overpass's row says it all.
    said = np.any([(hour == last) & ~(power < frp) for hour, power in earlier], axis=0)
    last = np.where(untimed, END_OF_DAY, np.where(said, np.nan, last))
    parts = []
    for hour, power in (*earlier, (last, frp)):
        time = pixels.time + np.minimum(hour, 23.999)
        parts.append(replace(pixels, time=time, timed=~untimed, frp=power)[np.isfinite(hour)])
    return Detections.join(parts)


def _scar(burn_day: Maps, before: int, grid: Grid, table: Detections) -> list[Detections]:
    """The table's rows in pixels that had burned before a day, and a row for each that has none."""
    box, at = grid.box, where_positive(burn_day)
    first = values_at(burn_day, *at)
    row, col, first = (values[first < before] for values in (*at[1:], first))
    older = table.until(24 * before).within(box)
    entry = pd.Index(row.astype(int) * box.width + col).get_indexer(pixels_in(older, box))
    kept = older.day >= np.append(first, np.inf)[entry]
    rest = ~np.isin(np.arange(len(first)), entry[kept])
    time = 24.0 * first[rest].astype(int) + END_OF_DAY
    made = Detections.at(time, row[rest] + box.top, col[rest] + box.left, grid)
    return [older[kept], replace(made, timed=~made.timed)]


def detections_of(cube: xr.Dataset) -> Any:
    """All the VIIRS detections of a cube as it was seen. They are delayed if Dask has to read its
    maps for that.
    """
    grid, first = Grid.of(cube), int(day_numbers(cube["time"][:1])[0])
    table = Detections.of(table_of(cube), grid)
    # A table says for itself which heat is static, and `static_source` is then only a view.
    names = [*OBSERVATIONS, *(() if len(table) else ["static_source"])]
    data = {name: cube[name].data for name in names if name in cube}
    maps = {
        name: sparse_source(array) or array[(None,) * (3 - array.ndim)]
        for name, array in data.items()
    }
    if not any(isinstance(array, da.Array) for array in maps.values()):
        return detections_in(maps, range(first, first + cube.sizes["time"]), grid, table)

    parts, scene = [], grid.box
    for block in scene.blocks(CHUNK):
        own, spans = table.within(block), block.within(scene)
        for start in range(0, cube.sizes["time"], 10):
            span = slice(start, min(start + 10, cube.sizes["time"]))
            cut = {name: _cut(array, span, *spans) for name, array in maps.items()}
            cut = {name: part for name, part in cut.items() if name != "burn_day" or not start}
            days = range(first + span.start, first + span.stop)
            find = partial(_detections_in, days, grid.over(block), own)
            parts.append(dask.delayed(find, pure=True)(**cut))
    return dask.delayed(Detections.join, pure=True)(parts)


def _detections_in(days: range, grid: Grid, table: Detections, **maps: Maps) -> Detections:
    return detections_in(maps, days, grid, table)


def _cut(maps: Any, days: slice, rows: slice, cols: slice) -> Any:
    """Always delayed, since Dask reorders arguments that mix arrays with delayed values."""
    days = days if len(maps) > 1 else slice(1)
    if isinstance(maps, SparseMaps):
        return dask.delayed(maps.part(days, rows, cols), traverse=False, pure=True)
    return da.asarray(maps[days, rows, cols]).rechunk(-1).to_delayed(optimize_graph=False).item()
