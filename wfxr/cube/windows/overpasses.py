"""A window in steps of twelve hours, counted back from its issue time.

Each step holds one of VIIRS's overpasses, of the night or of the afternoon, at any longitude. So a
fire looks the same wherever UTC midnight happens to cut its days.
"""

from functools import partial

import numpy as np

from wfxr.cube.clock import NIGHT, SPREAD, is_night
from wfxr.cube.variables import MISSING_AFTERNOON, MISSING_NIGHT
from wfxr.cube.windows.window import Window

STEP = 12  # hours


def overpass_times(window: Window, steps: np.ndarray) -> np.ndarray:
    """When the overpass of each step is due, in hours from the start of the window's first day.

    Step 0 ends at the issue time, and step -1 is the first after it.
    """
    return window.coarse.by_longitude(partial(_due, window, steps))


def missed_share(window: Window, steps: np.ndarray, until: np.ndarray) -> np.ndarray:
    """How much of each step's overpass came after the hour `until` of its day."""

    def missed(longitude: np.ndarray) -> np.ndarray:
        day, hour = np.divmod(_due(window, steps, longitude), 24)
        end = _on_day(until, day)
        share = np.clip((hour + SPREAD - end) / (2 * SPREAD), 0, 1)
        return np.where(end < 24, np.where(end > 0, share, 1), 0).astype("float32")

    is_uniform = until.shape[1:] == (1, 1)
    return window.coarse.by_longitude(missed) if is_uniform else missed(window.longitude)


def unseen_share(window: Window, steps: np.ndarray) -> np.ndarray:
    """(step, y, x): how much of each step went unseen, under cloud or for want of data."""
    unseen, until = np.isnan(window["active_fire"]), window["observed_until"].copy()
    # Overpasses that are still to come at the issue time have not been missed.
    until[-1][until[-1] > window.issued - 24 * window.days[-1] - 1e-3] = 24
    share, by_longitude = np.zeros((len(steps), 1, 1), "float32"), window.coarse.by_longitude
    if unseen.any():
        day = by_longitude(lambda at: (_due(window, steps, at) // 24).astype("int16"))
        unseen = _on_day(unseen, day)
        if (window["missing_overpass"] > 0).any():
            missing = _on_day(window["missing_overpass"], day)
            night = by_longitude(lambda at: is_night(_due(window, steps, at), at))
            unseen = unseen & ~np.where(
                night, missing == MISSING_AFTERNOON, missing == MISSING_NIGHT
            )
        share = unseen.astype("float32")
    return np.maximum(share, missed_share(window, steps, until)) if (until < 24).any() else share


def _due(window: Window, steps: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    end = window.issued - 24 * window.days.start - STEP * steps[:, None, None]
    return end - (end + np.nan_to_num(longitude) / 15 - NIGHT) % STEP


def _on_day(values: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Daily `values` on the day that each step falls in, which can vary with longitude."""
    day = day.clip(0, len(values) - 1)
    if (day == day[:, :1, :1]).all():
        return values[day[:, 0, 0].astype(int)]
    return np.take_along_axis(values, day.astype(int), 0)
