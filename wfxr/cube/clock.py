"""The one clock: UTC days, the hours within them, and when the satellites pass.

On arrays, a time is a number of hours and a date a number of days, both since 1970.
"""

import datetime
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from wfxr.errors import InputError

Day = str | datetime.date | np.datetime64
Time = Day  # with its hour
EPOCH, HOUR = pd.Timestamp(0), pd.Timedelta(hours=1)

STALE_HOURS = 24  # since a last look, after which what is burning is not known
NIGHT, AFTERNOON = 1.5, 13.5  # local solar hours at which VIIRS passes
SPREAD = 1.0  # hours either way, for the swath's width and the spacing of its satellites
_OVERPASS_HOURS = np.add.outer([NIGHT, AFTERNOON], np.linspace(-SPREAD, SPREAD, 5)).ravel()


def now() -> pd.Timestamp:
    """In UTC. `WFXR_NOW` sets it, for replays and tests."""
    if not (given := os.environ.get("WFXR_NOW")):
        return pd.Timestamp.now("UTC").tz_localize(None).as_unit("ns")
    try:
        return parse_time(given)
    except InputError as error:
        raise InputError(f"WFXR_NOW: {error}") from None


def parse_time(time: Time) -> pd.Timestamp:
    """In UTC, which is also what a time without an offset is taken to be."""
    try:
        stamp = pd.to_datetime(time, format="ISO8601", utc=True).tz_localize(None).as_unit("ns")
    except (ValueError, AttributeError, TypeError):
        stamp = pd.NaT
    if stamp is pd.NaT:
        raise InputError(f"{time!r} is not a date written as YYYY-MM-DD or YYYY-MM-DDTHH:MM.")
    return stamp


def parse_day(day: Day) -> pd.Timestamp:
    return parse_time(day).normalize()


def last_day_before(time: pd.Timestamp) -> pd.Timestamp:
    """The last day that data up to `time` have any part of. Midnight ends a day."""
    return time.ceil("D") - pd.Timedelta(days=1)


def hours_of(time: Any) -> Any:
    """Of a timestamp, or of an array of them."""
    return (time - EPOCH.to_datetime64()) / HOUR.to_timedelta64()


def times_of(hours: ArrayLike) -> np.ndarray:
    """To the minute."""
    return np.round(np.multiply(hours, 60)).astype("M8[m]").astype("M8[ns]")


def is_known(time: ArrayLike, issued: float) -> np.ndarray:
    """The one cut-off: whether what was detected at `time` is known at the issue time. Both are
    in hours since 1970. Midnight ends a day, and knows nothing of the next.
    """
    return np.less_equal(time, issued + (1e-4 if issued % 24 else -1e-4))


def is_stale(last_look: Any, present: Any) -> Any:
    """The one rule for what is not known: whether a look is too old. Both are in hours."""
    return np.less(last_look, present - STALE_HOURS)


def day_numbers(days: ArrayLike) -> np.ndarray:
    return np.asarray(days).astype("datetime64[D]").astype(np.int64)


def is_night(hour: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Whether a UTC hour lies nearer to the night's overpasses than to the afternoon's."""
    return np.mod(np.add(hour, np.divide(longitude, 15)) - NIGHT + 6, 24) < 12


def last_overpass(before: pd.Timestamp, longitude: ArrayLike) -> pd.DatetimeIndex:
    """When the last overpass up to a time was due, at each longitude."""
    hours = hours_of(before)
    return before - pd.to_timedelta(hours - last_pass_before(hours, longitude), "h")


def last_pass_before(hours: Any, longitude: ArrayLike) -> np.ndarray:
    """The same in hours since 1970. Before -inf it is -inf."""
    solar = np.nan_to_num(hours, neginf=0) + np.divide(longitude, 15)
    return hours - np.mod(solar - NIGHT, AFTERNOON - NIGHT)


def missed_overpasses(until: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """The share of a UTC day's overpasses that come after the UTC hour `until`."""
    offset = np.divide(longitude, 15)
    late = [np.mod(hour - offset, 24) > np.asarray(until) for hour in _OVERPASS_HOURS.tolist()]
    return np.mean(late, axis=0, dtype="float32")


def end_of_data(cube: xr.Dataset) -> pd.Timestamp:
    """`as_of`, unless the days have been sliced to before it; else where the last day stops."""
    last = cube.indexes["time"][-1]
    if "as_of" in cube.coords:
        as_of = pd.Timestamp(cube["as_of"].values.max())
        if last_day_before(as_of) == last:
            return as_of
    until = cube.get("observed_until", xr.DataArray(24)).isel(time=-1, missing_dims="ignore")
    hour = float(until.fillna(24).max())
    return last + pd.Timedelta(minutes=max(round(60 * hour), 1))


def list_days(days: pd.DatetimeIndex, most: int = 4) -> str:
    latest = ", ".join(days[-most:].strftime("%Y-%m-%d"))
    return latest if len(days) <= most else f"{latest} and {len(days) - most} earlier days"


def among(listed: Iterable[Day], days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The listed days that lie within `days`. A list that misses them all is a mistake."""
    wanted = pd.DatetimeIndex([parse_day(day) for day in listed])
    found = days.intersection(wanted)
    if len(wanted) and found.empty:
        raise InputError(
            f"The lost days, {list_days(wanted)}, lie outside the days used, "
            f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}."
        )
    return found
