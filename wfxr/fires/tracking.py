"""What one fire is: detections that lie close together, until they have been quiet for too long.

A detection keeps the ground round it warm for a few days, and another on warm ground belongs to
the same fire. A burn that has lasted, or is very large, keeps all its ground warm for weeks. Only
a burn's own unbroken spread earns that, so brief burns that happen to meet never add up to it.

A later row can join two fires, but never parts one.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

EARTH_RADIUS_KM = 6371.0
CELL_KM = 0.5  # to which places are rounded
BURN_KM, BURN_DAYS = 1.2, 2  # the gaps that a burn's spread may have
FIRE_KM = 2.0  # from warm ground, within which a detection belongs to its fire
LEAST_WARM_DAYS, MOST_WARM_DAYS = 5, 30
LASTING_DAYS, LASTING_CELLS, HUGE_CELLS = 4, 12, 300


def track(lon: np.ndarray, lat: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Number each detection's fire, in the order of the rows. Days count from 1970."""
    return join_fires(lon, lat, day, warm_until(lon, lat, day))


def last_warm_day(lon: np.ndarray, lat: np.ndarray, day: np.ndarray) -> np.ndarray:
    """For each detection, the last day on which its fire is not out."""
    warm = warm_until(lon, lat, day)
    return pd.Series(warm).groupby(join_fires(lon, lat, day, warm)).transform("max").to_numpy()


def warm_until(lon: np.ndarray, lat: np.ndarray, day: np.ndarray) -> np.ndarray:
    """For each detection, the last day on which a further one beside it is of the same fire."""
    cell, cells = distinct(np.floor(positions(lon, lat) / CELL_KM))
    burn = _linked(cell, cells, day, day + BURN_DAYS, BURN_KM)
    days = pd.Series(day).groupby(burn)
    first, last = days.min().to_numpy(), days.max().to_numpy()
    size = np.bincount(pd.unique(burn * len(cells) + cell) // max(len(cells), 1))
    lasting = (last - first + 1 >= LASTING_DAYS) & (size >= LASTING_CELLS)
    smoulders = np.minimum(LEAST_WARM_DAYS - 1 + np.sqrt(size), MOST_WARM_DAYS).astype(int)
    earned = (lasting | (size >= HUGE_CELLS))[burn]
    return np.where(earned, (last + smoulders)[burn], day + LEAST_WARM_DAYS)


def join_fires(lon: np.ndarray, lat: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Number the fires, given the days from which and until which each place is warm."""
    return _linked(*distinct(np.floor(positions(lon, lat) / CELL_KM)), start, end, FIRE_KM)


def _linked(
    cell: np.ndarray, cells: np.ndarray, start: np.ndarray, end: np.ndarray, km: float
) -> np.ndarray:
    """Number the groups of rows that lie within `km` of each other, over days that overlap."""
    if not len(cell):
        return np.zeros(0, int)
    # The rows of one cell are first joined into spells, which leaves far fewer pairs.
    apart = cell * (end.max() - start.min() + 1)  # so that no two cells' days overlap
    order = np.argsort(start + apart)
    reached = np.maximum.accumulate((end + apart)[order])
    opens = np.append(True, (start + apart)[order[1:]] > reached[:-1])
    spell = np.empty(len(cell), int)
    spell[order] = opens.cumsum() - 1
    firsts = order[opens]
    begins, ends = start[firsts], np.maximum.reduceat(end[order], np.flatnonzero(opens))

    a, b = pairs_within(cells[cell[firsts]], km / CELL_KM)
    overlap = (begins[a] <= ends[b]) & (begins[b] <= ends[a])
    return pd.factorize(groups_of(a[overlap], b[overlap], len(firsts))[spell])[0]


def positions(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Each place in space, (place, 3), in km: distances work at any longitude."""
    lon, lat = (np.radians(np.asarray(degrees, "float64")) for degrees in (lon, lat))
    across = np.cos(lat)
    return EARTH_RADIUS_KM * np.stack([across * np.cos(lon), across * np.sin(lon), np.sin(lat)], 1)


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each whole-numbered point's number among the distinct ones, and those."""
    keys = (points.astype(np.int64) + 2**20) @ [2**42, 2**21, 1]
    unique, number = np.unique(keys, return_inverse=True)
    example = np.empty(len(unique), int)
    example[number] = np.arange(len(points))
    return number, points.take(example, axis=0)


def pairs_within(points: np.ndarray, reach: float) -> np.ndarray:
    """The two points of each pair that lies within `reach`, as (2, pair)."""
    tree = KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)
    return tree.query_pairs(reach, output_type="ndarray").T


def groups_of(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Number the groups that these pairs link `count` points into."""
    links = sparse.coo_array((np.ones(len(a)), (a, b)), (count, count))
    links.has_canonical_format = True  # or SciPy would sort the pairs, whose order does not matter
    return connected_components(links, directed=False)[1]
