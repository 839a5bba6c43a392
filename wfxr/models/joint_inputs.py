"""The channels that the joint network reads, on the clock of half-days."""

import numpy as np

from wfxr.cube.clock import NIGHT, is_night
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.gridding import pixel_days
from wfxr.cube.variables import DETECTIONS, WIND
from wfxr.cube.windows.overpasses import STEP, unseen_share
from wfxr.cube.windows.window import NAN, Window

VARIABLES = (
    DETECTIONS,
    "active_fire",
    "detection_time",
    "burn_day",
    "observed_until",
    "missing_overpass",
    "satellite_count",
    *WIND,
)
SPANS = len(HORIZONS)
STEADY_M_S = 2.0  # from which the wind's direction is given at full strength
_SIZES = {
    "speed": SPANS,  # m/s; only the physics reads it
    "fire": 11,  # each of the last ten steps, then all earlier ones
    "burned": 1,  # ever
    "new": 1,  # how lately it first burned
    "power": 4,
    "lateness": 2,  # of a detection within its overpass
    "unseen": 8,  # each of four steps, each of three days, then the rest
    "clock": 3,
    "sources": 3,  # satellites; whether that is known; whether overpasses are told apart
    "south": SPANS,  # whither the wind blows
    "east": SPANS,
    "has_wind": SPANS,
}
_ENDS = np.cumsum(list(_SIZES.values())).tolist()
CHANNELS = {name: slice(end - _SIZES[name], end) for name, end in zip(_SIZES, _ENDS, strict=True)}
COUNT = _ENDS[-1]


def encode(history: Window, spare: int = 0) -> np.ndarray:
    """(channel, y, x), laid out with the channels last, and with `spare` empty ones at the end."""
    x = np.zeros((*history.box.shape, COUNT + spare), "float32")
    # The first day is cut by the steps at an hour that depends on the longitude.
    steps = 2 * (len(history.days) - 1)
    longitude = np.nan_to_num(history.longitude)
    # The night's overpass is at an angle of 0.
    phase = np.radians(15 * (history.issued % 24 - NIGHT) + longitude)
    afternoon_next = np.clip(4 * np.sin(phase), -1, 1)  # says which overpass comes next
    shared = np.broadcast_arrays(np.sin(phase), np.cos(phase), afternoon_next, *_sources(history))
    x[..., CHANNELS["clock"].start : CHANNELS["sources"].stop] = _last(np.concatenate(shared))
    if (unseen := unseen_share(history, np.arange(steps))).any():
        days = unseen[4:10].reshape(3, 2, *unseen.shape[1:]).mean(axis=1)
        parts = [unseen[:4], days, unseen[10:].mean(axis=0, keepdims=True)]
        x[..., CHANNELS["unseen"]] = _last(np.concatenate(parts))
    _add_fire(x, history, steps, longitude)
    if WIND.keys() <= history.coarse.forcing.keys():
        _add_wind(x, history)
    return x.transpose(2, 0, 1)


def _sources(history: Window) -> list[np.ndarray]:
    assert history.detections is not None
    count = history["satellite_count"][-1:]
    passes = np.full((1, 1, 1), history.detections.every_overpass)
    return [np.nan_to_num(np.minimum(count, 3) - 1) / 2, np.isfinite(count), passes]


def _by_overpass(history: Window) -> tuple[np.ndarray, ...]:
    """The row, column, age in hours, weight and power of each overpass's first detection in each
    pixel. The weight is 1, or less if the fire or its time is a guess.
    """
    assert history.detections is not None
    rows = history.detections.on(history.days)
    rows = rows[history.at("active_fire", *history.index_of(rows)) > 0]
    pixel_day = pixel_days(rows, history.days, history.box)
    overpass = 2 * pixel_day + (is_night(rows.time % 24, rows.lon) & rows.timed)
    _, first, own = np.unique(overpass, return_index=True, return_inverse=True)
    # A UTC day can also hold the start of the next overpass of the same kind.
    last = len(rows) - 1 - np.unique(pixel_day[::-1], return_index=True)[1]
    second = last[rows.time[last] - rows.time[first[own[last]]] > STEP]
    timed, untimed = first[rows.timed[first]], first[~rows.timed[first]]
    chosen = np.concatenate([timed, second, untimed, untimed])
    guesses = (24.0 * rows.day[untimed] + hour for hour in (6, 18))
    age = history.issued - np.concatenate([rows.time[timed], rows.time[second], *guesses])
    frp = np.where(np.isin(chosen, second), NAN, rows.frp[chosen])
    day, row, col = history.index_of(rows[chosen])
    weight = history.at("active_fire", day, row, col) * np.where(rows.timed[chosen], 1, 0.5)
    return row, col, np.maximum((60 * age).round() / 60, 0), weight, frp


def _add_fire(x: np.ndarray, history: Window, steps: int, longitude: np.ndarray) -> None:
    row, col, age, weight, frp = _by_overpass(history)
    step = (age // STEP).astype(int)

    def put(name: str, channel: np.ndarray, values: np.ndarray, where: np.ndarray) -> None:
        at = row[where], col[where], CHANNELS[name].start + channel[where]
        np.maximum.at(x, at, values[where].astype("float32"))

    put("fire", np.minimum(step, 10), weight, step < steps)
    put("power", step, 0.2 + np.log1p(frp) / 4, (step < 4) & (frp >= 0))
    offset = np.broadcast_to(longitude[0], history.box.shape)[row, col] / 15
    late = (history.issued - age + offset - NIGHT + STEP / 2) % STEP - STEP / 2
    put("lateness", step, np.clip(1 + late / 2, 0, 2), (step < 2) & (weight == 1))

    oldest = np.full(history.box.shape, -1.0)
    np.maximum.at(oldest, (row, col), age)
    if "burn_day" in history:
        oldest[np.broadcast_to(history["burn_day"][-1] < history.days.start, oldest.shape)] = np.inf
    at = np.nonzero(oldest >= 0)
    x[*at, CHANNELS["burned"].start] = 1
    x[*at, CHANNELS["new"].start] = np.maximum(1 - oldest[at] / 72, 0) ** 2


def _add_wind(x: np.ndarray, history: Window) -> None:
    coarse = history.coarse
    u, v, north = coarse.forcing["u10"], coarse.forcing["v10"], np.radians(coarse.true_north)
    speed = np.hypot(u, v)
    maps = {
        "speed": speed,
        "east": (u * np.cos(north) + v * np.sin(north)) / np.maximum(speed, STEADY_M_S),
        "south": (u * np.sin(north) - v * np.cos(north)) / np.maximum(speed, STEADY_M_S),
        "has_wind": np.isfinite(speed),
    }
    for name, values in maps.items():
        x[..., CHANNELS[name]] = _last(coarse.in_pixels(np.nan_to_num(values)))


def _last(maps: np.ndarray) -> np.ndarray:
    return maps.transpose(1, 2, 0)
