import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import ndimage
from sklearn.metrics import average_precision_score

import wfxr
from wfxr.errors import NotYetError
from wfxr.evaluation.verification import verify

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


def scored_by_fire(cube, issued, hours=12):
    outlook = cube.fire.outlook(as_of=issued).compute()
    return outlook, outlook.fire.verify(cube).xs(hours, level="hours").droplevel(0)


@pytest.mark.parametrize("speck_day", ["2021-07-28", "2021-08-01", "2021-08-04"])
@pytest.mark.parametrize("jump", [0, 8], ids=["overrun", "jumped"])
def test_a_run_is_not_credited_to_a_speck_in_its_path(opened, burn, speck_day, jump):
    rows = [burn(f"2021-08-0{day} 21:00", range(10), range(10)) for day in (3, 4)]
    run = burn("2021-08-05 21:00", range(10), range(10 + jump, 22 if jump else 40))
    speck = burn(f"{speck_day} 21:00", [5], [20])
    cube = opened(pd.concat([speck, *rows, run]), as_of="2021-08-06 02:00")
    scores = scored_by_fire(cube, "2021-08-05 13:00")[1].drop("scene")
    grown = cube.fire.incidents().set_index("id").growth_km2
    if jump and speck_day > "2021-08":  # to the table of fires too, the speck has flared up
        assert scores.detected_km2.idxmax() == grown.idxmax()
    else:
        large, *specks = scores.itertuples()
        assert large.detected_km2 == pytest.approx(grown.sum(), abs=1.01 * PIXEL)
        assert jump or large.later_id == grown.idxmax()
        assert all(each.verdict == "was overrun by another fire" for each in specks)


def test_the_look_back_has_the_issued_ranges_and_says_how_a_merged_fire_is_shared(
    opened, burn, tmp_path
):
    before = [burn(f"2021-08-0{d} 21:00", range(9), [*range(9), *range(20, 26)]) for d in (3, 4)]
    speck, bridge = burn("2021-08-02 21:00", [16], [14]), range(9, 20)
    after = burn("2021-08-05 21:00", range(16), bridge)
    cube = opened(pd.concat([speck, *before, after]), as_of="2021-08-06 02:00")
    tables = []
    for time in ("2021-08-05T13:00", "2021-08-06T02:00"):
        wfxr.run_outlook(cube, out := tmp_path / time[:10], as_of=time, archive=tmp_path / "a.zarr")
        tables.append(pd.read_csv(out / "incidents.csv", index_col="id"))
    (issued, now), briefing = tables, json.loads((out / "briefing.json").read_text())
    rows = pd.DataFrame(briefing["last_outlook"]["fires"]).set_index("fire")
    for end in ("expected", "low", "high"):
        np.testing.assert_allclose(rows[f"{end}_km2"], issued[f"{end}_12h_km2"][rows.index], 0.02)
    assert len(rows) == 2 and now.index[0] not in rows.index  # it has the speck's id
    np.testing.assert_allclose([*rows.merged_km2, rows.own_km2.sum()], now.growth_km2.item(), 0.01)
    assert rows.title.iloc[1] == f"Now part of the fire: {briefing['fires'][0]['title']}"
    assert (out / "briefing.html").read_text().count("that the merged fire grew") == 2


def test_one_horizon_alone_keeps_its_range(opened, burn):
    rows = [burn(f"2021-08-0{d} 21:00", range(30), range(8 * d, 8 * d + 8)) for d in (2, 3, 4, 5)]
    cube = opened(pd.concat(rows), as_of="2021-08-06 02:00")
    outlook = cube.fire.outlook(as_of="2021-08-05 13:00").compute()
    high = cube.fire.incidents(outlook).high_12h_km2.item()
    assert verify(outlook, cube, step=0).high_km2.iloc[1] == pytest.approx(high)


def test_a_fire_keeps_to_the_contour_only_if_all_of_it_was_caught(cube, outlook):
    outlook = outlook.copy(deep=True)
    outlook.burn_probability[:, 21, 24:35] = 0.2
    assert outlook.fire.verify(cube).verdict.iloc[1].endswith("ran 0.4 km past the 10% contour")
    outlook.burn_probability[:, 21, 35] = 0.2
    running = outlook.fire.verify(cube).iloc[1]
    assert running.caught == 1 and running.verdict.endswith("kept to the 10% contour")


