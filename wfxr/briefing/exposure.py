"""What lies in reach: each asset's distance to the front, and its probability of being reached."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import ndimage

from wfxr.cube.environment.shapes import LONGEST_EDGE, touched
from wfxr.cube.results import (
    FIRE_ID,
    NEARLY_SURE,
    OUTLOOK,
    SINCE_FIRE,
    column_of,
    hours_ahead,
    single_outlook,
)
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import grouped, is_uniform
from wfxr.fires.members import have_burned
from wfxr.fires.names import NO_FIRE, spelled
from wfxr.fires.prospects import LISTED
from wfxr.fires.tracked import ACTIVE
from wfxr.scan import Collected, Maps, scan

ASSESSED, PARTLY, NOT_ASSESSED = "assessed", "partly assessed", "not assessed"
REACHED = "reached"
ON_HEAT = "static heat source"
HEAT_REACH = 3  # pixels round static heat, within which an asset is said to lie on it
MEMBERS = 256
LARGE_PIXELS = 10**6  # from which a polygon's area stands for the pixels that it touches
TOO_FAR = 2000  # pixels off the grid, beyond which its projection is not trusted


def exposure(outlook: xr.Dataset, assets: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """See `outlook.fire.exposure`."""
    outlook = single_outlook(outlook)
    assessment = Assessment.of(outlook, assets)
    names = outlook.data_vars.keys() & {OUTLOOK.variable, FIRE_ID, SINCE_FIRE, "static_source"}
    scan({str(name): outlook.variables[name] for name in names}, assessment.products)
    return beside(assets, assessment.findings())


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of some assets, made as an outlook's blocks are computed."""

    grid: Grid
    hours: list[int]
    shapes: np.ndarray  # in pixels from the grid's corner; None if far off it
    pixels: Collected
    front: Collected

    @classmethod
    def of(cls, outlook: xr.Dataset, assets: gpd.GeoDataFrame) -> Assessment:
        grid, geometry = Grid.of(outlook), assets.geometry
        if assets.crs.is_geographic:
            geometry = geometry.segmentize(LONGEST_EDGE)
        shapes = grid.to_pixels(geometry.to_crs(grid.require_crs()).to_numpy())
        reach = shapely.box(-TOO_FAR, -TOO_FAR, grid.width + TOO_FAR, grid.height + TOO_FAR)
        shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
        shapes[~shapely.intersects(reach, shapes)] = None
        pixels = Collected(partial(_pixels, shapes, shapely.bounds(shapes)))
        return cls(grid, hours_ahead(outlook), shapes, pixels, Collected(_front))

    @property
    def products(self) -> list[Collected]:
        return [self.pixels, self.front]

    def findings(self, front: np.ndarray | None = None) -> pd.DataFrame:
        """A row for each asset. A probability of exactly zero lies beyond the model's range.

        `front` holds the rows and columns of recent wildfire, if more are known than the outlook's.
        """
        asset, row, col, fire, on_heat, probability = self._touched
        reached, burns = np.full((2, len(self.shapes), len(self.hours)), np.nan)
        threat = np.full(len(self.shapes), NO_FIRE)
        in_range = np.flatnonzero(probability[:, -1] > 0)
        for number, own in grouped(asset[in_range]):
            own = in_range[own]
            reached[number] = self._reached(probability[own], fire[own], row[own], col[own])
            burns[number] = probability[own].sum(axis=0) / self._size(number)
            threat[number] = fire[own][probability[own].sum(axis=1).argmax()]

        on_grid = shapely.covers(shapely.box(0, 0, self.grid.width, self.grid.height), self.shapes)
        is_assessed, is_hot = (
            np.isfinite(reached[:, -1]),
            np.bincount(asset, on_heat, len(reached)) > 0,
        )
        is_reached = np.bincount(asset, probability[:, 0] == 1, len(reached)) > 0
        status = np.select(
            [is_reached, is_assessed & on_grid, is_assessed, is_hot],
            [REACHED, ASSESSED, PARTLY, ON_HEAT],
            NOT_ASSESSED,
        )
        names = [
            column_of(what, hours) for what in ("probability", "share") for hours in self.hours
        ]
        values = np.hstack([reached, burns])
        table = pd.DataFrame(np.where(values > 0, values, np.nan), columns=names).assign(
            status=status, fire=spelled(threat)
        )
        front = np.concatenate(self.front.in_order(), axis=1) if front is None else front
        return table.join(self._nearest(*front))

    def threats(self) -> pd.DataFrame:
        """For each `asset` and each `fire` that may reach it, the probabilities of that."""
        asset, row, col, fire, _, probability = self._touched
        listed = np.flatnonzero(probability[:, -1] >= LISTED)
        pairs = pd.Series(listed).groupby([asset[listed], fire[listed]]).agg(list)
        reached = [self._reached(probability[own], fire[own], row[own], col[own]) for own in pairs]
        table = pd.DataFrame(
            reached, columns=[column_of("probability", h) for h in self.hours], dtype=float
        )
        return table.assign(
            asset=pairs.index.get_level_values(0), fire=spelled(pairs.index.get_level_values(1))
        )

    @cached_property
    def _touched(self) -> list[np.ndarray]:
        return [np.concatenate(part) for part in zip(*self.pixels.in_order(), strict=True)]

    def _reached(
        self, probability: np.ndarray, fire: np.ndarray, row: np.ndarray, col: np.ndarray
    ) -> np.ndarray:
        """The share of members in which any of some pixels burns, within what is sure to hold."""
        least, most = probability.max(axis=0), probability.sum(axis=0).clip(max=NEARLY_SURE)
        most = np.maximum(least, most)
        if (most - least < LISTED).all():
            return least
        box, reached = self.grid.box, np.zeros((MEMBERS, len(self.hours)), bool)
        listed = np.flatnonzero(probability[:, -1] >= LISTED / 10)
        for some in np.array_split(listed, len(listed) // 4096 + 1):
            place = fire[some], row[some] + box.top, col[some] + box.left
            reached |= have_burned(probability[some].T, *place, np.arange(MEMBERS)).any(axis=2)
        return reached.mean(axis=0).clip(least, most)

    def _size(self, number: int) -> int:
        """The pixels that an asset touches, on the grid or off it."""
        if isinstance(self.shapes[number], shapely.Point):
            return 1
        if (area := self.shapes[number].area) > LARGE_PIXELS:
            return round(area)
        reach = Box(0, 0, *self.grid.shape).pad(TOO_FAR)
        return np.unique(touched(self.shapes[[number]], reach), axis=1).shape[1]

    def _nearest(self, row: np.ndarray, col: np.ndarray) -> pd.DataFrame:
        tree = shapely.STRtree(shapely.box(col, row, col + 1, row + 1))
        (asset, pixel), distance = tree.query_nearest(self.shapes, None, True, all_matches=False)
        lon, lat = self.grid.lonlat(row[pixel], col[pixel])
        found = {
            "distance_km": distance * self.grid.pixel_km,
            "front_latitude": np.round(lat, 4),
            "front_longitude": np.round(lon, 4),
        }
        return pd.DataFrame(found, asset)


def combined(findings: list[pd.DataFrame]) -> pd.DataFrame:
    """Of several regions: the highest probability in any, and the nearest front."""
    every = pd.concat(findings).sort_values("distance_km", kind="stable")
    table = every[~every.index.duplicated()].sort_index()
    table.update(every.filter(regex="^(probability|share)_").groupby(level=0).max())
    statuses = every["status"].astype(
        pd.CategoricalDtype([REACHED, ASSESSED, PARTLY, ON_HEAT, NOT_ASSESSED], True)
    )
    return table.assign(status=statuses.groupby(level=0).min().astype(str))


def beside(assets: gpd.GeoDataFrame, findings: pd.DataFrame) -> gpd.GeoDataFrame:
    """The assets as they were given, and then the findings. A column of the same name stays."""
    taken = {}
    for name in (name for name in assets if str(name).lower() in findings):
        prefixed = ("asset_" * times + str(name) for times in count(1))
        taken[name] = next(each for each in prefixed if each not in assets)
    return assets.rename(columns=taken).assign(**{k: v.to_numpy() for k, v in findings.items()})


def _pixels(shapes: np.ndarray, bounds: np.ndarray, maps: Maps, box: Box) -> tuple[np.ndarray, ...]:
    """Of each pixel of a block that an asset touches: that asset, the row, column and fire, whether
    it lies on static heat, and the probabilities.
    """
    probability, static = (
        maps[OUTLOOK.variable],
        maps.get("static_source", np.zeros((1, 1), "uint8")),
    )
    is_hot = not is_uniform(static) or static.flat[0] > 0
    left, top, right, bottom = bounds.T
    near = (left < box.right) & (right >= box.left) & (top < box.bottom) & (bottom >= box.top)
    near = np.flatnonzero(near & (is_hot or not is_uniform(probability) or probability.flat[0] > 0))
    number, row, col = pd.DataFrame(touched(shapes[near], box).T).drop_duplicates().to_numpy().T
    at = row - box.top, col - box.left
    on_heat = np.zeros(len(number), bool)
    if is_hot and len(number):
        on_heat = ndimage.maximum_filter(static > 0, 2 * HEAT_REACH + 1)[at]
    fire = maps[FIRE_ID][at] if FIRE_ID in maps else np.full(len(number), NO_FIRE)
    return near[number], row, col, fire, on_heat, probability[:, *at].T


def _front(maps: Maps, box: Box) -> np.ndarray:
    """The rows and columns of recent wildfire. An archive does not keep them."""
    since = maps.get(SINCE_FIRE, np.full((1, 1), np.nan))
    if is_uniform(since) and np.isnan(since.flat[0]):
        return np.zeros((2, 0), int)
    at = np.nonzero(since <= ACTIVE)
    wild = ~(maps["static_source"][at] > 0) if "static_source" in maps else slice(None)
    return np.array(at)[:, wild] + [[box.top], [box.left]]
