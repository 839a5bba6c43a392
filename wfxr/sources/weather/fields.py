"""Temperature, humidity, gusts and rain, from the names and units that weather files use."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR
from wfxr.cube.environment.forcing import AVAILABLE, LAT, LON, STEP, VALID
from wfxr.sources.weather.fire_weather import FIELDS, MPH, ZERO_CELSIUS

# Names in lower case, the likeliest first: ecCodes's, CMIP's, CF's, GDAL's, wgrib2's and others.
TEMPERATURE = (
    *("t2m", "2t", "t2", "tas", "tmp2m", "tmp_2_htgl", "2t_0_sfc", "tmp_2maboveground"),
    *("temperature_2m", "2m_temperature", "air_temperature", "temperature"),
)
DEW_POINT = (
    *("d2m", "2d", "td2m", "tdps", "dpt2m", "dpt_2_htgl", "2d_0_sfc", "dpt_2maboveground"),
    *("dew_point_2m", "2m_dewpoint_temperature", "dew_point_temperature"),
)
HUMIDITY = (
    *("r2", "2r", "rh", "rh2", "rh2m", "hurs", "rh_2_htgl", "rh_2maboveground"),
    *("relative_humidity_2m", "relative_humidity", "humidity"),
)
GUST = (
    *("gust", "fg10", "10fg", "i10fg", "wsgsmax", "gust_0_sfc", "gust_10_htgl", "10fg_0_sfc"),
    *("i10fg_0_sfc", "gust_surface", "wind_gusts_10m", "wind_gust", "wind_speed_of_gust"),
    "wind_speed_gust_surface",
)
RAIN = (
    *("rain_rate", "tp", "tp_0_sfc", "apcp", "apcp_surface", "total_precipitation"),
    *("precipitation_amount", "precipitation", "precip", "rain", "prate", "prate_0_sfc"),
    *("prate_surface", "pr", "tprate", "mtpr", "avg_tprate", "precipitation_flux"),
    "precipitation_rate_surface",
)
# Units as `_units` spells them, with the factor to ours.
KELVIN = {  # and the offset
    r"(deg(rees?)?)?k(elvin)?": (1, 0),
    r"(deg(rees?)?)?c(elsius)?": (1, ZERO_CELSIUS),
    r"(deg(rees?)?)?f(ahrenheit)?": (1 / 1.8, ZERO_CELSIUS - 32 / 1.8),
}
PERCENT = {r"%|percent|pct": 1, r"1|0-1|fraction": 100}
METRES_A_SECOND = {
    r"(m|met(er|re)s?)((/|per)s(ec(ond)?)?|s(ec(ond)?)?-1)|mps": 1,
    r"kts?|kn|knots?": 1852 / 3600,
    r"(km|kilomet(er|re)s?)(/|per)?h(r|our)?(-1)?|km?ph": 1 / 3.6,
    r"mph|mp/h|(mi|miles?)(/|per)?h(r|our)?(-1)?": MPH,
    r"cm/s|cms-1": 0.01,
}
MILLIMETRES = {r"mm|kg/?m-?2": 1, r"m|met(er|re)s?": 1000, r"in(ch(es)?)?": 25.4}
PER_HOUR = {r"/s|s-1|s": 3600, r"/h(r|our)?|h(r|our)?-1": 1, r"/d(ay)?|d(ay)?-1": 1 / 24}
AIR_KELVIN = (170, 345)  # no air has such values in Celsius or Fahrenheit
RESTART_HOURS = (24, 6)  # of running totals: ERA5-Land's, and GFS's
ROUNDING_MM = 0.07  # by which a packed running total can seem to fall
SAMPLED_CELLS = 64  # rows and columns that are read to tell what a field holds


def with_fire_weather(ds: xr.Dataset) -> xr.Dataset:
    """Add each of `t2m`, `r2`, `gust` and `rain_rate` that can be told from the other fields."""
    kelvin = next(_kelvin(ds, TEMPERATURE), None)
    found = {
        "t2m": kelvin,
        "r2": next(_humidity(ds, kelvin), None),
        "gust": next(_gust(ds), None),
        "rain_rate": next(_rain_rate(ds), None),
    }
    for name, field in found.items():
        if field is not None:
            ds = ds.assign({name: field.drop_attrs(deep=False).assign_attrs(FIELDS[name]).variable})
        elif name in ds:  # so that it is not taken to be in our units
            ds = ds.assign({name: ds[name].assign_attrs(units=ds[name].attrs.get("units", "?"))})
    return ds


def speed_factor(field: xr.DataArray) -> float | None:
    """The factor to metres a second, which is what no unit at all is taken for."""
    return _factor(METRES_A_SECOND, _units(field) or "m/s")


def _kelvin(ds: xr.Dataset, names: Sequence[str]) -> Iterator[xr.DataArray]:
    for field in _named(ds, names):
        for spelling, (factor, offset) in KELVIN.items():
            if re.fullmatch(spelling, _units(field)):
                yield _scaled(field, factor, offset)
        if not _units(field) and AIR_KELVIN[0] < _greatest(field) < AIR_KELVIN[1]:
            yield field


def _humidity(ds: xr.Dataset, kelvin: xr.DataArray | None) -> Iterator[xr.DataArray]:
    for field in _named(ds, HUMIDITY):
        factor = _factor(PERCENT, _units(field))
        if str(field.name).lower() == "humidity" and factor != 1:  # it may be specific humidity
            continue
        if factor == 1 or (not _units(field) and 1.5 < _greatest(field) < 110):
            yield field
        elif (factor or not _units(field)) and _greatest(field) <= 1.1:
            yield _scaled(field, 100)
    if kelvin is not None and (dew_point := next(_kelvin(ds, DEW_POINT), None)) is not None:
        yield (100 * _vapour_pressure(dew_point) / _vapour_pressure(kelvin)).clip(max=100)


def _vapour_pressure(kelvin: xr.DataArray) -> xr.DataArray:
    """The pressure at saturation over water, in hPa, by the Magnus formula."""
    celsius = _lazy(kelvin) - ZERO_CELSIUS
    return 6.1094 * xr.ufuncs.exp(17.625 * celsius / (celsius + 243.04))


def _gust(ds: xr.Dataset) -> Iterator[xr.DataArray]:
    for field in _named(ds, GUST):
        if factor := _factor(METRES_A_SECOND, _units(field) or _units(ds["u10"]) or "m/s"):
            yield _scaled(field, factor)


def _rain_rate(ds: xr.Dataset) -> Iterator[xr.DataArray]:
    # GDAL names GFS's rain by the hours that it is summed over: apcp03, apcp06 and so on.
    sums = [name for name in map(str, ds) if re.fullmatch(r"apcp\d+_0_sfc", name)]
    if sums := sorted(sums, key=lambda name: (len(name), name)):
        shortest = reduce(xr.DataArray.fillna, [_lazy(ds[name]) for name in sums])
        ds = ds.assign(apcp=shortest.assign_attrs(units="mm"))
    for field in _named(ds, RAIN):
        for depth, millimetres in MILLIMETRES.items():
            if not (match := re.fullmatch(rf"(?:{depth})(?P<time>[/shd].*)?", _units(field))):
                continue
            if match["time"] and (per_hour := _factor(PER_HOUR, match["time"])):
                yield _scaled(field, millimetres * per_hour)
            elif not match["time"]:
                yield from _rate_of_amounts(field, millimetres)


def _rate_of_amounts(field: xr.DataArray, millimetres: float) -> Iterator[xr.DataArray]:
    """Files do not say whether an amount is a step's own or a running total, but values do."""
    valid, before = pd.DatetimeIndex(field[VALID].values), _steps_before(field)
    start, first = valid[before], before == np.arange(len(before))
    hours = xr.Variable(STEP, np.where(first, np.nan, (valid - start) / HOUR).astype("float32"))
    amounts, sample = _scaled(_lazy(field), millimetres), _sample(field) * millimetres
    for restarts in (first, *(first | (start == start.floor(f"{n}h")) for n in RESTART_HOURS)):
        if _only_rises((sample - sample[before])[~restarts]):
            earlier = amounts.variable[before].where(xr.Variable(STEP, ~restarts), 0)
            yield (amounts - earlier).clip(min=0) / hours
            return
    # ERA5's amounts are each of one hour, however far apart the steps that were downloaded.
    is_era5 = millimetres == 1000 and "Total precipitation" in field.attrs.get("long_name", "")
    if not (is_era5 and hours.max() > 1 and (sample > 0).any()):
        yield amounts / hours


