"""Open water and barriers: fire goes round them, and over them only as embers do."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from wfxr.cube.environment import shapes, water
from wfxr.cube.environment.environment import Environment
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import grouped, pixels_where
from wfxr.fires.active import ActiveFires

EMBERS = 3e-4  # the hazard that gets past anything
DETOUR = 32  # pixels more than the straight way, by which a way round has come to nothing
FURTHEST = 384  # pixels beyond a block, to which a front and such a way can lead
STAIRS = 1.0824  # the most by which a path of steps in eight directions exceeds a straight line


@dataclass(frozen=True, eq=False)
class Obstacles:
    environment: Environment
    active: ActiveFires
    core: Box  # the block whose hazard they hold back
    longest_run: int  # pixels

    def over(self, box: Box) -> np.ndarray:
        """Where they lie. Ground inside a perimeter is no open water, whatever the map says."""
        found = water.water_over(self.environment.grid, box) == water.OPEN_WATER
        if found.any():
            found[self.active.burned.within(box).index(box)] = False
        if self._barriers.size:
            row, col = self._barriers[:, box.holds(*self._barriers)]
            found[row - box.top, col - box.left] = True
        return found

    def hold_back(self, hazard: np.ndarray, box: Box, fire: int) -> None:
        """Take one fire's hazard, (horizon, y, x), off them, and lessen it by the way round.

        It falls off with the fourth power of the way's length, as a run does with distance.
        """
        front = self._fronts[fire]
        if not (blocked := self.over(near := box | Box.around(*front))).any():
            return
        hazard *= ~blocked[box.within(near)]
        rows, cols = pixels_where(hazard[-1] > EMBERS)
        if not len(rows):
            return
        field = Box.around(rows + box.top, cols + box.left) | Box.around(*front)
        if not blocked[field.within(near)].any():  # every straight way is open
            return
        # Any way that counts lies within an ellipse.
        longest = min(max(field.shape), self.longest_run)
        field = field.pad(1 + int(np.sqrt((STAIRS * (longest + DETOUR)) ** 2 - longest**2) / 2))
        blocked, starts = self.over(field), np.zeros(field.shape, bool)
        starts[front[0] - field.top, front[1] - field.left] = True
        if (starts & ~blocked).any():
            starts &= ~blocked
        at = rows + box.top - field.top, cols + box.left - field.left
        straight = ndimage.distance_transform_edt(~starts)[at]
        ways = _ways(~blocked | starts, starts, STAIRS * (straight.max() + DETOUR))
        way = np.maximum(ways[at] / STAIRS, straight)
        embers = np.minimum(hazard[:, rows, cols], EMBERS)
        share = ((straight + 2) / (way + 2)) ** 4 * np.clip(2 - 2 * (way - straight) / DETOUR, 0, 1)
        hazard[:, rows, cols] = embers + (hazard[:, rows, cols] - embers) * share

    @cached_property
    def _fronts(self) -> dict[int, np.ndarray]:
        places = self.active.front.places.T
        return {fire: places[:, own] for fire, own in grouped(self.active.front.fire)}

    @cached_property
    def _barriers(self) -> np.ndarray:
        if not len(self.environment.barriers):
            return np.zeros((2, 0), int)
        return shapes.touched(self.environment.barriers, self.core.pad(FURTHEST))[1:]


def _ways(is_open: np.ndarray, starts: np.ndarray, longest: float) -> np.ndarray:
    """The length of the shortest way to each pixel. None slips diagonally between two obstacles."""
    width, free = is_open.shape[1], np.pad(is_open, 1)
    east, west, south = free[1:-1, 2:], free[1:-1, :-2], free[2:, 1:-1]
    steps = [east, west & south & free[2:, :-2], south, east & south & free[2:, 2:]]
    allowed = np.stack(steps, axis=-1) & is_open[..., None]
    pixel, step = np.divmod(np.flatnonzero(allowed), 4)
    ends = pixel + np.array([1, width - 1, width, width + 1])[step]
    graph = sparse.csr_array((np.sqrt(1 + step % 2), (pixel, ends)), (is_open.size,) * 2)
    lengths = dijkstra(graph, False, np.flatnonzero(starts), limit=longest, min_only=True)
    return lengths.reshape(is_open.shape)