def test_what_viirs_finds_of_a_fire_that_scans_had_seen_is_its_own_growth(opened, burn, tmp_path):
    rows = [burn("2021-08-04 09:00", [90], [90]), burn("2021-08-05 21:00", range(4), range(4))]
    cube = opened(pd.concat(rows), as_of="2021-08-06 08:00")
    times = pd.date_range("2021-08-05 17:00", "2021-08-05 18:55", freq="5min")
    scans = pd.DataFrame({"acq_date": times.date, "acq_time": times.strftime("%H%M"), "frp": 900})
    scans.assign(latitude=41.455, longitude=-123.23, satellite="G18").to_csv(tmp_path / "goes.csv")
    cube = cube.fire.add_geostationary(tmp_path / "goes.csv")
    fire = scored_by_fire(cube, "2021-08-05 19:00")[1].iloc[1]
    assert (fire.detected_km2, fire.spotted_km2) == pytest.approx((16 * PIXEL, 0))
    assert fire.name != fire.later_id == cube.fire.incidents().id[0]


def test_rows_that_came_late_and_joined_a_speck_do_not_give_it_the_run(opened, burn):
    known = [
        burn("2021-08-02 21:00", [0], [5]),
        burn("2021-08-04 21:00", range(12, 22), range(10)),
    ]
    outlook = opened(pd.concat(known), as_of="2021-08-05 11:00").fire.outlook()
    late = burn("2021-08-05 09:00", range(1, 12), range(10))
    run = burn("2021-08-05 21:00", range(22, 30), range(10))
    scores = outlook.fire.verify(opened(pd.concat([*known, late, run]), as_of="2021-08-06 02:00"))
    assert scores.detected_km2.iloc[1] == pytest.approx(80 * PIXEL)
    assert scores.index[1][-1].startswith("20210804")


@pytest.fixture(scope="module")
def perfect(simulated):
    """An outlook, and the same with the ground that then burned, drawn by SciPy."""
    outlook = simulated.fire.outlook(as_of="2021-08-05").sel(x=simulated.x, y=simulated.y)
    outlook = outlook.sel(horizon=["24h", "48h"])
    maps = []
    for days in (5, 6):
        seen = np.pad(simulated.active_fire[:days].max("time") == 1, 2)
        closed = ndimage.binary_closing(seen, np.ones((3, 3)))
        gaps = ndimage.label(~closed)[0]
        maps.append((closed | (np.bincount(gaps.ravel())[gaps] <= 30))[2:-2, 2:-2])
    return outlook, outlook.assign(burn_probability=outlook.burn_probability.copy(data=maps))


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds,
        lambda ds: ds[["burn_probability"]].astype("float32"),
        lambda ds: ds.assign(burn_probability=0.999 * ds.burn_probability),
        lambda ds: ds.isel(horizon=0),
    ],
    ids=["booleans", "bare", "nearly sure", "one horizon"],
)
def test_a_perfect_raster_scores_one_against_the_same_truth(simulated, perfect, change):
    ours, theirs = (
        each.fire.verify(simulated).xs("scene", level="fire")
        for each in (perfect[0], change(perfect[1]))
    )
    truth = ["detected_km2", "ap_blurred_history", "ap_persistence"]
    pd.testing.assert_frame_equal(theirs[truth], ours[truth][: len(theirs)])
    np.testing.assert_allclose(theirs[["ap", "caught"]], 1)
    np.testing.assert_allclose(theirs.expected_km2, theirs.detected_km2, 0.002)


def test_a_perimeter_that_the_truth_lacks_is_no_forecast(simulated, perfect):
    lon, lat = simulated.fire.incidents()[["longitude", "latitude"]].iloc[0]
    mapped = gpd.GeoSeries([shapely.Point(lon, lat).buffer(0.08)], crs=4326).to_frame("geometry")
    known = simulated.fire.add_perimeters(mapped)
    outlook = known.fire.outlook(as_of="2021-08-05")
    scores, plain = (
        each.fire.verify(simulated).xs((24, "scene"), level=[1, 2])
        for each in (outlook, perfect[0])
    )
    issued = known.fire.incidents(outlook).expected_24h_km2.sum()
    assert scores.expected_km2.item() == pytest.approx(issued)
    assert scores.detected_km2.item() == pytest.approx(plain.detected_km2.item())
