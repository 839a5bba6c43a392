"""What a user wants kept from fire: points, lines and polygons, from a file or a table."""

import geopandas as gpd
import pandas as pd
import shapely

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.sources import columns, tables, vectors
from wfxr.sources.paths import Source, read_bytes, reading, suffix_of

LAYOUT = tables.Layout(("latitude", "longitude"), None, tables.PLACE_NAMES, as_written=True)
TABLES = (".csv", ".tsv", ".txt", ".xlsx")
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
        broken = ~shapely.is_valid(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken])
        return assets.set_geometry(gpd.GeoSeries(shapes, assets.index, assets.crs).values)


def _read(source: Source) -> gpd.GeoDataFrame:
    if (suffix := suffix_of(source)) in TABLES:
        return _placed(tables.read(read_bytes(source), suffix, LAYOUT))
    if suffix == ".parquet":
        return _placed(next(vectors.layers_in(vectors.files_of(source))))
    return vectors.read_vectors(source)


def _placed(table: pd.DataFrame) -> gpd.GeoDataFrame:
    if isinstance(table, gpd.GeoDataFrame):
        return table
    table = table.set_axis(LAYOUT.names(table.columns), axis=1)
    if missing := [name for name in LAYOUT.required if name not in table]:
        raise InputError(f"it has no geometry, and no column {' or '.join(missing)}.")
    lon, lat = (
        columns.numbers(table[name].astype("string"), -limit, limit)
        for name, limit in (("longitude", 180), ("latitude", 90))
    )
    table = table.assign(latitude=lat, longitude=lon).reset_index(drop=True)
    return gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(lon, lat), crs=LONLAT)
