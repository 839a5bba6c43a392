"""Seas and lakes anywhere on Earth, from the shorelines of GSHHG, with no network.

The shorelines are nested rings: land, lakes on it, islands in those. So each one that a path
crosses turns land into water or back, and only the stretches near a tile need be looked at.
"""

from functools import lru_cache

import numpy as np

from wfxr.cube.environment import gshhg
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.sparse import grouped

LAND, SHORE, OPEN_WATER = 0, 1, 2  # a shoreline runs through the pixel; it is wholly water
TILE = 256  # pixels a side
STEP = 0.2  # pixels, in which a shoreline is traced


def water_over(grid: Grid, box: Box) -> np.ndarray:
    """`LAND`, `SHORE` or `OPEN_WATER` for each pixel of a box. With no CRS, all is land."""
    out = np.zeros(box.shape, "uint8")
    for tile in box.snap(TILE).blocks(TILE) if grid.crs else ():
        common = tile & box
        out[common.within(box)] = _tile(grid.over(tile))[common.within(tile)]
    return out


def water_at(grid: Grid, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """The same for scattered pixels, counted from the CRS's origin."""
    if (box := Box.around(row, col)).height * box.width <= 4 * row.size:
        return water_over(grid, box)[row - box.top, col - box.left]
    out, flat_row, flat_col = np.zeros(row.size, "uint8"), row.ravel(), col.ravel()
    for _, own in grouped(row // TILE * 2**32 + col // TILE):
        tile = Box(int(flat_row[own[0]]), int(flat_col[own[0]]), 1, 1).snap(TILE)
        out[own] = water_over(grid, tile)[flat_row[own] - tile.top, flat_col[own] - tile.left]
    return out.reshape(row.shape)


def _is_water(lon: float, lat: float) -> bool:
    """By the shorelines that the parallel crosses on its way from the 180th meridian."""
    shores = gshhg.lines("gshhs")
    stretches = shores.near(-180, lat, lon, lat)
    passed = shores.bounds[2, stretches] < lon  # for these, their ends tell
    ends = (shores.points[at[stretches[passed]], 1] > lat for at in (shores.first, shores.last))
    a, b = shores.segments(stretches[~passed])
    a, b = (end[(a[:, 1] > lat) != (b[:, 1] > lat)] for end in (a, b))
    crossing = a[:, 0] + (lat - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
    return bool((np.not_equal(*ends).sum() + (crossing < lon).sum()) % 2 == 0)


@lru_cache(maxsize=2048)
def _tile(grid: Grid) -> np.ndarray:
    edge = np.array([-0.5, TILE / 2, TILE - 0.5])
    lon, lat = grid.lonlat(np.append(0, edge.repeat(3)), np.append(0, np.tile(edge, 3)))
    if not np.isfinite(lon).all():  # a corner of a wide grid that lies off the globe
        return np.broadcast_to(np.uint8(LAND), grid.shape)
    shores, turn = gshhg.lines("gshhs"), (lon - lon[0] + 180) % 360 - 180
    west, east = (np.array([turn.min() - 0.01, turn.max() + 0.01]) + lon[0] + 180) % 360 - 180
    starts_wet = _is_water(lon[0], lat[0])
    stretches = shores.near(west, lat.min() - 0.01, east, lat.max() + 0.01)
    if not len(stretches):
        return np.broadcast_to(np.uint8(OPEN_WATER * starts_wet), grid.shape)
    project = transformer(LONLAT, grid.require_crs()).transform
    ends = (np.array(grid.to_lattice(*project(*end.T))) for end in shores.segments(stretches))
    a, b = (end - [[grid.box.top], [grid.box.left]] for end in ends)
    return _filled(a, b, starts_wet)


def _filled(a: np.ndarray, b: np.ndarray, starts_wet: bool) -> np.ndarray:
    """A tile, from its segments' ends as (y and x, segment), and whether its first pixel is wet."""
    near = ((np.maximum(a, b) >= 0) & (np.minimum(a, b) <= TILE)).all(axis=0)
    a, b = a[:, near], b[:, near]
    steps = (np.abs(b - a).max(axis=0, initial=0) // STEP).astype(int) + 1
    segment = np.repeat(np.arange(len(steps)), steps)
    done = np.arange(len(segment)) - np.repeat(steps.cumsum() - steps, steps)
    start, end = (
        a[:, segment] * (1 - share) + b[:, segment] * share
        for share in (done / steps[segment], (done + 1) / steps[segment])
    )
    # A path goes down the centres of the first column, and from there along each row.
    flips = np.zeros((TILE, TILE), "uint8")
    flips[0, 0] = starts_wet
    col, y = _crossings(start[::-1], end[::-1])
    down = (col == 0) & (y > 0.5) & (y < TILE - 0.5)
    np.bitwise_xor.at(flips[:, 0], np.ceil(y[down] - 0.5).astype(int), 1)
    flips[:, 0] = np.bitwise_xor.accumulate(flips[:, 0])
    row, x = _crossings(start, end)
    along = (row >= 0) & (row < TILE) & (x > 0.5) & (x < TILE - 0.5)
    np.bitwise_xor.at(flips, (row[along], np.ceil(x[along] - 0.5).astype(int)), 1)
    tile = np.bitwise_xor.accumulate(flips, axis=1) * np.uint8(OPEN_WATER)
    tile[*start[:, Box(0, 0, TILE, TILE).holds(*start)].astype(int)] = SHORE
    return tile


def _crossings(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of steps shorter than a pixel: the line of centres that each crosses, counted along the
    first axis, and where on the second.
    """
    before, after = np.floor(start[0] - 0.5), np.floor(end[0] - 0.5)
    (a, u), (b, v) = start[:, before != after], end[:, before != after]
    line = np.maximum(before, after)[before != after]
    return line.astype(int), u + (line + 0.5 - a) * (v - u) / (b - a)
