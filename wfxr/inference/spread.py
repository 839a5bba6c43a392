"""An outlook's table of pixels, worked out fire by fire.

The graph is built before the fires are known, so each task takes the fires of one block of ground.
A first task runs the network on them. A second lets each fire throw its own hazard, also from the
blocks round it, and gives each pixel to the fire that throws the most.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import cast

import dask
import numpy as np
import pandas as pd
import torch
import xarray as xr
from dask.base import tokenize
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from wfxr.cube.blocks import by_block, mapped
from wfxr.cube.environment.environment import Environment
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import NEARLY_SURE
from wfxr.cube.schema import MARGIN, has_box, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import grouped
from wfxr.cube.variables import DETECTIONS
from wfxr.cube.windows.window import Window
from wfxr.fires.active import ActiveFires
from wfxr.fires.spread import Spread, attributed
from wfxr.inference.obstacles import Obstacles
from wfxr.inference.outlook_windows import hazard_in_windows
from wfxr.inference.patches import near_field
from wfxr.inference.scenes import Scene, in_threads
from wfxr.inference.tiles import Tiled
from wfxr.models.contract import Output, Question, Request, answering
from wfxr.models.model import Model
from wfxr.models.outlook import OutlookStage
from wfxr.models.outlook_inputs import BURNED, MOVED
from wfxr.models.runs import QUAD, SpreadKernels
from wfxr.models.spreading import in_pixels
from wfxr.models.stage import Stage

# Throwing is many small steps. Threads that took them side by side would spend longer on handing
# over the interpreter's lock than on the work.
_THROWING = threading.Lock()
# What the network says of a block: each pixel's hazard by horizon and its resistance to runs;
# and the spread kernels.
Near = tuple[Pixels, SpreadKernels | None]


def spread_of(cube: xr.Dataset, model: Model, issued: pd.Timestamp, active: Delayed) -> Spread:
    """The lazy table of a cube's `ActiveFires`."""
    stage, outputs = _stage_of(model)
    grid, longest = Grid.of(without_margin(cube)), stage.longest_run(outputs)
    area = (grid.box.pad(MARGIN) & Grid.of(cube).box).pad(longest)
    grid, hours = grid if has_box(cube) else grid.over(area), [output.step for output in outputs]
    if not (reads := stage.reads).by_fire:
        scene, halo = Scene.of(cube, reads, issued), stage.receptive_field(outputs)
        blocks = scene.map(_predicted, model, scene.blocks(area, grid.box), halo, active)
        return Spread(grid, hours, mapped(attributed, blocks, active))

    without_rows = tuple(name for name in reads.variables if name != DETECTIONS)
    scene = Scene.of(cube, replace(reads, variables=without_rows), issued)
    cores, halo = scene.blocks(area, grid.box), stage.receptive_field(())
    seen = [core for core in cores if core.pad(halo) & scene.grid.box]
    near = scene.map(_near, model, seen, halo, active)
    kernels, tasks = mapped(_kernels, near), {}
    ground = replace(scene.setting.environment, imagery=None)
    name = f"spread-{tokenize(near[seen[0]].key)}"
    shared = scene.delayed(model), dask.delayed(ground, f"ground-{name}", traverse=False), active
    throw, given = in_threads(_thrown, len(cores)), [TaskRef(each.key) for each in shared]
    for core in cores:
        reach, own = core.pad(longest), TaskRef(near[core].key) if core in near else None
        thrown = [TaskRef(each.key) for box, each in kernels.items() if box & reach]
        tasks[core] = Task(None, throw, *given, scene.setting.issued, core, own, *thrown)
    return Spread(grid, hours, by_block(name, tasks, [*near.values(), *kernels.values(), *shared]))


def _stage_of(model: Model) -> tuple[Stage, tuple[Output, ...]]:
    assert model.outlook
    return model.outlook, answering(Question.WITHIN, model.outlook.gives)


def _predicted(model: Model, window: Window, core: Box, active: ActiveFires) -> Pixels:
    """A block's probabilities by a model that does not say which fire they are of."""
    stage, outputs = _stage_of(model)
    probability = np.zeros((len(outputs), 1, 1), "float32")
    if len(active.front.within(window.box)):
        probability = Tiled(stage).predict([window], Request(outputs, core))[0]
        obstacles = Obstacles(window.environment, active, core, stage.longest_run(outputs))
        probability = np.minimum(probability, NEARLY_SURE) * ~obstacles.over(core)
    return Pixels.of(probability, core, lambda values: values > 0)


