from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr

WEIGHTS, BOX = Path(__file__).parent / "default-0.3.0.safetensors", (-120.5, 43.8, -119.4, 44.7)
OF_GRID = "extent", "detections_grid"


@pytest.fixture
def stored(unpacked):
    return unpacked("0.3.0")


def test_its_weights_give_the_stored_forecast(stored):
    cube = wfxr.open_firms(stored / "fires.csv", BOX, date="2021-08-08")
    result = cube.fire.forecast(WEIGHTS)
    for name, layer in wfxr.open_forecast(stored / "forecast").items():
        np.testing.assert_allclose(result[name], layer, atol=1e-5)


def test_its_weights_give_the_stored_outlook_off_burned_ground_with_a_note(stored, all_land):
    old = wfxr.open_forecast(stored / "outlook")
    result = xr.open_zarr(stored / "cube.zarr").fire.outlook(WEIGHTS)
    unburned = result.burn_probability.values < 1
    assert old.of_detections and not unburned.all() and "areas are too small" in result.notes
    np.testing.assert_allclose(
        result.burn_probability.values[unburned], old.burn_probability.values[unburned], atol=1e-5
    )


@pytest.mark.parametrize("name", ["outlook", "outlook/outlook.tif", "outlooks.zarr"])
def test_its_outlooks_are_verified(stored, name):
    scores = wfxr.open_forecast(stored / name).fire.verify(stored / "fires.csv")
    assert (scores[["expected_km2", "detected_km2"]] > 0).all(axis=None)


def test_its_archives_take_new_entries_and_keep_the_old_as_they_were(stored, run):
    before = wfxr.open_forecast(archive := stored / "outlooks.zarr").load()
    options = "--as-of", "2021-08-08T13:00Z", "--out", stored / "outlook", "--overwrite"
    assert run("outlook", stored / "fires.csv", *options, "--archive", archive)[0] == 0
    after = wfxr.open_forecast(archive)
    old = after.sel(issue_time=before.issue_time, y=before.y, x=before.x)
    xr.testing.assert_equal(*(ds.drop_vars(OF_GRID, errors="ignore") for ds in (old, before)))
    assert after.of_detections.values.tolist() == [1, 1, 0] and after.fire_id[2].any()
    assert "of the old kind" in str(after.fire.verify(stored / "fires.csv").attrs)

    options = "--bbox", *BOX, "--out", stored / "forecast", "--archive", stored / "archive.zarr"
    assert run("forecast", stored / "fires.csv", *options, "--overwrite")[0] == 0
    assert wfxr.open_forecast(stored / "archive.zarr").hindcast.values.tolist() == [1, 1, 0, 0]


def test_its_archive_of_outlooks_gains_fire_ids_in_place(stored):
    before = wfxr.open_forecast(archive := stored / "outlooks.zarr").load()
    entry = before.isel(issue_time=[1]).assign_coords(issue_time=[pd.Timestamp("2021-08-08")])
    entry["fire_id"].values[...] = 7
    entry.fire.to_archive(archive)
    root = xr.open_zarr(archive)
    assert root.wfxr_format_version == 4 and root.fire_id.max(["y", "x"]).values.tolist() == [
        0,
        0,
        7,
    ]
    np.testing.assert_array_equal(root.burn_probability[:2], before.burn_probability)


def test_its_training_store_statistics_and_model_open(stored):
    fires = wfxr.open_fires(stored / "training.zarr")
    windows = wfxr.WindowDataset(fires, size=32, statistics=stored / "statistics.json")
    model = wfxr.load_model(stored / "model.safetensors")
    assert len(fires) == 3 and len(windows)
    assert fires[0].cube().fire.outlook(model).burn_probability.any()
