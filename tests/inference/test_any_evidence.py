"""Outlooks in towns and on lakes, through a silence, and from evidence other than VIIRS's."""

import json
import weakref

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import ndimage

import wfxr
from wfxr.cube.environment import built_up, water
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.errors import InputError

ISSUED = "2026-07-15T23:30Z"
RANGE = -117.2, 42.6  # open country in Oregon


def rows(times, lon, lat, size=(12, 4), **columns):
    """Simulated rows: at each time, a rectangle of pixels north and east of a place."""
    row, col = (at.ravel() for at in np.indices(size))
    places = {
        "longitude": lon + col * 0.00337 / np.cos(np.radians(lat)),
        "latitude": lat + row * 0.00337,
    }
    table = pd.DataFrame(places).merge(pd.DataFrame({"at": pd.to_datetime(times)}), how="cross")
    at = table.pop("at").dt
    clock = {"acq_date": at.strftime("%Y-%m-%d"), "acq_time": at.strftime("%H%M")}
    return table.round(5).assign(**clock, **{"satellite": "N20", "frp": 50} | columns)


@pytest.fixture
def cube_of(tmp_path):
    def cube_of(*tables, as_of=ISSUED):
        pd.concat(tables).to_csv(tmp_path / "fires.csv", index=False)
        return wfxr.open_firms(tmp_path / "fires.csv", as_of=as_of)

    return cube_of


def at(outlook, lon, lat):
    x, y = transformer(LONLAT, Grid.of(outlook).crs).transform(lon, lat)
    return float(outlook.burn_probability[-1].sel(x=x, y=y, method="nearest"))


def by_name(cube):
    return cube.fire.incidents(cube.fire.outlook()).set_index("name")


def grid_over(west, south, east, north, crs):
    corners = transformer(LONLAT, crs).transform([west, east], [south, north])
    return Grid.covering(crs, *corners, margin=0)


def test_built_up_ground_is_that_of_the_file_and_its_depth_about_the_distance_to_dark():
    grid = grid_over(-112.6, 33.1, -111.5, 33.9, "EPSG:32612")  # Phoenix, over several tiles
    classes, depths = (own.over(grid, grid.box) for own in (built_up.CLASSES, built_up.DEPTHS))
    row, col = np.random.default_rng(0).integers(0, grid.shape, (300, 2)).T
    places = transformer(LONLAT, "EPSG:3857").transform(*grid.lonlat(row, col))
    sampled = np.ravel(list(built_up._file().open().sample(zip(*places, strict=True))))
    assert (classes[row, col] == sampled).mean() > 0.97 and set(sampled) == {0, 1, 2}
    straight = ndimage.distance_transform_edt(classes > 0).clip(max=built_up.DEEPEST)
    assert np.percentile(abs(depths - straight)[16:-16, 16:-16], 99) < 2


@pytest.mark.parametrize("meridian", [0, built_up.SIDE])
def test_lights_are_read_across_the_180th_meridian(meridian):
    rows = 35_700, 35_900  # Vanua Levu
    whole = built_up._file().open().read(1, window=(rows, (0, built_up.SIDE)))
    lights = built_up._lights(*rows, meridian - 200, meridian + 100)
    assert lights.any() and (lights == np.roll(whole, 200, axis=1)[:, :300]).all()


def test_lights_that_were_decoded_far_away_are_let_go():
    first = weakref.ref(built_up._reader((0, 0)))
    for left in range(0, built_up.SIDE, built_up.READER_PIXELS):
        built_up._lights(30_000, 30_010, left, left + 10)
    assert first() is None


def test_a_gale_burns_into_a_city_and_stalls_there(cube_of):
    def in_a_north_wind(speed, *place):
        cube = cube_of(rows(["2026-07-15 09:40"], *place, (6, 20)), as_of="2026-07-15T14:00Z")
        return cube.fire.assume_wind(speed, 0).fire.outlook().compute()

    hills = -117.68, 34.17  # above Upland, California
    gale, breeze, dark = (
        in_a_north_wind(*case) for case in [(18, *hills), (3, *hills), (18, *RANGE)]
    )
    edge, deep, beyond = (at(gale, -117.64, lat) for lat in (34.155, 34.08, 34.0))
    assert edge > 0.3 and 0 < deep < 0.02 and beyond < 0.002
    assert at(dark, RANGE[0] + 0.04, RANGE[1] - 0.09) > 10 * deep
    # Two kilometres in, a town holds back a gale's fire little, and a breeze's much.
    assert at(gale, -117.64, 34.15) > 0.8 * at(dark, RANGE[0] + 0.04, RANGE[1] - 0.02)
    assert at(breeze, -117.64, 34.15) < 0.15
    assert (gale.burn_probability.diff("horizon") >= 0).all()


