"""One field, terrain or mask, as different providers lay it out."""

import geopandas as gpd
import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine

import wfxr
from wfxr.io.dates import day_in
from wfxr.io.gridded import open_gridded
from wfxr.sources.inputs import Inputs


@pytest.fixture(scope="module")
def cube(make_cube):
    return make_cube(np.zeros((2, 12, 12)))


def degrees_of(crs, x, y):
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y))


def field(lon, lat):
    return 100 * (lon + 122) + 300 * (lat - 40)


def in_degrees():
    """Twice a day, with daily means of the field and of the field plus 10."""
    axes = {"lat": np.arange(41, 40.2, -0.05), "lon": np.arange(-122.2, -121.4, 0.05)}
    times = {"time": pd.date_range("2021-08-01", periods=4, freq="12h")}
    values = field(*np.meshgrid(axes["lon"], axes["lat"])) + np.reshape([-1, 1, 9, 11], (4, 1, 1))
    return xr.DataArray(values, times | axes).to_dataset(name="heat")


def projected(mapping, x, y, names=("y", "x"), units="", scale=1):
    values = field(*degrees_of(pyproj.CRS.from_cf(mapping), x, y))
    coords = {"time": pd.date_range("2021-08-01", periods=2)}
    coords |= {
        name: (name, at / scale, {"units": units}) for name, at in zip(names, (y, x), strict=True)
    }
    heat = ("time", *names), [values, values + 10], {"grid_mapping": "anything"}
    return xr.Dataset({"heat": heat, "anything": ((), 0, mapping)}, coords)


def with_runs():
    ds = in_degrees()
    runs = [ds.isel(time=slice(n, n + 2)) for n in (0, 2)]
    steps = [
        run.rename(time="step").assign_coords(step=pd.to_timedelta([0, 12], "h")) for run in runs
    ]
    return xr.concat(steps, ds.time[::2])


