import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import wfxr
from wfxr.cube.pixels import Pixels
from wfxr.fires import perimeters, tracking

PIXEL = 0.375**2
KM = 1 / 111.2  # degrees of latitude


def rows(*detections, lon=-120.0):
    """Longitudes, latitudes and days, from (day, km east, km north)."""
    day, east, north = np.transpose(detections)
    return np.array([(lon + east * KM + 180) % 360 - 180, north * KM, day])


def track(table):
    return tracking.track(table[0], table[1], table[2].astype(int))


@pytest.mark.parametrize("lon", [-120, 179.999])
@pytest.mark.parametrize(
    ("detections", "fires"),
    [
        ([(0, 0, 0), (1, 1, 0), (2, 2, 0)], [0, 0, 0]),
        ([(0, 0, 0), (0, 3.5, 0)], [0, 1]),
        ([(0, 0, 0), (0, 3, 0), (1, 1.5, 0)], [0, 0, 0]),
        ([(0, 0, 0), (9, 0, 0)], [0, 1]),
        # The old end of a fire flares up, long after the front has left it.
        ([*((day, day, 0) for day in range(20)), (20, 0, 0)], [0] * 21),
    ],
)
def test_what_belongs_to_one_fire(detections, fires, lon):
    assert track(rows(*detections, lon=lon)).tolist() == fires


@given(st.integers(0, 2**32))
def test_later_rows_never_part_a_fire_and_their_order_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    table = rows(*zip(rng.integers(30, size=80), *rng.uniform(0, 20, (2, 80)), strict=True))
    whole, early = track(table), table[2] < 14
    assert (pd.Series(whole[early]).groupby(track(table[:, early])).nunique() == 1).all()
    assert (pd.factorize(track(table[:, ::-1])[::-1])[0] == pd.factorize(whole)[0]).all()


@given(st.integers(0, 2**32))
def test_a_perimeter_is_valid_and_lies_between_its_pixels_and_their_bounds(seed):
    rng = np.random.default_rng(seed)
    pixels = pd.DataFrame(rng.integers(14, size=(60, 2)), columns=["row", "col"]).drop_duplicates()
    pixels["fire"] = np.arange(len(pixels)) % 2
    burned = perimeters.burned_pixels(Pixels.at(pixels.row, pixels.col, fire=pixels.fire))
    for fire, outline in enumerate(perimeters.perimeters_of(burned, 2)):
        row, col = pixels[pixels.fire == fire][["row", "col"]].to_numpy().T
        squares = shapely.union_all(shapely.box(col, row, col + 1, row + 1))
        assert outline.is_valid and (squares - outline).area < 1e-6
        assert (outline - squares.envelope).area < 1e-6


