"""Built-up ground from 57°S to 72°N, by the lights of NASA's Black Marble of 2016, with no network.

`lights.tif` is the red of GIBS's `VIIRS_Black_Marble` tiles at zoom 8, in Web Mercator. That is
cut at 160 into a suburb, and at 245 into dense ground.
"""

import threading
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import rasterio

from wfxr.cube.arrays import unthreaded_product
from wfxr.cube.environment import water
from wfxr.cube.environment.imagery import in_tiles
from wfxr.cube.environment.tiled import TILE_PIXELS, TiledMap
from wfxr.cube.space.grid import Grid

CREDIT = "Built-up ground: NASA Black Marble."
DARK, SUBURB, DENSE = 0, 1, 2
DEEPEST = 16  # pixels into a town, past which it is all alike
SIDE = 2**16  # of lights.tif, in its pixels
READER_PIXELS = 2**12  # a side of the square of it that one reader serves
# The rows and columns of a tile and its rim, and those at which places are worked out exactly.
_PIXELS = np.arange(-DEEPEST, TILE_PIXELS + DEEPEST)
_KNOTS = np.linspace(_PIXELS[0], _PIXELS[-1], 7)
_BETWEEN = np.array([np.interp(_PIXELS, _KNOTS, knot) for knot in np.eye(len(_KNOTS))], "float32")
_READING = threading.Lock()


@cache
def _file() -> rasterio.MemoryFile:
    """In memory, since forks would share the position of a real file."""
    return rasterio.MemoryFile(Path(__file__).with_name("lights.tif").read_bytes())


@lru_cache(maxsize=4)
def _reader(square: tuple[int, int]) -> rasterio.DatasetReader:
    """One for each square of the file, since GDAL keeps all that a reader has decoded."""
    return rasterio.open(_file().name)  # the file would keep one that it opened itself


def _lights(top: int, bottom: int, left: int, right: int) -> np.ndarray:
    """A window of the file, which goes on past the 180th meridian."""
    if left < (edge := (right - 1) // SIDE * SIDE):
        return np.hstack([_lights(top, bottom, left, edge), _lights(top, bottom, edge, right)])
    with _READING:
        reader = _reader((top // READER_PIXELS, left // READER_PIXELS))
        return reader.read(1, window=((top, bottom), (left - edge, right - edge)))


@lru_cache(maxsize=64)  # a tile's depths and classes are asked for in turn
def _classes(grid: Grid) -> np.ndarray | None:
    """`DARK`, `SUBURB` or `DENSE` over a tile and its rim; None if it is all dark."""
    lon, lat = grid.lonlat(_KNOTS[:, None], _KNOTS)
    if not np.isfinite(lon).all():  # a corner of a wide grid that lies off the globe
        return None
    x, y = np.multiply(in_tiles(lon, lat), SIDE / 2**8)
    x = x[0, 0] + (x - x[0, 0] + SIDE / 2) % SIDE - SIDE / 2  # on past the 180th meridian
    top, left = int(y.min()), int(np.floor(x.min()))
    lights = _lights(top, int(y.max()) + 2, left, int(np.floor(x.max())) + 2)
    if not lights.any():
        return None
    row, col = (
        unthreaded_product(_BETWEEN.T @ at.astype("float32"), _BETWEEN)
        for at in (y - top, x - left)
    )
    return lights.take(row.astype(int) * lights.shape[1] + col.astype(int))


def _depths(grid: Grid) -> np.ndarray | int:
    """How many pixels each one of a tile lies from dark ground, in steps that take turns at four
    and eight directions. No fire comes from water, so that is no dark ground.
    """
    if (classes := _classes(grid)) is None:
        return 0
    inside, depth = classes != DARK, np.zeros(grid.shape, "uint8")
    is_lit = inside[DEEPEST:-DEEPEST, DEEPEST:-DEEPEST].copy()
    if water.water_over(grid, grid.box).any():
        inside |= water.water_over(grid, grid.box.pad(DEEPEST)) != water.LAND
    for step in range(DEEPEST):
        rim = DEEPEST - step
        if not (own := inside[rim:-rim, rim:-rim] & is_lit).any():
            break
        depth += own
        down = inside[:-2] & inside[1:-1] & inside[2:]
        across = down if step % 2 else inside[1:-1]
        inside = down[:, 1:-1] & across[:, :-2] & across[:, 2:]
    return depth


def _class_of(grid: Grid) -> np.ndarray | int:
    classes = _classes(grid)
    return DARK if classes is None else classes[DEEPEST:-DEEPEST, DEEPEST:-DEEPEST]


CLASSES, DEPTHS = TiledMap(_class_of), TiledMap(_depths)


def in_town(grid: Grid, row: np.ndarray, col: np.ndarray, from_front: np.ndarray) -> np.ndarray:
    """For some pixels that lie so many from a front: how many km of built-up ground fire has to
    cross to reach each, and whether it is dense.
    """
    depth = np.minimum(DEPTHS.at(grid, row, col), np.maximum(from_front, 1))
    is_dense = CLASSES.at(grid, row, col) == DENSE if depth.any() else depth
    return np.array([depth * grid.pixel_km, is_dense], "float32")
