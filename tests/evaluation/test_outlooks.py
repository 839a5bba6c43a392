import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score

import wfxr
from wfxr.errors import NotYetError

PIXEL = 0.375**2


@pytest.fixture(scope="module")
def cube(make_cube):
    """One fire runs 12 pixels east on the third afternoon, one goes out, and one starts."""
    fire = np.zeros((3, 130, 130))
    fire[:2, 20:24, 20:24] = fire[1, 100, 20] = 1
    fire[2, 21, 24:36] = fire[2, 100, 120] = 1
    cube = make_cube(fire)
    return cube.assign(detection_time=xr.where(cube.active_fire == 1, 21.0, np.nan))


@pytest.fixture(scope="module")
def outlook(cube):
    """With 20% on the four pixels east of the first fire, and next to nothing elsewhere."""
    outlook = cube.fire.outlook(as_of="2021-08-03T13:00").sel(x=cube.x, y=cube.y)
    outlook.burn_probability[:] = 0
    outlook.burn_probability[:, 21, 24:28] = 0.2
    return outlook


def test_each_fire_has_its_growth_its_overrun_and_a_verdict(cube, outlook):
    scores = outlook.fire.verify(cube)
    assert scores.index.unique("hours").tolist() == [12] and "24 hours" in scores.attrs["notes"][0]
    scene, running, speck = scores.itertuples()
    assert (running.expected_km2, running.detected_km2) == pytest.approx((0.8 * PIXEL, 12 * PIXEL))
    assert (running.caught, running.overrun_km) == pytest.approx((1 / 3, 8 * 0.375))
    assert running.verdict == "grew more than expected, and ran 3.0 km past the 10% contour"
    assert speck.verdict == "did not grow" and scene.new_fires_km2 == pytest.approx(PIXEL)
    new = cube.active_fire[:2].max("time").values == 0
    truth, guess = cube.active_fire.values[2][new], outlook.burn_probability.values[0][new]
    assert scene.ap == pytest.approx(average_precision_score(truth, guess), abs=1e-3)


def test_a_horizon_waits_for_its_overpass_and_unseen_ground_is_not_scored(cube, outlook):
    with pytest.raises(NotYetError, match="detections end at 2021-08-03 00:00"):
        outlook.fire.verify(cube.isel(time=slice(2)))
    clouded = cube.fire.hide((cube.time == cube.time[2]) & (cube.y > cube.y[60]))
    with pytest.raises(wfxr.WfxrError, match="nothing was seen"):
        outlook.fire.verify(clouded)


def test_little_growth_where_much_was_expected_is_not_as_expected(cube, outlook):
    outlook = outlook.copy(deep=True)
    outlook.burn_probability[:, 5:20, 10:40] = 0.15
    running = outlook.fire.verify(cube).iloc[1]
    assert running.low_km2 < running.detected_km2 < running.expected_km2 / 4
    assert running.verdict.startswith("grew less than expected but within its range")


def test_a_fire_that_dies_abruptly_is_scored_once_the_files_go_on(opened, burn):
    times = pd.date_range("2021-08-01 09:00", periods=12, freq="12h")
    rows = [burn(time, range(2 * n, 2 * n + 2), range(60)) for n, time in enumerate(times)]
    cube = opened(pd.concat([*rows, burn("2021-08-10 21:00", [0], [0])]))
    assert cube.missing_overpass.sel(time="2021-08-07") > 0
    scores = cube.fire.outlook(as_of="2021-08-07 00:00").fire.verify(cube).xs("scene", level="fire")
    assert len(scores) == 4 and scores.expected_km2.min() > 1 and not scores.detected_km2.any()
    assert not scores.complete.any() and "may have been cloud or a gap" in str(scores.attrs)
    daily = cube.sel(time=slice("2021-08-06")).fire.forecast().fire.verify(cube)
    assert not daily.complete.any() and not daily.detected_km2.any()


def test_what_ifs_are_neither_pooled_with_real_outlooks_nor_take_their_place(cube, tmp_path):
    windy, store = cube.fire.assume_wind(15, 270), tmp_path / "all.zarr"
    for source, hour in ((windy, 11), (windy, 12), (cube, 12), (cube, 13), (windy, 13)):
        source.fire.outlook(as_of=f"2021-08-03T{hour}:00").fire.to_archive(store, overwrite=True)
    archive = wfxr.open_forecast(store)
    scores = archive.fire.verify(cube)
    assert archive.what_if.values.tolist() == [1, 0, 0]
    assert scores.index.unique("issue_time").hour.tolist() == [12, 13]
    assert "Left out: 1 what-if run(s)." in scores.attrs["notes"]


def test_a_false_alarm_that_only_scans_saw_counts_without_them(opened, burn, tmp_path):
    cube = opened(burn("2021-08-05 09:00", range(4), range(4)), as_of="2021-08-07 00:00")
    times = pd.date_range("2021-08-05 17:00", "2021-08-05 18:55", freq="5min")
    scans = pd.DataFrame({"acq_date": times.date, "acq_time": times.strftime("%H%M"), "frp": 900})
    scans.assign(latitude=41.5, longitude=-122.7, satellite="G18").to_csv(
        path := tmp_path / "goes.csv"
    )
    outlook = (
        cube.fire.add_geostationary(path).fire.outlook(as_of="2021-08-05 19:00").sel(horizon="24h")
    )
    ranked, scores = outlook.fire.rank(), outlook.fire.verify(cube).droplevel([0, 1])
    assert len(ranked) == 2 and not scores.detected_km2.any()
    np.testing.assert_allclose(scores.expected_km2[ranked.id], ranked.expected_km2, rtol=1e-5)
