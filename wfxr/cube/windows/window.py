"""A few days over a box of pixels, as plain arrays: all that any model is ever shown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from wfxr.cube.space.box import Box
from wfxr.cube.sparse import SparseMaps
from wfxr.cube.variables import KINDS, OVERPASSES, Role, Variable
from wfxr.cube.windows.survey import Survey

NAN = np.float32("nan")
# (day, y, x). An axis of size 1 stands for all of it; fewer days than the window's are its last.
Maps = np.ndarray | SparseMaps


@dataclass(frozen=True, eq=False)
class Window:
    """Training, evaluation and inference all cut their windows with `crop`."""

    layers: Mapping[str, Maps]
    variables: Mapping[str, Variable]
    days: range  # since 1970
    box: Box
    survey: Survey
    issued: float  # hours since 1970: the time from which a model looks back and ahead

    def __contains__(self, name: str) -> bool:
        return name in self.layers

    def __getitem__(self, name: str) -> np.ndarray:
        """A variable, broadcastable to `shape`. One that the window lacks is NaN."""
        maps = self.layers.get(name)
        if maps is None:
            return np.full((1, 1, 1), NAN)
        return maps[:, :, :] if isinstance(maps, SparseMaps) else maps

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.days), *self.box.shape

    @property
    def last_day(self) -> int:
        """The last that begins before the issue time."""
        return math.ceil(self.issued / 24) - 1

    @property
    def longitude(self) -> np.ndarray:
        return self.survey.in_pixels(self.survey.longitude)

    @property
    def true_north(self) -> np.ndarray:
        return self.survey.in_pixels(self.survey.true_north)

    def at(self, name: str, day: Any, row: Any, col: Any) -> np.ndarray:
        if isinstance(maps := self.layers.get(name), SparseMaps) and maps.shape == self.shape:
            return maps.at(day, row, col)
        return np.broadcast_to(self[name], self.shape)[day, row, col]

    def detected(self) -> tuple[np.ndarray, ...]:
        """The day, row and column within the window of each burning pixel."""
        if isinstance(fire := self.layers["active_fire"], SparseMaps):
            return fire.day, fire.row, fire.col
        return np.unravel_index(np.flatnonzero(fire > 0), self.shape)

    def assign(self, **layers: Maps) -> Window:
        return replace(self, layers={**self.layers, **layers})

    def drop(self, *names: str) -> Window:
        return replace(self, layers={k: v for k, v in self.layers.items() if k not in names})

    def only(self, *names: str) -> Window:
        return replace(self, layers={k: v for k, v in self.layers.items() if k in names})

    def crop(self, box: Box | None = None, days: range | None = None) -> Window:
        """Any box on any days, in NumPy. Whatever lies outside this window is NaN: unseen."""
        box, days = (
            self.box if box in (None, self.box) else box,
            self.days if days is None else days,
        )
        common = box & self.box
        layers = {k: self._cropped(maps, box, common, days) for k, maps in self.layers.items()}
        if layers["active_fire"].shape != (shape := (len(days), *box.shape)):
            layers["active_fire"] = np.broadcast_to(layers["active_fire"], shape)
        survey = self.survey if box == self.box else self.survey.crop(box)
        return Window(layers, self.variables, days, box, survey, self.issued)

    def history(self, count: int, box: Box | None = None) -> Window:
        """The `count` days up to the issue time, with nothing that was seen after it."""
        days = range(self.last_day + 1 - count, self.last_day + 1)
        return self.crop(box, days).cut_off(self.issued - 24 * self.last_day)

    def cut_off(self, hour: float) -> Window:
        """End the last day's data at a UTC hour. Every issue time is honoured through this."""
        if hour >= 24:
            return self
        before = {name: self._day(name, -1) for name in self._observed()}
        after = _as_seen_until(hour + 1e-4, before, self.variables, self._day("observed_until", -1))
        layers = {}
        for name, last in after.items():
            layers[name] = np.broadcast_to(self[name], self.shape).copy()
            layers[name][-1] = last
        until = self["observed_until"]
        layers["observed_until"] = np.broadcast_to(until, (self.shape[0], *until.shape[1:])).copy()
        layers["observed_until"][-1] = np.fmin(layers["observed_until"][-1], hour)
        return self.assign(**layers)

    def hide(self, mask: np.ndarray) -> Window:
        """Make the fire, and all that is observed with it, unseen where `mask` is true."""
        layers = {name: np.where(mask, NAN, self[name]) for name in self._observed()}
        if "missing_overpass" in self:  # it no longer explains all that is unseen
            hidden = np.broadcast_to(mask, self.shape).any(axis=(1, 2), keepdims=True)
            layers["missing_overpass"] = np.where(hidden, 0, self["missing_overpass"])
        return self.assign(**layers)

    def burning(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, from the CRS's origin, with fire on the last `count` days."""
        fire, stop = self.layers["active_fire"], max(self.last_day + 1 - self.days.start, 0)
        span = slice(max(stop - count, 0), stop)
        if isinstance(fire, SparseMaps):
            listed = fire.part(span, slice(None), slice(None))
            pixels = np.unique(listed.row.astype(np.int64) * self.box.width + listed.col)
        else:
            pixels = np.flatnonzero((fire[span] > 0).any(axis=0))
        rows, cols = np.divmod(pixels, self.box.width)
        return rows + self.box.top, cols + self.box.left

    def unseen(self) -> np.ndarray:
        """Broadcastable to `shape`."""
        fire = self.layers["active_fire"]
        if not isinstance(fire, SparseMaps):
            return np.isnan(fire)
        unseen = np.isnan(fire.without_pixels())
        if unseen.any():
            unseen = np.broadcast_to(unseen, self.shape).copy()
            unseen[fire.day, fire.row, fire.col] = False
        return unseen

    def _cropped(self, maps: Maps, box: Box, common: Box | None, days: range) -> np.ndarray:
        """`common` is the part of `box` that lies in this window."""
        own = self.days if len(maps) == 1 else self.days[-len(maps) :]
        first, stop = max(days.start, own.start), min(days.stop, own.stop)
        if box is self.box and len(maps) > 1 and stop - first == len(days):  # only days are cut
            return maps[first - own.start : stop - own.start, :, :]
        if not common or first >= stop:
            return np.full((len(days), *box.shape), NAN)
        spans = slice(first - own.start, stop - own.start), *common.within(self.box)
        part = maps[
            *(s if size > 1 else slice(1) for s, size in zip(spans, maps.shape, strict=True))
        ]
        if common == box and stop - first == len(days):
            return part
        padded = np.full((len(days), *(part.shape[1:] if common == box else box.shape)), NAN)
        padded[
            first - days.start : stop - days.start, *(() if common == box else common.within(box))
        ] = part
        return padded

    def _day(self, name: str, day: int) -> np.ndarray:
        return np.broadcast_to(self[name], self.shape)[day]

    def _observed(self) -> Iterator[str]:
        """`burn_day` is left as it is: only what lies before a window's days is read from it."""
        for name in self.layers:
            if self.variables[name].role is Role.OBSERVED and name != "burn_day":
                yield name


def _as_seen_until(
    hour: float, day: dict[str, np.ndarray], variables: Mapping[str, Variable], until: np.ndarray
) -> dict[str, np.ndarray]:
    """One day's observations without what was detected after `hour`."""
    if "detection_time" not in day:  # nothing says when, so nothing can be kept
        return {name: np.where(until <= hour, values, NAN) for name, values in day.items()}
    late = day["detection_time"] > hour
    if not late.any():
        return {}
    cut = {name: np.where(late, NAN, values) for name, values in day.items()}
    times = [name for name in day if variables[name].kind is KINDS["hour"]]
    cut |= {name: np.where(day[name] > hour, NAN, day[name]) for name in times}
    cut["detection_time"] = np.fmax.reduce([cut[name] for name in times])
    powers = {
        share: np.where(np.isnan(cut[time]), NAN, day[share] * day["frp"])
        for time, share in OVERPASSES.values()
        if {time, share, "frp"} <= day.keys()
    }
    if powers:
        cut["frp"] = np.where(late, np.fmax.reduce(list(powers.values())), day["frp"])
        cut |= {share: power / np.fmax(cut["frp"], 1e-9) for share, power in powers.items()}
    fire = day["active_fire"]
    unburned: Any = 0
    if np.isnan(fire).any():  # a pixel that was not yet burning is as unseen as its neighbours
        nearest = ndimage.distance_transform_edt(fire > 0, None, False, True)
        unburned = 0 * fire[*nearest]
    cut["active_fire"] = np.where(late & np.isnan(cut["detection_time"]), unburned, fire)
    return cut