def _steps_before(field: xr.DataArray) -> np.ndarray:
    """The place of the step before each in its own run. The first of a run has its own."""
    order = pd.Series(np.argsort(field[VALID].values))
    before = order.groupby(field[AVAILABLE].values[order], dropna=False).shift().fillna(order)
    return before.to_numpy(int)[np.argsort(order.to_numpy())]


def _only_rises(changes_mm: np.ndarray) -> bool:
    greatest = np.nanmax(changes_mm, initial=0)
    return greatest > 0 and not (changes_mm < -min(ROUNDING_MM, greatest / 10)).any()


def _named(ds: xr.Dataset, names: Sequence[str]) -> list[xr.DataArray]:
    return [ds[key] for name in names for key in ds.data_vars if str(key).lower() == name]


def _units(field: xr.DataArray) -> str:
    return re.sub(r"[\s*^()\[\]._\N{DEGREE SIGN}]", "", str(field.attrs.get("units", "")).lower())


def _factor(table: Mapping[str, float], units: str) -> float | None:
    matching = (factor for spelling, factor in table.items() if re.fullmatch(spelling, units))
    return next(matching, None)


def _lazy(field: xr.DataArray) -> xr.DataArray:
    """Arithmetic on a file's field would read all of it, before it is clipped to the fire."""
    return field.chunk({STEP: 8})


def _scaled(field: xr.DataArray, factor: float, offset: float = 0) -> xr.DataArray:
    return field if (factor, offset) == (1, 0) else _lazy(field) * factor + offset


def _sample(field: xr.DataArray) -> np.ndarray:
    strides = {dim: slice(None, None, field.sizes[dim] // SAMPLED_CELLS + 1) for dim in (LAT, LON)}
    return field.isel(strides).values


def _greatest(field: xr.DataArray) -> float:
    return float(np.nanmax(_sample(field[:SAMPLED_CELLS]), initial=0))
