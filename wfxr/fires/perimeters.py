"""Perimeters and fronts, drawn round the pixels of many fires at once. Units are pixels.

A fire's perimeter holds its detections' pixels, with gaps of up to two pixels and small holes
filled. Ground has burned once it lies inside one.
"""

from itertools import product

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from wfxr.cube.pixels import Pixels
from wfxr.cube.space.outlines import outlines
from wfxr.cube.sparse import grouped, pixels_where

ISLAND = 30  # holes of up to this many pixels count as burned
RIM = 2  # empty pixels round each fire, which keep it apart from the next


def enclosed(seen: np.ndarray) -> np.ndarray:
    """The map of what lies inside the perimeter round some pixels."""
    closed = np.zeros(np.add(seen.shape, 2 * RIM), bool)
    closed[RIM:-RIM, RIM:-RIM] = seen
    for combine in (np.logical_or, np.logical_and):  # a dilation by 3 x 3, then an erosion
        rows = combine(combine(closed[:-2], closed[1:-1]), closed[2:])
        closed[1:-1, 1:-1] = combine(combine(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
    gaps, count = ndimage.label(~closed)
    if count > 1:
        is_hole = np.bincount(gaps.ravel()) <= ISLAND
        is_hole[gaps[0, 0]] = False
        closed |= is_hole[gaps]
    return closed[RIM:-RIM, RIM:-RIM]


def burned_pixels(seen: Pixels) -> Pixels:
    """The pixels inside the perimeter round each fire's seen."""
    places = pd.DataFrame({"row": seen.row, "col": seen.col}).groupby(seen.fire)
    top, left = places.min().to_numpy().T
    height, width = places.max().to_numpy().T + 1 - (top, left)
    fires, place = np.unique(seen.fire, return_inverse=True)
    # Fires of about one width are stacked on one canvas, so that a season's take a few passes.
    parts, widths = [seen[:0]], 2 ** np.ceil(np.log2(width)).astype(int)
    for side, own in grouped(widths):
        ends, down = np.cumsum(height[own] + 2 * RIM), np.zeros(len(fires), int)
        down[own] = np.append(0, ends[:-1]) - top[own]
        canvas, listed = np.zeros((ends[-1], side), bool), np.flatnonzero(widths[place] == side)
        canvas[seen.row[listed] + down[place[listed]], seen.col[listed] - left[place[listed]]] = 1
        row, col = pixels_where(enclosed(canvas))
        at = own[ends.searchsorted(row, "right")]
        parts.append(Pixels.at(row - down[at], col + left[at], fire=fires[at]))
    return Pixels.join(part.assign(values=np.ones(len(part), bool)) for part in parts)


def perimeters_of(pixels: Pixels, count: int) -> np.ndarray:
    """A multipolygon round the pixels of each of `count` fires."""
    polygons, fire = outlines(pixels.row, pixels.col, pixels.fire)
    shapes = np.full(count, shapely.MultiPolygon())
    return shapely.multipolygons(polygons, indices=fire, out=shapes) if len(fire) else shapes


def fronts(perimeters: np.ndarray, recent: Pixels) -> np.ndarray:
    """The stretches of each perimeter that lie within a pixel of its `recent` pixels."""
    steps = product((-1, 0, 1), repeat=2)
    beside = Pixels.join(recent.assign(row=recent.row + y, col=recent.col + x) for y, x in steps)
    shapes, own = np.full(len(perimeters), shapely.MultiLineString()), np.unique(recent.fire)
    near = perimeters_of(beside, len(perimeters))[own]
    lines, within = shapely.boundary(perimeters[own]), shapely.covers(near, perimeters[own])
    lines[~within] = shapely.line_merge(shapely.intersection(lines[~within], near[~within]))
    parts, owner = shapely.get_parts(lines, return_index=True)
    if not (kept := ~shapely.is_empty(parts)).any():
        return shapes
    return shapely.multilinestrings(parts[kept], indices=own[owner[kept]], out=shapes)
