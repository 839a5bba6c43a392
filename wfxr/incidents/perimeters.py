"""Perimeters and fronts, drawn round the pixels of many fires at once. Units are pixels."""

import numpy as np
import pandas as pd
import shapely

GAP = 2.5  # the widest strip between footprints that is taken to have burned
ISLAND = 30  # the largest patch inside a perimeter that is
FRONT = 1.25  # how near to a recent detection the perimeter counts as active


def perimeters(pixels: pd.DataFrame, count: int) -> np.ndarray:
    """A multipolygon for each of `count` fires, given each pixel's `fire`, `row` and `col`."""
    shapes = _footprints(pixels, count, GAP / 2)
    shapes = shapely.buffer(shapes, -GAP / 2, join_style="mitre")
    holed = shapely.get_num_geometries(shapely.boundary(shapes)) > shapely.get_num_geometries(
        shapes
    )
    shapes[holed] = [_without_islands(shape) for shape in shapes[holed]]
    return _gathered(shapes, shapely.multipolygons, shapely.MultiPolygon())


def fronts(outlines: np.ndarray, recent: pd.DataFrame) -> np.ndarray:
    """The stretches of each perimeter that lie beside its `recent` pixels."""
    lines = shapely.intersection(
        shapely.boundary(outlines), _footprints(recent, len(outlines), FRONT)
    )
    return _gathered(shapely.line_merge(lines), shapely.multilinestrings, shapely.MultiLineString())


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


def _without_islands(shape: shapely.Geometry) -> shapely.Geometry:
    holes = [shapely.Polygon(ring) for part in shapely.get_parts(shape) for ring in part.interiors]
    return shapely.union_all([shape, *(hole for hole in holes if hole.area <= ISLAND)])


def _gathered(shapes: np.ndarray, gather: np.ufunc, empty: shapely.Geometry) -> np.ndarray:
    """All of one type, as a GIS layer wants them."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    kept, gathered = ~shapely.is_empty(parts), np.full(len(shapes), empty)
    return gather(parts[kept], indices=owner[kept], out=gathered) if kept.any() else gathered
