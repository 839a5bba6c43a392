"""The recent days of one block of a scene, from gridded arrays or straight from detections."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfxr.cube.detections import BurningPixels
from wfxr.cube.features import Arrays, geometry
from wfxr.cube.grid import Grid
from wfxr.errors import CubeError

Window = tuple[slice, slice]
Box = tuple[int, int, int, int]  # top, left, height, width


@dataclass(frozen=True)
class Place:
    """Where and when a block lies: a core to answer for, inside a halo of real neighbours."""

    grid: Grid  # of the block with its halo
    window: Window  # the same, in the scene's pixels
    core: Window  # in the block's pixels
    days: slice  # of the scene; it starts below 0 if the history is short
    until: np.ndarray  # the hour up to which each of those days was observed

    def in_cells(self, cell: int) -> Box:
        """The block, widened to whole cells of a lattice anchored to the CRS's origin."""
        top, left = (-(at % cell) for at in self.grid.origin)
        height, width = self.grid.shape
        return top, left, -((top - height) // cell) * cell, -((left - width) // cell) * cell


class History(ABC):
    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def maps(self, rows: slice, cols: slice) -> Arrays:
        """The variables within the block, on those of its days that the scene has."""

    @abstractmethod
    def burning(self) -> np.ndarray:
        """(y, x): whether fire was seen on any of its days."""

    @abstractmethod
    def burned_before(self) -> np.ndarray:
        """(y, x): whether fire was seen on any day at hand."""

    @abstractmethod
    def unseen(self) -> np.ndarray:
        """Broadcastable to (time, y, x), on those of its days that the scene has."""

    def read(self, top: int, left: int, height: int, width: int) -> Arrays:
        """Any window on all its days. Outside the block, and before the scene, all is NaN."""
        rows = slice(max(top, 0), min(top + height, self.place.grid.height))
        cols = slice(max(left, 0), min(left + width, self.place.grid.width))
        rim = [(rows.start - top, top + height - rows.stop)]
        rim += [(cols.start - left, left + width - cols.stop)]
        maps = {name: values[:, rows, cols] for name, values in self._geometry.items()}
        maps |= self.maps(rows, cols)
        days, arrays = len(maps["active_fire"]), {"observed_until": self.place.until[:, None, None]}
        for name, values in maps.items():
            static = name in self._geometry or len(values) < days  # or read on fewer days
            padding = [(0 if static else len(self.place.until) - days, 0), *rim]
            padded = any(map(any, padding))
            arrays[name] = np.pad(values, padding, constant_values=np.nan) if padded else values
        return arrays

    @cached_property
    def _geometry(self) -> dict[str, np.ndarray]:
        return geometry(self.place.grid)


class GriddedHistory(History):
    def __init__(self, place: Place, maps: Mapping[str, np.ndarray]) -> None:
        super().__init__(place)
        self._maps = {name: values.astype("float32", copy=False) for name, values in maps.items()}
        self._fire = self._maps["active_fire"]
        low, self._peak = np.fmin.reduce(self._fire, axis=None), np.fmax.reduce(self._fire, axis=0)
        if low < 0 or (self._peak > 1).any():
            raise CubeError(
                f"active_fire runs from {low:g} to {np.nanmax(self._peak):g}. It must be 1 for "
                "burning, 0 for not burning and NaN for not seen."
            )

    def maps(self, rows: slice, cols: slice) -> Arrays:
        return {name: values[:, rows, cols] for name, values in self._maps.items()}

    def burning(self) -> np.ndarray:
        return self._peak > 0

    def burned_before(self) -> np.ndarray:
        return self._peak == 1

    def unseen(self) -> np.ndarray:
        return np.isnan(self._fire)


class DetectedHistory(History):
    """Grids only the windows that are asked for."""

    def __init__(self, place: Place, pixels: BurningPixels, names: Sequence[str]) -> None:
        super().__init__(place)
        self._pixels, self._names = pixels.part(place.days.stop, *place.window), names
        self._days = slice(max(place.days.start, 0), place.days.stop)

    def maps(self, rows: slice, cols: slice) -> Arrays:
        stack = self._pixels(self._names, self._days, rows, cols)
        return dict(zip(self._names, stack.swapaxes(0, 1), strict=True))

    def burning(self) -> np.ndarray:
        return self._since(self._days.start)

    def burned_before(self) -> np.ndarray:
        return self._since(0)

    def unseen(self) -> np.ndarray:
        lost = self._pixels.lost[self._days, None, None]
        if not lost.any():
            return lost
        unseen, pixels = np.tile(lost, self.place.grid.shape), self._pixels
        recent = pixels.day >= self._days.start
        unseen[pixels.day[recent] - self._days.start, pixels.row[recent], pixels.col[recent]] = (
            False
        )
        return unseen

    def _since(self, day: int) -> np.ndarray:
        found, recent = np.zeros(self.place.grid.shape, bool), self._pixels.day >= day
        found[self._pixels.row[recent], self._pixels.col[recent]] = True
        return found