def _near(model: Model, window: Window, core: Box, active: ActiveFires) -> Near | None:
    stage, box = cast(OutlookStage, model.outlook), window.box
    if not len(active.front.within(box)):
        return None
    own = active.within(box)
    moved = own.front.assign(values=own.skipped[own.front.fire] > 0)
    layers = {BURNED: own.burned, MOVED: moved[moved.values]}
    window = replace(window, detections=own.detections, geostationary=own.scans)
    window = window.assign(**{name: pixels.paint(box)[None] for name, pixels in layers.items()})
    if not stage.reads.near_fire:  # a user's network, which throws no runs
        return hazard_in_windows(stage, window, core), None
    return near_field(stage, window, core, stage.gives, from_afar=False)


def _kernels(near: Near | None, core: Box) -> SpreadKernels | None:
    """A block's own. A cell on its edge is also worked out with the next block."""
    kernels = near and near[1]
    return kernels and kernels[core.holds(QUAD * kernels.row.numpy(), QUAD * kernels.col.numpy())]


@torch.inference_mode()
def _thrown(
    model: Model,
    ground: Environment,
    active: ActiveFires,
    issued: float,
    core: Box,
    near: Near | None,
    *kernels: SpreadKernels | None,
) -> Pixels:
    """A block's table: its fires' hazards added up, and turned into probabilities."""
    stage = cast(OutlookStage, model.outlook)
    active, steps = active.within(core.pad(stage.receptive_field(stage.gives))), len(stage.gives)
    longest, front = stage.longest_run(stage.gives), active.front
    if not (area := len(front) and Box.around(front.row, front.col).pad(longest) & core):
        return active.table(Pixels.at([], [], np.zeros((steps, 0), "float32")), core)
    total, most = np.zeros((steps, *area.shape), "float32"), np.zeros(area.shape, "float32")
    owner = np.zeros(area.shape, "int32")
    obstacles = Obstacles(ground, active, core, longest, stage.knows_towns)
    close = near[0] if near else Pixels.at([], [], np.zeros((steps + 1, 0), "float32"))
    runs = SpreadKernels.join(parts) if (parts := list(filter(None, kernels))) else None
    with _THROWING:
        for fire, box, hazard in _by_fire(stage, close, runs, area, active):
            obstacles.hold_back(hazard, box, fire)
            at, strength = box.within(area), hazard.sum(axis=0)
            total[:, *at] += hazard
            np.copyto(owner[at], fire, where=strength > most[at])
            np.maximum(most[at], strength, out=most[at])
    reached = Pixels.of(most, area, lambda values: values > 0, owner)
    hazard = total.reshape(steps, -1).compress(most.ravel() > 0, axis=1)
    if stage.knows_towns:
        lit, towns = obstacles.towns(reached, issued)
        km, is_dense, speed = torch.from_numpy(towns)[None].split([1, 1, steps], dim=1)
        hazard[:, lit] *= stage.network.town_share(km, is_dense, speed)[0].numpy()
    probability = np.minimum(stage.from_hazard(hazard, stage.gives), NEARLY_SURE)
    return active.table(reached.assign(values=probability), core)


def _by_fire(
    stage: OutlookStage, near: Pixels, kernels: SpreadKernels | None, core: Box, active: ActiveFires
) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Each fire that reaches a block, a box that holds its hazard there, and that hazard."""
    resistance = near.assign(values=near.values[-1]).paint(core)
    near = near.assign(values=near.values[:-1])[near.values[-2] > 0]
    close, runs = dict(grouped(active.owners(near))), {}
    if kernels:
        reach = core.pad(stage.longest_run(stage.gives)).cells(QUAD)
        kernels = kernels[reach.holds(kernels.row.numpy(), kernels.col.numpy())]
        middles = (QUAD * at.numpy() + (QUAD - 1) / 2 for at in (kernels.row, kernels.col))
        runs = {fire: kernels[own] for fire, own in grouped(active.nearest(*middles))}
    shares = stage.share_kept(active.sizes).astype("float32")
    for fire in sorted(close.keys() | runs.keys()):
        own = near[close.get(fire, slice(0))]
        boxes = [Box.around(own.row, own.col)] if len(own) else []
        quads = runs[fire].reach(stage.network.calm_share).pad(1) if fire in runs else None
        if quads and (reach := quads.scale(QUAD) & core):
            box = reduce(or_, boxes, reach)
            quads = box.cells(QUAD).pad(1)
            hazard = in_pixels(stage.thrown(runs[fire], quads, stage.gives), quads, box)
            hazard *= 1 - resistance[box.within(core)]
        elif boxes:
            hazard = np.zeros((len(near.values), *(box := boxes[0]).shape), "float32")
        else:
            continue
        hazard[:, *own.index(box)] += own.values
        hazard *= shares[fire]
        yield fire, box, active.as_it_stands(hazard, fire)
