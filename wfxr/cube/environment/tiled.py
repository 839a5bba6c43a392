"""A map of the whole Earth, drawn on a grid's lattice a tile at a time, as it is asked for."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import grouped

TILE_PIXELS = 256  # a side


class TiledMap:
    """Small whole numbers. With no CRS they are all 0."""

    def __init__(self, draw: Callable[[Grid], np.ndarray | int]) -> None:
        """`draw` gives the map on a tile's grid, or the one value that all of it has."""
        self._draw = lru_cache(maxsize=512)(draw)

    def over(self, grid: Grid, box: Box) -> np.ndarray:
        out = np.zeros(box.shape, "uint8")
        for tile in box.snap(TILE_PIXELS).blocks(TILE_PIXELS) if grid.crs else ():
            common, drawn = tile & box, self._draw(grid.over(tile))
            out[common.within(box)] = np.broadcast_to(drawn, tile.shape)[common.within(tile)]
        return out

    def at(self, grid: Grid, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """At scattered pixels, counted from the CRS's origin."""
        if row.size and (box := Box.around(row, col)).height * box.width <= 4 * row.size:
            return self.over(grid, box)[row - box.top, col - box.left]
        out, flat_row, flat_col = np.zeros(row.size, "uint8"), row.ravel(), col.ravel()
        for _, own in grouped(flat_row // TILE_PIXELS * np.int64(2**32) + flat_col // TILE_PIXELS):
            tile = Box(int(flat_row[own[0]]), int(flat_col[own[0]]), 1, 1).snap(TILE_PIXELS)
            out[own] = self.over(grid, tile)[flat_row[own] - tile.top, flat_col[own] - tile.left]
        return out.reshape(row.shape)
