"""Days that a cube's coverage says are incomplete. No pixel is read to find them."""

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import missed_overpasses
from wfxr.cube.schema import without_margin
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import EMPTY_DAY, MISSING_AFTERNOON, MISSING_NIGHT

Gaps = dict[pd.Timestamp, str]  # each day's reason


def stopping_early(cube: xr.Dataset) -> Gaps:
    """Days whose data stop before the last overpass somewhere in the scene."""
    grid, gaps = Grid.of(without_margin(cube)), {}
    longitude, _ = grid.orientation(grid.height // 2, np.linspace(0, grid.width - 1, 16))
    for day, until in _by_day(cube, "observed_until").items():
        if until < 24 and (missed := missed_overpasses(until, longitude)).any():
            low, high = f"{missed.min():.0%}", f"{missed.max():.0%}"
            share = low if low == high else f"{low} to {high}, by longitude,"
            hour, minute = divmod(round(until * 60), 60)
            clock = f"{hour:02}:{minute:02} UTC"
            gaps[day] = f"data stop at {clock}, with about {share} of its overpasses to come"
    return gaps


def incomplete_days(cube: xr.Dataset) -> Gaps:
    names = {MISSING_NIGHT: "at night", MISSING_AFTERNOON: "in the afternoon"}
    codes, missing = _by_day(cube, "missing_overpass"), {}
    for day, code in codes[codes > 0].items():
        when = names.get(code % EMPTY_DAY, "all day")
        missing[day] = f"next to no detections {when}, after busy days"
    return dict(sorted((missing | stopping_early(cube)).items()))


def _by_day(cube: xr.Dataset, name: str) -> pd.Series:
    """A variable's value on each day. It is empty if the cube lacks it, or has it as maps."""
    if name not in cube.variables or "x" in cube[name].dims:
        return pd.Series(dtype=float)
    return pd.Series(np.broadcast_to(cube[name], cube.sizes["time"]), cube.indexes["time"], float)
