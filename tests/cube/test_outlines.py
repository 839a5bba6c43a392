import numpy as np
import pytest
import shapely
from scipy import ndimage

from wfxr.cube.space.outlines import outlines


@pytest.mark.parametrize("seed", range(30))
def test_outlines_are_valid_and_hold_exactly_their_pixels(seed):
    rng = np.random.default_rng(seed)
    maps = rng.random((3, *rng.integers(1, 16, 2))) < rng.uniform(0.2, 0.9)
    group, row, col = (np.tile(at, 2) for at in np.nonzero(maps))  # a pixel may come twice
    polygons, owner = outlines(row - 7, col + 100_000, group)

    assert shapely.is_valid(polygons).all()
    for number, own in enumerate(maps):
        y, x = np.nonzero(own)
        squares = shapely.box(x + 100_000, y - 7, x + 100_001, y - 6)
        assert (owner == number).sum() == ndimage.label(own)[1]
        assert shapely.union_all(polygons[owner == number]).equals(shapely.union_all(squares))


def test_a_rectangle_has_four_corners():
    row, col = np.mgrid[2:5, 3:9].reshape(2, -1)
    (polygon,), _ = outlines(row, col, 0 * row)
    assert polygon.normalize().equals_exact(shapely.box(3, 2, 9, 5).normalize(), 0)
