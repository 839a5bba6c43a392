"""Where and when to cut windows from fires: a few days round the burning front."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from xbatcher import BatchGenerator, BatchSchema

from wfxr.cube.fire import LazyCube
from wfxr.cube.space.box import Box
from wfxr.cube.windows.crops import HISTORY, centroid, window_start
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError

Placement = Literal["centroid", "front", "tiles"]
COLUMNS = ["fire", "day", "row", "col", "recent"]


class Windows:
    """Every usable window of some fires. `read` gives `history` days and then `leads` more.

    With `placement="centroid"` each whole day is the target of one window, centred as in the
    paper. Otherwise xbatcher lays out overlapping tiles. `"tiles"` takes each that has lately held
    fire. `"front"` takes those that lie round burning pixels drawn at random, and their number
    grows with the length of front that burns on from day to day. All look at the history alone.
    """

    def __init__(
        self,
        fires: Sequence[LazyCube],
        variables: Sequence[str],
        *,
        history: int,
        leads: int,
        size: int,
        placement: Placement,
        overlap: tuple[int, int, int] | None = None,  # of tiles: in days, rows and columns
    ) -> None:
        self.fires, self.variables = list(fires), list(variables)
        self.history, self.leads, self.size = history, leads, size
        apart, places = max(size // (2 if placement == "tiles" else 8), 1), []
        for number, fire in enumerate(fires):
            usable, plane = fire.whole_days, overlap[1:] if overlap else (size - apart,) * 2
            if overlap:
                starts = _starts(len(fire.days), history + leads, overlap[0])
                usable = usable & np.isin(np.arange(len(usable)), starts + history)
            middles = [
                _starts(extent, size, shared) + size // 2
                for extent, shared in zip(fire.grid.shape, plane, strict=True)
            ]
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

    def joined(self, other: Windows) -> Windows:
        """These and those of other fires, at this size."""
        theirs = other.index.assign(fire=other.index["fire"] + len(self.fires))
        both = self.subset(pd.concat([self.index, theirs]))
        both.fires = self.fires + other.fires
        return both

    def fire_number(self, number: int) -> int:
        return int(self._rows[number, 0])

    def fire(self, number: int) -> LazyCube:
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
        target = fire.day_numbers.start + day
        return range(target - self.history, target + self.leads), box, 24 * target

    def read(self, number: int, shift: Sequence[int] = (0, 0)) -> Window:
        days, box, issued = self.place(number, shift)
        return self.fire(number).window([*self.variables, "trusted_until"], days, box, issued)


def layout_of(generator: BatchGenerator) -> tuple[int, int, tuple[int, int, int]]:
    """The side of its tiles, their days, and their overlap in days, rows and columns."""
    dims, overlap = generator.input_dims, generator.input_overlap
    if dims.keys() != {"time", "y", "x"} or dims["y"] != dims["x"] or generator.batch_dims:
        raise InputError(
            f"The generator's input_dims are {dims}. They must be time, y and x, with y and x "
            "alike. Leave batches to the DataLoader."
        )
    return (
        dims["x"],
        dims["time"],
        (overlap.get("time", 0), overlap.get("y", 0), overlap.get("x", 0)),
    )


@cache
def _starts(extent: int, size: int, overlap: int) -> np.ndarray:
    """Of xbatcher's tiles along one axis. A scene that is too small for any has one."""
    axis = xr.DataArray(np.zeros(max(extent, size)), dims="axis")
    tiles = BatchSchema(axis, {"axis": size}, {"axis": overlap}, concat_input_bins=False).selectors
    return np.array([tile["axis"].start for (tile,) in tiles.values()])


def _places(
    fire: LazyCube, placement: Placement, usable: np.ndarray, middles: list[np.ndarray], size: int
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
                sums = np.bincount(rows, minlength=height), np.bincount(cols, minlength=width)
                yield day, *centroid(sums[0][None], sums[1][None]), len(burned)
            elif placement == "tiles":
                down, across = (
                    np.abs(at[:, None] + 0.5 - (own - size // 2 + size / 2)) < size / 2
                    for at, own in zip(np.divmod(burned, width), middles, strict=True)
                )
                counts = down.T.astype("float32") @ across
                for row, col in np.argwhere(counts):
                    yield day, middles[0][row], middles[1][col], counts[row, col]
            else:
                front = _burning_on(recent, width)
                for _ in range(int(np.clip((len(front) / 12) ** 0.8, 0.2, 20) + rng.random())):
                    pool = front if len(front) and rng.random() < 0.7 else burned
                    pixel = rng.choice(pool) if len(pool) else rng.integers(height * width)
                    row, col = (
                        own[np.abs(own - at).argmin()]
                        for at, own in zip(divmod(int(pixel), width), middles, strict=True)
                    )
                    yield day, row, col, len(burned)
        recent = [*recent[1 - HISTORY :], np.flatnonzero(fire_map == 1)]


def _burning_on(days: list[np.ndarray], width: int) -> np.ndarray:
    """The pixels of the last three days that lie in a 3 x 3 cell which burned on several days."""
    cells = [pixels // width // 3 * width + pixels % width // 3 for pixels in days]
    found, counts = np.unique(np.concatenate([np.unique(c) for c in cells]), return_counts=True)
    return np.concatenate(days[-3:])[np.isin(np.concatenate(cells[-3:]), found[counts > 1])]
