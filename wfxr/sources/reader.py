"""The one reader of tables and vectors. It hands each format to its parser in `wfxr.io`.

Call it within `paths.reading`, which names the source in any error.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import replies, tables
from wfxr.io.paths import Source, open_zip, public_name, read_bytes, suffix_of
from wfxr.sources.folders import data_files

if TYPE_CHECKING:
    import geopandas as gpd

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
JSON, DATABASE = (".json", ".geojson"), ".gdb"  # Esri's file geodatabase is a folder
VECTORS = (*JSON, DATABASE, ".shp", ".gpkg", ".kml", ".kmz", ".fgb", ".gml", ".gpx", ".parquet")


def read_parts(source: Source, layout: tables.Layout | None = None) -> list[pd.DataFrame]:
    """Every part of a file, zip, folder or service's query that has columns of its own.

    Args:
        source: A path or URL. Its ending tells the format.
        layout: The columns that a table must have. A file of an unknown ending is then text.
            Without it only vector formats are read, and an unknown ending is left to GDAL.

    Returns:
        A GeoDataFrame for each layer with geometry, as it is stored. A DataFrame for each sheet,
        joined file or list of records: as text under the layout's names, or as stored if there is
        no layout.
    """
    suffix, formats = suffix_of(source), (*TABLES, *VECTORS) if layout else VECTORS
    is_folder = Path(source).is_dir()
    if is_folder and suffix != DATABASE:
        return _read_members(Path(source), (*formats, ".zip"), "*", layout)
    content = b"" if is_folder else read_bytes(source)
    if not is_folder and (not content or content.isspace()):
        raise InputError("the file is empty.")
    if suffix in (".zip", ".kmz"):
        with tempfile.TemporaryDirectory() as folder:
            open_zip(content).extractall(folder)
            inside = formats if suffix == ".zip" else [".kml"]
            return _read_members(Path(folder), inside, "**/*", layout)
    if not suffix and content.startswith(b"{"):  # a service's query
        suffix = ".json"
    if layout and suffix not in (*VECTORS, ".dbf"):
        return (tables.from_workbook if suffix == ".xlsx" else tables.from_text)(content, layout)

    from wfxr.io import vectors  # GeoPandas is slow to import

    if suffix in JSON:
        vectors.check_json_size(content)
        layers = vectors.from_json(replies.read_json(content, source))
    elif suffix == ".parquet":
        layers = [vectors.from_parquet(content)]
    else:
        layers = vectors.from_gdal(source, content)
    if layout is None:
        for layer in layers:  # a file of one layer gives that its name
            layer.attrs = {vectors.LAYER: Path(public_name(source)).stem} | layer.attrs
        return layers
    return [part if is_mapped(part) else tables.from_records(part, layout) for part in layers]


def read_table(source: Source, layout: tables.Layout) -> pd.DataFrame:
    """All the parts as one table of text, without any geometry."""
    parts = read_parts(source, layout)
    return pd.concat([tables.from_records(p, layout) if is_mapped(p) else p for p in parts])


def read_shapes(source: Source) -> gpd.GeoDataFrame:
    """All the parts as one layer, in degrees unless they share a CRS."""
    return as_one_layer(read_parts(source))


def as_one_layer(parts: Sequence[pd.DataFrame]) -> gpd.GeoDataFrame:
    if not all(map(is_mapped, parts)):
        raise InputError("it holds a table with no points, lines or polygons.")
    if any(part.crs is None for part in parts):
        raise InputError("it has no CRS. A shapefile needs its .prj file.")
    crs = parts[0].crs if len({part.crs for part in parts}) == 1 else LONLAT
    return pd.concat([part.to_crs(crs) for part in parts], ignore_index=True)


def is_mapped(part: pd.DataFrame) -> bool:
    """Whether it is a GeoDataFrame, which is told without importing GeoPandas."""
    return hasattr(type(part), "crs")


def _read_members(
    folder: Path, suffixes: Sequence[str], pattern: str, layout: tables.Layout | None
) -> list[pd.DataFrame]:
    parts = []
    for path in data_files(folder, suffixes, pattern):
        try:
            parts += read_parts(path, layout)
        except InputError as error:
            raise InputError(f"{path.relative_to(folder)}: {error}") from None
    if not parts:
        raise InputError(f"it holds no {'table or ' if layout else ''}vector file.")
    return parts
