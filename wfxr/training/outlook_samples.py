"""Windows and targets for the outlook network, issued at any hour.

A window is drawn round a past detection, with a weight that rests on earlier rows alone. Specks are
drawn more rarely than fires, and so is a fire that is shown so poorly that it looks like one.
Otherwise the network would learn to take specks for such fires.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import NIGHT
from wfxr.cube.detections import Detections
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.environment.geostationary import LATENCY
from wfxr.cube.fire import LazyCube
from wfxr.cube.space.box import Box
from wfxr.cube.space.projection import inside
from wfxr.cube.variables import DETECTIONS
from wfxr.cube.windows.overpasses import STEP, missed_share, overpass_times
from wfxr.cube.windows.window import NAN, Window
from wfxr.errors import InputError
from wfxr.fires import tracking
from wfxr.fires.perimeters import enclosed
from wfxr.models.outlook_inputs import BURNED, STEPS, front_rows
from wfxr.models.stage import Stage
from wfxr.training import augment, occlusion
from wfxr.training.samples import StageSamples

TRIES = 20  # to draw a window with fire, whose future is known
NEIGHBOURHOOD_PIXELS = 32  # a side, within which detections count as one fire's for their weights
GOING_DETECTIONS = 25  # within three days, below which a fire is drawn less often
SPECK_POWER = 1.3  # of its detections, with which that goes. At 1.7 a network hardly learns specks.
MOST_SHIFT_SHARE = 0.3  # of a window's size
SCANNED_WEIGHT = 3  # of fires that a geostationary satellite watched
SCAN_WEIGHT = 0.02  # of a geostationary row, of which a fire has one every five minutes
UNCONFIRMED_WEIGHT = 8  # of such a row, where VIIRS has seen no fire
# How VIIRS's data stand, with each state's share. Live rows take about three hours to arrive.
STATES = {"whole": 0.6, "live": 0.25, "late": 0.04, "masked": 0.03, "cold": 0.03, "maps": 0.05}
SCAN_HOURS = 5  # after such a row, within which its outlook is issued, mostly before an overpass


@dataclass(frozen=True, eq=False)
class Anchors:
    """The detections that windows are drawn round."""

    fires: Sequence[LazyCube]
    table: np.ndarray  # (anchor; fire, time, y, x, and whether it is a scan's row)
    cumulative: np.ndarray  # their weights, summed
    out_on: list[np.ndarray]  # for each of a fire's rows: the day after which its incident is out

    @classmethod
    def of(cls, fires: Sequence[LazyCube]) -> Anchors:
        parts, weights = [], []
        for number, fire in enumerate(fires):
            for is_scan, rows in enumerate([fire.detections, fire.geostationary]):
                weight = _weights(rows) * (rows.day >= fire.day_numbers.start)
                if is_scan:
                    is_known = _count_before(rows, NEIGHBOURHOOD_PIXELS, 0, 72, fire.detections) > 0
                    weight *= SCAN_WEIGHT * np.where(is_known, 1, UNCONFIRMED_WEIGHT)
                if "tile" in fire.attrs:  # its margin belongs to its neighbours
                    weight *= inside(fire.attrs["tile"], rows.lon, rows.lat)
                if len(fire.geostationary):  # few fires have them, and there is much to learn
                    weight *= 1 + (SCANNED_WEIGHT - 1) * _is_scanned(fire, rows)
                columns = np.broadcast_arrays(number, rows.time, rows.y, rows.x, is_scan)
                parts.append(np.column_stack(columns))
                weights.append(weight)
        if not (cumulative := np.concatenate(weights).cumsum()).any():
            raise InputError(f"There is no detection in {fires[0].name} or the rest.")
        return cls(fires, np.concatenate(parts), cumulative, [_out_on(fire) for fire in fires])

    def __len__(self) -> int:
        return len(self.table)

    def draw(self, rng: np.random.Generator) -> tuple[int, float, float, float]:
        """A detection, drawn by its weight: its fire's number, an issue time, and its y and x."""
        chosen = self.cumulative.searchsorted(rng.random() * self.cumulative[-1])
        fire, time, y, x, is_scan = self.table[chosen]
        if is_scan:
            return int(fire), round(60 * (time + LATENCY + rng.uniform(0, SCAN_HOURS))) / 60, y, x
        return int(fire), _issue_time(self.fires[int(fire)], time, rng), y, x


