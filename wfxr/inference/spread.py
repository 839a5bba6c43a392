"""One block of an outlook: each fire throws its own hazard, and a pixel goes to the strongest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from wfxr.cube.space.box import Box
from wfxr.cube.sparse import grouped
from wfxr.cube.windows.window import Window
from wfxr.incidents.burning import Burning
from wfxr.inference.obstacles import Obstacles
from wfxr.inference.patches import near_maps, run_patches
from wfxr.models.contract import Question, answering
from wfxr.models.gated import GatedStage
from wfxr.models.model import Model
from wfxr.models.outlook import OutlookStage
from wfxr.models.outlook_inputs import BURNED
from wfxr.models.runs import QUAD

NEARLY_SURE = 0.9999  # only ground that has burned has a probability of 1


def spread(model: Model, window: Window, core: Box, burning: Burning) -> np.ndarray:
    """The probability by each horizon, and then each pixel's fire or -1, as (plane, y, x)."""
    stage, burning = model.outlook, burning.within(window.box)
    assert isinstance(stage, GatedStage)
    outputs = answering(Question.WITHIN, stage.gives)
    if burning.front.empty and burning.burned.empty:
        nothing = np.float32([0] * len(outputs) + [-1])[:, None, None]  # type: ignore[arg-type, index]
        return np.broadcast_to(nothing, (len(nothing), *core.shape))

    burned = burning.burned_map(window.box | core)
    obstacles = Obstacles(window.environment, burning, window.box | core)
    if isinstance(stage, OutlookStage):
        window = replace(window, detections=burning.detections, geostationary=burning.geostationary)
        window = window.assign(**{BURNED: burned[None, *window.box.within(obstacles.extent)] >= 0})
        hazard, fire = _shared_out(stage, window, core, obstacles)
        probability = stage.probability(hazard)
    else:  # a joint network says where fire will be detected, and not which fire
        probability = run_patches(stage, window, core, outputs)
        fire = burning.likeliest_map(core, probability[-1] > 0)

    out = np.concatenate([np.minimum(probability, NEARLY_SURE), fire[None]], dtype="float32")
    if (reached := probability[-1] > 0).any():
        box = Box.around(*np.nonzero(reached)).moved(core.top, core.left)
        row, col = np.nonzero(obstacles.over(box))
        out[:, row + box.top - core.top, col + box.left - core.left] = [[0]] * len(outputs) + [[-1]]
    row, col = np.nonzero((burned := burned[core.within(obstacles.extent)]) >= 0)
    out[:-1, row, col], out[-1, row, col] = 1, burned[row, col]
    return out


def _shared_out(
    stage: OutlookStage, window: Window, core: Box, obstacles: Obstacles
) -> tuple[np.ndarray, np.ndarray]:
    """The hazard of all fires by each horizon, and the fire that throws the most of it."""
    total = np.zeros((len(stage.gives), *core.shape), "float32")
    most, owner = np.zeros(core.shape, "float32"), np.full(core.shape, -1, "int32")
    front = obstacles.burning.front
    pixels = {
        fire: front[["row", "col"]].to_numpy()[own].T
        for fire, own in grouped(front["fire"].to_numpy())
    }
    for fire, box, hazard in _by_fire(stage, window, core, obstacles.burning):
        obstacles.hold_back(hazard, box, pixels[fire])
        at, strength = box.within(core), hazard.sum(axis=0)
        total[:, *at] += hazard
        owner[at][strength > most[at]] = fire
        np.maximum(most[at], strength, out=most[at])
    return total, owner


def _by_fire(
    stage: OutlookStage, window: Window, core: Box, burning: Burning
) -> Iterator[tuple[int, Box, np.ndarray]]:
    """Each fire that reaches the core, a box that holds its hazard there, and that hazard."""
    maps, sources = near_maps(stage, window, core, stage.gives)
    if maps is None:
        return
    near, spared = maps[:-1], maps[-1]
    nearest = burning.likeliest_map(core, near[-1] > 0)
    boxes = {
        fire: core.part(*spans)
        for fire, spans in enumerate(ndimage.find_objects(nearest + 1))
        if spans
    }
    runs = {}
    if sources:
        middles = (QUAD * at.numpy() + (QUAD - 1) / 2 for at in (sources.row, sources.col))
        runs = {fire: sources[own] for fire, own in grouped(burning.fire_at(*middles))}
    for fire in sorted(boxes.keys() | runs.keys()):
        box = boxes.get(fire)
        if fire in runs and (reach := runs[fire].reach.pad(1).scale(QUAD) & core):
            box = box | reach if box else reach
        if not box:
            continue
        at = box.within(core)
        hazard = near[:, *at] * (nearest[at] == fire)
        if fire in runs:
            hazard += stage.thrown(runs[fire], box) * (1 - spared[at])
        yield fire, box, hazard
