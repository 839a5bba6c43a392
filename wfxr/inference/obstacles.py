"""Open water, barriers and cities: fire goes round them, and over them only as embers do."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from wfxr.cube.environment import built_up, shapes, water
from wfxr.cube.environment.environment import Environment
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import grouped, pixels_where
from wfxr.cube.variables import WIND
from wfxr.cube.windows.overpasses import STEP
from wfxr.fires.active import ActiveFires
from wfxr.models.outlook_inputs import SPANS, STEPS

EMBERS = 3e-4  # the hazard that gets past anything
DETOUR = 32  # pixels more than the straight way, by which a way round has come to nothing
CITY_PIXELS = 10  # into built-up ground, from which no way leads through it
UNSURE_PIXELS = 12  # from repeated detections on a lake, within which its outline is not trusted
REPEATED = 2  # so many pixels within that distance
FURTHEST = 384  # pixels beyond a block, to which a front and such a way can lead
STAIRS = 1.0824  # the most by which a path of steps in eight directions exceeds a straight line


@dataclass(frozen=True, eq=False)
class Obstacles:
    environment: Environment
    active: ActiveFires
    core: Box  # the block whose hazard they hold back
    longest_run: int  # pixels
    with_cities: bool = False

    def over(self, box: Box) -> np.ndarray:
        """Where they lie. Whatever the map says, ground inside a perimeter is no open water. Nor is
        a lake near repeated detections on it: it may be drawn amiss, or have dried up.
        """
        found = water.water_over(self.environment.grid, box) == water.OPEN_WATER
        if found.any():
            found[self.active.burned.within(box).index(box)] = False
            if len(self._on_lakes.within(box.pad(UNSURE_PIXELS))):
                found &= self._is_sure(box)
        if self._barriers.size:
            row, col = self._barriers[:, box.holds(*self._barriers)]
            found[row - box.top, col - box.left] = True
        return found

    def hold_back(self, hazard: np.ndarray, box: Box, fire: int) -> None:
        """Take one fire's hazard, (horizon, y, x), off them, and lessen it by the way round.

        It falls off with the fourth power of the way's length, as a run does with distance.
        """
        front = self._fronts[fire]
        if not (blocked := self._in_the_way(near := box | Box.around(*front), front)).any():
            return
        hazard *= ~self.over(box)
        rows, cols = pixels_where(hazard[-1] > EMBERS)
        if not len(rows):
            return
        field = Box.around(rows + box.top, cols + box.left) | Box.around(*front)
        if not blocked[field.within(near)].any():  # every straight way is open
            return
        # Any way that counts lies within an ellipse.
        longest = min(max(field.shape), self.longest_run)
        field = field.pad(1 + int(np.sqrt((STAIRS * (longest + DETOUR)) ** 2 - longest**2) / 2))
        blocked, starts = self._in_the_way(field, front), np.zeros(field.shape, bool)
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

    def towns(self, pixels: Pixels, issued: float) -> tuple[np.ndarray, np.ndarray]:
        """Which of some pixels are built up. For those, `built_up.in_town` and then the wind's
        speed in each span, which is 0 where it is not known.
        """
        grid, forcing, front = self.environment.grid, self.environment.forcing, self.active.front
        lit = np.flatnonzero(built_up.DEPTHS.at(grid, pixels.row, pixels.col))
        own, speed = pixels[lit], np.zeros((SPANS, len(lit)), "float32")
        burning = KDTree(front[front.values < STEPS * STEP].places, balanced_tree=False)
        from_front = burning.query(own.places, distance_upper_bound=built_up.DEEPEST)[0]
        if len(lit) and forcing and WIND.keys() <= forcing.fields.keys():
            wind = forcing.ahead(issued, *self.environment.lonlat(own.row + 0.5, own.col + 0.5))
            speed = np.nan_to_num(np.hypot(wind["u10"], wind["v10"]))
        return lit, np.vstack([built_up.in_town(grid, own.row, own.col, from_front), speed])

    def _in_the_way(self, box: Box, front: np.ndarray) -> np.ndarray:
        """Where they lie, and the depths of cities, but for those round a fire's own front."""
        blocked = self.over(box)
        if self.with_cities:
            deep = built_up.DEPTHS.over(self.environment.grid, box) >= CITY_PIXELS
            if deep.any():
                blocked |= deep & ~_within(Pixels.at(*front), CITY_PIXELS, box)
        return blocked

    def _is_sure(self, box: Box) -> np.ndarray:
        is_sea = water.SEA.over(self.environment.grid, box) == water.OPEN_WATER
        return is_sea | ~_within(self._on_lakes, UNSURE_PIXELS, box)

    @cached_property
    def _on_lakes(self) -> Pixels:
        """The burned pixels on a lake's open water that have others near them."""
        grid, found = self.environment.grid, self.active.burned
        found = found[water.WATER.at(grid, found.row, found.col) == water.OPEN_WATER]
        found = found[water.SEA.at(grid, found.row, found.col) == water.LAND]
        near = KDTree(found.places).query_ball_point(
            found.places, UNSURE_PIXELS, return_length=True
        )
        return found[near >= REPEATED]

    @cached_property
    def _fronts(self) -> dict[int, np.ndarray]:
        places = self.active.front.places.T
        return {fire: places[:, own] for fire, own in grouped(self.active.front.fire)}

    @cached_property
    def _barriers(self) -> np.ndarray:
        if not len(self.environment.barriers):
            return np.zeros((2, 0), int)
        return shapes.touched(self.environment.barriers, self.core.pad(FURTHEST))[1:]


def _within(pixels: Pixels, radius: int, box: Box) -> np.ndarray:
    """A map of the ground within some pixels of any of these."""
    held = Pixels.at(pixels.row, pixels.col).paint(wide := box.pad(radius))
    return (held.any() & (ndimage.distance_transform_edt(~held) <= radius))[box.within(wide)]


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
