import numpy as np
import pandas as pd
import pytest
import xarray as xr

from wfxr.sources.weather.files import open_weather
from wfxr.sources.weather.fire_weather import fire_weather, fosberg_index

ISSUED, HOUR = pd.Timestamp("2026-08-14 12:00"), pd.Timedelta(hours=1)
HOURS = np.arange(-3, 79, 3)
UNITS = {"t2m": "K", "r2": "%", "gust": "m s-1", "rain_rate": "mm h-1"}


def file_of(hours=HOURS, **fields):
    """Each field is a number or one for each step, perhaps with its units. The wind is 5 m/s."""
    coords = {"time": ISSUED + hours * HOUR, "latitude": [40.0, 41], "longitude": [239.0, 240]}
    ds = xr.Dataset(coords=coords)
    for name, field in ({"u10": 3, "v10": 4} | fields).items():
        values, units = field if isinstance(field, tuple) else (field, UNITS.get(name))
        values = np.ones((len(hours), 2, 2)) * np.reshape(values, (-1, 1, 1))
        ds[name] = (tuple(coords), values, {"units": units} if units else {})
    return ds


def at_fire(ds, issued=ISSUED):
    found = fire_weather(open_weather(ds), issued, np.array([-120.5]), np.array([40.5]))
    return {name: found[name].values[:, 0] for name in found}


def same(found, expected, atol=1e-3):
    np.testing.assert_allclose(found, expected, atol=atol)


def test_fosbergs_index_by_hand():
    # At 86 F, 5%, 20% and 80% give a moisture of 1.189, 4.159 and 15.613; 10 m/s is 22.37 mph.
    same(fosberg_index(30, np.array([5, 20, 80]), 10), [68.85, 55.96, 22.00], atol=0.02)
    same(fosberg_index(30, np.array([0, 0]), np.array([30 * 0.44704, 40])), [99.8, 100], atol=0.1)


def test_each_span_has_its_own_extremes_and_rain():
    found = at_fire(
        file_of(
            t2m=273.15 + HOURS / 3,
            r2=np.where(HOURS == 30, 8, 40),
            gust=np.where(HOURS == 6, 20, 7),
            rain_rate=np.where(HOURS == 15, 2, 0),
        )
    )
    same(found["max_temperature_c"], [4, 8, 16, 24])
    same(found["min_humidity_percent"], [40, 40, 8, 40])
    same(found["max_gust_m_s"], [20, 7, 7, 7])
    same(found["max_wind_m_s"], [5] * 4)
    same(found["rain_mm"], [0, 6, 0, 0])
    same(found["critical"], [0] * 4)


def test_spans_start_at_the_issue_time_and_not_at_a_step():
    weather = file_of(t2m=273.15 + HOURS, rain_rate=np.where(HOURS == 15, 2, 0))
    found = at_fire(weather, ISSUED + HOUR)
    same(found["max_temperature_c"], [13, 25, 49, 73])
    same(found["rain_mm"], [2, 4, 0, 0])


def test_dryness_and_wind_count_only_when_they_come_together():
    dry, windy = np.isin(HOURS, [3, 30]), np.isin(HOURS, [9, 30])
    fields = {"r2": np.where(dry, 5, 80), "u10": np.where(windy, 12, 0), "v10": 0, "gust": 0}
    found = at_fire(file_of(t2m=303.15, **fields))
    same(found["critical"], [0, 0, 1, 0])
    same(found["fosberg_index"][[0, 2]], fosberg_index(30, np.array([80, 5]), 12))