@pytest.mark.parametrize("seed", range(2))
def test_a_season_of_brief_burns_does_not_merge_into_one_fire(seed):
    """1.7 rows a km² over 90 days, as in a savanna."""
    rng, count = np.random.default_rng(seed), 6000
    sizes = rng.geometric(count / (1.7 * 120**2), count)
    day, east, north = np.repeat(rng.uniform(0, [90, 120, 120], (count, 3)), sizes, axis=0).T
    east, north = rng.normal([east, north], 0.35)
    fire = track(rows(*zip(day // 1 + rng.integers(3, size=len(day)), east, north, strict=True)))
    burned = perimeters.burned_pixels(Pixels.at(north // 0.375, east // 0.375, fire=fire))
    assert np.bincount(burned.fire).max() * PIXEL < 500


@pytest.fixture(scope="module")
def strip(make_cube):
    """A fire three pixels high runs east, four pixels a day. A speck went out long ago."""
    fire = np.zeros((9, 40, 60))
    for day in range(5, 9):
        fire[day, 20:23, 4 * day : 4 * day + 4] = 1
    fire[0, 2, 2] = 1
    return make_cube(fire, west=499_875)


def test_a_fire_has_its_size_growth_heading_and_front_and_an_old_one_stays_listed(strip):
    fire, speck = strip.fire.incidents().itertuples()
    assert (fire.status, speck.status, fire.rank, speck.rank) == ("active", "out", 1, 2)
    assert (fire.area_km2, fire.growth_km2) == pytest.approx((48 * PIXEL, 12 * PIXEL))
    assert (fire.heading, fire.advance_km) == (90, pytest.approx(1.5))
    assert fire.geometry.bounds == (499_875 + 7500, 4_500_000 - 8625, 499_875 + 13500, 4_492_500)
    assert fire.front.bounds[0] > fire.geometry.centroid.x and speck.front.is_empty
    assert fire.id.startswith("20210806_40.57") and fire.town == "Lewiston, CA"


def test_expected_growth_is_the_outlook_summed_over_unburned_ground(strip):
    outlook = strip.fire.assume_wind(10, 180).fire.outlook()
    burned = strip.active_fire[5:].max("time").reindex_like(outlook, fill_value=0)
    expected = outlook.burn_probability.where(burned == 0).sum(["y", "x"]) * PIXEL
    fires = strip.fire.incidents(outlook)
    np.testing.assert_allclose(fires.filter(regex="^expected_.*km2").sum(), expected, rtol=1e-4)
    assert fires.low_24h_km2[0] < fires.expected_24h_km2[0] < fires.high_24h_km2[0]
    assert (fires.expected_heading[0] + 30) % 360 < 100  # between north and its own way east


def test_names_depend_on_neither_the_grid_nor_later_rows_and_a_merge_keeps_the_oldest(
    firms_table, firms_csv
):
    ahead = firms_table[:2].assign(longitude=-119.955, acq_date="2021-08-14")
    pd.concat([firms_table, ahead]).to_csv(firms_csv, index=False)
    first, second = "20210813_37.000N_120.000W", "20210814_37.000N_119.955W"
    for crs in ("EPSG:32610", "EPSG:5070"):
        early = wfxr.open_firms(firms_csv, crs=crs, date="2021-08-14").fire.incidents()
        assert sorted(early.id) == [first, second]
    cube = wfxr.open_firms(firms_csv)
    assert cube.fire.incidents().id.tolist() == [first]
    pd.testing.assert_frame_equal(cube.compute().fire.incidents(), cube.fire.incidents())
    assert sorted(cube.fire.incidents(cube.fire.outlook(as_of="2021-08-15")).id) == [first, second]


def test_all_of_a_new_fire_is_growth_with_the_gaps_between_its_detections(opened, burn):
    cube = opened(
        burn("2021-08-05 21:00", range(0, 31, 2), range(0, 31, 3)), as_of="2021-08-06 02:00"
    )
    (fire,) = cube.fire.incidents().itertuples()
    assert fire.growth_km2 == fire.area_km2 == pytest.approx(31 * 31 * PIXEL, rel=0.002)


def test_rank_incidents_and_verify_agree_on_each_fire(opened, burn):
    days = [
        burn(f"2021-08-0{n} 21:00", range(3 * n, 3 * n + 3, 2), [0, 2, 4, 6, 20, 22])
        for n in range(1, 6)
    ]
    cube = opened(pd.concat(days), as_of="2021-08-05 23:00")
    outlook = cube.fire.outlook(as_of="2021-08-04 23:00").compute()
    fires, ranked = cube.fire.incidents(outlook), outlook.fire.rank()
    scores = outlook.fire.verify(cube).xs(24, level="hours").droplevel(0).loc[fires.id]
    assert len(fires) == 2 and ranked.id.tolist() == fires.id.tolist()
    for expected in (ranked.expected_km2, scores.expected_km2):
        np.testing.assert_allclose(expected, fires.expected_24h_km2, rtol=1e-6)
    grown = cube.fire.incidents().set_index("id").growth_km2[fires.id]
    np.testing.assert_allclose(scores.detected_km2, grown, rtol=1e-4)


def test_a_spreading_fire_is_no_industry_and_its_assets_get_a_probability(data):
    path, box = data / "viirs/train/north_america_2026.csv.gz", (-121.2, 47.8, -120.5, 48.2)
    cube = wfxr.open_firms(path, box, as_of="2026-07-22T13:00Z")
    outlook, place = cube.fire.outlook(), gpd.GeoSeries.from_xy([-120.848], [48.014], crs=4326)
    fire = cube.fire.incidents(outlook).iloc[0]
    assert (fire.kind, fire.status) == ("fire", "active") and 5 < fire.area_km2 < 7
    (asset,) = outlook.fire.exposure(place.to_frame("geometry")).itertuples()
    assert (asset.probability_12h, asset.fire) == (1, fire.id)


def test_the_first_ten_fires_of_the_us_hold_no_industry(data):
    cube = wfxr.open_firms(
        data / "viirs/formats/SUOMI_VIIRS_C2_USA_contiguous_and_Hawaii_7d.csv", (-125, 25, -66, 49)
    )
    fires = cube.fire.incidents()
    static = fires[fires.kind != "fire"]
    assert len(static) > 30 and not fires[:10].intersects(static.union_all().buffer(2000)).any()


def test_mapped_perimeters_name_and_join_fires_and_are_no_growth(opened, burn):
    cube = opened(burn("2021-08-05 21:00", [0, 1], [0, 1, 40, 41]), as_of="2021-08-06 02:00")
    large, small = (
        shapely.box(480_000, 4_590_000 - 375 * n, 480_000 + 375 * 42, 4_590_000) for n in (20, 3)
    )
    dates = pd.to_datetime(["2021-08-06 01:00", "2021-08-05 00:00", "2021-08-06 03:00"])
    mapped = gpd.GeoDataFrame(
        {"name": ["Large", "Small", "Later"], "CreateDate": dates},
        geometry=[large, small, large.buffer(3000)],
        crs=32610,
    )
    cube = cube.fire.add_perimeters(mapped)
    outlook = cube.fire.outlook()
    (fire,) = cube.fire.incidents(outlook).itertuples()
    assert (fire.name, fire.growth_km2) == ("Large", 0) and fire.id.startswith("20210805")
    assert fire.area_km2 == pytest.approx(20 * 42 * PIXEL, rel=0.002)
    assert (outlook.burn_probability[0] == 1).sum() == 20 * 42


def test_two_days_of_rows_and_its_perimeter_make_hermits_peak_one_incident(data, tmp_path):
    table = pd.read_csv(data / "viirs/train/north_america_2022.csv.gz")
    table.query("'2022-05-14' <= acq_date <= '2022-05-15'").to_csv(path := tmp_path / "two.csv")
    cube = wfxr.open_firms(path, (-105.8, 35.5, -105.1, 36.3))
    assert len(cube.fire.incidents()) > 5
    fires = cube.fire.add_perimeters(data / "perimeters/nifc_2022.parquet").fire.incidents()
    assert "hermits peak" in fires.name[0].lower() and fires.area_km2[0] > 1000
    assert fires.area_km2[1:].sum() < 5


def test_geostationary_rows_say_what_burns_now_and_draw_no_perimeter(opened, burn, tmp_path):
    cube = opened(burn("2021-08-05 09:00", range(4), [0, 1, 2, 3, 80]), as_of="2021-08-05 19:00")
    lon, lat = cube.fire.incidents()[["longitude", "latitude"]].to_numpy()[0]
    times = pd.date_range("2021-08-05 17:00", "2021-08-05 18:55", freq="5min").repeat(2)
    places = {"longitude": np.tile([lon + 0.02, lon + 0.15], 24), "latitude": lat}
    scans = pd.DataFrame(places).assign(acq_date=times.date, acq_time=times.strftime("%H%M"))
    scans.assign(satellite="G18", frp=300).to_csv(path := tmp_path / "goes.csv")
    watched = cube.fire.add_geostationary(path)
    before = cube.fire.incidents(cube.fire.outlook()).set_index("id")
    after = watched.fire.incidents(watched.fire.outlook()).set_index("id")
    (new,) = after.drop(before.index).itertuples()
    assert (new.status, new.area_km2) == ("unconfirmed", 0) and new.expected_12h_km2 > 0.1
    known = after.loc[before.index]
    assert known.geometry.geom_equals(before.geometry).all()
    np.testing.assert_allclose(known.last_hour_mw, [300, np.nan])  # the other lies beyond the table
    assert known.expected_12h_km2.iloc[0] > 1.5 * before.expected_12h_km2.iloc[0]


def test_a_scene_without_fire_has_no_incidents(make_cube):
    cube = make_cube(np.zeros((2, 20, 20)))
    assert cube.fire.incidents().empty and cube.fire.incidents(cube.fire.outlook()).empty


def test_soberanes_is_one_incident_of_about_its_official_area(data):
    names = set()
    for day in ("2016-07-23", "2016-08-25", None):
        cube = wfxr.open_firms(data / "viirs/test/california_2016.csv.gz", date=day)
        fires = cube.fire.incidents().to_crs(4326).cx[-121.95:-121.45, 36.1:36.48]
        (fire,) = fires[fires.area_km2 > 2].itertuples()
        names.add(fire.id)
    assert len(names) == 1 and fire.area_km2 == pytest.approx(535, rel=0.2)


@pytest.mark.parametrize("load", [False, True])
def test_a_grid_that_follows_the_detections_widens_to_hold_a_perimeter(opened, burn, load):
    cube = opened(burn("2021-08-05 21:00", [0, 1], [0, 1]), as_of="2021-08-06 02:00")
    shapes = [
        shapely.box(480_000, 4_560_000, 555_000, 4_590_000),
        shapely.Point(450_000, 4_620_000).buffer(3000),
    ]
    mapped = gpd.GeoDataFrame({"name": ["Wide", "Cold"]}, geometry=shapes, crs=32610)
    cube = (cube.compute() if load else cube).fire.add_perimeters(mapped)
    outlook, inside = cube.fire.outlook(), gpd.GeoSeries.from_xy([550_000], [4_565_000], crs=32610)
    wide, cold = cube.fire.incidents(outlook).itertuples()
    assert wide.area_km2 == pytest.approx(75 * 30, rel=0.002) and cube.active_fire.notnull().all()
    assert cold.status == "quiet" and np.isnan(cold.expected_24h_km2)
    assert outlook.fire.exposure(inside.to_frame("geometry")).status[0] == "reached"


def test_a_fire_that_is_not_looked_at_is_unknown_and_its_outlook_does_not_fade(make_cube):
    fire = np.full((9, 64, 64), np.nan)
    fire[:4] = 0
    for day in range(4):
        fire[day, 20:30, 20 + 3 * day : 23 + 3 * day] = 1
    cubes = [make_cube(fire[:days]) for days in (5, 9)]
    (seen,), (unseen,) = (cube.fire.incidents(cube.fire.outlook()).itertuples() for cube in cubes)
    assert (seen.status, unseen.status, unseen.last_look) == (
        "active",
        "unknown",
        pd.Timestamp("2021-08-05"),
    )
    assert unseen.growth_km2 == pytest.approx(30 * PIXEL)
    assert 1.5 < unseen.expected_24h_km2 / seen.expected_24h_km2 < 5  # five days' growth
