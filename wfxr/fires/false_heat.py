"""Detections that are probably no heat at all: a bad scan line, or a burst of glint.

Both rules go by the rows that are known so far, and let go of those that persist.
`pipelines/false_heat.py` counts how often they hold back a real fire.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.clock import times_of
from wfxr.cube.space.grid import LONLAT, place_name
from wfxr.cube.sparse import grouped
from wfxr.fires.tracking import distinct, pairs_within, positions

# A bad line of a scan is a great circle, often with gaps. Its length is counted in the cells that
# it fills. It is found from a tile whose cells nearly all lie on it.
CELL_KM, TILE_CELLS, SEED_CELLS, SEED_SHARE = 2.0, 16, 6, 0.9
LINE_CELLS, HALF_WIDTH_KM = 25, 0.5  # no front is so straight and thin for so long
FITS = 4  # each of which follows the line further from its seed
AGAIN_KM, AGAIN_HOURS = 1.0, 48  # within which another look bears a row out

# A burst is so many new spots, within so far and so long of one of them. Lightning and a day of
# crop burning seldom light as many.
BURST_SPOTS, BURST_KM, BURST_HOURS = 15, 150, 0.75
LEAD_HOURS, TRAIL_HOURS = 4, 1  # before and after a burst, in which its spots are last seen
PAUSE_HOURS = 6  # after which heat is a new spot: glint is back in the same place the next day
# Glint is bright for 25 minutes at most. Hot desert shows for hours, but faintly.
LASTING_SCANS, FAINT_MW = 6, 100


def on_a_line(rows: pd.DataFrame) -> np.ndarray:
    """Whether each row lies on a long, straight line in one look, and no other look has shown heat
    there. A look is one satellite's rows of one minute.
    """
    place, hours = positions(rows["lon"], rows["lat"]), rows["time"].to_numpy()
    look = rows.groupby([(60 * hours).round(), "satellite"]).ngroup().to_numpy()
    cell, cells = distinct(np.floor(place / CELL_KM))
    tile = distinct(cells // TILE_CELLS)[0][cell]
    marks = pd.DataFrame({"look": look, "tile": tile, "cell": cell}).drop_duplicates()
    marks = marks[marks.groupby(["look", "tile"])["cell"].transform("size") >= SEED_CELLS]
    looks, is_line = dict(grouped(look)), np.zeros(len(rows), bool)
    for (number, _), own in marks.groupby(["look", "tile"]).indices.items():
        seed, seen = place[marks.index.to_numpy()[own]], looks[number]
        if _on_circle(seed, seed).mean() < SEED_SHARE:
            continue
        for _ in range(FITS):
            line = seen[_on_circle(place[seen], seed)]
            seed = place[line]
        if len(np.unique(cell[line])) >= LINE_CELLS:
            others = (abs(hours - hours[line[0]]) <= AGAIN_HOURS) & (look != number)
            is_line[line] = KDTree(place[others]).query(place[line])[0] > AGAIN_KM
    return is_line


def in_a_burst(rows: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    """Whether each geostationary row is of a spot that came and went with a crowd of others.

    `group` numbers the rows that lie together, none of them on a known fire. A spot is one spell
    of a group's heat. The rows are in order of time.
    """
    strong = rows["time"].mask(rows["frp"] < FAINT_MW)
    spell = (rows["time"].groupby(group).diff() > PAUSE_HOURS).groupby(group).cumsum()
    spots = rows.assign(strong=strong).groupby([group, spell])
    first, last = spots["time"].min().to_numpy(), spots["time"].max().to_numpy()
    pairs = pairs_within(positions(spots["lon"].first(), spots["lat"].first()), BURST_KM)
    one, other = np.hstack([pairs, pairs[::-1]])
    crowd = 1 + np.bincount(one, abs(first[one] - first[other]) <= BURST_HOURS, len(first))
    after = last[one] - first[other]
    is_with_it = (crowd[other] >= BURST_SPOTS) & (after >= -LEAD_HOURS) & (after <= TRAIL_HOURS)
    has_lasted = spots["strong"].nunique().to_numpy() >= LASTING_SCANS
    return ((np.bincount(one, is_with_it, len(first)) > 0) & ~has_lasted)[spots.ngroup()]


def as_points(rows: pd.DataFrame) -> gpd.GeoDataFrame:
    """Rows of evidence as a layer for a GIS."""
    facts = {"time": times_of(rows["time"].to_numpy()), "frp": rows["frp"].to_numpy()}
    return gpd.GeoDataFrame(
        facts, geometry=gpd.points_from_xy(rows["lon"], rows["lat"], crs=LONLAT)
    )


def notes_on(points: gpd.GeoDataFrame) -> list[str]:
    """What a briefing says of the rows that were set apart."""
    if points.empty:
        return []
    last = points.iloc[points["time"].argmax()]
    return [
        f"{len(points):,} detections were set apart as probably false, such as glint or a bad scan "
        f"line; the latest at {place_name(last.geometry.x, last.geometry.y)}, on "
        f"{last['time']:%Y-%m-%d %H:%M} UTC. They start no fire unless "
        "they persist, and no asset near them is cleared. See set_apart in outlook.gpkg."
    ]


def _on_circle(places: np.ndarray, through: np.ndarray) -> np.ndarray:
    """Whether each place lies on the great circle that passes nearest to some others."""
    pole = np.linalg.eigh(through.T @ through).eigenvectors[:, 0]
    return abs(places @ pole) <= HALF_WIDTH_KM
