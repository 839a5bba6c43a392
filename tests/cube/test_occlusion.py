import json

import numpy as np
import pyproj
import pytest
import rioxarray
import shapely
import xarray as xr

import wfxr


def raster(values, *, west=600_000, north=4_500_000, step=750, name=None):
    height, width = np.shape(values)
    coords = {
        "y": north - step * (np.arange(height) + 0.5),
        "x": west + step * (np.arange(width) + 0.5),
    }
    return xr.DataArray(np.array(values), coords, ("y", "x"), name).rio.write_crs("EPSG:32610")


def test_fire_mask_classes_hide_but_detections_survive(make_cube):
    fire = np.zeros((2, 4, 12))
    fire[0, 0, 8] = 1
    classes = raster([[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]], name="VNP14A1_FireMask_doy2021213")
    unseen = make_cube(fire).fire.occlude(classes).active_fire.isnull().values
    assert unseen[0, 1::2, 1::2].astype(int).tolist() == [[1, 1, 1, 0, 1, 0], [0, 1, 0, 0, 0, 0]]
    assert not unseen[0, 0, 8] and not unseen[1].any()


def test_classes_are_not_mistaken_for_a_plain_mask(make_cube):
    with pytest.raises(wfxr.WfxrError, match="--fire-mask"):
        make_cube(np.zeros((1, 4, 4))).fire.occlude(raster([[4, 5], [5, 5]]))


def test_a_mask_for_other_days_or_other_ground_is_refused(make_cube):
    cube = make_cube(np.zeros((1, 4, 4)))
    with pytest.raises(wfxr.WfxrError, match="is for 2013-01-01"):
        cube.fire.occlude(raster([[1, 1], [1, 1]]), day="2013-01-01")
    with pytest.raises(wfxr.WfxrError, match="does not overlap"):
        cube.fire.occlude(raster([[1, 1], [1, 1]], west=100_000))


def test_plumes_hide_their_own_days(make_cube, tmp_path):
    cube = make_cube(np.zeros((3, 20, 20)))
    to_degrees = pyproj.Transformer.from_crs(32610, 4326, always_xy=True).transform
    plume = shapely.transform(
        shapely.box(600_000, 4_497_000, 601_500, 4_500_000), to_degrees, interleaved=False
    )
    feature = {
        "type": "Feature",
        "geometry": plume.__geo_interface__,
        "properties": {"Start": "2021214 1500"},
    }
    (path := tmp_path / "smoke.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": [feature]})
    )
    unseen = cube.fire.occlude(path).active_fire.isnull()
    assert unseen.sum() == unseen[1, :8, :4].sum() == 32
    assert cube.fire.occlude(plume).active_fire[-1].isnull().sum() == 32


def test_a_real_cloud_mask_lands_where_it_lies(data, make_cube):
    path = data / "occlusion/VNP14A1.001_FireMask_doy2013006_aid0001.tif"
    cube = make_cube(np.zeros((1, 300, 300)), start="2013-01-06")
    unseen = cube.fire.occlude(path).active_fire.isnull().values[0]
    lon, lat = pyproj.Transformer.from_crs(32610, 4326, always_xy=True).transform(
        *np.meshgrid(cube.x, cube.y)
    )
    where = {"x": xr.DataArray(lon), "y": xr.DataArray(lat)}
    expected = (
        rioxarray.open_rasterio(path)[0].load().sel(where, method="nearest").isin([0, 1, 2, 4, 6])
    )
    assert 0.05 < expected.mean() < 0.95 and (unseen == expected).mean() > 0.98


def test_a_lost_day_keeps_only_its_detections(simulated):
    day = simulated.fire.lose_days(["2021-08-04"]).active_fire[3]
    xr.testing.assert_equal(day, simulated.active_fire[3].where(simulated.active_fire[3] == 1))


def test_the_reflectance_rule_finds_the_real_fires_cloudy_day(real_fire):
    cube = wfxr.open_wsts(real_fire).sel(time=["2021-09-01", "2021-09-05", "2021-09-10"])
    fire = cube.fire.occlude_by_reflectance().active_fire.sel(time=cube.time).compute()
    blank, clear, cloudy = fire.isnull().mean(("y", "x"))
    assert blank == 0 and clear < 0.03 and cloudy > 0.3
    assert fire[2].isnull().where(wfxr.open_wsts(real_fire).active_fire[8] == 1).mean() > 0.5
    assert (fire == 1).sum() == cube.active_fire.sum()


def test_a_plain_mask_is_not_taken_for_classes_by_its_name(make_cube):
    mask = raster([[0, 1], [0, 0]], name="creek_fire_mask")
    assert make_cube(np.zeros((1, 4, 4))).fire.occlude(mask).active_fire.isnull().sum() == 4


def test_a_mistyped_lost_day_is_refused(simulated):
    with pytest.raises(wfxr.WfxrError, match="2012-08-04, lie outside"):
        simulated.fire.lose_days(["2012-08-04"])
