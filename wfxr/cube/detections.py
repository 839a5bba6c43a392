"""Put point detections on a grid, keeping them sparse until a window is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wfxr.cube.grid import LONLAT, Grid, transformer
from wfxr.cube.schema import FIRE_ATTRS

VARIABLES = {
    **FIRE_ATTRS,
    "first_detection_time": {"long_name": "UTC hour of the day's first detection", "units": "h"},
}
EARTH_RADIUS = 6371.0  # km


@dataclass(frozen=True, eq=False)
class BurningPixels:
    """One entry per burning pixel-day, in order of day. A `Reader` for a `Fire`."""

    day: np.ndarray
    row: np.ndarray
    col: np.ndarray
    first_hour: np.ndarray
    last_hour: np.ndarray
    lost: np.ndarray  # for each day, whether only its detections count as seen

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, grid: Grid, days: pd.DatetimeIndex, lost: pd.Index
    ) -> BurningPixels:
        """Grid a table of `lon`, `lat`, `day` and `hour`; rows outside are dropped."""
        project = transformer(LONLAT, grid.require_crs()).transform
        x, y = project(table["lon"].to_numpy(), table["lat"].to_numpy())
        row, col = grid.index(*(np.nan_to_num(v, posinf=1e12, neginf=-1e12) for v in (x, y)))
        day, shape = days.get_indexer(table["day"]), (len(days), *grid.shape)
        inside = (day >= 0) & (row >= 0) & (row < grid.height) & (col >= 0) & (col < grid.width)
        pixel = np.ravel_multi_index((day[inside], row[inside], col[inside]), shape)
        hour = table["hour"].to_numpy("float32")[inside]
        order = np.argsort(pixel)
        pixels, starts = np.unique(pixel[order], return_index=True)
        first, last = (op.reduceat(hour[order], starts) for op in (np.fmin, np.fmax))
        day, row, col = (index.astype("int32") for index in np.unravel_index(pixels, shape))
        return cls(day, row, col, first, last, days.isin(lost))

    def within(self, days: slice, rows: slice, cols: slice) -> np.ndarray:
        """The indices of the entries in a window."""
        start, stop = np.searchsorted(self.day, [days.start, days.stop])
        row, col = self.row[start:stop], self.col[start:stop]
        inside = (row >= rows.start) & (row < rows.stop) & (col >= cols.start) & (col < cols.stop)
        return start + np.flatnonzero(inside)

    def part(self, days: int, rows: slice, cols: slice) -> BurningPixels:
        """The first `days` days of a window, counted from its corner."""
        found = self.within(slice(0, days), rows, cols)
        place = self.day[found], self.row[found] - rows.start, self.col[found] - cols.start
        return BurningPixels(*place, self.first_hour[found], self.last_hour[found], self.lost)

    def __call__(self, names: Sequence[str], days: slice, rows: slice, cols: slice) -> np.ndarray:
        length, height, width = (span.stop - span.start for span in (days, rows, cols))
        out = np.full((length, len(names), height, width), np.nan, "float32")
        found = self.within(days, rows, cols)
        at = (
            self.day[found] - days.start,
            self.row[found] - rows.start,
            self.col[found] - cols.start,
        )
        for band, name in enumerate(names):
            if name == "active_fire":
                out[~self.lost[days], band] = 0
                out[:, band][at] = 1
            else:
                hours = self.last_hour if name == "detection_time" else self.first_hour
                out[:, band][at] = hours[found]
        return out


def positions(table: pd.DataFrame) -> np.ndarray:
    """Each row's place in space, (row, 3), in km: distances work at any longitude."""
    lon, lat = np.radians(table["lon"].to_numpy()), np.radians(table["lat"].to_numpy())
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS * np.stack(directions, axis=1)
