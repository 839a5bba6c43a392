"""A window in steps of twelve hours, counted back from its issue time.

Each step holds one of VIIRS's overpasses, of the night or of the afternoon, at any longitude. So a
fire looks the same wherever UTC midnight happens to cut its days.
"""

import numpy as np

from wfxr.cube.clock import NIGHT, SPREAD, is_night
from wfxr.cube.variables import MISSING_AFTERNOON, MISSING_NIGHT
from wfxr.cube.windows.window import Window

STEP = 12  # hours


def overpass_times(window: Window, steps: np.ndarray) -> np.ndarray:
    """When the overpass of each step is due, in hours from the start of the window's first day.

    Step 0 ends at the issue time, and step -1 is the first after it.
    """
    end = window.issued - 24 * window.days.start - STEP * steps[:, None, None]
    return window.coarse.by_longitude(
        lambda at: end - (end + np.nan_to_num(at) / 15 - NIGHT) % STEP
    )


def missed_share(window: Window, steps: np.ndarray, until: np.ndarray) -> np.ndarray:
    """How much of each step's overpass came after the hour `until` of its day."""
    due = overpass_times(window, steps).astype("float32")
    day = np.floor(due / 24)
    hour, until = due - 24 * day, _on_day(window, until, day)
    missed = np.clip((hour + SPREAD - until) / (2 * SPREAD), 0, 1)
    return np.where(until < 24, np.where(until > 0, missed, 1), 0)


def unseen_share(window: Window, steps: np.ndarray) -> np.ndarray:
    """(step, y, x): how much of each step went unseen, under cloud or for want of data."""
    unseen, until = np.isnan(window["active_fire"]), window["observed_until"].copy()
    # Overpasses that are still to come at the issue time have not been missed.
    until[-1][until[-1] > window.issued - 24 * window.days[-1] - 1e-3] = 24
    if not (unseen.any() or (until < 24).any()):
        return np.zeros((len(steps), 1, 1), "float32")
    due = overpass_times(window, steps)
    unseen = _on_day(window, unseen, day := np.floor(due / 24))
    if (window["missing_overpass"] > 0).any():
        missing = _on_day(window, window["missing_overpass"], day)
        night = is_night(due, window.longitude)
        unseen = unseen & (missing != np.where(night, MISSING_AFTERNOON, MISSING_NIGHT))
    if not (until < 24).any():
        return unseen.astype("float32")
    return np.maximum(unseen, missed_share(window, steps, until), dtype="float32")


def _on_day(window: Window, values: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Daily `values` on the day that each step falls in, which can vary with longitude."""
    day = day.astype(int).clip(0, len(values) - 1)
    if (day == day[:, :1, :1]).all():
        return values[day[:, 0, 0]]
    return np.take_along_axis(np.broadcast_to(values, (len(values), *window.box.shape)), day, 0)
