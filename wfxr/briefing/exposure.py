"""What lies in reach: each asset's distance to the front, and its probability of being reached."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from dask.delayed import Delayed

from wfxr.cube.blocks import mapped
from wfxr.cube.environment.shapes import LONGEST_EDGE, touched
from wfxr.cube.pixels import Pixels, listed
from wfxr.cube.results import (
    NEARLY_SURE,
    SINCE_FIRE,
    UNKNOWN,
    column_of,
    hours_ahead,
    single_outlook,
)
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import grouped
from wfxr.fires.expected import DRAWN, PIXELS_AT_ONCE
from wfxr.fires.ids import NO_FIRE, spelled
from wfxr.fires.members import have_burned
from wfxr.fires.spread import Spread
from wfxr.fires.tracked import ACTIVE_HOURS

ASSESSED, PARTLY, NOT_ASSESSED = "assessed", "partly assessed", "not assessed"
REACHED, ON_HEAT = "reached", "static heat source"
STATUSES = REACHED, UNKNOWN, ASSESSED, PARTLY, ON_HEAT, NOT_ASSESSED  # of two, the first holds
IN_REACH, LIKELY = 0.05, 0.1  # probabilities, from which a place is listed; is warned of
HEAT_PIXELS = 3  # round static heat, within which an asset is said to lie on it
MEMBERS = 256
LARGE_PIXELS = 10**6  # from which a polygon's area stands for the pixels that it touches
TOO_FAR_PIXELS = 2000  # off the grid, beyond which its projection is not trusted


def exposure(outlook: xr.Dataset, assets: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """See `outlook.fire.exposure`."""
    spread = Spread.of(outlook := single_outlook(outlook))
    placed = Assets.on(spread.grid, assets)
    static = listed(outlook, "static_source", partial(np.less, 0))
    front = listed(outlook, SINCE_FIRE, partial(np.greater_equal, ACTIVE_HOURS)).without(static)
    tasks = placed.touching(spread), list(mapped(_burned_or_on, spread.shown, front).values())
    parts, blocks = dask.compute(*tasks, optimize_graph=False)
    owned = Pixels.join(blocks)
    front = front.assign(fire=np.append(owned.fire, NO_FIRE)[front.find_in(owned)])
    findings = placed.findings(parts, outlook, front, owned[owned.values[0] == 1], static)
    return beside(assets, findings)


class Touched(NamedTuple):
    """The pixels of an outlook that assets touch, and the number of the asset at each."""

    pixels: Pixels
    asset: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Touched]) -> Touched:
        return cls(Pixels.join(p.pixels for p in parts), np.concatenate([p.asset for p in parts]))


Parts = Sequence[Touched]  # one for each block


@dataclass(frozen=True, eq=False)
class Assets:
    """Assets on an outlook's grid."""

    grid: Grid
    shapes: np.ndarray  # in pixels from the grid's corner; None if far off it

    @classmethod
    def on(cls, grid: Grid, assets: gpd.GeoDataFrame) -> Assets:
        geometry = assets.geometry
        if assets.crs.is_geographic:
            geometry = geometry.segmentize(LONGEST_EDGE)
        shapes = grid.to_pixels(geometry.to_crs(grid.require_crs()).to_numpy())
        near = Box(0, 0, *grid.shape).pad(TOO_FAR_PIXELS)
        shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
        shapes[~shapely.intersects(_rectangle(near), shapes)] = None
        return cls(grid, shapes)

    def touching(self, spread: Spread) -> list[Delayed]:
        """The `Touched` pixels of each block."""
        return list(mapped(_touched, spread.shown, dask.delayed(self, traverse=False)).values())

    def findings(
        self, parts: Parts, outlook: xr.Dataset, front: Pixels, burned: Pixels, static: Pixels
    ) -> pd.DataFrame:
        """A row for each asset. It is given the pixels of recent wildfire and of burned ground,
        with their fires' ids, and those of static heat.
        """
        (pixels, asset), hours = Touched.join(parts), hours_ahead(outlook)
        reached, burns = np.full((2, len(self.shapes), len(hours)), np.nan)
        threat = np.full(len(self.shapes), NO_FIRE)
        for number, at in grouped(asset):
            own = pixels[at]
            reached[number] = _reached(own)
            burns[number] = own.values.sum(axis=1) / self._size(number)
            threat[number] = own.fire[own.values.sum(axis=0).argmax()]

        def anywhere(holds: np.ndarray) -> np.ndarray:
            return np.bincount(asset, holds, len(self.shapes)) > 0

        on_grid = shapely.covers(_rectangle(Box(0, 0, *self.grid.shape)), self.shapes)
        is_assessed, near_heat = np.isfinite(reached[:, -1]), np.zeros(len(self.shapes), bool)
        near_heat[self._tree(static, HEAT_PIXELS).query(self.shapes, "intersects")[0]] = True
        statuses = {
            REACHED: anywhere(pixels.values[0] == 1),
            UNKNOWN: anywhere(_is_unknown(outlook, pixels)) & (reached[:, -1] < LIKELY),
            ASSESSED: is_assessed & on_grid,
            PARTLY: is_assessed,
            ON_HEAT: near_heat,
        }
        names = [column_of(what, h) for what in ("probability", "share") for h in hours]
        values = np.hstack([reached, burns])  # exactly zero lies beyond the model's range
        table = pd.DataFrame(np.where(values > 0, values, np.nan), columns=names)
        status = np.select(list(statuses.values()), list(statuses), NOT_ASSESSED)
        distances = [self._nearest(at, _edge_of(n, front, burned)) for n, at in grouped(threat)]
        return table.assign(status=status, fire=spelled(threat)).join(pd.concat(distances))

    def _size(self, number: int) -> int:
        """The pixels that an asset touches, on the grid or off it."""
        if isinstance(self.shapes[number], shapely.Point):
            return 1
        if (area := self.shapes[number].area) > LARGE_PIXELS:
            return round(area)
        reach = Box(0, 0, *self.grid.shape).pad(TOO_FAR_PIXELS)
        return np.unique(touched(self.shapes[[number]], reach), axis=1).shape[1]

    def _tree(self, pixels: Pixels, rim: int = 0) -> shapely.STRtree:
        row, col = pixels.index(self.grid.box)
        return shapely.STRtree(shapely.box(col - rim, row - rim, col + 1 + rim, row + 1 + rim))

    def _nearest(self, numbers: np.ndarray, front: Pixels) -> pd.DataFrame:
        """How far some of the assets lie from a front, and where that is nearest."""
        tree = self._tree(front)
        found, distance = tree.query_nearest(self.shapes[numbers], None, True, False, False)
        lon, lat = np.round(self.grid.lonlat(*front[found[1]].index(self.grid.box)), 4)
        columns = {"distance_km": distance * self.grid.pixel_km, "front_latitude": lat}
        return pd.DataFrame(columns | {"front_longitude": lon}, numbers[found[0]])


