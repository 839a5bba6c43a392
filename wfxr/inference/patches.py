"""Run a network that exists only near fire on those patches alone, packed side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import ceil
from operator import or_

import numpy as np
import torch
from scipy import ndimage

from wfxr.cube.detections import Detections
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import pixels_where
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.distinct import distinct_pixels, has_few_distinct
from wfxr.cube.windows.window import Window
from wfxr.inference.mosaic import pack
from wfxr.models.contract import Output
from wfxr.models.gated import CELL, GatedStage
from wfxr.models.runs import QUAD, SpreadKernels

STRIP = 2**16  # pixels that are encoded at once; more would leave the processor's cache


@dataclass(frozen=True)
class Patch:
    cells: Box
    support: np.ndarray
    kept: Box  # the cells that it speaks for; any others are its halo

    def pieces(self, most: int, halo: int) -> Iterator[Patch]:
        """The patch; or, if that would take too much memory, parts of so many cells a side."""
        if self.support.size <= (most + 2 * halo) ** 2:
            yield self
            return
        side = ceil(max(self.kept.shape) / ceil(max(self.kept.shape) / most))
        for kept in self.kept.blocks(side):
            if self.support[kept.within(self.cells)].any():
                cells = kept.pad(halo) & self.cells
                yield Patch(cells, self.support[cells.within(self.cells)], kept)


def run_patches(
    stage: GatedStage, window: Window, area: Box, outputs: Sequence[Output]
) -> np.ndarray:
    """Probabilities over `area`. They equal those of one pass over all of the window."""
    if (near := near_field(stage, window, area, outputs, from_afar=True)) is None:
        return np.zeros((len(outputs), *area.shape), "float32")
    pixels, kernels = near
    with torch.inference_mode():
        return stage.finish(np.require(pixels.paint(area), None, "W"), kernels, area, outputs)


def near_field(
    stage: GatedStage, window: Window, area: Box, outputs: Sequence[Output], *, from_afar: bool
) -> tuple[Pixels, SpreadKernels | None] | None:
    """The values of the stage's `near` in an area, and its spread kernels; None if it has no fire.

    With `from_afar`, the kernels include those outside the area that can reach it.
    """
    whole = _patches(stage, window, area, outputs if from_afar else ())
    patches = [part for one in whole for part in one.pieces(stage.piece_cells, stage.halo_cells)]
    if not patches:
        return None
    found, runs = [], []
    encode = _encoder(stage, window, reduce(or_, (patch.cells for patch in whole)).scale(CELL))
    for shape, corners in pack([patch.cells.shape for patch in patches]):
        canvas = Box(0, 0, *shape)
        spots = {Box(*corner, *patches[n].cells.shape): patches[n] for n, corner in corners.items()}
        (support, kept), shift = np.zeros((2, *shape), "float32"), np.zeros((2, *shape), "int64")
        for spot, patch in spots.items():
            at = spot.within(canvas)
            support[at], kept[at][patch.kept.within(patch.cells)] = patch.support, 1
            shift[:, *at] = [[[patch.cells.top - spot.top]], [[patch.cells.left - spot.left]]]
        pixels = {spot.scale(CELL): patch.cells.scale(CELL) for spot, patch in spots.items()}
        x = encode(canvas.scale(CELL), pixels).transpose(2, 0, 1)
        with stage.running() as (running, device):
            inputs, within = (torch.as_tensor(a, device=device) for a in (x, support[None]))
            near, kernels = running.near(inputs[None], within[None], outputs)
        found.append(_on_the_ground(near.cpu().numpy(), support * kept > 0, shift).within(area))
        if kernels:
            kernels, quads = kernels.cpu(), CELL // QUAD
            cell = kernels.row.numpy() // quads, kernels.col.numpy() // quads
            runs.append(kernels.moved(*torch.from_numpy(quads * shift[:, *cell]))[kept[cell] > 0])
    return Pixels.join(found), SpreadKernels.join(runs) if runs else None


def _on_the_ground(maps: np.ndarray, cells: np.ndarray, shift: np.ndarray) -> Pixels:
    """The pixels of some cells of a canvas, given how far each cell lies from its ground."""
    is_kept = cells.repeat(CELL, 0).repeat(CELL, 1)
    y, x = pixels_where(is_kept)
    row, col = CELL * shift[:, y // CELL, x // CELL] + [y, x]
    return Pixels.at(row, col, maps.reshape(len(maps), -1).compress(is_kept.ravel(), axis=1))


def _encoder(
    stage: GatedStage, window: Window, extent: Box
) -> Callable[[Box, Mapping[Box, Box]], np.ndarray]:
    """Fills a canvas, as (y, x, channel), given the ground within `extent` for each spot on it."""

    def strip_by_strip(canvas: Box, spots: Mapping[Box, Box]) -> np.ndarray:
        x = np.zeros((*canvas.shape, stage.inputs), "float32")
        for spot, box in spots.items():
            step = max(STRIP // box.width, CELL)
            for top in range(box.top, box.bottom, step):
                strip = Box(top, box.left, step, box.width) & box
                encoded = stage.encode(window.history(stage.reads.days, strip))
                x[spot.within(canvas)][strip.within(box)] = encoded.transpose(1, 2, 0)
        return x

    def as_mosaic(canvas: Box, spots: Mapping[Box, Box]) -> np.ndarray:
        mosaic = _mosaic(window, front, canvas, spots)
        return stage.encode(mosaic.history(stage.reads.days)).transpose(1, 2, 0)

    if not stage.encodes_by_pixel:
        front = Pixels.at(*stage.front(window))
        return as_mosaic
    if not has_few_distinct(window):
        return strip_by_strip
    distinct, places = distinct_pixels(window, extent)
    table = np.ascontiguousarray(stage.encode(distinct.history(stage.reads.days))[:, 0].T)

    def from_table(canvas: Box, spots: Mapping[Box, Box]) -> np.ndarray:
        chosen = np.zeros(canvas.shape, np.intp)
        for spot, box in spots.items():
            chosen[spot.within(canvas)] = places[box.within(extent)]
        return table.take(chosen, axis=0)

    return from_table


def _mosaic(window: Window, front: Pixels, canvas: Box, spots: Mapping[Box, Box]) -> Window:
    """A window over a canvas. The ground between its spots is the first one's corner."""
    first = next(iter(spots.values()))
    y, x = (np.full(canvas.shape, edge + 0.5) for edge in (first.top, first.left))
    for spot, box in spots.items():
        y[spot.within(canvas)] = np.arange(box.top + 0.5, box.bottom)[:, None]
        x[spot.within(canvas)] = np.arange(box.left + 0.5, box.right)

    def moved(rows: Detections | None) -> Detections:
        """The rows of each spot, where it lies. A patch's own front keeps a quad from its edge,
        and any other's there would be felt in the next spot.
        """
        assert rows is not None
        is_front = Pixels.at(rows.row, rows.col).find_in(front) >= 0
        chosen = []
        for box in spots.values():
            own = np.flatnonzero(box.holds(rows.y, rows.x))
            chosen.append(own[~is_front[own] | box.pad(-QUAD).holds(rows.y[own], rows.x[own])])
        shifts = [(spot.top - box.top, spot.left - box.left) for spot, box in spots.items()]
        found = rows[np.concatenate(chosen)]
        down, right = np.repeat(shifts, [len(numbers) for numbers in chosen], axis=0).T
        return found.moved(found.y + down, found.x + right).in_order()

    ground, middle = window.environment, np.s_[CELL // 2 :: CELL, CELL // 2 :: CELL]
    coarse = CoarseFields.at(ground.grid, ground.forcing, window.issued, y[middle], x[middle], CELL)
    return window.resampled(y, x, coarse, moved(window.detections), moved(window.geostationary))


def _patches(
    stage: GatedStage, window: Window, area: Box, outputs: Sequence[Output]
) -> list[Patch]:
    """The parts of the support that touch the area, or from which fire can run into it.

    A patch inside a larger patch's bounding box is run with it.
    """
    rows, cols = stage.front(window)
    cells = (area.pad(stage.receptive_field(outputs)) & window.box.pad(stage.overhang)).cells(CELL)
    front = Pixels.at(rows, cols).within(cells.scale(CELL))
    if not len(front):
        return []
    cells &= Box.around(front.row, front.col).cells(CELL).pad(stage.halo_cells)
    quads = cells.scale(CELL // QUAD)
    counts = np.zeros((1, 1, *quads.shape), "float32")
    np.add.at(counts[0, 0], (front.row // QUAD - quads.top, front.col // QUAD - quads.left), 1)
    support = stage.network.support(torch.from_numpy(counts))[0, 0].numpy() > 0
    run_length = stage.run_length(torch.from_numpy(counts), outputs)[0, 0].numpy()

    core = area.cells(CELL)
    down, across = (
        np.maximum(np.maximum(start - at, at + 1 - stop), 0)
        for at, start, stop in (
            (np.arange(cells.top, cells.bottom), core.top, core.bottom),
            (np.arange(cells.left, cells.right), core.left, core.right),
        )
    )
    distance = np.maximum(down[:, None], across)  # in cells
    needed = support & (distance <= np.ceil(run_length / CELL))
    support &= ndimage.maximum_filter(needed, 2 * stage.halo_cells + 1)

    labels, _ = ndimage.label(support, np.ones((3, 3)))
    boxes, sizes = ndimage.find_objects(labels), np.bincount(labels.ravel())
    waiting, patches = np.isin(np.arange(len(sizes)), labels[needed]), []
    for label in sorted(np.flatnonzero(waiting), key=lambda label: -sizes[label]):
        if waiting[label]:
            box = boxes[label - 1]
            within = waiting & (np.bincount(labels[box].ravel(), minlength=len(sizes)) == sizes)
            kept = Box.around(*np.nonzero(needed[box] & within[labels[box]]))
            own = cells.part(*box)
            patches.append(Patch(own, within[labels[box]], kept.moved(own.top, own.left)))
            waiting &= ~within
    return patches
