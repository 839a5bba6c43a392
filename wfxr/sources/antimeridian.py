"""Shapes in degrees that reach across the 180th meridian."""

import numpy as np
import shapely
from shapely.affinity import translate


def wrapped(shape: shapely.Geometry, middle: float) -> shapely.Geometry:
    """Valid and within -180 to 180, cut in two if need be. It lies within 180 of `middle`."""

    def unbroken(points: np.ndarray) -> np.ndarray:
        return np.column_stack([(points[:, 0] - middle + 180) % 360 - 180 + middle, points[:, 1]])

    whole, world = shapely.make_valid(shapely.transform(shape, unbroken)), (-180, -90, 180, 90)
    return shapely.union_all(
        [translate(whole, turn).intersection(shapely.box(*world)) for turn in (-360, 0, 360)]
    )
