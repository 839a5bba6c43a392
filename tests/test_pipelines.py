import pandas as pd
import pytest
import xarray as xr

import wfxr


@pytest.mark.parametrize(
    ("options", "folds", "models"), [((), 2, 5), (("--folds", "wsts", "--models", "maskvit"), 6, 1)]
)
def test_the_papers_experiment_runs_on_simulated_fires(
    run_recipe, tmp_path, options, folds, models
):
    run_recipe("reproduce_paper.py", tmp_path, "--quick", *options)
    (report,) = tmp_path.glob("*/report.html")
    assert (
        "simulated" in report.read_text()
        and len(list(tmp_path.glob("models/*/*.safetensors"))) == folds * models
    )
    assert (
        xr.open_zarr(report.with_name("results.zarr")).whole_image_ap.sel(forecaster="blur").count()
        == folds
    )


def test_the_daily_job_fills_every_gap(run_recipe, tmp_path, simulated):
    cube, archive = simulated[["active_fire"]], tmp_path / "out/archive.zarr"
    for days in (3, 5):
        cube.isel(time=slice(days)).fire.forecast().fire.to_archive(archive)
    cube.fire.to_zarr(tmp_path / "cube.zarr")
    run_recipe("daily_job.py", tmp_path / "cube.zarr", tmp_path / "out")
    assert wfxr.open_forecast(archive).hindcast.values.tolist() == [0, 1, 0, 1, 1, 0]


def test_a_short_season_of_every_mishap_loses_nothing(run_recipe, data, tmp_path, capsys):
    rows = pd.read_csv(data / "viirs/train/north_america_2026.csv.gz", dtype={"acq_time": str})
    near = rows.longitude.between(-124, -114) & rows.latitude.between(41, 49)
    rows[near & (rows.acq_date >= "2026-08-01")].to_csv(path := tmp_path / "rows.csv", index=False)
    run_recipe("season.py", path, "--start", "2026-08-03", "--runs", 13, "--every", 0)
    assert "Nothing was lost" in capsys.readouterr().out


def test_a_short_replay_tells_of_a_fire_hours_before_viirs(run_recipe, data, tmp_path, capsys):
    """GOES saw two fires by Spokane as one, from about 20:00. An event counts for one of them
    alone. The receiver is down at 23:00.
    """
    options = "--start", "2026-08-01 15:00", "--hours", 24, "--minutes", 480
    run_recipe("replay.py", data, tmp_path, *options, "--bbox", -117.8, 47.5, -117.2, 47.9)
    said = capsys.readouterr().out
    assert "08-01 23:00 new_fire" in said and "large fire-days told ahead: 1 of 2" in said
    assert "new_fire again for what became one fire: 0" in said and "events lost: 0" in said
