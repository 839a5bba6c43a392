"""False heat starts no fire, and a head under smoke counts. All rows are simulated, unless a test
asks for real data.
"""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

import wfxr
from wfxr.cube.clock import hours_of
from wfxr.cube.detections import CLOUDY, UNTYPED, Detections, table_of
from wfxr.cube.environment.geostationary import as_trained, geostationary_rows
from wfxr.cube.space.grid import Grid
from wfxr.fires.evidence import NOBODY, SET_APART, evidence_of, track
from wfxr.fires.tracked import tracked
from wfxr.sources.detections import goes
from wfxr.sources.detections.goes.scans import in_order, spans

ISSUED, MINUTE = pd.Timestamp("2026-07-15 23:00"), pd.Timedelta(minutes=1)
SPHERE = pyproj.Geod(a=6371e3, f=0)


def rows_at(minutes_ago, lon, lat, frp=600.0, satellite="G18"):
    """Each place at each time."""
    places = pd.DataFrame({"lon": np.ravel(lon), "lat": np.ravel(lat)})
    each = [places.assign(time=ISSUED - int(ago) * MINUTE) for ago in np.ravel(minutes_ago)]
    return pd.concat(each, ignore_index=True).assign(frp=frp, satellite=satellite)


def along(lon, lat, bearing, km):
    return SPHERE.fwd(*np.broadcast_arrays(lon, lat, bearing, 1000.0 * km))[:2]


def fire(lon=-120.0, lat=44.0):
    east, north = np.meshgrid(np.arange(8) * 0.0047, np.arange(8) * 0.0034)
    return rows_at([2300, 1590, 810, 150], lon + east, lat + north, 40.0, "N20")


def burst(minutes_ago=(40, 35), lon=-121.5, count=25):
    """Spots that lie 11 km or more apart."""
    east, north = np.divmod(np.arange(count), 5)
    return rows_at(minutes_ago, lon + 0.15 * east, 43.8 + 0.1 * north)


def evidence(viirs, scans):
    now = hours_of(ISSUED)
    viirs, scans = (Detections.of_rows(rows).in_order() for rows in (viirs, scans))
    return track(evidence_of(viirs, [], scans, now), now, now)


def counts(viirs, scans):
    """The number of fires, and of rows that were set apart."""
    rows = evidence(viirs, scans)
    return rows["fire"].max() + 1, (rows["source"] == SET_APART).sum()


def saved(rows, path):
    clock = {
        "acq_date": rows.time.dt.strftime("%Y-%m-%d"),
        "acq_time": rows.time.dt.strftime("%H%M"),
    }
    rows = rows.rename(columns={"lon": "longitude", "lat": "latitude"}).drop(columns="time")
    rows.assign(**clock).to_csv(path, index=False)
    return path


def assets_at(*places):
    return gpd.GeoDataFrame(geometry=shapely.points(places), crs=4326)


@pytest.mark.parametrize("seed", range(8))
def test_a_line_with_gaps_is_set_apart_anywhere_and_the_fire_that_it_crosses_is_not(seed):
    rng = np.random.default_rng(seed)
    lon, lat = rng.choice([-120, 179.9, 25]), rng.uniform(-60, 65)
    km = np.arange(-200, 200, 0.4)
    km = km[(np.sin(km / 15) > 0) & (abs(km) > 8)]
    jitter = rng.normal(0, 0.0008, (2, len(km)))
    line = rows_at(150, *(along(lon, lat, rng.uniform(0, 180), km) + jitter), 5.0, "N20")
    assert counts(pd.concat([fire(lon, lat), line]), line[:0]) == (1, len(line))


def test_a_line_counts_where_another_overpass_sees_it_too():
    line = rows_at(150, *along(-121, 45, 80, np.arange(0, 80, 0.4)), 5.0, "N20")
    again = line[:10].assign(time=ISSUED - 100 * MINUTE, satellite="N21")
    assert counts(line, line[:0]) == (0, 200)
    assert counts(pd.concat([line, again]), line[:0]) == (1, 188)  # and two more within 1 km
    assert counts(pd.concat([line, again.assign(time=ISSUED + MINUTE)]), line[:0]) == (0, 200)


def test_a_long_front_that_is_first_seen_is_no_line():
    km = np.arange(0, 80, 0.4)
    lon, lat = along(-121, 45, 80, km)
    winding = rows_at(150, lon, lat + 0.02 * np.sin(km / 4), 50.0, "N20")
    assert counts(winding, winding[:0]) == (1, 0)
    assert counts(rows_at(150, lon[:75], lat[:75], 50.0, "N20"), winding[:0]) == (1, 0)


def test_a_line_in_one_geostationary_scan_starts_no_fire():
    line = rows_at(30, *along(-122, 45, 92, np.arange(0, 150, 2.5)))
    assert counts(fire(), line) == (1, 60)


def test_a_burst_starts_no_fire_though_it_came_yesterday_too_and_a_few_spots_do():
    assert counts(fire(), burst()) == (1, 50)
    assert counts(fire(), pd.concat([burst(), burst([1480, 1475], count=12)])) == (1, 50)
    assert counts(fire(), burst(count=10)) == (11, 0)


def test_a_burst_holds_back_no_known_fire_and_no_new_one_far_from_it():
    others = rows_at([40, 35], [-119.98, -117], [44.01, 44])
    assert counts(fire(), pd.concat([burst(), others])) == (2, 50)


