"""Cut a scene into blocks with halos, and run a function over them, lazily if it is on Dask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import torch
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from wfxr.cube.clock import day_numbers, end_of_data, hours_of, last_day_before
from wfxr.cube.forcing import AVAILABLE, STEP, Forcing, forcing_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.cube.variables import Variable, is_covariate, variables_of
from wfxr.cube.windows.survey import SQUARE, Survey
from wfxr.cube.windows.window import Maps, Window
from wfxr.errors import CubeError, InputError
from wfxr.inference.halos import Chunks
from wfxr.models.contract import Reads
from wfxr.models.model import Model

# Given the model, a block with its halo, and the block's core: (plane, y, x) over the core.
BlockFunction = Callable[[Model, Window, Box], np.ndarray]
MANY_MAPS = 48  # with more dense maps than this, blocks are halved to spare memory
_TORCH_THREADS = torch.get_num_threads()


@dataclass(frozen=True, eq=False)
class Scene:
    """What a model reads of a cube at one issue time. Nothing is read until a block needs it."""

    grid: Grid
    days: range
    issued: float
    layers: Mapping[str, Maps | da.Array]
    variables: Mapping[str, Variable]
    weather: xr.Dataset | None
    lazy: bool
    near_fire: bool
    store: str | None  # on this machine's disk, which the workers must see too

    @classmethod
    def of(cls, cube: xr.Dataset, reads: Reads, issued: pd.Timestamp) -> Scene:
        stop = cube.indexes["time"].get_loc(last_day_before(issued)) + 1
        table, layers = variables_of(cube), {}
        for name in (name for name in reads.variables if name in table):
            count = reads.context_days if is_covariate(name) else reads.days
            layers[name] = _days_of(cube.variables[name], slice(max(stop - count, 0), stop))
        first = int(day_numbers(cube["time"][:1])[0])
        weather = forcing_of(cube[[name for name in reads.variables if name in cube.data_vars]])
        if weather is not None:  # a forecast's day starts after the data end
            later = weather[AVAILABLE].values > end_of_data(cube).to_datetime64()
            weather = weather.isel({STEP: ~later})
        return cls(
            Grid.of(cube),
            range(first + max(stop - reads.days, 0), first + stop),
            hours_of(issued),
            layers,
            table,
            weather,
            any(isinstance(maps, da.Array | SparseMaps) for maps in layers.values()),
            reads.near_fire,
            _local_store(cube),
        )

    def map_blocks(
        self, function: BlockFunction, model: Model, planes: int, area: Box, halo: int
    ) -> np.ndarray | da.Array:
        """Join `function` of every block of `area` into (plane, y, x)."""
        dense = sum(len(maps) for maps in self.layers.values() if _is_dense(maps))
        step = CHUNK // 2 if dense > MANY_MAPS else CHUNK
        rows, cols = ([*range(0, size, step), size] for size in area.shape)
        cores = {
            (i, j): area.part(slice(*down), slice(*across))
            for (i, down), (j, across) in product(
                enumerate(pairwise(rows)), enumerate(pairwise(cols))
            )
        }
        if self.lazy:
            chunks = (planes,), *(tuple(np.diff(edges).tolist()) for edges in (rows, cols))
            return self._on_dask(function, model, cores, chunks, area, halo)
        forcing = None if self.weather is None else Forcing.of(self.weather)
        out = np.empty((planes, *area.shape), "float32")
        for core in cores.values():
            block = self._block(core, halo)
            layers = {
                name: _part(maps, block.box.within(self.grid.box))
                for name, maps in self.layers.items()
            }
            out[:, *core.within(area)] = function(model, block.window(layers, forcing), core)
        return out

    def _block(self, core: Box, halo: int) -> _Block:
        box, surveyed = core.pad(halo) & self.grid.box, self.grid.over(core.pad(halo + SQUARE))
        return _Block(self.days, box, surveyed, self.issued, self.variables, self.store)

    def _on_dask(
        self,
        function: BlockFunction,
        model: Model,
        cores: Mapping[tuple[int, int], Box],
        chunks: tuple[tuple[int, ...], ...],
        area: Box,
        halo: int,
    ) -> da.Array:
        identities = {k: v.name if isinstance(v, da.Array) else v for k, v in self.layers.items()}
        facts = identities, self.grid, self.issued, self.weather, area, halo, chunks
        model_key = f"model-{tokenize(model.digest, [stage.device for stage in model.stages])}"
        name, forcing_key = (
            f"wfxr-{tokenize(function, model_key, *facts)}",
            f"forcing-{tokenize(self.weather)}",
        )
        forcing = None if self.weather is None else Forcing.of(self.weather)
        # One key each, so one copy a worker.
        graph: dict[Any, Any] = {
            model_key: DataNode(model_key, model),
            forcing_key: DataNode(forcing_key, forcing),
        }
        dense = {
            key: Chunks.of(da.asarray(maps), self.grid.box, list(cores.values()), halo)
            for key, maps in self.layers.items()
            if _is_dense(maps)
        }
        for index, core in cores.items():
            block = self._block(core, halo)
            spans = block.box.within(self.grid.box)
            layers = {k: _part(maps, spans) for k, maps in self.layers.items() if k not in dense}
            fire = layers.get("active_fire")
            if not (self.near_fire and isinstance(fire, SparseMaps) and not len(fire.values)):
                layers |= {
                    k: chunked.gather(core, block.box, graph) for k, chunked in dense.items()
                }
            key, shared = (name, 0, *index), (TaskRef(model_key), TaskRef(forcing_key))
            graph[key] = Task(
                key,
                _run,
                function,
                *shared,
                block,
                list(layers),
                List(*layers.values()),
                core,
                len(cores) > 1,
            )
        sources: list[Any] = [
            array for chunked in dense.values() for array in (chunked.own, chunked.rim)
        ]
        layered = HighLevelGraph.from_collections(name, graph, dependencies=sources)
        return da.Array(layered, name, chunks, meta=np.empty((0, 0, 0), "float32"))


@dataclass(frozen=True, eq=False)
class _Block:
    """All of a block's window but its maps."""

    days: range
    box: Box
    surveyed: Grid
    issued: float
    variables: Mapping[str, Variable]
    store: str | None

    def window(self, layers: Mapping[str, Maps], forcing: Forcing | None) -> Window:
        if self.store and not Path(self.store).exists():  # Zarr would read it as empty
            raise InputError(
                f"A worker cannot see {self.store}. Put the cube on a shared disk or on S3."
            )
        if isinstance(fire := layers["active_fire"], np.ndarray):
            low, high = (extreme.reduce(fire, axis=None) for extreme in (np.fmin, np.fmax))
            if low < 0 or high > 1:
                raise CubeError(
                    f"active_fire runs from {low:g} to {high:g}. It must be 1 for burning, 0 for "
                    "not burning and NaN for not seen."
                )
        survey = Survey.of(self.surveyed, forcing, self.issued).crop(self.box)
        return Window(layers, self.variables, self.days, self.box, survey, self.issued)


