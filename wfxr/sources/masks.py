"""Rasters and polygons that say what was hidden, and on which day."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import rioxarray
import shapely
import xarray as xr

from wfxr.cube.clock import Day, parse_day
from wfxr.cube.hiding.occlusion import OcclusionMask, Polygons
from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.sources.paths import Source, public_name, reading, suffix_of

MaskLike: TypeAlias = Source | xr.DataArray | shapely.Geometry
VECTORS = (".shp", ".gpkg", ".geojson", ".json", ".kml", ".fgb", ".zip")
FIRE_MASK = re.compile(r"(?<![a-z])FireMask|(?i:vnp|vj1|mod|myd)14")


def open_raster(source: Source | xr.DataArray) -> xr.DataArray:
    if isinstance(source, xr.DataArray):
        return source
    with reading(source):
        raster = rioxarray.open_rasterio(os.fspath(source), mask_and_scale=True, cache=False)
        if not isinstance(raster, xr.DataArray):
            raise InputError("it holds several variables. Open it with xarray and choose one.")
        return raster


def read_masks(
    sources: Iterable[MaskLike], *, day: Day | None = None, fire_mask: bool | None = None
) -> list[OcclusionMask]:
    """The day is `day`, or else in the data, or else in the file's name."""
    covers = [cover for source in sources for cover in _covers(source, fire_mask)]
    return covers if day is None else [replace(cover, day=parse_day(day)) for cover in covers]


def day_in(text: str) -> pd.Timestamp | None:
    """A date written as 2020-09-05, 20200905 or, by day of the year, 2020249."""
    spellings = {r"20\d\d[-_]?[01]\d[-_]?[0-3]\d": "%Y%m%d", r"20\d\d[0-3]\d\d": "%Y%j"}
    for pattern, spelling in spellings.items():
        for found in re.findall(rf"(?<!\d){pattern}(?!\d)", text):
            day = pd.to_datetime(re.sub(r"\D", "", found), format=spelling, errors="coerce")
            if pd.notna(day):
                return day
    return None


def _covers(source: MaskLike, fire_mask: bool | None) -> Iterator[OcclusionMask]:
    if isinstance(source, shapely.Geometry):
        yield OcclusionMask("polygons", None, Polygons([source], LONLAT))
    elif not isinstance(source, xr.DataArray) and suffix_of(source) in VECTORS:
        with reading(source):
            yield from _polygons(source)
    else:
        raster = open_raster(source)
        given = isinstance(source, xr.DataArray)
        name = str(raster.name or "a mask") if given else Path(public_name(source)).name
        classes = bool(FIRE_MASK.search(name)) if fire_mask is None else fire_mask
        if "time" not in raster.coords:
            yield OcclusionMask(name, day_in(name), raster, classes)
            return
        for step in raster.transpose("time", ...) if "time" in raster.dims else [raster]:
            yield OcclusionMask(name, parse_day(str(step["time"].values)), step, classes)


def _polygons(source: Source) -> Iterator[OcclusionMask]:
    import pyogrio.raw
    from pyogrio.errors import DataSourceError

    try:
        layer, _, geometries, fields = pyogrio.raw.read(os.fspath(source), datetime_as_string=True)
    except DataSourceError as error:
        raise InputError(str(error)) from None
    if layer["crs"] is None:
        raise InputError("it has no CRS. A shapefile needs its .prj file.")
    name = Path(public_name(source)).name
    shapes = pd.Series(shapely.from_wkb(geometries), dtype=object).dropna()
    if (shapely.get_dimensions(shapes.to_numpy()) < 2).any():
        raise InputError("it holds points or lines, where polygons are needed.")
    # NOAA's smoke plumes carry their day in `Start`.
    columns = dict(zip(map(str.lower, layer["fields"]), fields, strict=True))
    texts = next((columns[key] for key in ("date", "start", "time") if key in columns), None)
    groups: dict[pd.Timestamp | None, list] = {} if len(shapes) else {day_in(name): []}
    for row, shape in shapes.items():
        text = "" if texts is None else str(texts[row])
        groups.setdefault(day_in(text) or day_in(name), []).append(shape)
    for day, group in groups.items():
        yield OcclusionMask(name, day, Polygons(group, layer["crs"]))
