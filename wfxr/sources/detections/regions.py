"""The regions in which a scene that no one grid fits is drawn. No fire is cut in two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from wfxr.cube.clock import hours_of
from wfxr.cube.detections import Detections
from wfxr.cube.environment.geostationary import SCANNED_HOURS, without_parallax
from wfxr.cube.environment.shapes import ASSUMED
from wfxr.cube.space import projection
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.space.projection import Bounds
from wfxr.fires import tracking
from wfxr.fires.evidence import (
    NOBODY,
    SCANNED,
    SET_APART,
    evidence_of,
    origins,
    perimeter_rows,
    track,
)
from wfxr.sources.detections.selection import Selection

WHOLE = ""  # the name of the one region of a scene that is not split
GLOBE = -180, -90, 180, 90
PARALLELS = (-90, -54, -18, 18, 54, 90)
WIDTHS = (90, 45, 45, 45, 90)  # degrees of longitude, for each band between them
# The same every day, so that a region keeps its CRS. Each is named by its south-west corner.
REGIONS: dict[str, Bounds] = {
    f"{abs(south)}{'NS'[south < 0]}_{abs(west)}{'EW'[west < 0]}": (west, south, west + width, north)
    for south, north, width in zip(PARALLELS, PARALLELS[1:], WIDTHS, strict=False)
    for west in range(-180, 180, width)
}
NAMES = list(REGIONS)
LEFT_OUT = -1  # the region of what lies too far from the box


@dataclass(frozen=True, eq=False)
class Split:
    """A whole scene's fires, each in the region where it began. With a box, only those are kept
    that lie in it or can reach it.
    """

    evidence: pd.DataFrame  # as `track` gives it
    bbox: Bounds | None

    @classmethod
    def of(
        cls,
        found: Selection,
        bbox: Bounds | None,
        scans: pd.DataFrame | None = None,
        perimeters: pd.DataFrame | None = None,
    ) -> Split:
        """Track all evidence. Scans and perimeters far from all of the files do not count."""
        now, mapped, scanned = hours_of(found.as_of), [], Detections.of_rows(found.rows[:0])
        area = area_of(found)
        if scans is not None:
            scanned = Detections.of_rows(scans).since(now - SCANNED_HOURS)
            scanned = scanned[shapely.intersects_xy(area, scanned.lon, scanned.lat)]
        if perimeters is not None:
            is_near = shapely.intersects(area, perimeters["geometry"].to_numpy())
            mapped = _perimeter_rows(perimeters[is_near | (perimeters["state"] == ASSUMED)], now)
        evidence = evidence_of(Detections.of_rows(found.rows), mapped, scanned, now)
        last_look = max((hours_of(file.end) for file in found.files), default=now)
        return cls(track(evidence, now, last_look), bbox)

    @cached_property
    def region(self) -> np.ndarray:
        """The place in `NAMES` of each row of the evidence."""
        fire, place, origin = (
            self.evidence["fire"].to_numpy(),
            self._by_place,
            origins(self.evidence),
        )
        began = _region_at(origin["lon"].to_numpy(), origin["lat"].to_numpy())
        began[pd.Series(place).groupby(fire).max() == LEFT_OUT] = LEFT_OUT
        return np.where(fire == NOBODY, place, began[origin.index.get_indexer(fire)])

    @property
    def names(self) -> list[str]:
        """The regions that have fire, the busiest first."""
        has_fire = (self.region != LEFT_OUT) & (self.evidence["fire"] != NOBODY)
        return [NAMES[number] for number in pd.Series(self.region[has_fire]).value_counts().index]

    def rows_in(self, name: str) -> pd.DataFrame:
        """A region's evidence, with its fires numbered from 0. Rows that were set apart go to
        every region, as they clear no ground on any map that shows them.
        """
        is_apart = self.evidence["source"] == SET_APART
        rows = self.evidence[(self.region == NAMES.index(name)) | is_apart]
        numbers = np.unique(np.append(NOBODY, rows["fire"]), return_inverse=True)[1]
        return rows.assign(fire=numbers[1:] - 1).reset_index(drop=True)

    def region_of(self, rows: pd.DataFrame, hours: np.ndarray) -> np.ndarray:
        """The region of any rows: that of the fire which they lie on, or else of their place."""
        regions = self._placed(rows)
        moved = np.flatnonzero(self.region != self._by_place)
        asked = np.flatnonzero(np.isin(_degree(rows), _degree(self.evidence.take(moved))))
        tree = KDTree(_events(self.evidence.take(moved), self.evidence["time"].to_numpy()[moved]))
        km, nearest = tree.query(_events(rows.take(asked), hours[asked]))
        is_near = km <= tracking.FIRE_KM
        regions[asked[is_near]] = self.region[moved[nearest[is_near]]]
        return regions

    def parts_of(self, found: Selection, names: Sequence[str]) -> list[Selection]:
        """The files' rows that each of some regions draws."""
        hours = hours_of(found.seen["day"].to_numpy()) + found.seen["hour"].to_numpy()
        regions = np.full(found.seen.index.max() + 1, LEFT_OUT)
        regions[found.seen.index] = self.region_of(found.seen, hours)
        return [found.part(regions == NAMES.index(name)) for name in names]

    @cached_property
    def _by_place(self) -> np.ndarray:
        return self._placed(self.evidence)

    def _placed(self, rows: pd.DataFrame) -> np.ndarray:
        lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
        is_kept = projection.inside(projection.with_surroundings(self.bbox or GLOBE), lon, lat)
        return np.where(is_kept, _region_at(lon, lat), LEFT_OUT)