@pytest.mark.parametrize(("place", "burns"), [((-120.42, 41.93), True), ((-124.6, 41.0), False)])
def test_ground_by_repeated_detections_can_burn_on_a_lake_and_not_at_sea(cube_of, place, burns):
    outlook = cube_of(rows(["2026-07-15 21:00"], *place, (3, 3))).fire.outlook().compute()
    grid, values = Grid.of(outlook), outlook.burn_probability.values[-1]
    wet = water.water_over(grid, grid.box) == water.OPEN_WATER
    distance = ndimage.distance_transform_edt(values < 1)
    assert wet[distance <= 2].all()  # Goose Lake, which is often dry; and the Pacific
    assert (values[distance == 1] > 0).all() == burns and not values[wet & (distance > 12)].any()


def test_a_fire_goes_on_through_an_outage_of_the_scans(cube_of, tmp_path):
    def expected(last_scan):
        times = pd.date_range("2026-07-15 17:00", last_scan, freq="5min")
        places = [(RANGE[0] + east, RANGE[1] + north) for east in (0, 0.03) for north in (0, 0.03)]
        scans = pd.concat(rows(times, *at, (1, 1), satellite="G18", frp=900) for at in places)
        scans.to_csv(tmp_path / "goes.csv", index=False)
        cube = cube_of(rows(["2026-07-15 09:30", "2026-07-15 21:00"], *RANGE))
        return by_name(cube.fire.add_geostationary(tmp_path / "goes.csv")).expected_24h_km2.max()

    assert 0.7 < expected("2026-07-15 20:30") / expected("2026-07-15 23:15") < 1.4


def test_each_day_unseen_adds_to_the_growth_and_its_range(cube_of):
    seen = rows(pd.date_range(end="2026-07-15 21:00", periods=4, freq="12h"), *RANGE)

    def after(days):
        cube = cube_of(seen, as_of="2026-07-15T22:00Z")
        later = pd.date_range(cube.indexes["time"][0], f"2026-07-{15 + days}")
        return by_name(cube.drop_vars("as_of").reindex(time=later)).iloc[0]

    table = pd.DataFrame([after(days) for days in (1, 3, 5)])
    assert (table["expected_24h_km2"].diff()[1:] > 0).all()
    assert ((table["high_24h_km2"] - table["low_24h_km2"]).diff()[1:] > 0).all()


@pytest.mark.parametrize(
    ("facts", "burns"),
    [
        ({"date": "2026-07-15T23:00Z"}, True),
        ({"date": "2026-07-15T23:00Z", "PercentContained": 40, "status": "Out of Control"}, True),
        ({"date": "2026-07-15T15:00Z"}, False),  # VIIRS has passed since, and saw nothing
        ({}, False),
        ({"date": "2026-07-15T23:00Z", "PercentContained": 100}, False),
        ({"date": "2026-07-15T23:00Z", "ContainmentDateTime": "2026-07-15T22:00Z"}, False),
        ({"date": "2026-07-15T23:00Z", "stage_of_control": "UC"}, False),
    ],
)
def test_a_perimeter_burns_if_it_is_fresh_and_not_contained(cube_of, facts, burns):
    shape = shapely.Point(RANGE[0] + 0.6, RANGE[1]).buffer(0.015)
    mapped = gpd.GeoDataFrame([facts | {"name": "Sage", "geometry": shape}], crs=LONLAT)
    cube = cube_of(rows(["2026-07-15 21:00"], *RANGE)).fire.add_perimeters(mapped)
    fire = by_name(cube).loc["Sage"]
    assert (fire.status, fire.expected_24h_km2 > 1) == ("active" if burns else "quiet", burns)


