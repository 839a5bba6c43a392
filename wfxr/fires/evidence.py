"""All evidence of fire in one table, in degrees; and the one tracking, which says whose it is.

The table has the columns of `Detections`, with each row's `source` and the number and `state` of
its `perimeter`. VIIRS's rows come first, then a row for each pixel of a perimeter, then the scans,
and last the rows of either sensor that were set apart as false heat.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.clock import SPREAD, hours_of, is_stale, last_pass_before
from wfxr.cube.detections import INDUSTRY, Detections
from wfxr.cube.environment import shapes
from wfxr.cube.environment.geostationary import FRESH_SCANS, LATENCY, without_parallax
from wfxr.cube.space.grid import Grid
from wfxr.fires import false_heat, heat, tracking
from wfxr.fires.static import is_static

DETECTED, MAPPED, SCANNED = range(3)  # the sources: VIIRS, a perimeter, a geostationary imager
SET_APART = SCANNED + 1  # the source of a row that is probably false, whatever saw it
NOBODY = -1  # the fire of such a row, or of a scan's that is too old to start one and near no other
SAME_HEAT_KM = 4.5  # within which scans' rows go together, or with a fire: two of their pixels
ON_STATIC_KM = 2.0  # from static heat, within which a scan shows that heat alone
SCAN_CELL_KM = 0.75  # to which the scans' places are rounded
# Scans show a plant or a flare as a few tens of MW, and rarely a few hundred. Past this, in one
# scan, what burns there is a fire.
BLOW_UP_MW = 500
MINUTE = 1 / 60  # hours. An issue time of midnight knows nothing of midnight itself.


def evidence_of(
    detections: Detections, mapped: Iterable[pd.DataFrame], scans: Detections, now: float
) -> pd.DataFrame:
    """The table of all that is known at an issue time. `mapped` comes from `perimeter_rows`."""
    parts = [
        detections.until(now).as_frame().assign(source=DETECTED, perimeter=-1),
        *mapped,
        scans.until(now - LATENCY).as_frame().assign(source=SCANNED, perimeter=-1),
    ]
    parts = [part if "state" in part else part.assign(state=shapes.COLD) for part in parts]
    kinds = {"source": "int8", "perimeter": "int32", "state": "int8"}
    rows = pd.concat(parts, ignore_index=True).astype(kinds)
    seen = rows[rows["source"] != MAPPED]
    rows.loc[seen.index[false_heat.on_a_line(seen)], "source"] = SET_APART
    return rows.sort_values("source", kind="stable", ignore_index=True)


def perimeter_rows(perimeters: pd.DataFrame, grid: Grid, now: float) -> pd.DataFrame:
    """A row for each pixel of a grid that the perimeters known at an issue time cover, with the
    time when it burned. They are numbered as indexed.
    """
    perimeters = perimeters[~(hours_of(perimeters["time"].to_numpy()) > now)]
    burned = hours_of(perimeters["burned"].to_numpy())
    burned = np.where(burned > now, np.nan, burned)  # its only date is a year that has not ended
    state = perimeters["state"].to_numpy()
    burned[state == shapes.ASSUMED] = now - MINUTE
    number, row, col = shapes.covered(shapes.placed(perimeters["geometry"], grid), grid.box)
    rows = Detections.at(burned[number], row, col, grid)
    return rows.as_frame().assign(
        source=MAPPED, perimeter=perimeters.index[number], state=state[number]
    )


def track(evidence: pd.DataFrame, now: float, last_look: np.ndarray | float) -> pd.DataFrame:
    """The evidence with each row's `fire`, whether it is `static`, and the day it is `warm_until`.

    Fires are numbered in the order of the rows, so those that only scans have seen come last.
    `last_look` is when VIIRS last saw each row's ground.
    """
    mapped, scanned, apart = evidence["source"].searchsorted([MAPPED, SCANNED, SET_APART])
    lon, lat = evidence["lon"].to_numpy(), evidence["lat"].to_numpy()
    day, static = evidence["time"].to_numpy() // 24, np.zeros(len(evidence), bool)
    static[:mapped] = is_static(Detections.of_frame(evidence[:mapped]))

    # A perimeter is warm for a month either side of its date, or always if it has none.
    start = np.nan_to_num(day - tracking.MOST_WARM_DAYS).astype(int)
    until = np.nan_to_num(day + tracking.MOST_WARM_DAYS, nan=now // 24).astype(int)
    start[:mapped], wild = day[:mapped], np.flatnonzero(~static[:mapped])
    until[wild] = tracking.warm_until(lon[wild], lat[wild], start[wild])

    fire = np.zeros(scanned, int)
    kinds = (static + 2 * (evidence["state"].to_numpy() == shapes.ASSUMED))[:scanned]
    for kind in range(3):  # neither static heat nor an ignition ever joins a wildfire
        own = np.flatnonzero(kinds == kind)
        fire[own] = 3 * tracking.join_fires(lon[own], lat[own], start[own], until[own]) + kind
    if scanned > mapped:  # all of one perimeter is one fire
        perimeter = evidence["perimeter"].to_numpy()[mapped:scanned]
        first = pd.Series(fire[mapped:]).groupby(perimeter).transform("first").to_numpy()
        fire = tracking.groups_of(first, fire[mapped:], fire.max() + 1)[fire]

    tracked = evidence.assign(static=static, warm_until=until)
    confirmed = tracked[:scanned].assign(fire=pd.factorize(fire)[0])
    if scanned == len(evidence):
        return confirmed
    # A fire that has not been looked at has not gone out.
    looked = (
        np.fmax(last_look, evidence["time"])[:scanned].groupby(confirmed["fire"]).transform("max")
    )
    is_warm = confirmed.groupby("fire")["warm_until"].transform("max") >= np.floor(looked / 24)
    known = confirmed["fire"].nunique()
    passed = last_pass_before(np.subtract(last_look, SPREAD), lon)[scanned:apart]
    scans = _with_fires(tracked[scanned:apart], confirmed[is_warm], known, now, passed)
    return pd.concat([confirmed, scans, tracked[apart:].assign(fire=NOBODY)], ignore_index=True)


def set_apart(evidence: pd.DataFrame, now: float) -> pd.DataFrame:
    """The rows that were set apart within the last day, which may yet prove to be fire."""
    return evidence[(evidence["source"] == SET_APART) & ~is_stale(evidence["time"], now)]


def origins(rows: pd.DataFrame) -> pd.DataFrame:
    """The row at which each fire began, by fire. Of several at one time, it is the southernmost."""
    time = rows["time"].fillna(0)
    earliest = rows[time == time.groupby(rows["fire"]).transform("first")]
    return earliest.sort_values(["fire", "lat", "lon"]).drop_duplicates("fire").set_index("fire")


def _with_fires(
    scans: pd.DataFrame, warm: pd.DataFrame, known: int, now: float, passed: np.ndarray
) -> pd.DataFrame:
    """The scans with their fires. A group of rows goes to the warm fires that it touches, or to the
    static heat that it lies on. Any other fresh group is a new fire, numbered from `known` on,
    or is set apart with its burst. Rows that their source marks as industry are no fire's, unless
    they blow up. A row is fresh for 12 hours, or a strong one until VIIRS has `passed` over it.
    """
    places = tracking.positions(*without_parallax(Detections.of_frame(scans)))
    cell, cells = tracking.distinct(np.floor(places / SCAN_CELL_KM))
    one, other = tracking.pairs_within(cells, SAME_HEAT_KM / SCAN_CELL_KM)
    group = tracking.groups_of(one, other, len(cells))[cell]

    def over_group(values: np.ndarray | pd.Series, how: str) -> np.ndarray:
        return pd.Series(np.asarray(values)).groupby(group).transform(how).to_numpy()

    def nearest(confirmed: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        tree = KDTree(tracking.positions(confirmed["lon"], confirmed["lat"]), balanced_tree=False)
        km, mark = tree.query(places)
        return km, np.append(confirmed["fire"], NOBODY)[mark]

    def blows_up(power: pd.Series) -> np.ndarray:
        in_scan = (power * is_fresh).groupby([group, scans["time"], scans["satellite"]])
        return (over_group(in_scan.transform("sum"), "max") >= BLOW_UP_MW) & is_no_volcano

    is_unanswered = (scans["time"] > passed) & (scans["frp"] >= BLOW_UP_MW)
    is_fresh = (scans["time"] >= now - FRESH_SCANS) | is_unanswered
    is_no_volcano = pd.isna(heat.volcano_at(scans, 2 * heat.SUMMIT))
    is_industry = scans["type"].to_numpy() == INDUSTRY
    is_industry &= ~blows_up(scans["frp"] * is_industry)
    group = 2 * group + is_industry  # a plant's heat is not that of a fire beside it
    fire_km, wildfire = nearest(warm[~warm["static"]])
    static_km, site = nearest(warm[warm["static"]])
    on_fire = ~is_industry & (over_group(fire_km, "min") <= SAME_HEAT_KM)
    on_site = ~on_fire & ~blows_up(scans["frp"]) & (over_group(static_km, "max") <= ON_STATIC_KM)
    fire = np.select([on_fire, on_site], [wildfire, site], NOBODY)
    is_free, is_false = (fire == NOBODY) & ~is_industry, np.zeros(len(scans), bool)
    is_false[is_free] = false_heat.in_a_burst(scans[is_free], group[is_free])
    is_new = is_free & over_group(is_fresh & ~is_false, "max")
    fire[is_new] = known + pd.factorize(group[is_new])[0]
    source = scans["source"].mask(is_false & is_fresh & ~is_new, SET_APART)
    scans = scans.assign(fire=fire, static=on_site | is_industry, source=source)
    return scans.sort_values("source", kind="stable")
