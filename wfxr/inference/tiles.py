"""Run a stage over one block of a scene. Only arrays here: no Dask and no labels.

All lattices are anchored to the CRS's origin, so a pixel's value does not depend on the block.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from wfxr.cube import noise
from wfxr.inference.histories import Box, History
from wfxr.inference.patches import run_patches
from wfxr.models.stage import TILE, Stage

STRIDE = 48  # pixels between blended tiles
BATCH = 16


@dataclass(frozen=True)
class Request:
    outputs: slice  # of the stage's outputs
    keys: tuple[int, ...] | None = None  # of the noise, if the stage is to sample
    skip: bool = True  # leave out work whose answer is known


def halo_of(stage: Stage) -> int:
    """How many pixels of neighbours a block needs."""
    halo, cell = stage.traits.halo, stage.traits.cell
    return TILE if halo is None else halo + cell - 1


def run_block(stage: Stage, block: History, request: Request) -> np.ndarray:
    """Probabilities over the block's core: (output, y, x)."""
    shape = [span.stop - span.start for span in (request.outputs, *block.place.core)]
    out = np.zeros(shape, "float32")
    if stage.traits.halo is None:
        pieces = _blended_tiles(stage, block, request)
    elif hasattr(stage.network, "support"):
        pieces = run_patches(stage, block, request.outputs, skip=request.skip)
    else:
        pieces = _whole(stage, block, request)
    for top, left, piece in pieces:
        top, left = top - block.place.core[0].start, left - block.place.core[1].start
        part = piece[:, max(-top, 0) : shape[1] - top, max(-left, 0) : shape[2] - left]
        top, left = max(top, 0), max(left, 0)
        out[:, top : top + part.shape[1], left : left + part.shape[2]] += part
    return np.minimum(out, 1, out=out) if stage.traits.halo is None else out


def draws(keys: tuple[int, ...], top: int, left: int, height: int, width: int) -> np.ndarray:
    """Two planes of uniform noise, fixed to the ground."""
    rows, cols = top + np.arange(height)[:, None], left + np.arange(width)
    return noise.uniform(*keys, np.arange(2)[:, None, None], rows, cols)


Pieces = Iterator[tuple[int, int, np.ndarray]]  # top, left, and values to add there


def _whole(stage: Stage, block: History, request: Request) -> Pieces:
    top, left, _, _ = place = block.place.in_cells(stage.traits.cell)
    x = stage.encode(block.read(*place))[None]
    yield top, left, stage.predict(x, _noise(block, request, [place]), request.outputs)[0]


def _blended_tiles(stage: Stage, block: History, request: Request) -> Pieces:
    """GroupNorm and attention see the whole tile, so tiles overlap and fade into each other."""
    starts = [
        range(core.start - TILE + 1 + (TILE - 1 - core.start - at) % STRIDE, core.stop, STRIDE)
        for core, at in zip(block.place.core, block.place.grid.origin, strict=True)
    ]
    places = [(top, left, TILE, TILE) for top, left in product(*starts)]
    if request.skip and stage.role == "reconstructor":
        unseen = np.broadcast_to(block.unseen()[0], block.place.grid.shape)
        places = [
            (top, left, height, width)
            for top, left, height, width in places
            if unseen[max(top, 0) : top + height, max(left, 0) : left + width].any()
        ]
    overlap = TILE - STRIDE
    rise = np.sin(np.pi / 2 * (np.arange(overlap) + 0.5) / overlap) ** 2
    fade = np.concatenate([rise, np.ones(TILE - 2 * overlap), rise[::-1]])
    weights = np.outer(fade, fade).astype("float32")  # those of overlapping tiles sum to 1
    for start in range(0, len(places), BATCH):
        batch = places[start : start + BATCH]
        x = np.stack([stage.encode(block.read(*place)) for place in batch])
        tiles = stage.predict(x, _noise(block, request, batch), request.outputs)
        for (top, left, _, _), tile in zip(batch, tiles, strict=True):
            yield top, left, tile * weights


def _noise(block: History, request: Request, places: list[Box]) -> np.ndarray | None:
    if request.keys is None:
        return None
    row, col = block.place.grid.origin
    return np.stack([draws(request.keys, row + t, col + x, h, w) for t, x, h, w in places])
