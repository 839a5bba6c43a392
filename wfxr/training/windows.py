"""Where and when to cut windows from fires: a few days round the burning front."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from xbatcher import BatchGenerator

from wfxr.cube.fire import Fire
from wfxr.cube.space.box import Box
from wfxr.cube.windows.crops import HISTORY, centroid, window_start
from wfxr.cube.windows.window import Window

Placement = Literal["centroid", "front"]
COLUMNS = ["fire", "day", "row", "col", "recent"]


class Windows:
    """Every usable window of some fires. `read` gives `history` days and then `leads` more.

    With `placement="centroid"` each whole day is the target of one window, centred as in the
    paper. With `"front"`, windows are centred on burning pixels drawn at random, and their number
    grows with the length of front that burns on from day to day. Both look at the history alone.
    """

    def __init__(
        self,
        fires: Sequence[Fire],
        variables: Sequence[str],
        *,
        history: int,
        leads: int,
        size: int,
        placement: Placement,
    ) -> None:
        self.fires, self.variables = list(fires), list(variables)
        self.history, self.leads, self.size = history, leads, size
        places = [
            (number, *place)
            for number, fire in enumerate(fires)
            for place in _places(fire, placement, fire.whole_days)
        ]
        self.index = pd.DataFrame(places, columns=COLUMNS, dtype="int32")
        self._rows = self.index.to_numpy()
        # xbatcher's runs of days, counted from a fire's first; the nth is for the target day n.
        longest = max(len(fire.days) for fire in fires)
        days = xr.DataArray(np.arange(-history, longest + leads), dims="time")
        runs = BatchGenerator(days, {"time": history + leads}, {"time": history + leads - 1})
        self._runs = [range(int(run[0]), int(run[-1]) + 1) for run in runs]

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, index: pd.DataFrame) -> Windows:
        """The windows in some rows of `index`."""
        chosen = copy.copy(self)
        chosen.index, chosen._rows = index.reset_index(drop=True), index.to_numpy()
        return chosen

    def joined(self, other: Windows) -> Windows:
        """These and those of other fires, at this size."""
        theirs = other.index.assign(fire=other.index["fire"] + len(self.fires))
        both = self.subset(pd.concat([self.index, theirs]))
        both.fires, both._runs = self.fires + other.fires, max(self._runs, other._runs, key=len)
        return both

    def fire_number(self, number: int) -> int:
        return int(self._rows[number, 0])

    def fire(self, number: int) -> Fire:
        return self.fires[self.fire_number(number)]

    def day(self, number: int) -> int:
        """Counted from the fire's first."""
        return int(self._rows[number, 1])

    def place(self, number: int, shift: Sequence[int]) -> tuple[range, Box, float]:
        """A window's days, box and issue time, which is the start of its target day."""
        fire, (_, day, row, col, _) = self.fire(number), self._rows[number].tolist()
        top = window_start(row + shift[0], self.size, fire.grid.height)
        left = window_start(col + shift[1], self.size, fire.grid.width)
        box = fire.grid.box.part(slice(top, top + self.size), slice(left, left + self.size))
        first, run = fire.day_numbers.start, self._runs[day]
        return range(first + run.start, first + run.stop), box, 24 * (first + day)

    def read(self, number: int, shift: Sequence[int] = (0, 0)) -> Window:
        days, box, issued = self.place(number, shift)
        return self.fire(number).window([*self.variables, "trusted_until"], days, box, issued)


def _places(
    fire: Fire, placement: Placement, usable: np.ndarray
) -> Iterator[tuple[int, int, int, int]]:
    """Each window's target day, centre, and the pixel-days that burned in the fire just before."""
    rng = np.random.default_rng(list(fire.name.encode()))
    height, width = fire.grid.shape
    recent: list[np.ndarray] = []
    for day in range(len(fire.days)):
        maps = fire.read(["active_fire"], slice(day, day + 1), slice(0, height), slice(0, width))
        fire_map = maps["active_fire"]
        if day and usable[day] and not np.isnan(fire_map).all():
            burned = np.concatenate(recent)
            if placement == "centroid":
                latest = next((pixels for pixels in recent[::-1] if len(pixels)), burned)
                rows, cols = np.divmod(latest, width)
                counts = np.bincount(rows, minlength=height), np.bincount(cols, minlength=width)
                yield day, *centroid(counts[0][None], counts[1][None]), len(burned)
            else:
                front = _burning_on(recent, width)
                for _ in range(int(np.clip((len(front) / 12) ** 0.8, 0.2, 20) + rng.random())):
                    pool = front if len(front) and rng.random() < 0.7 else burned
                    pixel = rng.choice(pool) if len(pool) else rng.integers(height * width)
                    yield day, *divmod(int(pixel), width), len(burned)
        recent = [*recent[1 - HISTORY :], np.flatnonzero(fire_map == 1)]


def _burning_on(days: list[np.ndarray], width: int) -> np.ndarray:
    """The pixels of the last three days that lie in a 3 x 3 cell which burned on several days."""
    cells = [pixels // width // 3 * width + pixels % width // 3 for pixels in days]
    found, counts = np.unique(np.concatenate([np.unique(c) for c in cells]), return_counts=True)
    return np.concatenate(days[-3:])[np.isin(np.concatenate(cells[-3:]), found[counts > 1])]
