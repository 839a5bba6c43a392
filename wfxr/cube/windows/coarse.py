"""What varies slowly across a window: longitude, the direction of north, and the weather."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from wfxr.cube.environment.forcing import Forcing
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid

SQUARE = 64  # pixels


@dataclass(frozen=True, eq=False)
class CoarseFields:
    """One value for each square of pixels."""

    squares: Box  # on a lattice that is anchored to the CRS's origin
    longitude: np.ndarray  # (1, row, col); NaN without a CRS
    true_north: np.ndarray  # in degrees clockwise from the grid's north
    rows: np.ndarray  # the square that each row of pixels lies in
    cols: np.ndarray
    forcing: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (span, row, col)

    @classmethod
    def of(cls, grid: Grid, forcing: Forcing | None = None, issued: float = 0) -> CoarseFields:
        """Over a grid, for squares of `SQUARE` pixels."""
        squares = grid.box.cells(SQUARE)
        y = (squares.top + np.arange(squares.height)[:, None] + 0.5) * SQUARE
        x = (squares.left + np.arange(squares.width) + 0.5) * SQUARE
        return replace(cls.at(grid, forcing, issued, y, x, 1), squares=squares).crop(grid.box)

    @classmethod
    def at(
        cls,
        grid: Grid,
        forcing: Forcing | None,
        issued: float,
        y: np.ndarray,
        x: np.ndarray,
        size: int,
    ) -> CoarseFields:
        """For squares of `size` pixels that lie anywhere: at these pixels from the CRS's origin."""
        rows, cols = y - grid.box.top, x - grid.box.left
        longitude, north = grid.orientation(rows, cols)
        return cls(
            Box(0, 0, *longitude.shape),
            longitude.astype("float32")[None],
            north.astype("float32")[None],
            np.arange(longitude.shape[0]).repeat(size),
            np.arange(longitude.shape[1]).repeat(size),
            forcing.ahead(issued, *grid.lonlat(rows, cols)) if forcing and grid.crs else {},
        )

    def crop(self, box: Box) -> CoarseFields:
        """For another box. Past the last squares, their values hold."""
        rows = np.arange(box.top, box.bottom) // SQUARE - self.squares.top
        cols = np.arange(box.left, box.right) // SQUARE - self.squares.left
        height, width = self.squares.shape
        return replace(self, rows=rows.clip(0, height - 1), cols=cols.clip(0, width - 1))

    def by_longitude(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`function(self.in_pixels(self.longitude))`, worked out once for each square."""
        top, left = self.rows.min(), self.cols.min()
        squares = self.longitude[:, top : self.rows.max() + 1, left : self.cols.max() + 1]
        own = replace(self, rows=self.rows - top, cols=self.cols - left)
        return own.in_pixels(function(squares))

    def in_pixels(self, squares: np.ndarray) -> np.ndarray:
        """(..., row, col) by square, as an array that broadcasts over the pixels."""
        rows = self.rows[:1] if self.rows[0] == self.rows[-1] else self.rows
        cols = self.cols[:1] if self.cols[0] == self.cols[-1] else self.cols
        return squares.take(rows, axis=-2).take(cols, axis=-1)
