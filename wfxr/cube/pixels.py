"""A table of pixels, which stands for maps that are nearly empty."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from wfxr.cube.blocks import mapped, view
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import is_uniform, pixels_where


@dataclass(frozen=True, eq=False)
class Pixels:
    """Rows and columns count from the CRS's origin."""

    row: np.ndarray
    col: np.ndarray
    values: np.ndarray  # (..., pixel)
    fire: np.ndarray  # the fire that each belongs to, or 0

    @classmethod
    def at(cls, row: Any, col: Any, values: Any = True, fire: Any = 0) -> Pixels:
        """A table from its columns. One value, or one fire, stands for that of every pixel."""
        row, col = np.asarray(row, "int32"), np.asarray(col, "int32")
        values = np.broadcast_to(values, (*np.shape(values)[:-1], len(row)))
        return cls(row, col, values, np.broadcast_to(fire, len(row)))

    @classmethod
    def of(
        cls, maps: np.ndarray, box: Box, is_listed: Callable, fire: np.ndarray | None = None
    ) -> Pixels:
        """The pixels of maps over a box, (..., y, x), at which any value passes a test."""
        is_empty = is_uniform(maps) and not is_listed(maps.flat[0])
        listed = is_listed(maps[..., :1, :1] if is_empty else maps)
        row, col = pixels_where(listed.any(axis=tuple(range(maps.ndim - 2))))
        owner = 0 if fire is None else fire[row, col]
        return cls.at(row + box.top, col + box.left, maps[..., row, col], owner)

    @classmethod
    def join(cls, parts: Iterable[Pixels]) -> Pixels:
        columns = zip(*((p.row, p.col, p.values, p.fire) for p in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Any) -> Pixels:
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
            chosen = np.flatnonzero(chosen)  # found once, for all the columns
        return Pixels(*(c[..., chosen] for c in (self.row, self.col, self.values, self.fire)))

    @property
    def keys(self) -> np.ndarray:
        """One number for each place, which rises along the rows."""
        return self.row.astype("int64") * 2**32 + self.col

    @property
    def keys_by_fire(self) -> np.ndarray:
        """One number for each place of each fire, which rises with the fire's number."""
        return (self.fire.astype("int64") * 2**20 + self.row) * 2**20 + self.col

    @property
    def places(self) -> np.ndarray:
        """Each one's row and column, as (pixel, 2)."""
        return np.column_stack([self.row, self.col])

    def within(self, box: Box) -> Pixels:
        return self[box.holds(self.row, self.col)]

    def without(self, others: Pixels) -> Pixels:
        """Those that the others do not hold for the same fire."""
        return self[~pd.Index(self.keys_by_fire).isin(others.keys_by_fire)]

    def find_in(self, others: Pixels) -> np.ndarray:
        """For each, the number of a pixel at the same place among the others; or -1."""
        keys, order = others.keys, np.argsort(others.keys, kind="stable")
        found = np.append(order, -1)[keys.searchsorted(self.keys, sorter=order)]
        return np.where(np.append(keys, 0)[found] == self.keys, found, -1)

    def assign(self, **columns: np.ndarray) -> Pixels:
        return replace(self, **columns)

    def index(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Where they lie in a map of a box."""
        return self.row - box.top, self.col - box.left

    def paint(self, box: Box, background: Any = 0, column: str = "values") -> np.ndarray:
        """The maps of a column over a box. If no pixel lies there, they cannot be written to."""
        own = self if not len(self) or box.holds(self.row, self.col).all() else self.within(box)
        values = getattr(own, column)
        shape = (*values.shape[:-1], *box.shape)
        if not len(own):
            return np.broadcast_to(values.dtype.type(background), shape)
        # Zeros cost nothing until they are touched.
        if background:
            maps = np.full(shape, background, values.dtype)
        else:
            maps = np.zeros(shape, values.dtype)
        row, col = own.index(box)
        maps.reshape(*shape[:-2], -1)[..., row * box.width + col] = values
        return maps


def listed(ds: xr.Dataset, name: str, is_listed: Callable) -> Pixels:
    """The pixels of a north-up map whose values pass a test; none if the dataset lacks the map."""
    if name not in ds:
        return Pixels.at([], [])
    chunks = ds.variables[name].chunk(CHUNK).data.to_delayed(optimize_graph=False)
    blocks = dict(zip(Grid.of(ds).box.blocks(CHUNK), chunks.flat, strict=True))
    tasks = mapped(Pixels.of, blocks, is_listed).values()
    return Pixels.join(dask.compute(*tasks, optimize_graph=False))


def painted(table: Delayed, area: Box, dtype: str, background: float = 0) -> da.Array:
    """The lazy map of a table's values over an area."""
    blocks = dict.fromkeys(area.blocks(CHUNK), table)
    return view(Pixels.paint, blocks, dtype, background)