@dataclass(frozen=True, eq=False)
class OutlookSamples(StageSamples):
    """The samples of a stage that gives an outlook."""

    anchors: Anchors
    stage: Stage
    size: int
    seed: int
    degrade: bool = True

    @property
    def epoch_size(self) -> int:
        """One sample for every 20 detections."""
        return len(self.anchors) // 20 + 1

    def sample(self, number: int) -> tuple[Window, np.ndarray]:
        rng = np.random.default_rng([self.seed, number])
        for _ in range(TRIES):
            shown, target, odds = self._draw(rng)
            if rng.random() < odds and any(front_rows(shown)) and np.isfinite(target).any():
                break
        return shown, target

    def _draw(self, rng: np.random.Generator) -> tuple[Window, np.ndarray, float]:
        """What the model is shown, its targets, and how often such a window would be drawn over
        how often the fire was.
        """
        whole = self._read(rng)
        truth = augment.with_some_satellites(whole, 0.4, rng)
        shown = truth.history(self.stage.reads.days)
        shown = _degraded(shown, rng) if self.degrade else shown
        rows = augment.rows_of(shown)
        burned = enclosed(_marked(truth, rows))
        # Rows from before a cold start are not known to anyone.
        start = rows.time[0] if rows else truth.issued
        known = augment.rows_of(truth).since(min(start, truth.issued - 2 * 24))
        target, odds = burned_within(truth, known, burned), _interest(shown) / _interest(whole)
        return shown.assign(**{BURNED: burned[None]}), target, odds

    def _read(self, rng: np.random.Generator) -> Window:
        for _ in range(TRIES):
            number, issued, y, x = self.anchors.draw(rng)
            fire, rows = self.anchors.fires[number], self.anchors.fires[number].detections
            if _may_be_scored(fire, issued):
                break
        shift = rng.uniform(-MOST_SHIFT_SHARE, MOST_SHIFT_SHARE, 2)
        corner = np.array([y, x]) + self.size * (shift - 0.5)
        box = Box(int(corner[0]), int(corner[1]), self.size, self.size)
        redraw = augment.Redrawing.random(box, rng, fire)
        last = int(np.ceil(issued / 24)) - 1
        days = range(last + 1 - self.stage.reads.days, last + 4)
        names = {*self.stage.reads.variables, "trusted_until", "satellites_at_work"} - {DETECTIONS}
        window = fire.window(sorted(names), days, redraw.needs, issued)
        near = np.flatnonzero(redraw.needs.holds(rows.y, rows.x))
        time, going = rows.time[near], self.anchors.out_on[number][near] >= last
        kept = (going | (time > issued - STEPS * STEP)) & (time <= issued + HORIZONS[-1])
        window = redraw(replace(window, detections=rows[near[kept]]))
        return augment.with_wind_errors(window, rng) if self.degrade else window


