"""Each window's share of each score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from wfxr.cube.windows.crops import HISTORY
from wfxr.evaluation import metrics
from wfxr.evaluation.batches import Batch
from wfxr.evaluation.scores import Ratio
from wfxr.models.contract import Output, days_ahead
from wfxr.models.pipeline import passes
from wfxr.models.stage import Stage

PAST = 10  # days without a detection that make ground new


def _raw_half(stage: Stage, outputs: Sequence[Output]) -> np.ndarray:
    """For each output, the probability at which the uncalibrated network says 0.5."""
    return stage.calibrate(torch.zeros(len(outputs), 1, 1), outputs).numpy()


def fill_ratios(
    stage: Stage, probability: np.ndarray, truth: np.ndarray, hidden: np.ndarray
) -> dict[str, Ratio]:
    guess, with_fire = probability >= stage.threshold, (truth & hidden).any(metrics.MAP)
    half = _raw_half(
        stage, [out for _, outputs in passes(stage, HISTORY) for out in outputs[::-1]]
    )[::-1]
    scored = hidden.any(metrics.MAP)
    wrong, negatives = metrics.false_positives(guess, truth, hidden)
    return {
        "dice": ((metrics.dice(guess, truth, hidden) * with_fire).sum(1), with_fire.sum(1)),
        "dice_paper": (
            (metrics.dice(probability > half, truth, hidden) * scored).sum(1),
            scored.sum(1),
        ),
        "fill_fpr": (wrong.sum(1), negatives.sum(1)),
    }


def forecast_ratios(stage: Stage, probability: np.ndarray, batch: Batch) -> dict[str, Ratio]:
    def mean_ap(lead: int, where: np.ndarray | bool = True) -> Ratio:
        day = batch.days + lead
        # A model that forecasts one day is held to that forecast on later days too.
        parts = (
            probability[:, min(lead, probability.shape[1] - 1)],
            batch.burning[:, day],
            batch.known[:, day] & where,
        )
        each = np.array(
            [metrics.average_precision(p[w], t[w]) for p, t, w in zip(*parts, strict=True)]
        )
        return np.nan_to_num(each), np.isfinite(each)

    known = batch.known[:, batch.days]
    truth, tomorrow = batch.burning[:, batch.days] & known, probability[:, 0] * known
    burned, pixels = truth.sum(metrics.MAP), known.sum(metrics.MAP)
    return {
        "ap": mean_ap(0),
        "ap_new": mean_ap(0, ~batch.burning[:, batch.days - PAST : batch.days].any(axis=1)),
        "ap_day2": mean_ap(1),
        "ap_day3": mean_ap(2),
        "fpr": metrics.false_positives(tomorrow > _raw_half(stage, days_ahead(1))[0], truth, known),
        "expected_over_burned": (tomorrow.sum(metrics.MAP), burned),
        "brier": (((tomorrow - truth) ** 2).sum(metrics.MAP), pixels),
        "base_rate": (burned, pixels),
    }
