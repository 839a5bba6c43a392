"""The part of a Dask graph that hands each block the edges of its neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Alias, List, Task, TaskRef

from wfxr.cube.space.box import Box

RUNS_A_MODEL = "wfxr_runs_a_model"  # annotates a layer that is costly to compute twice


@dataclass(frozen=True, eq=False)
class HaloSource:
    """A (day, y, x) array, rechunked so that chunks end where blocks do."""

    own: da.Array
    rim: da.Array  # the same values, for halos
    rows: list[int]  # where the chunks meet, counted from the CRS's origin
    cols: list[int]

    @classmethod
    def of(cls, array: da.Array, scene: Box, cores: Sequence[Box], halo: int) -> HaloSource:
        tops, lefts = (sorted({getattr(core, side) for core in cores}) for side in ("top", "left"))
        rows = [tops[0] - halo, *tops[1:], cores[-1].bottom + halo]
        cols = [lefts[0] - halo, *lefts[1:], cores[-1].right + halo]
        rows = np.unique(np.clip(rows, scene.top, scene.bottom)).tolist()
        cols = np.unique(np.clip(cols, scene.left, scene.right)).tolist()
        read = Box(rows[0], cols[0], rows[-1] - rows[0], cols[-1] - cols[0])
        sizes = (tuple(np.diff(edges).tolist()) for edges in (rows, cols))
        own = array[:, *read.within(scene)].rechunk((-1, *sizes))
        return cls(own, _read_again(own) if halo else own, rows, cols)

    def gather(self, core: Box, box: Box, graph: dict) -> Task:
        """The task that joins what lies in `box`. The strips that it needs go into `graph`."""
        nested = []
        for i, (top, bottom) in enumerate(pairwise(self.rows)):
            row = []
            for j, (left, right) in enumerate(pairwise(self.cols)):
                chunk = Box(top, left, bottom - top, right - left)
                if part := chunk & box:
                    source = self.own if chunk & core else self.rim
                    key = f"halo-{source.name}", part.top, part.left, *part.shape
                    graph[key] = Task(key, _strip, TaskRef((source.name, 0, i, j)), part, chunk)
                    row.append(TaskRef(key))
            if row:
                nested.append(List(*row))
        return Task(None, np.block, List(*nested))


def _read_again(core: da.Array) -> da.Array:
    """The same array, read a second time. Halos cut from the one read would keep a whole row of
    blocks in memory until the next row is read, which is worth it only to spare a network's work.
    """
    if min(core.numblocks[1:]) <= 2 or any(
        RUNS_A_MODEL in (layer.annotations or ()) for layer in core.dask.layers.values()
    ):
        return core
    (optimised,) = dask.optimize(core)
    nodes = dict(optimised.dask)
    twins = {
        key: (f"again-{key[0]}", *key[1:])
        for key, node in nodes.items()
        if isinstance(key, tuple) and isinstance(node, Task | Alias)
    }
    if not all(key in twins for key in flatten(core.__dask_keys__())):  # it is in memory already
        return core
    graph = {
        twins.get(key, key): node.substitute(twins, twins[key]) if key in twins else node
        for key, node in nodes.items()
    }
    return da.Array(graph, f"again-{core.name}", core.chunks, meta=core)


def _strip(values: np.ndarray, part: Box, chunk: Box) -> np.ndarray:
    """A copy, so that the rest of the chunk can be let go."""
    return values if part == chunk else values[:, *part.within(chunk)].copy()
