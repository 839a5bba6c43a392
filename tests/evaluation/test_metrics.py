import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from wfxr.evaluation import metrics


@given(seed=st.integers(0, 999), digits=st.integers(1, 6))
def test_scores_agree_with_scikit_learn_even_with_ties(seed, digits):
    rng = np.random.default_rng(seed)
    probability = (rng.random((40, 50)) ** 4).round(digits)
    truth, where = rng.random(probability.shape) < probability, rng.random(probability.shape) < 0.5
    expected = reference.average_precision_score(truth.ravel(), probability.ravel())
    assert metrics.average_precision(probability, truth) == pytest.approx(expected)
    pool = metrics.ScoreHistogram()
    for row in range(40):
        pool.add(probability[row], truth[row])
    assert pool.average_precision() == pytest.approx(expected, abs=1e-3)
    guess = probability > 0.3
    assert metrics.dice(guess, truth, where) == pytest.approx(
        reference.f1_score(truth[where], guess[where])
    )
    (right, wrong), _ = reference.confusion_matrix(truth[where], guess[where])
    assert metrics.false_positives(guess, truth, where) == (wrong, right + wrong)


def test_cases_worked_by_hand():
    truth = np.array([[1, 0, 1, 0]], bool)
    assert metrics.average_precision(np.array([[0.9, 0.8, 0.7, 0.1]]), truth) == pytest.approx(
        (1 + 2 / 3) / 2
    )
    assert (
        metrics.dice(np.array([[1, 1, 1, 1]], bool), truth, np.array([[1, 1, 0, 1]], bool)) == 0.5
    )
    assert metrics.dice(truth, truth, ~truth) == 1  # nothing hidden and nothing guessed
