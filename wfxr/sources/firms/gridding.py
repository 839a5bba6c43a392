"""Put point detections on a grid, as sparse maps."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from wfxr.cube.clock import day_numbers, is_night
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.sparse import SparseMaps, Zones
from wfxr.cube.variables import OVERPASSES, PLACE


@dataclass(frozen=True)
class Points:
    """Detections in order of time, placed in pixels from a grid's corner."""

    day: np.ndarray  # since 1970
    hour: np.ndarray
    row: np.ndarray  # with its fraction
    col: np.ndarray
    night: np.ndarray
    frp: np.ndarray
    satellite: np.ndarray  # numbered as in the table's categories

    @classmethod
    def of(cls, table: pd.DataFrame, grid: Grid) -> Points:
        """Those that lie on the grid. Of several at one time, the strongest comes first."""
        lon, hour, frp = (table[name].to_numpy() for name in ("lon", "hour", "frp"))
        x, y = transformer(LONLAT, grid.require_crs()).transform(lon, table["lat"].to_numpy())
        day = table["day"].to_numpy().astype("datetime64[D]").astype("int32")
        points = cls(
            day,
            hour.astype("float32"),
            (grid.north - y) / grid.dy,
            (x - grid.west) / grid.dx,
            is_night(hour, lon),
            frp.astype("float32"),
            table["satellite"].cat.codes.to_numpy(),
        )
        return points[np.lexsort([-frp, hour, day])].within(grid.shape)

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, chosen: np.ndarray | slice) -> Points:
        return Points(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def within(self, shape: tuple[int, int]) -> Points:
        return self[np.flatnonzero(Box(0, 0, *shape).holds(self.row, self.col))]


def rows_on(table: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """The rows that lie on a grid, with their `pixel` counted along its rows."""
    to_grid = transformer(LONLAT, grid.require_crs()).transform
    with np.errstate(invalid="ignore"):  # the far side of the globe has no place on it
        row, col = grid.index(*to_grid(table["lon"].to_numpy(), table["lat"].to_numpy()))
    return table.assign(pixel=row * grid.width + col)[Box(0, 0, *grid.shape).holds(row, col)]


def first_places(table: pd.DataFrame, days: range, shape: tuple[int, int]) -> dict[str, SparseMaps]:
    """Where just each pixel's first detection of the day lay, given `rows_on` a grid. Fires are
    named by these, so that their names do not depend on the grid.
    """
    first = table.sort_values(["day", "hour", "lat", "lon"]).drop_duplicates(["day", "pixel"])
    day = (day_numbers(first["day"]) - days.start).astype("int32")
    row, col = (index.astype("int32") for index in np.divmod(first["pixel"].to_numpy(), shape[1]))
    size, nothing = (len(days), *shape), np.full((len(days), 1), np.nan, "float32")
    return {
        name: SparseMaps(size, day, row, col, first[column].to_numpy("float32"), nothing)
        for name, column in zip(PLACE, ("lon", "lat"), strict=True)
    }


def grid_points(
    points: Points,
    days: range,
    shape: tuple[int, int],
    unseen: np.ndarray,
    zones: Zones | None = None,
) -> dict[str, SparseMaps]:
    """The observations of a cube. On a (day, zone) that is `unseen`, only detections are seen.

    An overpass is recorded by its first detection, so that a later one never alters the record.
    """
    pixel = points.row.astype(np.int64) * shape[1] + points.col.astype(np.int64)
    burned, first = np.unique(pixel, return_index=True)
    nothing = np.full((len(days), 1), np.nan, "float32")
    row, col = (index.astype("int32") for index in np.divmod(burned, shape[1]))
    burn_day = points.day[first].astype("float32")
    scar = SparseMaps((1, *shape), np.zeros_like(row), row, col, burn_day, nothing[:1])

    on_days = slice(*points.day.searchsorted([days.start, days.stop]))
    points, pixel = points[on_days], pixel[on_days]
    keys = (points.day - days.start).astype(np.int64) * (shape[0] * shape[1]) + pixel
    keys, entry = np.unique(keys, return_inverse=True)

    def greatest(values: np.ndarray) -> np.ndarray:
        out = np.full(len(keys), np.nan, "float32")
        np.fmax.at(out, entry, values)
        return out

    values = {"detection_time": greatest(points.hour), "frp": greatest(points.frp)}
    for overpass, (time, share) in OVERPASSES.items():
        own = np.flatnonzero(points.night == (overpass == "night"))
        found, first = np.unique(entry[own], return_index=True)
        values[time], values[share] = np.full((2, len(keys)), np.nan, "float32")
        values[time][found] = points.hour[own[first]]
        values[share][found] = points.frp[own[first]] / np.maximum(values["frp"][found], 1e-9)

    size = (len(days), *shape)
    day, row, col = (index.astype("int32") for index in np.unravel_index(keys, size))
    background = np.where(unseen, np.float32("nan"), np.float32(0))
    fire = SparseMaps(size, day, row, col, np.ones(len(keys), "float32"), background, zones)
    others = {name: SparseMaps(size, day, row, col, v, nothing) for name, v in values.items()}
    return {"active_fire": fire, **others, "burn_day": scar}