LAMBERT = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [25, 60],
    "longitude_of_central_meridian": -122,
    "latitude_of_projection_origin": 40.6,
}
POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 49.4,
    "grid_north_pole_longitude": 58,
}
STEPS = np.arange(-20.0, 21)
LAYOUTS = {
    "day": lambda: in_degrees().rename(time="day"),
    "valid_time": lambda: (
        in_degrees()
        .rename(time="valid_time", lat="Latitude", lon="Longitude")
        .assign_coords(time=pd.Timestamp("2021-07-31"))
    ),
    "runs and steps": with_runs,
    "0 to 360": lambda: in_degrees().assign_coords(lon=lambda ds: ds.lon + 360).sortby("lat"),
    "others beside it": lambda: in_degrees().assign(rain=lambda ds: 0 * ds.heat),
    "km": lambda: projected(LAMBERT, 2000 * STEPS, 2000 * STEPS, units="km", scale=1000),
    "rotated pole": lambda: projected(POLE, STEPS / 50, STEPS / 50, ("rlat", "rlon"), "degrees"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_netcdf_file_gives_its_field_on_the_cubes_pixels(cube, tmp_path, name):
    LAYOUTS[name]().to_netcdf(path := tmp_path / "heat.nc")
    expected = field(*degrees_of(32610, cube.x, cube.y))
    for source in (path, LAYOUTS[name]()):
        found = cube.fire.add_covariate(source, "heat").heat
        np.testing.assert_allclose(found, [expected, expected + 10], atol=0.2)


def test_a_single_row_is_as_high_as_its_pixels_are_wide(cube):
    row = in_degrees().sel(lat=[40.65], method="nearest")
    assert np.isfinite(cube.fire.add_covariate(row, "heat").heat[:, 2]).all()


def test_the_bands_of_a_grib_file_are_its_hours(cube, tmp_path):
    ds, parts = in_degrees(), []
    for hours, values in zip((0, 12, 24, 36), ds.heat.values, strict=True):
        layout = {"count": 1, "dtype": "float32", "crs": 4326, "height": 16, "width": len(ds.lon)}
        when = (
            f"REF_TIME={pd.Timestamp('2021-08-01') + pd.Timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
        )
        corner = Affine(0.05, 0, -122.225, 0, -0.05, 41.025)
        with rasterio.open(
            tmp_path / "one.grb2", "w", "GRIB", transform=corner, IDS=when, **layout
        ) as file:
            file.write(values[:16], 1)
        parts.append((tmp_path / "one.grb2").read_bytes())
    (tmp_path / "all.grib").write_bytes(b"".join(parts))
    found, expected = (cube.fire.add_covariate(s, "heat").heat for s in (tmp_path / "all.grib", ds))
    np.testing.assert_allclose(found, expected, atol=0.5)

    (folder := tmp_path / "a file for each step").mkdir()
    names = "a.grib2", "gfs.t00z.pgrb2.0p25.f012", "b.GRB", "c.grb2"
    for name, content in zip(names, parts, strict=True):
        (folder / name).write_bytes(content)
        (folder / f"{name}.idx").write_text("1:0:d=2021080100:")
    np.testing.assert_array_equal(cube.fire.add_covariate(folder, "heat").heat, found)
    with rasterio.open(
        folder / "d.grb2", "w", "GRIB", transform=corner * Affine.scale(2), **layout
    ) as file:
        file.write(values[:16], 1)
    with pytest.raises(wfxr.WfxrError, match="different grids"):
        cube.fire.add_covariate(folder, "heat")


def test_heights_are_turned_upright_converted_from_feet_and_cleared_of_voids(cube, tmp_path):
    corner = Affine.translation(602_000, 4_498_000) * Affine.rotation(30) * Affine.scale(100, -100)
    corner *= Affine.translation(-50, -50)
    x, _ = corner * np.meshgrid(np.arange(100) + 0.5, np.arange(100) + 0.5)
    feet = np.where(x < 601_000, -32768, (x - 590_000) / 10 / 0.3048)
    layout = {"count": 1, "dtype": "float32", "crs": 32610, "height": 100, "width": 100}
    with rasterio.open(tmp_path / "dem.tif", "w", transform=corner, **layout) as file:
        file.write(feet, 1)
        file.units = ["ft"]
    heights = cube.fire.add_terrain(tmp_path / "dem.tif").elevation[6]
    assert heights[:2].isnull().all()
    np.testing.assert_allclose(heights[4:], (cube.x[4:] - 590_000) / 10, atol=6)


def test_flat_ground_has_no_aspect_and_heights_that_may_be_feet_are_refused(cube):
    aspect = cube.active_fire[0].drop_vars("time") + np.repeat([-1, 90], 6)
    found = cube.fire.add_covariate(aspect, "aspect").aspect[0]
    assert found[:5].isnull().all() and np.allclose(found[7:], 90)
    with pytest.raises(wfxr.WfxrError, match="may be in feet"):
        cube.fire.add_terrain(aspect + 12_000)


@pytest.mark.parametrize(
    "text",
    [
        "MOD14A1.061_FireMask_doy2020257000000_aid0001.tif",
        "VNP14A1.A2020257.h08v05.002.2022001120000.h5",
        "smoke_202009131200.shp",
        "09/13/2020",
        "13 Sep 2020",
        "2020257 1200",
        "cloud.2020.09.13.tif",
    ],
)
def test_the_day_is_found_however_it_is_written(text):
    assert day_in(text) == pd.Timestamp("2020-09-13")


@pytest.mark.parametrize("text", ["03/04/2020", "smoke_200913.shp", "13.09.20", "doy2020400.tif"])
def test_a_date_that_is_not_understood_is_an_error(text):
    with pytest.raises(wfxr.WfxrError, match="not understood"):
        day_in(text)


def test_all_layers_are_read_and_crossed_edges_are_mended(cube, tmp_path):
    west, north = 600_000, 4_500_000
    square = shapely.box(west, north - 750, west + 750, north)
    crossed = shapely.Polygon(
        np.add([(0, 0), (1500, -1500), (1500, 0), (0, -1500)], (west + 1510, north))
    )
    for layer, (shape, day) in enumerate([(square, "1 Aug 2021"), (crossed, "20210802")]):
        table = gpd.GeoDataFrame({"Date": [day]}, geometry=[shape], crs=32610)
        table.to_file(tmp_path / "smoke.gpkg", layer=str(layer))
    unseen = cube.fire.occlude(tmp_path / "smoke.gpkg").active_fire.isnull().sum(["y", "x"])
    assert unseen.values.tolist() == [4, 8]


def test_nasas_fire_masks_open_as_sent_or_say_how_to_convert_them(cube, tmp_path):
    to_tile = pyproj.Transformer.from_crs(32610, "+proj=sinu +R=6371007.181", always_xy=True)
    x, y = to_tile.transform(602_000, 4_498_000)
    with h5py.File(path := tmp_path / "VJ114A1.A2021213.h09v04.002.h5", "w") as file:
        file["HDFEOS/GRIDS/VIIRS_Grid/Data Fields/FireMask"] = np.repeat([[4], [5]], 40, 0).repeat(
            80, 1
        )
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(
            f"UpperLeftPointMtrs=({x - 4e4},{y + 4e4})\n\tLowerRightMtrs=({x + 4e4},{y - 4e4})"
        )
    unseen = cube.fire.occlude(path).active_fire.isnull()
    assert unseen[0, :5].all() and not unseen[0, 6:].any() and not unseen[1].any()
    with pytest.raises(wfxr.WfxrError, match=r"HDF4.*gdal_translate"):
        cube.fire.occlude(path.with_suffix(".hdf"))


def test_class_0_is_unseen_even_if_it_is_tagged_as_no_data(cube, tmp_path):
    classes = cube.active_fire[0] + np.repeat([0, 5], [3, 9])
    classes.astype("uint8").rio.write_nodata(0).rio.to_raster(tmp_path / "FireMask.tif")
    assert cube.fire.occlude(tmp_path / "FireMask.tif").active_fire.isnull().sum() == 36


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc"])
def test_a_stored_cube_keeps_its_zeros_and_its_crs(cube, tmp_path, name):
    stored = (
        cube.astype("uint8").reset_coords("spatial_ref").rename(spatial_ref="crs").drop_encoding()
    )
    if name.endswith("nc"):
        stored.to_netcdf(tmp_path / name)
    else:
        stored.to_zarr(tmp_path / name, zarr_format=2, encoding={"active_fire": {"_FillValue": 0}})
        with pytest.raises(wfxr.WfxrError, match="fill_value"):
            xr.open_zarr(tmp_path / name).fire.forecast()
    opened = Inputs([tmp_path / name]).open()
    assert opened.rio.crs.to_epsg() == 32610 and (opened.active_fire == 0).all()


def test_the_command_line_gives_a_model_its_covariates(run, firms_csv, tmp_path):
    fires = [wfxr.simulate(seed, days=4, size=32) for seed in range(2)]
    recipe = wfxr.Recipe(max_steps=1, batch_size=2, validation_windows=2, workers=0)
    model = wfxr.train(fires, "joint", variables=["slope", "ndvi"], recipe=recipe, progress=False)
    model.save(tmp_path / "m.safetensors")
    ground = wfxr.open_firms(firms_csv).active_fire[0].compute().drop_attrs(deep=False)
    (ground + 500).rio.to_raster(path := tmp_path / "a.tif")
    command = (
        "forecast",
        firms_csv,
        "--out",
        tmp_path / "out",
        "--model",
        tmp_path / "m.safetensors",
    )
    assert "slope" in run(*command)[2]
    status, _, error = run(*command, "--terrain", path, "--covariate", f"ndvi:continuous={path}")
    assert status == 0, error


def test_a_masks_date_is_found_behind_a_time_of_day(cube, tmp_path):
    cloud = gpd.GeoDataFrame(
        {"time": ["1830"]}, geometry=[shapely.box(-123, 40, -121, 41)], crs=4326
    )
    cloud.assign(acq_date="2021-08-01").to_file(path := tmp_path / "cloud.geojson")
    assert cube.fire.occlude(path).active_fire.isnull().all(["y", "x"]).values.tolist() == [1, 0]
    cloud.assign(day="213").to_file(path)
    with pytest.raises(wfxr.WfxrError, match="'213' is not understood"):
        cube.fire.occlude(path)


@pytest.mark.parametrize("along_grid", [False, True])
def test_grib_says_whether_its_winds_follow_the_grid(tmp_path, along_grid):
    crs = "+proj=lcc +lat_0=38.5 +lon_0=-97.5 +lat_1=38.5 +lat_2=38.5 +R=6371229"
    layout = {"count": 1, "dtype": "float32", "crs": crs, "height": 4, "width": 4}
    path, corner = tmp_path / "a.grib2", Affine(3000, 0, -2e6, 0, -3000, 5e5)
    with rasterio.open(path, "w", "GRIB", transform=corner, **layout) as file:
        file.write(np.ones((4, 4)), 1)
    content = bytearray(path.read_bytes())
    section = content.index(bytes([0, 0, 0, 81, 3]))  # WMO's template 3.30 is 81 octets long
    content[section + 46] |= 8 * along_grid
    path.write_bytes(content)
    (field,) = open_gridded(path).values()
    assert field.attrs["GRIB_uvRelativeToGrid"] == along_grid


def test_a_covariates_password_reaches_no_message(run, firms_csv, tmp_path):
    option = "land-cover=https://me:hunter2hunter2@127.0.0.1/a.tif"
    status, _, error = run("forecast", firms_csv, "--out", tmp_path, "--covariate", option)
    assert status == 1 and "NAME=FILE" in error and "hunter2" not in error
