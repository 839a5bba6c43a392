"""The primitives of tracking, against slow and obvious versions."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from wfxr.fires import tracking

pytestmark = pytest.mark.parametrize("seed", range(5))


def test_distinct_points_are_those_that_numpy_finds(seed):
    points = np.random.default_rng(seed).integers(-3, 3, (100 * seed, 3)).astype(float)
    number, found = tracking.distinct(points)
    np.testing.assert_array_equal(found, np.unique(points, axis=0))
    np.testing.assert_array_equal(found[number], points)


def test_groups_take_pairs_in_any_order_and_more_than_once(seed):
    a, b = np.tile(np.random.default_rng(seed).integers(0, 60, (2, 10 * seed)), 2)
    links = np.zeros((60, 60))
    links[a, b] = 1
    expected = connected_components(links, directed=False)[1]
    np.testing.assert_array_equal(tracking.groups_of(a, b, 60), expected)


def test_rows_are_one_fire_if_a_chain_of_near_ones_is_warm_at_the_same_time(seed):
    rng = np.random.default_rng(seed)
    lon, lat = rng.uniform([[179.9], [40]], [[180.1], [40.1]], (2, 60))[:, rng.integers(0, 60, 300)]
    start = rng.integers(0, 40, 300)
    end = start + rng.integers(0, 5, 300)
    cells = np.floor(tracking.positions(lon, lat) / 0.5) * 0.5
    links = (cdist(cells, cells) <= 2) & (start[:, None] <= end) & (start <= end[:, None])
    expected = pd.factorize(connected_components(links)[1])[0]
    np.testing.assert_array_equal(tracking.join_fires(lon, lat, start, end), expected)
