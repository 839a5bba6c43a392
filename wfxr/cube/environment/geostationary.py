"""Geostationary detections: their rows in a cube's table, and what their scans covered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from pyproj import Geod

from wfxr.cube.clock import hours_of
from wfxr.cube.detections import (
    CLOUDY,
    GEOSTATIONARY,
    SATELLITES,
    UNTYPED,
    Detections,
    as_coords,
    as_frame,
    in_order,
    table_of,
)
from wfxr.cube.schema import MARGIN
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.space.projection import inside
from wfxr.cube.variables import DETECTIONS

SPANS = "scan_span"
SCAN = 5 / 60  # hours from one scan to the next
LATENCY = 0.2  # hours, after which a scan is sure to be out
FRESH_SCANS = 12  # hours, for which a detection says that fire is burning, and can throw it
SCANNED_HOURS = 25  # of scans that an outlook reads
TYPICAL_MW = 50  # for a detection whose power was not measured
MERGED_DEGREES = 0.03  # the cells, of which the network learned from one row a scan
STATIONS = {"G16": -75.2, "G17": -137.2, "G18": -137.0, "G19": -75.2}  # degrees east
HEIGHT = 800  # metres: that of a typical fire, by which GOES's rows lie beside VIIRS's
EARTH_RADIUS, ORBIT_RADIUS = 6371e3, 42164e3  # metres


def last_day_of(cube: xr.Dataset, issued: pd.Timestamp) -> xr.Dataset | None:
    """The cube's table over the hours whose scans a model reads."""
    if (table := table_of(cube)) is None:
        return None
    age = hours_of(issued) - hours_of(table["acq_time"].values)
    return table.isel({DETECTIONS: (age >= 0) & (age <= SCANNED_HOURS)})


def with_scans(
    cube: xr.Dataset, grid: Grid, rows: pd.DataFrame, covered: pd.DataFrame
) -> xr.Dataset:
    """In place of any that it had. `rows` have `time`, `lon`, `lat`, `frp` and `satellite`,
    and may have `type`. `covered` has each span's `start`, `end` and `area` in degrees.
    """
    near = grid.over(grid.box.pad(MARGIN)).lonlat_bounds
    rows = rows[inside(near, rows["lon"].to_numpy(), rows["lat"].to_numpy())]
    table = rows.assign(sensor=GEOSTATIONARY, type=rows.get("type", UNTYPED))
    if (own := table_of(cube)) is not None:
        table = pd.concat([as_frame(own).query("sensor != @GEOSTATIONARY"), table])
    spans = {
        "scan_start": (SPANS, covered["start"].to_numpy("M8[ns]")),
        "scan_end": (SPANS, covered["end"].to_numpy("M8[ns]")),
        "scan_area": (SPANS, shapely.to_wkt(covered["area"].to_numpy(), 3).astype(object)),
    }
    cube = cube.drop_dims([DETECTIONS, SPANS], errors="ignore")
    return cube.assign_coords(as_coords(in_order(table)).coords).assign_coords(spans)


def geostationary_rows(table: xr.Dataset | None, grid: Grid) -> Detections:
    """The geostationary rows of a table that a network is given."""
    return as_trained(placed_scans(table, grid))


def as_trained(rows: Detections) -> Detections:
    """Rows like those that the bundled network learned from: none that is cloudy, and only the
    strongest of each cell and scan.
    """
    rows = rows[rows.type != CLOUDY]
    strongest = np.lexsort([rows.lon, rows.lat, -np.nan_to_num(rows.frp, nan=TYPICAL_MW)])
    return rows[np.sort(strongest[~is_repeat(rows[strongest])])]


def is_repeat(rows: Detections) -> np.ndarray:
    """Whether an earlier row is of the same cell and minute."""
    cells = np.round(np.column_stack([rows.lon, rows.lat]) / MERGED_DEGREES).astype("int64")
    minutes = np.floor(60 * rows.time + 1e-3).astype("int64")
    return pd.Index((minutes << 32) + cells @ [2**16, 1]).duplicated()


def placed_scans(table: xr.Dataset | None, grid: Grid) -> Detections:
    """A table's geostationary rows, each placed on the ground that it shows."""
    if not len(rows := Detections.of(table, grid, GEOSTATIONARY)):
        return rows
    to_grid = transformer(LONLAT, grid.crs).transform
    return rows.moved(*grid.to_lattice(*to_grid(*without_parallax(rows))))


def without_parallax(rows: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Each row's longitude and latitude, moved towards its satellite, to which a fire on high
    ground looks further off.
    """
    station = SATELLITES.map(STATIONS).to_numpy(float)[rows.satellite]
    station, earth = np.where(np.isnan(station), rows.lon, station), Geod(ellps="WGS84")
    bearing, _, metres = earth.inv(rows.lon, rows.lat, station, np.zeros(len(rows)))
    arc = metres / EARTH_RADIUS
    slant = np.sin(arc) / np.maximum(np.cos(arc) - EARTH_RADIUS / ORBIT_RADIUS, 0.15)
    lon, lat, _ = earth.fwd(rows.lon, rows.lat, bearing, HEIGHT * slant * (station != rows.lon))
    return lon, lat


@dataclass(frozen=True, eq=False)
class ScanCoverage:
    """When each area was scanned. Any other time or place is unknown, and not free of fire."""

    areas: np.ndarray  # distinct shapes, in degrees
    area: np.ndarray  # for each span, its place in `areas`
    start: np.ndarray  # hours since 1970
    end: np.ndarray

    @classmethod
    def of(cls, cube: xr.Dataset) -> ScanCoverage | None:
        if "scan_area" not in cube.variables:
            return None
        area, texts = pd.factorize(cube["scan_area"].values)
        start, end = (hours_of(cube[name].values) for name in ("scan_start", "scan_end"))
        return cls(shapely.from_wkt(np.asarray(texts, object)), area, start, end)

    def last_scan(self, area: shapely.Geometry, now: float) -> float:
        """Until when any of an area in degrees had been scanned by an issue time; or -inf."""
        own = shapely.intersects(self.areas, area)[self.area] & (self.start <= now)
        return min(self.end[own].max(initial=-np.inf), now)

    def scanned(self, times: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Whether a scan covered each place at each time, as (time, *places)."""
        out = np.zeros((len(times), *lon.shape), bool)
        recent = (self.start <= times.max()) & (self.end > times.min())
        for number in np.unique(self.area[recent]):
            own = recent & (self.area == number)
            during = (self.start[own, None] <= times) & (times < self.end[own, None])
            out[during.any(axis=0)] |= shapely.intersects_xy(self.areas[number], lon, lat)
        return out
