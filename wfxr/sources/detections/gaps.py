"""Rules that find gaps in a table of detections. Each judges a day by the days before it alone,
so that a later row never changes a forecast.
"""

import numpy as np
import pandas as pd

from wfxr.cube.clock import hours_of

BUSY = 20  # detections, beside which none at all is not credible
SHORT_SHARE = 0.05  # of the usual count
# The share of a feed's daily rows below which an overpass may find nothing, as when it is of one
# volcano on an island.
SLIGHT_SHARE = 0.02
ORBIT_HOURS = 1  # by which an overpass shifts from day to day
# An overpass comes about 19 minutes earlier each day, until the next orbit takes its place, which
# comes 82 minutes later than the day before's.
LATER_ORBIT_HOURS = 1.4
LOOK_BACK_DAYS = 3


def empty_days(totals: np.ndarray, until: np.ndarray) -> np.ndarray:
    """Days without a row, after days so busy that the data must have been lost.

    Fires do go out, so the longer the silence lasts, the busier those days must have been.
    """
    lost, silent, usual = np.zeros(len(totals), bool), 0, 0.0
    for day in range(1, len(totals)):
        silent = 0 if totals[day] else silent + 1
        if silent == 1:
            usual = float(np.median(totals[max(day - LOOK_BACK_DAYS, 0) : day]))
        begun = silent > 1 or (silent == 1 and until[day] == 24)  # rows may be yet to come
        lost[day] = begun and usual >= BUSY * min(silent, 5) ** 2
    return lost


def absent_overpasses(hourly: np.ndarray, until: np.ndarray) -> np.ndarray:
    """Days on which one kind of overpass has next to nothing, where it was busy before.

    `hourly` counts its rows by (day, UTC hour). A day that stops early is judged on the hours
    that it has.
    """
    absent, totals = np.zeros(len(hourly), bool), hourly.sum(axis=1)
    for day in range(2, len(hourly)):
        hours = 24 if until[day] == 24 else max(int(until[day]) - ORBIT_HOURS, 0)
        before = np.sort(hourly[max(day - LOOK_BACK_DAYS, 0) : day, :hours].sum(axis=1))
        usual = before[-2]  # one busy day is not yet a habit
        absent[day] = usual >= BUSY and totals[day] <= SHORT_SHARE * usual
    return absent


def rows_missed(hours: np.ndarray, last: pd.Timestamp, due: pd.Timestamp) -> float:
    """The rows that a silence from `last` to `due` would have held, going by the same hours of the
    days before. Those that a later orbit may yet bring do not count. `hours` are the times of all
    rows, since 1970.
    """
    start = hours_of(last) + ORBIT_HOURS
    silence = hours_of(due) - LATER_ORBIT_HOURS - start
    starts = start - 24 * np.arange(1, LOOK_BACK_DAYS + 1)[:, None]
    counts = ((hours > starts) & (hours <= starts + min(silence, 24))).sum(axis=1)
    is_slight = np.median(counts) < SLIGHT_SHARE * (hours > starts[-1]).sum() / LOOK_BACK_DAYS
    return 0.0 if is_slight else float(np.median(counts) * max(silence / 24, 1))


def early_ends(hourly: np.ndarray) -> np.ndarray:
    """The UTC hour at which each day's rows stop, if later hours were busy on the days before;
    otherwise 24. This suits a continent, which is passed over for hours on end.
    """
    totals, ends = hourly.sum(axis=1), np.full(len(hourly), 24.0)
    later = 1 - hourly.cumsum(axis=1) / np.maximum(totals, 1)[:, None]
    busy = np.flatnonzero(totals >= BUSY)
    for number, day in list(enumerate(busy))[LOOK_BACK_DAYS:]:
        end = int(np.argmax(later[day] <= 0.02))
        last_week = busy[max(number - 7, 0) : number]
        share = np.quantile(later[last_week, min(end + ORBIT_HOURS, 23)], 0.75)
        if share >= 0.15 and share * totals[day] >= 2 * BUSY:
            ends[day] = end + 1
    return ends


def satellites_at_work(counts: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Whether each satellite was at work on each day, given its rows by (day, satellite).

    A satellite is at work from its first row. It has dropped out once the others have had so many
    rows since its last that its own silence is not credible.
    """
    at_work = np.zeros(counts.shape, bool)
    for satellite, own in enumerate(counts.T):
        others, expected, ratio = counts.sum(axis=1) - own, np.inf, 0.0
        for day in range(len(own)):
            if own[day]:
                week = slice(max(day - 6, 0), day + 1)
                expected, ratio = 0, min(own[week].sum() / max(others[week].sum(), 1), 1)
            elif whole[day]:
                expected += ratio * others[day]
            at_work[day, satellite] = expected < BUSY
    return at_work
