import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr


def raster(function, step):
    x, y = (
        np.arange(590_000, 620_000, step) + step / 2,
        np.arange(4_510_000, 4_480_000, -step) - step / 2,
    )
    return xr.DataArray(function(*np.meshgrid(x, y)), {"y": y, "x": x}).rio.write_crs("EPSG:32610")


@pytest.fixture
def cube(make_cube):
    return make_cube(np.zeros((2, 12, 12)))


@pytest.mark.parametrize("step", [125, 2000])
def test_continuous_values_keep_their_gradient(cube, step):
    added = cube.fire.add_covariate(raster(lambda x, y: x / 1000, step), "fuel")
    np.testing.assert_allclose(added.fuel, np.broadcast_to(cube.x / 1000, (12, 12)), atol=0.01)


@pytest.mark.parametrize("step", [125, 1000])
def test_classes_are_never_blended(cube, step):
    classes = raster(lambda x, y: np.where(x // 1000 % 2, 1, 17), step)
    assert set(cube.fire.add_covariate(classes, "fuel", kind="classes").fuel.values.flat) == {1, 17}
    with pytest.raises(wfxr.WfxrError, match="Say what fuel holds"):
        cube.fire.add_covariate(classes, "fuel")


def test_bearings_either_side_of_north_average_to_north(cube):
    wind = raster(lambda x, y: np.where(x // 125 % 2, 350.0, 10.0), 125)
    bearing = cube.fire.add_covariate(wind, "gusts", kind="bearing").gusts
    assert (np.minimum(bearing, 360 - bearing) < 10).all()


def test_hourly_weather_on_0_to_360_degrees_becomes_daily(cube):
    coords = {
        "time": pd.date_range("2021-08-01", periods=24, freq="h"),
        "lat": np.arange(35, 45.0),
        "lon": np.arange(360.0),
    }
    hourly = xr.DataArray(np.arange(24.0)[:, None, None] + np.zeros((10, 360)), coords)
    heat = cube.fire.add_covariate(hourly, "heat").heat
    np.testing.assert_allclose(heat[0], 11.5)
    assert heat[1].isnull().all()


def test_ground_that_rises_to_the_north_faces_south(cube):
    added = cube.fire.add_terrain(raster(lambda x, y: (y - 4_480_000) / 10, 1000))
    np.testing.assert_allclose(added.slope, np.degrees(np.arctan(0.1)), atol=0.05)
    np.testing.assert_allclose(added.aspect, 180.8, atol=0.3)  # the grid's south, from true north


def test_real_terrain_agrees_with_wsts(data, real_fire):
    cube = wfxr.open_wsts(real_fire).isel(time=[6], y=slice(120, None))
    added = cube.fire.add_terrain(data / "terrain/california_elevation_1km.tif").compute()
    assert abs(added.elevation - cube.elevation.compute()).median() < 25
    assert np.cos(np.radians(added.aspect - cube.aspect)).where(added.slope > 4).mean() > 0.6


def test_an_undeclared_mark_for_no_data_is_voided_and_noted(simulated):
    raster = simulated.precipitation[0].drop_vars("time").copy()
    raster[:8] = -9999
    cube = simulated.fire.add_covariate(raster, "rain")
    assert cube.rain[:7].isnull().all() and cube.rain[9:].notnull().all()
    assert "In rain, -9999 is taken as a mark for no data." in cube.attrs["notes"]
