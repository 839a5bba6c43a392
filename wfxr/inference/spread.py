"""One block of an outlook: each fire throws its own hazard, and a pixel goes to the strongest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np
import torch

from wfxr.cube.results import NEARLY_SURE
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import SparseMaps, grouped
from wfxr.cube.windows.window import Window
from wfxr.fires.burning import Burning
from wfxr.inference.obstacles import Obstacles
from wfxr.inference.patches import near_field, run_patches
from wfxr.models.contract import Question, answering
from wfxr.models.gated import GatedStage
from wfxr.models.model import Model
from wfxr.models.outlook import OutlookStage
from wfxr.models.outlook_inputs import BURNED, MOVED
from wfxr.models.runs import QUAD


def spread(model: Model, window: Window, core: Box, burning: Burning) -> np.ndarray:
    """The probability by each horizon, and then each pixel's fire, counted from 1."""
    stage = model.outlook
    assert isinstance(stage, GatedStage)
    outputs = answering(Question.WITHIN, stage.gives)
    if not burning.touches(window.box):
        return np.broadcast_to(np.float32(0), (len(outputs) + 1, *core.shape))

    burning = burning.within(window.box)
    out = np.zeros((len(outputs) + 1, *core.shape), "float32")
    probability, owner = out[:-1], out[-1]
    obstacles = Obstacles(
        window.environment, burning, window.box | core, stage.longest_run(outputs)
    )
    if isinstance(stage, OutlookStage):
        _share_out(stage, _from_fires(window, burning), core, obstacles, probability, owner)
        flat, reached = probability.reshape(len(outputs), -1), np.flatnonzero(owner > 0)
        flat[:, reached] = stage.from_hazard(torch.from_numpy(flat[:, reached]), outputs).clamp(
            max=NEARLY_SURE
        )
    else:  # a joint network says where fire will be detected, and not which fire
        probability[:] = np.minimum(
            run_patches(stage, window, core, outputs), NEARLY_SURE
        ) * ~obstacles.over(core)
        owner[:] = burning.likeliest_map(core, probability[-1] > 0) + 1
    fire, row, col = burning.burned_in(core)
    probability[:, row, col], owner[row, col] = 1, fire + 1
    return out


def _from_fires(window: Window, burning: Burning) -> Window:
    """With the rows and the perimeters of the wildfires that are not out."""
    box, moved = window.box, burning.front_pixels[1:, burning.front["is_moved"].to_numpy()]
    pixels = {BURNED: burning.burned_in(box)[1:], MOVED: moved - [[box.top], [box.left]]}
    window = replace(window, detections=burning.detections, geostationary=burning.geostationary)
    return window.assign(**{name: _marked(box, *at) for name, at in pixels.items()})


def _marked(box: Box, row: np.ndarray, col: np.ndarray) -> SparseMaps:
    ones, background = np.ones(len(row), "float32"), np.zeros((1, 1), "float32")
    return SparseMaps((1, *box.shape), 0 * row, row, col, ones, background)


def _share_out(
    stage: OutlookStage,
    window: Window,
    core: Box,
    obstacles: Obstacles,
    total: np.ndarray,
    owner: np.ndarray,
) -> None:
    """Add each fire's hazard to the total, and make it the owner where it throws the most."""
    most = np.zeros(core.shape, "float32")
    front = obstacles.burning.front_pixels
    fronts = {fire: front[1:, own] for fire, own in grouped(front[0])}
    for fire, box, hazard in _by_fire(stage, window, core, obstacles.burning):
        obstacles.hold_back(hazard, box, fronts[fire])
        at, strength = box.within(core), hazard.sum(axis=0)
        total[:, *at] += hazard
        owner[at][strength > most[at]] = fire + 1
        np.maximum(most[at], strength, out=most[at])


def _by_fire(
    stage: OutlookStage, window: Window, core: Box, burning: Burning
) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Each fire that reaches the core, a box that holds its hazard there, and that hazard."""
    if (near := near_field(stage, window, core, stage.gives)) is None:
        return
    spared, reached = near.over(core, -1), np.flatnonzero(near.values[-2] > 0)
    row, col, close = near.row[reached], near.col[reached], near.values[:-1, reached]
    nearest, runs = dict(grouped(burning.likeliest_at(row, col))), {}
    if sources := near.runs:
        middles = (QUAD * at.numpy() + (QUAD - 1) / 2 for at in (sources.row, sources.col))
        runs = {fire: sources[own] for fire, own in grouped(burning.fire_at(*middles))}
    shares = stage.share_kept(burning.sizes)
    for fire in sorted(nearest.keys() | runs.keys()):
        own = nearest.get(fire, reached[:0])
        boxes = [Box.around(row[own], col[own])] if len(own) else []
        if fire in runs and (reach := runs[fire].reach.pad(1).scale(QUAD) & core):
            box = reduce(or_, boxes, reach)
            hazard = stage.thrown(runs[fire], box) * (1 - spared[box.within(core)])
        elif boxes:
            hazard = np.zeros((len(close), *(box := boxes[0]).shape), "float32")
        else:
            continue
        hazard[:, row[own] - box.top, col[own] - box.left] += close[:, own]
        hazard *= np.float32(shares[fire])
        yield fire, box, hazard