def threats(parts: Parts, hours: Sequence[int]) -> pd.DataFrame:
    """For each `asset` and each `fire` that may reach it, the probabilities of that."""
    pixels, asset = Touched.join(parts)
    likely = np.flatnonzero(pixels.values[-1] >= DRAWN)
    pairs = pd.Series(likely).groupby([asset[likely], pixels.fire[likely]]).agg(list)
    columns = [column_of("probability", h) for h in hours]
    table = pd.DataFrame([_reached(pixels[own]) for own in pairs], columns=columns, dtype=float)
    asset, fire = map(pairs.index.get_level_values, (0, 1))
    return table.assign(asset=asset, fire=spelled(fire))


def combined(findings: list[pd.DataFrame]) -> pd.DataFrame:
    """The findings of several regions: the highest probability in any, and the fire that gives it.
    An asset that no fire threatens has the nearest front of all.
    """
    every = pd.concat(findings)
    keys = [every.filter(regex="^probability_").columns[-1], "distance_km"]
    every = every.sort_values(keys, ascending=[False, True])
    table = every[~every.index.duplicated()].sort_index()
    table.update(every.filter(regex="^(probability|share)_").groupby(level=0).max())
    statuses = every["status"].astype(pd.CategoricalDtype(STATUSES, ordered=True))
    return table.assign(status=statuses.groupby(level=0).min().astype(str))


def beside(assets: gpd.GeoDataFrame, findings: pd.DataFrame) -> gpd.GeoDataFrame:
    """The assets as they were given, and then the findings. A column of the same name stays."""
    taken = {}
    for name in (name for name in assets if str(name).lower() in findings):
        prefixed = ("asset_" * times + str(name) for times in count(1))
        taken[name] = next(each for each in prefixed if each not in assets)
    return assets.rename(columns=taken).assign(**{k: v.to_numpy() for k, v in findings.items()})


def _burned_or_on(pixels: Pixels, box: Box, front: Pixels) -> Pixels:
    return pixels[(pixels.values[0] == 1) | (pixels.find_in(front.within(box)) >= 0)]


def _edge_of(fire_id: int, front: Pixels, burned: Pixels) -> Pixels:
    """The pixels to which a fire's distance is measured: its front, or its burned ground if it has
    none. For an asset that no fire threatens, they are the fronts of all.
    """
    if fire_id == NO_FIRE:
        return front
    own = front[front.fire == fire_id]
    return own if len(own) else burned[burned.fire == fire_id]


def _touched(pixels: Pixels, box: Box, assets: Assets) -> Touched:
    if not len(pixels := pixels.within(box)):
        return Touched(pixels, np.zeros(0, int))
    scene = assets.grid.box
    box = Box.around(*pixels.index(scene))
    near = np.flatnonzero(shapely.intersects(_rectangle(box), assets.shapes))
    number, row, col = np.unique(touched(assets.shapes[near], box), axis=1)
    at = Pixels.at(row + scene.top, col + scene.left).find_in(pixels)
    return Touched(pixels[at[at >= 0]], near[number[at >= 0]])


def _reached(pixels: Pixels) -> np.ndarray:
    """The share of members in which any of some pixels burns, within what is sure to hold."""
    least = pixels.values.max(axis=1)
    most = np.maximum(least, pixels.values.sum(axis=1).clip(max=NEARLY_SURE))
    if (most - least < DRAWN).all():
        return least
    reached, drawn = np.zeros((MEMBERS, len(least)), bool), pixels[pixels.values[-1] >= DRAWN / 10]
    for start in range(0, len(drawn), PIXELS_AT_ONCE):
        reached |= have_burned(drawn[start : start + PIXELS_AT_ONCE], np.arange(MEMBERS)).any(2)
    return reached.mean(axis=0).clip(least, most)


def _is_unknown(outlook: xr.Dataset, pixels: Pixels) -> np.ndarray:
    if UNKNOWN not in outlook or not len(pixels):
        return np.zeros(len(pixels), bool)
    row, col = (xr.Variable("pixel", at) for at in pixels.index(Grid.of(outlook).box))
    return outlook.variables[UNKNOWN].isel(y=row, x=col).values > 0


def _rectangle(box: Box) -> shapely.Geometry:
    return shapely.box(box.left, box.top, box.right, box.bottom)
