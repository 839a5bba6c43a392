"""Cut a scene into blocks with halos, and run a function over them, lazily if it is on Dask."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize
from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef

from wfxr.cube.blocks import Blocks, as_array, by_block
from wfxr.cube.clock import day_numbers, end_of_data, hours_of, last_day_before
from wfxr.cube.detections import Detections, table_of
from wfxr.cube.environment.environment import Environment, tables_of
from wfxr.cube.environment.forcing import AVAILABLE, STEP, forcing_of
from wfxr.cube.environment.geostationary import geostationary_rows, last_day_of
from wfxr.cube.gridding import ROW_MAPS, detections_in
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import Maps, SparseMaps, sparse_source
from wfxr.cube.variables import DETECTIONS, ENVIRONMENT, Variable, is_covariate, variables_of
from wfxr.cube.windows.coarse import SQUARE, CoarseFields
from wfxr.cube.windows.window import Window
from wfxr.errors import CubeError, InputError
from wfxr.inference.halos import GROUP, RUNS_A_MODEL, HaloSource
from wfxr.models.contract import Reads
from wfxr.models.devices import CORES, torch_threads
from wfxr.models.model import Model

# Given the model, a block with its halo, the block's core, and anything that all blocks share:
# what it finds in the core.
BlockFunction = Callable[..., Any]
MANY_MAPS = 48  # with more dense maps than this, blocks are halved to spare memory


@dataclass(frozen=True, eq=False)
class _Setting:
    """All of each block's window but its maps."""

    days: range
    issued: float
    reads: Reads
    variables: Mapping[str, Variable]
    environment: Environment
    table: Detections | None  # if the model reads rows
    geostationary: Detections | None
    store: str | None  # on this machine's disk, which the workers must see too
    extent: Box  # that holds every window

    @cached_property
    def coarse(self) -> CoarseFields:
        grid, forcing = self.environment.grid, self.environment.forcing
        forcing = None if self.reads.by_fire else forcing  # its patches have squares of their own
        return CoarseFields.of(grid.over(self.extent.pad(SQUARE)), forcing, self.issued)

    def window(self, layers: Mapping[str, Maps], wanted: Box) -> Window:
        """Over as much of a box as lies in the scene."""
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
        grid = self.environment.grid
        box, rows = wanted & grid.box, None
        if self.table is not None:
            maps = {name: layers[name] for name in ROW_MAPS if name in layers}
            rows = detections_in(maps, self.days, grid.over(box), self.table)
        coarse = self.coarse.crop(box)
        read = {name: maps for name, maps in layers.items() if name in self.reads.variables}
        return Window(
            read, self.variables, self.days, box, self.issued, self.environment, coarse, rows
        )


