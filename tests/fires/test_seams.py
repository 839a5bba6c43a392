"""A fire is one record, whatever saw it, wherever a scene is cut, and however its map is held."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import wfxr
from wfxr.fires import ids

ISSUED = "2026-07-15T23:00Z"


def patch(when, lon, lat, rows, cols, frp=40):
    """Simulated rows, one in each pixel of a rectangle that lies north and east of a place."""
    row, col = (at.ravel() for at in np.meshgrid(rows, cols))
    east = 0.00337 * col / np.cos(np.radians(lat))
    places = pd.DataFrame({"longitude": lon + east, "latitude": lat + 0.00337 * row}).round(5)
    day, time = when.split()
    return places.assign(acq_date=day, acq_time=time, satellite="N20", frp=frp)


def front(lon, lat, days=range(10, 16)):
    """Simulated rows of a fire that moves east by three pixels a day, in July 2026."""
    passes = [(day, time) for day in days for time in ("0930", "2030")]
    return pd.concat(
        patch(f"2026-07-{day} {time}", lon, lat, range(16), 3 * (day - 10) + np.arange(4))
        for day, time in passes
    )


def scans(places, frp, satellite="G18"):
    """Simulated geostationary rows, every five minutes of the last three hours."""
    times = pd.date_range(end="2026-07-15 22:45", periods=36, freq="5min")
    clock = {"acq_date": times.strftime("%Y-%m-%d"), "acq_time": times.strftime("%H%M")}
    rows = (pd.DataFrame(clock).assign(longitude=lon, latitude=lat) for lon, lat in places)
    return pd.concat(rows).assign(satellite=satellite, frp=frp)


@pytest.fixture
def save(tmp_path):
    def save(*tables, name="fires.csv"):
        pd.concat(tables).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def brief(tmp_path):
    def brief(data, as_of=ISSUED, **options):
        wfxr.run_outlook(data, tmp_path / "out", as_of=as_of, overwrite=True, **options)
        return json.loads((tmp_path / "out/briefing.json").read_text())

    return brief


@given(st.integers(-30_000, 45_000), st.floats(-180, 180), st.floats(-90, 90))
def test_an_id_survives_a_float_and_its_spelling(day, lon, lat):
    packed = ids.packed([day], [lon], [lat])
    assert ids.from_raster(packed.astype(float)) == packed
    assert ids.parsed(*ids.spelled(packed)) == packed


def test_the_wide_ids_of_stored_outlooks_are_read_as_the_same_fires():
    stored = np.array([18_822_129_872_058_611, 129_872_058_611, 0])
    expected = ["20210714_39.871N_121.389W", "undated_39.871N_121.389W", ""]
    assert ids.spelled(ids.from_raster(stored)) == expected
    assert (ids.seeds(ids.from_raster(stored)) == stored).all()


def test_a_clipped_outlook_keeps_its_fires_and_gives_no_lost_one_zero(save):
    ds = wfxr.open_firms(save(*(front(-116 + 1.513 * n, 41 + 0.107 * n) for n in range(3))))
    outlook = ds.fire.outlook().compute()
    whole = ds.fire.incidents(outlook).set_index("id").sort_index(ascending=False)
    west = outlook.x < whole.geometry.iloc[0].bounds[0] - 58_000  # beyond the last fire's reach
    for part in (outlook.where(west), outlook.sel(x=west)):
        found = ds.fire.incidents(part).set_index("id").expected_24h_km2[whole.index]
        assert np.isnan(found.iloc[0])
        np.testing.assert_allclose(found.iloc[1:], whole.expected_24h_km2.iloc[1:], rtol=0.01)
        assert set(part.fire.rank().id) == set(whole.index[1:])
    clipped = outlook.rio.clip([shapely.box(*outlook.rio.bounds())])
    assert clipped.fire.members(3).burned.equals(outlook.fire.members(3).burned)


def test_a_split_scene_lists_each_fire_once_whatever_saw_it(save, brief):
    """Two regions meet at 90°W."""
    path = save(front(-90.4, 35), front(-89.6, 35.3), front(135, -25))
    seen = scans([(-90.33, 35.03), (-89.53, 35.33), (-90.01, 35.7), (-89.99, 35.7)], 200, "G19")
    across = shapely.box(-90.03, 34.5, -89.97, 34.53)
    mapped = gpd.GeoDataFrame({"name": ["Levee"]}, geometry=[across], crs=4326)
    options = {"geostationary": save(seen, name="goes.csv"), "perimeters": mapped}
    fires = pd.DataFrame(brief(path, **options)["fires"])
    assert fires.status.value_counts().to_dict() == {"active": 3, "unconfirmed": 1, "quiet": 1}
    assert fires.last_geostationary.notna().sum() == 3
    km2 = mapped.to_crs(32615).area[0] / 1e6
    assert fires.area_km2[fires.name == "Levee"].item() == pytest.approx(km2, rel=0.1)


@pytest.mark.parametrize(("megawatts", "is_fire"), [(40, False), (1400, True)])
def test_heat_that_blows_up_at_a_plant_is_a_going_fire(save, brief, megawatts, is_fire):
    passes = [f"2026-07-{day:02} {time}" for day in range(8, 16) for time in ("0930", "2030")]
    plant = save(*(patch(when, -116, 41, range(2), range(2), frp=3) for when in passes))
    seen = save(scans([(-115.99, 41.005)], megawatts), name="goes.csv")
    said = brief(plant, geostationary=seen)
    assert said["static_heat"]["count"] == 1
    assert [fire["going"] for fire in said["fires"]] == [True] * is_fire
    assert said["headline"][0].startswith("The worst fire is" if is_fire else "No fire is burning")


def test_a_box_changes_what_is_shown_and_not_a_fires_figures(save, brief):
    path, box = save(front(-116, 41)), (-115.85, 40.8, -115.2, 41.3)
    columns = ["area_km2", "expected_24h_km2", "low_24h_km2", "high_72h_km2"]
    ds = wfxr.open_firms(path, as_of=ISSUED, crs=32611)
    whole = ds.fire.incidents(ds.fire.outlook())[columns]
    ds = wfxr.open_firms(path, box, as_of=ISSUED, crs=32611)
    boxed = ds.fire.incidents(ds.fire.outlook())
    np.testing.assert_allclose(boxed[columns], whole, rtol=1e-4)
    np.testing.assert_allclose(pd.DataFrame(brief(ds)["fires"])[columns], whole, atol=0.006)
    assert boxed.near_edge[0]


def test_nothing_is_cleared_in_reach_of_a_fire_that_nobody_has_seen(save, brief, tmp_path):
    lost = save(front(-116, 41, range(10, 13)), name="west.csv")
    seen = [front(-115.5, 41.02), front(-113, 41), front(-113, 41.5)]
    places = gpd.points_from_xy([-115.68, -112.8], [41.04, 41.15])
    assets = gpd.GeoDataFrame(geometry=places, crs=4326)
    assert not brief([lost, save(*seen)], assets=assets)["stale"]
    table = pd.read_csv(tmp_path / "out/exposure.csv")
    assert table.status.tolist() == ["unknown", "assessed"] and table.probability_72h.max() < 0.1
    stored = wfxr.open_forecast(tmp_path / "out")
    assert stored.fire.exposure(assets).status.tolist() == ["unknown", "assessed"]


def test_a_briefing_always_says_how_old_its_data_now_are(save, brief, monkeypatch):
    lost = save(front(-116, 41, range(10, 13)), front(-116.5, 41, range(10, 13)), name="west.csv")
    files, said = [lost, save(front(-113, 41))], []
    for now in ("2026-07-15T21:00", "2026-07-18T21:00", "2026-07-25T21:00"):
        monkeypatch.setenv("WFXR_NOW", now)
        briefing = brief(files, as_of=None)
        said += [[alert.rpartition(", ")[2] for alert in briefing["alerts"] if "STALE" in alert]]
        assert briefing["stale"]
    assert said == [[], ["3 day(s) ago."], ["10 day(s) ago."]]


def test_ages_are_those_of_the_area_and_a_card_dates_its_perimeter(save, brief):
    here = front(-116, 41).query("acq_date < '2026-07-15' or acq_time < '1200'")
    far_east = patch("2026-07-15 1640", -63, 45, range(2), range(2))
    elsewhere = scans([(-64, 45), (-63, 46)], 50, "G19").assign(acq_date="2026-07-14")
    options = {"bbox": (-116.3, 40.8, -115.5, 41.3), "geostationary": save(elsewhere, name="g.csv")}
    said = brief(save(here, far_east), "2026-07-15T17:00Z", **options)
    assert said["data_end"] == "2026-07-15T09:30:00" and "8 hours ago" in said["sources"]["VIIRS"]
    assert said["sources"]["Geostationary scans"].startswith("None")
    dated = "Its perimeter dates from 09:30 on 15 Jul 2026 UTC, 8 hours ago."
    assert dated in said["fires"][0]["card"]["now"]


def test_regions_that_are_shared_with_another_process_give_the_same_files(
    save, brief, tmp_path, monkeypatch
):
    path, out = save(front(-116, 41), front(20, -20), front(135, -25)), tmp_path / "out"
    assets = gpd.GeoDataFrame(geometry=gpd.points_from_xy([20.08], [-19.98]), crs=4326)

    def files():
        brief(path, assets=assets)
        (out / "outlook.json").unlink()
        names = ["incidents.csv", "exposure.csv", *(tif.name for tif in out.glob("*.tif"))]
        return {name: (out / name).read_bytes() for name in names}

    alone = files()
    monkeypatch.setattr("wfxr.workflows.outlook_files.SHARED_FROM_ROWS", 1)
    monkeypatch.setattr("wfxr.processes.CPU_COUNT", 2)
    monkeypatch.setattr("wfxr.workflows.outlook_regions.log.info", lambda *_: here.append(1))
    here = []
    assert files() == alone and len(alone) == 5
    assert len(here) < 3
