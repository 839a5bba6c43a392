"""Polygons round lists of pixels, for any number of shapes at once. Units are pixels."""

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components


def outlines(row: np.ndarray, col: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A polygon for each patch of one group's pixels that share sides, and the group of each.

    The pixels are joined into strips along the rows. The strips' ends are the upright edges of
    the rings, and the level edges join those in pairs along each line between two rows.
    """
    if not len(row):
        return np.array([], object), np.array([], int)
    # The groups lie one under the other on a canvas, along whose rows all places are numbered.
    top, left = int(row.min()), int(col.min())
    height, width = int(row.max()) - top + 2, int(col.max()) - left + 2
    places = np.sort((group.astype("int64") * height + row - top) * width + col - left)
    is_break = np.diff(places) > 1
    starts, stops = places[np.append(True, is_break)], places[np.append(is_break, True)] + 1
    patch = _patches(starts, stops, width)

    # A strip's left edge runs down, and its right edge up.
    tails, heads = np.append(starts, stops + width), np.append(starts + width, stops)
    following = _following(tails, heads, np.tile(patch, 2))
    ring = _components(np.arange(len(tails)), following, len(tails))
    _, first = np.unique(ring, return_index=True)
    first = first[np.argsort(np.tile(patch, 2)[first], kind="stable")]  # a shell, then its holes
    edges = _along_rings(following, first)
    edges = edges[heads[edges] != tails[following[edges]]]  # those that end in a corner

    y, x = np.divmod(np.column_stack([heads[edges], tails[following[edges]]]).ravel(), width)
    points = np.column_stack([x + left, y % height + top]).astype(float)
    rings = shapely.linearrings(points, indices=np.argsort(ring[first])[ring[edges]].repeat(2))
    polygons = shapely.polygons(rings, indices=np.tile(patch, 2)[first])
    return polygons, starts[np.unique(patch, return_index=True)[1]] // (height * width)


def _patches(starts: np.ndarray, stops: np.ndarray, width: int) -> np.ndarray:
    """The patch of each strip. It joins those in the next row that it shares a side with."""
    first = stops.searchsorted(starts + width, "right")
    counts = starts.searchsorted(stops + width) - first
    above = np.arange(len(starts)).repeat(counts)
    below = np.arange(counts.sum()) + (first + counts - counts.cumsum()).repeat(counts)
    return _components(above, below, len(starts))


def _following(tails: np.ndarray, heads: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """The upright edge that comes after each in its ring."""
    count = len(tails)
    ends, is_left = np.append(tails, heads), np.tile(np.arange(count) < count // 2, 2)
    order = np.argsort(2 * ends + is_left, kind="stable")
    # Where two pixels meet at a corner alone, that order keeps them apart. If they are of one
    # patch they are joined instead, since a ring may touch another but not itself.
    one, other = order[:-1], order[1:]
    meet = (ends[one] == ends[other]) & (is_left[one] != is_left[other])
    at = np.flatnonzero(meet & (patch[one % count] == patch[other % count]))
    order[at], order[at + 1] = order[at + 1], order[at]
    pairs, following = order.reshape(-1, 2), np.empty(count, int)
    following[pairs.max(axis=1) - count] = pairs.min(axis=1)
    return following


def _along_rings(following: np.ndarray, first: np.ndarray) -> np.ndarray:
    """All edges in order, ring after ring, given the first of each ring."""
    last = np.argsort(following)[first]
    chained = following.copy()
    chained[last] = np.roll(first, -1)
    path = _graph(np.arange(len(chained)), chained, len(chained))
    return breadth_first_order(path, first[0], return_predecessors=False)


def _components(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    return connected_components(_graph(a, b, count), directed=False)[1]


def _graph(a: np.ndarray, b: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(a)), (a, b)), (count, count))
