"""What one fire is: detections that lie close together, until they have been quiet for too long.

Days are taken in order, so a later row can join two fires but never parts one.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from wfxr.cube.clock import day_numbers

EARTH_RADIUS = 6371.0  # km
CELL = 0.5  # km, to which places are rounded
REACH = 2.0  # km from a fire's ground, within which a detection belongs to it
LEAST_QUIET, MOST_QUIET = 4, 30  # days without a detection, after which a fire is out


def track(table: pd.DataFrame) -> np.ndarray:
    """Number each row's fire, given `lon`, `lat` and `day`."""
    return follow(table)[0]


def follow(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fire, and the last day on which a further detection could join that fire."""
    cell_of_row, cells = distinct(np.floor(positions(table) / CELL))
    neighbours = neighbours_of(cells, REACH / CELL)
    day = day_numbers(table["day"])
    # A fire goes by the number of its first row here, and points to the one that it merged with.
    parent, size, last = np.arange(len(table)), np.zeros(len(table)), day.copy()
    owner = np.full(len(cells), -1)
    for today, rows in sorted(pd.Series(day).groupby(day).indices.items()):
        own = cell_of_row[rows]
        earlier = owner[own]
        owner[own] = rows
        near = neighbours[own].tocoo()
        row = np.concatenate([rows[near.row], rows[earlier >= 0]])
        other = np.concatenate([owner[near.col], earlier[earlier >= 0]])
        row, other = row[other >= 0], _roots(parent, other[other >= 0])
        going = today - last[other] <= _quiet_days(size[other])
        fires, merged = _merge(row[going], other[going])
        parent[fires], last[merged] = merged, today
        size[np.unique(owner[own[earlier < 0]])] = 1
        joined = fires != merged
        np.add.at(size, merged[joined], size[fires[joined]])
    root = _roots(parent, np.arange(len(table)))
    open_until = (last + _quiet_days(size))[root].astype(int).astype("M8[D]")
    return np.unique(root, return_inverse=True)[1], open_until


def _quiet_days(cells: np.ndarray) -> np.ndarray:
    """For how long a fire of this size may go unseen. A large one smoulders, and flares again."""
    return np.minimum(LEAST_QUIET + np.sqrt(cells), MOST_QUIET)


def positions(table: pd.DataFrame) -> np.ndarray:
    """Each row's place in space, (row, 3), in km: distances work at any longitude."""
    lon, lat = (np.radians(table[name].to_numpy("float64")) for name in ("lon", "lat"))
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS * np.stack(directions, axis=1)


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's number among the distinct ones, and those."""
    table = pd.DataFrame(points)
    return table.groupby(list(table), sort=False).ngroup().to_numpy(), points[~table.duplicated()]


def neighbours_of(points: np.ndarray, reach: float) -> sparse.csr_array:
    """Which points lie within `reach` of which. Each is its own neighbour."""
    pairs = KDTree(points, balanced_tree=False).query_pairs(reach, output_type="ndarray")
    near = sparse.csr_array((np.ones(len(pairs), bool), pairs.T), shape=(len(points),) * 2)
    return near + near.T + sparse.eye_array(len(points), dtype=bool)


def _roots(parent: np.ndarray, fires: np.ndarray) -> np.ndarray:
    while not np.array_equal(above := parent[fires], fires):
        fires = above
    return fires


def _merge(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fires that these pairs link, and for each the least number that it is linked with."""
    places, fires = pd.factorize(np.concatenate([one, other]))
    links = sparse.coo_array((np.ones(len(one), bool), places.reshape(2, -1)), (len(fires),) * 2)
    group = connected_components(links, directed=False)[1]
    return fires, pd.Series(fires).groupby(group).transform("min").to_numpy()
