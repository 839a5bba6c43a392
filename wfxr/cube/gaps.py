"""Days whose data look incomplete."""

from itertools import groupby

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.features import missed_overpasses
from wfxr.cube.grid import Grid
from wfxr.cube.schema import observed_until

BUSY = 20  # detections a day, beside which an empty day or overpass is not credible
SHORT = 0.05  # of the usual count
AROUND = 7  # days each side
ORBIT = 1  # hours by which an overpass shifts from day to day
Gaps = dict[pd.Timestamp, str]  # each day's reason


def implausibly_empty(counts: pd.Series) -> pd.DatetimeIndex:
    """Runs of days without rows between days so busy that the data must have been lost."""
    values, lost, start = counts.to_numpy(), [], 0
    for empty, run in groupby(values == 0):
        stop = start + len(list(run))
        sides = [values[max(start - 3, 0) : start], values[stop : stop + 3]]
        needed = BUSY * min(stop - start, 5)
        if empty and all(np.mean(side) >= needed for side in sides if len(side)):
            lost += list(counts.index[start:stop])
        start = stop
    return pd.DatetimeIndex(lost)


def thin_days(table: pd.DataFrame, days: pd.DatetimeIndex) -> Gaps:
    """Days of a table of detections that lack overpasses. Cloud or rain can look the same."""
    return dict(sorted((_ending_early(table, days) | _lacking_a_pass(table, days)).items()))


def _ending_early(table: pd.DataFrame, days: pd.DatetimeIndex) -> Gaps:
    """All but 2% of the day's detections come before hours that are busy on the days around."""
    hourly = pd.crosstab(table["day"], table["hour"].astype(int))
    hourly = hourly.reindex(index=days, columns=range(25), fill_value=0)
    totals = hourly.sum(axis=1)
    later = 1 - hourly.cumsum(axis=1).div(totals.where(totals >= BUSY), axis=0)
    usual = later.rolling(2 * AROUND + 1, min_periods=3, center=True).quantile(0.75)
    found: Gaps = {}
    for day in days[totals >= BUSY]:
        end = int((later.loc[day] <= 0.02).idxmax())
        share = usual.loc[day, min(end + ORBIT, 24)]
        if share >= 0.15 and share * totals[day] >= 2 * BUSY:
            found[day] = (
                f"its detections end by {end + 1:02}:00 UTC, "
                f"but {share:.0%} come later on the days around"
            )
    return found


def _lacking_a_pass(table: pd.DataFrame, days: pd.DatetimeIndex) -> Gaps:
    """The afternoon or the night has next to nothing, though the three days each side are busy."""
    night = (table["hour"] + table["lon"] / 15 - 7) % 24 > 12
    found: Gaps = {}
    for name, rows in (("at night", table[night]), ("in the afternoon", table[~night])):
        counts = rows["day"].value_counts().reindex(days, fill_value=0)
        before = counts.shift(1).rolling(3, min_periods=1).median()
        after = counts[::-1].shift(1).rolling(3, min_periods=1).median()
        usual = pd.concat([before, after], axis=1).min(axis=1)
        for day in days[(usual >= BUSY) & (counts <= SHORT * usual)]:
            found[day] = (
                f"{counts[day]:,} detections {name}, where about {usual[day]:,.0f} are usual"
            )
    return found


def with_thin_days(cube: xr.Dataset, gaps: Gaps) -> xr.Dataset:
    text = "\n".join(f"{day:%Y-%m-%d}: {reason}" for day, reason in gaps.items())
    return cube.assign_attrs(thin_days=text) if gaps else cube


def thin_days_of(cube: xr.Dataset) -> Gaps:
    lines = (line.partition(": ") for line in str(cube.attrs.get("thin_days", "")).splitlines())
    gaps = {pd.Timestamp(day): reason for day, _, reason in lines}
    return {day: reason for day, reason in gaps.items() if day in cube.indexes["time"]}


def cut_short(cube: xr.Dataset) -> Gaps:
    """Days whose data stop before the last overpass somewhere in the scene."""
    grid, gaps = Grid.of(cube), {}
    longitude, _ = grid.orientation(grid.height // 2, np.linspace(0, grid.width - 1, 16))
    for day, until in zip(cube.indexes["time"], observed_until(cube).tolist(), strict=True):
        if until < 24 and (missed := missed_overpasses(until, longitude)).any():
            low, high = f"{missed.min():.0%}", f"{missed.max():.0%}"
            share = low if low == high else f"{low} to {high}, by longitude,"
            hour, minute = divmod(round(until * 60), 60)
            clock = f"{hour:02}:{minute:02} UTC"
            gaps[day] = f"data stop at {clock}, with about {share} of its overpasses to come"
    return gaps


def incomplete_days(cube: xr.Dataset) -> Gaps:
    """Known without reading a pixel."""
    return dict(sorted((thin_days_of(cube) | cut_short(cube)).items()))
