"""Rasters and polygons that say what was hidden, and on which day."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import shapely
import xarray as xr

from wfxr.cube.clock import Day, parse_day
from wfxr.cube.hiding.occlusion import OcclusionMask, Polygons
from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import columns, tables
from wfxr.io.paths import VECTORS, Source, public_name, reading, suffix_of
from wfxr.sources.ground.rasters import RasterLike, open_raster

MaskLike: TypeAlias = RasterLike | shapely.Geometry
FIRE_MASK = re.compile(r"(?<![a-z])FireMask|(?i:vnp|vj1|mod|myd)14")
# NOAA's smoke plumes have their day in `Start`, and KML in `begin` or `timestamp`.
DATE_FIELDS = ("date", "start", "start_time", "time", "datetime", "day", "begin", "timestamp")
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
YEAR_FIRST = {  # each may be followed by a time of day
    r"(20\d\d[-_./]?[01]\d[-_./]?[0-3]\d)(?:\d\d){0,3}": "%Y%m%d",
    r"(20\d\d[-_.]?[0-3]\d\d)(?:\d\d){0,3}": "%Y%j",
}
YEAR_LAST = rf"(\d\d?|{MONTH})[-_./ ]*(\d\d?|{MONTH})[-_./, ]*(20\d\d)"
TIME_ALONE = r"(\d\d?:?\d\d(:\d\d)? ?[A-Za-z]*)?"
LIKE_A_DATE = rf"\d{{1,4}}[-_./]\d\d?[-_./]\d{{2,4}}|20[0-3]\d{{3,}}|\d\d[-_ ]?{MONTH}|\d{{6}}"


def read_masks(
    sources: Iterable[MaskLike], *, day: Day | None = None, fire_mask: bool | None = None
) -> list[OcclusionMask]:
    """The day is `day`, or else in the data, or else in the file's name."""
    given = None if day is None else parse_day(day)
    return [mask for source in sources for mask in _masks(source, given, fire_mask)]


def day_in(text: str) -> pd.Timestamp | None:
    """None only if it holds nothing like a date."""
    for pattern, spelling in YEAR_FIRST.items():
        for found in re.findall(rf"(?<!\d){pattern}(?!\d)", text):
            day = pd.to_datetime(re.sub(r"\D", "", found), format=spelling, errors="coerce")
            if pd.notna(day):
                return day
    if parts := re.search(rf"(?<!\d){YEAR_LAST}(?!\d)", text):
        try:
            return columns.dates(pd.Series(["-".join(parts.groups())])).iloc[0]
        except InputError:
            raise _not_understood(parts[0]) from None
    if like := re.search(rf"(?<!\d)({LIKE_A_DATE})(?!\d)", text):
        raise _not_understood(like[0])
    return None


def _not_understood(text: str) -> InputError:
    return InputError(
        f"the date {text[:40]!r} is not understood, or could be day-first or month-first. "
        "Write it as YYYY-MM-DD, or in Python pass day=."
    )


def _masks(
    source: MaskLike, day: pd.Timestamp | None, fire_mask: bool | None
) -> Iterator[OcclusionMask]:
    if isinstance(source, shapely.Geometry):
        yield OcclusionMask("polygons", day, Polygons([shapely.make_valid(source)], LONLAT))
        return
    given = isinstance(source, xr.DataArray | xr.Dataset)
    if not given and suffix_of(source) in (*VECTORS, ".zip"):
        with reading(source):
            yield from _polygons(source, day)
        return
    raster = open_raster(source, "firemask", "mask")
    name = str(raster.name) if given else Path(public_name(source)).name
    classes = bool(FIRE_MASK.search(f"{name} {raster.name}")) if fire_mask is None else fire_mask
    raster = _with_all_classes(raster)
    if "time" not in raster.coords:
        with reading(name):
            yield OcclusionMask(name, day or day_in(name), raster, classes)
        return
    for step in raster.transpose("time", ...) if "time" in raster.dims else [raster]:
        yield OcclusionMask(name, day or parse_day(str(step["time"].values)), step, classes)


def _with_all_classes(raster: xr.DataArray) -> xr.DataArray:
    """0 is a class, even where it is tagged as no data."""
    if raster.rio.encoded_nodata == 0:
        return raster.fillna(0).drop_attrs(deep=False)
    return raster.drop_attrs(deep=False) if raster.rio.nodata == 0 else raster


def _polygons(source: Source, day: pd.Timestamp | None) -> Iterator[OcclusionMask]:
    from wfxr.io.vectors import read_vectors

    table, name = read_vectors(source), Path(public_name(source)).name
    table = table[table.geometry.notna()]
    areas = table[shapely.get_dimensions(table.geometry.to_numpy()) == 2]
    if len(table) and areas.empty:
        raise InputError("it holds points or lines, where polygons are needed.")
    if areas.empty:
        yield OcclusionMask(name, day or day_in(name), Polygons([], LONLAT))
    fields = areas.rename(columns=tables.column_name)
    dated = [key for key in DATE_FIELDS if key in fields] + list(fields.filter(regex="(^|_)date"))
    texts = fields[list(dict.fromkeys(dated))].astype("string").fillna("").assign(none="")
    for values, shapes in areas.geometry.make_valid().groupby([texts[key] for key in texts]):
        found = day or _day_among(dict(zip(texts, values, strict=True))) or day_in(name)
        yield OcclusionMask(name, found, Polygons(shapes.tolist(), table.crs.to_wkt()))


def _day_among(fields: dict[str, str]) -> pd.Timestamp | None:
    """From the first field that gives one. Only a time of day may stand in for none."""
    if found := next(filter(None, map(day_in, fields.values())), None):
        return found
    for key, text in fields.items():
        if text and (re.search("date$|^day$", key) or not re.fullmatch(TIME_ALONE, text)):
            raise _not_understood(text)
    return None
