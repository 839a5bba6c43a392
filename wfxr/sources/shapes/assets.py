"""What a user wants kept from fire: points, lines and polygons, from a file or a table."""

import geopandas as gpd
import pandas as pd
import shapely

from wfxr.cube.environment.shapes import mended
from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import antimeridian, columns, tables, vectors
from wfxr.io.paths import Source, reading, suffix_of
from wfxr.sources.reader import TABLES, as_one_layer, is_mapped, read_parts

WKT_COLUMNS = ("wkt", "geometry", "geom", "the_geom", "wkt_geom", "shape")
LAYOUT = tables.Layout(
    ("latitude", "longitude"), other_names=tables.PLACE_NAMES, as_written=True, instead=WKT_COLUMNS
)
WKT = r"(?i)\s*((multi)?(point|linestring|polygon)[ zm]*\(\s*[-(\d]|geometrycollection[ zm]*\()"
MAX_ASSETS = 2_000_000


def read_assets(source: Source | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    given = isinstance(source, pd.DataFrame)
    with reading("the assets" if given else source):
        assets = _placed(source) if given else _read(source)
        if assets.empty:
            raise InputError("it holds no assets.")
        if len(assets) > MAX_ASSETS:
            raise InputError(f"it is past the limit of {MAX_ASSETS:,} assets. Split it by area.")
        vectors.check_crs(assets)
        shapes = assets.geometry.to_numpy().copy()
        if assets.crs.is_geographic:
            shapes = antimeridian.the_short_way(shapes)
        return assets.set_geometry(gpd.GeoSeries(mended(shapes), assets.index, assets.crs).values)


def _read(source: Source) -> gpd.GeoDataFrame:
    parts = read_parts(source, LAYOUT if suffix_of(source) in TABLES else None)
    return as_one_layer(parts) if any(map(is_mapped, parts)) else _placed(pd.concat(parts))


def _placed(table: pd.DataFrame) -> gpd.GeoDataFrame:
    """The table with a geometry: each row's WKT, or else its latitude and longitude."""
    if isinstance(table, gpd.GeoDataFrame):
        return table
    table = table.set_axis(LAYOUT.names(table.columns), axis=1)
    shapes = pd.Series(None, table.index, object)
    for name in list(table):
        if not (text := table[name].astype("string")).dropna()[:1000].str.match(WKT).any():
            continue
        given = (text.fillna("").str.strip() != "") & shapes.isna()
        shapes[given] = shapely.from_wkt(text[given].to_numpy(object), "ignore")
        columns.refuse(text, given & shapes.isna(), "a shape in WKT")
        table = table.drop(columns=name)
    if {*LAYOUT.required} <= {*table}:  # a point in metres says no more than those do
        shapes[abs(shapely.get_y(shapes.to_numpy(na_value=None))) > 90] = None
    if (is_point := shapes.isna()).any():
        if missing := [name for name in LAYOUT.required if name not in table]:
            raise InputError(f"it has no geometry, and no column {' or '.join(missing)}.")
        lon = columns.numbers(table["longitude"][is_point].astype("string"), -180, 180)
        lat = columns.numbers(table["latitude"][is_point].astype("string"), -90, 90)
        shapes[is_point] = shapely.points(lon, lat)
        table = table.assign(latitude=lat, longitude=lon) if is_point.all() else table
    return gpd.GeoDataFrame(table.reset_index(drop=True), geometry=shapes.to_numpy(), crs=LONLAT)
