"""What an outlook starts from: the wildfires that are not out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.detections import Detections
from wfxr.cube.space.box import Box
from wfxr.incidents.names import NO_FIRE

QUAD = 4  # pixels a side, that go to one fire together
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

    def within(self, box: Box) -> Burning:
        burned, front = (
            own[box.holds(own["row"].to_numpy(), own["col"].to_numpy())]
            for own in (self.burned, self.front)
        )
        rows = {name: getattr(self, name).within(box) for name in ("detections", "geostationary")}
        return replace(self, burned=burned, front=front, **rows)

    def burned_in(self, box: Box) -> np.ndarray:
        """The fire, row and column of each burned pixel of a box, counted from its corner."""
        pixels = self._burned[:, box.holds(*self._burned[1:])]
        return pixels - [[0], [box.top], [box.left]]

    def fire_at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """That whose front lies nearest."""
        nearest = KDTree(self.front[["row", "col"]].to_numpy()).query(np.column_stack([row, col]))[
            1
        ]
        return self.front["fire"].to_numpy()[nearest]

    def likeliest(self, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fire that would have reached each place, or -1; and from how many pixels away.
        A running front takes precedence over an old one or a speck that is nearer.
        """
        if self.front.empty:
            return np.full(len(row), -1), np.full(len(row), np.inf)
        _, nearest = self._tree.query(np.column_stack([row, col, 0 * row]))
        down, right, _ = self._tree.data[nearest].T
        return self.front["fire"].to_numpy()[nearest], np.hypot(row - down, col - right)

    def likeliest_map(self, box: Box, wanted: np.ndarray) -> np.ndarray:
        """The same over a box, where it is wanted, and else -1."""
        quads, (row, col) = box.cells(QUAD), np.nonzero(wanted)
        at = (row + box.top) // QUAD - quads.top, (col + box.left) // QUAD - quads.left
        by_quad, out = np.zeros(quads.shape, "int32"), np.full(box.shape, -1, "int32")
        by_quad[at] = 1
        down, right = np.nonzero(by_quad)
        middles = (
            QUAD * (n + start) + (QUAD - 1) / 2
            for n, start in ((down, quads.top), (right, quads.left))
        )
        by_quad[down, right] = self.likeliest(*middles)[0]
        out[row, col] = by_quad[at]
        return out

    def ids_of(self, fire: np.ndarray) -> np.ndarray:
        return np.append(self.ids, NO_FIRE)[fire]

    @cached_property
    def _burned(self) -> np.ndarray:
        return self.burned[["fire", "row", "col"]].to_numpy(int).T

    @cached_property
    def _tree(self) -> KDTree:
        size = self.front.groupby("fire")["age"].transform("size").clip(upper=FULL_SIZE)
        handicap = AGEING * self.front["age"].clip(lower=0) / 24 + SPECK * (1 - size / FULL_SIZE)
        places = np.column_stack([self.front["row"], self.front["col"], handicap])
        return KDTree(places, balanced_tree=False)
