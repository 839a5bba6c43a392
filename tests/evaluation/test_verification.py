import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score

import wfxr


@pytest.fixture
def busy(firms_table):
    """The same fire, wide enough that a missing overpass shows."""
    copies = [firms_table.assign(latitude=firms_table.latitude + 0.012 * n) for n in range(10)]
    return pd.concat(copies, ignore_index=True).assign(type=0)


@pytest.fixture
def save(tmp_path):
    def save(table, name="later.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def test_scores_agree_with_scikit_learn_on_the_pixels_seen(simulated):
    past = simulated.isel(time=slice(-1))
    result, truth = past.fire.forecast(), simulated.fire.corrupt(0.2, seed=0)
    scores = result.fire.verify(truth).droplevel(["day", "days_ahead"])
    burned = truth.active_fire[-1].values
    seen, blurred = ~np.isnan(burned), truth.isel(time=slice(-1)).fire.forecast("blur")
    for name, forecast in (("forecast", result), ("blurred history", blurred)):
        probability = forecast.fire_probability[0].values[seen]
        assert scores.ap[name] == pytest.approx(
            average_precision_score(burned[seen], probability), abs=2e-3
        )
        assert scores.caught[name] == pytest.approx((probability[burned[seen] == 1] >= 0.1).mean())
    assert scores.detected_km2["forecast"] == pytest.approx(np.nansum(burned) * 0.375**2)


def test_an_archive_is_scored_day_by_day(simulated):
    archive = simulated.fire.hindcast("2021-08-05", days=2)
    scores = archive.fire.verify(simulated)
    assert len(scores) == 3 * 5 and "Not scored: 2021-08-09" in scores.attrs["notes"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t.acq_date < "2021-08-18"], "detections run from"),
        (
            lambda t: t[(t.acq_date < "2021-08-18") | (t.acq_time < "1000")],
            "next to no detections in the afternoon",
        ),
        (lambda t: t[t.acq_time < "1000"].drop(columns="type"), "data stop at 09:30"),
        (lambda t: t[t.acq_date == "2021-08-18"], "baselines need"),
        (lambda t: t.assign(longitude=t.longitude + 2), "where nothing was seen"),
    ],
)
def test_an_incomplete_day_is_not_taken_for_the_truth(busy, save, change, message):
    result = wfxr.open_firms(save(busy), date="2021-08-17").fire.forecast()
    with pytest.raises(wfxr.WfxrError, match=message):
        result.fire.verify(save(change(busy)))


def test_the_day_on_which_one_of_several_recent_files_stops_is_not_the_truth(firms_table, save):
    result = wfxr.open_firms(save(firms_table), date="2021-08-17").fire.forecast()
    morning, later = firms_table[:-9], firms_table[-9:].assign(acq_date="2021-08-19")
    files = save(pd.concat([morning, firms_table[-9::3]])), save(later, "next.csv")
    with pytest.raises(wfxr.WfxrError, match="nothing was seen"):
        result.fire.verify(files)


def test_the_command_scores_the_folder_and_the_cog_alike(run, busy, save, tmp_path):
    run("forecast", save(busy[busy.acq_date < "2021-08-18"], "then.csv"), "--out", tmp_path / "out")
    later = save(busy[busy.acq_date >= "2021-08-17"])
    for number, name in enumerate(["out", "out/forecast_2021-08-18.tif"]):
        options = "--out", tmp_path / f"{number}.csv", "--picture", tmp_path / f"{number}.png"
        status, text, _ = run("verify", tmp_path / name, tmp_path / "then.csv", later, *options)
        assert status == 0 and "blurred history" in text
        assert "Fires: 1" in run("info", tmp_path / name)[1]
    assert (tmp_path / "0.csv").read_text() == (tmp_path / "1.csv").read_text()
    (fire,) = pd.read_csv(tmp_path / "out/forecast_2021-08-18.csv").itertuples()
    assert (fire.latitude, fire.longitude) == pytest.approx((37.058, -119.96), abs=0.015)


def test_info_and_the_forecast_name_a_day_that_lacks_an_overpass(run, busy, save):
    path = save(busy[(busy.acq_date != "2021-08-17") | (busy.acq_time < "1000")])
    text = run("info", path)[1]
    assert text.count("INCOMPLETE") == 1 and "2021-08-17       30  INCOMPLETE" in text
    assert "default: fits" in text
    assert "busy ones: 2021-08-17" in wfxr.open_firms(path).fire.forecast().attrs["notes"]


def test_info_says_why_a_model_does_not_fit(run, simulated, tmp_path):
    simulated[["active_fire"]].isel(time=[0, 1]).fire.to_zarr(store := tmp_path / "cube.zarr")
    text = run("info", store)[1]
    assert "SIMULATED" in text and "two-stage: does not fit" in text and "needs 5 days" in text


def test_info_lists_the_fires_of_a_training_store(run, simulated, tmp_path):
    wfxr.convert([simulated, simulated], store := tmp_path / "fires.zarr")
    assert "<Fires: 2>" in run("info", store)[1]
    with pytest.raises(wfxr.WfxrError, match="not a forecast"):
        wfxr.open_forecast(store)


def test_what_would_flatter_or_skew_a_score_is_refused_or_told(busy, save):
    result = wfxr.open_firms(save(busy), date="2021-08-17").fire.forecast()
    early, last = busy[busy.acq_date < "2021-08-16"], busy[busy.acq_date == "2021-08-18"]
    with pytest.raises(wfxr.WfxrError, match="baselines need"):
        result.fire.verify([save(early, "early.csv"), save(last)])
    morning = busy[(busy.acq_date < "2021-08-18") | (busy.acq_time < "1000")].assign(
        satellite="N20"
    )
    scores = result.fire.verify(save(morning), allow_incomplete=True)
    assert not scores.complete.any() and "scored on N20" in scores.attrs["notes"][0]


@pytest.mark.parametrize("method", ["forecast", "outlook"])
def test_a_result_that_was_saved_as_netcdf_scores_the_same(simulated, tmp_path, method):
    result = getattr(simulated.isel(time=slice(-1)).fire, method)().sel(
        x=simulated.x, y=simulated.y
    )
    result.to_netcdf(tmp_path / "result.nc")
    scores = xr.load_dataset(tmp_path / "result.nc").fire.verify(simulated)
    pd.testing.assert_frame_equal(scores, result.fire.verify(simulated))
