"""Marks for no data that a file does not declare."""

import numpy as np

FILLS = (999, 9999, 32767, 32768, 65535, 99999, 999999)  # with either sign


def is_fill(values: np.ndarray) -> np.ndarray:
    """Whether each is a usual mark, and lies far beyond all the other values."""
    size = np.abs(values)
    is_mark = np.isin(np.floor(size), FILLS) | (size >= 1e19)
    return is_mark & (size > 2 * np.nanmax(size[~is_mark], initial=0))
