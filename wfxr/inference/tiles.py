"""Run a stage over a window of any size. Only arrays here: no Dask and no labels.

All lattices are anchored to the CRS's origin, so a pixel's value does not depend on the window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np

from wfxr.cube.space.box import Box
from wfxr.cube.windows.crops import window_start
from wfxr.cube.windows.window import Window
from wfxr.inference.patches import run_patches
from wfxr.models.contract import WINDOW_PIXELS, Output, Question, Reads, Request
from wfxr.models.gated import GatedStage
from wfxr.models.stage import Stage

STRIDE = 48  # pixels between blended tiles
BATCH = 16


@dataclass(frozen=True)
class Tiled:
    """A `Predictor` that cuts its windows up in the way that suits its stage."""

    stage: Stage

    @property
    def reads(self) -> Reads:
        return self.stage.reads

    @property
    def gives(self) -> tuple[Output, ...]:
        return self.stage.gives

    def receptive_field(self, outputs: Sequence[Output]) -> int:
        return self.stage.receptive_field(outputs)

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        maps = [self._run(window, request.area or window.box, request) for window in windows]
        return maps[0][None] if len(maps) == 1 else np.stack(maps)

    def _run(self, window: Window, area: Box, request: Request) -> np.ndarray:
        stage = self.stage
        if stage.reads.near_fire:
            return run_patches(cast(GatedStage, stage), window, area, request.outputs)
        if stage.traits.halo is None:
            return _blend_tiles(stage, window, area, request)
        box = (area.pad(self.receptive_field(request.outputs)) & window.box).snap(stage.traits.cell)
        whole = stage.predict([window.history(stage.reads.days, box)], request)
        return whole[0, :, *area.within(box)]


def _blend_tiles(stage: Stage, window: Window, area: Box, request: Request) -> np.ndarray:
    """GroupNorm and attention see the whole tile, so tiles overlap and fade into each other."""
    if max((scene := window.box | area).shape) <= WINDOW_PIXELS:  # it is one tile, as in training
        top, left = (window_start(0, WINDOW_PIXELS, extent) for extent in scene.shape)
        tile = Box(scene.top + top, scene.left + left, WINDOW_PIXELS, WINDOW_PIXELS)
        whole = stage.predict([window.history(stage.reads.days, tile)], request)
        return whole[0, :, *area.within(tile)]
    overlap = WINDOW_PIXELS - STRIDE
    tops, lefts = (
        range((start - overlap) // STRIDE * STRIDE, stop, STRIDE)
        for start, stop in ((area.top, area.bottom), (area.left, area.right))
    )
    tiles = [Box(top, left, WINDOW_PIXELS, WINDOW_PIXELS) for top, left in product(tops, lefts)]
    if request.outputs[0].question is Question.FILLED:  # only what was not seen is kept
        days = window.only("active_fire").history(request.outputs[0].step + 1, area)
        unseen = np.logical_or.reduce(days.unseen())
        tiles = [tile for tile in tiles if unseen[(tile & area).within(area)].any()]
    rise = np.sin(np.pi / 2 * (np.arange(overlap) + 0.5) / overlap) ** 2
    fade = np.concatenate([rise, np.ones(WINDOW_PIXELS - 2 * overlap), rise[::-1]])
    weights = np.outer(fade, fade).astype("float32")  # those of overlapping tiles sum to 1
    out = np.zeros((len(request.outputs), *area.shape), "float32")
    for start in range(0, len(tiles), BATCH):
        batch = tiles[start : start + BATCH]
        maps = stage.predict([window.history(stage.reads.days, tile) for tile in batch], request)
        for tile, values in zip(batch, maps * weights, strict=True):
            common = tile & area
            out[:, *common.within(area)] += values[:, *common.within(tile)]
    return np.minimum(out, 1, out=out)
