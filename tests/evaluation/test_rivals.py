import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage
from sklearn.metrics import average_precision_score

import wfxr

DAY = 4  # of the issue, at whose midnight the outlooks start


def burned_by(cube, days):
    closed = ndimage.binary_closing(
        np.pad(cube.active_fire[:days].max("time") == 1, 2), np.ones((3, 3))
    )
    gaps = ndimage.label(~closed)[0]
    return (closed | (np.bincount(gaps.ravel())[gaps] <= 30))[2:-2, 2:-2]


def raster(cube, maps):
    horizons = pd.to_timedelta([24, 48], "h")
    coords = {"horizon": horizons, "y": cube.y, "x": cube.x, "issue_time": cube.time[DAY].values}
    layers = {"burn_probability": (("horizon", "y", "x"), np.array(maps, "float32"))}
    return xr.Dataset(layers, coords).rio.write_crs(cube.rio.crs)


def perfect(cube):
    return raster(cube, [burned_by(cube, DAY + days) for days in (1, 2)])


def ring(cube):
    return raster(cube, [0.3 * ndimage.binary_dilation(burned_by(cube, DAY), iterations=2)] * 2)


@pytest.fixture(scope="module")
def fires():
    """The last one ends before the second horizon."""
    return [
        wfxr.simulate(seed, days=days, size=48, start=f"202{seed}-08-01")[["active_fire"]]
        for seed, days in enumerate([6, 6, 5])
    ]


@pytest.fixture(scope="module")
def scores(fires):
    fine = [perfect(cube).rio.reproject(cube.rio.crs, resolution=125).sortby("y") for cube in fires]
    rivals = {"default": "default", "perfect": fine, "ring": list(map(ring, fires))}
    return wfxr.evaluate_outlooks(fires, rivals, reference="default").sel(subset="all")


def test_a_perfect_raster_on_another_grid_scores_one(scores):
    metrics = ["ap", "expected_over_burned"]
    np.testing.assert_allclose(scores.value.sel(model="perfect", metric=metrics), 1, atol=2e-4)


def test_all_are_scored_on_the_same_windows_with_paired_gains(scores):
    ap = scores.sel(metric="ap")
    assert ap.model.values.tolist() == ["default", "perfect", "ring", "blur", "persistence"]
    assert ap.hours.values.tolist() == [24, 48] and (ap.windows == [3, 2]).all()
    np.testing.assert_allclose(ap.gain, ap.value - ap.value.sel(model="default"))
    assert (ap.gain_low.sel(model="perfect") > 0).all()
    assert not ap.gain_high.sel(model="default").any()


def test_a_windows_score_is_scikit_learns_on_unburned_ground(fires, scores):
    expected = []
    for cube in fires:
        new = ~burned_by(cube, DAY)
        guess = ring(cube).burn_probability[0].values
        expected.append(average_precision_score(burned_by(cube, DAY + 1)[new], guess[new]))
    ap = scores.sel(model="ring", metric="ap", hours=24)
    np.testing.assert_allclose(ap.window_value.dropna("window"), expected, atol=2e-3)
    assert ap["std"] == pytest.approx(np.std(expected), abs=2e-3)


def test_a_fire_that_one_outlook_lacks_is_scored_for_none(fires):
    scores = wfxr.evaluate_outlooks(
        fires, {"all": list(map(ring, fires)), "one": perfect(fires[1])}
    )
    assert scores.window_fire.values.tolist() == ["2021/simulated_1"]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (perfect, {"reference": "blurr"}, "Unknown reference"),
        (perfect, {"as_of": "2020-08-03"}, "nothing to score"),
        (lambda cube: perfect(cube).assign_coords(horizon=[24, 48]), {}, "timedeltas"),
        (lambda cube: 100 * perfect(cube), {}, "between 0 and 1"),
        (lambda _: "two-stage", {}, "whole days only"),
    ],
)
def test_what_cannot_be_scored_is_refused_with_the_cause(fires, given, options, cause):
    with pytest.raises(wfxr.WfxrError, match=cause):
        wfxr.evaluate_outlooks(fires[0], given(fires[0]), **options)


def test_the_command_scores_a_file_of_rasters(run, fires, tmp_path):
    fires[0].fire.to_zarr(tmp_path / "fire.zarr")
    perfect(fires[0]).to_netcdf(tmp_path / "simulator.nc")
    command = "evaluate", tmp_path / "fire.zarr", "--outlook", tmp_path / "simulator.nc", "--out"
    assert run(*command, tmp_path / "out")[0] == 0
    table = pd.read_csv(tmp_path / "out/results.csv").query("metric == 'ap'")
    assert set(table.value[table.model.str.endswith("simulator.nc")]) == {1} and set(
        table.hours
    ) == {24, 48}
    assert "1.000 ± 0.000" in (tmp_path / "out/report.html").read_text()
    assert "are for daily forecasts" in run(*command, tmp_path / "other", "--eta", 0.3)[2]


def test_a_list_of_rivals_and_a_horizon_in_which_nothing_burns(fires):
    early = ring(fires[0]).assign_coords(horizon=pd.to_timedelta([1, 24], "h")).burn_probability
    assert wfxr.evaluate_outlooks(fires[0], early).hours.values.tolist() == [24]
    scores = wfxr.evaluate_outlooks(fires[0], [wfxr.load_model(), early.rename("mine")])
    assert scores.model.values.tolist() == ["default", "mine", "blur", "persistence"]