def burned_within(truth: Window, rows: Detections, burned: np.ndarray) -> np.ndarray:
    """(horizon, y, x): whether ground lies inside a perimeter by then. It is NaN where it has
    burned already, and where any overpass until then was missed.
    """
    steps = -1 - np.arange(HORIZONS[-1] // STEP)
    missed = missed_share(truth, steps, np.nan_to_num(truth["trusted_until"])) > 0
    days = (overpass_times(truth, steps)[:, 0, 0] // 24).astype(int)
    unknown = np.logical_or.accumulate(missed | np.isnan(truth["active_fire"][days]))
    out = np.full((len(HORIZONS), *burned.shape), NAN)
    for plane, hours in zip(out, HORIZONS, strict=True):
        scored = ~(burned | unknown[hours // STEP - 1])
        if scored.any() and (rows.every_overpass or hours % 24 == 0):
            plane[scored] = enclosed(_marked(truth, rows.until(truth.issued + hours)))[scored]
    return out


def _marked(window: Window, rows: Detections) -> np.ndarray:
    marks = np.zeros(window.box.shape, bool)
    marks[window.index_of(rows)[1:]] = True
    return marks


def _issue_time(fire: LazyCube, detected: float, rng: np.random.Generator) -> float:
    """An issue time: mostly within 36 hours of the detection, and often near 06:00 or 18:00."""
    issued = detected + (rng.uniform(0, 36) if rng.random() < 0.85 else rng.uniform(36, 120))
    if not fire.detections.every_overpass:  # within a day, an earlier detection could be missed
        return 24 * np.ceil(issued / 24)
    if rng.random() < 0.5:
        solar = issued + np.nan_to_num(fire.detections.lon[:1].sum()) / 15
        issued = max(issued + (rng.normal(6, 0.8) - solar + 6) % 12 - 6, detected + 0.25)
    return round(60 * issued) / 60


def _may_be_scored(fire: LazyCube, issued: float) -> bool:
    """Whether the next overpass was recorded. This spares reading a window that has no target."""
    due = issued + (NIGHT - issued - np.nan_to_num(fire.detections.lon[:1].sum()) / 15) % STEP
    day = int(due // 24) - fire.day_numbers.start
    return 0 <= day < len(fire.days) and fire.hours_trusted[day] > due % 24


def _degraded(history: Window, rng: np.random.Generator) -> Window:
    """A training window with some inputs missing, as they can be on any morning."""
    environment, issued = history.environment, history.issued
    if rng.random() < 0.15:
        environment = replace(environment, imagery=None)
    if environment.scans and history.geostationary is not None:
        last = rng.choice([np.inf, issued - rng.uniform(0, 10), -np.inf], p=[0.68, 0.2, 0.12])
        scans = replace(environment.scans, end=np.minimum(environment.scans.end, last))
        environment = replace(environment, scans=scans)
        in_time = history.geostationary.time < last
        history = replace(history, geostationary=history.geostationary[in_time])
    history = replace(history, environment=environment)
    match rng.choice(list(STATES), p=list(STATES.values())):
        case "live":
            history = _stalled(history, issued - rng.uniform(2, 4))
        case "late":
            history = _stalled(history, issued - rng.uniform(0, 36))
        case "masked":
            history = occlusion.of_every_kind(history, rng)
        case "cold":
            history = augment.cold_start(history, int(rng.integers(1, 5)))
        case "maps":
            history = augment.as_daily_maps(history)
            history = augment.without_power(history) if rng.random() < 0.8 else history
            history = occlusion.of_every_kind(history, rng) if rng.random() < 0.4 else history
    return augment.without_power(history) if rng.random() < 0.02 else history


def _stalled(history: Window, end: float) -> Window:
    """The window as if VIIRS's feeds had stopped at some time."""
    until = np.clip(end - 24 * np.array(history.days), 0, 24).astype("float32")[:, None, None]
    history = history.assign(observed_until=np.fmin(history["observed_until"], until))
    return replace(history, detections=augment.rows_of(history).until(end))


def _weights(rows: Detections) -> np.ndarray:
    """A fire's total grows more slowly than its rows do. Specks count for little, and so do burns
    that have not gone on from an earlier overpass, and spots that have been hot for weeks.
    """
    recent = _count_before(rows, NEIGHBOURHOOD_PIXELS, 0, 72)
    goes_on = _count_before(rows, 4, 6, 60) > 0
    age = rows.time - pd.Series(rows.time).groupby(rows.row * 2**32 + rows.col).transform("first")
    novelty = np.select([age < 3 * 24, age < 20 * 24], [1, 0.4], 0.03)
    going = recent / GOING_DETECTIONS
    size = np.minimum(going, 1) ** (SPECK_POWER - 1) * np.maximum(going, 1) ** -0.4
    return novelty * size * np.where(goes_on, 1, 0.4)


def _interest(window: Window) -> float:
    """About the sum of a window's rows' weights, up to that of a going fire."""
    viirs, scans = front_rows(window)
    count = len(viirs.since(window.issued - 72)) + len(scans) / 4 + 1
    return min(count / GOING_DETECTIONS, 1) ** SPECK_POWER


def _count_before(
    rows: Detections, cell: int, least: float, most: float, others: Detections | None = None
) -> np.ndarray:
    """For each row, those in its cell of pixels that came `least` to `most` hours before: of its
    own table, or of the `others`.
    """

    def keys(own: Detections) -> np.ndarray:
        """In order of cell, and then of time, to the second."""
        place = own.row // cell % 2**14 * 2**14 + own.col // cell % 2**14
        return place.astype(int) * 2**33 + np.round(3600 * own.time).astype(int)

    key, ordered = keys(rows), np.sort(keys(rows if others is None else others))
    until, since = key - round(3600 * least), key - round(3600 * most)
    return ordered.searchsorted(until, "right") - ordered.searchsorted(since)


def _is_scanned(fire: LazyCube, rows: Detections) -> np.ndarray:
    assert fire.environment.scans
    areas = shapely.union_all(fire.environment.scans.areas)
    return shapely.intersects_xy(areas, rows.lon, rows.lat)


def _out_on(fire: LazyCube) -> np.ndarray:
    rows = fire.detections
    if fire.grid.crs is None:
        return np.full(len(rows), fire.day_numbers.stop)
    return tracking.last_warm_day(rows.lon, rows.lat, rows.day)
