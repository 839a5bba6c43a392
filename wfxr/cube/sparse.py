"""Daily maps that are nearly empty, such as a continent's detections, kept as lists of pixels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.array.chunk import getitem
from dask.base import tokenize
from dask.task_spec import Alias, Task, TaskRef

from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK


@dataclass(frozen=True, eq=False)
class Zones:
    """A coarse map that numbers the parts of a scene which were covered differently."""

    numbers: np.ndarray
    rows: np.ndarray  # for each row of pixels, its row of `numbers`
    cols: np.ndarray

    def part(self, rows: slice, cols: slice) -> Zones:
        return Zones(self.numbers, self.rows[rows], self.cols[cols])


@dataclass(frozen=True, eq=False)
class SparseMaps:
    """Maps over (day, y, x): some listed pixels, on a background for each day and zone.

    Slicing gives a NumPy array.
    """

    shape: tuple[int, int, int]
    day: np.ndarray  # ascending
    row: np.ndarray
    col: np.ndarray
    values: np.ndarray
    background: np.ndarray  # (day, zone)
    zones: Zones | None = None

    ndim = 3

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        spans = [slice(k, k + 1) if isinstance(k, int | np.integer) else k for k in key]
        maps = self.part(*(slice(span.start, span.stop) for span in spans))
        dense = np.empty(maps.shape, self.dtype)
        dense[...] = maps.without_pixels()
        dense[maps.day, maps.row, maps.col] = maps.values
        return dense[tuple(slice(None, None, k.step) if isinstance(k, slice) else 0 for k in key)]

    def part(self, days: slice, rows: slice, cols: slice) -> SparseMaps:
        (first, last, _), (top, bottom, _), (left, right, _) = (
            span.indices(size) for span, size in zip((days, rows, cols), self.shape, strict=True)
        )
        start, stop = self.day.searchsorted(np.array([first, last], self.day.dtype))
        box = Box(top, left, bottom - top, right - left)
        at = start + np.flatnonzero(box.holds(self.row[start:stop], self.col[start:stop]))
        return SparseMaps(
            (max(last - first, 0), max(bottom - top, 0), max(right - left, 0)),
            self.day[at] - first,
            self.row[at] - top,
            self.col[at] - left,
            self.values[at],
            self.background[days],
            self.zones and self.zones.part(rows, cols),
        )

    def at(self, day: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """The values of some pixels."""
        listed = pd.Index(np.ravel_multi_index((self.day, self.row, self.col), self.shape))
        wanted = np.ravel_multi_index((day, row, col), self.shape)
        found = listed.get_indexer(wanted.ravel()).reshape(wanted.shape)
        background = self.background[day, self.zone_of(row, col)]
        return np.where(found < 0, background, np.append(self.values, self.dtype.type(0))[found])

    def zone_of(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        if self.zones is None:
            return np.zeros_like(row)
        return self.zones.numbers[self.zones.rows[row], self.zones.cols[col]]

    def without_pixels(self) -> np.ndarray:
        """The background alone, broadcastable to the maps."""
        if self.zones is None:
            return self.background[:, :1, None]
        by_square = self.background[:, self.zones.numbers]
        return by_square.take(self.zones.cols, axis=2).take(self.zones.rows, axis=1)

    def emptied(self) -> SparseMaps:
        """With none of its listed pixels."""
        return replace(self, **{k: getattr(self, k)[:0] for k in ("day", "row", "col", "values")})

    def unseen_on(self, days: np.ndarray) -> SparseMaps:
        """With a background of NaN on the days that are true."""
        return replace(self, background=np.where(days[:, None], np.float32("nan"), self.background))

    def to_dask(self) -> da.Array:
        name = f"sparse-{tokenize(self)}"
        meta = np.empty((0, 0, 0), self.dtype)
        return da.from_array(self, (1, CHUNK, CHUNK), name, fancy=False, meta=meta)


def sparse_source(array: Any) -> SparseMaps | None:
    """The maps that a Dask array is a plain slice of, if its graph shows that it is one.

    Reading those gives the array's own values, without making its chunks.
    """
    if not isinstance(array, da.Array):
        return None
    if whole := _source_of(array, array.name):
        return whole
    origins = set(_origins(array))
    if len(origins) != 1 or (origin := origins.pop()) is None:
        return None
    name, corner = origin
    source, shape = _source_of(array, name), (1, *array.shape)[-3:]
    assert source is not None
    return source.part(*(slice(at, at + size) for at, size in zip(corner, shape, strict=True)))


def _source_of(array: da.Array, name: str) -> SparseMaps | None:
    """The maps that a layer reads, if it depends on those alone."""
    match [array.dask.layers[other] for other in array.dask.dependencies.get(name, ())]:
        case [layer] if len(layer) == 1 and isinstance(
            maps := next(iter(layer.values())), SparseMaps
        ):
            return maps
    return None


def _origins(array: da.Array) -> Iterator[tuple[str, tuple[int, ...]] | None]:
    """For each chunk: its source, and where in that the array would have to start."""
    starts = [np.cumsum([0, *sizes]).tolist() for sizes in array.chunks]
    for index in np.ndindex(array.numblocks):
        key, offset = (array.name, *index), [0, 0, 0]
        while not _source_of(array, key[0]):
            layer = array.dask.layers.get(key[0])
            step = _slicing(layer[key]) if layer is not None and layer.is_materialized() else None
            if step is None:
                yield None
                return
            key, skipped = step
            offset = [a + b for a, b in zip(offset, skipped, strict=True)]
        place = [0] * (3 - array.ndim) + [at[n] for at, n in zip(starts, index, strict=True)]
        chunk = key[1], key[2] * CHUNK, key[3] * CHUNK
        yield key[0], tuple(a + b - c for a, b, c in zip(chunk, offset, place, strict=True))


def _slicing(node: Any) -> tuple[Any, list[int]] | None:
    """If a task only cuts a chunk: that chunk's key, and how much it skips along each axis."""
    if isinstance(node, Alias):
        return node.target, [0, 0, 0]
    if not (isinstance(node, Task) and node.func is getitem):
        return None
    chunk, index = node.args
    if not (isinstance(chunk, TaskRef) and isinstance(index, tuple)):
        return None
    if len(index) == 3 and isinstance(index[0], int):  # the one day of a chunk
        index = index[1:]
    if not all(isinstance(span, slice) and span.step in (None, 1) for span in index):
        return None
    return chunk.key, [0] * (3 - len(index)) + [span.start or 0 for span in index]


