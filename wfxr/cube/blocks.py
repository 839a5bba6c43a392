"""A Dask task for each block of a scene, whose results may be tables as well as maps."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from wfxr.cube.space.box import Box

Blocks = dict[Box, Delayed]
IS_VIEW = "wfxr_is_view"  # annotates a layer of a graph


def by_block(name: str, tasks: Mapping[Box, Task], sources: Iterable[Any], axes: int = 0) -> Blocks:
    """The tasks as one layer of a graph, after the collections that they read.

    They have the keys of an array with so many `axes` before y and x, so `as_array` adds nothing.
    """
    rows = {top: n for n, top in enumerate(sorted({box.top for box in tasks}))}
    cols = {left: n for n, left in enumerate(sorted({box.left for box in tasks}))}
    keys: dict[Box, Any] = {b: (name, *[0] * axes, rows[b.top], cols[b.left]) for b in tasks}
    layer = {key: tasks[box].substitute({}, key) for box, key in keys.items()}
    distinct = {source.__dask_layers__(): source for source in sources}.values()
    graph = HighLevelGraph.from_collections(name, layer, dependencies=list(distinct))
    return {box: Delayed(key, graph, layer=name) for box, key in keys.items()}


def mapped(function: Callable, blocks: Blocks, *shared: Any, axes: int = 0) -> Blocks:
    """`function(value, box, *shared)` for each block. What is shared may be delayed."""
    name = f"{function.__name__.strip('_')}-{tokenize(function, shared, _keys(blocks))}"
    lazy = [each for each in shared if isinstance(each, Delayed)]
    given = [TaskRef(x.key) if isinstance(x, Delayed) else DataNode(None, x) for x in shared]
    tasks = {box: Task(None, function, TaskRef(v.key), box, *given) for box, v in blocks.items()}
    return by_block(name, tasks, [*blocks.values(), *lazy], axes)


def as_array(blocks: Blocks, dtype: str, *sizes: int) -> da.Array:
    """The array whose chunks are these blocks' maps. `sizes` are of the axes before y and x."""
    heights = dict(sorted((box.top, box.height) for box in blocks))
    widths = dict(sorted((box.left, box.width) for box in blocks))
    chunks = (*((size,) for size in sizes), tuple(heights.values()), tuple(widths.values()))
    first = next(iter(blocks.values()))
    return da.Array(first.dask, first.key[0], chunks, meta=np.empty((0,) * len(chunks), dtype))


def view(paint: Callable, tables: Blocks, dtype: str, *shared: Any, steps: int = 0) -> da.Array:
    """The maps that `paint` makes of each block's table. They are cheap to make and costly to hold,
    so a task that needs one may paint it for itself.
    """
    sizes = [steps] if steps else []
    with dask.annotate(**{IS_VIEW: True}):
        return as_array(mapped(paint, tables, *shared, axes=len(sizes)), dtype, *sizes)


def _keys(blocks: Blocks) -> str:
    return str([(box, value.key) for box, value in blocks.items()])
