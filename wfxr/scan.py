"""Compute each block of a scene once, and hand it to every product that is being made of it."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from wfxr.cube.blocks import IS_VIEW
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK
from wfxr.cube.sparse import is_uniform
from wfxr.scheduling import Progress, run_all

Maps = Mapping[str, np.ndarray]  # each (..., y, x)


class Product(Protocol):
    @property
    def make(self) -> Callable[[Maps, Box], Any]:
        """Runs on a worker, and gives the block's share of the product, which should be small."""

    def receive(self, box: Box, share: Any) -> None:
        """Runs on the client, one share at a time."""


@dataclass(frozen=True)
class Collected:
    """A product that only keeps its shares."""

    make: Callable[[Maps, Box], Any]
    shares: dict[Box, Any] = field(default_factory=dict)

    def receive(self, box: Box, share: Any) -> None:
        self.shares[box] = share

    def in_order(self) -> list[Any]:
        return [self.shares[box] for box in sorted(self.shares, key=lambda b: (b.top, b.left))]


def scan(
    maps: Mapping[str, xr.Variable],
    products: Sequence[Product],
    *,
    size: int = CHUNK,
    only: Collection[Box] | None = None,
    progress: Progress | None = None,
    further: Sequence[Delayed] = (),
) -> list[Any]:
    """Returns the results of any `further` tasks, which share the work behind the maps."""
    shape = next(iter(maps.values())).shape
    boxes = [box for box in Box(0, 0, *shape[-2:]).blocks(size) if only is None or box in only]
    arrays = [
        layer.chunk({dim: size if dim in ("y", "x") else -1 for dim in layer.dims}).data
        for layer in maps.values()
    ]
    # One task a block, which has the makers as data. Were they a task too, Dask would run it last.
    name = f"shares-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {name: DataNode(name, [product.make for product in products])}
    for number, box in enumerate(boxes):
        place = box.top // size, box.left // size
        blocks = List(*(_chunk(array, place) for array in arrays))
        graph[name, number] = Task((name, number), _shares, TaskRef(name), list(maps), blocks, box)
    layered = HighLevelGraph.from_collections(name, graph, dependencies=arrays)
    tasks = [Delayed((name, number), layered, layer=name) for number in range(len(boxes))]

    results = {}

    def receive(number: int, shares: Any) -> None:
        if number >= len(boxes):
            results[number] = shares
            return
        for product, share in zip(products, shares, strict=True):
            product.receive(boxes[number], share)

    run_all([*tasks, *further], progress, receive)
    return [results[number] for number in sorted(results)]


def _chunk(array: da.Array, place: tuple[int, int]) -> Any:
    """A reference to a chunk; or, if the array is a view of tables, the task that paints it."""
    key, layer = (array.name, *[0] * (array.ndim - 2), *place), array.dask.layers[array.name]
    return layer[key] if IS_VIEW in (layer.annotations or ()) else TaskRef(key)


def _shares(makers: Sequence[Callable], names: list[str], blocks: list, box: Box) -> list[Any]:
    maps = {name: _collapsed(values) for name, values in zip(names, blocks, strict=True)}
    return [make(maps, box) for make in makers]


def _collapsed(values: np.ndarray) -> np.ndarray:
    """If all its values are alike, a view of one, which `is_uniform` knows at a glance."""
    return np.broadcast_to(values.flat[0], values.shape) if is_uniform(values) else values
