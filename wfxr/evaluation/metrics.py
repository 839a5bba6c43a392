"""Scores of binary maps and of probabilities. Maps are (..., y, x)."""

import numpy as np
from scipy.special import logit

MAP = (-2, -1)
RELIABILITY_EDGES = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0])


def dice(guess: np.ndarray, truth: np.ndarray, where: np.ndarray) -> np.ndarray:
    """2 |G and T| / (|G| + |T|) over the pixels `where`; as in the paper, 1 if both are empty."""
    guess, truth = guess & where, truth & where
    both, total = (guess & truth).sum(MAP), guess.sum(MAP) + truth.sum(MAP)
    return np.where(total > 0, 2 * both / np.maximum(total, 1), 1.0)


def false_positives(
    guess: np.ndarray, truth: np.ndarray, where: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """FP, and FP + TN, over the pixels `where`. The false positive rate is their ratio."""
    negative = where & ~truth
    return (guess & negative).sum(MAP), negative.sum(MAP)


def average_precision(score: np.ndarray, truth: np.ndarray) -> float:
    """The mean, over burning pixels, of the precision at each one's score; NaN if none burns.

    This equals scikit-learn's, without its cost on every small window.
    """
    burning = np.sort(score[truth])
    if not len(burning):
        return np.nan
    contenders = np.sort(score[score >= burning[0]])
    hits, guesses = (len(pool) - np.searchsorted(pool, burning) for pool in (burning, contenders))
    return float(np.mean(hits / guesses))


class ScoreHistogram:
    """Counts of pixels by probability, in bins so fine that pooled scores need no pixels kept."""

    BINS, SPAN = 8192, 16.0  # over logits from -SPAN to SPAN

    def __init__(self) -> None:
        self.pixels, self.burned = np.zeros((2, self.BINS))
        self.reliability = np.zeros((3, len(RELIABILITY_EDGES) - 1))  # pixels, expected, burned

    @classmethod
    def bins_of(cls, probability: np.ndarray) -> np.ndarray:
        logits = logit(np.maximum(probability, 1e-9))  # that of 0 takes a slow path
        place = (np.clip(logits, -cls.SPAN, cls.SPAN) + cls.SPAN) / (2 * cls.SPAN)
        return (place * (cls.BINS - 1)).astype(int)

    def add(self, probability: np.ndarray, truth: np.ndarray) -> None:
        bins = self.bins_of(probability)
        self.pixels += np.bincount(bins, minlength=self.BINS)
        self.burned += np.bincount(bins[truth], minlength=self.BINS)
        coarse = np.searchsorted(RELIABILITY_EDGES[1:-1], probability, side="right")
        for row, weights in zip(self.reliability, (None, probability, truth), strict=True):
            row += np.bincount(coarse, weights, len(row))

    def extend(self, other: "ScoreHistogram") -> None:
        self.pixels += other.pixels
        self.burned += other.burned
        self.reliability += other.reliability

    def average_precision(self) -> float:
        return self.precision(self.pixels, self.burned)

    @staticmethod
    def precision(pixels: np.ndarray, burned: np.ndarray) -> float:
        """The average precision, from counts by bin."""
        hits, guesses = np.cumsum(burned[::-1]), np.cumsum(pixels[::-1])
        precisions = hits / np.maximum(guesses, 1)
        return float(burned[::-1] @ precisions / hits[-1]) if hits[-1] else np.nan
