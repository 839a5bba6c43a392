"""What came true in a window, for each daily output of a model."""

from collections.abc import Sequence

import numpy as np

from wfxr.cube.windows.window import NAN, Window
from wfxr.models.contract import Output, Question


def targets(outputs: Sequence[Output], truth: Window, shown: Window) -> np.ndarray:
    """(output, y, x): 1 or 0, or NaN where it is not known.

    `shown` is the history as the model was given it. A filled day is scored only where that hid it.
    """
    out = np.full((len(outputs), *truth.box.shape), NAN)
    whole = np.broadcast_to(truth["trusted_until"] == 24, truth.shape)
    last = truth.days.index(shown.days[-1])
    for plane, (question, step) in zip(out, outputs, strict=True):
        if question is Question.FILLED:
            day, scored = last - step, np.isnan(shown["active_fire"][-1 - step])
        else:
            day, scored = last + step, True
        np.copyto(plane, truth["active_fire"][day], where=whole[day] & scored)
    return out
