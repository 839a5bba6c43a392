"""Where and when to cut windows from fires: a few days round the burning front."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import xarray as xr
from xbatcher import BatchSchema

from wfxr.cube.fire import LazyCube
from wfxr.cube.space.box import Box
from wfxr.cube.windows.crops import HISTORY, centroid, window_start
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError, check_choice
from wfxr.training.recipe import Placement

COLUMNS = ["fire", "day", "row", "col", "recent"]
# Of a window's size. Without a shift, a network learns that the middle of a window burns.
MOST_SHIFT_SHARE = 0.32


class Windows:
    """Every usable window of some fires. `read` gives `history` days and then `leads` more.

    With `placement="centroid"` they are the paper's: each whole day that has five before it is the
    target of one window, centred on the fire. Otherwise xbatcher lays out overlapping tiles.
    `"tiles"` takes each that has lately held fire. `"front"` takes those that lie round burning
    pixels drawn at random, and their number grows with the length of front that burns on from day
    to day. All look at the history alone.
    """

    def __init__(
        self,
        fires: Sequence[LazyCube],
        variables: Sequence[str],
        *,
        history: int,
        leads: int,
        size: int,
        placement: Placement = "front",
        overlap: Mapping[str, int] | None = None,  # of a generator's tiles, by dimension
    ) -> None:
        check_choice("placement", placement, get_args(Placement))
        self.fires, self.variables = list(fires), list(dict.fromkeys(variables))
        self.history, self.leads, self.size = history, leads, size
        stride = max(size // (2 if placement == "tiles" else 8), 1)
        shared = dict.fromkeys("yx", size - stride) if overlap is None else overlap
        places = []
        for number, fire in enumerate(fires):
            usable = fire.whole_days
            if overlap is not None:
                starts = _starts(len(fire.days), history + leads, overlap.get("time", 0))
                usable = usable & np.isin(np.arange(len(usable)), starts + history)
            extents = zip("yx", fire.grid.shape, strict=True)
            middles = [_starts(n, size, shared.get(dim, 0)) + size // 2 for dim, n in extents]
            places += [(number, *at) for at in _places(fire, placement, usable, middles, size)]
        self.index = pd.DataFrame(places, columns=COLUMNS, dtype="int32")
        self._rows = self.index.to_numpy()

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, index: pd.DataFrame) -> Windows:
        """The windows in some rows of `index`."""
        chosen = copy.copy(self)
        chosen.index, chosen._rows = index.reset_index(drop=True), index.to_numpy()
        return chosen

    def to_learn_from(self, *, near_fire: bool) -> Windows:
        """The windows, or with `near_fire` those that follow a detection. There must be some."""
        chosen = self.subset(self.index[self.index["recent"] > 0]) if near_fire else self
        if not len(chosen):
            name = self.fires[0].name
            raise InputError(
                f"There is no window in {name} or the rest. One needs a day of fire and then a "
                f"whole day, or with placement='centroid' a whole day after {HISTORY} others."
            )
        return chosen

    def joined(self, other: Windows) -> Windows:
        """These windows and those of other fires, at this size."""
        theirs = other.index.assign(fire=other.index["fire"] + len(self.fires))
        both = self.subset(pd.concat([self.index, theirs]))
        both.fires = self.fires + other.fires
        return both

    def fire(self, number: int) -> LazyCube:
        return self.fires[self._rows[number, 0]]

    def random_shift(self, rng: np.random.Generator) -> list[int]:
        """Rows and columns by which to move a window."""
        most = int(MOST_SHIFT_SHARE * self.size)
        return rng.integers(-most, most + 1, 2).tolist()

    def place(self, number: int, shift: Sequence[int]) -> tuple[range, Box, float]:
        """A window's days, box and issue time, which is the start of its target day."""
        fire, (_, day, row, col, _) = self.fire(number), self._rows[number].tolist()
        top = window_start(row + shift[0], self.size, fire.grid.height)
        left = window_start(col + shift[1], self.size, fire.grid.width)
        box = fire.grid.box.part(slice(top, top + self.size), slice(left, left + self.size))
        target = fire.day_numbers.start + day
        return range(target - self.history, target + self.leads), box, 24 * target

    def read(self, number: int, shift: Sequence[int] = (0, 0)) -> Window:
        days, box, issued = self.place(number, shift)
        return self.fire(number).window([*self.variables, "trusted_until"], days, box, issued)


@cache
def _starts(extent: int, size: int, overlap: int) -> np.ndarray:
    """The starts of xbatcher's tiles along one axis. A scene too small for any has one."""
    axis = xr.DataArray(np.zeros(max(extent, size)), dims="axis")
    tiles = BatchSchema(axis, {"axis": size}, {"axis": overlap}, concat_input_bins=False).selectors
    return np.array([tile["axis"].start for (tile,) in tiles.values()])


def _places(
    fire: LazyCube, placement: Placement, usable: np.ndarray, middles: list[np.ndarray], size: int
) -> Iterator[tuple[int, int, int, int]]:
    """Each window's target day, centre, and the pixel-days that burned in the fire just before."""
    rng = np.random.default_rng(list(fire.name.encode()))
    height, width = fire.grid.shape
    middle_rows, middle_cols = middles
    recent: list[np.ndarray] = []  # the burning pixels of each of the last days, as flat indices
    first = HISTORY if placement == "centroid" else 1
    for day in range(len(fire.days)):
        fire_map = fire.day_maps(["active_fire"], day)["active_fire"]
        if day >= first and usable[day] and not np.isnan(fire_map).all():
            burned = np.concatenate(recent)
            if placement == "centroid":
                latest = next((pixels for pixels in recent[::-1] if len(pixels)), burned)
                rows, cols = np.divmod(latest, width)
                sums = np.bincount(rows, minlength=height), np.bincount(cols, minlength=width)
                yield day, *centroid(sums[0][None], sums[1][None]), len(burned)
            elif placement == "tiles":
                down = _in_tiles(burned // width, middle_rows, size)
                counts = down.T.astype("float32") @ _in_tiles(burned % width, middle_cols, size)
                for row, col in np.argwhere(counts):
                    yield day, middle_rows[row], middle_cols[col], counts[row, col]
            else:
                front = _burning_on(recent, width)
                for _ in range(int(np.clip((len(front) / 12) ** 0.8, 0.2, 20) + rng.random())):
                    pool = front if len(front) and rng.random() < 0.7 else burned
                    pixel = rng.choice(pool) if len(pool) else rng.integers(height * width)
                    row = middle_rows[np.abs(middle_rows - pixel // width).argmin()]
                    col = middle_cols[np.abs(middle_cols - pixel % width).argmin()]
                    yield day, row, col, len(burned)
        recent = [*recent[1 - HISTORY :], np.flatnonzero(fire_map == 1)]


def _in_tiles(pixels: np.ndarray, middles: np.ndarray, size: int) -> np.ndarray:
    """(pixel, tile): whether each pixel lies in each tile, along one axis."""
    return (pixels[:, None] - (middles - size // 2)) // size == 0


def _burning_on(days: list[np.ndarray], width: int) -> np.ndarray:
    """The pixels of the last three days that lie in a 3 x 3 cell which burned on several days."""
    cells = [pixels // width // 3 * width + pixels % width // 3 for pixels in days]
    found, counts = np.unique(np.concatenate([np.unique(c) for c in cells]), return_counts=True)
    return np.concatenate(days[-3:])[np.isin(np.concatenate(cells[-3:]), found[counts > 1])]
