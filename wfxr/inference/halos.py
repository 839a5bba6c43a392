"""The part of a Dask graph that hands each block the edges of its neighbours."""

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Alias, List, Task, TaskRef


def source_of_halos(core: da.Array) -> da.Array:
    """The same array, read a second time. Halos cut from the one read would keep a whole row of
    blocks in memory until the next row is read, which is worth it only to spare a network's work.
    """
    if min(core.numblocks[1:]) <= 2 or any(
        name.startswith("stage-") for name in map(str, core.dask)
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


def pieces(core: da.Array, rim: da.Array, index: tuple[int, int], halo: int, graph: dict) -> List:
    """A block and the strips of its neighbours, nested for `np.block`."""
    cuts = {-1: slice(-halo, None), 0: slice(None), 1: slice(halo)}
    steps = [
        [step for step in cuts if 0 <= at + step < count and (halo or not step)]
        for at, count in zip(index, core.numblocks[1:], strict=True)
    ]

    def piece(down: int, right: int) -> TaskRef:
        if not (down or right):
            return TaskRef((core.name, 0, *index))
        neighbour = rim.name, 0, index[0] + down, index[1] + right
        key = f"halo-{halo}-{rim.name}", *neighbour[2:], down, right
        graph[key] = Task(key, _strip, TaskRef(neighbour), cuts[down], cuts[right])
        return TaskRef(key)

    return List(*(List(*(piece(down, right) for right in steps[1])) for down in steps[0]))


def _strip(block: np.ndarray, rows: slice, cols: slice) -> np.ndarray:
    return block[:, rows, cols].copy()
