"""A few days over a box of pixels, as plain arrays: all that any model is ever shown."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from wfxr.cube.detections import Detections
from wfxr.cube.environment.environment import Environment
from wfxr.cube.gridding import VIEWS, daily_maps
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import Maps, SparseMaps, values_at, where_positive
from wfxr.cube.variables import EMPTY_DAY, Variable
from wfxr.cube.windows.coarse import CoarseFields

NAN = np.float32("nan")


@dataclass(frozen=True, eq=False)
class Window:
    """Training, evaluation and inference all cut their windows with `crop`."""

    # An axis of size 1 stands for all of it. Fewer days than the window's are its last.
    layers: Mapping[str, Maps]
    variables: Mapping[str, Variable]
    days: range  # since 1970
    box: Box
    issued: float  # hours since 1970: the time from which a model looks back and ahead
    environment: Environment
    coarse: CoarseFields
    detections: Detections | None = None  # VIIRS's, if the model reads rows
    geostationary: Detections | None = None
    origins: tuple[np.ndarray, np.ndarray] | None = None  # see `places`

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
        return self.coarse.in_pixels(self.coarse.longitude)

    @property
    def true_north(self) -> np.ndarray:
        return self.coarse.in_pixels(self.coarse.true_north)

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each pixel's centre lies on the ground, in pixels from the CRS's origin. That is
        not where its box says, if the window has been turned or pieced together.
        """
        if self.origins:
            return self.origins
        y, x = np.ogrid[self.box.top : self.box.bottom, self.box.left : self.box.right]
        return np.broadcast_to(y + 0.5, self.box.shape), np.broadcast_to(x + 0.5, self.box.shape)

    def at(self, name: str, day: Any, row: Any, col: Any) -> np.ndarray:
        return values_at(self.layers.get(name, np.full((1, 1, 1), NAN)), day, row, col)

    def index_of(self, rows: Detections) -> tuple[np.ndarray, ...]:
        """Each one's day, row and column within the window."""
        return rows.day - self.days.start, rows.row - self.box.top, rows.col - self.box.left

    def assign(self, **layers: Maps) -> Window:
        return replace(self, layers={**self.layers, **layers})

    def drop(self, *names: str) -> Window:
        return replace(self, layers={k: v for k, v in self.layers.items() if k not in names})

    def only(self, *names: str) -> Window:
        return replace(self, layers={k: v for k, v in self.layers.items() if k in names})

    def crop(self, box: Box | None = None, days: range | None = None) -> Window:
        """Any box on any days, in NumPy. Whatever lies outside this window is NaN: unseen."""
        box = self.box if box is None or box == self.box else box
        days = self.days if days is None else days
        layers = {k: self._cropped(maps, box, days) for k, maps in self.layers.items()}
        if layers["active_fire"].shape != (shape := (len(days), *box.shape)):
            layers["active_fire"] = np.broadcast_to(layers["active_fire"], shape)
        window = replace(self, layers=layers, days=days)
        if box is self.box:
            return window
        assert self.origins is None
        rows = (own and own.within(box) for own in (self.detections, self.geostationary))
        return replace(window, box=box, coarse=self.coarse.crop(box))._with_rows(*rows)

    def history(self, count: int, box: Box | None = None) -> Window:
        """The `count` days up to the issue time, with nothing that was seen after it."""
        days = range(self.last_day + 1 - count, self.last_day + 1)
        return self.crop(box, days).cut_off(self.issued)

    def cut_off(self, time: float) -> Window:
        """End the data at a time on the last day, in hours since 1970."""
        known = (own and own.until(time) for own in (self.detections, self.geostationary))
        window, hour = self._with_rows(*known), time - 24 * self.days[-1]
        if hour >= 24:
            return window
        last = np.arange(len(self.days))[:, None, None] == len(self.days) - 1
        until = self["observed_until"]
        fire, late = self["active_fire"], np.zeros(self.shape, bool)
        if self.detections is None or "detection_time" not in self:  # nothing says when
            late |= last & ~(until <= hour)
            window = replace(self.hide(late), geostationary=window.geostationary)
        else:
            today = self.detections.on(self.days[-1:])
            late[self.index_of(today[len(today.until(time)) :])] = True
            if (empty := last & (self["missing_overpass"] >= EMPTY_DAY)).any():  # not known yet
                missing = self["missing_overpass"] - np.float32(EMPTY_DAY) * empty
                fire = np.where(empty & (missing == 0) & np.isnan(fire), np.float32(0), fire)
                window = window.assign(missing_overpass=missing)
            window = window.assign(active_fire=fire, **self._observed(late))
            window = window.with_detections(window.detections) if late.any() else window
        return window.assign(observed_until=np.where(last, np.fmin(until, hour), until))

    def hide(self, mask: np.ndarray) -> Window:
        """Make the fire, and all that is observed with it, unseen where `mask` is true."""
        mask = np.broadcast_to(mask, self.shape)
        names = self.layers.keys() & set(VIEWS) - {"burn_day"}
        layers = self._observed(mask) | {name: np.where(mask, NAN, self[name]) for name in names}
        if "missing_overpass" in self:  # it no longer explains all that is unseen
            hidden = mask.any(axis=(1, 2), keepdims=True)
            layers["missing_overpass"] = np.where(hidden, 0, self["missing_overpass"])
        if (rows := self.detections) is not None:
            day, row, col = self.index_of(rows)
            own = (day >= 0) & (day < len(self.days))
            rows = rows[~(own & mask[day * own, row, col])]
        return replace(self.assign(**layers), detections=rows)

    def with_detections(self, rows: Detections | None) -> Window:
        """With other rows, and its views gridded afresh from them. What was unseen stays so."""
        assert rows is not None
        maps = daily_maps(rows, self.days, self.box, self.layers.keys() & set(VIEWS))
        fire = np.broadcast_to(self._unburned()[:, :, :], self.shape).copy()
        fire[where_positive(maps.pop("active_fire"))] = 1
        layers = {name: sparse[:, :, :] for name, sparse in maps.items()}
        return replace(self.assign(active_fire=fire, **layers), detections=rows)

    def with_fire(self, fire: np.ndarray) -> Window:
        """With its holes filled. Fire that was guessed has rows with no time of day."""
        if self.detections is None:
            return self.assign(active_fire=fire)
        day, row, col = np.nonzero((fire > 0) & ~(self["active_fire"] > 0))
        time = 24.0 * (self.days.start + day + 1) - 0.02
        grid = self.environment.grid
        guessed = Detections.at(time, row + self.box.top, col + self.box.left, grid)
        rows = Detections.join([self.detections, replace(guessed, timed=~guessed.timed)])
        return replace(self.assign(active_fire=fire), detections=rows)

    def resampled(
        self,
        y: np.ndarray,
        x: np.ndarray,
        coarse: CoarseFields,
        detections: Detections,
        geostationary: Detections | None = None,
    ) -> Window:
        """A window whose pixels show the ground at `y` and `x`, as `places` counts them: one that
        is turned, or a mosaic of patches. The rows must have been moved to match.

        Rasters take their nearest pixel, and the fire is gridded afresh.
        """
        row, col = np.floor(y).astype(int) - self.box.top, np.floor(x).astype(int) - self.box.left
        beyond = ~Box(0, 0, *self.box.shape).holds(row, col)
        row, col = row.clip(0, self.box.height - 1), col.clip(0, self.box.width - 1)
        layers = {}
        for name, maps in {**self.layers, "active_fire": self._unburned()}.items():
            values = np.full((1, 1, 1), NAN) if name in VIEWS[1:] else _sampled(maps, row, col)
            layers[name] = np.where(beyond, NAN, values) if beyond.any() else values
        box = Box(0, 0, *y.shape)
        window = replace(self, layers=layers, box=box, coarse=coarse, origins=(y, x))
        return replace(window, geostationary=geostationary).with_detections(detections)

    def burning(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, from the CRS's origin, with fire on the last `count` days."""
        stop = max(self.last_day + 1 - self.days.start, 0)
        day, row, col = where_positive(self.layers["active_fire"])
        recent = (day >= stop - count) & (day < stop)
        pixels = np.unique(row[recent].astype(int) * self.box.width + col[recent])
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

    def _unburned(self) -> Maps:
        """The fire map if nothing had burned. A pixel that did is as unseen as its neighbours."""
        fire = self.layers["active_fire"]
        if isinstance(fire, SparseMaps):
            return fire.emptied()
        unseen = np.isnan(fire)
        if not unseen.any():
            return np.zeros((len(fire), 1, 1), "float32")
        out = np.where(unseen, NAN, np.float32(0))
        for day in np.flatnonzero(unseen.any(axis=(1, 2)) & (fire > 0).any(axis=(1, 2))):
            out[day] = out[day][*ndimage.distance_transform_edt(fire[day] > 0, None, False, True)]
        return out

    def _cropped(self, maps: Maps, box: Box, days: range) -> np.ndarray:
        own = self.days if len(maps) == 1 else self.days[-len(maps) :]
        first, stop, common = max(days.start, own.start), min(days.stop, own.stop), box & self.box
        if box is self.box and len(maps) > 1 and stop - first == len(days):  # only days are cut
            return maps[first - own.start : stop - own.start, :, :]
        if not common or first >= stop:
            return np.full((len(days), *box.shape), NAN)
        spans = slice(first - own.start, stop - own.start), *common.within(self.box)
        part = maps[*(s if n > 1 else slice(1) for s, n in zip(spans, maps.shape, strict=True))]
        if common == box and stop - first == len(days):
            return part
        padded = np.full((len(days), *(part.shape[1:] if common == box else box.shape)), NAN)
        pixels = () if common == box else common.within(box)
        padded[first - days.start : stop - days.start, *pixels] = part
        return padded

    def _observed(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        """A user's layers that are observed with the fire, with NaN under the mask."""
        own = self.layers.keys() & self.variables.keys() - set(VIEWS)
        names = [name for name in own if self.variables[name].is_observed]
        return {name: np.where(mask, NAN, self[name]) for name in names}

    def _with_rows(self, viirs: Detections | None, geostationary: Detections | None) -> Window:
        return replace(self, detections=viirs, geostationary=geostationary)


def _sampled(maps: Maps, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """Every day at some pixels, as (day, *pixels); or as it is, if it is the same everywhere."""
    if not isinstance(maps, SparseMaps):
        return maps if maps.shape[1:] == (1, 1) else maps[:, row, col]
    if len(maps.values):
        return maps.at(np.arange(len(maps))[:, None, None], row, col)
    return (
        maps.without_pixels() if maps.zones is None else maps.background[:, maps.zone_of(row, col)]
    )
