"""Random numbers that depend on a key and a position alone, and so not on chunking."""

import numpy as np
from numpy.typing import ArrayLike


def uniform(*keys: ArrayLike) -> np.ndarray:
    """One number strictly between 0 and 1 for each broadcast combination of integer keys."""
    state = np.zeros(1, np.uint64)
    for key in keys:  # SplitMix64, fed one key at a time
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return ((state >> 41).astype("float32") + np.float32(0.5)) / np.float32(2**23)


def fractal(
    keys: tuple[int, ...],
    rows: np.ndarray,
    cols: np.ndarray,
    *,
    roughness: float,
    scales: range,
) -> np.ndarray:
    """A field of unit scale over `rows` x `cols`, with structure at 2**scale pixels.

    Differences grow with distance to the power `roughness`, the Hurst exponent.
    """
    field = np.zeros((len(rows), len(cols)), "float32")
    weights = np.array([2 ** (scale * roughness) for scale in scales])
    for scale, weight in zip(scales, weights / np.linalg.norm(weights), strict=True):
        shift = uniform(*keys, scale, [0, 1])  # so that the octaves' knots do not line up
        knot_rows, above, down = _knots(rows / 2**scale + shift[0])
        knot_cols, left, right = _knots(cols / 2**scale + shift[1])
        knots = (uniform(*keys, scale, knot_rows[:, None], knot_cols) - 0.5) * float(5 * weight)
        knots = knots[:, left] * (1 - right) + knots[:, left + 1] * right
        field += knots[above] * (1 - down[:, None]) + knots[above + 1] * down[:, None]
    return field


def _knots(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The knots round the positions, the index of each one's first, and its second's weight."""
    first = np.floor(positions).astype(np.int64)
    knots = np.union1d(first, first + 1)
    return knots, np.searchsorted(knots, first), (positions - first).astype("float32")