def pixels_where(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.nonzero` of a map, but several times as quick."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def is_uniform(values: np.ndarray) -> bool:
    """Whether all of some maps' values are alike. A broadcast value is known at a glance."""
    if not any(step for step, size in zip(values.strides, values.shape, strict=True) if size > 1):
        return True
    first = (bits := values.view(f"u{values.itemsize}")).flat[0]
    # Most fires show in a sample of the rows, which spares a pass over all of them.
    parts = bits[..., ::16, :], bits
    return all(part.max() == first and (not first or part.min() == first) for part in parts)


def grouped(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct whole number, and the places in the flattened array that hold it."""
    order = np.argsort(keys, axis=None, kind="stable")
    for places in (
        np.split(order, np.flatnonzero(np.diff(keys.flat[order])) + 1) if keys.size else ()
    ):
        yield int(keys.flat[places[0]]), places


def where_positive(maps: Maps) -> tuple[np.ndarray, ...]:
    """The day, row and column of each value over 0."""
    if isinstance(maps, SparseMaps):
        return tuple(index[maps.values > 0] for index in (maps.day, maps.row, maps.col))
    return np.unravel_index(np.flatnonzero(maps > 0), maps.shape)


def values_at(maps: Maps, day: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """An axis of size 1 stands for all of it."""
    day, row, col = (at * (size > 1) for at, size in zip((day, row, col), maps.shape, strict=True))
    return maps.at(day, row, col) if isinstance(maps, SparseMaps) else maps[day, row, col]


Maps = np.ndarray | SparseMaps  # (day, y, x)
