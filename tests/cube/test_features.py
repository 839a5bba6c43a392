import numpy as np
import pytest
import xarray as xr
from xbatcher import BatchGenerator

from wfxr.cube.clock import missed_overpasses
from wfxr.cube.windows.features import Feature


def test_wsts_gives_the_papers_42_channels(simulated):
    encoded = simulated.fire.corrupt(0.5, seed=0).fire.features()
    names = encoded.channel.values.tolist()
    assert encoded.dims == ("time", "channel", "y", "x") and len(names) == 42
    assert names[-2:] == ["visibility", "fire"] and encoded.notnull().all()
    assert "forecast_wind_direction_sin" in names and "forecast_wind_direction_cos" not in names
    assert (encoded.sel(channel=[n for n in names if "land_cover" in n]).sum("channel") == 1).all()
    ndvi = simulated.ndvi.astype(float)
    own = simulated.fire.features(["ndvi"], statistics=simulated).sel(channel="ndvi")
    np.testing.assert_allclose(own, (ndvi - ndvi.mean()) / ndvi.std(), atol=1e-4)


def test_a_tile_is_encoded_as_its_part_of_the_whole_cube(simulated):
    whole = simulated.fire.features()
    for tile in BatchGenerator(simulated, {"time": 4, "y": 36, "x": 36}):
        part = whole.sel(time=tile.time, y=tile.y, x=tile.x)
        np.testing.assert_allclose(tile.fire.features(), part, atol=1e-5)


def test_missing_land_cover_is_no_class_and_a_missing_band_is_average(simulated):
    blank = simulated.assign(land_cover=simulated.land_cover * np.nan, ndvi=simulated.ndvi * np.nan)
    assert not blank.fire.features(["land_cover", "ndvi"])[:, :-2].any()


def test_a_static_variable_of_ones_own_is_encoded_lazily(simulated, no_compute):
    cube = simulated.assign(fuel=simulated.elevation[0].drop_vars("time") * 0 + 5).chunk(
        time=2, y=30
    )
    with no_compute():
        encoded = cube.fire.features([Feature("fuel", mean=1, std=2)])
    assert (encoded.sel(channel="fuel") == 2).all()


def test_a_users_own_masking_cannot_leak_through_detection_time(simulated):
    masked = simulated.assign(active_fire=simulated.active_fire * np.nan)
    assert simulated.fire.features(["detection_time"])[:, :2].any()
    assert not masked.fire.features(["detection_time"]).any()


@pytest.mark.parametrize(("utc", "zone"), [(20.2, 32610), (3.8, 32651)])
def test_time_of_day_is_local_solar_time(make_cube, utc, zone):
    cube = make_cube(np.ones((1, 1, 1)), west=500_000).rio.write_crs(zone)  # noon at 123 degrees
    encoded = cube.assign(detection_time=utc * cube.active_fire).fire.features(["detection_time"])
    np.testing.assert_allclose(encoded[0, :2].squeeze(), [0, -1], atol=0.003)


def test_bearings_are_turned_from_true_north_to_the_grids(make_cube):
    arizona = make_cube(np.zeros((1, 2, 2)), west=1_600_000, north=3_850_000)  # in UTM zone 10
    arizona["wind_direction"] = xr.zeros_like(arizona.active_fire)
    sine = arizona.fire.features(["wind_direction"]).sel(channel="wind_direction_sin")
    # Meridians lean towards the zone's middle by about the longitude offset times sin(latitude).
    np.testing.assert_allclose(
        np.degrees(np.arcsin(sine)), -11.9 * np.sin(np.radians(34.2)), atol=0.3
    )


@pytest.mark.parametrize(("longitude", "missed"), [(-75, 0), (-120, 0.5)])
def test_a_file_that_stops_at_1930_has_the_afternoon_in_the_east_only(longitude, missed):
    assert missed_overpasses(19.5, longitude) == missed
