"""Perimeters and fronts, drawn round the pixels of many fires at once. Units are pixels.

A fire's perimeter holds its detections' pixels, with gaps of up to two pixels and small holes
filled. Ground has burned once it lies inside one.
"""

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

ISLAND = 30  # holes of up to this many pixels count as burned
FRONT = 1.25  # how near to a recent detection the perimeter counts as active
RIM = 2  # empty pixels round each fire, which keep it apart from the next


def enclosed(marks: np.ndarray) -> np.ndarray:
    """The map of what lies inside the perimeter round some pixels."""
    closed = np.zeros(np.add(marks.shape, 2 * RIM), bool)
    closed[RIM:-RIM, RIM:-RIM] = marks
    for combine in (np.logical_or, np.logical_and):  # a dilation by 3 x 3, then an erosion
        rows = combine(combine(closed[:-2], closed[1:-1]), closed[2:])
        closed[1:-1, 1:-1] = combine(combine(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
    gaps, count = ndimage.label(~closed)
    if count > 1:
        is_hole = np.bincount(gaps.ravel()) <= ISLAND
        is_hole[gaps[0, 0]] = False
        closed |= is_hole[gaps]
    return closed[RIM:-RIM, RIM:-RIM]


def burned_pixels(pixels: pd.DataFrame) -> pd.DataFrame:
    """The `fire`, `row` and `col` of each pixel inside the perimeter round each fire's pixels."""
    table, places = pixels[["fire", "row", "col"]], pixels.groupby("fire")[["row", "col"]]
    corners, sizes = places.min(), places.max() - places.min() + 1
    # Fires of about one width are stacked on one canvas, so that a season's take a few passes.
    parts = [table[:0]]
    for width, own in sizes.groupby(2 ** np.ceil(np.log2(sizes["col"])).astype(int)):
        heights = own["row"].to_numpy() + 2 * RIM
        tops, (top, left) = heights.cumsum() - heights, corners.loc[own.index].to_numpy().T
        fire, row, col = table[table["fire"].isin(own.index)].to_numpy().T
        place, canvas = own.index.get_indexer(fire), np.zeros((heights.sum(), width), bool)
        canvas[row - top[place] + tops[place], col - left[place]] = True
        row, col = np.nonzero(enclosed(canvas))
        place = tops.searchsorted(row, "right") - 1
        found = own.index[place], row - tops[place] + top[place], col + left[place]
        parts.append(pd.DataFrame(dict(zip(table, found, strict=True))))
    return pd.concat(parts, ignore_index=True)


def outlines(pixels: pd.DataFrame, count: int) -> np.ndarray:
    """A multipolygon for each of `count` fires, given each pixel's `fire`, `row` and `col`."""
    shapes = shapely.simplify(_footprints(pixels, count, 0), 0)
    return _gathered(shapes, shapely.multipolygons, shapely.MultiPolygon())


def fronts(perimeters: np.ndarray, recent: pd.DataFrame) -> np.ndarray:
    """The stretches of each perimeter that lie beside its `recent` pixels."""
    beside = _footprints(recent, len(perimeters), FRONT)
    lines = shapely.line_merge(shapely.intersection(shapely.boundary(perimeters), beside))
    return _gathered(lines, shapely.multilinestrings, shapely.MultiLineString())


def _footprints(pixels: pd.DataFrame, count: int, margin: float) -> np.ndarray:
    """The union of each fire's pixels, each widened by `margin`."""
    shapes = np.full(count, shapely.MultiPolygon())
    if pixels.empty:
        return shapes
    fire, row, col = pixels[["fire", "row", "col"]].sort_values(["fire", "row", "col"]).to_numpy().T
    # Pixels that touch along a row are joined first, which leaves far fewer shapes to merge.
    breaks = (np.diff(fire) != 0) | (np.diff(row) != 0) | (np.diff(col) > 1 + 2 * margin)
    first, last = np.flatnonzero([True, *breaks]), np.flatnonzero([*breaks, True])
    strips = shapely.box(
        col[first] - margin, row[first] - margin, col[last] + 1 + margin, row[first] + 1 + margin
    )
    shapely.multipolygons(strips, indices=fire[first], out=shapes)
    several = shapely.get_num_geometries(shapes) > 1
    shapes[several] = shapely.buffer(shapes[several], 0)
    return shapes


def _gathered(shapes: np.ndarray, gather: np.ufunc, empty: shapely.Geometry) -> np.ndarray:
    """All of one type, as a GIS layer wants them."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    kept, gathered = ~shapely.is_empty(parts), np.full(len(shapes), empty)
    return gather(parts[kept], indices=owner[kept], out=gathered) if kept.any() else gathered
