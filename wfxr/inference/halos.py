"""The part of a Dask graph that hands each block the edges of its neighbours.

A chunk is held until its last neighbour is done. Over a whole scene that would be rows of blocks,
so the scene is read in small groups of blocks which share nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import or_

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Alias, List, Task, TaskRef

from wfxr.cube.space.box import Box

GROUP = 4  # blocks a side; even, so that halved blocks fill whole chunks of the result
RUNS_A_MODEL = "wfxr_runs_a_model"  # annotates a layer that is costly to compute twice


@dataclass(frozen=True, eq=False)
class HaloSource:
    """A (day, y, x) array over a group of blocks and their halos, chunked where the blocks meet."""

    array: da.Array
    chunks: dict[tuple[int, int], Box]  # counted from the CRS's origin

    @classmethod
    def of(cls, array: da.Array, scene: Box, cores: Sequence[Box], halo: int) -> HaloSource:
        read = reduce(or_, cores).pad(halo) & scene
        rows = [read.top, read.bottom, *(at for core in cores for at in (core.top, core.bottom))]
        cols = [read.left, read.right, *(at for core in cores for at in (core.left, core.right))]
        rows = np.unique(np.clip(rows, read.top, read.bottom)).tolist()
        cols = np.unique(np.clip(cols, read.left, read.right)).tolist()
        sizes = (tuple(np.diff(edges).tolist()) for edges in (rows, cols))
        part = array[:, *read.within(scene)].rechunk((-1, *sizes))
        chunks = {
            (i, j): Box(top, left, bottom - top, right - left)
            for i, (top, bottom) in enumerate(pairwise(rows))
            for j, (left, right) in enumerate(pairwise(cols))
        }
        return cls(part if read == scene else _read_apart(part), chunks)

    def gather(self, box: Box) -> Task:
        """The task that joins what lies in a box."""
        needed = {place: chunk for place, chunk in self.chunks.items() if chunk & box}
        values = List(*(TaskRef((self.array.name, 0, *place)) for place in needed))
        return Task(None, _joined, values, tuple(needed.values()), box)


def _read_apart(array: da.Array) -> da.Array:
    """The same array from tasks of its own, unless those would repeat a network or a reduction."""
    if any(RUNS_A_MODEL in (layer.annotations or ()) for layer in array.dask.layers.values()):
        return array
    (optimised,) = dask.optimize(array)
    nodes, suffix = dict(optimised.dask), array.name[-8:]
    twins = {
        key: (f"{key[0]}-{suffix}", *key[1:])
        for key, node in nodes.items()
        if isinstance(key, tuple) and isinstance(node, Task | Alias)
    }
    is_in_memory = not all(key in twins for key in flatten(array.__dask_keys__()))
    is_reduced = any(len(key) < 3 for key in twins)  # a map's key has a name, a row and a column
    if is_in_memory or is_reduced:
        return array
    graph = {
        twins.get(key, key): node.substitute(twins, twins[key]) if key in twins else node
        for key, node in nodes.items()
    }
    return da.Array(graph, f"{array.name}-{suffix}", array.chunks, meta=array)


def _joined(values: Sequence[np.ndarray], chunks: Sequence[Box], box: Box) -> np.ndarray:
    out = np.empty((len(values[0]), *box.shape), values[0].dtype)
    for own, chunk in zip(values, chunks, strict=True):
        out[:, *(chunk & box).within(box)] = own[:, *(chunk & box).within(chunk)]
    return out
