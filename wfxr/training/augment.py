"""Other ways in which the same fire could have been seen."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wfxr.cube.detections import SATELLITES, Detections
from wfxr.cube.fire import LazyCube
from wfxr.cube.gridding import greatest, pixel_days
from wfxr.cube.space.box import Box
from wfxr.cube.variables import WIND, Variable
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.window import NAN, Window

WIND_ERROR_M_S = np.array([0.7, 0.9, 1.1, 1.4], "float32")  # in each component, by span
# The layers of a day on which no satellite was at work.
UNSEEN = {"observed_until": 24, "missing_overpass": 0, "trusted_until": 0, "active_fire": np.nan}


class Turn(NamedTuple):
    """East and west mirrored or not, and then a clockwise turn by `quarters` right angles."""

    mirror: bool
    quarters: int

    @classmethod
    def random(cls, window: Window, rng: np.random.Generator) -> Turn:
        """A random turn; only a half turn, if one component of a vector lacks the other."""
        mirror, quarters = bool(rng.random() < 0.5), int(rng.integers(4))
        lone = _has_lone_component({*window.layers, *window.coarse.forcing}, window.variables)
        return cls(mirror, quarters - quarters % 2 if lone else quarters)

    def of(self, window: Window) -> Window:
        """The window, which has no rows, turned. Next to nothing is copied."""
        assert window.detections is None
        coarse, sign = window.coarse, -1 if self.mirror else 1

        def moved(maps: np.ndarray) -> np.ndarray:
            return np.rot90(maps[..., ::sign], -self.quarters, (-2, -1))

        def turned(maps: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            maps = {name: moved(values) for name, values in maps.items()}
            return _turn_directions(maps, window.variables, sign, 90 * self.quarters)

        longitude, north = moved(window.longitude), sign * moved(window.true_north)
        rows = np.arange(window.box.height) % longitude.shape[1]
        cols = np.arange(window.box.width) % longitude.shape[2]
        forcing = turned({name: coarse.in_pixels(maps) for name, maps in coarse.forcing.items()})
        coarse = CoarseFields(coarse.squares, longitude, north, rows, cols, forcing)
        layers, (y, x) = turned({k: window[k] for k in window.layers}), map(moved, window.places)
        return replace(window, layers=layers, coarse=coarse, origins=(y, x))


def rows_of(window: Window) -> Detections:
    """The detections of a window that was read with them."""
    assert window.detections is not None
    return window.detections


def _has_lone_component(names: Collection[str], variables: Mapping[str, Variable]) -> bool:
    return any(variables[name].partner not in {None, *names} for name in names)


@dataclass(frozen=True)
class Redrawing:
    """A square window gridded afresh from its rows: mirrored or not, and turned clockwise."""

    sign: int  # -1 if east and west are mirrored
    angle: float  # degrees
    centre: tuple[float, float]  # in pixels from the CRS's origin
    size: int

    @classmethod
    def random(cls, box: Box, rng: np.random.Generator, fire: LazyCube) -> Redrawing:
        """A table's rows can take any angle, and any shift within a pixel. Rows that were made
        from maps take right angles, and a component of a vector without its partner half turns.
        """
        sign, middle = int(rng.choice([-1, 1])), np.array([box.top, box.left]) + box.height / 2
        lone = _has_lone_component(fire.table, fire.table)
        if lone or not fire.has_table:
            angle = (180 if lone else 90) * int(rng.integers(4))
            return cls(sign, angle, tuple(middle), box.height)
        return cls(sign, rng.uniform(0, 360), tuple(middle + rng.uniform(-0.5, 0.5, 2)), box.height)

    @classmethod
    def of(cls, window: Window) -> Redrawing:
        """How a square window lies on the ground, whether it was redrawn, turned or neither."""
        corners = np.array([at[[0, -1, 0, -1], [0, 0, -1, -1]] for at in window.places]).T
        down, right = corners[1:3] - corners[0]  # its sides, each as (y, x) on the ground
        sign = -1 if np.linalg.det([down, right]) < 0 else 1
        angle = np.degrees(np.arctan2(-right[0], down[0])) % 360
        return cls(sign, angle, tuple(corners.mean(axis=0)), window.box.height)

    @property
    def needs(self) -> Box:
        """The ground that it shows."""
        reach = self.size / 2 * np.abs(self._sin_cos).sum()
        return Box.around(*np.floor(np.add.outer(self.centre, [0.01 - reach, reach - 0.01])))

    def __call__(self, window: Window) -> Window:
        """The window must cover `needs`."""
        (sin, cos), (y, x) = self._sin_cos, self.centre
        grid, weather = window.environment.grid, window.environment.forcing
        down, right = np.mgrid[: self.size, : self.size] + 0.5 - self.size / 2
        places = y + down * cos - right * sin, x + self.sign * (down * sin + right * cos)
        middle = np.full((1, 1), y), np.full((1, 1), x)
        coarse = CoarseFields.at(grid, weather, window.issued, *middle, self.size)
        forcing = _turn_directions(coarse.forcing, window.variables, self.sign, self.angle)
        coarse = replace(coarse, true_north=self.sign * coarse.true_north, forcing=forcing)
        scans = window.geostationary and self._moved(window.geostationary)
        window = window.resampled(*places, coarse, self._moved(rows_of(window)), scans)
        maps = {name: window[name] for name in window.layers}
        return window.assign(**_turn_directions(maps, window.variables, self.sign, self.angle))

    def undo(self, maps: np.ndarray) -> np.ndarray:
        """Maps of the window, north up over `needs`. Each pixel takes the nearest value, or NaN."""
        box = self.needs
        y, x = np.mgrid[box.top : box.bottom, box.left : box.right] + 0.5
        row, col = np.floor(self._in_window(y, x)).astype(int).clip(-1, self.size) + 1
        return np.pad(maps, [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)[:, row, col]

    @property
    def _sin_cos(self) -> np.ndarray:
        return np.round([f(np.radians(self.angle)) for f in (np.sin, np.cos)], 12)

    def _in_window(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (sin, cos), half = self._sin_cos, self.size / 2
        down, right = y - self.centre[0], self.sign * (x - self.centre[1])
        return right * sin + down * cos + half, right * cos - down * sin + half

    def _moved(self, rows: Detections) -> Detections:
        return rows.moved(*self._in_window(rows.y, rows.x)).within(Box(0, 0, self.size, self.size))


def with_some_satellites(window: Window, single: float, rng: np.random.Generator) -> Window:
    """The window as one of the satellites at work saw it, with probability `single`; or
    else as two or more did.
    """
    bits = np.nan_to_num(np.fmax.reduce(window["satellites_at_work"], axis=(1, 2))).astype(int)
    at_work = bits[:, None] >> np.arange(len(SATELLITES)) & 1  # (day, satellite)
    last_day = (window.last_day - window.days.start) % len(bits)
    working = rng.permutation(np.flatnonzero(at_work[last_day]))
    if len(working) < 2:
        return window
    chosen = working[: 1 if rng.random() < single else rng.integers(2, len(working) + 1)]
    count = at_work[:, chosen].sum(axis=1).astype("float32")[:, None, None]
    layers = {}
    for name, value in UNSEEN.items():
        if name in window:
            layers[name] = np.where(count > 0, window[name], np.float32(value))
    if "satellite_count" in window:
        layers["satellite_count"] = np.where(count > 0, count, NAN)
    rows = rows_of(window)[np.isin(rows_of(window).satellite, chosen)]
    return replace(window.assign(**layers), detections=rows)


def as_daily_maps(window: Window) -> Window:
    """The window as a cube of maps has it: each pixel's last time of day, and greatest power."""
    rows = rows_of(window)
    _, last, entry = np.unique(pixel_days(rows, window.days, window.box)[::-1], True, True)
    rows = replace(rows[::-1][last], frp=greatest(rows.frp[::-1], entry, len(last))).in_order()
    rows = replace(rows.moved(rows.row + 0.5, rows.col + 0.5), every_overpass=False)
    return replace(window.drop("satellite_count", "burn_day"), detections=rows)


