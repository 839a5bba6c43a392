"""When a satellite last looked at each part of a scene. Silence since then says nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import hours_of, last_day_before
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import sparse_source

SQUARE_PIXELS = 32  # a side, for which the pixel in the middle speaks
DAYS = 60  # that are searched


@dataclass(frozen=True, eq=False)
class Looks:
    squares: Box
    last: np.ndarray  # hours since 1970, for each square or for all; -inf if there was none

    def at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """At pixels that count from the CRS's origin."""
        down, right = (np.asarray(at).astype(int) // SQUARE_PIXELS for at in (row, col))
        last = np.broadcast_to(self.last, self.squares.shape)
        return last[down - self.squares.top, right - self.squares.left]

    def unseen_share(self, box: Box, since: float) -> float:
        """Of a box of pixels, with no look since a time."""
        last = np.broadcast_to(self.last, self.squares.shape)
        return float(
            (last[(box.cells(SQUARE_PIXELS) & self.squares).within(self.squares)] < since).mean()
        )


def looks_of(cube: xr.Dataset, issued: pd.Timestamp) -> Any:
    """The cube's `Looks` up to an issue time, delayed."""
    box = Grid.of(cube).box
    squares, stop = (
        box.cells(SQUARE_PIXELS),
        cube.indexes["time"].searchsorted(last_day_before(issued), "right"),
    )
    rows, cols = (
        ((first + np.arange(count) + 0.5) * SQUARE_PIXELS - edge).astype(int).clip(0, size - 1)
        for first, count, edge, size in (
            (squares.top, squares.height, box.top, box.height),
            (squares.left, squares.width, box.left, box.width),
        )
    )
    names = [name for name in ("active_fire", "observed_until") if name in cube.variables]
    days = slice(max(stop - DAYS, 0), max(stop, 1))
    layers = [
        _sampled(cube.variables[name].isel(time=days, missing_dims="ignore"), rows, cols)
        for name in names
    ]
    starts = hours_of(cube["time"].values[days])
    return dask.delayed(_latest, pure=True)(squares, hours_of(issued), starts, *layers)


def _sampled(layer: xr.Variable, rows: np.ndarray, cols: np.ndarray) -> Any:
    """(day, row, col), with an axis of size 1 where it does not vary."""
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


def _latest(
    squares: Box, now: float, starts: np.ndarray, fire: np.ndarray, until: Any = 24
) -> Looks:
    ends = np.minimum(starts[:, None, None] + np.fmin(until, 24), now)
    return Looks(
        squares, np.where(np.isfinite(fire) & ~np.less_equal(until, 0), ends, -np.inf).max(axis=0)
    )
