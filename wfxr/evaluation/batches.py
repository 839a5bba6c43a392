"""A batch of windows, its masks, and each window's share of each score."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch

from wfxr.cube.hiding import masks
from wfxr.cube.windows.crops import HISTORY
from wfxr.cube.windows.window import Window
from wfxr.evaluation import metrics
from wfxr.evaluation.scores import Ratio
from wfxr.inference.tiles import Tiled
from wfxr.models.baselines import BASELINES
from wfxr.models.contract import WINDOW_PIXELS, Output, Predictor, Request, days_ahead
from wfxr.models.pipeline import passes
from wfxr.models.stage import Stage

MASK_KINDS = ("pixel", "block", "block_on_fire", "cloud", "last_day")
LEADS = 3  # days ahead that are scored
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
        self.shape = len(self.windows), self.days, fire.shape[-2], fire.shape[-1]
        self.clean: dict[str, np.ndarray] = {}  # each forecaster's output with nothing hidden

    @cached_property
    def block_order(self) -> np.ndarray:
        rng = np.random.default_rng([*self.keys, 1])
        return self._by_frame(lambda _: masks.block_order(self.shape[2:], 1, rng))

    @cached_property
    def block_order_on_fire(self) -> np.ndarray:
        rng = np.random.default_rng([*self.keys, 2])
        frames = np.concatenate(self.burning[:, : self.days])
        return self._by_frame(lambda n: masks.block_order(self.shape[2:], 1, rng, frames[n]))

    def mask(self, kind: str, eta: float) -> np.ndarray:
        """(window, day, y, x): true where hidden. `kind` is one of `MASK_KINDS`."""
        if kind == "pixel":
            return np.random.default_rng([*self.keys, 0]).random(self.shape, "float32") < eta
        if kind == "block":
            return self.block_order < eta
        if kind == "block_on_fire":
            return self.block_order_on_fire < eta
        if kind == "cloud":
            return self._by_frame(
                lambda n: masks.mask("cloud", eta, (*self.keys, n), self.shape[2:])
            )
        hidden = np.zeros(self.shape, bool)
        hidden[:, -1] = eta > 0
        return hidden

    def _by_frame(self, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        return np.reshape([draw(n) for n in range(len(self.windows) * self.days)], self.shape)


class Remembered:
    """A `Predictor` for one batch under one mask, which several pipelines can share."""

    def __init__(self, stage: Stage, size: int) -> None:
        self.stage, self.reads, self.gives = stage, stage.reads, stage.gives
        self.receptive_field, self.is_binary = stage.receptive_field, False
        # A window of another size than the network's own is run as `forecast` would run it.
        self.runner: Predictor = stage if size == WINDOW_PIXELS else Tiled(stage)
        self.answers: dict[float, np.ndarray] = {}  # by issue time

    def binary(self) -> "Remembered":
        """The same answers as 0 and 1, cut as in the paper at a raw output of 0.5."""
        twin = copy(self)
        twin.is_binary = True
        return twin

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        if (issued := windows[0].issued) not in self.answers:
            everything = Request(self.gives, seed=request.seed)
            self.answers[issued] = self.runner.predict(windows, everything)
        maps = self.answers[issued][:, self.stage.places(request.outputs)]
        return maps > _raw_half(self.stage, request.outputs) if self.is_binary else maps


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
    """The scores of a forecast, (window, day, y, x), on the days that it answers for."""
    if stage.architecture in BASELINES:  # which say the same of every day
        probability = probability.repeat(LEADS, axis=1)
    days = probability, batch.burning[:, batch.days :], batch.known[:, batch.days :]
    (tomorrow, truth, known), *later = zip(*(maps.swapaxes(0, 1) for maps in days), strict=False)
    is_new = ~batch.burning[:, batch.days - NEW_AFTER_DAYS : batch.days].any(1)
    guess, truth = tomorrow * known, truth & known
    burned, pixels = truth.sum(metrics.MAP), known.sum(metrics.MAP)
    return {
        "ap": _mean_ap(guess, truth, known),
        "ap_new": _mean_ap(guess, truth, known & is_new),
        **{f"ap_day{day}": _mean_ap(*maps) for day, maps in enumerate(later, 2)},
        "fpr": metrics.false_positives(guess > _raw_half(stage, days_ahead(1))[0], truth, known),
        "expected_over_burned": (guess.sum(metrics.MAP), burned),
        "brier_skill": (((guess - truth) ** 2).sum(metrics.MAP), pixels),
        "base_rate": (burned, pixels),
    }


def _mean_ap(guess: np.ndarray, truth: np.ndarray, where: np.ndarray) -> Ratio:
    windows = zip(guess, truth, where, strict=True)
    each = np.array([metrics.average_precision(p[w], t[w]) for p, t, w in windows])
    return np.nan_to_num(each), np.isfinite(each)
