"""A fire's id changes when VIIRS confirms it or it merges. These follow it across the change."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.clock import hours_of, is_stale
from wfxr.fires import ids, tracking
from wfxr.fires.evidence import DETECTED, SAME_HEAT_KM, SCAN_CELL_KM, SCANNED
from wfxr.fires.tracked import TrackedFires

UNCONFIRMED_HOURS = 4  # after an overpass, for which its rows may not have arrived


def earlier_ids(fires: TrackedFires) -> pd.Series:
    """For each wildfire that is not out, its former ids as one text, with spaces between them."""
    seen = _beginnings(_live_rows(fires, DETECTED), tracking.CELL_KM, tracking.FIRE_KM)
    scans = _beginnings(_live_rows(fires, SCANNED), SCAN_CELL_KM, SAME_HEAT_KM)
    first_seen = hours_of(fires.table["first_detection"].to_numpy())[scans["fire"]]
    # Scans are read for a day, so the oldest need not be where their fire began.
    is_first = ~is_stale(scans["time"], fires.now) & (
        scans["time"] < first_seen + UNCONFIRMED_HOURS
    )
    rows = pd.concat([scans[is_first], seen]).sort_values("time", kind="stable")
    former = pd.Series(ids.spelled(ids.packed(rows["time"] // 24, rows["lon"], rows["lat"])))
    former = former.set_axis(rows["fire"])[former.to_numpy() != rows["id"].to_numpy()]
    return former.groupby(level=0).agg(" ".join).reindex(fires.table.index, fill_value="")


def heirs(names: Iterable[str], regions: Sequence[TrackedFires]) -> dict[str, list[str]]:
    """For each of the names that is the id of a fire that has gone, the fires that burn there now.

    It goes by place, since an unconfirmed fire's id also changes as its oldest scans are dropped.
    """
    gone = set(filter(ids.SPELLED.fullmatch, names)).difference(*(f.table["id"] for f in regions))
    if not gone:
        return {}
    rows = pd.concat(_live_rows(fires, DETECTED, SCANNED) for fires in regions)
    tree = KDTree(tracking.positions(rows["lon"], rows["lat"]), balanced_tree=False)
    places = tracking.positions(*ids.places([ids.parsed(name) for name in gone]))
    near = zip(gone, tree.query_ball_point(places, SAME_HEAT_KM), strict=True)
    return {name: list(rows["id"].iloc[own].unique()) for name, own in near if own}


def _live_rows(fires: TrackedFires, *sources: int) -> pd.DataFrame:
    """The evidence of the wildfires that are not out, with each one's `id`."""
    rows = fires.rows(*sources)[["fire", "time", "lon", "lat"]]
    return rows.join(fires.table["id"][fires.is_active], on="fire", how="inner")


def _beginnings(rows: pd.DataFrame, cell_km: float, km: float) -> pd.DataFrame:
    """The rows at which heat began with none within `km` of it, as `origins` would pick them."""
    rows = rows.sort_values(["time", "lat", "lon"])
    cell, cells = tracking.distinct(
        np.floor(tracking.positions(rows["lon"], rows["lat"]) / cell_km)
    )
    first = np.sort(np.unique(cell, return_index=True)[1])  # so the cells are in order of time
    rows, (earlier, later) = (
        rows.iloc[first],
        tracking.pairs_within(cells[cell[first]], km / cell_km),
    )
    at_once = rows["time"].to_numpy()[earlier] == rows["time"].to_numpy()[later]
    patch = pd.Index(tracking.groups_of(earlier[at_once], later[at_once], len(rows)))
    return rows[~patch.isin(patch[later[~at_once]]) & ~patch.duplicated()]
