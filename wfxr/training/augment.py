"""Flips and quarter turns of a window, which turn its directions too."""

from collections.abc import Sequence

import numpy as np

from wfxr.cube.features import Arrays, Feature


def turn(
    arrays: Arrays, features: Sequence[Feature], *, mirror: bool, quarters: int
) -> dict[str, np.ndarray]:
    """Mirror east and west if asked, then turn clockwise by `quarters` right angles."""
    sign, angle = (-1 if mirror else 1), 90 * quarters
    turned = {name: np.rot90(a[..., ::sign], -quarters, (-2, -1)) for name, a in arrays.items()}
    turned["true_north"] = sign * turned["true_north"]
    for feature in features:
        if feature.kind == "bearing":
            turned[feature.name] = sign * turned[feature.name] + angle
        elif feature.kind == "axis":  # anticlockwise from east, and the same after a half turn
            axis = sign * turned[feature.name]
            turned[feature.name] = axis - np.copysign(90, axis) if quarters % 2 else axis
    return turned
