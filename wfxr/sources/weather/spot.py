"""A table of the weather at one place: a spot forecast, or a station's record.

Such tables come in local time and in local units, so each must be stated. None is assumed.
"""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR
from wfxr.cube.environment.forcing import GLOBE, LAT, LON
from wfxr.errors import InputError
from wfxr.io import tables, zones
from wfxr.io.columns import numbers, refuse
from wfxr.io.paths import Source
from wfxr.sources.reader import is_mapped, read_parts
from wfxr.sources.weather.fields import KELVIN, METRES_A_SECOND, MILLIMETRES

SPEED, DIRECTION, TIME = REQUIRED = "wind speed", "wind direction", "time"
# Each column's names, as `_squeezed` spells them. A unit may follow.
NAMES = {
    SPEED: r"(winds?)?(speed|spd)|winds?|ws|wspd|sknt",
    DIRECTION: r"(wind)?(from)?(direction|dir|bearing)|wind(from|(?=deg))|wd|wdir|drct",
    TIME: r"(valid|forecast|obs|observation|local)?(date/?)?(time(stamp)?|hour)|valid",
    "date": r"(valid|forecast|obs|observation|local)?date",
    "zone": r"(time)?zone|tz|(utc)?offset",
    "gust": r"(wind)?gusts?(speed)?|gst",
    "t2m": r"temp(erature)?|tmp|t",
    "d2m": r"dew(point|pt)(temp(erature)?)?|dwp",
    "r2": r"(rel(ative)?)?hum(idity)?|rh|relh",
    "rain_rate": r"rain(fall)?|precip(itation)?(amount)?|qpf",
    "lat": r"lat(itude)?",
    "lon": r"lon(g|gitude)?",
    "station": r"(station|site)(id|name)?",
}
# What a name may also say, and what only separates its words.
FILLER = r"(?<![a-z\d])(10.?m|2.?m|20.?f(oo)?t|air|avg|average|mean|sustained|surface)(?![a-z])"
SEPARATORS = r"(_set)?_\d *$|-(?!1)|[\s_.,:*^()\[\]\N{DEGREE SIGN}\N{MASCULINE ORDINAL INDICATOR}]"
SPEEDS = {unit: (factor, 0) for unit, factor in (METRES_A_SECOND | {"ms": 1}).items()}
DEPTHS = {unit: (factor, 0) for unit, factor in MILLIMETRES.items()}
# Each field's units, with the factor and the offset to ours; and some to suggest.
UNITS: dict[str, tuple[Mapping[str, tuple[float, float]], str]] = {
    SPEED: (SPEEDS, "mph, km/h, knots or m/s"),
    DIRECTION: ({r"(deg(rees?)?)?(t|true)?|compass|from": (1, 0)}, "degrees or compass points"),
    "gust": (SPEEDS, "mph, km/h, knots or m/s"),
    "t2m": (KELVIN, "F, C or K"),
    "d2m": (KELVIN, "F, C or K"),
    "r2": ({r"|%|percent|pct": (1, 0)}, "%"),
    "rain_rate": (DEPTHS, "mm or in"),
}
OUR_UNITS = {"gust": "m/s", "t2m": "K", "d2m": "K", "r2": "%", "rain_rate": "mm/h"}
POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
BEARINGS = {point: str(22.5 * number) for number, point in enumerate(POINTS.split())}
BLANKS = ("m", "mm", "-", "--", *map(str.lower, tables.NO_VALUE))  # M is a station's "missing"


class _Layout(tables.Layout):
    """A column is known by how its name begins, and keeps that name for the unit in it."""

    def missing(self, header: Iterable[object]) -> list[str]:
        found = {_meaning(str(name))[0] for name in header}
        return [name for name in REQUIRED if name not in found | {TIME * ("date" in found)}]


def read_spot(source: Source | pd.DataFrame, date_format: str | None) -> xr.Dataset:
    """A table as gridded weather. It holds everywhere, unless it gives its place."""
    layout = _Layout(REQUIRED, as_written=True)
    if isinstance(source, pd.DataFrame):
        has_times = isinstance(source.index, pd.DatetimeIndex) and layout.missing(source)
        parts = [
            tables.from_records(source.reset_index(names=TIME) if has_times else source, layout)
        ]
    else:
        parts = [
            tables.from_records(p, layout) if is_mapped(p) else p
            for p in read_parts(source, layout)
        ]
    table = pd.concat([_parsed(part, date_format) for part in parts]).drop_duplicates()
    if (table.filter(["lat", "lon", "station"]).nunique() > 1).any():
        raise InputError("it holds the weather of several places. Keep the rows of one.")
    refuse(table[TIME], table[TIME].duplicated(), "the only row of its time. Keep one of them")
    table = table.set_index(TIME).sort_index()
    if "rain_rate" in table:  # a row's rain has fallen since the row before
        table["rain_rate"] /= table.index.diff() / HOUR
    place = {"lat": GLOBE[LAT], "lon": GLOBE[LON]}
    if set(place) <= set(table):
        place = {name: np.array([table[name].max()]) for name in place}
    ds = xr.Dataset.from_dataframe(table.filter(["u10", "v10", *OUR_UNITS]).astype("float32"))
    units = {name: ds[name].assign_attrs(units=OUR_UNITS[name]) for name in OUR_UNITS if name in ds}
    return ds.assign(units).expand_dims(place)


