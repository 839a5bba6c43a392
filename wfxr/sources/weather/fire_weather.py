"""Fire weather at places, for each span of an outlook. It is for people: no model reads it."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import RegularGridInterpolator

from wfxr.cube.clock import hours_of
from wfxr.cube.environment.forcing import DIMS, HORIZONS, LONGEST_GAP_HOURS, Forcing, forcing_names
from wfxr.cube.variables import WIND

FIELDS = {
    "t2m": {"long_name": "air temperature at 2 m", "units": "K"},
    "r2": {"long_name": "relative humidity at 2 m", "units": "%"},
    "gust": {"long_name": "wind gust", "units": "m s-1"},
    "rain_rate": {"long_name": "mean precipitation rate since the step before", "units": "mm h-1"},
}
CRITICAL_RULE = (
    "Fire weather is critical where a relative humidity of 15% or less meets wind or gusts of "
    "25 mph (40 km/h) or more for three hours in twelve, which is the weather part of the red "
    "flag criteria of the US National Weather Service in Grand Junction, Colorado."
)
MPH, ZERO_CELSIUS = 0.44704, 273.15  # m/s; K
CRITICAL_PERCENT, CRITICAL_M_S = 15, 25 * MPH
CRITICAL_HOURS, WITHIN_HOURS = 3, 12
DAILY_CYCLE_GAP_HOURS = 6  # steps further apart than this can miss the afternoon
SPANS = tuple(pairwise((0, *HORIZONS)))


def has_fire_weather(cube: xr.Dataset) -> bool:
    return bool(FIELDS.keys() & set(forcing_names(cube)))


def fire_weather(
    cube: xr.Dataset, issued: pd.Timestamp, lon: np.ndarray, lat: np.ndarray
) -> xr.Dataset:
    """The fire weather over (span, place), from the runs that had appeared by the issue time.

    `span` is the hour at which each ends. A value is NaN unless the weather covers its whole
    span; but `critical` is 1 if the rule is met in any part.
    """
    hours, at = _at_places(cube, issued, np.ravel(lon), np.ravel(lat))
    celsius, humidity = at["t2m"] - ZERO_CELSIUS, at["r2"].clip(0, 100)
    wind = np.hypot(at["u10"], at["v10"])

    def greatest(values: np.ndarray, gap_hours: float = DAILY_CYCLE_GAP_HOURS) -> np.ndarray:
        return np.stack([_greatest(hours, values, *span, gap_hours) for span in SPANS])

    least_humidity = -greatest(-humidity)
    columns = {
        "max_temperature_c": greatest(celsius),
        "min_humidity_percent": least_humidity,
        "max_wind_m_s": greatest(wind, LONGEST_GAP_HOURS),
        "max_gust_m_s": greatest(at["gust"]),
        "rain_mm": np.stack([_total(hours, at["rain_rate"], *span) for span in SPANS]),
        "fosberg_index": greatest(fosberg_index(celsius, humidity, wind)),
        "critical": _critical(hours, humidity, wind, at["gust"], np.isfinite(least_humidity)),
    }
    table = xr.Dataset({name: (("span", "place"), values) for name, values in columns.items()})
    span = "span", list(HORIZONS), {"long_name": "hours until the span's end"}
    return table.astype("float32").assign_coords(span=span)


def worst_within(weather: xr.Dataset, hours: int) -> dict[str, np.ndarray]:
    """Each place's worst weather over the spans up to a horizon. The rain is their sum."""
    spans = weather.sel(span=slice(hours))
    how: dict[str, Callable[..., np.ndarray]] = {"min_humidity_percent": np.min, "rain_mm": np.sum}
    worst = {name: how.get(name, np.max)(spans[name].values, axis=0) for name in map(str, spans)}
    critical = np.where((spans["critical"] == 1).any("span"), 1, worst.pop("critical"))
    return worst | {"critical_weather": critical}


def fosberg_index(celsius: np.ndarray, percent: np.ndarray, wind_m_s: np.ndarray) -> np.ndarray:
    """Fosberg's (1978) index, 0 to 100. It is 100 for fuel with no moisture in a wind of 30 mph."""
    fahrenheit, h = 1.8 * celsius + 32, percent
    # The moisture of fine fuel at equilibrium, in percent, in air of each kind.
    dry = 0.03229 + 0.281073 * h - 0.000578 * h * fahrenheit
    moderate = 2.22749 + 0.160107 * h - 0.01478 * fahrenheit
    humid = 21.0606 + 0.005565 * h**2 - 0.00035 * h * fahrenheit - 0.483199 * h
    moisture = np.select([h < 10, h <= 50], [dry, moderate], humid)
    m = moisture / 30
    damping = 1 - 2 * m + 1.5 * m**2 - 0.5 * m**3
    return np.clip(damping * np.hypot(1, wind_m_s / MPH) / 0.3002, 0, 100)