def area_of(found: Selection) -> shapely.Geometry:
    """The ground within a degree of the files."""
    return shapely.union_all([file.area for file in found.files]).buffer(1)


def on_lattice(rows: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """The rows of a region's evidence that lie on its grid, with their `y` and `x`."""
    lon, lat = rows["lon"].to_numpy(copy=True), rows["lat"].to_numpy(copy=True)
    is_scan = rows["source"].to_numpy() >= SCANNED  # VIIRS's rows that were set apart do not move
    lon[is_scan], lat[is_scan] = without_parallax(Detections.of_frame(rows[is_scan]))
    y, x = grid.to_lattice(*transformer(LONLAT, grid.require_crs()).transform(lon, lat))
    return rows.assign(y=y, x=x)[grid.box.holds(y, x)]


def crs_of(name: str) -> str:
    return projection.fitting_crs(REGIONS[name])


def _perimeter_rows(perimeters: pd.DataFrame, now: float) -> list[pd.DataFrame]:
    """The perimeters' pixels, each on the grid of the region in which it lies."""
    rows, points = [], shapely.point_on_surface(perimeters["geometry"].to_numpy())
    for number, own in perimeters.groupby(_region_at(*shapely.get_coordinates(points).T)):
        crs, corners = crs_of(NAMES[number]), shapely.get_coordinates(own["geometry"].to_numpy())
        grid = Grid.covering(crs, *transformer(LONLAT, crs).transform(*corners.T), margin=2)
        rows.append(perimeter_rows(own, grid, now))
    return rows


def _events(rows: pd.DataFrame, hours: np.ndarray) -> np.ndarray:
    """Places in space and time, where a day counts as a kilometre."""
    places = tracking.positions(rows["lon"], rows["lat"])
    return np.column_stack([places, np.nan_to_num(hours) / 24])


def _degree(rows: pd.DataFrame) -> np.ndarray:
    """A number for the square degree that each row lies in."""
    return np.floor(rows["lon"]).to_numpy(int) * 1000 + np.floor(rows["lat"]).to_numpy(int)


def _region_at(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The place in `NAMES` of the region that holds each place."""
    band, counts = np.searchsorted(PARALLELS[1:-1], lat), 360 // np.array(WIDTHS)
    across = (lon + 180) % 360 // np.take(WIDTHS, band)
    return (counts.cumsum() - counts)[band] + across.astype(int)
