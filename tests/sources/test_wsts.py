import shutil

import h5py
import numpy as np
import pytest
import rasterio
import xarray as xr

import wfxr
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import WSTS_COVARIATES


@pytest.fixture
def folder(simulated, tmp_path):
    wfxr.write_wsts(simulated, path := tmp_path / "2022/fire_1")
    return path


def test_what_is_written_reads_back_lazily_and_still_says_simulated(simulated, folder, no_compute):
    (folder / "2021-08-01.tif.aux.xml").write_text("<PAMDataset/>")
    with no_compute():
        cube = wfxr.open_wsts(folder)
    xr.testing.assert_allclose(cube, simulated)
    assert cube.attrs["simulated"] and cube.rio.crs == "EPSG:32610"


def test_an_absent_day_is_unseen(folder):
    (folder / "2021-08-03.tif").unlink()
    cube = wfxr.open_wsts(folder)
    assert cube.active_fire.isnull().mean(("y", "x")).values.tolist() == [0, 0, 1, 0, 0, 0, 0, 0]


def test_a_root_is_a_collection_whose_years_are_the_folders(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "2021/fire_2")
    fires = wfxr.open_wsts(tmp_path)
    assert fires.years == [2021, 2022] and "fire_2" in repr(fires)
    assert [fire.name for fire in fires.filter(years=[2022])] == ["fire_1"]
    assert fires["fire_2"].cube().sizes["time"] == 8


def in_hours(cube):
    layers = [*(cube[name] for name in WSTS_COVARIATES), np.floor(cube.detection_time).fillna(0)]
    return np.stack(layers, axis=1)


def test_hdf5_is_placed_by_its_centre(simulated, tmp_path):
    grid = Grid.of(simulated)
    with h5py.File(path := tmp_path / "fire_1.hdf5", "w") as file:
        data = file.create_dataset("data", data=in_hours(simulated))
        data.attrs["img_dates"] = list(simulated.indexes["time"].strftime("%Y-%m-%d"))
        data.attrs.update(year=2021, fire_name="fire_1", lnglat=grid.lonlat(35.5, 35.5))
    cube = wfxr.open_wsts(path)
    xr.testing.assert_allclose(
        cube, simulated.assign(detection_time=np.floor(simulated.detection_time))
    )
    assert "inferred" in cube.attrs["notes"]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_wsts_plus_keeps_its_fire_and_forecasts_but_makes_no_map(simulated, tmp_path):
    for day, image in zip(simulated.indexes["time"], in_hours(simulated), strict=True):
        with rasterio.open(
            tmp_path / f"{day:%Y-%m-%d}.tif", "w", "GTiff", 72, 72, 23, dtype="float32"
        ) as tif:
            tif.write(image)
    cube = wfxr.open_wsts(tmp_path)
    np.testing.assert_array_equal(cube.active_fire, simulated.active_fire)
    result = cube.fire.forecast()
    assert result.fire_probability.sum() > 1
    with pytest.raises(wfxr.WfxrError, match="no CRS"):
        result.fire.to_cog(tmp_path / "map.tif")


def test_days_on_different_grids_are_refused(simulated, folder, tmp_path):
    wfxr.write_wsts(simulated.assign_coords(x=simulated.x + 375).isel(time=[4]), tmp_path / "moved")
    shutil.copy(tmp_path / "moved/2021-08-05.tif", folder)
    with pytest.raises(wfxr.WfxrError, match=r"2021-08-05\.tif: its grid"):
        wfxr.open_wsts(folder)


@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_off_image_is_named_and_nothing_is_left_behind(folder, tmp_path, run, kept):
    image = folder / "2021-08-07.tif"
    image.write_bytes(image.read_bytes()[: int(kept * image.stat().st_size)])
    status, _, error = run("forecast", folder, "--out", tmp_path / "out")
    assert status == 1 and "2021-08-07.tif" in error and "cut off" in error
    assert not (tmp_path / "out").exists()


def test_the_real_fire_opens_as_its_files_are(real_fire):
    cube = wfxr.open_wsts(real_fire)
    burning = cube.active_fire.sel(time=slice("2021-09-08", "2021-09-11")).sum(("y", "x"))
    assert burning.values.tolist() == [882, 569, 0, 21]
    day = cube.sel(time="2021-09-08").compute()
    with rasterio.open(real_fire / "2021-09-08.tif") as tif:
        assert cube.rio.transform() == tif.transform and cube.rio.crs == tif.crs
        hhmm = np.nanmax(tif.read(23))
    assert day.detection_time.max() == pytest.approx(hhmm // 100 + hhmm % 100 / 60)
    assert (
        day.active_fire.notnull().all() and "Not a compass" in day.forecast_wind_direction.comment
    )
    assert day.max_temperature.units == "K" and 280 < day.max_temperature.mean() < 320
    assert day.forecast_temperature.units == "degC" and 0 < day.forecast_temperature.mean() < 45


def test_a_converted_store_holds_the_same_fires(folder, tmp_path):
    (folder / "2021-08-03.tif").unlink()
    (fire,) = wfxr.convert(tmp_path / "2022", tmp_path / "fires.zarr")
    assert (fire.name, fire.year) == ("fire_1", 2022)
    xr.testing.assert_identical(fire.cube(), wfxr.open_wsts(folder))


def test_products_can_go_inside_the_input_folder(folder, run):
    assert run("forecast", folder, "--out", folder / "out")[0] == 0


@pytest.mark.parametrize("hour", [None, np.nan, 0, 24, 9.5])
def test_the_fire_that_is_written_is_the_cubes_whatever_its_time(tmp_path, hour):
    cube = wfxr.simulate(days=2, size=32).drop_vars("detection_time")
    if hour is not None:
        cube["detection_time"] = xr.full_like(cube.active_fire, hour)
    wfxr.write_wsts(cube, tmp_path / "fire")
    assert cube.active_fire.any()
    np.testing.assert_equal(
        wfxr.open_wsts(tmp_path / "fire").active_fire.values, cube.active_fire.values
    )
