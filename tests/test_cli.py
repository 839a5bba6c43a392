import ast
import inspect
import json
import re
import sys
from pathlib import Path

import numpy as np
import pystac.validation
import pytest
import rasterio
import xarray as xr
from rio_cogeo import cog_validate

import wfxr
from wfxr.sources.inputs import Inputs
from wfxr.sources.wsts.download import fetch_wsts
from wfxr.workflows.verify import run_verification
from wfxr_cli import forecasts, learning


def test_the_demo_says_that_it_is_simulated_and_can_be_run_again(run, tmp_path):
    for _ in range(2):
        status, said, _ = run("demo", "--out", tmp_path)
        assert status == 0 and "SIMULATED" in said
    suffixes = [".csv", ".gpkg", ".json", ".png", ".qml", ".tif", ".zarr"]
    assert sorted(path.suffix for path in tmp_path.glob("forecast*")) == suffixes
    assert "SIMULATED" in (tmp_path / "briefing.html").read_text()


def test_a_forecast_has_its_provenance_and_is_replaced_only_when_asked(run, firms_csv, tmp_path):
    command = "forecast", firms_csv, "--out", tmp_path / "out", "--date", "2021-08-17", "--days", 2
    status, said, _ = run(*command)
    assert (
        status == 0
        and "UTC day 2021-08-18" in said
        and "16:00 on 08-17" in said
        and "37.00°N" in said
    )
    item = pystac.Item.from_file(tmp_path / "out/forecast_2021-08-18.json")
    core = json.loads(Path(item.self_href).read_text()) | {"stac_extensions": []}
    assert pystac.validation.validate_dict(core)  # the extensions' schemas are online only
    assert all(Path(asset.get_absolute_href()).exists() for asset in item.assets.values())
    assert (
        item.bbox[0] < -120 < item.bbox[2]
        and item.properties["wfxr:days_used"] == "2021-08-13/2021-08-17"
    )
    with rasterio.open(tmp_path / "out/forecast_2021-08-19.tif") as raster:
        assert raster.tags()["model_sha256"] == wfxr.load_model().digest and raster.count == 3
        assert raster.tags()["valid_from"] == "2021-08-19T00:00Z"
        np.testing.assert_array_equal(
            raster.read(1), xr.open_zarr(tmp_path / "out/forecast.zarr").fire_probability[1]
        )
    status, _, error = run(*command[:-1], 1)
    assert status == 1 and "--overwrite" in error and error.count("\n") == 1
    assert run(*command, "--overwrite")[0] == 0 and run("demo", "--out", tmp_path / "out")[0] == 1


def test_a_range_of_days_is_archived_once(run, firms_csv, tmp_path):
    for _ in range(2):
        status, _, _ = run(
            "forecast",
            firms_csv,
            "--out",
            tmp_path / "out",
            "--overwrite",
            "--archive",
            tmp_path / "all.zarr",
            "--since",
            "2021-08-16",
        )
        assert status == 0
    assert xr.open_zarr(tmp_path / "all.zarr").forecast_reference_time.dt.day.values.tolist() == [
        16,
        17,
        18,
    ]


def test_occlusion_options_reach_the_forecast(run, firms_csv, tmp_path):
    cube = wfxr.open_firms(firms_csv)
    xr.ones_like(cube.active_fire[0], "uint8").rio.to_raster(tmp_path / "smoke_20210817.tif")
    (4 * xr.ones_like(cube.active_fire[0], "uint8")).rio.to_raster(tmp_path / "A2021228.tif")
    options = (
        "--lost-day",
        "2021-08-18",
        "--mask",
        tmp_path / "smoke_20210817.tif",
        "--fire-mask",
        tmp_path / "A2021228.tif",
    )
    assert run("forecast", firms_csv, "--out", tmp_path, *options)[0] == 0
    assert xr.open_zarr(tmp_path / "forecast.zarr").days_since_seen[0, 0] == 3


def test_convert_train_evaluate_and_forecast_with_two_stages(run, tmp_path):
    for seed, year in enumerate([2020, 2020, 2021]):
        wfxr.write_wsts(
            wfxr.simulate(seed, days=6, size=40, start=f"{year}-08-01"),
            tmp_path / f"wsts/{year}/fire_{seed}",
        )
    store, files = (
        tmp_path / "fires.zarr",
        [tmp_path / f"{name}.safetensors" for name in ("maskvit", "utae")],
    )
    assert run("convert", tmp_path / "wsts", "--out", store)[0] == 0
    for file in files:
        assert (
            run(
                "train",
                store,
                "--model",
                file.stem,
                "--out",
                file,
                "--max-steps",
                1,
                "--year",
                2020,
            )[0]
            == 0
        )
    status, _, error = run("evaluate", store, "--model", *files, "--out", tmp_path / "report")
    assert status == 1 and "trained or validated" in error
    status, said, _ = run(
        "evaluate", store, "--model", *files, "--out", tmp_path / "report", "--year", 2021
    )
    assert status == 0 and "utae, recovered by maskvit" in said
    assert (
        run(
            "forecast",
            tmp_path / "wsts/2021/fire_2",
            "--model",
            files[0],
            "--model",
            files[1],
            "--out",
            tmp_path / "out",
        )[0]
        == 0
    )


