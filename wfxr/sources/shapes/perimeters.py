"""What the analyst knows: perimeters that have burned, and barriers that are taken to hold."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import dates, vectors
from wfxr.io.antimeridian import wrapped
from wfxr.io.paths import Source, reading
from wfxr.sources.reader import read_shapes

MAX_SHAPES, MAX_VERTICES = 200_000, 50_000_000
LINE, POLYGON = 1, 2  # dimensions
# Without case or punctuation, the likeliest first. A shapefile cuts names to ten characters.
NAME_COLUMNS = (
    *("polyincidentname", "attrincidentname", "incidentname", "irwinincidentname", "firename"),
    *("polyincid", "incidentna", "incidentn", "incident", "name", "nombre", "nom", "nome"),
)
DATE_COLUMN = r"(?i)date|time|utc|_dt$|_at$|creat|modif|edit|publish|mapped|seen"
PLAN_COLUMN = r"(?i)estimat|expect|anticipat|planned|expir|periodto"  # of what has not happened
REAL_YEARS = (1900, 2200)  # databases write "none" as 1899-12-30 or 9999-12-31


def read_perimeters(
    source: Source | gpd.GeoDataFrame, *, date_format: str | None = None
) -> gpd.GeoDataFrame:
    """Polygons in degrees, with `name` ("" if none) and `time`, the latest of each one's dates.

    Args:
        source: A vector file, a folder of them, or a query to NIFC's WFIGS or its saved reply.
        date_format: For dates that could be day-first or month-first.
    """
    with reading("the perimeters" if isinstance(source, pd.DataFrame) else source):
        shapes = _shapes(source, POLYGON)
        table = pd.DataFrame(shapes.drop(columns="geometry"))
        facts = {"name": _names(table), "time": _latest_dates(table, date_format)}
        return gpd.GeoDataFrame(facts, geometry=shapes.geometry).reset_index(drop=True)


def read_barriers(source: Source | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Lines and polygons in degrees. Points among them are left out."""
    with reading("the barriers" if isinstance(source, pd.DataFrame) else source):
        if (shapes := _shapes(source, LINE)).empty:
            raise InputError("it holds no lines or polygons.")
        return shapes[["geometry"]].reset_index(drop=True)


def _shapes(source: Source | gpd.GeoDataFrame, least_dimension: int) -> gpd.GeoDataFrame:
    """The shapes, valid, in degrees, and numbered from 1 as in the file."""
    found = source if isinstance(source, pd.DataFrame) else read_shapes(source)
    if not isinstance(found, gpd.GeoDataFrame):
        raise InputError("it has no geometry.")
    if len(found) > MAX_SHAPES or found.count_coordinates().sum() > MAX_VERTICES:
        limit = f"{MAX_SHAPES:,} shapes or {MAX_VERTICES:,} vertices"
        raise InputError(f"it is past the limit of {limit}. Cut it to the area and the season.")
    vectors.check_crs(found)
    degrees = found.geometry.force_2d().to_crs(LONLAT)
    shapes = np.array([_sound(shape, least_dimension) for shape in degrees], object)
    table = pd.DataFrame(found.drop(columns=found.geometry.name)).set_axis(range(1, len(found) + 1))
    table = gpd.GeoDataFrame(table, geometry=shapes, crs=LONLAT)
    if len(table) and table.geometry.isna().all():
        kinds = " and ".join(sorted(found.geom_type.dropna().unique())) or "empty"
        needed = "polygons" if least_dimension == POLYGON else "lines or polygons"
        raise InputError(f"expected {needed}, but its shapes are all {kinds}.")
    return table[~table.geometry.isna()]


def _sound(shape: shapely.Geometry | None, least_dimension: int) -> shapely.Geometry | None:
    if shape is None or shape.is_empty:
        return None
    west, _, east, _ = shape.bounds
    if east - west > 180 or east > 180 or west < -180:
        shape = wrapped(shape, middle=180)
    elif not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if shape.geom_type == "GeometryCollection":
        parts = shapely.get_parts(shape)
        shape = shapely.union_all(parts[shapely.get_dimensions(parts) >= least_dimension])
    usable = not shape.is_empty and shapely.get_dimensions(shape) >= least_dimension
    return shape if usable else None


def _names(table: pd.DataFrame) -> pd.Series:
    names = pd.Series("", table.index, "str")
    for wanted in NAME_COLUMNS:
        for column in table:
            if re.sub(r"[\W_]", "", str(column).lower()) == wanted:
                text = table[column].astype("string").fillna("").str.strip()
                names = names.where(names != "", text.astype("str"))
    return names


def _latest_dates(table: pd.DataFrame, date_format: str | None) -> pd.Series:
    """Each row's latest date, since a shape may hold what was known at any of them."""
    latest = pd.Series(pd.NaT, table.index, "M8[ns]")
    for name in table:
        if not re.search(PLAN_COLUMN, str(name)):
            times = _dates(table[name].dropna(), date_format).reindex(table.index)
            latest = latest.where(times.isna() | (latest >= times), times)
    return latest


def _dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """A column's dates in UTC. Empty if it holds something else."""
    nothing = pd.Series([], dtype="M8[ns]")
    if column.dtype.kind == "M":
        times = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return times[times.dt.year.between(*REAL_YEARS)].dt.as_unit("ns")
    text = column.astype(str).str.strip().str.removesuffix(".0")
    text = text[~text.str.fullmatch(r"(?i)|0|-.*|n/?a|none|<?null>?|unknown|(1899|9999)[-/].*")]
    if text.empty:
        return nothing
    written, name = text.str.fullmatch(dates.WRITTEN_OUT), str(column.name)
    in_digits = text.str.fullmatch(dates.IN_DIGITS)
    is_dates = written.all() or (re.search(DATE_COLUMN, name) and (written | in_digits).any())
    # An undated perimeter always counts, so a date that cannot be read must not pass for none.
    if not (is_dates or name.lower() in ("date", "datetime")):
        return nothing
    spellings = text.groupby(in_digits)  # files that were joined may have one each
    return pd.concat([dates.times(part, date_format) for _, part in spellings])
