"""Make a trained network's outputs probabilities, and choose its cut-off, on validation windows."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from torch.utils.data import Subset

from wfxr.models.contract import Question, answering
from wfxr.models.stage import Stage

THRESHOLDS = np.arange(0.05, 0.6, 0.0125).round(4)
BINS = np.linspace(-16, 12, 1401)  # of logits; counts in these stand in for the pixels
BATCH_WINDOWS = 32


def calibrated(stage: Stage, samples: Subset) -> Stage:
    """The stage with a beta calibration (Kull et al., 2017) for each output, and the threshold
    that gives the best mean Dice on frames in which fire was hidden.
    """
    raw, filled = replace(stage, calibration=()), len(answering(Question.FILLED, stage.gives))
    pixels, burned = np.zeros((2, len(stage.gives), len(BINS)))
    frames = []
    for start in range(0, len(samples), BATCH_WINDOWS):
        batch = [samples[number] for number in range(len(samples))[start : start + BATCH_WINDOWS]]
        x, target = (np.stack(part) for part in zip(*batch, strict=True))
        noise = np.random.default_rng(start).random((len(x), 2, *x.shape[-2:]), "float32")
        p = raw.probabilities(x, stage.gives, noise if stage.traits.always_samples else None)
        bins = np.searchsorted(BINS[:-1], torch.from_numpy(p).logit().numpy())
        for output in range(len(pixels)):
            scored = np.isfinite(target[:, output]) & (p[:, output] > 0)
            found, truth = bins[:, output][scored], target[:, output][scored]
            pixels[output] += np.bincount(found, minlength=len(BINS))
            burned[output] += np.bincount(found, truth, minlength=len(BINS))
        for sample, output in np.argwhere((target[:, :filled] == 1).any(axis=(2, 3))):
            hidden = np.isfinite(target[sample, output])
            frames.append((output, bins[sample, output][hidden], target[sample, output][hidden]))
    stage = replace(stage, calibration=tuple(map(_fit, pixels, burned)))
    if not frames:
        return stage
    logits = torch.tensor(BINS).expand(len(pixels), 1, -1)
    probabilities = stage.calibrate(logits, stage.gives)[:, 0].numpy()
    dice = [_dice(probabilities[output, found], truth) for output, found, truth in frames]
    return replace(stage, threshold=float(THRESHOLDS[np.mean(dice, axis=0).argmax()]))


def _fit(pixels: np.ndarray, burned: np.ndarray) -> tuple[float, float, float]:
    """The most likely rising curve, pulled a little towards leaving the output as it is."""
    basis = np.stack([log_expit(BINS), -log_expit(-BINS), np.ones_like(BINS)], axis=1)
    identity = np.array([1.0, 1.0, 0.0])

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = basis @ weights, weights - identity
        likelihood = burned @ log_expit(logits) + (pixels - burned) @ log_expit(-logits)
        return pull @ pull - likelihood, 2 * pull + (pixels * expit(logits) - burned) @ basis

    a, b, c = minimize(cost, identity, jac=True, bounds=[(0.05, 20), (0.05, 20), (None, None)]).x
    return float(a), float(b), float(c)


def _dice(probability: np.ndarray, truth: np.ndarray) -> np.ndarray:
    likely = probability >= THRESHOLDS[0]
    guess = probability[likely] >= THRESHOLDS[:, None]
    return 2 * (guess @ truth[likely]) / (guess.sum(axis=1) + truth.sum())
