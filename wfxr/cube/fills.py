"""Marks for no data that a file does not declare."""

import numpy as np

NINES = [whole + part for whole in (999, 9999, 99999, 999999) for part in (0, 0.9, 0.99)]
FILLS = np.array([*NINES, 32767, 32768, 65535], "float32")  # with either sign


def is_fill(values: np.ndarray) -> np.ndarray:
    """Whether each value is a usual mark for no data, and lies far beyond all the others."""
    size = np.abs(values)
    is_mark = np.isin(np.minimum(size, 1e19).astype("float32"), FILLS) | (size >= 1e19)
    return is_mark & (size > 2 * np.nanmax(size[~is_mark], initial=0))
