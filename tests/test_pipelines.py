import pytest
import xarray as xr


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


def test_the_daily_job_catches_up_on_missed_days(run_recipe, tmp_path, simulated):
    for days in (5, 8):
        simulated[["active_fire"]].isel(time=slice(days)).fire.to_zarr(
            tmp_path / "cube.zarr", overwrite=True
        )
        run_recipe("daily_job.py", tmp_path / "cube.zarr", tmp_path / "out")
    assert xr.open_zarr(
        tmp_path / "out/archive.zarr"
    ).forecast_reference_time.dt.day.values.tolist() == [5, 6, 7, 8]