def _local_store(cube: xr.Dataset) -> str | None:
    tasks = cube["active_fire"].__dask_graph__() if cube["active_fire"].chunks else None
    reads = any(
        name.startswith(("open_dataset-", "zarr-")) for name in getattr(tasks, "layers", ())
    )
    source = str(cube.encoding.get("source", ""))
    return source if reads and Path(source).is_absolute() else None


def _days_of(variable: xr.Variable, days: slice) -> Maps | da.Array:
    """As float32 (day, y, x), with axes of size 1 for the dimensions that it lacks."""
    variable = variable.isel(time=days, missing_dims="ignore")
    if "x" not in variable.dims:
        return variable.values.astype("float32").reshape(-1, 1, 1)
    if listed := sparse_source(data := variable.data):
        return listed
    return (data if data.ndim == 3 else data[None]).astype("float32", copy=False)


def _is_dense(maps: Maps | da.Array) -> bool:
    return isinstance(maps, da.Array) or (isinstance(maps, np.ndarray) and maps.shape[1:] != (1, 1))


def _part(maps: Any, spans: Sequence[slice]) -> Any:
    if isinstance(maps, SparseMaps):
        return maps.part(slice(None), *spans)
    return maps[:, *spans] if _is_dense(maps) else maps


def _run(
    function: BlockFunction,
    model: Model,
    forcing: Forcing | None,
    block: _Block,
    names: Sequence[str],
    maps: Sequence[Maps],
    core: Box,
    one_of_many: bool,
) -> np.ndarray:
    """Dask's threads share out the cores, so torch takes one each unless it is alone."""
    alone = threading.current_thread() is threading.main_thread() or not one_of_many
    with _torch_threads(_TORCH_THREADS if alone and not _on_a_worker() else 1):
        return function(model, block.window(dict(zip(names, maps, strict=True)), forcing), core)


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
