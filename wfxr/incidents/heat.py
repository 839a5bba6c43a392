"""Tell wildfires from other heat in a table of detections, by how each behaves over days."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from wfxr.cube.clock import day_numbers, is_night

CELL = 1.0  # km; detections in touching cells belong together
EARTH_RADIUS = 6371.0  # km


def link(points: np.ndarray) -> np.ndarray:
    """Label groups of points that are chained by steps of at most 1 along every axis."""
    nodes = pd.DataFrame(points)
    node_of = nodes.groupby(list(nodes), sort=False).ngroup().to_numpy()
    nodes = nodes.drop_duplicates()
    pairs = KDTree(nodes).query_pairs(1.001, p=np.inf, output_type="ndarray")
    graph = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(nodes),) * 2)
    return connected_components(graph, directed=False)[1][node_of]


def is_static(table: pd.DataFrame) -> np.ndarray:
    """Whether each detection comes from a source that stays put: industry, a flare, a volcano.

    A wildfire uses up its fuel and moves on. A static source is a compact site, lit on at least
    four days, in the same spot late as early, that has no flare-up and is seen at night.
    """
    place = positions(table)
    rows = pd.DataFrame(place, columns=["a", "b", "c"]).assign(
        site=link(np.floor(place / CELL)),
        day=day_numbers(table["day"]),
        night=is_night(table["hour"].to_numpy(), table["lon"].to_numpy()),
    )
    sites, axes = rows.groupby("site"), ["a", "b", "c"]
    per_day = rows.groupby(["site", "day"]).size().groupby("site")
    late = rows["day"] > sites["day"].transform("mean")
    early_centre, late_centre = (rows[half].groupby("site")[axes].mean() for half in (~late, late))
    drift = ((late_centre - early_centre) ** 2).sum(axis=1, min_count=1) ** 0.5  # km
    radius = sites[axes].var(ddof=0).sum(axis=1) ** 0.5  # km
    days, span = per_day.size(), sites["day"].max() - sites["day"].min() + 1
    steady = (days >= 4) & (per_day.max() <= 3 * per_day.median() + 1)
    pinned = steady & (radius < 0.8) & (drift < 0.25)
    lasting = (span >= 60) & (days >= 20) & (radius < 2.5) & (drift < 0.75)
    return ((pinned | lasting) & (sites["night"].mean() > 0.5)).to_numpy()[rows["site"]]


def find_burns(table: pd.DataFrame) -> pd.DataFrame:
    """Group detections into burns, and say which are wildfires: columns `burn` and `wildfire`.

    A wildfire lasts, and each day burns on from where it was. Crop and pile burns are out within
    a day or two, even where field after field is lit.
    """
    place, day = positions(table), day_numbers(table["day"])
    burn = link(np.column_stack([np.floor(place / (1.5 * CELL)), day / 4]))
    now = np.column_stack([place, day * 10.0])
    gap, _ = KDTree(now).query(now - [0, 0, 0, 10], distance_upper_bound=CELL)
    burns = pd.DataFrame({"burn": burn, "day": day, "continues": np.isfinite(gap)}).groupby("burn")
    wild = (burns.size() >= 30) & (burns["day"].nunique() >= 3) & (burns["continues"].mean() >= 0.2)
    return pd.DataFrame({"burn": burn, "wildfire": wild.to_numpy()[burn]}, index=table.index)


def positions(table: pd.DataFrame) -> np.ndarray:
    """Each row's place in space, (row, 3), in km: distances work at any longitude."""
    lon, lat = np.radians(table["lon"].to_numpy()), np.radians(table["lat"].to_numpy())
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS * np.stack(directions, axis=1)