def _parsed(table: pd.DataFrame, date_format: str | None) -> pd.DataFrame:
    """The columns that are understood, under our names and in our units."""
    title = table.attrs.get(tables.TITLE, "")
    table = table.fillna("").apply(lambda cells: cells.astype(str).str.strip())
    if len(table) and not table.iloc[0].str.match(r"\d").any():  # units, in a row of their own
        table = table[1:].set_axis(table.columns + " (" + table.iloc[0] + ")", axis=1)
    if table.empty:
        raise InputError("it has no rows.")
    columns = _columns(table.mask(table.map(str.lower).isin(BLANKS), ""))
    clock = [columns[name] for name in ("date", TIME) if name in columns]
    found = {TIME: zones.utc_times(clock, columns.get("zone"), title, date_format)}
    found["u10"], found["v10"] = _wind(columns[SPEED], columns[DIRECTION])
    for name in columns.keys() & OUR_UNITS.keys():
        of_wind = _meaning(str(columns[SPEED].name))[1] if name == "gust" else ""
        found[name] = _values(columns[name], name, of_wind)
    if "r2" in found and found["r2"].max() <= 1:
        raise InputError(f"{columns['r2'].name} is never over 1. Give it in percent.")
    for name in columns.keys() & {"lat", "lon"}:
        found[name] = numbers(columns[name], -180, 360)
    return pd.DataFrame(found).assign(station=columns.get("station", ""))


def _columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The column of each meaning. Of one that is given in two units, the first."""
    meanings = pd.DataFrame(map(_meaning, table), table.columns, ["name", "unit"])
    is_chance = (meanings["name"] == "rain_rate") & (meanings["unit"] == "%")
    meanings = meanings[(meanings["name"] != "") & ~is_chance]
    if len(twice := meanings.index[meanings.duplicated(keep=False)]):
        raise InputError(f"the columns {' and '.join(twice)} say the same thing. Keep one.")
    return {name: table[header] for header, name in meanings["name"][::-1].items()}


def _meaning(header: str) -> tuple[str, str]:
    """What a column holds, and its unit. An unknown unit is told from a name only by brackets."""
    words, *bracketed = re.split(r"[(\[]", re.sub(zones.ZONE, "", header), maxsplit=1)
    for name, spelling in NAMES.items():
        units = "|".join(UNITS[name][0]) if name in UNITS else "local|iso"
        if match := re.fullmatch(f"(?:{spelling})(?P<unit>{units}|)", _squeezed(words)):
            unit = "".join(dict.fromkeys([match["unit"], *map(_squeezed, bracketed)]))
            return name, unit or "kt" * (match[0] == "sknt")
    return "", ""


def _squeezed(text: str) -> str:
    return re.sub(SEPARATORS, "", re.sub(FILLER, "", text.lower()))


def _wind(speeds: pd.Series, directions: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The wind towards the east and the north. That of a variable direction is unknown."""
    words = directions.map(_squeezed).str.replace("orth|outh|ast|est", "", regex=True)
    bearings = words.map(BEARINGS | dict.fromkeys(["calm", "vrb", "var", "variable"], ""))
    refuse(directions, bearings.isna() & words.str.match(r"\D"), "in degrees, or a point like SW")
    degrees = _values(bearings.fillna(directions), DIRECTION)
    refuse(directions, (degrees < 0) | (degrees > 360), "a bearing from 0 to 360")
    is_calm = (speeds.str.lower() == "calm") | ((speeds == "") & (words == "calm"))
    speed = _values(speeds.mask(is_calm, ""), SPEED).mask(is_calm, 0)
    refuse(speeds, speed < 0, "a speed of 0 or more")
    angle = np.radians(degrees.mask(speed == 0, 0))
    return -speed * np.sin(angle), -speed * np.cos(angle)


def _values(cells: pd.Series, name: str, default_unit: str = "") -> pd.Series:
    """A column in our unit, from the one in each cell or else in its header. Blanks are NaN."""
    given, (units, known) = cells[cells != ""], UNITS[name]
    parts = given.str.extract(r"(?s)^(?P<number>.*\d)?(?P<unit>.*)$")
    unit = parts["unit"].map(_squeezed).replace("", _meaning(str(cells.name))[1] or default_unit)
    number, values = numbers(parts["number"].fillna(given).rename(cells.name)), np.nan
    for spelling, (factor, offset) in units.items():
        values = (number * factor + offset).where(unit.astype(str).str.fullmatch(spelling), values)
    advice = f"Write the unit in its header, as in '{cells.name} ({re.split('[, ]', known)[0]})'"
    refuse(given, pd.isna(values), f"stated to be in {known}. {advice}")
    return pd.Series(values, cells.index)
