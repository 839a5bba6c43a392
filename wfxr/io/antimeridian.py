"""Shapes in degrees that reach across the 180th meridian."""

import numpy as np
import shapely
from shapely.affinity import translate


def the_short_way(shapes: np.ndarray) -> np.ndarray:
    """A shape with an edge that would go over half way round the globe runs on past 180."""
    west, _, east, _ = shapely.bounds(shapes).T
    for number in np.flatnonzero(east - west > 180):
        parts = shapely.get_parts(shapes[number])
        lines = np.append(shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1])
        points, line = shapely.get_coordinates(lines, return_index=True)
        steps = np.abs(np.diff(points[:, 0]))[np.diff(line) == 0]
        if ((steps > 180) & (steps < 360)).any():
            shapes[number] = shapely.transform(shapes[number], _eastward)
    return shapes


def _eastward(points: np.ndarray) -> np.ndarray:
    """The points with longitudes from 0 to 360."""
    return np.where([1, 0], points % 360, points)


def wrapped(shape: shapely.Geometry, middle: float) -> shapely.Geometry:
    """A shape that lies within 180 of `middle`, made valid and cut to fit -180 to 180."""

    def unbroken(points: np.ndarray) -> np.ndarray:
        return np.column_stack([(points[:, 0] - middle + 180) % 360 - 180 + middle, points[:, 1]])

    whole = shapely.make_valid(shapely.transform(shape, unbroken), method="structure")
    copies = [translate(whole, turn) for turn in (-360, 0, 360)]
    return shapely.union_all(shapely.intersection(copies, shapely.box(-180, -90, 180, 90)))
