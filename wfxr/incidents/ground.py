"""The ground that each fire had reached by an issue time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from wfxr.cube.clock import HOUR
from wfxr.cube.space.grid import Grid
from wfxr.incidents.tracking import follow

DAY = 24 * HOUR
ACTIVE = 48 * HOUR  # since a detection, for which it is part of a front
REMEMBERED = 10 * DAY  # since a detection, for which new fire can be put down to it
AGEING = 4  # pixels further off that a detection counts as being, for each day of its age
STATIC_AGE = 3  # days that are added for static heat, which is always fresh but never spreads


@dataclass(frozen=True, eq=False)
class Ground:
    """Rows and columns count from the CRS's origin."""

    grid: Grid
    issued: pd.Timestamp
    pixels: pd.DataFrame  # fire, row, col, lon, lat, and the first and last detection; oldest first

    @classmethod
    def of(cls, sightings: pd.DataFrame, grid: Grid, issued: pd.Timestamp) -> Ground:
        """Fires are numbered from the oldest."""
        known = sightings[sightings["time"] <= issued]
        pixels = with_fires(known).groupby(["fire", "row", "col"], sort=False)
        table = pixels[["lon", "lat", "static", "open_until"]].first()
        table["first"], table["last"] = pixels["time"].min(), pixels["time"].max()
        return cls(grid, issued, table.reset_index())

    @cached_property
    def fires(self) -> pd.DataFrame:
        """By number: `id`, `static`, `status`, the first and last detection, and the middle."""
        by_fire = self.pixels.groupby("fire")
        origin, last = by_fire.first(), by_fire["last"].max()
        going = [self.issued - last <= ACTIVE, self.issued.normalize() <= origin["open_until"]]
        names = zip(
            origin["first"].dt.strftime("%Y%m%d"), origin["lat"], origin["lon"], strict=True
        )
        table = {
            "id": [_name(*parts) for parts in names],
            "static": origin["static"],
            "status": np.select(going, ["active", "quiet"], "out"),
            "first_detection": origin["first"],
            "last_detection": last,
        }
        return pd.DataFrame(table).join(by_fire[["row", "col"]].mean())

    @cached_property
    def scar(self) -> pd.DataFrame:
        """The pixels in which a detection would be no growth: those of fires that are not out."""
        return self.pixels[(self.fires["status"] != "out").to_numpy()[self.pixels["fire"]]]

    @property
    def front(self) -> pd.DataFrame:
        """The pixels of wildfire that are active."""
        return self.pixels[~self.pixels["static"] & (self.pixels["last"] >= self.issued - ACTIVE)]

    @cached_property
    def pixel_km2(self) -> np.ndarray:
        """At each fire."""
        return self.grid.pixel_km2(*self.middles)

    @property
    def pixel_km(self) -> float:
        return self.grid.pixel_km

    @property
    def middles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each fire's row and column on the grid."""
        box = self.grid.box
        return self.fires["row"].to_numpy() - box.top, self.fires["col"].to_numpy() - box.left

    def sources_of(self, rows: ArrayLike, cols: ArrayLike) -> pd.DataFrame:
        """For each place, the `fire` that would have reached it, and how far `down` and `right` it
        would have come. A running front takes precedence over an old speck that is nearer.
        """
        recent = self.pixels[self.pixels["last"] >= self.issued - REMEMBERED]
        places = np.column_stack([rows, cols, np.zeros(np.size(rows))])
        if recent.empty:
            return pd.DataFrame({"fire": -1, "down": np.inf, "right": 0.0}, range(len(places)))
        age = AGEING * ((self.issued - recent["last"]) / DAY + STATIC_AGE * recent["static"])
        tree = KDTree(np.column_stack([recent["row"], recent["col"], age]), balanced_tree=False)
        _, nearest = tree.query(places, eps=0.1)
        down, right, _ = (places - tree.data[nearest]).T
        return pd.DataFrame(
            {"fire": recent["fire"].to_numpy()[nearest], "down": down, "right": right}
        )

    def total(self, fire: ArrayLike, values: ArrayLike | None = None) -> np.ndarray:
        """The sum of the values, or the count, for each fire. Those of -1 belong to none."""
        return np.bincount(np.add(fire, 1).astype(int), values, len(self.fires) + 1)[1:]

    def heading(self, moves: pd.DataFrame, weights: ArrayLike = 1) -> np.ndarray:
        """For each fire, the bearing of its moves from true north; NaN if they go all ways."""
        down, right, length = (
            self.total(moves["fire"], part * weights)
            for part in (moves["down"], moves["right"], np.hypot(moves["down"], moves["right"]))
        )
        bearing = np.degrees(np.arctan2(right, -down)) - self.grid.orientation(*self.middles)[1]
        return np.where(np.hypot(down, right) > length / 4, np.round(bearing) % 360, np.nan)


def with_fires(sightings: pd.DataFrame) -> pd.DataFrame:
    """Number the fires in the order of the rows. Static heat never joins a wildfire."""
    fire, until = np.zeros(len(sightings), int), np.zeros(len(sightings), "M8[ns]")
    for is_static, rows in sightings.groupby("static").indices.items():
        numbers, until[rows] = follow(sightings.iloc[rows])
        fire[rows] = 2 * numbers + is_static
    return sightings.assign(fire=pd.factorize(fire)[0], open_until=until)


def _name(day: str, lat: float, lon: float) -> str:
    """When and where it was first detected."""
    return f"{day}_{abs(lat):.3f}{'NS'[lat < 0]}_{abs(lon):.3f}{'EW'[lon < 0]}"