def test_only_the_edge_that_has_moved_burns(cube_of):
    old = shapely.box(RANGE[0] + 0.6, RANGE[1], RANGE[0] + 0.8, RANGE[1] + 0.05)
    shapes = [old, old.union(shapely.affinity.translate(old, 0.04))]
    dates = {"name": "Sage", "date": ["2026-07-14T06:00Z", "2026-07-15T23:00Z"]}
    mapped = gpd.GeoDataFrame(dates, geometry=shapes, crs=LONLAT)
    outlook = cube_of(rows(["2026-07-15 21:00"], *RANGE)).fire.add_perimeters(mapped).fire.outlook()
    head, heel = (at(outlook, RANGE[0] + east, RANGE[1] + 0.025) for east in (0.848, 0.592))
    assert head > 0.2 > 10 * heel


def test_an_ignition_is_a_what_if_of_its_own_and_survives_a_store(cube_of, tmp_path):
    plain = cube_of(rows(["2026-07-15 21:00"], *RANGE))
    lit = plain.fire.add_ignition(RANGE[0] + 0.03, RANGE[1]).fire.add_ignition(-116.3, 42.9)
    outlook, fires = lit.fire.outlook(), by_name(lit)
    assert outlook.what_if and "2 fire(s) are assumed" in outlook.notes
    assert sorted(fires.index) == ["", "Ignition 1", "Ignition 2"] and fires["going"].all()
    assert fires.loc["", "id"] == by_name(plain).loc["", "id"]
    lit.fire.to_zarr(tmp_path / "cube.zarr")
    again = xr.open_zarr(tmp_path / "cube.zarr").fire.outlook()
    np.testing.assert_allclose(again.burn_probability, outlook.burn_probability, atol=1e-6)


def test_an_ignition_needs_no_detections_and_runs_downwind(run, tmp_path):
    options = "--wind", 15, 270, "--as-of", "2026-07-16T00:00Z", "--out", tmp_path
    assert run("outlook", "--ignition", *RANGE, "--ignition", -116.5, 43, *options)[0] == 0
    content = json.loads((tmp_path / "briefing.json").read_text())
    assert content["what_if"] and len(content["fires"]) == 2
    for fire in content["fires"]:
        assert 20 < fire["expected_24h_km2"] < 150 and 60 < fire["expected_heading"] < 120
        assert fire["card"]["now"] == ["It is assumed to start now, and not to be caught."]


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        (RANGE[::-1], "Longitude comes first"),
        ((-130, 42), "not on land"),
        ((20, 45), "off the map"),
    ],
)
def test_an_ignition_in_no_likely_place_is_refused(cube_of, place, cause):
    with pytest.raises(InputError, match=cause):
        cube_of(rows(["2026-07-15 21:00"], *RANGE)).fire.add_ignition(*place)


@pytest.mark.parametrize(("viirs_until", "stays"), [([23, 0], True), ([24, 12], False)])
def test_a_blow_up_that_only_scans_saw_stays_until_viirs_has_passed(
    cube_of, tmp_path, viirs_until, stays
):
    times = pd.date_range("2026-07-15 21:45", "2026-07-15 22:45", freq="5min")
    rows(times, *RANGE, (1, 1), satellite="G18", frp=9000).to_csv(tmp_path / "g.csv", index=False)
    cube = cube_of(rows(["2026-07-15 21:00"], -117.9, 42.6), as_of="2026-07-16T12:00Z")
    cube = cube.assign_coords(observed_until=("time", viirs_until))
    cube = cube.fire.add_geostationary(tmp_path / "g.csv")
    outlook = cube.fire.outlook(as_of="2026-07-16T12:00Z")
    assert ("unconfirmed" in set(cube.fire.incidents(outlook)["status"])) == stays
    assert outlook.unknown.any() == stays


def test_an_ignition_in_one_region_makes_the_whole_scene_a_what_if(tmp_path):
    places = RANGE, (135, -25)
    pd.concat(rows(["2026-07-15 21:00"], *at) for at in places).to_csv(path := tmp_path / "f.csv")
    wfxr.run_outlook(path, tmp_path / "out", as_of=ISSUED, ignition=(135.2, -25))
    assert json.loads((tmp_path / "out/briefing.json").read_text())["what_if"]
    assert xr.open_zarr(tmp_path / "out/outlook.zarr").what_if
