"""A table for one place is weather, in whatever units and time zone it states."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr
from wfxr.errors import CubeError, InputError
from wfxr.sources.weather.files import open_weather

TIMES = pd.to_datetime(["2021-08-13 19:00", "2021-08-13 22:00", "2021-08-14 01:00"])
# 10 m/s from the west, a calm, and 5 m/s from the north.
U, V = [10, 0, 0], [0, 0, -5]
CLEAN = "time,speed (m/s),direction\n2021-08-13T19:00Z,10,270\n2021-08-13T22:00Z,5,0\n"
FORMS = {
    "units in the header": """time,wind_speed_m_s,wind_direction
2021-08-13T19:00Z,10,270\n2021-08-13T22:00Z,0,0\n2021-08-14T01:00Z,5,360""",
    "a spot forecast": """Spot forecast for the Juniper Fire, issued 8/13/2021

Date,Time (PDT),20 ft Wind (mph),Wind Dir,Eye level wind,Precip (%)
8/13/2021,1200,22.37,W,3,10\n8/13/2021,1500,Calm,,0,10\n8/13/2021,1800,11.18,North,2,10""",
    "units in the cells": """Date;Hour;Wind;Direction;Time zone
13.08.2021;21;36,0 km/h;270°;+02:00\n14.08.2021;0;0 kt;VRB;+02:00\n14.08.2021;3;9,72 kt;N;+02:00""",
    "a place's zone": """Date/Time (America/Los_Angeles),Speed [km/h],Dir (deg)
2021-08-13 6 PM,18,0\n2021-08-13 12 PM,36,270\n2021-08-13 3 PM,,calm""",
    "offsets": """valid_time,windSpeedKnots,windFrom\n2021-08-14T00:30:00.000+05:30,19.44,west
2021-08-14T03:30:00.000+05:30,0,N\n2021-08-14T06:30:00.000+05:30,9.72,n""",
    "a row of units": """# STATION: JUNC1
Station_ID,Date_Time,wind_speed_set_1,wind_direction_set_1\n,,Miles/hour,Degrees
JUNC1,08/13/2021 13:00 MDT,22.37,270\nJUNC1,08/13/2021 16:00 MDT,0,
JUNC1,08/13/2021 19:00 MDT,11.18,0""",
    "Open-Meteo's": """latitude,longitude,utc_offset_seconds,timezone,timezone_abbreviation
40.5,-122.3,-25200,America/Los_Angeles,GMT-7\n\ntime,wind_speed_10m (km/h),wind_direction_10m (°)
2021-08-13T12:00,36,270\n2021-08-13T15:00,0,0\n2021-08-13T18:00,18,360""",
    "an airport's": """station,valid(UTC),drct,sknt,gust\nRDD,2021-08-13 19:00,270,19.44,M
RDD,2021-08-13 22:00,M,0,M\nRDD,2021-08-14 01:00,0,9.72,M""",
}


def read(text, tmp_path, *options):
    (path := tmp_path / "spot.csv").write_text(text + "\n", encoding="utf-8")
    return open_weather(path, *options).isel(weather_lat=0, weather_lon=0)


@pytest.mark.parametrize("form", FORMS)
def test_a_table_in_any_form_gives_the_same_wind(form, tmp_path):
    weather = read(FORMS[form], tmp_path)
    np.testing.assert_array_equal(weather.weather_time, TIMES)
    np.testing.assert_allclose([weather.u10, weather.v10], [U, V], atol=0.01)


@pytest.mark.parametrize("kind", ["frame", "xlsx", "json", "parquet"])
def test_a_frame_and_its_files_give_the_same_wind(kind, tmp_path):
    table = pd.DataFrame({"speed_ms": [10, 1e-9, 5], "dir": [270, 0, 0]}, TIMES)
    source, named = tmp_path / f"spot.{kind}", table.reset_index(names="time_utc")
    if kind == "frame":
        source = table.tz_localize("UTC").tz_convert("Europe/Athens")
    elif kind == "json":
        named.to_json(source, orient="records", date_format="iso")
    else:
        (named.to_excel if kind == "xlsx" else named.to_parquet)(source, index=False)
    weather = open_weather(source)
    np.testing.assert_array_equal(weather.weather_time, TIMES)
    np.testing.assert_allclose([weather.u10[:, 0, 0], weather.v10[:, 0, 0]], [U, V], atol=0.01)


def test_the_fire_weather_comes_along(tmp_path):
    text = """time (UTC),Wind mph,Dir,Gusts,Temp (°F),RH,Rain (in)
