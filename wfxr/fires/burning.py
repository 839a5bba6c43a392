"""What an outlook starts from: the wildfires that are not out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.detections import Detections
from wfxr.cube.space.box import Box
from wfxr.fires.names import NO_FIRE

TOGETHER = 4  # pixels a side, that go to one fire
AGEING = 4  # pixels further off that a front counts as being, for each day of its age
SPECK = 6  # and for being a speck
FULL_SIZE = 20  # pixels of front, from which a fire is no speck at all


@dataclass(frozen=True, eq=False)
class Burning:
    """Rows and columns count from the CRS's origin. A `fire` is a place in `ids`."""

    ids: np.ndarray
    sizes: np.ndarray  # pixels that each burned in three days; infinite if scans see it burning
    detections: Detections
    geostationary: Detections
    burned: pd.DataFrame  # the fire, row and col of each pixel inside a perimeter
    # The same where it was lately seen burning, the `age` of that in hours, and whether the fire's
    # clock `is_moved` forward for want of a look.
    front: pd.DataFrame
    # The row, col and `value` of each pixel that the outlook's further maps mark.
    hours_since_fire: pd.DataFrame
    static_heat: pd.DataFrame

    def touches(self, box: Box) -> bool:
        return box.holds(*self._burned[1:]).any() or box.holds(*self.front_pixels[1:]).any()

    def within(self, box: Box) -> Burning:
        burned = self.burned.take(np.flatnonzero(box.holds(*self._burned[1:])))
        front = self.front.take(np.flatnonzero(box.holds(*self.front_pixels[1:])))
        rows = {name: getattr(self, name).within(box) for name in ("detections", "geostationary")}
        return replace(self, burned=burned, front=front, **rows)

    def burned_in(self, box: Box) -> np.ndarray:
        """The fire, row and column of each burned pixel of a box, counted from its corner."""
        pixels = self._burned[:, box.holds(*self._burned[1:])]
        return pixels - [[0], [box.top], [box.left]]

    def fire_at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """That whose front lies nearest."""
        tree = KDTree(self.front_pixels[1:].T, balanced_tree=False)
        _, nearest = tree.query(np.column_stack([row, col]))
        return self.front_pixels[0, nearest]

    def likeliest(self, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fire that would have reached each place, or -1; and from how many pixels away.
        A running front takes precedence over an old one or a speck that is nearer.
        """
        if self.front.empty:
            return np.full(len(row), -1), np.full(len(row), np.inf)
        _, nearest = self._tree.query(np.column_stack([row, col, 0 * row]))
        down, right, _ = self._tree.data[nearest].T
        return self.front_pixels[0, nearest], np.hypot(row - down, col - right)

    def likeliest_at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """The same fire for many pixels, worked out once for each small square."""
        square, _ = pd.factorize(row // TOGETHER * 2**32 + col // TOGETHER)
        middles = np.zeros((2, square.max(initial=-1) + 1))
        middles[:, square] = np.array([row, col]) // TOGETHER * TOGETHER + (TOGETHER - 1) / 2
        return self.likeliest(*middles)[0][square]

    def likeliest_map(self, box: Box, wanted: np.ndarray) -> np.ndarray:
        """The same over a box, where it is wanted, and else -1."""
        out, (row, col) = np.full(box.shape, -1, "int32"), np.nonzero(wanted)
        out[row, col] = self.likeliest_at(row + box.top, col + box.left)
        return out

    def ids_of(self, fire: np.ndarray) -> np.ndarray:
        return np.append(self.ids, NO_FIRE)[fire]

    @cached_property
    def _burned(self) -> np.ndarray:
        return np.array([self.burned[key] for key in ("fire", "row", "col")], int)

    @cached_property
    def front_pixels(self) -> np.ndarray:
        """The front's fire, row and column."""
        return np.array([self.front[key] for key in ("fire", "row", "col")], int)

    @cached_property
    def _tree(self) -> KDTree:
        (fire, row, col), age = self.front_pixels, self.front["age"].to_numpy()
        size = np.minimum(np.bincount(fire)[fire], FULL_SIZE)
        handicap = AGEING * np.maximum(age, 0) / 24 + SPECK * (1 - size / FULL_SIZE)
        return KDTree(np.column_stack([row, col, handicap]), balanced_tree=False)
