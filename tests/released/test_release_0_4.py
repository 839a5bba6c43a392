import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr

WEIGHTS = Path(__file__).parent / "default-0.4.0.safetensors"
BOX, ISSUED = (-120.5, 43.8, -119.4, 44.7), "2021-08-07T13:00Z"
OF_GRID = "extent", "detections_grid"
FIGURES = r"^(area|expected_\d+h|low_\d+h|high_\d+h)_km2$"


@pytest.fixture
def stored(unpacked):
    return unpacked("0.4.0")


def test_its_weights_give_the_stored_forecast(stored):
    result = wfxr.open_firms(stored / "fires.csv", BOX, date="2021-08-08").fire.forecast(WEIGHTS)
    for name, layer in wfxr.open_forecast(stored / "forecast").items():
        np.testing.assert_allclose(result[name], layer, atol=1e-5)


def test_its_weights_give_the_stored_outlook_and_incidents(stored):
    layers = {"geostationary": stored / "goes.csv", "perimeters": stored / "perimeter.geojson"}
    old = wfxr.open_forecast(stored / "outlook")
    options = {"as_of": ISSUED, "archive": stored / "outlooks.zarr"}  # which lends it its CRS
    wfxr.run_outlook(stored / "fires.csv", stored / "again", model=WEIGHTS, **options, **layers)
    new = wfxr.open_forecast(stored / "again")
    np.testing.assert_allclose(new.burn_probability, old.burn_probability, atol=1e-4)
    np.testing.assert_array_equal(new.fire_id, old.fire_id)
    then, now = (pd.read_csv(stored / out / "incidents.csv") for out in ("outlook", "again"))
    for name in ("id", "name", "status"):
        assert now[name].tolist() == then[name].tolist()
    figures = then.filter(regex=FIGURES)
    assert figures.shape[1] > 4
    np.testing.assert_allclose(now[figures.columns], figures, atol=0.011)  # they are rounded


def test_its_cube_keeps_its_wind_scans_and_perimeter(stored):
    cube = xr.open_zarr(stored / "cube.zarr")
    result = cube.fire.outlook(WEIGHTS)
    assert cube.fire.incidents().name.tolist() == ["Juniper"] and result.what_if
    totals = result.burn_probability.sum(["y", "x"])
    np.testing.assert_allclose(totals, [184.652, 195.422, 215.599, 227.255], rtol=1e-4)  # by 0.4.0


@pytest.mark.parametrize("name", ["outlook", "outlook/outlook.tif", "outlooks.zarr"])
def test_its_outlooks_are_verified(stored, name):
    scores = wfxr.open_forecast(stored / name).fire.verify(stored / "fires.csv")
    scenes = scores.reset_index().query("fire == 'scene'")
    assert len(scenes) and (scenes[["expected_km2", "detected_km2"]] > 0).all(axis=None)


def test_its_archives_take_new_entries_and_keep_the_old_as_they_were(stored, run):
    archive = stored / "outlooks.zarr"
    before = wfxr.open_forecast(archive).rio.clip_box(*BOX, crs="EPSG:4326").load()
    options = "--as-of", "2021-08-08T13:00Z", "--out", stored / "outlook", "--overwrite"
    assert run("outlook", stored / "fires.csv", *options, "--archive", archive)[0] == 0
    after = wfxr.open_forecast(archive)
    old = after.sel(issue_time=before.issue_time, y=before.y, x=before.x)
    xr.testing.assert_equal(*(ds.drop_vars(OF_GRID, errors="ignore") for ds in (old, before)))
    assert after.issue_time.dt.day.values.tolist() == [6, 7, 8] and not after.of_detections.any()
    assert after.fire_id[2].sel(y=before.y, x=before.x).any()

    before = wfxr.open_forecast(archive := stored / "archive.zarr").load()
    options = "--bbox", *BOX, "--out", stored / "forecast", "--archive", archive
    assert run("forecast", stored / "fires.csv", *options, "--overwrite")[0] == 0
    after = wfxr.open_forecast(archive)
    assert after.hindcast.values.tolist() == [1, 1, 0, 0]
    xr.testing.assert_equal(after.isel(forecast_reference_time=slice(3)), before)


@pytest.mark.parametrize("step", ["taking away", "putting in place"])
def test_a_publication_that_it_left_half_done_is_finished(stored, run, step):
    out = stored / "forecast"
    products = {path.name: path.read_bytes() for path in out.glob("forecast_*")}
    probability = wfxr.open_forecast(out).fire_probability.load()
    ready, draft = out / ".forecast.ready", out / ".forecast.zarr.0123.partial"
    ready.mkdir()
    shutil.copytree(out / "forecast.zarr", draft)
    for name in (".zgroup", ".zmetadata"):
        (draft / name).rename(draft / f"{name}.held")
    names = sorted(products, key=lambda name: name.endswith(".json"))
    for name in names:
        (out / name).rename(ready / name)
        (out / name).write_text("the run before")
    remove = [*reversed(names), "forecast.zarr"]
    for name in remove[:2] if step == "taking away" else remove:
        (out / name).rename(ready / f"old-{name}")
    plan = {"key": "0123", "amend": [], "remove": remove * (step == "taking away"), "add": names}
    (ready / "plan.json").write_text(json.dumps(plan))

    status, _, error = run("forecast", stored / "fires.csv", "--out", out)
    assert status == 1 and "--overwrite" in error and not list(out.glob(".*"))
    assert {name: (out / name).read_bytes() for name in products} == products
    xr.testing.assert_equal(wfxr.open_forecast(out).fire_probability, probability)


def test_its_training_store_and_model_open(stored):
    fires = wfxr.open_fires(stored / "training.zarr")
    model = wfxr.load_model(stored / "model.safetensors")
    assert len(fires) == 1 and len(wfxr.WindowDataset(fires, size=32))
    assert fires[0].cube().fire.outlook(model).burn_probability.any()
