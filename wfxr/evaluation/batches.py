"""A batch of windows, its masks, and each window's share of each score."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from wfxr.cube.hiding import masks
from wfxr.cube.windows.crops import HISTORY
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError
from wfxr.evaluation import metrics
from wfxr.evaluation.scores import Ratio
from wfxr.models.contract import WINDOW_PIXELS, Output, Predictor, Request, days_ahead
from wfxr.models.pipeline import passes
from wfxr.models.stage import Stage

NEW_AFTER_DAYS = 10  # without a detection, which make ground new


class Batch:
    """Windows of `days` of history and then their target days. `keys` seed their masks."""

    def __init__(self, windows: list[Window], days: int, keys: tuple[int, int]) -> None:
        self.windows, self.days, self.keys = windows, days, keys
        fire = np.stack([window["active_fire"] for window in self.windows])
        self.burning = fire == 1
        whole = [np.broadcast_to(w["trusted_until"] == 24, w.shape) for w in self.windows]
        self.known = np.isfinite(fire) & whole
        self.past = [window.history(self.days) for window in self.windows]
        self.shape = len(self.windows), self.days, WINDOW_PIXELS, WINDOW_PIXELS
        self.clean: dict[str, np.ndarray] = {}  # each forecaster's output with nothing hidden

    @cached_property
    def block_order(self) -> np.ndarray:
        rng = np.random.default_rng([*self.keys, 1])
        return self._by_frame(lambda _: masks.block_order((WINDOW_PIXELS, WINDOW_PIXELS), 1, rng))

    def mask(self, kind: str, eta: float) -> np.ndarray:
        """(window, day, y, x): true where hidden."""
        if kind == "pixel":
            return np.random.default_rng([*self.keys, 0]).random(self.shape, "float32") < eta
        if kind == "block":
            return self.block_order < eta
        if kind == "cloud":
            return self._by_frame(
                lambda n: masks.mask("cloud", eta, (*self.keys, n), (WINDOW_PIXELS, WINDOW_PIXELS))
            )
        if kind == "last_day":
            hidden = np.zeros(self.shape, bool)
            hidden[:, -1] = eta > 0
            return hidden
        raise InputError(f"The kind of mask is pixel, block, cloud or last_day, not {kind!r}.")

    def _by_frame(self, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        return np.reshape([draw(n) for n in range(len(self.windows) * self.days)], self.shape)


class Remembered:
    """A `Predictor` for one batch under one mask, which several pipelines can share."""

    def __init__(self, stage: Predictor) -> None:
        self.stage, self.reads, self.gives = stage, stage.reads, stage.gives
        self.receptive_field = stage.receptive_field
        self.answers: dict[float, np.ndarray] = {}  # by issue time

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        if (issued := windows[0].issued) not in self.answers:
            everything = Request(self.gives, seed=request.seed)
            self.answers[issued] = self.stage.predict(windows, everything)
        return self.answers[issued][:, [self.gives.index(output) for output in request.outputs]]


def _raw_half(stage: Stage, outputs: Sequence[Output]) -> np.ndarray:
    """For each output, the probability at which the uncalibrated network says 0.5."""
    return stage.calibrate(torch.zeros(len(outputs), 1, 1), outputs).numpy()


def fill_ratios(
    stage: Stage, probability: np.ndarray, truth: np.ndarray, hidden: np.ndarray
) -> dict[str, Ratio]:
    """The scores of a reconstruction, (window, day, y, x), over its hidden pixels."""
    newest_first = [output for _, outputs in passes(stage, HISTORY) for output in outputs[::-1]]
    guess = probability >= stage.threshold
    raw_guess = probability > _raw_half(stage, newest_first[::-1])
    wrong, negatives = metrics.false_positives(guess, truth, hidden)

    def mean_dice(guess: np.ndarray, frames: Any) -> Ratio:
        return (metrics.dice(guess, truth, hidden) * frames).sum(1), frames.sum(1)

    return {
        "dice": mean_dice(guess, (truth & hidden).any(metrics.MAP)),
        "dice_paper": mean_dice(raw_guess, hidden.any(metrics.MAP)),
        "fill_fpr": (wrong.sum(1), negatives.sum(1)),
    }


def forecast_ratios(stage: Stage, probability: np.ndarray, batch: Batch) -> dict[str, Ratio]:
    def mean_ap(lead: int, where: np.ndarray | bool = True) -> Ratio:
        day = batch.days + lead
        # A model that forecasts one day is held to that forecast on later days too.
        forecast = probability[:, min(lead, probability.shape[1] - 1)]
        windows = zip(forecast, batch.burning[:, day], batch.known[:, day] & where, strict=True)
        each = np.array([metrics.average_precision(p[w], t[w]) for p, t, w in windows])
        return np.nan_to_num(each), np.isfinite(each)

    known = batch.known[:, batch.days]
    truth, tomorrow = batch.burning[:, batch.days] & known, probability[:, 0] * known
    burned, pixels = truth.sum(metrics.MAP), known.sum(metrics.MAP)
    return {
        "ap": mean_ap(0),
        "ap_new": mean_ap(0, ~batch.burning[:, batch.days - NEW_AFTER_DAYS : batch.days].any(1)),
        "ap_day2": mean_ap(1),
        "ap_day3": mean_ap(2),
        "fpr": metrics.false_positives(tomorrow > _raw_half(stage, days_ahead(1))[0], truth, known),
        "expected_over_burned": (tomorrow.sum(metrics.MAP), burned),
        "brier_skill": (((tomorrow - truth) ** 2).sum(metrics.MAP), pixels),
        "base_rate": (burned, pixels),
    }
