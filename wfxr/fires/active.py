"""What an outlook starts from: the wildfires that are not out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.arrays import unthreaded_product
from wfxr.cube.detections import Detections
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.box import Box
from wfxr.fires.ids import NO_FIRE

SQUARE_PIXELS = 4  # a side, that go to one fire
AGEING_PIXELS = 4  # further off that a front counts as being, for each day of its age
SPECK_PIXELS = 6  # and for being a speck
FULL_SIZE = 20  # pixels of front, from which a fire is no speck at all
FADING_HOURS = 150  # in which the daily growth of a fire that burns on falls to 1/e
UNCAUGHT = 5  # the hazard of an ignition that is not caught, over that of a new fire of its size


@dataclass(frozen=True, eq=False)
class ActiveFires:
    """The fire of each pixel is a place in `ids`."""

    ids: np.ndarray
    sizes: np.ndarray  # pixels that each burned in three days; infinite if scans see it burning
    skipped: np.ndarray  # hours by which each one's clock was put forward, for want of a look
    is_assumed: np.ndarray  # whether each is an ignition
    detections: Detections
    scans: Detections
    burned: Pixels  # inside a perimeter
    front: Pixels  # where fire was lately seen, with the hours since then

    def within(self, box: Box) -> ActiveFires:
        tables = ("detections", "scans", "burned", "front")
        return replace(self, **{name: getattr(self, name).within(box) for name in tables})

    def as_it_stands(self, hazard: np.ndarray, fire: int) -> np.ndarray:
        """A fire's hazard, as (horizon, y, x), with what a network is not shown: that it has grown
        in the hours that were skipped, or that it is not caught.
        """
        if self.skipped[fire]:
            hours = np.add(HORIZONS, self.skipped[fire])
            weights = np.array([np.interp(hours, HORIZONS, own) for own in np.eye(len(HORIZONS))])
            beyond = np.maximum(hours - HORIZONS[-1], 0)
            last_spans = -FADING_HOURS * np.expm1(-beyond / FADING_HOURS) / np.diff(HORIZONS)[-1]
            weights[-2:] += [-last_spans, last_spans]
            hazard = unthreaded_product(weights.T.astype("float32"), hazard).clip(min=0)
        return UNCAUGHT * hazard if self.is_assumed[fire] else hazard

    def nearest(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """The fire whose front lies nearest to each place."""
        tree = KDTree(self.front.places, balanced_tree=False)
        return self.front.fire[tree.query(np.column_stack([row, col]))[1]]

    def likeliest(self, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fire that would have reached each place, or -1; and from how many pixels away.

        A running front takes precedence over an old one or a speck that is nearer.
        """
        if not len(self.front):
            return np.full(len(row), -1), np.full(len(row), np.inf)
        front = self.front[self._tree.query(np.column_stack([row, col, 0 * row]))[1]]
        return front.fire, np.hypot(row - front.row, col - front.col)

    def owners(self, pixels: Pixels) -> np.ndarray:
        """The likeliest fire of many pixels, worked out once for each small square."""
        squares = pixels.assign(row=pixels.row // SQUARE_PIXELS, col=pixels.col // SQUARE_PIXELS)
        square, distinct = pd.factorize(squares.keys)
        middles = np.zeros((2, len(distinct)))
        middles[:, square] = squares.row, squares.col
        return self.likeliest(*(middles * SQUARE_PIXELS + (SQUARE_PIXELS - 1) / 2))[0][square]

    def table(self, unburned: Pixels, box: Box) -> Pixels:
        """A block of an outlook, from its probabilities and their fires: with the fires' ids, and
        with the ground that has burned at a probability of 1.
        """
        burned, steps = self.burned.within(box), len(unburned.values)
        unburned = unburned[~burned.paint(box)[unburned.index(box)]]
        burned = burned.assign(values=np.ones((steps, len(burned)), "float32"))
        pixels = Pixels.join([unburned, burned])
        return pixels.assign(fire=np.append(self.ids, NO_FIRE)[pixels.fire])

    @cached_property
    def _tree(self) -> KDTree:
        size = np.minimum(np.bincount(self.front.fire)[self.front.fire], FULL_SIZE)
        days = np.maximum(self.front.values, 0) / 24
        handicap = AGEING_PIXELS * days + SPECK_PIXELS * (1 - size / FULL_SIZE)
        return KDTree(np.column_stack([self.front.places, handicap]), balanced_tree=False)
