"""What the satellites have covered of a scene. Silence since a last look says nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from wfxr.cube.clock import hours_of, last_day_before
from wfxr.cube.environment.geostationary import ScanCoverage
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import sparse_source

SQUARE_PIXELS = 32  # a side, for which the pixel in the middle speaks
SEARCHED_DAYS = 60


@dataclass(frozen=True, eq=False)
class Coverage:
    """A cube's coverage at an issue time. Times are hours since 1970."""

    squares: Box
    last_look: np.ndarray  # by VIIRS, at each square; -inf if there was none
    scans: ScanCoverage | None

    def at(self, row: ArrayLike, col: ArrayLike) -> np.ndarray:
        """VIIRS's last look at some pixels, which count from the CRS's origin."""
        down, right = np.array([row, col]).astype(int) // SQUARE_PIXELS
        return self.last_look[down - self.squares.top, right - self.squares.left]

    def over(self, box: Box) -> np.ndarray:
        """VIIRS's last look at each square of a box of pixels."""
        return self.last_look[(box.cells(SQUARE_PIXELS) & self.squares).within(self.squares)]


def coverage_of(cube: xr.Dataset, issued: pd.Timestamp) -> Delayed:
    """The `Coverage` that a cube's maps and scans show."""
    box = Grid.of(cube).box
    squares = box.cells(SQUARE_PIXELS)
    middles = squares.scale(SQUARE_PIXELS).moved(SQUARE_PIXELS // 2, SQUARE_PIXELS // 2)
    rows, cols = (np.arange(at.start, at.stop, SQUARE_PIXELS) for at in middles.within(box))
    rows, cols = rows.clip(0, box.height - 1), cols.clip(0, box.width - 1)
    stop = cube.indexes["time"].searchsorted(last_day_before(issued), "right")
    days = slice(max(stop - SEARCHED_DAYS, 0), max(stop, 1))
    layers = [
        _sampled(cube.variables[name].isel(time=days, missing_dims="ignore"), rows, cols)
        for name in ("active_fire", "observed_until")
        if name in cube.variables
    ]
    starts = hours_of(cube["time"].values[days])
    is_lazy = any(map(dask.is_dask_collection, layers))  # or else the graph would hold every day
    look = dask.delayed(_last_look, pure=True) if is_lazy else _last_look
    last = look(squares.shape, hours_of(issued), starts, *layers)
    scans = dask.delayed(ScanCoverage.of(cube), traverse=False, pure=True)
    return dask.delayed(Coverage, pure=True)(squares, last, scans)


def _sampled(layer: xr.Variable, rows: np.ndarray, cols: np.ndarray) -> Any:
    """A layer at some rows and columns, as (day, row, col). An axis that is even has size 1."""
    if "x" not in layer.dims:
        return layer.values.reshape(-1, 1, 1)
    if (maps := sparse_source(layer.data)) is None:
        return layer.data[..., rows, :][..., cols]
    if maps.zones is None and np.isfinite(maps.background).all():
        return maps.background[:, :, None]
    values = maps.background[:, maps.zone_of(*np.meshgrid(rows, cols, indexing="ij"))]
    row, col = pd.Index(rows).get_indexer(maps.row), pd.Index(cols).get_indexer(maps.col)
    listed = (row >= 0) & (col >= 0)
    values[maps.day[listed], row[listed], col[listed]] = maps.values[listed]
    return values


def _last_look(
    shape: tuple[int, int], now: float, starts: np.ndarray, fire: np.ndarray, until: Any = 24
) -> np.ndarray:
    ends = np.minimum(starts[:, None, None] + np.fmin(until, 24), now)
    is_seen = np.isfinite(fire) & ~np.less_equal(until, 0)
    return np.broadcast_to(np.where(is_seen, ends, -np.inf).max(axis=0), shape)