2021-08-13 19:00,5,W,25,95,12%,0\n2021-08-13 22:00,5,W,,86,20%,0.3
2021-08-14 00:00,5,W,10,32,90%,0.6"""
    weather = read(text, tmp_path)
    np.testing.assert_allclose(weather.gust, [11.176, np.nan, 4.4704], rtol=1e-5)
    np.testing.assert_allclose(weather.t2m, [308.15, 303.15, 273.15], rtol=1e-5)
    np.testing.assert_allclose(weather.r2, [12, 20, 90])
    np.testing.assert_allclose(weather.rain_rate, [np.nan, 2.54, 7.62], rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (" (m/s)", "", r"row 2: speed is '10', not stated to be in mph.*'speed \(mph\)'"),
        ("m/s", "Bft", "not stated to be in mph"),
        ("Z", "", r"not a time in a known zone.*time \(UTC\)"),
        ("Z", " CST", "not a time in a known zone"),
        (",10,", ",10-15,", "'10-15', not a number"),
        (",10,", ",-9999,", "not a speed of 0 or more"),
        ("270", "999", "not a bearing"),
        ("270", "SO", "row 2: direction is 'SO'"),
        ("direction", "direction (to)", "not stated to be in degrees"),
        ("direction", "heading", "wind direction is missing"),
        ("T22", "T19", "row 3.*not the only row of its time"),
        ("2021-08-13T", "08/09/2021 ", "day-first or month-first"),
    ],
)
def test_what_is_ambiguous_is_refused(old, new, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(CLEAN.replace(old, new), tmp_path)


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("temperature", [35, 30], "not stated to be in F, C or K"),
        ("rain", [0, 1], "not stated to be in mm or in"),
        ("humidity", [0.2, 0.3], "in percent"),
        ("station", ["A", "B"], "several places"),
        ("wind_ms", [1, 2], "say the same thing"),
    ],
)
def test_so_is_an_ambiguous_further_column(column, values, cause):
    table = pd.DataFrame({"time_utc": TIMES[:2], "speed_ms": 5, "dir": 0, column: values})
    with pytest.raises(InputError, match=cause):
        open_weather(table)


def test_an_hour_that_the_clocks_repeat_is_refused(tmp_path):
    text = "time (US/Pacific),wind mph,dir\n2021-11-07 00:30,5,W\n2021-11-07 01:30,5,W"
    with pytest.raises(InputError, match=r"row 3.*the clocks change"):
        read(text, tmp_path)


def test_a_date_format_settles_the_dates(tmp_path):
    weather = read(CLEAN.replace("2021-08-13T", "08/09/2021 "), tmp_path, "%d/%m/%Y")
    assert weather.weather_time[0] == pd.Timestamp("2021-09-08 19:00")


def test_a_steady_table_gives_the_assumed_winds_outlook_but_is_no_what_if(simulated):
    cube, times = simulated[["active_fire"]], pd.date_range("2021-08-08", periods=40, freq="3h")
    table = pd.DataFrame({"time_utc": times, "speed_kmh": 36, "direction": "SW"})
    found = cube.fire.add_weather(table).fire.outlook()
    assumed = cube.fire.assume_wind(10, 225).fire.outlook()
    assert "what_if" not in found.coords and "for one place" in found.notes
    xr.testing.assert_allclose(found, assumed.drop_vars("what_if"), atol=1e-5)
    with pytest.raises(CubeError, match="misses the fire"):
        cube.fire.add_weather(table.assign(lat=37, lon=-120))


def test_the_command_takes_a_table(firms_csv, tmp_path):
    times = pd.date_range("2021-08-18", periods=40, freq="3h")
    table = {"time (UTC-7)": times, "wind (mph)": 30, "dir": "W", "temp F": 95, "rh": 8}
    pd.DataFrame(table).to_csv(path := tmp_path / "spot.csv", index=False)
    wfxr.run_outlook(firms_csv, tmp_path / "out", as_of="2021-08-18T13:00Z", weather=path)
    weather = pd.read_csv(tmp_path / "out/fire_weather.csv")
    assert (weather.max_temperature_c == 35).all() and (weather.critical == 1).all()
