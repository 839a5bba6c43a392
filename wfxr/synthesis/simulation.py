"""Synthetic scenes, for trying the tools without data."""

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from wfxr.cube.space.grid import Grid
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import BANDS, as_bytes

FOREST, FIELD, CHAR = np.array([[38, 62, 36], [140, 118, 86], [58, 40, 36]])[..., None, None]


def simulate_scenes(count: int = 4, *, seed: int = 0, size: int = 336) -> Imagery:
    """Georeferenced scenes of forest and fields with one scar each, labelled as simulated."""
    return Imagery(_scene(number, seed, size) for number in range(count))


def _scene(number: int, seed: int, size: int) -> xr.Dataset:
    rng = np.random.default_rng([seed, number])

    def field(sigma: float) -> np.ndarray:
        smooth = gaussian_filter(rng.normal(size=(size, size)), sigma)
        return smooth / smooth.std()

    bare, texture = (3 * field(12) + field(3) - 2).clip(0, 1), 1 + 0.1 * field(1) + 0.12 * field(9)
    pre = texture * (FOREST + bare * (FIELD - FOREST))
    distance = np.hypot(*(np.indices((size, size)) - size * rng.uniform(0.35, 0.65, (2, 1, 1))))
    depth = 0.3 + 0.05 * field(10) - distance / size
    severity = (30 * depth + 0.5).clip(0, 1) * (depth > 0) * (0.85 + 0.1 * field(6) - 0.4 * bare)
    post = pre + severity * (texture * CHAR * rng.normal(1, 0.05) - pre) + 1.5 * field(1)
    images = {name: (("band", "y", "x"), as_bytes(v)) for name, v in (("pre", pre), ("post", post))}
    masks = {"mask": (("y", "x"), depth > 0), "valid": (("y", "x"), np.ones((size, size), bool))}
    name = f"simulated_{number}"
    attrs = {"name": name, "fire": name, "simulated": "a synthetic scene, not an observation"}
    grid = Grid("EPSG:32610", 600_000 + 20 * size * 2 * number, 4_500_000, size, size, 20, 20)
    return grid.label(xr.Dataset(images | masks, {"band": BANDS}, attrs))
