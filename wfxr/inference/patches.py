"""Run a network that exists only near fire on those patches alone, packed side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from wfxr.inference.histories import History
from wfxr.inference.mosaic import pack
from wfxr.models.stage import Stage

STRIP = 2**19  # values


@dataclass(frozen=True)
class Patch:
    top: int  # in the block's pixels
    left: int
    support: np.ndarray  # in cells


def run_patches(
    stage: Stage, block: History, outputs: slice, *, skip: bool
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield each patch's corner and probabilities, which are zero off its support."""
    cell, patches = stage.traits.cell, _patches(stage, block, skip)
    for shape, corners in pack([patch.support.shape for patch in patches]):
        # Channels last, as the network wants them.
        canvas = np.zeros((*np.multiply(shape, cell), stage.inputs), "float32").transpose(2, 0, 1)
        support, spots = np.zeros(shape, "float32"), []
        for number, (row, col) in corners.items():
            patch = patches[number]
            height, width = patch.support.shape
            spot = np.s_[:, row * cell : (row + height) * cell, col * cell : (col + width) * cell]
            _encode(stage, block, patch, canvas[spot])
            support[row : row + height, col : col + width] = patch.support
            spots.append((patch, spot))
        chance = stage.predict(canvas[None], outputs=outputs, support=support[None, None])[0]
        yield from ((patch.top, patch.left, chance[spot]) for patch, spot in spots)


def _encode(stage: Stage, block: History, patch: Patch, out: np.ndarray) -> None:
    """In strips that fit in the cache, since moving the channels last is slow otherwise."""
    _, height, width = out.shape
    step = max(STRIP // (width * len(out)), 8)
    for row in range(0, height, step):
        strip = out[:, row : row + step]
        strip[...] = stage.encode(block.read(patch.top + row, patch.left, *strip.shape[1:]))


def _patches(stage: Stage, block: History, skip: bool) -> list[Patch]:
    """The parts of the support that reach into the block's core. One that lies within a larger
    one's box goes along with it for nothing.
    """
    cell = stage.traits.cell
    top, left, height, width = block.place.in_cells(cell)
    burning = np.zeros((1, 1, height // cell, width // cell), "float32")
    rows, cols = np.divmod(np.flatnonzero(block.burning()), block.place.grid.width)
    burning[0, 0, (rows - top) // cell, (cols - left) // cell] = 1
    support = stage.network.support(torch.from_numpy(burning))[0, 0].numpy()  # type: ignore[operator]
    core = [
        ((span.start - at) // cell, (span.stop - 1 - at) // cell + 1)
        for span, at in zip(block.place.core, (top, left), strict=True)
    ]
    sight: Any = stage.network.sight
    near = tuple(slice(max(start - sight, 0), stop + sight) for start, stop in core)
    support, top, left = support[near], top + near[0].start * cell, left + near[1].start * cell
    if not skip:
        return [Patch(top, left, support)]
    labels, _ = ndimage.label(support, np.ones((3, 3)))
    inner = tuple(slice(a - s.start, b - s.start) for (a, b), s in zip(core, near, strict=True))
    boxes, sizes = ndimage.find_objects(labels), np.bincount(labels.ravel())
    waiting = np.isin(np.arange(len(sizes)), labels[inner])
    waiting[0], patches = False, []
    for label in sorted(np.flatnonzero(waiting), key=lambda label: -sizes[label]):
        if waiting[label]:
            box = boxes[label - 1]
            within = waiting & (np.bincount(labels[box].ravel(), minlength=len(sizes)) == sizes)
            patches.append(
                Patch(top + box[0].start * cell, left + box[1].start * cell, within[labels[box]])
            )
            waiting &= ~within
    return patches
