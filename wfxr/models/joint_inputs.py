"""The channels that the joint network reads, on the clock of half-days."""

import numpy as np

from wfxr.cube.clock import NIGHT
from wfxr.cube.forcing import HORIZONS
from wfxr.cube.variables import OVERPASSES, WIND
from wfxr.cube.windows.half_days import STEP, Detections, unseen_share
from wfxr.cube.windows.window import Window

VARIABLES = (
    "active_fire",
    "detection_time",
    "frp",
    *(name for pair in OVERPASSES.values() for name in pair),
    "burn_day",
    "observed_until",
    "missing_overpass",
    "satellite_count",
    *WIND,
)
SPANS = len(HORIZONS)
STEADY = 2.0  # m/s, from which the wind's direction is given at full strength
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
    shared = np.broadcast_arrays(
        np.sin(phase),
        np.cos(phase),
        np.clip(4 * np.sin(phase), -1, 1),  # which overpass comes next
        *_sources(history),
    )
    x[..., CHANNELS["clock"].start : CHANNELS["sources"].stop] = _last(np.concatenate(shared))
    if (unseen := unseen_share(history, np.arange(steps))).any():
        days = unseen[4:10].reshape(3, 2, *unseen.shape[1:]).mean(axis=1)
        parts = [unseen[:4], days, unseen[10:].mean(axis=0, keepdims=True)]
        x[..., CHANNELS["unseen"]] = _last(np.concatenate(parts))
    _add_fire(x, history, steps, longitude)
    if WIND.keys() <= history.survey.forcing.keys():
        _add_wind(x, history)
    return x.transpose(2, 0, 1)


def _sources(history: Window) -> list[np.ndarray]:
    count = history["satellite_count"][-1:]
    passes = np.full((1, 1, 1), all(time in history for time, _ in OVERPASSES.values()))
    return [np.nan_to_num(np.minimum(count, 3) - 1) / 2, np.isfinite(count), passes]


def _add_fire(x: np.ndarray, history: Window, steps: int, longitude: np.ndarray) -> None:
    found = Detections.of(history)
    age = np.maximum(found.age, 0)
    step = (age // STEP).astype(int)

    def put(name: str, channel: np.ndarray, values: np.ndarray, where: np.ndarray) -> None:
        at = found.row[where], found.col[where], CHANNELS[name].start + channel[where]
        np.maximum.at(x, at, values[where].astype("float32"))

    put("fire", np.minimum(step, 10), found.weight, step < steps)
    put("power", step, 0.2 + np.log1p(found.frp) / 4, (step < 4) & (found.frp >= 0))
    offset = np.broadcast_to(longitude[0], history.box.shape)[found.row, found.col] / 15
    late = (history.issued - age + offset - NIGHT + STEP / 2) % STEP - STEP / 2
    put("lateness", step, np.clip(1 + late / 2, 0, 2), (step < 2) & (found.weight == 1))

    oldest = np.full(history.box.shape, -1.0)
    np.maximum.at(oldest, (found.row, found.col), age)
    if "burn_day" in history:
        oldest[np.broadcast_to(history["burn_day"][-1] < history.days.start, oldest.shape)] = np.inf
    at = np.nonzero(oldest >= 0)
    x[*at, CHANNELS["burned"].start] = 1
    x[*at, CHANNELS["new"].start] = np.maximum(1 - oldest[at] / 72, 0) ** 2


def _add_wind(x: np.ndarray, history: Window) -> None:
    survey = history.survey
    u, v, north = survey.forcing["u10"], survey.forcing["v10"], np.radians(survey.true_north)
    speed = np.hypot(u, v)
    maps = {
        "speed": speed,
        "east": (u * np.cos(north) + v * np.sin(north)) / np.maximum(speed, STEADY),
        "south": (u * np.sin(north) - v * np.cos(north)) / np.maximum(speed, STEADY),
        "has_wind": np.isfinite(speed),
    }
    for name, values in maps.items():
        x[..., CHANNELS[name]] = _last(survey.in_pixels(np.nan_to_num(values)))


def _last(maps: np.ndarray) -> np.ndarray:
    return maps.transpose(1, 2, 0)
