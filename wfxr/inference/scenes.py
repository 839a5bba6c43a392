"""Cut a scene into blocks with halos, and run a function over them, lazily if it is on Dask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from itertools import pairwise, product
from typing import Any

import dask.array as da
import numpy as np
import torch
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from wfxr.cube.detections import BurningPixels
from wfxr.cube.fire import CHUNK, origin_of
from wfxr.cube.grid import Grid
from wfxr.cube.schema import observed_until
from wfxr.inference.halos import pieces, source_of_halos
from wfxr.inference.histories import DetectedHistory, GriddedHistory, History, Place
from wfxr.inference.tiles import halo_of
from wfxr.models.model import Model
from wfxr.models.stage import Stage

BlockFunction = Callable[[Stage, History], np.ndarray]
MANY_MAPS = 32  # with more days times variables than this, blocks are halved to spare memory
_TORCH_THREADS = torch.get_num_threads()


def map_blocks(
    function: BlockFunction, planes: int, cube: xr.Dataset, stage: Stage, last_day: int
) -> np.ndarray | da.Array:
    """Join `function(stage, history)` of every block into (planes, y, x).

    Only the stage's variables, on its days up to `last_day`, are read.
    """
    grid, halo = Grid.of(cube), halo_of(stage)
    days = slice(last_day + 1 - stage.traits.history, last_day + 1)
    until = np.pad(observed_until(cube), (stage.traits.history, 0), constant_values=24)
    until = until[last_day + 1 :][: stage.traits.history]
    names = [name for name in stage.variables if name in cube]
    # A joint network reads its features on fewer days than the fire.
    context = slice(days.stop - (stage.traits.context_days or stage.traits.history), days.stop)
    spans = {name: days if name == "active_fire" else context for name in names}
    many = sum(span.stop - span.start for span in spans.values()) > MANY_MAPS
    edges = [_edges(size, max(CHUNK // 2 if many else CHUNK, halo), halo) for size in grid.shape]
    places = {
        (i, j): _place(grid, rows, cols, halo, days, until)
        for (i, rows), (j, cols) in product(*(enumerate(pairwise(e)) for e in edges))
    }
    chunks = tuple(tuple(np.diff(e).tolist()) for e in edges)

    if not any(cube[name].chunks for name in names):
        maps = {name: _days_of(cube, name, spans[name]) for name in names}
        out = np.empty((planes, *grid.shape), "float32")
        for (i, j), place in places.items():
            cut = {name: values[:, *place.window] for name, values in maps.items()}
            core = slice(*edges[0][i : i + 2]), slice(*edges[1][j : j + 2])
            out[:, *core] = function(stage, GriddedHistory(place, cut))
        return out

    stage_key = f"stage-{Model.of('', stage).digest}"  # one key, so one copy a worker
    graph: dict[Any, Any] = {stage_key: DataNode(stage_key, stage)}
    if pixels := detections_behind(cube, stage):
        sources: list[Any] = []
        histories: dict[Any, Any] = {
            index: DetectedHistory(place, pixels, names) for index, place in places.items()
        }
    else:
        cores = {n: da.asarray(_days_of(cube, n, spans[n])).rechunk((-1, *chunks)) for n in names}
        rims = {name: source_of_halos(core) if halo else core for name, core in cores.items()}
        sources = [*cores.values(), *rims.values()]
        histories = {
            index: Task(
                None,
                _assemble,
                place,
                names,
                *(pieces(cores[n], rims[n], index, halo, graph) for n in names),
            )
            for index, place in places.items()
        }
    inputs = [cube[name].data for name in names]
    name = f"wfxr-{tokenize(function, stage_key, inputs, grid, days, until)}"
    for index, history in histories.items():
        key = name, 0, *index
        graph[key] = Task(key, _run, function, TaskRef(stage_key), history, len(places) > 1)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    return da.Array(layers, name, ((planes,), *chunks), meta=np.empty((0, 0, 0), "float32"))


def detections_behind(cube: xr.Dataset, stage: Stage) -> BurningPixels | None:
    """The detections that the cube grids, if all that the stage reads is still just them."""
    origin = origin_of(cube, [name for name in stage.variables if name in cube])
    return origin.read if origin and isinstance(origin.read, BurningPixels) else None


def _edges(size: int, step: int, halo: int) -> list[int]:
    """Where blocks meet. A last block thinner than the halo joins the one before."""
    return [0, *range(step, size - max(halo, 1) + 1, step), size]


def _place(
    grid: Grid,
    rows: tuple[int, int],
    cols: tuple[int, int],
    halo: int,
    days: slice,
    until: np.ndarray,
) -> Place:
    top, left = max(rows[0] - halo, 0), max(cols[0] - halo, 0)
    bottom, right = min(rows[1] + halo, grid.height), min(cols[1] + halo, grid.width)
    core = slice(rows[0] - top, rows[1] - top), slice(cols[0] - left, cols[1] - left)
    window = slice(top, bottom), slice(left, right)
    return Place(grid.window(top, left, bottom - top, right - left), window, core, days, until)


def _days_of(cube: xr.Dataset, name: str, days: slice) -> Any:
    """A variable as (time, y, x), with one step if it is static."""
    variable = cube[name].variable
    if "time" not in variable.dims:
        return variable.data[None]
    return variable.isel(time=slice(max(days.start, 0), days.stop)).data


def _assemble(place: Place, names: list[str], *nested: list) -> GriddedHistory:
    return GriddedHistory(
        place, {name: np.block(parts) for name, parts in zip(names, nested, strict=True)}
    )


def _run(function: BlockFunction, stage: Stage, history: History, one_of_many: bool) -> np.ndarray:
    """Dask's threads share out the cores, so torch takes one each unless it is alone."""
    alone = threading.current_thread() is threading.main_thread() or not one_of_many
    with _torch_threads(_TORCH_THREADS if alone and not _on_a_worker() else 1):
        return function(stage, copy(history))  # what it caches must not live on in the graph


def _on_a_worker() -> bool:
    from distributed.worker import thread_state

    return hasattr(thread_state, "execution_state")


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
