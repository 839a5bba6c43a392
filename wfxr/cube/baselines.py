"""The blurred history, which every forecast is held against."""

import numpy as np

BLUR_RADIUS_PIXELS = 6


def blur_weights(days: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the days, from the oldest: 0.4 to the power of their age. Then those of the
    pixels along one axis: a bell with a sigma of 1.5. Each set sums to 1.
    """
    ages = 0.4 ** np.arange(days)[::-1]
    bell = np.exp(-0.5 * (np.arange(-BLUR_RADIUS_PIXELS, BLUR_RADIUS_PIXELS + 1) / 1.5) ** 2)
    return (ages / ages.sum()).astype("float32"), (bell / bell.sum()).astype("float32")
