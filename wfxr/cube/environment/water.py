"""Seas and lakes anywhere on Earth, from the shorelines of GSHHG, with no network.

The shorelines are nested rings: land, lakes on it, islands in those. So each one that a path
crosses turns land into water or back, and only the stretches near a tile need be looked at.
"""

from functools import partial
from itertools import product

import numpy as np

from wfxr.cube.environment import gshhg
from wfxr.cube.environment.tiled import TILE_PIXELS, TiledMap
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer

LAND, SHORE, OPEN_WATER = 0, 1, 2  # a shoreline runs through the pixel; it is wholly water
OFFSHORE = 0.01  # degrees
STEP = 0.2  # pixels, in which a shoreline is traced
# The rows and columns of a tile's first pixel; then of its corners, its sides' middles and its own.
LANDMARKS = np.array([(0, 0), *product([-0.5, TILE_PIXELS / 2, TILE_PIXELS - 0.5], repeat=2)]).T


def is_at_sea(lon: float, lat: float) -> bool:
    """Whether a place is, by more than a coastline is ever drawn amiss."""
    around = product([lon - OFFSHORE, lon + OFFSHORE], [lat - OFFSHORE, lat + OFFSHORE])
    return all(_is_water(gshhg.coasts(), *place) for place in [(lon, lat), *around])


def _is_water(shores: gshhg.Lines, lon: float, lat: float) -> bool:
    """By the shorelines that the parallel crosses on its way from the 180th meridian."""
    stretches = shores.near(-180, lat, lon, lat)
    passed = shores.bounds[2, stretches] < lon  # for these, their ends tell
    ends = (shores.points[at[stretches[passed]], 1] > lat for at in (shores.first, shores.last))
    points, stretch = shores.paths(stretches[~passed])
    across = np.flatnonzero(np.diff(points[:, 1] > lat) & (np.diff(stretch) == 0))
    a, b = points[across], points[across + 1]
    crossing = a[:, 0] + (lat - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
    return (np.count_nonzero(np.not_equal(*ends)) + np.count_nonzero(crossing < lon)) % 2 == 0


def _tile(grid: Grid, *, with_lakes: bool) -> np.ndarray | int:
    lon, lat = grid.lonlat(*LANDMARKS)
    if not np.isfinite(lon).all():  # a corner of a wide grid that lies off the globe
        return LAND
    shores = gshhg.lines("gshhs") if with_lakes else gshhg.coasts()
    turn = (lon - lon[0] + 180) % 360 - 180
    west, east = (np.array([turn.min() - 0.01, turn.max() + 0.01]) + lon[0] + 180) % 360 - 180
    starts_wet = _is_water(shores, lon[0], lat[0])
    stretches = shores.near(west, lat.min() - 0.01, east, lat.max() + 0.01)
    if not len(stretches):
        return OPEN_WATER * starts_wet
    points, stretch = shores.paths(stretches)
    pixels = grid.to_lattice(*transformer(LONLAT, grid.require_crs()).transform(*points.T))
    ends = np.subtract(pixels, [[grid.box.top], [grid.box.left]])
    return _filled(*_steps(ends[:, :-1], ends[:, 1:], np.diff(stretch) == 0), starts_wet)


def _steps(a: np.ndarray, b: np.ndarray, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of short steps along the segments from `a` to `b` that are `joined` and come
    near the tile. Each is (y and x, number).
    """
    near = joined & ((np.maximum(a, b) >= 0) & (np.minimum(a, b) <= TILE_PIXELS)).all(axis=0)
    a, b = a.compress(near, axis=1), b.compress(near, axis=1)
    steps = (np.abs(b - a).max(axis=0, initial=0) // STEP).astype(int) + 1
    firsts = steps.cumsum() - steps
    share = (np.arange(1, steps.sum() + 1) - firsts.repeat(steps)) / steps.repeat(steps)
    end = a.repeat(steps, axis=1) * (1 - share) + b.repeat(steps, axis=1) * share
    start = np.roll(end, 1, axis=1)
    start[:, firsts] = a
    return start, end


def _filled(start: np.ndarray, end: np.ndarray, starts_wet: bool) -> np.ndarray:
    """A tile, from the steps of its shorelines, and whether its first pixel is wet."""
    # A path goes down the centres of the first column, and from there along each row.
    flips = np.zeros((TILE_PIXELS, TILE_PIXELS), "uint8")
    flips[0, 0] = starts_wet
    col, y = _crossings(start[::-1], end[::-1])
    down = (col == 0) & (y > 0.5) & (y < TILE_PIXELS - 0.5)
    np.bitwise_xor.at(flips[:, 0], np.ceil(y[down] - 0.5).astype(int), 1)
    flips[:, 0] = np.bitwise_xor.accumulate(flips[:, 0])
    row, x = _crossings(start, end)
    along = (row >= 0) & (row < TILE_PIXELS) & (x > 0.5) & (x < TILE_PIXELS - 0.5)
    np.bitwise_xor.at(flips, (row[along], np.ceil(x[along] - 0.5).astype(int)), 1)
    tile = np.bitwise_xor.accumulate(flips, axis=1) * np.uint8(OPEN_WATER)
    inside = Box(0, 0, *tile.shape).holds(*start)
    tile[*start.compress(inside, axis=1).astype(int)] = SHORE
    return tile


def _crossings(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of steps shorter than a pixel: the line of centres that each crosses, counted along the
    first axis, and where on the second.
    """
    before, after = np.floor(start[0] - 0.5), np.floor(end[0] - 0.5)
    at = np.flatnonzero(before != after)
    (a, u), (b, v) = start.take(at, axis=1), end.take(at, axis=1)
    line = np.maximum(before[at], after[at])
    return line.astype(int), u + (line + 0.5 - a) * (v - u) / (b - a)


# Each has `LAND`, `SHORE` or `OPEN_WATER` for a pixel. With no CRS, all is land.
WATER, SEA = TiledMap(partial(_tile, with_lakes=True)), TiledMap(partial(_tile, with_lakes=False))
water_over = WATER.over