def without_power(window: Window) -> Window:
    rows = replace(rows_of(window), frp=NAN * rows_of(window).frp)
    return replace(window.drop("frp"), detections=rows)


def without_times(window: Window) -> Window:
    rows = replace(rows_of(window), timed=np.zeros(len(rows_of(window)), bool))
    return replace(window.drop("detection_time"), detections=rows)


def cold_start(window: Window, days: int) -> Window:
    """The window as if the data began on the last of so many days."""
    recent = window.days[-days:]
    short = window.drop("burn_day").crop(days=recent).crop(days=window.days)
    return replace(short, detections=rows_of(window).since(24 * recent.start))


def with_wind_errors(window: Window, rng: np.random.Generator) -> Window:
    """The window with a forecast's wind: off by more the further ahead, and sometimes absent."""
    forcing = dict(window.coarse.forcing)
    if not WIND.keys() <= forcing.keys():
        return window
    spans = np.arange(len(WIND_ERROR_M_S))
    known = spans < rng.choice([0, 1, 2, 3, 4], p=[0.15, 0.02, 0.02, 0.02, 0.79])
    for name in WIND:
        error = WIND_ERROR_M_S * (0.7 * rng.normal() + 0.7 * rng.normal(size=len(spans)))
        error = np.where(known, error, np.nan).astype("float32")
        forcing[name] = forcing[name] + error[:, None, None]
    return replace(window, coarse=replace(window.coarse, forcing=forcing))


def _turn_directions(
    maps: Mapping[str, np.ndarray], variables: Mapping[str, Variable], sign: int, angle: float
) -> dict[str, np.ndarray]:
    """The values after east is multiplied by `sign`, and all is turned clockwise by `angle`."""
    sin, cos = (np.float32(round(f(np.radians(angle)), 12)) for f in (np.sin, np.cos))
    turned = dict(maps)
    for name, values in maps.items():
        variable = variables[name]
        other = maps.get(variable.partner or "", 0)
        match variable.kind.turning:
            case "bearing":
                turned[name] = sign * values + angle
            case "axis":  # anticlockwise from east, and the same after a half turn
                axis = sign * values - angle
                turned[name] = axis - 180 * np.floor(axis / 180 + 0.5)  # many times quicker than %
            case "eastward":
                turned[name] = sign * values * cos + other * sin
            case "northward":
                turned[name] = values * cos - sign * other * sin
    return turned
