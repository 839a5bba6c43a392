"""Bring any imager's rows to one view of each fire every five minutes.

That is how GOES scans the US, and what the outlook takes for granted: a fire's mean power is the
sum of its rows over the number of five-minute scans that covered it.
"""

import numpy as np
import pandas as pd

from wfxr.cube.detections import CLOUDY, Detections
from wfxr.cube.environment.geostationary import TYPICAL_MW, without_parallax
from wfxr.fires import tracking
from wfxr.fires.evidence import SAME_HEAT_KM
from wfxr.sources.detections.goes.scans import SCAN

PIXEL = ["satellite", "lon", "lat", "type", "low_confidence"]
RAPID_MINUTES = 3  # between a pixel's scans; ones that are five apart may be stamped four apart
SLOWEST_MINUTES, FULL_DISK_MINUTES = 30, 10  # every imager's interval divides the first
SURE_INTERVALS = 4  # by fewer, a fire that flickers cannot be told from a slower scan
BAND_DEGREES = 10  # of latitude, which a scan of the full disk crosses in about a minute


def averaged(rows: pd.DataFrame) -> pd.DataFrame:
    """Rapid scans, such as a mesoscale sector's, as each pixel's mean over five minutes.

    A scan that did not show the pixel counts as no power. The mean is dated at the end of its five
    minutes, so that it is never known too early.
    """
    minute = _minutes(rows)
    if (minute % 5 == minute[0] % 5).all():
        return rows
    rows = rows.assign(minute=minute).sort_values("minute", kind="stable")
    rows["since"] = rows.groupby(PIXEL)["minute"].diff().replace(0, np.nan)
    # A rapid sector is small, and moves. Scans of the US start at 1, 6, 11 minutes and so on.
    rows["slot"] = rows["minute"] + (1 - rows["minute"]) % 5
    sector = [rows["satellite"], rows["lon"] // 1, rows["lat"] // 1, rows["slot"] // 60]
    is_rapid = rows.groupby(sector)["since"].transform("min") <= RAPID_MINUTES
    made = rows.groupby([*sector, "slot"])["minute"].transform("nunique")
    # A scan with no fire leaves no row. But a sector may have come or gone within its end slots.
    minutes = rows.groupby(sector[:3])["minute"]
    is_inner = rows["slot"].between(minutes.transform("min") + 4, minutes.transform("max"))
    due = 5 // rows.groupby(sector)["since"].transform("median")
    repeats = rows.groupby([*PIXEL, "minute"])["lon"].transform("size")  # of scans 30 seconds apart
    share = rows["frp"].fillna(TYPICAL_MW) / repeats / np.fmax(made, due * is_inner)
    means = rows.assign(frp=share)[is_rapid].groupby([*PIXEL, "slot"], as_index=False)["frp"].sum()
    means["time"] = pd.to_datetime(means["slot"], unit="m")
    return pd.concat([rows[~is_rapid], means], ignore_index=True)


def held(rows: pd.DataFrame) -> pd.DataFrame:
    """Slow scans' rows, repeated every five minutes until the next is due or the table ends."""
    minute, (satellite, names) = _minutes(rows), pd.factorize(rows["satellite"])
    # One satellite's sectors start at different minutes.
    series = pd.Series(minute).groupby([satellite, minute % 5, rows["lat"].values // BAND_DEGREES])
    is_goes = names.str.match(r"G\d|GOES")
    intervals = [_interval(own.unique(), is_goes[key[0]]) for key, own in series]
    if max(intervals) == 5:
        return rows
    counts = np.take(intervals, series.ngroup()) // 5
    copies = (rows[counts > n].assign(time=rows["time"] + n * SCAN) for n in range(counts.max()))
    return pd.concat(each[each["time"] <= rows["time"].max()] for each in copies)


def counted_once(rows: pd.DataFrame) -> pd.DataFrame:
    """Where several satellites saw a fire in the same five minutes, only the one that saw most
    power keeps it. The others' rows stay, as they may show more of the front. Parallax parts the
    satellites' pixels, so a fire is all the rows that lie together.
    """
    if rows["satellite"].nunique() < 2:
        return rows
    places = tracking.positions(*without_parallax(Detections.of_rows(rows)))
    apart = 2 * SAME_HEAT_KM * (_minutes(rows) // 5)
    pairs = tracking.pairs_within(np.column_stack([places, apart]), SAME_HEAT_KM)
    fire = tracking.groups_of(pairs[0], pairs[1], len(rows))
    satellite = pd.factorize(rows["satellite"], sort=True)[0]
    weight = np.where(rows["type"] == CLOUDY, 1e-6, 1)  # cloudy views only break a tie
    power = np.zeros((fire.max() + 1, satellite.max() + 1))
    np.add.at(power, (fire, satellite), rows["frp"].fillna(TYPICAL_MW) * weight)
    return rows.assign(frp=rows["frp"].where(satellite == power.argmax(axis=1)[fire], 0))


def _interval(minutes: np.ndarray, is_goes: bool) -> int:
    """The minutes from one scan to the next, given when those with fire were made."""
    gaps = np.diff(np.sort(minutes))
    interval = int(np.gcd.reduce(gaps, initial=SLOWEST_MINUTES))
    usual = 5 if is_goes else FULL_DISK_MINUTES if interval == SLOWEST_MINUTES else interval
    return interval if (gaps == interval).sum() >= SURE_INTERVALS else usual


def _minutes(rows: pd.DataFrame) -> np.ndarray:
    """Each row's time, in minutes since 1970."""
    return rows["time"].to_numpy("M8[m]").astype("int64")
