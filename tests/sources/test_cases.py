"""Files from neighbouring projects, whose right values were found by other tools."""

import numpy as np
import pytest
import xarray as xr

import wfxr
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.inputs import Inputs

NAN = np.nan


@pytest.fixture
def case(data):
    """A file, and the cube of the fire beside it."""
    return lambda name: (
        path := data / "cases" / name,
        wfxr.open_firms(path.with_name("fire.csv"), crs=32611 if "mask" in name else None),
    )


@pytest.mark.parametrize(
    ("name", "rows", "days"),
    [
        ("sensor_meteosat/fires.csv", 77, None),
        ("joined_api_then_daily/fires.csv", 297, None),
        ("date_with_utc_offset/fires.csv", None, ("2021-03-14", "2021-03-16")),
        ("date_epoch_ms/fires.json", 202, ("2021-03-14", "2021-03-16")),
        ("points_geometry_spain/firms.geojson", 151, None),
        ("format_gpkg/fires.gpkg", 19, None),
        ("agency_hms_text/hms_fire20220718.txt", 28, ("2022-07-18", "2022-07-18")),
    ],
)
def test_detections_have_their_rows_and_days(data, name, rows, days):
    seen = FirmsFile.read(data / "cases" / name).seen.query(
        "~low_confidence and type not in (1, 2)"
    )
    assert rows in (None, len(seen))
    assert days in (None, (f"{seen.day.min():%F}", f"{seen.day.max():%F}"))


@pytest.mark.parametrize(
    ("name", "crs", "count"),
    [("sensor_meteosat", 32629, 74), ("joined_api_then_daily", 32753, 270)],
)
def test_detections_have_their_pixel_days(data, name, crs, count):
    assert wfxr.open_firms(data / "cases" / name / "fires.csv", crs=crs).active_fire.sum() == count


@pytest.mark.parametrize(
    "name", ["sensor_meteosat/only_geostationary.csv", "sensor_modis_unlabelled/fires.csv"]
)
def test_other_sensors_are_refused(data, name):
    with pytest.raises(wfxr.WfxrError, match="VIIRS"):
        wfxr.open_firms(data / "cases" / name)


@pytest.mark.parametrize(
    ("name", "unseen"),
    [
        ("mask_kml_folders/hms_smoke20200915.kml", [0, 0, 1696]),
        ("mask_date_us/smoke.geojson", [991, 0, 0]),
        ("mask_crossed_edges/smoke.geojson", [0, 0, 496]),
        ("mask_unclosed_ring_shp/hms_smoke20200915.shp", [0, 0, 991]),
        ("firemask_nodata_zero/MOD14A1_FireMask_2020259.tif", [0, 0, pytest.approx(3234, 0.02)]),
    ],
)
def test_masks_hide_their_pixels(case, name, unseen):
    path, cube = case(name)
    assert cube.fire.occlude(path).active_fire.isnull().sum(["y", "x"]).values.tolist() == unseen


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("netcdf_path_era5land/t2m.nc", [NAN, NAN, 288.1]),
        ("grib_hours_era5/t2m.grib", [NAN, NAN, 280.94]),
        ("valid_time_with_run_time/gfs.nc", [280.96, 282.13, 280.70]),
        ("one_row_era5/t2m.nc", [280.96, 282.13, 280.70]),
        ("crs_name_gridmet/tmmx.nc", [276.3]),
        ("time_named_day_gridmet/tmmx.nc", [274.3, 275.3, 276.3]),
        ("km_axes_daymet/tmax.nc", [11.95]),
    ],
)
@pytest.mark.filterwarnings("ignore:heat is missing")
def test_covariates_have_their_values_at_the_fire(case, name, values):
    path, cube = case(name)
    found = cube.fire.add_covariate(path, "heat", kind="continuous").heat.isel(y=48, x=48)
    np.testing.assert_allclose(np.atleast_1d(found)[-len(values) :], values, atol=0.06)


def test_terrain_has_its_heights(case):
    path, cube = case("dem_rotated/dem.tif")
    assert cube.fire.add_terrain(path).elevation[48, 48] == pytest.approx(1789, abs=15)
    path, cube = case("dem_void_32768/dem.tif")
    heights = cube.fire.add_terrain(path).elevation
    assert 46 <= heights.min() < 60 and 2200 < heights.max() <= 2241 and heights.isnull().any()


def test_stored_cubes_keep_their_crs_and_their_zeros(data):
    result = xr.open_zarr(data / "cases/zarr_crs_encoding/cube.zarr").fire.forecast()
    assert result.rio.crs.to_epsg() == 32611 and result.time == np.datetime64("2020-09-08")
    fire = Inputs([data / "cases/zarr_fill_zero_uint8/cube.zarr"]).open().active_fire
    assert fire.notnull().all() and (fire.sum(["y", "x"]) == 25).all()
