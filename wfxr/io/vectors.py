"""The layers of vector files: of any format that GDAL reads, of JSON and of Parquet."""

import html
import io
import json
import os
import re
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio
from bs4 import BeautifulSoup
from pyarrow.parquet import read_schema
from pyogrio.errors import DataLayerError, DataSourceError

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import replies, tables
from wfxr.io.paths import Source, read_bytes, suffix_of

SHAPEFILE_SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
GPX_VERTICES = ("route_points", "track_points")  # layers in which GPX repeats its lines
KML_STYLING = ["tessellate", "extrude", "visibility"]
LAYER, TITLE = "the layer", "the title"  # in a layer's `attrs`, and as columns
# What can be parsed in 4 GB of memory. Each vertex opens a bracket.
MAX_JSON_VERTICES, MAX_JSON_MB = 5_000_000, 250


def from_gdal(source: Source, content: bytes) -> list[pd.DataFrame]:
    """The layers that have geometry, with their rings closed; or else the plain tables."""
    suffix = suffix_of(source)
    replies.check_gml(content)
    # GDAL knows a format by the file's name, and may write beside the file.
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, f"layers{suffix}")).write_bytes(content)
        if suffix == ".shp":
            _copy_sidecars(source, copy)
        path = source if Path(source).is_dir() else copy
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of open rings
                names = [name for name, _ in pyogrio.list_layers(path)]
                names = [name for name in names if suffix != ".gpx" or name not in GPX_VERTICES]
                read = partial(pyogrio.read_dataframe, path, force_2d=True, on_invalid="fix")
                layers = [read(name) for name in names]
        except (DataSourceError, DataLayerError):
            cause = f"it is cut off or damaged, or is no {suffix or 'vector'} file"
            raise InputError(f"{cause}. {tables.quoted(content)}") from None
    layers = [_with_descriptions(layer) if suffix == ".kml" else layer for layer in layers]
    facts = _of_document(content) if suffix == ".kml" else {}
    for name, layer in zip(names, layers, strict=True):
        layer.attrs = facts if name == copy.stem else facts | {LAYER: name}
    mapped = [layer for layer in layers if isinstance(layer, gpd.GeoDataFrame)]
    return mapped or layers or [pd.DataFrame()]


def with_facts(layer: pd.DataFrame) -> pd.DataFrame:
    """The layer with a column for its name, and for each fact that a KML gives of all its rows."""
    facts = {key: value for key, value in layer.attrs.items() if key not in layer}
    return layer.join(pd.DataFrame(facts, layer.index))


def check_json_size(content: bytes) -> None:
    is_large = len(content) > MAX_JSON_MB * 10**6 or content.count(b"[") > MAX_JSON_VERTICES
    if is_large and not content.lstrip().startswith(b"["):  # which is a list of records
        raise InputError(
            f"it is past GeoJSON's limit of {MAX_JSON_VERTICES:,} vertices or {MAX_JSON_MB} MB. "
            "Cut it to the area, or save it as a GeoPackage."
        )


def from_json(parsed: dict[str, Any] | list[dict[str, Any]]) -> list[pd.DataFrame]:
    """The table of a list of records, or the layer of GeoJSON or Esri's JSON."""
    if isinstance(parsed, list):
        return [pd.DataFrame(parsed)]
    if parsed.get("features") == []:  # as when nothing lies in a query's box
        return [gpd.GeoDataFrame(geometry=[], crs=LONLAT)]
    layers = from_gdal("features.json", json.dumps(parsed).encode())
    if (lost := len(parsed.get("features") or ()) - len(layers[0])) > 0:  # GDAL says nothing
        raise InputError(f'{lost:,} of its features cannot be read. Each needs "type": "Feature".')
    return layers


def from_parquet(content: bytes) -> pd.DataFrame:
    has_geometry = b"geo" in (read_schema(io.BytesIO(content)).metadata or {})
    table = (gpd if has_geometry else pd).read_parquet(io.BytesIO(content))
    table = table.reset_index(drop=table.index.name is None)
    table.attrs = {}  # those that pandas stored are no facts about the shapes
    return table.rename_geometry("geometry") if has_geometry and "geometry" not in table else table


def check_crs(shapes: gpd.GeoDataFrame) -> None:
    if shapes.crs is None:
        raise InputError("they have no CRS. If you know it, set it with set_crs(...).")
    west, south, east, north = shapes.total_bounds
    if shapes.crs.is_geographic and (max(-south, north) > 90 or max(-west, east) > 360):
        raise InputError(
            f"its CRS is in degrees, but its coordinates run from {west:g} {south:g} to "
            f"{east:g} {north:g}. Longitude comes first, and metres need a projected CRS."
        )


def _copy_sidecars(shapefile: Source, copy: Path) -> None:
    stem = os.fspath(shapefile).rpartition(".")[0]
    for suffix in SHAPEFILE_SIDECARS:
        for spelling in (suffix, suffix.upper()):
            with suppress(FileNotFoundError, InputError):
                copy.with_suffix(suffix).write_bytes(read_bytes(stem + spelling))
                break
    if not copy.with_suffix(".shx").exists():
        raise InputError("a shapefile needs its .shx and .dbf files beside it.")


def _with_descriptions(layer: pd.DataFrame) -> pd.DataFrame:
    """KML has its fields in a web page for each feature, as `name: value` or as a table."""
    filled = layer.mask(layer.eq("")).notna().any() | (layer.columns == "geometry")
    layer = layer.loc[:, filled].drop(columns=KML_STYLING, errors="ignore")
    pages = next((layer[name] for name in ("description", "Description") if name in layer), None)
    if pages is None:
        return layer
    fields = pd.DataFrame([_fields_in(page) for page in pages.fillna("")], layer.index)
    return layer.join(fields.drop(columns=layer.columns, errors="ignore"))


def _of_document(kml: bytes) -> dict[str, str]:
    """A KML's title, and the fields of its description. Both come before its first feature."""
    head = re.split("<(?:Placemark|Folder|Schema)", tables.as_text(kml[:100_000]))[0]
    tags = re.findall(r"(?s)<(name|description)>\s*(?:<!\[CDATA\[)?(.*?)(?:]]>)?\s*</\1>", head)
    first = {tag: html.unescape(text) for tag, text in reversed(tags)}
    return _fields_in(first.get("description", "")) | {TITLE: first.get("name", "")}


def _fields_in(page: str) -> dict[str, str]:
    soup = BeautifulSoup(f"<p>{page}</p>", "html.parser")
    for line_break in soup.find_all(["br", "tr"]):
        line_break.insert_before("\n")
    for row in soup.find_all("tr"):
        if len(cells := row.find_all(["td", "th"])) == 2:
            row.string = ": ".join(cell.get_text().strip(" :\n") for cell in cells)
    pairs = (line.partition(": ") for line in soup.get_text().splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}