def test_the_real_wsts_fire_is_forecast_on_exactly_its_grid(run, real_fire, tmp_path):
    status, said, _ = run("forecast", real_fire, "--date", "2021-09-07", "--out", tmp_path)
    assert (
        status == 0
        and "reflectance" in said
        and cog_validate(tmp_path / "forecast_2021-09-08.tif")[0]
    )
    with rasterio.open(real_fire / "2021-09-07.tif") as source:
        for name in (
            tmp_path / "forecast_2021-09-08.tif",
            f'ZARR:"{tmp_path}/forecast.zarr":/fire_probability:0',
        ):
            with rasterio.open(name) as ours:
                assert (ours.crs, ours.transform, ours.shape) == (
                    source.crs,
                    source.transform,
                    source.shape,
                )


@pytest.mark.parametrize(
    ("name", "options", "day"),
    [
        ("test/california_2016.csv.gz", "--date 2016-07-28", "2016-07-29"),
        (
            "formats/SUOMI_VIIRS_C2_USA_contiguous_and_Hawaii_7d.csv",
            "--bbox -124 40 -120 46",
            "2025-11-06",
        ),
        ("formats/archive_viirs.csv", "", "2016-08-05"),
        ("formats/daily_nrt.txt", "--bbox -80 8 -79 10", "2017-08-23"),
        ("formats/fire_archive_SV-C2.json", "", None),
        ("formats/resaved_day_first.csv", "", "2020-06-28"),
        ("formats/shapefile/fire_archive_SV-C2.shp", "", None),
    ],
)
def test_real_firms_files_give_a_map(run, data, tmp_path, name, options, day):
    status, _, error = run("forecast", data / "viirs" / name, *options.split(), "--out", tmp_path)
    assert status == 0, error
    (tif,) = tmp_path.glob(f"forecast_{day or '*'}.tif")
    assert (
        cog_validate(tif)[0]
        and json.loads(tif.with_suffix(".json").read_text())["type"] == "Feature"
    )


def test_a_real_modis_file_is_refused(run, data, tmp_path):
    status, _, error = run(
        "forecast", data / "viirs/formats/archive_modis.csv", "--out", tmp_path / "out"
    )
    assert (
        status == 1
        and re.search("archive_modis.csv: .*MODIS.*1 km", error)
        and not list(tmp_path.iterdir())
    )


def test_yesterdays_item_does_not_point_at_todays_store(run, firms_csv, tmp_path):
    for day in ("2021-08-17", "2021-08-18"):
        options = "--date", day, "--overwrite", "--days", 2, "--archive", tmp_path / "all.zarr"
        options += "--bbox", -120.3, 36.8, -119.7, 37.2
        text = run("forecast", firms_csv, "--out", tmp_path / "out", *options)[1]
    old, new = (path.read_text() for path in sorted(tmp_path.glob("out/*.json")))
    assert "forecast.zarr" in new and "forecast.zarr" not in old
    assert "km² on 08-20" in text and "Archived: the forecasts from 2021-08-18" in text


@pytest.mark.parametrize(
    ("command", "functions"),
    [
        (forecasts.outlook, [Inputs, wfxr.run_outlook]),
        (forecasts.forecast, [Inputs, wfxr.run_forecast]),
        (forecasts.info, [Inputs]),
        (forecasts.verify, [Inputs, run_verification]),
        (learning.fetch, [fetch_wsts]),
        (learning.convert, [wfxr.open_fires]),
        (learning.train, [wfxr.open_fires, wfxr.train]),
        (learning.evaluate, [wfxr.open_fires, wfxr.evaluate]),
    ],
)
def test_no_option_is_lost_for_want_of_an_argument_of_its_name(command, functions):
    body = ast.parse(inspect.getsource(command)).body[0].body
    used = {node.id for line in body for node in ast.walk(line) if isinstance(node, ast.Name)}
    taken = {name for function in functions for name in inspect.signature(function).parameters}
    shared = {"inputs", "scheduler", "plugin", "dataset"}  # read by a helper, or by Typer alone
    assert set(inspect.signature(command).parameters) <= used | taken | shared


def test_a_plugin_is_imported_before_the_command_runs(run, firms_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "my_networks.py").write_text("print('registered')")
    status, said, _ = run("info", firms_csv, "--import", "my_networks.py")
    assert status == 0 and said.startswith("registered")
    status, _, error = run("info", firms_csv, "--import", "no_networks")
    assert status == 1 and "no_networks: cannot be read" in error
