"""The ground that burned between two times, and whose growth it was. No outlook has a say."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.pixels import Pixels
from wfxr.fires.active import FULL_SIZE
from wfxr.fires.evidence import DETECTED
from wfxr.fires.growth import APART
from wfxr.fires.tracked import ACTIVE_HOURS, TrackedFires

SPOTTING_KM = 5  # from a front, within which new fire is put down to it although they never meet
FADING = 0.4  # of a detection's weight, that is left after a day
OVERRUN_SHARE = 0.25  # of another fire's recent detections, below which a speck was overrun by it


def new_ground(fires: TrackedFires, later: TrackedFires) -> Pixels:
    """The pixels that came inside a wildfire's perimeter, each with its fire among the later."""
    new = later.grown_since(fires.now)
    is_static = later.table["static"].to_numpy()[new.fire]
    return new[(new.find_in(fires.active.burned) < 0) & ~is_static]


def successors(fires: TrackedFires, later: TrackedFires) -> np.ndarray:
    """The number that each fire has among the later ones; -1 if VIIRS had not seen it."""
    before = fires.rows(DETECTED).query("~static")["fire"]
    found = later.evidence["fire"].groupby(before).first()
    return found.reindex(fires.table.index, fill_value=-1).to_numpy()


def sources(fires: TrackedFires, successor: np.ndarray, new: Pixels) -> np.ndarray:
    """The earlier fire that each new pixel is put down to, or -1 for a new ignition.

    A fire keeps what it adds. Fires that merged share it by whose ground lay nearest, but a speck
    or a dead fire that a livelier one overran has no share. A new fire goes to a front close by.
    """
    seen, active = fires.detected, fires.active
    recent = fires.total(seen.fire, FADING ** ((fires.now - seen.values) / 24))
    liveliest = pd.Series(recent).groupby(successor).transform("max").to_numpy()
    starts = seen[(recent >= np.minimum(OVERRUN_SHARE * liveliest, FULL_SIZE))[seen.fire]]
    tree = KDTree(np.column_stack([starts.places, APART * successor[starts.fire]]))
    ends = np.column_stack([new.places, APART * new.fire])
    own = np.append(starts.fire, -1)[tree.query(ends, distance_upper_bound=APART / 2)[1]]

    burning = replace(active, front=active.front[active.front.values <= ACTIVE_HOURS])
    thrower, gap = burning.likeliest(new.row, new.col)
    return np.where((own < 0) & (gap * fires.grid.pixel_km <= SPOTTING_KM), thrower, own)
