import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from wfxr.cube.space.grid import on_grid_of


@given(row=st.integers(0, 39), col=st.integers(0, 24), size=st.integers(1, 50), flip=st.booleans())
def test_a_crop_keeps_the_fire_at_its_place_on_the_ground(make_cube, row, col, size, flip):
    fire = np.zeros((2, 40, 25))
    fire[1, row, col] = 1
    cube = make_cube(fire)
    crop = (cube.sortby("y") if flip else cube).fire.crop_centroid(size)
    assert crop.active_fire.shape == (2, size, size)
    assert crop.active_fire[1].notnull().sum() == min(size, 40) * min(size, 25)
    ((r, c),) = np.argwhere(crop.active_fire.values[1] == 1)
    assert crop.rio.transform() * (c + 0.5, r + 0.5) == (cube.x[col], cube.y[row])


def test_the_crop_follows_the_last_fire_that_was_seen(make_cube):
    fire = np.zeros((3, 100, 100))
    fire[0, 20, 30] = fire[1, 60, [68, 72]] = fire[2, 90, 90] = 1
    cube = make_cube(fire)
    hidden = cube.fire.hide((cube.active_fire == 1) & (cube.time == cube.time[2]))
    for seen in (hidden, hidden.fire.reconstruct("random")):
        crop = seen.fire.crop_centroid(11)
        assert (crop.y[5], crop.x[5]) == (cube.y[60], cube.x[70])


def test_with_no_fire_the_crop_is_central(make_cube):
    cube = make_cube(np.zeros((1, 100, 60)))
    crop = cube.fire.crop_centroid(20)
    assert (crop.y[0], crop.x[0]) == (cube.y[40], cube.x[20])


def test_the_crop_reads_the_fire_band_alone(simulated):
    cube = simulated.chunk()
    cube["ndvi"] = cube.ndvi.copy(
        data=cube.ndvi.data.map_blocks(lambda _: pytest.fail("read"), meta=cube.ndvi.data)
    )
    assert cube.fire.crop_centroid(16).ndvi.chunks


def test_the_four_scenarios(make_cube):
    cube = make_cube(np.reshape([0, 0, 1, 1, 0, np.nan, 0], (-1, 1, 1)))
    assert cube.fire.scenarios(history=2).values.tolist() == [
        "no_fire", "new_fire", "fire_continues", "fire_extinguished", "unseen", "no_fire",
    ]  # fmt: skip


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_cube_on_another_extent_is_as_xarray_reindexes_it(make_cube, is_lazy):
    rng = np.random.default_rng(0)
    whole = make_cube(rng.random((2, 40, 40)).round())
    for edges in np.sort(rng.permuted(np.tile(np.arange(0, 41, 2), (15, 4, 1)), axis=2)[..., :2]):
        target, cube = (whole.isel(y=slice(*y), x=slice(*x)) for y, x in (edges[:2], edges[2:]))
        found = on_grid_of(target, cube.chunk(y=7) if is_lazy else cube)
        xr.testing.assert_identical(found.compute(), cube.reindex(y=target.y, x=target.x))
