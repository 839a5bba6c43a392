import numpy as np
import pytest
import rioxarray
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from wfxr import WfxrError
from wfxr.cube.hiding import masks

KINDS = ["pixel", "block", "cloud"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("eta", [0, 0.3, 0.8, 1])
def test_a_share_eta_of_all_pixels_is_hidden_each_day(make_cube, kind, eta):
    hidden = (
        make_cube(np.zeros((3, 150, 280))).fire.corrupt(eta, kind=kind, seed=0).active_fire.isnull()
    )
    np.testing.assert_allclose(hidden.mean(("y", "x")), eta, atol=0.02)
    assert eta in (0, 1) or not hidden[0].equals(hidden[1])


@given(
    kind=st.sampled_from(KINDS),
    rows=st.integers(70, 300),
    cols=st.integers(20, 50),
    seed=st.integers(0, 9),
)
def test_the_mask_does_not_depend_on_chunking(make_cube, kind, rows, cols, seed):
    cube = make_cube(np.zeros((2, 300, 50)))
    chunked = cube.chunk(time=1, y=rows, x=cols).fire.corrupt(0.4, kind=kind, seed=seed)
    xr.testing.assert_identical(chunked.compute(), cube.fire.corrupt(0.4, kind=kind, seed=seed))


def test_the_mask_gives_nothing_away_about_the_fire(make_cube):
    quiet, ablaze = (
        make_cube(np.full((2, 64, 64), v)).fire.corrupt(0.5, kind="block", seed=1) for v in (0, 1)
    )
    assert quiet.active_fire.isnull().equals(ablaze.active_fire.isnull())


def test_one_block_has_sides_from_4_to_16_and_small_ones_are_commoner():
    blocks = [masks.block_order((200, 200), 1e-9, np.random.default_rng(n)) < 1 for n in range(150)]
    sides = np.array(
        [
            b.any(axis).sum()
            for b in blocks
            for axis in (0, 1)
            if not b[[0, -1]].any() and not b[:, [0, -1]].any()
        ]
    )
    assert sides.min() == 4 and 12 < sides.max() <= 16
    assert np.mean(sides == 4) == pytest.approx(16**-1 / np.sum(np.arange(4, 17) ** -2.0), abs=0.07)


def test_blocks_on_fire_hide_that_share_of_the_fire_and_little_else(simulated):
    hidden = simulated.fire.corrupt(0.5, kind="block", seed=0, on_fire=True).active_fire.isnull()
    assert hidden.where(simulated.active_fire == 1).mean(("y", "x")).min() >= 0.5
    assert hidden.mean() < 0.15


def test_cloud_changes_with_distance_as_real_cloud_does(data):
    def disagreement(cloud, lags):
        share = np.nanmean(cloud)
        return [np.nanmean(abs(cloud[n:] - cloud[:-n])) / (2 * share * (1 - share)) for n in lags]

    files = sorted((data / "occlusion").glob("*.tif"))
    classes = [rioxarray.open_rasterio(file).values[0] for file in files]
    real = [disagreement(np.where(np.isin(c, (4, 5)), c == 4, np.nan), (2, 8, 32)) for c in classes]
    made = [
        masks.mask("cloud", 0.2, (n,), (3000, 3000), cols=range(1000)).astype("f4")
        for n in range(6)
    ]
    ours = [disagreement(cloud, (5, 20, 79)) for cloud in made]  # the same distances at 375 m
    np.testing.assert_allclose(np.mean(ours, axis=0), np.mean(real, axis=0), rtol=0.35)


def test_hide_takes_the_fire_and_its_time_and_leaves_the_covariates(simulated):
    hidden = simulated.fire.hide(simulated.active_fire == 1)
    assert hidden.detection_time.isnull().all() and not (hidden.active_fire == 1).any()
    xr.testing.assert_identical(hidden.ndvi, simulated.ndvi)
    assert (simulated.active_fire == 1).any() and hidden.rio.crs == simulated.rio.crs


def test_a_plain_mask_is_read_in_the_cubes_own_layout(make_cube):
    cube = make_cube(np.zeros((1, 3, 4))).sortby("y").transpose("x", "time", "y")
    mask = np.zeros((4, 3), bool)
    mask[1, 0] = True
    unseen = cube.fire.hide(mask).active_fire.isnull()
    assert unseen.sum() == 1 and unseen.sel(x=cube.x[1], y=cube.y[0]).all()


def test_a_mask_of_one_day_hides_that_day_alone(simulated):
    unseen = simulated.fire.hide(simulated.ndvi[2] > -1).active_fire.isnull().all(("y", "x"))
    assert unseen.values.nonzero()[0].tolist() == [2]


def test_a_mask_on_another_grid_is_refused(simulated):
    with pytest.raises(WfxrError, match="differs from the cube's"):
        simulated.fire.hide((simulated.ndvi > 0).assign_coords(x=simulated.x + 100))


@pytest.mark.parametrize(
    ("options", "cause"), [({"eta": 30}, "0 to 1"), ({"eta": 0.1, "kind": "fog"}, "fog")]
)
def test_bad_options_are_named(simulated, options, cause):
    with pytest.raises(WfxrError, match=cause):
        simulated.fire.corrupt(**options)
