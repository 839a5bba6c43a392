import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import wfxr
from wfxr.incidents import heat, perimeters, tracking

PIXEL = 0.375**2
KM = 1 / 111.2  # degrees of latitude


def rows(*detections, lon=-120.0, lat=0.0):
    """From (day, km east, km north), at night."""
    day, east, north = np.transpose(detections)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2021-08-01") + pd.to_timedelta(day, "D"),
            "lon": (lon + east * KM + 180) % 360 - 180,
            "lat": lat + north * KM,
            "hour": (1.5 - lon / 15) % 24,
            "frp": 2.0,
        }
    )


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
    assert tracking.track(rows(*detections, lon=lon)).tolist() == fires


@given(st.integers(0, 2**32))
def test_later_rows_never_part_a_fire_and_their_order_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    table = rows(*zip(rng.integers(30, size=80), *rng.uniform(0, 20, (2, 80)), strict=True))
    whole, early = tracking.track(table), (table.day < "2021-08-15").to_numpy()
    assert (pd.Series(whole[early]).groupby(tracking.track(table[early])).nunique() == 1).all()
    assert (pd.factorize(tracking.track(table[::-1])[::-1])[0] == pd.factorize(whole)[0]).all()


@given(st.integers(0, 2**32))
def test_a_perimeter_is_valid_and_lies_between_its_pixels_and_their_bounds(seed):
    rng = np.random.default_rng(seed)
    pixels = pd.DataFrame(rng.integers(14, size=(60, 2)), columns=["row", "col"]).drop_duplicates()
    pixels["fire"] = np.arange(len(pixels)) % 2
    for fire, outline in enumerate(perimeters.perimeters(pixels, 2)):
        row, col = pixels[pixels.fire == fire][["row", "col"]].to_numpy().T
        squares = shapely.union_all(shapely.box(col, row, col + 1, row + 1))
        assert outline.is_valid and (squares - outline).area < 1e-6
        assert (outline - squares.envelope).area < 1e-6


def test_a_works_and_a_volcano_stay_put_and_a_creeping_fire_does_not():
    works = rows(*((day, east, 0) for day in range(7) for east in (0, 1, 2, 3)))
    creeping = rows(*((day, 0.7 * day, 50 + north) for day in range(7) for north in (0, 0.4)))
    eruption = rows((3, 0, 0), (3, 1, 1), lon=-155.28, lat=19.41)
    tables = works, creeping, eruption
    assert heat.is_static(pd.concat(tables)).tolist() == [True] * 28 + [False] * 14 + [True] * 2


@pytest.mark.parametrize(("days", "static"), [(7, False), (40, True)])
def test_a_wide_site_and_its_neighbour_count_as_wildfire_for_a_month(days, static):
    square = np.mgrid[:10, :10].reshape(2, -1).T * 0.4  # 14 km² of pixels
    wide = rows(*((day, *place) for day in range(days) for place in square))
    assert set(heat.is_static(wide)) == {static}
    run = rows(*((n, 0.4 * n, 0.4 * north) for n in range(14) for north in range(8)))
    near, far = (rows(*((day, 0, north) for day in range(days))) for north in (-5, -20))
    found = heat.is_static(pd.concat([run, near, far]))
    assert found.tolist() == [False] * len(run) + [static] * days + [True] * days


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
