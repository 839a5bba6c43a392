"""Rows that stand in for VIIRS's where fire is known, or assumed, to burn and it has not looked."""

from itertools import product

import numpy as np
import pandas as pd

from wfxr.cube.clock import NIGHT, SPREAD, last_pass_before
from wfxr.cube.environment.shapes import ASSUMED, UNCONTAINED
from wfxr.cube.pixels import Pixels
from wfxr.fires.coverage import Coverage

POWER_MW = 10  # about that of a pixel on a going fire's front
MOVED_PIXELS = 2  # from all that was known, past which an edge is new and not just drawn otherwise
IGNITION_PIXELS = 2  # round an ignition. Fewer would be a speck, from which no run starts.


def stand_ins(rows: pd.DataFrame, coverage: Coverage) -> pd.DataFrame:
    """Given the evidence of VIIRS and the perimeters: rows round each ignition, and along the new
    edges of the uncontained perimeters that were mapped since VIIRS last passed.
    """
    open_rows = rows[rows["state"] == UNCONTAINED]
    looked = coverage.at(*np.floor(open_rows[["y", "x"]].to_numpy().T))
    fresh = open_rows[open_rows["time"] > last_pass_before(looked - SPREAD, open_rows["lon"])]
    if len(fresh):
        own = rows[rows["fire"].isin(fresh["fire"])]
        known = own.drop(fresh.index)
        fresh = fresh[~_beside(fresh, own, 1).all(axis=0)]
        fresh = fresh[~_beside(fresh, known, MOVED_PIXELS).any(axis=0)]
    lit = rows[rows["state"] == ASSUMED]
    # Heat that shows only by day is mostly a field that is soon out, and the network knows so.
    night = lit["time"] - (lit["time"] + lit["lon"] / 15 - NIGHT) % 24
    lit = pd.concat([lit.assign(time=night), lit])
    around = (lit.assign(y=lit["y"] + y, x=lit["x"] + x) for y, x in _disc(IGNITION_PIXELS))
    return pd.concat([fresh, *around]).assign(frp=np.float32(POWER_MW))


def _disc(radius: int) -> list[tuple[int, int]]:
    steps = product(range(-radius, radius + 1), repeat=2)
    return [(y, x) for y, x in steps if np.hypot(y, x) < radius + 0.4]


def _beside(rows: pd.DataFrame, others: pd.DataFrame, radius: int) -> np.ndarray:
    """(step, row): whether each pixel of a disc round each row holds one of the others."""
    held = Pixels.at(np.floor(others["y"]), np.floor(others["x"]))
    down, right = np.array(_disc(radius)).T[..., None]
    row, col = np.floor(rows[["y", "x"]].to_numpy().T)
    around = Pixels.at((row + down).ravel(), (col + right).ravel())
    return around.find_in(held).reshape(len(down), -1) >= 0
