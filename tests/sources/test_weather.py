import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import wfxr

ISSUED = pd.Timestamp("2021-08-09")  # the end of `simulated`, which lies at 47 N, 123 W
HOUR = pd.Timedelta(hours=1)


def analysis(u=6.0, v=-2.0, start=ISSUED - 24 * HOUR, steps=20, lon=range(-130, -115)):
    coords = {"time": pd.date_range(start, periods=steps, freq="6h")}
    coords |= {"latitude": np.arange(55.0, 40, -1), "longitude": np.array(lon, float)}
    zero = xr.DataArray(np.zeros([len(values) for values in coords.values()], "f4"), coords)
    return xr.Dataset({"u10": zero + u, "v10": zero + v})


def run_of(time, **wind):
    """As cfgrib gives it."""
    run = analysis(start=time, **wind).rename(time="valid_time")
    run = run.assign_coords(step=run.valid_time - time.to_datetime64(), time=time)
    return run.swap_dims(valid_time="step")


@pytest.fixture(scope="module")
def cube(simulated):
    return simulated[["active_fire", "detection_time"]]


@pytest.fixture(scope="module")
def expected(cube):
    assumed = cube.fire.assume_wind(np.hypot(6, 2), np.degrees(np.arctan2(-6, 2)) % 360)
    return assumed.fire.outlook().burn_probability


FORMS = {
    "an analysis": lambda ds: ds,
    "ERA5's names": lambda ds: ds.rename(time="valid_time").expand_dims(number=[0]),
    "0 to 360": lambda ds: ds.rename(latitude="lat").assign_coords(longitude=ds.longitude % 360),
    "knots": lambda ds: ds.assign({k: (ds[k] / 0.5144).assign_attrs(units="knots") for k in ds}),
    "a run": lambda _: run_of(ISSUED - 6 * HOUR),
    "one place": lambda ds: ds.sel(latitude=47, longitude=-123).assign_coords(
        latitude=47.3, longitude=-123.2
    ),
    "a projection": lambda ds: ds.rio.write_crs(4326).rio.reproject(5070),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_steady_wind_in_any_form_is_the_assumed_one(cube, expected, form):
    found = cube.fire.add_weather(FORMS[form](analysis())).fire.outlook().burn_probability
    near = {"x": cube.x[20:-20], "y": cube.y[20:-20]}
    xr.testing.assert_allclose(found.sel(near), expected.sel(near), atol=1e-4)


def test_a_file_brings_its_other_fields_and_says_that_it_is_an_analysis(cube, expected, tmp_path):
    analysis().assign(humidity=lambda ds: ds.u10 * 5).to_netcdf(path := tmp_path / "wind.nc")
    windy = cube.fire.add_weather(path)
    outlook = windy.fire.outlook()
    assert (windy.humidity == 30).all() and "no run time" in outlook.attrs["notes"]
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-5)


def test_a_model_can_be_trained_on_further_fields(tmp_path):
    weather = analysis(start=ISSUED - 200 * HOUR, steps=50).assign(humidity=lambda ds: ds.u10 * 5)
    fires = [wfxr.simulate(n, days=8, size=32).fire.add_weather(weather) for n in range(2)]
    stored = wfxr.convert(
        [fire[["active_fire", "u10", "v10", "humidity"]] for fire in fires], tmp_path / "f.zarr"
    )
    damp = wfxr.open_fires(stored, weather=weather.assign(humidity=weather.humidity.cumsum("time")))
    model = wfxr.train(damp, "joint", variables=["humidity"], max_steps=2, progress=False)
    dry, wet = (fires[0].assign(humidity=fires[0].humidity * n).fire.outlook(model) for n in (1, 9))
    assert not dry.equals(wet) and stored[0].forcing.fields["humidity"].mean() == 30
    with pytest.raises(wfxr.WfxrError, match="reads humidity, which the cube lacks"):
        wfxr.simulate().fire.outlook(model)


@settings(max_examples=5)
@given(later=st.integers(1, 30), u=st.floats(-15, 15))
def test_no_run_issued_after_the_issue_time_changes_an_outlook(cube, expected, later, u):
    runs = [
        run_of(ISSUED - 12 * HOUR, u=-9),
        run_of(ISSUED - 6 * HOUR),
        run_of(ISSUED + later * HOUR, u=u),
    ]
    weather = xr.concat(runs, "time", coords="different", compat="equals")
    outlook = cube.fire.add_weather(weather).fire.outlook()
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-5)
    assert "no run time" not in outlook.attrs["notes"]


@pytest.mark.parametrize(
    ("weather", "cause"),
    [
        (analysis(start=ISSUED - 9000 * HOUR), "misses the fire.*from 2020"),
        (analysis(lon=range(10, 20)), "misses the fire.*over 10 41 19 55"),
        (analysis(start=ISSUED - 100 * HOUR, steps=8), "no wind for the hours after 2021-08-09"),
        (run_of(ISSUED + HOUR), "a run that had appeared"),
        (analysis().drop_vars("v10"), "needs u10 and v10"),
        (analysis().isel(time=0), "two or more dates"),
        (analysis().expand_dims(number=3), "several values along number"),
    ],
)
def test_weather_that_cannot_serve_is_refused_with_the_cause(cube, weather, cause):
    with pytest.raises(wfxr.WfxrError, match=cause):
        cube.fire.add_weather(weather).fire.outlook()