def _at_places(
    cube: xr.Dataset, issued: pd.Timestamp, lon: np.ndarray, lat: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The steps' hours after the issue time, and each field over (step, place)."""
    names, present = [*WIND, *FIELDS], forcing_names(cube)
    if not present:
        return np.empty(0), dict.fromkeys(names, np.empty((0, len(lon))))
    forcing = Forcing.of_steps(cube)
    steps = forcing.known_steps(hours_of(issued), 0, HORIZONS[-1])
    places = np.column_stack([lat, forcing.longitude[0] + (lon - forcing.longitude[0]) % 360])
    at = dict.fromkeys(names, np.full((len(steps), len(lon)), np.nan))
    for name in names:
        if name in present and len(steps) and _has_our_units(cube[name]):
            maps = cube[name].transpose(*DIMS)[steps].values.astype("float64")
            axes = forcing.latitude, forcing.longitude
            bilinear = RegularGridInterpolator(axes, np.moveaxis(maps, 0, -1), bounds_error=False)
            at[name] = bilinear(places).T
    return (forcing.valid[steps] - hours_of(issued)).round(6), at


def _has_our_units(field: xr.DataArray) -> bool:
    """A user's field may bear one of our names, in units that were not understood."""
    ours = FIELDS.get(str(field.name), {}).get("units")
    return ours is None or field.attrs.get("units", ours) == ours


def _steps_round(hours: np.ndarray, start: float, stop: float, gap_hours: float) -> slice | None:
    """The steps from the last up to `start` to the first from `stop`; None if they leave a gap."""
    first, last = np.searchsorted(hours, start, "right") - 1, np.searchsorted(hours, stop)
    if first < 0 or last == len(hours) or np.diff(hours[first : last + 1]).max() > gap_hours:
        return None
    return slice(first, last + 1)


def _greatest(
    hours: np.ndarray, values: np.ndarray, start: float, stop: float, gap_hours: float
) -> np.ndarray:
    """The greatest value among the span's steps and its two ends, which are interpolated."""
    if (steps := _steps_round(hours, start, stop, gap_hours)) is None:
        return np.full(values.shape[1], np.nan)
    hours, values = hours[steps], values[steps]
    at_start = values[0] + (values[1] - values[0]) * (start - hours[0]) / (hours[1] - hours[0])
    at_stop = values[-1] + (values[-2] - values[-1]) * (stop - hours[-1]) / (hours[-2] - hours[-1])
    return np.max([at_start, at_stop, *values[1:-1]], axis=0)


def _total(hours: np.ndarray, rates: np.ndarray, start: float, stop: float) -> np.ndarray:
    """The amount that falls in a span. Each rate holds from the step before up to its own."""
    if (steps := _steps_round(hours, start, stop, LONGEST_GAP_HOURS)) is None:
        return np.full(rates.shape[1], np.nan)
    return np.diff(hours[steps].clip(start, stop)) @ rates[steps][1:]


def _critical(
    hours: np.ndarray, humidity: np.ndarray, wind: np.ndarray, gust: np.ndarray, covered: np.ndarray
) -> np.ndarray:
    """Whether `CRITICAL_RULE` is met in each span. A step holds half-way to its neighbours."""
    if len(hours) < 2:
        return np.full(covered.shape, np.nan)
    met = (humidity <= CRITICAL_PERCENT) & (np.fmax(wind, gust) >= CRITICAL_M_S)
    is_mild = (humidity > CRITICAL_PERCENT) | (np.maximum(wind, gust) < CRITICAL_M_S)
    ruled_out = np.isfinite(wind) & is_mild
    later = hours - hours[:, None]
    windows = ((later >= 0) & (later < WITHIN_HOURS)).astype(float)  # one from each step
    long_enough = (windows * np.gradient(hours)) @ met >= CRITICAL_HOURS
    critical = met & (windows.T @ long_enough > 0)
    flags = []
    for (start, stop), known in zip(SPANS, covered, strict=True):
        inside = (hours >= start) & (hours <= stop)
        decided = known & (met | ruled_out)[inside].all(axis=0)
        flags.append(np.select([critical[inside].any(axis=0), decided], [1, 0], np.nan))
    return np.stack(flags)
