import io
import json

import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr

from wfxr.cube.detections import CLOUDY
from wfxr.errors import InputError
from wfxr.sources.detections import goes

ISSUED, MINUTE = pd.Timestamp("2026-08-14 21:00"), pd.Timedelta(minutes=1)
CALIFORNIA, FLORIDA, SPAIN = (-122, 37, -120, 39), (-83, 27, -81, 29), (-8, 38, -2, 42)


@pytest.fixture
def buckets(goes_buckets):
    """Scans from 20:41:17 to 21:21:17. By 21:00, three are out."""
    goes_buckets.scan_between(ISSUED - 20 * MINUTE, ISSUED + 20 * MINUTE)
    goes_buckets.fires = [(-82.0, 28.0, 50)]
    return goes_buckets


@pytest.fixture
def short_day(monkeypatch):
    """Ask for so few scans that those of `buckets` leave no hole."""
    monkeypatch.setattr("wfxr.sources.detections.goes.buckets.HISTORY", 50 * MINUTE)


def minutes(scans):
    """The covered spans, in whole minutes after 21:00."""
    spans = scans.covered[["start", "end"]].apply(lambda times: (times - ISSUED) // MINUTE)
    return spans.to_numpy().tolist()


def test_a_hot_pixel_lands_where_pyproj_puts_it(buckets):
    places = {"G19": (-105.4, 35.8), "G18": (-155.3, 19.4)}
    buckets.fires = lambda satellite, start: [(*places[satellite], 75)]
    rows = goes.fetch_scans(None, ISSUED).rows
    for satellite, place in places.items():
        content = buckets.abi_file(satellite, ISSUED, [(*place, 75)])
        file = xr.open_dataset(io.BytesIO(content), engine="h5netcdf")
        projection = file.goes_imager_projection.attrs
        (row,), (col,) = np.nonzero(file.Mask.values == 10)
        metres = np.array([file.x[col], file.y[row]], float) * 35_786_023
        centre = pyproj.Proj(pyproj.CRS.from_cf(projection))(*metres, inverse=True)
        found = rows.loc[rows.satellite == satellite, ["lon", "lat"]].to_numpy()
        assert len(found) == 3 and abs(found - centre).max() < 1e-3
        assert abs(found - place).max() < 0.025
    assert rows.time.dtype == "M8[ns]" and (rows.frp == 75).all()
    assert rows.time.iloc[0] == pd.Timestamp("2026-08-14 20:41:17")


def test_unlikely_pixels_are_left_out_cloudy_ones_are_marked_and_power_may_be_unknown(buckets):
    codes = [10, 11, 12, 13, 14, 15, 30, 31, 32, 33, 34, 35, 200]
    buckets.fires = [(-82, 25 + n / 2, -9 if c == 11 else c, c) for n, c in enumerate(codes)]
    rows = goes.fetch_scans(FLORIDA, ISSUED).rows
    assert set(rows.frp.fillna(0)) == {10, 0, 12, 13, 14, 30, 31, 32, 33, 34}
    assert set(rows.frp[rows.type == CLOUDY]) == {12, 32}


def test_cached_scans_that_list_no_cloudy_pixels_are_read(buckets, tmp_path):
    fetched = goes.fetch_scans(FLORIDA, ISSUED).rows
    for file in tmp_path.glob("cache/goes-1/**/*.nc.json"):
        stored = json.loads(file.read_text())
        file.write_text(json.dumps({key: stored[key] for key in ("pixels", "area")}))
    buckets.requests.clear()
    assert goes.fetch_scans(FLORIDA, ISSUED).rows.equals(fetched) and not buckets.downloads()


def test_a_cloudy_view_takes_no_power_from_a_clear_one(buckets):
    views = {"G19": [(-110, 33, 20)], "G18": [(-110 + n / 40, 33, -9, 32) for n in range(3)]}
    buckets.fires = lambda name, _: views[name]
    rows = goes.fetch_scans(None, ISSUED).rows
    assert rows.frp[rows.type != CLOUDY].tolist() == [20] * 3 and (rows.type == CLOUDY).any()


def test_a_fire_that_both_satellites_see_is_one_row_the_stronger(buckets):
    grid = [(-110 + n / 10, 33 + n / 17) for n in range(12)]
    buckets.starts = buckets.starts[2:3]
    both = {}
    for name, power in {"G19": 20, "G18": 90}.items():
        scan = goes.abi.read_scan(buckets.abi_file(name, ISSUED, [(*at, power) for at in grid]))
        both[name] = set(zip(scan.lon // 0.02, scan.lat // 0.02, strict=True))
    buckets.fires = lambda name, _: [(*at, 20 if name == "G19" else 90) for at in grid]
    counts = goes.fetch_scans(None, ISSUED).rows.satellite.value_counts()
    shared = len(both["G18"] & both["G19"])
    assert shared and counts.to_dict() == {"G18": 12, "G19": 12 - shared}
    assert goes.fetch_scans(None, ISSUED).rows.frp.sum() == 12 * 90


def test_the_area_is_each_sectors_footprint(buckets):
    covered = goes.fetch_scans(None, ISSUED).covered
    east, west = covered.area
    places = {
        "Miami": (-80, 26),
        "Fresno": (-120, 37),
        "Hilo": (-155, 20),
        "Pacific": (178.5, 52.5),
    }
    places |= {"Fairbanks": (-148, 65), "Bogota": (-74, 5)}
    seen = [{k for k, at in places.items() if shapely.contains_xy(a, *at)} for a in (east, west)]
    assert seen == [{"Miami", "Fresno"}, {"Fresno", "Hilo", "Pacific"}]
    assert west.is_valid and west.bounds[::2] == (-180, 180)
    assert shapely.get_num_coordinates(covered.area.to_numpy()).max() < 500


def test_a_satellite_that_cannot_see_the_box_is_not_asked(buckets):
    nothing = goes.fetch_scans(SPAIN, ISSUED)
    assert nothing.rows.empty and nothing.covered.empty and not buckets.requests
    assert nothing.rows.time.dtype == nothing.covered.start.dtype == "M8[ns]"
    goes.fetch_scans(FLORIDA, ISSUED)
    assert all(path.startswith("/noaa-goes19/") for path, _ in buckets.requests)
    assert [goes.sees(box) for box in (SPAIN, FLORIDA, None)] == [False, True, True]


def test_a_rerun_after_ten_minutes_fetches_two_scans_a_satellite(buckets, short_day):
    first = goes.fetch_scans(CALIFORNIA, ISSUED)
    buckets.requests.clear()
    second = goes.fetch_scans(CALIFORNIA, ISSUED + 10 * MINUTE)
    assert minutes(first) == [[-19, -4]] * 2 and minutes(second) == [[-19, 6]] * 2
    assert len(buckets.downloads()) == 4 and not first.notes and not second.notes
    listed = {path[-5:-3] for path, _ in buckets.requests if "?" in path}
    assert listed == {"20", "21"}


def test_only_the_last_day_is_read_over_any_pages_and_old_days_are_pruned(buckets, tmp_path):
    (old := tmp_path / "cache/goes-1/2026-08-10/G19").mkdir(parents=True)
    buckets.page_size = 2
    buckets.starts = buckets.starts[:3].union(buckets.starts[:3] - (24 * 60 + 15) * MINUTE)
    assert minutes(goes.fetch_scans(FLORIDA, ISSUED)) == [[-1469, -1459], [-19, -4]]
    assert not old.exists()


@pytest.mark.parametrize("mode", ["down", "slow", "cut", "html"])
@pytest.mark.parametrize("broken", ["", ".nc"])
def test_a_broken_server_leaves_the_cache_and_one_note(buckets, request, mode, broken):
    goes.fetch_scans(FLORIDA, ISSUED)
    request.getfixturevalue("impatient")
    buckets.mode = lambda path, _: mode if path.endswith(broken) else None
    scans = goes.fetch_scans(FLORIDA, ISSUED + 10 * MINUTE)
    assert len(scans.rows) == 3 and minutes(scans) == [[-19, -4]]
    assert len(scans.notes) == 1 and scans.notes[0].startswith("DEGRADED: ")


def test_a_damaged_scan_is_not_covered_and_is_fetched_again(buckets, short_day, tmp_path):
    path = f"/noaa-goes19/{buckets.key('G19', buckets.starts[1])}"
    buckets.files[path] = buckets.abi_file("G19", ISSUED, [])[:9000]
    scans = goes.fetch_scans(FLORIDA, ISSUED)
    assert minutes(scans) == [[-19, -14], [-9, -4]] and "damaged" in scans.notes[0]
    buckets.files.clear()
    for file in tmp_path.glob("cache/goes-1/**/*.json"):
        file.write_bytes(b"")
    scans = goes.fetch_scans(FLORIDA, ISSUED)
    assert minutes(scans) == [[-19, -4]] and not scans.notes


def test_a_bucket_that_has_fallen_behind_is_named(buckets):
    buckets.starts = buckets.starts[:1]
    (note,) = goes.fetch_scans(FLORIDA, ISSUED + 10 * MINUTE).notes
    assert note == "DEGRADED: GOES-East's scans end at 2026-08-14 20:41 UTC."


@pytest.mark.parametrize(("older", "since"), [([-1430], "08-13 21:10"), ([], "08-13 20:30")])
def test_a_hole_in_the_listing_is_named_and_listed_again(buckets, older, since):
    recent = buckets.starts
    buckets.starts = recent.union(pd.DatetimeIndex([ISSUED + n * MINUTE for n in older]))
    (note,) = goes.fetch_scans(FLORIDA, ISSUED).notes
    assert note == f"DEGRADED: GOES-East has no scans from 2026-{since} to 2026-08-14 20:41 UTC."
    buckets.starts = buckets.starts.union([ISSUED - 600 * MINUTE])
    assert [-600, -595] in minutes(goes.fetch_scans(FLORIDA, ISSUED))


@pytest.mark.parametrize(
    ("day", "codes"),
    [
        ("2022-08-14", {"G16", "G17"}),
        ("2024-08-14", {"G16", "G18"}),
        ("2025-08-14", {"G18", "G19"}),
    ],
)
def test_east_and_west_are_the_satellites_of_the_date(buckets, table, day, codes):
    issued = pd.Timestamp(f"{day} 21:00")
    buckets.scan_between(issued - 10 * MINUTE, issued)
    buckets.fires = [(-82, 28, 50), (-155.3, 19.4, 50)]
    assert set(goes.fetch_scans(None, issued).rows.satellite) == codes
    assert {f"G{path[10:12]}" for path, _ in buckets.requests} == codes
    path = table({1: 2}, satellite=["GOES-EAST", "GOES-West"], longitude=[-90, -120], acq_date=day)
    assert set(goes.read_table(path).rows.satellite) == codes


@pytest.mark.parametrize(("satellite", "count"), [("G16", 4), ("G17", 40), ("G18", 0)])
def test_real_files_of_abi_are_decoded(data, satellite, count):
    (path,) = (data / "goes/abi").glob(f"*_{satellite}_*.nc")
    scan = goes.abi.read_scan(path.read_bytes())
    assert len(scan.lon) == count and shapely.contains_xy(scan.area, scan.lon, scan.lat).all()
    if satellite == "G17":  # the Kincade fire
        pixel = np.nanargmin(abs(scan.frp - 1948.77))
        found = scan.lon[pixel], scan.lat[pixel], scan.frp[pixel]
        assert found == pytest.approx((-122.693, 38.712, 1948.77), abs=0.005)


def test_a_bucket_that_catches_up_is_read_whole(buckets):
    starts, later = buckets.starts, ISSUED + 180 * MINUTE
    buckets.starts = starts[:1]
    goes.fetch_scans(FLORIDA, later)
    buckets.starts = starts
    assert len(goes.fetch_scans(FLORIDA, later).rows) == len(starts)


@pytest.mark.parametrize("code", [-99, 0, 120])
def test_a_scan_that_is_half_empty_covers_nothing(buckets, code):
    with h5py.File(content := io.BytesIO(buckets.abi_file("G19", ISSUED, [])), "r+") as file:
        file["Mask"][750:] = code
    buckets.files[f"/noaa-goes19/{buckets.key('G19', buckets.starts[1])}"] = content.getvalue()
    assert minutes(goes.fetch_scans(FLORIDA, ISSUED)) == [[-19, -14], [-9, -4]]


@pytest.fixture
def table(tmp_path):
    def write(counts, **columns):
        """`counts` gives the number of rows at each minute after 21:00."""
        times = pd.DatetimeIndex([ISSUED + m * MINUTE for m, n in counts.items() for _ in range(n)])
        rows = {"latitude": 40 + np.arange(len(times)) / 50, "longitude": -120.0, "frp": 30}
        rows |= {"acq_date": times.strftime("%Y-%m-%d"), "acq_time": times.strftime("%H%M")}
        pd.DataFrame(rows | {"satellite": "G18"} | columns).to_csv(tmp_path / "a.csv", index=False)
        return tmp_path / "a.csv"

    return write


def test_a_table_keeps_its_confident_geostationary_rows(table):
    path = table(
        {1: 6},
        satellite=["G18FRP", "GOES-19", "Met12", "N20", "Aqua", "G18"],
        confidence=["good", "high", "88", "n", "90", "low"],
    )
    scans = goes.read_table(path)
    assert scans.rows.satellite.tolist() == ["G18", "G19", "MET12"]
    assert (scans.rows.time == ISSUED + MINUTE).all() and scans.notes[0].endswith("left out: 2.")
    assert scans.covered.area[0].bounds == pytest.approx((-120.1, 39.9, -119.9, 40.2))
    assert len(goes.read_table(table({1: 2}, satellite="", instrument="ABI")).rows) == 2


@pytest.mark.parametrize("counts", [{1: 2}, {}])
def test_a_table_without_geostationary_rows_is_refused(table, counts):
    with pytest.raises(InputError, match="no rows of a geostationary satellite"):
        goes.read_table(table(counts, satellite="N20"))


def test_a_table_covers_a_box_across_180(table):
    area = goes.read_table(table({1: 2}, longitude=[179.5, -179.95])).covered.area[0]
    assert shapely.contains_xy(area, [179.45, -179.9, 0], 40).tolist() == [True, True, False]


def test_a_silence_is_lost_after_a_busy_scan_whatever_comes_later(table):
    counts = {1: 1, 31: 9, 36: 9, 61: 2, 91: 1}
    assert minutes(goes.read_table(table(counts))) == [[1, 41], [61, 96]]
    assert minutes(goes.read_table(table(counts | {91: 50, 121: 1})))[:2] == [[1, 41], [61, 96]]


def test_a_list_of_scans_says_exactly_which_were_lost(table, tmp_path):
    made = [ISSUED + n * MINUTE for n in (-4, 1, 6, 11, 21, 26, 31)]
    pd.DataFrame({"scan_utc": made}).to_csv(listed := tmp_path / "scans.csv", index=False)
    assert minutes(goes.read_table(table({1: 9, 26: 1}), listed)) == [[1, 16], [21, 31]]


def test_a_real_table_is_read_whole(data):
    scans = goes.read_table(data / "goes/north_2026.csv.gz", data / "goes/scans.csv.gz")
    assert len(scans.rows) == 89_394 and set(scans.rows.satellite) == {"G18", "G19"}
    assert scans.covered.start[0] == pd.Timestamp("2026-05-31 21:36") and len(scans.covered) > 50
