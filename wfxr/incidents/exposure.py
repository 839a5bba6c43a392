"""What lies in reach: each asset's distance to the front, and its probability of fire."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import ndimage

from wfxr.cube.clock import HOUR
from wfxr.cube.results import OUTLOOK, SINCE_FIRE, hours_ahead, single_outlook
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.incidents.ground import ACTIVE
from wfxr.scan import Collected, Maps, is_uniform, scan

ASSESSED, PARTLY, NOT_ASSESSED = "assessed", "partly assessed", "not assessed"
ON_HEAT = "static heat source"
HEAT_REACH = 3  # pixels round static heat, whose probability is its own
NEAR_FIRE = 10  # km, within which a wildfire may be the cause all the same
LONGEST_EDGE = 0.05  # degrees, so that a straight line bends as it should on the grid
TOO_FAR = 2000  # pixels off the grid, beyond which its projection is not trusted


def exposure(outlook: xr.Dataset, assets: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """See `outlook.fire.exposure`."""
    outlook = single_outlook(outlook)
    assessment = Assessment.of(outlook, assets)
    names = outlook.data_vars.keys() & {OUTLOOK.variable, SINCE_FIRE, "static_source"}
    scan({str(name): outlook.variables[name] for name in names}, assessment.products)
    return beside(assets, assessment.findings())


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of some assets, made as an outlook's blocks are computed."""

    grid: Grid
    hours: list[int]
    shapes: np.ndarray  # in pixels from the grid's corner; None if far off it
    highest: Collected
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
        highest = Collected(partial(_highest, shapes, shapely.bounds(shapes)))
        return cls(grid, hours_ahead(outlook), shapes, highest, Collected(_front))

    @property
    def products(self) -> list[Collected]:
        return [self.highest, self.front]

    def findings(self, front: np.ndarray | None = None) -> pd.DataFrame:
        """A row for each asset. A probability of exactly zero lies beyond the model's range.

        `front` holds the rows and columns of recent wildfire, if more are known than the outlook's.
        """
        asset, values = (
            np.concatenate(part) for part in zip(*self.highest.in_order(), strict=True)
        )
        both = np.zeros((len(self.shapes), 2 * len(self.hours)))
        np.maximum.at(both, asset, values)
        anywhere, off_heat = np.hsplit(np.where(both == 0, np.nan, both), 2)
        front = np.concatenate(self.front.in_order(), axis=1) if front is None else front
        nearest = self._nearest(*front).reindex(range(len(self.shapes)))
        highest = np.where(nearest[["distance_km"]] <= NEAR_FIRE, anywhere, off_heat)
        on_grid = shapely.covers(shapely.box(0, 0, self.grid.width, self.grid.height), self.shapes)
        status = np.select(
            [np.isnan(anywhere[:, -1]), np.isnan(highest[:, -1]), on_grid],
            [NOT_ASSESSED, ON_HEAT, ASSESSED],
            PARTLY,
        )
        table = pd.DataFrame(highest, columns=[f"probability_{hours}h" for hours in self.hours])
        return table.assign(status=status).join(nearest)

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
    table.update(every.filter(like="probability_").groupby(level=0).max())
    statuses = every["status"].astype(
        pd.CategoricalDtype([ASSESSED, PARTLY, ON_HEAT, NOT_ASSESSED], True)
    )
    return table.assign(status=statuses.groupby(level=0).min().astype(str))


def beside(assets: gpd.GeoDataFrame, findings: pd.DataFrame) -> gpd.GeoDataFrame:
    """The assets as they were given, and then the findings. A column of the same name stays."""
    taken = {name: f"asset_{name}" for name in assets if str(name).lower() in findings}
    return assets.rename(columns=taken).assign(**{k: v.to_numpy() for k, v in findings.items()})


def _highest(
    shapes: np.ndarray, bounds: np.ndarray, maps: Maps, box: Box
) -> tuple[np.ndarray, ...]:
    """The assets that touch pixels of this block, and their highest probabilities: anywhere,
    and then away from static heat.
    """
    probability = maps[OUTLOOK.variable]
    left, top, right, bottom = bounds.T
    near = (left < box.right) & (right >= box.left) & (top < box.bottom) & (bottom >= box.top)
    near = np.flatnonzero(near & (not is_uniform(probability) or probability.flat[0] > 0))
    number, row, col = touched(shapes[near], box)
    at = row - box.top, col - box.left
    values, static = probability[:, *at].T, maps.get("static_source", np.zeros(1))
    off_heat = values
    if len(number) and static.any():
        off_heat = values * ~ndimage.maximum_filter(static > 0, 2 * HEAT_REACH + 1)[at][:, None]
    highest = pd.DataFrame(np.hstack([values, off_heat])).groupby(near[number]).max()
    return highest.index.to_numpy(int), highest.to_numpy()


def touched(shapes: np.ndarray, box: Box) -> np.ndarray:
    """Each shape's number, row and column for the pixels of a box that it lies in or crosses."""
    shapes = shapely.clip_by_rect(shapes, box.left - 1, box.top - 1, box.right + 1, box.bottom + 1)
    points, number = shapely.get_coordinates(shapely.segmentize(shapes, 0.1), return_index=True)
    found = [np.array([number, *np.floor(points.T[::-1])], int)]
    for wide in np.flatnonzero(shapely.area(shapes) > 1):  # it may hold whole pixels too
        left, top, right, bottom = np.floor(shapely.bounds(shapes[wide])).astype(int)
        row, col = np.mgrid[top : bottom + 1, left : right + 1]
        inside = shapely.contains_xy(shapes[wide], col + 0.5, row + 0.5)
        found.append(np.array([np.full(inside.sum(), wide), row[inside], col[inside]]))
    pixels = np.concatenate(found, axis=1)
    return pixels[:, box.holds(*pixels[1:])]


def _front(maps: Maps, box: Box) -> np.ndarray:
    """The rows and columns of recent wildfire. An archive does not keep them."""
    since = maps.get(SINCE_FIRE, np.full((1, 1), np.nan))
    if is_uniform(since) and np.isnan(since.flat[0]):
        return np.zeros((2, 0), int)
    at = np.nonzero(since <= ACTIVE / HOUR)
    wild = ~(maps["static_source"][at] > 0) if "static_source" in maps else slice(None)
    return np.array(at)[:, wild] + [[box.top], [box.left]]