@pytest.mark.parametrize(
    ("minutes_ago", "frp", "fires"),
    [
        (range(175, 200, 5), 600, 1),
        (range(170, 200, 5), 600, 2),  # strong for half an hour
        (range(170, 200, 5), np.nan, 2),
        (range(170, 200, 5), 30, 1),
        (range(130, 200, 5), 30, 2),  # faint, but it outlasts the burst by an hour
    ],
)
def test_a_spot_of_a_burst_counts_again_if_it_persists(minutes_ago, frp, fires):
    spot = rows_at(minutes_ago, -121.2, 44.5, float(frp))
    assert counts(fire(), pd.concat([burst([195, 190]), spot]))[0] == fires


@pytest.mark.parametrize("far", [[], [fire(25, 38)]], ids=["whole", "split"])
def test_false_heat_is_shown_and_said_and_clears_no_asset(tmp_path, far):
    line = rows_at(150, *along(-120.5, 44.25, 85, np.arange(0, 80, 0.4)), 200.0, "N20")
    assets = assets_at((line.lon[100], line.lat[100]), (-120.3, 43.9), (-119.9, 43.8))
    scans = burst(lon=-120.9)
    wfxr.run_outlook(
        saved(pd.concat([fire(), line, *far]), tmp_path / "fires.csv"),
        out := tmp_path / "out",
        as_of=ISSUED,
        geostationary=saved(scans, tmp_path / "scans.csv"),
        assets=assets,
    )
    briefing = json.loads((out / "briefing.json").read_text())
    assert len(briefing["fires"]) == 1 + len(far)
    assert sum(note.startswith("250 detections were set apart") for note in briefing["notes"]) == 1
    assert len(gpd.read_file(out / "outlook.gpkg", layer="set_apart")) == 250
    assert pd.read_csv(out / "exposure.csv").status.tolist() == ["unknown", "unknown", "assessed"]


def with_scans(path, rows):
    covered = spans([ISSUED - 180 * MINUTE], [ISSUED], shapely.box(-125, 35, -115, 47))
    cube = wfxr.open_firms(path, as_of=ISSUED)
    return cube.fire.add_geostationary(goes.Scans(in_order(rows), covered, "simulated"))


def test_the_network_is_given_no_false_heat_and_no_cloudy_head_but_the_map_is(tmp_path):
    path, times = saved(fire(), tmp_path / "fires.csv"), range(15, 75, 5)
    clear = rows_at(times, -119.97, 44.01).assign(type=UNTYPED)
    head = rows_at(times, -119.97 + np.arange(1, 6) * 0.03, [44.01] * 5, np.nan).assign(type=CLOUDY)
    plain = with_scans(path, clear)
    cube = with_scans(path, pd.concat([clear, head, burst(lon=-120.9).assign(type=UNTYPED)]))
    fires = tracked(cube, ISSUED).compute()
    assert len(fires.table) == 1 and len(fires.scans) == 12 + 60 + 50
    assert len(fires.active.scans) == 12
    both = [ds.fire.outlook() for ds in (plain, cube)]
    expected = [float(outlook.burn_probability[1].sum()) for outlook in both]
    assert expected[1] == pytest.approx(expected[0], rel=0.01)
    before, after = (o.fire.exposure(assets_at((-119.8, 44.01))).iloc[0] for o in both)
    assert (before.status, after.status) == ("assessed", "unknown")
    assert before.distance_km > 12 and after.distance_km < 3


def test_cloudy_pixels_alone_are_a_fire(tmp_path):
    rows = rows_at([20, 15], -119.5, 44.2, np.nan).assign(type=CLOUDY)
    cube = with_scans(saved(fire(), tmp_path / "fires.csv"), rows)
    new = cube.fire.incidents(cube.fire.outlook()).query("status == 'unconfirmed'")
    assert new.last_geostationary.tolist() == [ISSUED - 15 * MINUTE]
    assert not len(geostationary_rows(table_of(cube), Grid.of(cube)))  # as training reads them


def test_the_network_is_given_the_strongest_row_of_each_cell_and_scan():
    rows = rows_at([20, 15], [-120.01, -119.99, -119.97], [45, 45, 45], [1, 2, 3, 6, 5, 4.0])
    assert as_trained(Detections.of_rows(rows)).frp.tolist() == [2, 3, 6, 4]


def test_the_real_head_of_the_kincade_fire_is_of_the_same_fire(data):
    (path,) = (data / "goes/abi").glob("*_G17_*.nc")
    scan = goes.abi.read_scan(path.read_bytes())
    own = (abs(scan.lon + 122.7) < 0.4) & (abs(scan.lat - 38.7) < 0.4)
    rows = rows_at(15, scan.lon[own], scan.lat[own], scan.frp[own], "G17")
    assert scan.is_cloudy[own].sum() == 13 and counts(rows[:0], rows) == (1, 0)


def test_real_glint_on_vancouver_island_and_hot_desert_in_arizona_start_no_fire(data):
    tables = [goes.read_table(data / f"goes/{name}_2026.csv.gz") for name in ("west", "south")]
    season = pd.concat(table.rows for table in tables)
    bursts = {
        "2026-06-19 04:30": (-129, 48, -123, 51),
        "2026-08-02 01:30": (-115, 32, -112.8, 35.5),
    }
    for time, box in bursts.items():
        rows = season.assign(time=season.time + (ISSUED - pd.Timestamp(time)))
        rows = evidence(rows[:0], rows[rows.time > ISSUED - 25 * 60 * MINUTE])
        rows = rows[shapely.contains_xy(shapely.box(*box), rows.lon, rows.lat)]
        assert (rows.source == SET_APART).sum() > 100 and (rows.fire == NOBODY).all()