def test_where_weather_ends_the_outlook_is_without_wind_and_not_calm(cube, make_cube):
    short = cube.fire.add_weather(analysis(steps=9)).fire.outlook()
    assert "Without wind for the hours 24 to 48, 48 to 72" in short.attrs["notes"]
    fire = np.zeros((3, 64, 1000))
    fire[:, 30:36, 30:36] = fire[:, 30:36, -36:-30] = 1
    wide = make_cube(fire, north=5_200_000)
    part = wide.fire.add_weather(
        analysis(0, 0, ISSUED - 200 * HOUR, 40, range(-125, -119))
    ).fire.outlook()
    none, calm = wide.fire.outlook(), wide.fire.assume_wind(0, 0).fire.outlook()
    west, east = {"x": slice(500)}, {"x": slice(-500, None)}
    xr.testing.assert_allclose(part.isel(west), calm.isel(west), atol=1e-5)
    xr.testing.assert_allclose(part.isel(east), none.isel(east), atol=1e-5)
    assert abs(none - calm).burn_probability.max() > 1e-3 and "of the area" in part.attrs["notes"]


def grib(value):
    """One GRIB2 message of the whole globe at 10 degrees, written by GDAL."""
    layout = {"width": 36, "height": 19, "count": 1, "dtype": "float32", "crs": "EPSG:4326"}
    with rasterio.MemoryFile() as plain, rasterio.MemoryFile(ext=".grib2") as packed:
        with plain.open(
            driver="GTiff", transform=Affine(10, 0, -185, 0, -10, 95), **layout
        ) as file:
            file.write(np.full((1, 19, 36), value, "float32"))
        rasterio.shutil.copy(plain.name, packed.name, driver="GRIB")
        return packed.read()


def gfs_files(run, u, hours=range(0, 102, 3)):
    files, fields = {}, {"TMP:2 m above ground": 300, "UGRD:10 m above ground": u}
    messages = {
        label: grib(value) for label, value in (fields | {"VGRD:10 m above ground": -2}).items()
    }
    for hour in hours:
        path = f"/gfs.{run:%Y%m%d/%H}/atmos/gfs.t{run:%H}z.pgrb2.1p00.f{hour:03}"
        step, content, index = f"{hour} hour fcst" if hour else "anl", b"", ""
        for number, (label, message) in enumerate(messages.items(), start=1):
            index += f"{number}:{len(content)}:d={run:%Y%m%d%H}:{label}:{step}:\n"
            content += message
        files |= {path: content, f"{path}.idx": index.encode()}
    return files


def test_gfs_gives_the_newest_run_that_had_appeared_by_ranges_and_once(
    cube, expected, serve, tmp_path, monkeypatch
):
    files = (
        gfs_files(ISSUED - 12 * HOUR, -9) | gfs_files(ISSUED - 6 * HOUR, 6) | gfs_files(ISSUED, 15)
    )
    with serve(files) as (address, requests):
        monkeypatch.setenv("WFXR_GFS_URL", address)
        monkeypatch.setenv("WFXR_CACHE", str(tmp_path))
        outlook, count = cube.fire.add_weather("gfs").fire.outlook(), len(requests)
        cube.fire.add_weather("gfs")
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-4)
    assert (
        outlook.attrs["weather"] == "NOAA GFS, run of 2021-08-08 18:00 UTC"
        and len(requests) == count
    )
    assert all("/18/" in path and (part or path.endswith(".idx")) for path, part in requests)


def test_steps_that_the_newest_run_lacks_come_from_the_one_before(cube, serve, tmp_path):
    files = gfs_files(ISSUED - 12 * HOUR, -9) | gfs_files(ISSUED - 6 * HOUR, 6, range(0, 31, 3))
    with serve(files) as (address, _):
        source = wfxr.GFS({"warmth": "TMP:2 m above ground"}, url=address, cache=tmp_path)
        windy = cube.fire.add_weather(source)
    early = windy.weather_time <= ISSUED + 24 * HOUR
    assert (windy.u10[early] == 6).all() and (windy.u10[~early] == -9).all()
    assert (windy.warmth == 300).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda files: {}, "no GFS run from 2021-08-08 00:00 to 2021-08-08 18:00"),
        (lambda files: {k: v if "idx" in k else v[:-5] for k, v in files.items()}, "did not send"),
        (
            lambda files: {k: v.replace(b"VGRD", b"GUST") for k, v in files.items()},
            "no field 'VGRD",
        ),
        (lambda files: dict.fromkeys(files, b"<html>"), "not a GRIB index"),
    ],
)
def test_a_server_without_the_wind_is_named_with_the_cause(cube, serve, tmp_path, spoil, cause):
    with (
        serve(spoil(gfs_files(ISSUED - 6 * HOUR, 6))) as (address, _),
        pytest.raises(wfxr.WfxrError, match=cause),
    ):
        cube.fire.add_weather(wfxr.GFS(url=address, cache=tmp_path))


def test_a_real_gfs_message_decodes_in_kelvin_on_the_globe(data, serve, tmp_path):
    (path,) = (data / "weather").glob("*.grib2")
    files = gfs_files(ISSUED - 6 * HOUR, 6, [3])
    name = next(iter(files))
    index = "".join(
        f"{n}:0:d=2021080818:{f}GRD:10 m above ground:3 hour fcst:\n"
        for n, f in [(1, "U"), (2, "V")]
    )
    with serve({name: path.read_bytes(), f"{name}.idx": index.encode()}) as (address, _):
        field = wfxr.GFS(url=address, cache=tmp_path).open([ISSUED]).u10
    assert field.shape == (1, 721, 1440) and 150 < field.min() < field.max() < 330
    assert field.weather_lat[[0, -1]].values.tolist() == [-90, 90]
