"""Cut fires into windows of a few days round the burning front."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from xbatcher import BatchGenerator

from wfxr.cube.crops import HISTORY, centroid, window_start
from wfxr.cube.fire import Fire
from wfxr.errors import InputError

Placement = Literal["centroid", "front"]
COLUMNS = ["fire", "day", "row", "col", "recent"]
TIMES = ("detection_time", "first_detection_time")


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
        self.fires, self.history, self.leads, self.size = list(fires), history, leads, size
        self.streams = [_Stream(fire, variables, history, leads) for fire in fires]
        places = [(n, *place) for n, fire in enumerate(fires) for place in _places(fire, placement)]
        self.index = pd.DataFrame(places, columns=COLUMNS, dtype="int32")
        self._rows = self.index.to_numpy()

    def __len__(self) -> int:
        return len(self.index)

    def subset(self, index: pd.DataFrame) -> Windows:
        """The windows in some rows of `index`."""
        chosen = copy.copy(self)
        chosen.index, chosen._rows = index.reset_index(drop=True), index.to_numpy()
        return chosen

    def read(self, number: int, shift: Sequence[int] = (0, 0)) -> dict[str, np.ndarray]:
        """A window's arrays; `whole` marks the days that may serve as truth."""
        fire, day, row, col, _ = self._rows[number].tolist()
        height, width = self.fires[fire].grid.shape
        top = window_start(row + shift[0], self.size, height)
        left = window_start(col + shift[1], self.size, width)
        return self.streams[fire].read(day, top, left, self.size, self.size)


class _Stream:
    """xbatcher's runs of days over one fire, kept lazy until they are cropped."""

    def __init__(self, fire: Fire, variables: Sequence[str], history: int, leads: int) -> None:
        if missing := [v for v in variables if v not in fire.variables and v not in TIMES]:
            raise InputError(f"{fire.name} lacks {', '.join(missing)}.")
        self.names = [name for name in variables if name in fire.variables]
        self.length = history + leads
        stack = xr.DataArray(fire.stack(self.names, before=history, after=leads))
        sizes = {**stack.sizes, "time": self.length}
        self.runs = BatchGenerator(stack, sizes, {"time": self.length - 1}, preload_batch=False)
        self.shape = fire.grid.shape
        self.until = np.pad(fire.hours_observed, (history, leads), constant_values=24)
        self.whole = np.pad(fire.whole_days, (history, leads))
        longitude, north = fire.grid.orientation(self.shape[0] // 2, self.shape[1] // 2)
        self.geometry = {"longitude": longitude, "true_north": north}

    def read(self, day: int, top: int, left: int, height: int, width: int) -> dict[str, np.ndarray]:
        rows, cols = slice(max(top, 0), top + height), slice(max(left, 0), left + width)
        block = self.runs[day].variable[..., rows, cols].values
        if block.shape[2:] != (height, width):  # the scene is smaller than the window
            padded = np.full((*block.shape[:2], height, width), np.nan, "float32")
            inner = padded[..., rows.start - top :, cols.start - left :]
            inner[..., : block.shape[2], : block.shape[3]] = block
            block = padded
        days = slice(day, day + self.length)
        return {
            **{name: block[:, band] for band, name in enumerate(self.names)},
            **{name: np.full((1, 1, 1), v, "float32") for name, v in self.geometry.items()},
            "observed_until": self.until[days, None, None],
            "whole": self.whole[days, None, None],
        }


def _places(fire: Fire, placement: Placement) -> Iterator[tuple[int, int, int, int]]:
    """Each window's target day, centre, and the pixel-days that burned in the fire just before."""
    rng = np.random.default_rng(list(fire.name.encode()))
    height, width = fire.grid.shape
    recent: list[np.ndarray] = []
    for day, whole in enumerate(fire.whole_days):
        fire_map = fire.read(
            ["active_fire"], slice(day, day + 1), slice(0, height), slice(0, width)
        )
        if day and whole and not np.isnan(fire_map).all():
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
