import numpy as np
import pandas as pd
import pyogrio.raw
import pytest
import rasterio
import xarray as xr
from scipy import ndimage

import wfxr


@pytest.fixture(scope="module")
def outlook(simulated):
    return simulated.fire.outlook(as_of="2021-08-06T13:00")


def test_it_never_falls_with_the_horizon_and_its_grid_holds_all_of_it(simulated, outlook):
    maps = outlook.burn_probability
    assert (outlook.horizon == pd.to_timedelta([12, 24, 48, 72], "h")).all()
    assert (maps.diff("horizon") >= 0).all() and 0.1 < maps.max() <= 1
    assert not maps[:, [0, -1]].any() and not maps[..., [0, -1]].any()
    assert simulated.x.isin(outlook.x).all() and simulated.y.isin(outlook.y).all()
    assert outlook.attrs["valid_until"] == "2021-08-09T13:00Z"


def test_it_is_lazy_and_does_not_depend_on_blocks(simulated, outlook, no_compute, small_blocks):
    with no_compute():
        lazy = simulated.chunk(time=1, x=30).fire.outlook(as_of="2021-08-06T13:00")
    xr.testing.assert_allclose(lazy.compute(), outlook, atol=1e-5)


def test_the_issue_time_is_the_end_of_the_data(firms_csv, simulated):
    cube = wfxr.open_firms(firms_csv)
    assert cube.fire.outlook().issue_time == np.datetime64("2021-08-18T23:30")
    assert cube.isel(time=slice(-1)).fire.outlook().issue_time == np.datetime64("2021-08-18")
    with pytest.raises(wfxr.WfxrError, match="pass as_of to open_firms"):
        cube.fire.outlook(as_of="2021-08-19T06:00")
    with pytest.raises(wfxr.WfxrError, match="whole days only"):
        simulated.fire.outlook("two-stage")


def test_hotter_detections_give_a_larger_outlook(firms_table, firms_csv):
    firms_table.assign(frp=2).to_csv(firms_csv, index=False)
    cube = wfxr.open_firms(firms_csv)
    cool, hot = (
        cube.assign(frp=cube.frp * n).fire.outlook().fire.rank().expected_km2[0] for n in (1, 30)
    )
    assert hot > 1.2 * cool


@pytest.mark.parametrize("direction", [0, 135])
def test_a_stronger_wind_gives_more_fire_further_downwind(simulated, direction):
    heading = np.radians(direction + 180)
    areas, places = [], []
    for speed in range(2, 19, 4):
        day = simulated.fire.assume_wind(speed, direction).fire.outlook().burn_probability[1].values
        row, col = ndimage.center_of_mass(day)
        areas.append(day.sum())
        places.append(col * np.sin(heading) - row * np.cos(heading))
    assert (np.diff(areas) > 0).all() and (np.diff(places) > 0).all()


def test_it_is_written_like_a_forecast(outlook, tmp_path):
    outlook.fire.to_zarr(tmp_path / "o.zarr")
    xr.testing.assert_equal(wfxr.open_forecast(tmp_path / "o.zarr"), outlook)
    outlook.fire.to_cog(tmp_path / "o.tif")
    with rasterio.open(tmp_path / "o.tif") as file:
        assert file.descriptions == tuple(f"burn_probability {n}h" for n in (12, 24, 48, 72))
        np.testing.assert_array_equal(file.read(), outlook.burn_probability)
    outlook.fire.to_contours(tmp_path / "o.gpkg", [0.1])
    *_, (_, hours, km2) = pyogrio.raw.read(tmp_path / "o.gpkg")
    expected = (outlook.burn_probability >= 0.1).sum(["y", "x"]) * 0.375**2
    np.testing.assert_allclose([km2[hours == n].sum() for n in (12, 24, 48, 72)], expected)


def test_hindcasts_at_any_hour_share_an_archive(simulated, outlook, tmp_path):
    simulated.fire.outlook(as_of=["2021-08-07T00:00", "2021-08-05T01:30"]).fire.to_archive(
        tmp_path / "a.zarr"
    )
    outlook.fire.to_archive(tmp_path / "a.zarr")
    archive = wfxr.open_forecast(tmp_path / "a.zarr")
    assert archive.issue_time.dt.strftime("%d %H:%M").values.tolist() == [
        "05 01:30",
        "06 13:00",
        "07 00:00",
    ]
    np.testing.assert_allclose(archive.burn_probability[1], outlook.burn_probability, atol=1e-5)


def test_its_picture_has_each_horizon_and_the_fire_that_came_within_it(simulated, outlook):
    figure = outlook.fire.plot(simulated, truth=simulated, days=1, fires=1)
    panels = {axes.get_title(): axes for axes in figure.axes}
    scores = outlook.fire.verify(simulated).xs("scene", level="fire").droplevel(0)
    for hours in (12, 24):
        km2 = len(panels[f"Within {hours} hours"].collections[0].get_offsets()) * 0.375**2
        assert km2 == pytest.approx(
            scores.detected_km2[hours] + scores.new_fires_km2[hours], rel=0.01
        )


def test_an_assumed_wind_outlasts_the_other_weather(firms_csv):
    axes = {"time": pd.date_range("2021-08-17", "2021-08-19", freq="6h")}
    axes |= {"latitude": [30, 45], "longitude": [-130, -110]}
    zeros = xr.DataArray(0.0, axes, list(axes))
    cube = wfxr.open_firms(firms_csv)
    humid = cube.fire.add_weather(xr.Dataset({"u10": zeros, "v10": zeros, "humidity": zeros}))
    found, expected = (each.fire.assume_wind(9, 45).fire.outlook() for each in (humid, cube))
    xr.testing.assert_allclose(found, expected, atol=1e-5)
