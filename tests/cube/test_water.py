import numpy as np
import pytest
import shapely

from wfxr.cube.environment import water


@pytest.mark.parametrize("seed", range(5))
def test_a_tile_is_wet_where_shapely_finds_its_pixels_in_a_lake(seed):
    rng = np.random.default_rng(seed)
    lakes = shapely.MultiPoint(rng.uniform(-20, 276, (30, 2))).buffer(25, quad_segs=3)
    points, ring = shapely.get_coordinates(shapely.get_parts(lakes.boundary), return_index=True)
    centres = np.indices((256, 256)) + 0.5
    wet = shapely.contains_xy(lakes, *centres)

    steps = water._steps(points[:-1].T, points[1:].T, np.diff(ring) == 0)
    tile = water._filled(*steps, wet[0, 0])
    shore = tile == water.SHORE
    np.testing.assert_array_equal((tile == water.OPEN_WATER)[~shore], wet[~shore])
    assert shore.any()
    assert shapely.dwithin(lakes.boundary, shapely.points(*centres[:, shore]), 0.5**0.5).all()
