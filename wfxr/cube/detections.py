"""The table of detections: as a cube carries it, and placed on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import hours_of, is_known
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.variables import DETECTIONS

VIIRS, GEOSTATIONARY = "VIIRS", "GEO"
SATELLITES = pd.Index(["", "N", "N20", "N21", "N22", "G16", "G17", "G18", "G19"])
CODES = np.arange(len(SATELLITES), dtype="int8")
UNTYPED, VEGETATION, VOLCANO, INDUSTRY = -1, 0, 1, 2  # FIRMS's types
CLOUDY = -2  # the type of a geostationary pixel that shows fire through cloud or thick smoke
# By its name in a pandas table: each column's name in a cube, its type there, and its meaning.
COLUMNS = {
    "time": ("acq_time", "M8[ns]", "UTC time of the detection"),
    "lon": ("acq_longitude", "float64", "longitude, in degrees"),
    "lat": ("acq_latitude", "float64", "latitude, in degrees"),
    "frp": ("acq_frp", "float32", "fire radiative power, in MW"),
    "satellite": ("acq_satellite", "U5", "satellite"),
    "sensor": ("acq_sensor", "U5", "VIIRS, or GEO for a geostationary imager"),
    "type": ("acq_type", "int8", "0 vegetation, 1 volcano, 2 industry; -1 unknown, -2 cloudy"),
}


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """The rows in order of time, and at one time the strongest first."""
    return table.take(np.lexsort([table["lon"], table["lat"], -table["frp"], table["time"]]))


def as_coords(table: pd.DataFrame) -> xr.Dataset:
    """A cube's coordinates for a table that has all `COLUMNS` and is `in_order`.

    They are coordinates, so that arithmetic and masks on a cube leave them alone. The rows
    are numbered, so that cubes with different tables can be aligned.
    """
    coords = {
        name: (DETECTIONS, table[column].to_numpy(dtype), {"long_name": meaning})
        for column, (name, dtype, meaning) in COLUMNS.items()
    }
    return xr.Dataset(coords=coords | {DETECTIONS: np.arange(len(table), dtype="int32")})


def table_of(cube: xr.Dataset) -> xr.Dataset | None:
    """The cube's table alone, in memory; None if it came as maps."""
    names = [name for name, _, _ in COLUMNS.values()]
    if not all(name in cube.variables and cube[name].dims == (DETECTIONS,) for name in names):
        return None
    return xr.Dataset(coords={name: cube.variables[name] for name in names}).load()


def as_frame(table: xr.Dataset) -> pd.DataFrame:
    """The inverse of `as_coords`."""
    return pd.DataFrame({column: table[name].values for column, (name, _, _) in COLUMNS.items()})


@dataclass(frozen=True, eq=False)
class Detections:
    """Rows of one sensor, in order of time."""

    time: np.ndarray  # hours since 1970; the end of its day if that is all that is known
    timed: np.ndarray  # whether the hour is known
    y: np.ndarray  # pixels down from the CRS's origin, with their fraction
    x: np.ndarray
    lon: np.ndarray
    lat: np.ndarray
    frp: np.ndarray  # MW, or NaN
    satellite: np.ndarray  # its place in `SATELLITES`
    type: np.ndarray
    every_overpass: bool = True  # or else only the last detection of each pixel and day is known

    @classmethod
    def of(cls, table: xr.Dataset | None, grid: Grid, sensor: str = VIIRS) -> Detections:
        """One sensor's rows of a cube's table, also those that lie off the grid."""
        if table is None or grid.crs is None:
            return cls.at(np.zeros(0), np.zeros(0), np.zeros(0), grid)
        own = np.flatnonzero(table["acq_sensor"].values == sensor)
        time, lon, lat, frp, satellite, _, kind = (
            table[name].values[own] for name, _, _ in COLUMNS.values()
        )
        y, x = grid.to_lattice(*transformer(LONLAT, grid.crs).transform(lon, lat))
        codes = np.select([satellite == name for name in SATELLITES], CODES)
        rows = cls(hours_of(time), np.ones(len(y), bool), y, x, lon, lat, frp, codes, kind)
        return rows[np.flatnonzero(np.isfinite(y))].in_order()  # not the far side of the globe

    @classmethod
    def at(cls, time: np.ndarray, row: np.ndarray, col: np.ndarray, grid: Grid) -> Detections:
        """At the centres of pixels, with nothing else known."""
        unknown, codes = np.full(len(time), np.nan), np.zeros(len(time), "int8")
        top, left = grid.box.top, grid.box.left
        lon, lat = grid.lonlat(row - top, col - left) if grid.crs else (unknown, unknown)
        timed, frp = np.ones(len(time), bool), unknown.astype("float32")
        return cls(time, timed, row + 0.5, col + 0.5, lon, lat, frp, codes, codes + VEGETATION)

    @classmethod
    def join(cls, parts: Sequence[Detections]) -> Detections:
        columns = zip(*(part._columns() for part in parts), strict=True)
        every_overpass = all(part.every_overpass for part in parts)
        return cls(*map(np.concatenate, columns), every_overpass).in_order()  # type: ignore[call-arg, arg-type]

    @classmethod
    def of_rows(cls, rows: pd.DataFrame) -> Detections:
        """The rows of a pandas table with `COLUMNS`, which lie on no grid yet."""
        time, nowhere = hours_of(rows["time"].to_numpy()), np.full(len(rows), np.nan)
        number, names = pd.factorize(rows["satellite"])
        codes = SATELLITES.get_indexer(names).clip(0).astype("int8")[number]
        kind = np.broadcast_to(rows.get("type", UNTYPED), len(rows)).astype("int8")
        facts = rows["lon"].to_numpy(), rows["lat"].to_numpy(), rows["frp"].to_numpy("float32")
        return cls(time, np.ones(len(rows), bool), nowhere, nowhere, *facts, codes, kind)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, *, every_overpass: bool = True) -> Detections:
        columns = {f.name: frame[f.name].to_numpy() for f in fields(cls) if f.name in frame}
        return cls(**columns, every_overpass=every_overpass)

    def as_frame(self) -> pd.DataFrame:
        return pd.DataFrame({k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)})

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: Any) -> Detections:
        return Detections(*(column[chosen] for column in self._columns()), self.every_overpass)  # type: ignore[call-arg]

    @property
    def day(self) -> np.ndarray:
        """Since 1970."""
        return (self.time // 24).astype(int)

    @property
    def row(self) -> np.ndarray:
        return np.floor(self.y).astype(int)

    @property
    def col(self) -> np.ndarray:
        return np.floor(self.x).astype(int)

    def in_order(self) -> Detections:
        return self[np.argsort(self.time, kind="stable")]

    def within(self, box: Box) -> Detections:
        return self[np.flatnonzero(box.holds(self.y, self.x))]

    def until(self, issued: float) -> Detections:
        """Those that are known at an issue time."""
        return self[: np.count_nonzero(is_known(self.time, issued))]

    def since(self, time: float) -> Detections:
        return self[self.time.searchsorted(time) :]

    def on(self, days: range) -> Detections:
        return self[slice(*self.time.searchsorted([24 * days.start, 24 * days.stop]))]

    def moved(self, y: np.ndarray, x: np.ndarray) -> Detections:
        """To other places in a window. Their longitudes, and so their clocks, stay."""
        return replace(self, y=y, x=x)

    def _columns(self) -> list[np.ndarray]:
        return [column for column in vars(self).values() if isinstance(column, np.ndarray)]