@dataclass(frozen=True, eq=False)
class Scene:
    """What a model reads of a cube at one issue time. Nothing is read until a block needs it."""

    grid: Grid
    layers: Mapping[str, Maps | da.Array]
    setting: _Setting
    lazy: bool
    facts: tuple[object, ...]  # that decide the setting, and are quick to hash

    @classmethod
    def of(cls, cube: xr.Dataset, reads: Reads, issued: pd.Timestamp) -> Scene:
        grid, stop = Grid.of(cube), cube.indexes["time"].get_loc(last_day_before(issued)) + 1
        variables, layers = variables_of(cube), {}
        reads_rows, reads_ground = (name in reads.variables for name in (DETECTIONS, ENVIRONMENT))
        for name in dict.fromkeys([*reads.variables, *(ROW_MAPS if reads_rows else ())]):
            if name in variables:
                count = reads.context_days if is_covariate(name) else reads.days
                layers[name] = _days_of(cube.variables[name], slice(max(stop - count, 0), stop))
        first = int(day_numbers(cube["time"][:1])[0])
        weather = forcing_of(cube[[name for name in reads.variables if name in cube.data_vars]])
        if weather is not None:  # a forecast's day starts after the data end
            later = weather[AVAILABLE].values > end_of_data(cube).to_datetime64()
            weather = weather.isel({STEP: ~later})
        tables = tables_of(cube) if reads_rows or reads_ground else xr.Dataset()
        setting = _Setting(
            range(first + max(stop - reads.days, 0), first + stop),
            hours_of(issued),
            reads,
            variables,
            Environment.of(grid, weather, tables if reads_ground else xr.Dataset()),
            Detections.of(table_of(cube), grid) if reads_rows else None,
            geostationary_rows(last_day_of(cube, issued), grid) if reads_ground else None,
            _local_store(cube),
            grid.box,
        )
        lazy = any(isinstance(maps, da.Array | SparseMaps) for maps in layers.values())
        facts = grid, setting.days, issued, reads, variables, weather, tables, setting.store
        return cls(grid, layers, setting, lazy, facts)

    def blocks(self, area: Box, corner: Box | None = None) -> list[Box]:
        """The blocks of an area, on a lattice through the corner of a box."""
        dense = sum(len(maps) for maps in self.layers.values() if _is_dense(maps))
        step, corner = CHUNK // 2 if dense > MANY_MAPS else CHUNK, corner or area
        whole = area.moved(-corner.top, -corner.left).snap(step).moved(corner.top, corner.left)
        return [block & area for block in whole.blocks(step)]

    def map_blocks(
        self, function: BlockFunction, model: Model, planes: int, area: Box, halo: int
    ) -> Any:
        """Join `function` of every block of `area` into (plane, y, x)."""
        cores = self.blocks(area)
        if self.lazy:
            return as_array(self.map(function, model, cores, halo, axes=1), "float32", planes)
        setting = replace(self.setting, extent=area.pad(halo))
        out = np.empty((planes, *area.shape), "float32")
        for core in cores:
            spans = (core.pad(halo) & self.grid.box).within(self.grid.box)
            layers = {name: _part(maps, spans) for name, maps in self.layers.items()}
            window = setting.window(layers, core.pad(halo))
            out[:, *core.within(area)] = function(model, window, core)
        return out

    def map(
        self,
        function: BlockFunction,
        model: Model,
        cores: Sequence[Box],
        halo: int,
        *shared: Delayed,
        axes: int = 0,
    ) -> Blocks:
        """A task for `function` of each block."""
        setting = replace(self.setting, extent=(cores[0] | cores[-1]).pad(halo))
        name = f"setting-{tokenize(*self.facts, setting.extent)}"
        common = [self.delayed(model), dask.delayed(setting, name, traverse=False), *shared]
        keys = [each.key for each in common]
        dense = {k: da.asarray(maps) for k, maps in self.layers.items() if _is_dense(maps)}
        identities = {**self.layers, **{name: array.name for name, array in dense.items()}}
        name = f"wfxr-{tokenize(function, keys, identities, cores)}"
        tops, lefts = sorted({core.top for core in cores}), sorted({core.left for core in cores})

        def group_of(core: Box) -> tuple[int, int]:
            return tops.index(core.top) // GROUP, lefts.index(core.left) // GROUP

        tasks, sources = {}, list(common)
        for _, group in groupby(sorted(cores, key=group_of), group_of):
            inputs, arrays = self._inputs(list(group), halo, dense)
            sources += arrays
            for core, layers in inputs.items():
                run = in_threads(partial(_run, function, list(layers), core, halo), len(cores))
                tasks[core] = Task(None, run, List(*layers.values()), *map(TaskRef, keys))
        with dask.annotate(**{RUNS_A_MODEL: True}):
            return by_block(name, {core: tasks[core] for core in cores}, sources, axes)

    @staticmethod
    def delayed(model: Model) -> Delayed:
        """The model under one key, so that each worker gets one copy."""
        devices = [stage.device for stage in model.stages]
        return dask.delayed(model, f"model-{tokenize(model.digest, devices)}", traverse=False)

    def _inputs(
        self, cores: Sequence[Box], halo: int, dense: Mapping[str, da.Array]
    ) -> tuple[dict[Box, dict[str, Any]], list[da.Array]]:
        """The layers of each block of a group, as maps or as tasks; and what those tasks read."""
        scene = self.grid.box
        boxes = {core: core.pad(halo) & scene for core in cores}
        listed = {name: maps for name, maps in self.layers.items() if name not in dense}
        inputs = {
            core: {name: _part(maps, box.within(scene)) for name, maps in listed.items()}
            for core, box in boxes.items()
        }
        busy = [at for at in cores if not self._is_empty(boxes[at], inputs[at].get("active_fire"))]
        arrays = []
        for name, maps in dense.items() if busy else ():
            source = HaloSource.of(maps, scene, busy, halo)
            arrays.append(source.array)
            for core in busy:
                inputs[core][name] = source.gather(boxes[core])
        return inputs, arrays

    def _is_empty(self, box: Box, fire: Maps | None) -> bool:
        """Whether the model is known to have nothing to say there."""
        scans = self.setting.geostationary
        listed = isinstance(fire, SparseMaps) and not len(fire.values)
        return listed and self.setting.reads.near_fire and not (scans and scans.within(box))


def _local_store(cube: xr.Dataset) -> str | None:
    tasks = cube["active_fire"].__dask_graph__() if cube["active_fire"].chunks else None
    layers = getattr(tasks, "layers", ())
    reads = any(name.startswith(("open_dataset-", "zarr-")) for name in layers)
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
    names: Sequence[str],
    core: Box,
    halo: int,
    maps: Sequence[Maps],
    model: Model,
    setting: _Setting,
    *shared: Any,
) -> Any:
    window = setting.window(dict(zip(names, maps, strict=True)), core.pad(halo))
    return function(model, window, core, *shared)


def in_threads(function: Callable, blocks: int) -> Callable:
    """The function, to run as a task for one of so many blocks. Dask's threads share out the
    cores, so torch takes one each unless it is alone.
    """
    return partial(_in_threads, function, blocks)


def _in_threads(function: Callable, blocks: int, *arguments: Any) -> Any:
    is_alone = threading.current_thread() is threading.main_thread() or blocks == 1
    with torch_threads(CORES if is_alone and not _on_a_worker() else 1):
        return function(*arguments)


def _on_a_worker() -> bool:
    worker = sys.modules.get("distributed.worker")  # which is slow to import
    return worker is not None and hasattr(worker.thread_state, "execution_state")
