"""What came true in a window, for each output of a model."""

from collections.abc import Sequence

import numpy as np

from wfxr.cube.windows.half_days import STEP, Detections, missed_share, overpass_times
from wfxr.cube.windows.window import NAN, Window
from wfxr.models.contract import Output, Question

OF_THE_FIRE = ("active_fire", "detection_time", "night_time", "afternoon_time", "trusted_until")


def targets(outputs: Sequence[Output], truth: Window, shown: Window) -> np.ndarray:
    """(output, y, x): 1 or 0, or NaN where it is not known.

    `shown` is the history as the model was given it. A filled day is scored only where that hid it.
    """
    out = np.full((len(outputs), *truth.box.shape), NAN)
    trusted = np.nan_to_num(truth["trusted_until"])
    last = truth.days.index(shown.days[-1])
    for plane, (question, age) in zip(out, outputs, strict=True):
        if question is Question.FILLED and truth.issued % 24 == 0:
            hidden = np.isnan(shown["active_fire"][-1 - age]) & (trusted[last - age] == 24)
            np.copyto(plane, truth["active_fire"][last - age], where=hidden)
    if not (ahead := truth.days[last + (truth.issued % 24 == 0) :]):
        return out

    future = truth.only(*OF_THE_FIRE).crop(days=ahead)
    whole_days = truth.issued % 24 == 0 and (future["trusted_until"] == 24).all()
    if whole_days and all(question is Question.DAY for question, _ in outputs):
        return future["active_fire"][[step - 1 for _, step in outputs]]  # no overpass matters
    found = Detections.of(future)
    steps = -1 - np.arange(int((24 * ahead.stop - truth.issued) // STEP))
    sound = missed_share(future, steps, np.nan_to_num(future["trusted_until"])) == 0
    unseen = np.isnan(future["active_fire"])
    days = overpass_times(future, steps)[:, 0, 0] // 24
    for plane, (question, step) in zip(out, outputs, strict=True):
        start, stop = (0, step) if question is Question.WITHIN else (24 * step - 24, 24 * step)
        # With only the last time of each day, an earlier detection could be missed.
        timed = "night_time" in truth or (truth.issued + stop) % 24 == 0
        own = slice(start // STEP, stop // STEP)
        if question is Question.FILLED or not timed or not sound[own].any():
            continue
        np.copyto(plane, 0, where=~unseen[days[own].astype(int)].any(axis=0))
        burned = (-found.age > start - (start == truth.issued % 24 == 0)) & (-found.age <= stop)
        plane[found.row[burned], found.col[burned]] = 1
        np.copyto(plane, NAN, where=~sound[own].all(axis=0))
    return out
