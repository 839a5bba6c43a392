"""UTC days, as users give them and as messages list them."""

import datetime
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wfxr.errors import InputError

Day = str | datetime.date | np.datetime64


def parse_day(day: Day) -> pd.Timestamp:
    try:
        stamp = pd.to_datetime(day, format="ISO8601", utc=True)
        return stamp.tz_localize(None).normalize().as_unit("ns")
    except (ValueError, AttributeError):
        raise InputError(f"{day!r} is not a date written as YYYY-MM-DD.") from None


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
