import json
import shutil
import subprocess

import dask
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import xarray as xr
from dask.callbacks import local_callbacks
from rio_cogeo import cog_validate

import wfxr


@pytest.fixture(scope="module")
def result(simulated):
    return simulated.fire.forecast(days=2)


@pytest.fixture(scope="module")
def specks(make_cube):
    """A wide forecast of single pixels, and one patch across the edges of four blocks."""
    probability = np.zeros((1, 1101, 2201))
    probability[0, 5::157, 3::211] = 1
    probability[0, 1020:1030, 1021:1027] = 0.3
    return make_cube(probability).rename(active_fire="fire_probability")


def test_zarr_reads_back_the_same_and_gdal_places_it(result, tmp_path):
    result.chunk(y=13).fire.to_zarr(path := tmp_path / "f.zarr")
    back = xr.open_zarr(path)
    xr.testing.assert_equal(back.drop_vars("time_bounds"), result)
    assert back.rio.crs == result.rio.crs and back.attrs["wfxr_format_version"] == 1
    with rasterio.open(f'ZARR:"{path}":/fire_probability:0') as raster:
        assert raster.crs == "EPSG:32610" and raster.transform == result.rio.transform()
        assert np.isnan(raster.nodata)
        np.testing.assert_array_equal(raster.read(1), result.fire_probability[0])


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's programs")
def test_gdalinfo_places_both_products(result, tmp_path):
    result.fire.to_zarr(tmp_path / "f.zarr")
    result.fire.to_cog(tmp_path / "f.tif")
    for name in ("f.tif", 'ZARR:"f.zarr":/fire_probability:0'):
        info = json.loads(subprocess.check_output(["gdalinfo", "-json", name], cwd=tmp_path))
        assert "UTM zone 10N" in info["coordinateSystem"]["wkt"]
        assert info["geoTransform"] == list(result.rio.transform().to_gdal())


def test_a_saved_cube_opens_as_input(simulated, tmp_path, run):
    cube = simulated.fire.corrupt(0.3, seed=0)
    cube.fire.to_zarr(tmp_path / "cube.zarr")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "cube.zarr"), cube)
    assert run("forecast", tmp_path / "cube.zarr", "--out", tmp_path)[0] == 0
    written = xr.open_zarr(tmp_path / "forecast.zarr").fire_probability
    xr.testing.assert_allclose(written, cube.fire.forecast().fire_probability, atol=1e-6)


def test_after_a_stride_and_a_flip_the_coordinates_are_the_truth(simulated, tmp_path):
    strided = simulated.isel(x=slice(1, None, 3), y=slice(None, None, -2))
    strided.fire.to_cog(tmp_path / "f.tif", ["elevation"])
    strided.fire.to_zarr(tmp_path / "f.zarr")
    for name in (tmp_path / "f.tif", f'ZARR:"{tmp_path}/f.zarr":/elevation:0'):
        with rasterio.open(name) as raster:
            assert raster.res == (1125, 750)
            assert (
                next(raster.sample([(strided.x[4], strided.y[7])]))[0] == strided.elevation[0, 7, 4]
            )


def test_a_cog_names_its_bands_and_days_and_keeps_zero_as_a_value(result, tmp_path):
    result.fire.to_cog(path := tmp_path / "f.tif")
    with rasterio.open(path) as raster:
        assert raster.descriptions[:2] == (
            "fire_probability 2021-08-09",
            "fire_probability 2021-08-10",
        )
        assert np.isnan(raster.nodata) and raster.tags()["valid_from"] == "2021-08-09T00:00Z"
        np.testing.assert_array_equal(raster.read([1, 2]), result.fire_probability)


def test_every_fire_stays_visible_in_every_overview(specks, tmp_path):
    specks.fire.to_cog(path := tmp_path / "f.tif")
    assert cog_validate(path, strict=True)[0]
    for level, factor in enumerate([2, 4, 8]):
        with rasterio.open(path, overview_level=level) as raster:
            expected = specks.fire_probability[0].coarsen(y=factor, x=factor, boundary="pad").max()
            np.testing.assert_array_equal(raster.read(1), expected)


def test_contours_enclose_exactly_the_likely_pixels(specks, tmp_path):
    specks.fire.to_contours(tmp_path / "f.gpkg", [0.25])
    layer, _, shapes, (_, days, areas) = pyogrio.raw.read(tmp_path / "f.gpkg")
    shapes, likely = shapely.from_wkb(shapes), specks.fire_probability[0].values >= 0.25
    assert layer["crs"] == "EPSG:32610" and (days == np.datetime64("2021-08-01")).all()
    assert len(shapes) == 7 * 11 + 1 and areas.sum() == pytest.approx(likely.sum() * 0.375**2)
    rows, cols = likely.nonzero()
    assert shapely.contains_xy(
        shapely.union_all(shapes), specks.x.values[cols], specks.y.values[rows]
    ).all()
    specks.fire.to_contours(tmp_path / "f.geojson")
    assert pyogrio.read_info(tmp_path / "f.geojson")["total_bounds"][0] == pytest.approx(
        -121.9, abs=0.1
    )