def test_the_rule_needs_three_hours_in_twelve():
    hours = np.arange(73)
    gusty = np.isin(hours, [2, 3, 30, 34, 40, 50, 60, 70])
    same(at_fire(file_of(hours, r2=15, gust=np.where(gusty, 11.2, 11.1)))["critical"], [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("weather", "critical"),
    [
        (file_of(gust=3), [np.nan] * 4),
        (file_of(r2=10), [np.nan] * 4),  # gusts could decide it
        (file_of(r2=10, u10=15), [1] * 4),
        (file_of(r2=50), [0] * 4),
        (file_of(r2=np.where(HOURS == 18, np.nan, 50)), [0, np.nan, 0, 0]),
        (file_of(HOURS[HOURS < 40], r2=50), [0, 0, np.nan, np.nan]),
        (file_of(np.arange(0, 97, 24), r2=50), [np.nan] * 4),
    ],
)
def test_what_the_weather_lacks_is_unknown(weather, critical):
    found = at_fire(weather)
    same(found["critical"], critical)
    assert np.isnan([found["rain_mm"], found["max_temperature_c"], found["fosberg_index"]]).all()


def test_places_are_interpolated_and_unknown_beyond_the_weather(simulated):
    weather = file_of(t2m=283.15)
    weather["t2m"].values[..., 1] += 10
    lon, lat = np.array([-121, -120.25, -100]), np.array([40, 40.5, 40])
    found = fire_weather(open_weather(weather), ISSUED, lon, lat)
    same(found.max_temperature_c.sel(span=12), [10, 17.5, np.nan])
    assert fire_weather(xr.Dataset(), ISSUED, lon, lat).to_dataarray().isnull().all()
    assumed = simulated.fire.assume_wind(9, 45)
    same(fire_weather(assumed, pd.Timestamp("2021-08-09 02:00"), lon, lat).max_wind_m_s, 9)


def test_a_run_that_had_not_appeared_is_not_read():
    def run(hours_before, kelvin):
        ds = file_of(t2m=kelvin).rename(time="valid_time")
        return open_weather(ds.assign_coords(time=ISSUED - hours_before * HOUR))

    runs = xr.concat([run(12, 283.15), run(6, 293.15), run(-1, 313.15)], "weather_step")
    same(at_fire(runs)["max_temperature_c"], [20] * 4)


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ({"2t": (300, "K")}, "t2m", 300),
        ({"t2m": (300, None)}, "t2m", 300),
        ({"t2m": (26.85, "°C")}, "t2m", 300),
        ({"tas": (80.33, "degF")}, "t2m", 300),
        ({"TMP_2_HTGL": (26.85, "degrees_Celsius")}, "t2m", 300),
        ({"hurs": (0.25, "1")}, "r2", 25),
        ({"RH": (25, "percent")}, "r2", 25),
        ({"t2m": 303.15, "d2m": (283.15, "K")}, "r2", 28.94),  # 12.28 of 42.43 hPa, from tables
        ({"i10fg": (12, "m s**-1")}, "gust", 12),
        ({"fg10": (36, "km/h")}, "gust", 10),
        ({"gust": (36, None), "u10": (9, "km/h")}, "gust", 10),
        ({"prate": (0.001, "kg m**-2 s**-1")}, "rain_rate", 3.6),
        ({"prate_0_sfc": (0.001, "kg/(m^2 s)")}, "rain_rate", 3.6),
        ({"pr": (48, "mm/day")}, "rain_rate", 2),
    ],
)
def test_the_usual_names_and_units_are_understood_and_kept(fields, name, value):
    given = file_of(**fields)
    weather = open_weather(given)
    same(weather[name], value, atol=0.06)
    assert weather[name].units == UNITS[name]
    for own in set(fields) - {name, "u10"}:
        same(weather[own], given[own])


RAIN = np.resize([0, 3, 1.5, 0, 0, 6, 3], len(HOURS))  # mm in each step
BUCKETS = RAIN + np.where(HOURS % 6, 0, np.roll(RAIN, 1))  # which restart every six hours
BY_DAY = pd.Series(RAIN).groupby((HOURS + 11) // 24).cumsum().to_numpy()


@pytest.mark.parametrize(
    "fields",
    [
        {"tp": (RAIN, "mm")},
        {"tp": (RAIN / 1000, "m")},
        {"tp": (RAIN.cumsum() / 1000, "m")},
        {"tp": (BUCKETS, "kg m**-2")},
        {"tp": (BY_DAY / 1000, "m")},
        {
            "apcp03_0_sfc": (np.where(HOURS % 6, BUCKETS, np.nan), "kg/(m^2)"),
            "apcp06_0_sfc": (np.where(HOURS % 6, np.nan, BUCKETS), "kg/(m^2)"),
        },
    ],
)
def test_rain_may_be_each_steps_own_or_a_running_total(fields, tmp_path):
    file_of(**fields).to_netcdf(path := tmp_path / "rain.nc")
    same(open_weather(path).rain_rate[1:, 0, 0], RAIN[1:] / 3)


def test_what_is_not_understood_is_not_guessed():
    given = file_of(t2m=(25, None), r2=(7, "g/kg"), gust=(6, "Bft"), tp=(RAIN / 1000, "m"))
    given["tp"].attrs["long_name"] = "Total precipitation"  # ERA5's: one hour of every three
    found = at_fire(given)
    assert [name for name, values in found.items() if np.isfinite(values).any()] == ["max_wind_m_s"]
    assert (open_weather(given).t2m == 25).all()
