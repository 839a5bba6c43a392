import itertools
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wfxr
from wfxr.io.http import Client
from wfxr.sources.weather.gfs import FIRE_WEATHER_LABELS, WIND_LABELS, clip_to
from wfxr.sources.weather.gfs_files import Files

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
    return assumed.fire.outlook().burn_probability.drop_vars("what_if")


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


@pytest.mark.parametrize("time", ["time", "time1"])
def test_thredds_gives_the_wind_at_10_m_and_the_air_at_2(cube, tmp_path, time):
    def at(heights, dim, first, second):
        return xr.concat([first, second], pd.Index(heights, name=f"height_above_ground{dim}"))

    ds = analysis().rename(time=time)
    fields = {f"{c}-component_of_wind": at([80, 10], 2, ds.u10 * 3, ds[f"{c}10"]) for c in "uv"}
    fields["Temperature"] = at([2, 80], "", ds.u10 + 294, ds.u10 + 280).assign_attrs(units="K")
    ds = xr.Dataset({f"{name}_height_above_ground": field for name, field in fields.items()})
    ds.assign_coords({f"ref{time}": ISSUED - 24 * HOUR}).to_netcdf(path := tmp_path / "subset.nc")
    windy = cube.fire.add_weather(path)
    assert (windy.u10 == 6).all() and (windy.v10 == -2).all() and (windy.t2m == 300).all()
    assert "no run time" not in windy.fire.outlook().attrs["notes"]
    with pytest.raises(wfxr.WfxrError, match="needs u10 and v10"):
        cube.fire.add_weather(ds.isel(height_above_ground2=[0]))


def test_a_model_can_be_trained_on_further_fields(tmp_path):
    weather = analysis(start=ISSUED - 200 * HOUR, steps=50).assign(humidity=lambda ds: ds.u10 * 5)
    fires = [wfxr.simulate(n, days=8, size=32).fire.add_weather(weather) for n in range(2)]
    stored = wfxr.convert(
        [fire[["active_fire", "u10", "v10", "humidity"]] for fire in fires], tmp_path / "f.zarr"
    )
    damp = wfxr.open_fires(stored, weather=weather.assign(humidity=weather.humidity.cumsum("time")))
    recipe = wfxr.Recipe(max_steps=2, batch_size=4, window=32, validation_windows=4, workers=0)
    daily = wfxr.train(damp, "joint", variables=["humidity"], recipe=recipe, progress=False)
    assert "Only the daily forecast of joint reads humidity" in fires[0].fire.outlook(daily).notes
    model = wfxr.train(damp, "outlook", variables=["humidity"], recipe=recipe, progress=False)
    dry, wet = (fires[0].assign(humidity=fires[0].humidity * n).fire.outlook(model) for n in (1, 9))
    assert not dry.equals(wet) and stored[0].forcing.fields["humidity"].mean() == 30
    with pytest.raises(wfxr.WfxrError, match="reads humidity, which the cube lacks"):
        wfxr.simulate().fire.outlook(model)


@settings(max_examples=5)
@given(later=st.integers(-5, 30), u=st.floats(-15, 15))
@example(later=-5, u=15)
def test_no_run_that_appeared_after_the_issue_time_changes_an_outlook(cube, expected, later, u):
    runs = [
        run_of(ISSUED - 12 * HOUR, u=-9),
        run_of(ISSUED - 6 * HOUR),
        run_of(ISSUED + later * HOUR, u=u),
    ]
    weather = xr.concat(runs, "time", coords="different", compat="equals")
    outlook = cube.fire.add_weather(weather).fire.outlook()
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-5)
    assert "no run time" not in outlook.attrs["notes"]