@pytest.mark.parametrize(("writer", "name"), [("to_zarr", "f.zarr"), ("to_cog", "f.tif")])
def test_an_output_survives_both_a_second_write_and_a_failed_one(result, tmp_path, writer, name):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    getattr(result.fire, writer)(tmp_path / name)
    before, broken = contents(), result.chunk()
    failing = broken.fire_probability.data.map_blocks(
        lambda _: 1 / 0, meta=broken.fire_probability.data
    )
    broken["fire_probability"].data = failing
    with pytest.raises(wfxr.WfxrError, match="exists"):
        getattr(result.fire, writer)(tmp_path / name)
    with pytest.raises(ZeroDivisionError):
        getattr(broken.fire, writer)(tmp_path / name, overwrite=True)
    assert contents() == before and len(list(tmp_path.iterdir())) == 1
    getattr(result.isel(time=[0]).fire, writer)(tmp_path / name, overwrite=True)
    assert contents() != before


def test_a_folder_of_the_users_is_never_replaced(result, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(wfxr.WfxrError, match="not a Zarr store"):
        result.fire.to_zarr(tmp_path, overwrite=True)


def test_a_store_can_be_replaced_by_what_is_read_from_it(result, tmp_path):
    result.fire.to_zarr(path := tmp_path / "f.zarr")
    xr.open_zarr(path).isel(time=[1]).fire.to_zarr(path, overwrite=True)
    xr.testing.assert_equal(xr.open_zarr(path).fire_probability, result.fire_probability[1:])


def test_an_archive_takes_each_day_once(simulated, tmp_path):
    path, hindcasts = tmp_path / "all.zarr", simulated.fire.hindcast("2021-08-05", days=2)
    hindcasts.isel(forecast_reference_time=slice(3)).fire.to_archive(path)
    for _ in range(2):
        simulated.fire.forecast(days=2).fire.to_archive(path)
    archive = xr.open_zarr(path)
    xr.testing.assert_allclose(
        archive.fire_probability.reset_coords(drop=True),
        hindcasts.fire_probability.reset_coords(drop=True),
        atol=1e-5,
    )
    assert (
        archive.rio.crs == "EPSG:32610" and (archive.model_sha256 == wfxr.load_model().digest).all()
    )
    with pytest.raises(wfxr.WfxrError, match="Pass --days 2"):
        simulated.fire.forecast().fire.to_archive(path)


def test_a_failed_append_leaves_the_archive_as_it_was(simulated, tmp_path):
    simulated.isel(time=slice(-1)).fire.forecast().fire.to_archive(path := tmp_path / "all.zarr")
    before, today = xr.open_zarr(path).compute(), simulated.fire.forecast()
    broken = today.chunk()
    broken["fire_probability"].data = broken.fire_probability.data.map_blocks(
        lambda _: 1 / 0, meta=broken.fire_probability.data
    )
    with pytest.raises(ZeroDivisionError):
        broken.fire.to_archive(path)
    xr.testing.assert_identical(xr.open_zarr(path), before)
    today.fire.to_archive(path)
    simulated.fire.forecast("blur").fire.to_archive(path, overwrite=True)
    archive = xr.open_zarr(path)
    assert archive.sizes["forecast_reference_time"] == 2
    np.testing.assert_allclose(
        archive.fire_probability[1], simulated.fire.forecast("blur").fire_probability, atol=1e-5
    )


@pytest.mark.parametrize("ours", [True, False])
def test_a_damaged_store_is_named(simulated, tmp_path, run, ours):
    cube, path = simulated[["active_fire"]], tmp_path / "cube.zarr"
    cube.fire.to_zarr(path) if ours else cube.to_zarr(path, zarr_format=2)
    (path / "active_fire/0.0.0").write_bytes((path / "active_fire/0.0.0").read_bytes()[:30])
    status, _, error = run("forecast", path, "--out", tmp_path / "out")
    assert status == 1 and "cube.zarr: " in error and not (tmp_path / "out").exists()


def test_a_url_is_not_taken_for_a_local_folder(result):
    with pytest.raises(wfxr.WfxrError, match="local path only"):
        result.fire.to_cog("memory://bucket/f.tif")
    with pytest.raises(wfxr.WfxrError, match="cannot be written"):
        result.fire.to_zarr("nosuch://bucket/f.zarr")


@pytest.mark.parametrize("calls_back", [True, False])
def test_no_block_is_lost_while_another_thread_computes(specks, tmp_path, calls_back):
    def scheduler(graph, keys, **options):
        with local_callbacks():  # takes away those that are registered, as any compute does
            return dask.get(graph, keys, **options if calls_back else {})

    with dask.config.set(scheduler=scheduler):
        specks.fire.to_contours(tmp_path / "beside.gpkg")
    specks.fire.to_contours(tmp_path / "alone.gpkg")
    beside, alone = (pyogrio.read_info(tmp_path / f"{name}.gpkg") for name in ("beside", "alone"))
    assert beside["features"] == alone["features"] > 0
