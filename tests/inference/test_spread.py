"""What must hold of any outlook, in winds of up to 25 m/s."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import wfxr
from wfxr.cube.environment.water import OPEN_WATER, water_over
from wfxr.cube.space.grid import Grid

ISSUED, WEST, NORTH = "2021-08-05 13:00", 480_000, 4_590_000
MALIBU = 339_000, 3_773_250  # in UTM zone 11, 4 km from the sea
winds = given(speed=st.floats(0.5, 25), direction=st.floats(0, 360))


@pytest.fixture(scope="module")
def going(burn):
    """Rows of a fire whose straight front has moved south for two days."""

    def going(cols=range(24), **options):
        times = pd.date_range(end="2021-08-05 09:30", periods=4, freq="12h")
        return pd.concat(
            burn(time, [2 * n, 2 * n + 1], cols, **options) for n, time in enumerate(times)
        )

    return going


@pytest.fixture(scope="module")
def lone(opened, going):
    return opened(going(), as_of=ISSUED)


def fires_of(cube, speed, direction):
    cube = cube.fire.assume_wind(speed, direction)
    return cube.fire.incidents(cube.fire.outlook()).set_index("id")


def test_it_is_one_inside_the_perimeter_of_a_fire_that_is_not_out_and_nowhere_else(
    opened, burn, going
):
    ring = burn("2021-08-05 09:30", range(30, 36), range(6)).query(
        "~(480_375 < x < 481_875 and 4_576_875 < y < 4_578_375)"
    )
    cube = opened(pd.concat([burn("2021-07-01 09:30", [60], [60]), going(), ring]), as_of=ISSUED)
    assert ((cube.fire.outlook().burn_probability == 1).sum(["y", "x"]) == 8 * 24 + 36).all()


@settings(max_examples=5)
@winds
@example(speed=25, direction=20)
def test_open_water_has_none(opened, going, speed, direction):
    cube = opened(going(corner=MALIBU), 32611, as_of=ISSUED).fire.assume_wind(speed, direction)
    for result in (cube.fire.outlook().burn_probability, cube.fire.forecast().fire_probability):
        grid, values = Grid.of(result), result.values
        wet = water_over(grid, grid.box) == OPEN_WATER
        assert not values[:, wet].any() and values[-1, ndimage.binary_dilation(wet)].any()


@settings(max_examples=8)
@winds
@example(speed=25, direction=0)
def test_beyond_4_km_the_probability_does_not_rise_along_a_ray(lone, speed, direction):
    maps = lone.fire.assume_wind(speed, direction).fire.outlook().burn_probability.compute()
    burned = maps.values[0] == 1
    distance, middle = ndimage.distance_transform_edt(~burned), ndimage.center_of_mass(burned)
    angles, steps = np.radians(np.arange(0, 360, 7.5))[:, None], np.arange(170)
    rays = middle[0] + steps * np.sin(angles), middle[1] + steps * np.cos(angles)
    far = ndimage.map_coordinates(distance, rays, order=1) * 0.375 > 4
    for layer in maps.values:
        along = np.where(far, ndimage.map_coordinates(layer, rays, order=1), np.nan)
        assert np.nanmax(along - np.fmin.accumulate(along, axis=1)) <= 0.01


@settings(max_examples=6)
@given(speed=st.floats(0.5, 25), gap=st.integers(20, 70))
@example(speed=25, gap=20)
def test_a_speck_downwind_takes_little_of_a_large_fires_growth(
    opened, burn, going, lone, speed, gap
):
    specks = burn("2021-08-05 09:30", [8 + gap], [4, 20], frp=3)
    alone, beside = (
        fires_of(c, speed, 0) for c in (lone, opened(pd.concat([going(), specks]), as_of=ISSUED))
    )
    assert len(beside) == 3
    expected = [table.loc[alone.index].filter(regex="^expected.*km2") for table in (beside, alone)]
    np.testing.assert_allclose(*expected, rtol=0.1)


@settings(max_examples=4)
@given(
    direction=st.floats(0, 360),
    speeds=st.lists(st.integers(0, 25), min_size=3, max_size=3, unique=True),
)
def test_more_wind_never_gives_less_and_no_range_falls_with_the_horizon(lone, direction, speeds):
    table = pd.concat(fires_of(lone, speed, direction) for speed in sorted(speeds))
    assert (np.diff(table.filter(regex="^expected.*km2"), axis=0) > 0).all()
    for end in ("low", "expected", "high"):
        assert (np.diff(table.filter(regex=f"^{end}.*km2"), axis=1) >= 0).all()


@pytest.mark.parametrize("tilt", [0, 30_000])
def test_only_embers_get_past_a_barrier_and_fire_goes_round_a_short_one(lone, tilt):
    def outlook(reach):
        ends = [
            (WEST + 4500 + n * reach, NORTH - 7000 + n * tilt * reach / 90_000) for n in (-1, 1)
        ]
        line = gpd.GeoDataFrame(geometry=[shapely.LineString(ends)], crs=32610)
        return windy.fire.add_barriers(line).fire.outlook()

    windy, beyond = lone.fire.assume_wind(20, 0), {"x": WEST + 4687.5, "y": NORTH - 10_312.5}
    free, short, long = (
        one.burn_probability[-1].sel(beyond)
        for one in (windy.fire.outlook(), outlook(5500), outlook(90_000))
    )
    assert long < 0.002 < short < 0.8 * free
    assert outlook(5500).what_if and "WHAT-IF: 1 barrier" in outlook(5500).notes


def test_imagery_of_other_ground_and_scans_of_other_places_change_nothing(
    lone, tile_mirror, tmp_path
):
    (path := tmp_path / "goes.csv").write_text(
        "latitude,longitude,acq_date,acq_time,satellite,frp\n30,-100,2021-08-05,1200,G16,50\n"
    )
    (tmp_path / "imagery/8/0").mkdir(parents=True)
    (tmp_path / "imagery/8/0/0.jpeg").write_bytes(tile_mirror.jpeg(0, 0))
    elsewhere = lone.fire.add_geostationary(path).fire.add_ground(tmp_path)
    xr.testing.assert_equal(elsewhere.fire.outlook(), lone.fire.outlook())
    assert not lone.fire.add_ground("tiles").fire.outlook().equals(lone.fire.outlook())


def test_members_keep_each_pixels_probability_and_give_the_range(lone):
    outlook = lone.fire.outlook().sel(x=lone.x, y=lone.y).compute()
    burned, probability = outlook.fire.members(1000, seed=3).burned.values, outlook.burn_probability
    assert abs(burned.mean(axis=0) - probability).max() < 0.06
    assert burned[:, probability == 1].all() and not burned[:, probability == 0].any()
    assert (burned[:, 1:] >= burned[:, :-1]).all()
    (fire,) = lone.fire.incidents(outlook).itertuples()
    areas = burned[:, 1].sum(axis=(1, 2)) * 0.375**2 - fire.area_km2
    assert 0.05 < (areas > fire.high_24h_km2).mean() < 0.15
    assert fire.worst_case.covers(fire.geometry)
    assert fire.worst_case.area / 1e6 == pytest.approx(fire.area_km2 + fire.high_24h_km2, rel=0.01)


def test_members_are_lazy_and_do_not_depend_on_chunks_a_slice_or_their_count(lone, no_compute):
    with no_compute():
        many = (outlook := lone.fire.outlook()).fire.members(25, seed=1)
    part = outlook.compute().isel(y=slice(170, 240), x=slice(191, None)).chunk(x=17)
    few = part.fire.members(12, seed=1)
    xr.testing.assert_equal(
        few.burned.reset_coords(drop=True),
        many.burned.sel(member=few.member, x=few.x, y=few.y).reset_coords(drop=True),
    )
    assert few.burned.any() and not few.equals(part.fire.members(12, seed=2))
    with pytest.raises(wfxr.WfxrError, match="1 to 10,000 members"):
        outlook.fire.members(0)


def test_a_patch_that_is_run_in_pieces_gives_the_same_outlook(make_cube, monkeypatch):
    fire = np.random.default_rng(0).random((3, 40, 420)) < 0.004
    cube = make_cube(fire)
    whole = cube.fire.outlook()
    monkeypatch.setattr("wfxr.models.outlook.OutlookStage.piece_cells", 12)
    np.testing.assert_allclose(
        cube.fire.outlook().burn_probability, whole.burn_probability, atol=1e-5
    )