def test_a_live_outlook_takes_the_newest_run_in_hand(cube, expected, monkeypatch):
    monkeypatch.setenv("WFXR_NOW", ISSUED.isoformat())
    runs = [run_of(ISSUED + hours * HOUR, u=u) for hours, u in ((-3, -9), (-2, 6), (1, 0))]
    runs = [run.interp(step=pd.to_timedelta(np.arange(100), "h")) for run in runs]
    weather = xr.concat([run.drop_vars("valid_time", errors="ignore") for run in runs], "time")
    outlook = cube.fire.add_weather(weather).fire.outlook()
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("weather", "cause"),
    [
        (analysis(start=ISSUED - 9000 * HOUR), "misses the fire.*from 2020"),
        (analysis(lon=range(10, 20)), "misses the fire.*over 10 41 19 55"),
        (analysis(start=ISSUED - 100 * HOUR, steps=8), "no wind for the hours after 2021-08-09"),
        (run_of(ISSUED + HOUR), "a run that had appeared"),
        (run_of(ISSUED - 5 * HOUR), "at least 5.5 hours older"),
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
    xr.testing.assert_allclose(part.isel(west), calm.isel(west).drop_vars("what_if"), atol=1e-5)
    xr.testing.assert_allclose(part.isel(east), none.isel(east), atol=1e-5)
    assert abs(none - calm).burn_probability.max() > 1e-3 and "of the area" in part.attrs["notes"]


@pytest.fixture
def gfs(gfs_bucket):
    gfs_bucket.add_run(ISSUED - 6 * HOUR)
    return gfs_bucket


def test_gfs_gives_the_newest_run_that_had_appeared_by_ranges_and_once(cube, expected, gfs):
    gfs.add_run(ISSUED - 12 * HOUR, -9)
    gfs.add_run(ISSUED, 15)
    outlook, count = cube.fire.add_weather("gfs").fire.outlook(), len(gfs.requests)
    cube.fire.add_weather("gfs")
    xr.testing.assert_allclose(outlook.burn_probability, expected, atol=1e-4)
    assert (
        outlook.attrs["weather"] == "NOAA GFS, run of 2021-08-08 18:00 UTC"
        and len(gfs.requests) == count
    )
    assert all("/18/" in path and (part or path.endswith(".idx")) for path, part in gfs.requests)


def test_steps_that_the_newest_run_lacks_come_from_the_one_before(cube, gfs_bucket):
    gfs_bucket.add_run(ISSUED - 12 * HOUR, -9)
    gfs_bucket.add_run(ISSUED - 6 * HOUR, 6, hours=range(0, 31, 3))
    windy = cube.fire.add_weather(wfxr.GFS({"warmth": "TMP:2 m above ground"}, fire_weather=False))
    early = windy.weather_time <= ISSUED + 24 * HOUR
    assert (windy.u10[early] == 6).all() and (windy.u10[~early] == -9).all()
    assert (windy.warmth == 300).all() and "t2m" not in windy


@pytest.mark.parametrize(("hours", "is_old"), [(12, False), (18, True), (24, True)])
def test_an_old_gfs_run_says_degraded(gfs_bucket, hours, is_old):
    gfs_bucket.add_run(run := ISSUED - hours * HOUR)
    notes = wfxr.GFS(fire_weather=False).open([ISSUED]).attrs.get("notes", "")
    assert (notes.startswith("DEGRADED") and f"{run:%Y-%m-%d %H:%M}" in notes) == is_old


@pytest.mark.parametrize("hour", [0, 21])
def test_a_real_index_gives_the_bytes_of_each_field(data, site, tmp_path, hour):
    index = (data / f"weather/idx/gfs.t00z.pgrb2.0p25.f{hour:03}.idx").read_text()
    site.files["/a.idx"], lines = index.encode(), [line.split(":") for line in index.splitlines()]
    files = Files(Client(), lambda *_: f"{site.url}/a", tmp_path)
    labels = [*WIND_LABELS.values(), *FIRE_WEATHER_LABELS.values()]
    for label in labels if hour else labels[:-1]:  # nothing has accumulated at hour 0
        with pytest.raises(wfxr.WfxrError):  # the file itself is not there
            files.prefetch(ISSUED, hour, label)
        n = next(n for n, line in enumerate(lines) if ":".join(line[3:5]) == label)
        assert site.requests[-1] == ("/a", f"bytes={lines[n][1]}-{int(lines[n + 1][1]) - 1}")


def test_gfs_brings_fire_weather_and_accumulated_fields_despite_a_503(gfs):
    failed = itertools.count()
    gfs.mode = lambda path, part: 503 if part and next(failed) == 7 else None
    weather = wfxr.GFS({"rain": "APCP:surface"}).open([ISSUED])
    values = {"u10": 6, "v10": -2, "t2m": 300, "r2": 10, "gust": 14, "rain_rate": 0.5, "rain": 1.5}
    assert {name: np.unique(weather[name]).item() for name in weather} == values
    assert weather.sizes["weather_step"] == 26 and "notes" not in weather.attrs
    assert weather.rain_rate.units == "mm h-1"


def test_rain_is_had_from_the_runs_total_where_there_is_no_bucket(gfs):
    for path, content in gfs.files.items():
        gfs.files[path] = re.sub(rb"APCP(?=:surface:[1-9])", b"ACPCP", content)
    assert (wfxr.GFS().open([ISSUED]).rain_rate == 0.5).all()


def test_a_step_or_a_field_that_cannot_be_had_costs_only_itself(gfs, impatient):
    def mode(path, part):
        if "/18/" in path and "f009" in path:
            return 503
        return "html" if path.endswith("f030") and part.startswith(f"bytes={offset}-") else None

    index = next(content for path, content in gfs.files.items() if path.endswith("f030.idx"))
    gfs.mode, offset = mode, int(re.search(rb":(\d+):d=\d+:RH", index)[1])
    weather = wfxr.GFS().open([ISSUED])
    hours = (pd.DatetimeIndex(weather.weather_time) - ISSUED) / HOUR
    assert 3 not in hours and len(hours) == 25 and (weather.u10 == 6).all()
    assert hours[weather.r2[:, 0, 0].isnull()].tolist() == [24]
    assert hours[weather.rain_rate[:, 0, 0].isnull()].tolist() == [6]
    assert weather.notes.startswith("DEGRADED: GFS lacks 1 of 26 steps, some of r2, some of rain")


@pytest.mark.parametrize("mode", ["down", "slow", "cut", "html"])
def test_a_broken_gfs_is_an_error_and_leaves_nothing_in_the_cache(gfs, impatient, mode, tmp_path):
    gfs.mode = mode
    with pytest.raises(wfxr.WfxrError, match=r"127\.0\.0\.1.*(reached|slow|cut off)"):
        wfxr.GFS().open([ISSUED])
    assert not list(tmp_path.glob("cache/gfs/*"))


def test_damaged_files_in_the_cache_are_fetched_again(gfs, tmp_path):
    source = wfxr.GFS(fire_weather=False)
    before = source.open([ISSUED])
    for number, path in enumerate(tmp_path.glob("cache/gfs/*")):
        path.write_bytes(path.read_bytes()[: number % 2 * 20])
    xr.testing.assert_identical(source.open([ISSUED]), before)


def test_runs_that_were_fetched_live_leave_the_cache_after_some_days(gfs, monkeypatch, tmp_path):
    monkeypatch.setenv("WFXR_NOW", "2021-08-09T00:00Z")
    wfxr.GFS(fire_weather=False).open([ISSUED])
    assert (tmp_path / "cache/gfs/2021-08-08").is_dir()
    monkeypatch.setenv("WFXR_NOW", "2021-08-13")
    with pytest.raises(wfxr.WfxrError, match="no GFS run"):
        wfxr.GFS().open(["2021-08-13"])
    assert not list(tmp_path.glob("cache/gfs/*"))


def test_the_file_pattern_is_a_setting(monkeypatch):
    run = pd.Timestamp("2021-01-05 06:00")
    assert wfxr.GFS().address(run, 9).endswith("/gfs.20210105/06/gfs.t06z.pgrb2.0p25.f009")
    monkeypatch.setenv("WFXR_GFS_PATTERN", "{run:%Y%m%d/%H}/atmos/{resolution}.f{hour:03}.grib2")
    assert wfxr.GFS().address(run, 9).endswith("/20210105/06/atmos/0p25.f009.grib2")
    for pattern in ("gfs.YYYYMMDD/HH/fFFF", "{date}/{hour}", "{run:%H"):
        with pytest.raises(wfxr.WfxrError, match="does not name a file for each run and hour"):
            wfxr.GFS(pattern=pattern)


def test_steps_are_clipped_as_they_arrive_also_across_180(cube, expected, gfs):
    source = wfxr.GFS(fire_weather=False)
    part = source.open([ISSUED], clip_to((175, -1, -175, 1)))
    assert part.weather_lon.values.tolist() == [-180, -170, 170]
    assert part.weather_lat.values.tolist() == [-10, 0, 10]
    near = cube.fire.add_weather(source.open([ISSUED], clip_to((-124, 47, -122, 48))))
    xr.testing.assert_allclose(near.fire.outlook().burn_probability, expected, atol=1e-4)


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
def test_a_server_without_the_wind_is_named_with_the_cause(cube, gfs, spoil, cause):
    gfs.files = spoil(gfs.files)
    with pytest.raises(wfxr.WfxrError, match=cause):
        cube.fire.add_weather("gfs")


def test_a_mistyped_field_is_named(gfs):
    with pytest.raises(wfxr.WfxrError, match="no field 'RH:2 m'"):
        wfxr.GFS({"humidity": "RH:2 m"}, fire_weather=False).open([ISSUED])


def test_a_real_gfs_message_decodes_in_kelvin_on_the_globe(data, gfs_bucket):
    (path,) = (data / "weather").glob("*.grib2")
    name = "/gfs.20210808/18/atmos/gfs.t18z.pgrb2.0p25.f003"
    index = "".join(
        f"{n}:0:d=2021080818:{f}GRD:10 m above ground:3 hour fcst:\n"
        for n, f in [(1, "U"), (2, "V")]
    )
    gfs_bucket.files = {name: path.read_bytes(), f"{name}.idx": index.encode()}
    field = wfxr.GFS().open([ISSUED]).u10
    assert field.shape == (1, 721, 1440) and 150 < field.min() < field.max() < 330
    assert field.weather_lat[[0, -1]].values.tolist() == [-90, 90]
