"""Give a cube its weather, and say how much of an outlook that covers."""

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import end_of_data, hours_of
from wfxr.cube.environment import forcing
from wfxr.cube.environment.forcing import AVAILABLE, DIMS, HORIZONS, LAT, LON, STEP, VALID, Forcing
from wfxr.cube.schema import MARGIN, notes_of, standardise, with_notes, without_margin
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import WIND
from wfxr.errors import CubeError, InputError

BEFORE, AFTER = pd.Timedelta(days=1), pd.Timedelta(days=5)
STRONGEST_M_S = 60
POSSIBLE = {"u10": (-120, 120), "v10": (-120, 120), "gust": (0, 150), "rain_rate": (-1, 500)}
POSSIBLE |= {"t2m": (170, 345), "r2": (0, 150)}
ASSUMED = "wind_is_assumed"  # a coordinate that marks the cube as a what-if


def add_weather(ds: xr.Dataset, weather: xr.Dataset) -> xr.Dataset:
    """`weather` is in the cube's own form, as `sources.weather.open_weather` gives it."""
    cube = standardise(ds)
    days, name = cube.indexes["time"], weather.attrs["source"]
    if (part := clip(weather, Grid.of(cube), days)) is None:
        times, lat, lon = (weather[key].values for key in (VALID, LAT, LON))
        west, south, east, north = Grid.of(cube).lonlat_bounds
        raise CubeError(
            f"{name}: the weather misses the fire. It runs from {_hour(times.min())} to "
            f"{_hour(times.max())}, over {lon.min():g} {lat.min():g} {lon.max():g} {lat.max():g} "
            f"(W S E N); the cube runs from {_hour(days[0])} to {_hour(end_of_data(cube))}, over "
            f"{west:.1f} {south:.1f} {east:.1f} {north:.1f}."
        )
    cube, (part, doubts) = _without_weather(cube), _possible(part.load(), name)
    taken = {key: f"weather_{key}" for key in part.data_vars if key in cube.variables}
    notes = [f"The cube has its own {old}, so the weather's is {taken[old]}." for old in taken]
    cube = cube.assign(part.rename(taken).data_vars).assign_attrs(weather=name)
    return with_notes(cube, *notes_of(weather), *notes, *doubts)


def _possible(weather: xr.Dataset, name: str) -> tuple[xr.Dataset, list[str]]:
    """The weather without impossible values, which are marks for no data; and notes on its gaps."""
    notes = []
    for key in (key for key in POSSIBLE if key in weather):
        low, high = POSSIBLE[key]
        if (wrong := ((field := weather[key]) < low) | (field > high)).any():
            found = f"impossible values of {key}, such as {field.values[wrong.values][0]:g}"
            notes.append(f"{name}: {found}, count as missing.")
            weather = weather.assign({key: field.where(~wrong)})
    if forcing.has_wind(weather):
        if (is_missing := weather["u10"].isnull() | weather["v10"].isnull()).all():
            raise CubeError(" ".join([f"{name}: all its wind round the fire is missing.", *notes]))
        if share := float(is_missing.mean()):
            notes.append(
                f"{share:.0%} of the wind's values are missing, as over the sea or where it is "
                "variable. Where none lies near, the outlook is without wind."
            )
    return weather, notes


def _without_weather(cube: xr.Dataset) -> xr.Dataset:
    cube = forcing.without_forcing(cube).drop_vars(ASSUMED, errors="ignore")
    if taken := [name for name in WIND if name in cube.variables]:
        cause = f"The cube has a map called {taken[0]}, which is the name of the weather's wind"
        raise CubeError(f"{cause}. Rename it or drop it first.")
    return cube


def assume_wind(ds: xr.Dataset, speed: float, direction: float) -> xr.Dataset:
    if not (0 <= speed <= STRONGEST_M_S and 0 <= direction <= 360):
        raise InputError(
            f"The wind's speed is 0 to {STRONGEST_M_S} m/s, and it blows from 0 to 360 degrees; "
            f"not {speed} m/s from {direction}."
        )
    cube, angle = standardise(ds), np.radians(direction)
    Grid.of(cube).require_crs()
    _without_weather(cube)  # refuses to replace a map
    parts = {"u10": -speed * np.sin(angle), "v10": -speed * np.cos(angle)}
    days = cube.indexes["time"]
    times = pd.date_range(days[0] - BEFORE, days[-1] + AFTER, unit="ns")
    if set(forcing.forcing_names(cube)) - set(WIND):  # other fields keep their steps and places
        valid = cube[VALID].values
        cube = _with_steps(cube, times[(times < valid.min()) | (times > valid.max())])
    else:
        available = np.full(len(times), np.datetime64("NaT", "ns"))
        steps = {VALID: (STEP, times), AVAILABLE: (STEP, available)}
        cube = forcing.without_forcing(cube).assign_coords(steps | forcing.GLOBE)
    shape = [cube.sizes[dim] for dim in DIMS]
    wind = {name: (DIMS, np.full(shape, parts[name], "f4"), WIND[name]) for name in WIND}
    cube = cube.assign(wind).assign_coords({ASSUMED: ((), 1, {"long_name": "a what-if"})})
    return cube.assign_attrs(weather=f"assumed: {speed:g} m/s from {direction:g} degrees")


