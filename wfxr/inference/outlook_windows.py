"""Run a user's outlook network on windows like those that it learned from."""

from dataclasses import replace
from itertools import product

import numpy as np

from wfxr.cube.pixels import Pixels
from wfxr.cube.results import NEARLY_SURE
from wfxr.cube.space.box import Box
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.window import Window
from wfxr.models.contract import Request
from wfxr.models.outlook_inputs import front_rows
from wfxr.models.stage import Stage


def hazard_in_windows(stage: Stage, block: Window, core: Box) -> Pixels:
    """The hazard by horizon in a block's core, and last a resistance to runs of 0.

    The windows overlap by half, on a lattice that is anchored to the CRS's origin. Only those with
    a front are run, since the network has seen no others. A pixel's probability is their mean,
    weighted towards the window in whose middle it lies.
    """
    size = stage.window_pixels
    fade = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    sums = np.zeros((len(stage.gives) + 1, *core.shape), "float32")  # the last is of the weights
    for box in _boxes_with_front(block, size):
        if common := box & core:
            (maps,) = stage.predict([_as_in_training(block, box)], Request(stage.gives))
            weighted = np.append(maps, np.ones((1, size, size)), axis=0) * np.outer(fade, fade)
            sums[:, *common.within(core)] += weighted[:, *common.within(box)]
    pixels = Pixels.of(sums, core, lambda weights: weights > 0)
    hazard = -np.log1p(-np.minimum(pixels.values / pixels.values[-1], NEARLY_SURE))
    hazard[-1] = 0
    return pixels.assign(values=hazard)


def _boxes_with_front(block: Window, size: int) -> list[Box]:
    half = size // 2
    places = np.concatenate([[rows.row, rows.col] for rows in front_rows(block)], axis=1)
    steps = product(np.unique(places // half * half, axis=1).T.tolist(), (0, half), (0, half))
    corners = {(top - up, left - back) for (top, left), up, back in steps}
    return [Box(top, left, size, size) for top, left in sorted(corners)]


def _as_in_training(block: Window, box: Box) -> Window:
    """A window with the weather of its middle, whose maps show the active fires' rows alone."""
    window, ground, half = block.crop(box), block.environment, box.height / 2
    middle = np.full((1, 1), box.top + half), np.full((1, 1), box.left + half)
    coarse = CoarseFields.at(ground.grid, ground.forcing, block.issued, *middle, box.height)
    return replace(window, coarse=coarse).with_detections(window.detections)
