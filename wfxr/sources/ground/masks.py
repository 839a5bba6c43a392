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
from wfxr.io import tables
from wfxr.io.dates import day_in, not_understood
from wfxr.io.paths import Source, public_name, reading, suffix_of
from wfxr.sources.ground.rasters import RasterLike, open_raster
from wfxr.sources.reader import VECTORS, read_shapes

MaskLike: TypeAlias = RasterLike | shapely.Geometry
FIRE_MASK = re.compile(r"(?<![a-z])FireMask|(?i:vnp|vj1|mod|myd)14")
# NOAA's smoke plumes have their day in `Start`, and KML in `begin` or `timestamp`.
DATE_FIELDS = ("date", "start", "start_time", "time", "datetime", "day", "begin", "timestamp")
TIME_ALONE = r"(\d\d?:?\d\d(:\d\d)? ?[A-Za-z]*)?"


def read_masks(
    sources: Iterable[MaskLike], *, day: Day | None = None, fire_mask: bool | None = None
) -> list[OcclusionMask]:
    """The day is `day`, or else in the data, or else in the file's name."""
    given = None if day is None else parse_day(day)
    return [mask for source in sources for mask in _masks(source, given, fire_mask)]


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
    table, name = read_shapes(source), Path(public_name(source)).name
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
    """The day in the first field that gives one. Only a time of day may stand in for none."""
    if found := next(filter(None, map(day_in, fields.values())), None):
        return found
    for key, text in fields.items():
        if text and (re.search("date$|^day$", key) or not re.fullmatch(TIME_ALONE, text)):
            raise not_understood(text)
    return None
