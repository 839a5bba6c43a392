"""What the geostationary scans' power says of each fire: whether it is strong, and when it ran."""

import numpy as np
import pandas as pd

from wfxr.cube.environment.geostationary import LATENCY, SCAN, TYPICAL_MW
from wfxr.fires.evidence import NOBODY, SCANNED
from wfxr.fires.tracked import TrackedFires

# Each level is of the mean power over an hour.
STRONG_MW = 1000  # at which most fires go on to add 2 km² within a day
GROWING_MW, GROWING_KM2 = 300, 2  # as most do at this, if they added so much the day before
STEADY_SHARE = 0.75  # of the hour's scans must show heat: glint lasts 25 minutes at most
SURE_MW = 3000  # which need not be steady, as it is past any glint
CALM_HOURS = 3  # below those levels, after which a run has ended
HOUR_SCANS = round(1 / SCAN)


def runs_of(fires: TrackedFires, growth_km2: pd.Series) -> pd.DataFrame:
    """The `runs` of a scene's fires over the last day, given what each added in that day."""
    rows, coverage = fires.rows(SCANNED), fires.coverage.scans
    rows, ago = rows[rows["fire"] != NOBODY], np.arange(24 * HOUR_SCANS)[::-1]
    steps = np.floor((fires.now - LATENCY - rows["time"]) / SCAN + 1e-3)
    power = rows["frp"].fillna(TYPICAL_MW).groupby([steps, rows["fire"]]).sum().unstack()
    power = power.reindex(ago).set_axis(fires.now - ago * SCAN)
    if coverage:
        place = fires.grid.lonlat(*(at[power.columns] for at in fires.middles))
        is_made = coverage.scanned(power.index.to_numpy() - LATENCY + 1e-4, *place)
        power = power.mask(power.isna() & is_made, 0)
    return runs(power, growth_km2[power.columns] >= GROWING_KM2).reindex(fires.table.index)


def runs(power: pd.DataFrame, is_growing: pd.Series) -> pd.DataFrame:
    """By fire: when it was first strong, when its last run began and will end, and its recent peak.

    `power` has a column for each fire and a row for each five minutes, under the time at which
    that scan is out, in hours since 1970. It is NaN where no scan was made.
    """
    hour = power.rolling(HOUR_SCANS, min_periods=1)
    mean = hour.mean().iloc[HOUR_SCANS:]  # of whole hours
    is_steady = ((power > 0).rolling(HOUR_SCANS).sum() / hour.count() >= STEADY_SHARE).loc[
        mean.index
    ]
    is_strong = (is_steady & (mean >= STRONG_MW)) | (mean >= SURE_MW)
    is_hot = is_strong | (is_steady & (mean >= GROWING_MW) & is_growing)
    hot = is_hot.mul(mean.index, axis=0).where(is_hot)  # the times at which it is
    goes_on = hot - hot.ffill().shift() <= CALM_HOURS + SCAN
    columns = {
        "strong_from": hot.where(is_strong).min(),
        "run_from": hot.mask(goes_on).max(),
        "run_until": hot.max() + CALM_HOURS,
        "peak_mw": mean.tail(CALM_HOURS * HOUR_SCANS).max(),
    }
    return pd.DataFrame(columns, dtype=float)
