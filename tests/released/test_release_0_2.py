import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import wfxr

HERE = Path(__file__).parent
RELEASE = runpy.run_path(str(HERE / "cases.py"))


@pytest.mark.parametrize("name", RELEASE["CASES"])
def test_released_weights_give_their_old_values(name):
    expected = np.load(HERE / "values.npz")[name]
    np.testing.assert_allclose(RELEASE["CASES"][name](), expected, atol=1e-5)


@pytest.fixture
def stored(unpacked):
    return unpacked("0.2.0")


def test_a_stored_cube_gives_the_stored_forecast(stored):
    cube = xr.open_zarr(stored / "cube.zarr").sel(time=slice("2021-08-08"))
    result, old = cube.fire.forecast(RELEASE["WEIGHTS"], days=2), stored / "forecast"
    for name, layer in wfxr.open_forecast(old).items():
        np.testing.assert_allclose(result[name], layer, atol=1e-5)
    from_cog = wfxr.open_forecast(old / "forecast_2021-08-10.tif").fire_probability
    np.testing.assert_allclose(from_cog[0], result.fire_probability[1], atol=1e-5)


def test_a_stored_archive_takes_a_new_day(stored, run):
    before = wfxr.open_forecast(archive := stored / "archive.zarr").fire_probability.load()
    options = "--days", 2, "--out", stored / "forecast", "--archive", archive, "--overwrite"
    assert run("forecast", stored / "cube.zarr", *options)[0] == 0
    after = wfxr.open_forecast(archive).fire_probability
    assert after.forecast_reference_time.dt.day.values.tolist() == [6, 7, 8, 9]
    assert not after.hindcast.any() and after.issue_time.dt.day.values.tolist() == [7, 8, 9, 10]
    np.testing.assert_array_equal(after[:3], before)


def test_a_stored_training_store_opens_whole_and_trains_the_stored_model(stored):
    fires = wfxr.open_fires(stored / "training.zarr")
    for seed, fire in enumerate(fires):
        for name, layer in fire.cube().items():
            np.testing.assert_array_equal(layer, wfxr.simulate(seed, days=8, size=64)[name])
    start = stored / "model.safetensors"
    model = wfxr.train(fires, "joint", start_from=start, max_steps=1, progress=False)
    assert len(fires) == 3 and fires[0].cube().fire.forecast(model).fire_probability.any()


@pytest.mark.parametrize("name", ["model", "imputer", "painter"])
def test_stored_model_files_open(stored, name):
    assert "parameters" in repr(wfxr.load_model(stored / f"{name}.safetensors"))
