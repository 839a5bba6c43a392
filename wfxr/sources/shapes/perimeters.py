"""What the analyst knows: perimeters that have burned, and barriers that are taken to hold."""

import json
import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import columns, replies, vectors
from wfxr.io.antimeridian import wrapped
from wfxr.io.paths import VECTORS, Source, reading, suffix_of
from wfxr.sources.detections.formats import is_data

MAX_SHAPES, MAX_VERTICES = 200_000, 50_000_000
LINE, POLYGON = 1, 2  # dimensions
# Without case or punctuation, the likeliest first. A shapefile cuts names to ten characters.
NAME_COLUMNS = (
    *("polyincidentname", "attrincidentname", "incidentname", "irwinincidentname", "firename"),
    *("polyincid", "incidentna", "incidentn", "incident", "name", "nombre", "nom", "nome"),
)
DATE_COLUMN = r"(?i)date|time|utc|_dt$|_at$|creat|modif|edit|publish|mapped|seen"
PLAN_COLUMN = r"(?i)estimat|expect|anticipat|planned|expir|periodto"  # of what has not happened
WRITTEN_DATE = (
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{4}|[a-z]{3,9}\.? \d\d?,? \d{4})([ T,]+\d\d?:\d\d.*)?"
)
DATE_IN_DIGITS = r"1\d{9}|1\d{12}|20\d\d[01]\d[0-3]\d([T_ ]\d{4,6}Z?)?"  # since 1970, or compact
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
    """Valid, in degrees, and numbered from 1 as in the file."""
    found = source if isinstance(source, pd.DataFrame) else _read(source)
    if not isinstance(found, gpd.GeoDataFrame):
        raise InputError("it has no geometry.")
    if len(found) > MAX_SHAPES or found.count_coordinates().sum() > MAX_VERTICES:
        raise InputError(
            f"it is past the limit of {MAX_SHAPES:,} shapes or {MAX_VERTICES:,} vertices. "
            "Cut it to the area and the season."
        )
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


def _read(source: Source) -> gpd.GeoDataFrame:
    if Path(source).is_dir() and suffix_of(source) != vectors.DATABASE:
        paths = [path for path in sorted(Path(source).iterdir()) if is_data(path.name)]
        suffixes = *VECTORS, vectors.DATABASE, ".zip"
        if not (paths := [path for path in paths if suffix_of(path) in suffixes]):
            raise InputError("the folder holds no vector file.")
        return pd.concat([_read_member(path) for path in paths], ignore_index=True)
    if suffix_of(source) not in ("", ".json", ".geojson"):
        return vectors.read_vectors(source)
    reply = replies.read_reply(source, MAX_SHAPES)
    if reply.get("features") == []:  # no fire in the box
        return gpd.GeoDataFrame(geometry=[], crs=LONLAT)
    return vectors.joined(vectors.layers_in({".json": json.dumps(reply).encode()}))


def _read_member(path: Path) -> gpd.GeoDataFrame:
    try:
        return _read(path).to_crs(LONLAT)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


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
    """The latest, since a shape may hold what was known at any of them."""
    latest = pd.Series(pd.NaT, table.index, "M8[ns]")
    for name in table:
        if not re.search(PLAN_COLUMN, str(name)):
            dates = _dates(table[name].dropna(), date_format).reindex(table.index)
            latest = latest.where(dates.isna() | (latest >= dates), dates)
    return latest


def _dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """In UTC. Empty if the column holds something else."""
    nothing = pd.Series([], dtype="M8[ns]")
    if column.dtype.kind == "M":
        dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return dates[dates.dt.year.between(*REAL_YEARS)].dt.as_unit("ns")
    text = column.astype(str).str.strip().str.removesuffix(".0")
    text = text[~text.str.fullmatch(r"(?i)|0|-.*|n/?a|none|<?null>?|unknown|(1899|9999)[-/].*")]
    if text.empty:
        return nothing
    written, name = text.str.fullmatch(WRITTEN_DATE), str(column.name)
    in_digits = text.str.fullmatch(DATE_IN_DIGITS)
    is_dates = written.all() or (re.search(DATE_COLUMN, name) and (written | in_digits).any())
    # An undated perimeter always counts, so a date that cannot be read must not pass for none.
    if not (is_dates or name.lower() in ("date", "datetime")):
        return nothing
    return pd.concat(
        [columns.times(part, date_format) for _, part in text.groupby(in_digits)]  # joined files
    )