def _with_steps(cube: xr.Dataset, times: pd.DatetimeIndex) -> xr.Dataset:
    """The weather gains these times, at which it is unknown."""
    weather = cube[forcing.forcing_names(cube)].pad({STEP: (0, len(times))}, keep_attrs=True)
    weather = weather.assign_coords({VALID: (STEP, np.append(cube[VALID], times))})
    return forcing.without_forcing(cube).assign(weather.data_vars)


def clip(weather: xr.Dataset, grid: Grid, days: pd.DatetimeIndex) -> xr.Dataset | None:
    """The weather that a fire can use; None if it misses the fire's time or place."""
    west, south, east, north = grid.over(grid.box.pad(MARGIN)).lonlat_bounds
    east = west + (east - west) % 360
    middle, times = (west + east) / 2, weather[VALID].values
    longitude, order = np.unique((weather[LON].values - middle + 180) % 360 - 180 + middle, True)
    steps = np.flatnonzero((times >= days[0] - BEFORE) & (times <= days[-1] + AFTER))
    rows, cols = _round(weather[LAT].values, south, north), _round(longitude, west, east)
    if min(map(len, (steps, rows, cols))) < 2:
        return None
    part = weather.isel({STEP: steps, LAT: rows, LON: order[cols]})
    part = part.assign_coords({LON: longitude[cols]})
    return part if _covers(part, grid).any() else None


def wind_notes(cube: xr.Dataset, issued: pd.Timestamp) -> tuple[bool, list[str]]:
    """Whether the wind covers any of the hours after `issued`; and what an analyst should know.

    This reads the weather's coordinates alone.
    """
    if not forcing.has_wind(cube):
        return False, ["No wind was given, so the fire may go any way."]
    name = cube.attrs.get("weather", "the weather")
    steps, weights = Forcing.of_steps(cube).in_time(hours_of(issued))
    covered = weights.sum(axis=1) > 0.499
    if not covered.any():
        return False, [f"Without wind: {name} has none for the hours after {_hour(issued)}."]
    notes = [f"Wind: {name}."]
    if ASSUMED not in cube.coords and np.isnat(cube[AVAILABLE].values[steps]).any():
        notes.append(
            "The weather has no run time, so it is used as given. If it is an analysis, it knows "
            "more than a forecast would have."
        )
    spans = zip((0, *HORIZONS), HORIZONS, covered, strict=False)
    if lacking := [f"{start} to {stop}" for start, stop, known in spans if not known]:
        notes.append(f"Without wind for the hours {', '.join(lacking)}, which the weather lacks.")
    if (share := _covers(cube, Grid.of(without_margin(cube))).mean()) < 1:
        notes.append(f"Without wind over about {1 - share:.0%} of the area, beyond the weather's.")
    return True, notes


def _covers(weather: xr.Dataset, grid: Grid) -> np.ndarray:
    """Whether the weather covers each of a lattice of points over the grid."""
    rows, cols = (np.linspace(0, size - 1, min(size // 16 + 2, 64)) for size in grid.shape)
    lon, lat = grid.lonlat(rows[:, None], cols)
    (west, east), (south, north) = (weather[dim].values[[0, -1]] for dim in (LON, LAT))
    return ((lon - west) % 360 <= east - west) & (lat >= south) & (lat <= north)


def _round(knots: np.ndarray, low: float, high: float) -> np.ndarray:
    """The knots from `low` to `high`, and one more at each end."""
    first, last = np.searchsorted(knots, [low, high])
    return np.arange(max(first - 1, 0), min(last + 1, len(knots)))


def _hour(time: object) -> str:
    return f"{pd.Timestamp(time):%Y-%m-%d %H:%M}"
