"""Vector files of any format that GDAL reads, and Parquet: all their layers, as one table."""

import io
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import geopandas as gpd
import pandas as pd
import pyogrio
from bs4 import BeautifulSoup
from pyogrio.errors import DataLayerError, DataSourceError

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import replies
from wfxr.io.paths import VECTORS, Source, open_zip, read_bytes, suffix_of

SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
DATABASE = ".gdb"  # Esri's file geodatabase, which is a folder
VERTICES = ("route_points", "track_points")  # layers in which GPX repeats its lines
Files = Mapping[str, bytes]  # by suffix


def read_vectors(source: Source) -> gpd.GeoDataFrame:
    """With a CRS, and with rings closed."""
    if suffix_of(source) == ".zip":
        members = members_of(read_bytes(source)).values()
        wanted = (files for files in members if files.keys() & VECTORS or _is_database(files))
        layers = [layer for files in wanted for layer in layers_in(files)]
    else:
        layers = list(layers_in(files_of(source)))
    return joined(layers)


def joined(tables: Iterable[pd.DataFrame]) -> gpd.GeoDataFrame:
    """The layers that have geometry, as one."""
    if not (layers := [layer for layer in tables if isinstance(layer, gpd.GeoDataFrame)]):
        raise InputError("it holds no points, lines or polygons. A shapefile needs its .shx file.")
    if any(layer.crs is None for layer in layers):
        raise InputError("it has no CRS. A shapefile needs its .prj file.")
    crs = layers[0].crs if len({layer.crs for layer in layers}) == 1 else LONLAT
    return pd.concat([layer.to_crs(crs) for layer in layers], ignore_index=True)


def check_crs(shapes: gpd.GeoDataFrame) -> None:
    if shapes.crs is None:
        raise InputError("they have no CRS. If you know it, set it with set_crs(...).")
    west, south, east, north = shapes.total_bounds
    if shapes.crs.is_geographic and (max(-south, north) > 90 or max(-west, east) > 360):
        raise InputError(
            f"its CRS is in degrees, but its coordinates run from {west:g} {south:g} to "
            f"{east:g} {north:g}. Longitude comes first, and metres need a projected CRS."
        )


def files_of(source: Source) -> Files:
    """A file's content, and for a shapefile that of the files beside it."""
    if suffix_of(source) == DATABASE and Path(source).is_dir():
        return {f"{DATABASE}/{path.name}": path.read_bytes() for path in Path(source).iterdir()}
    files = {suffix_of(source): read_bytes(source)}
    stem, ending = os.fspath(source)[:-4], os.fspath(source)[-4:]
    for suffix in SIDECARS if ".shp" in files else ():
        with suppress(FileNotFoundError, InputError):
            files[suffix] = read_bytes(stem + (suffix.upper() if ending.isupper() else suffix))
    return files


def members_of(content: bytes) -> Mapping[str, Files]:
    """The files in a zip by their names, with a shapefile's or a geodatabase's parts together."""
    archive = open_zip(content)
    members: dict[str, dict[str, bytes]] = {}
    for name in archive.namelist():
        path = PurePosixPath(name.lower())
        if name.endswith("/") or path.name.startswith("."):
            continue
        if path.parent.suffix == DATABASE:
            members.setdefault(str(path.parent), {})[f"{DATABASE}/{path.name}"] = archive.read(name)
        else:
            whole = str(path.with_suffix(".shp")) if path.suffix in (".shp", *SIDECARS) else name
            members.setdefault(whole, {})[path.suffix] = archive.read(name)
    return members


def layers_in(files: Files) -> Iterator[pd.DataFrame]:
    """A layer without geometry is a plain table."""
    if ".parquet" in files:
        yield _read_parquet(files[".parquet"])
        return
    if ".kmz" in files:
        for member in members_of(files[".kmz"]).values():
            yield from layers_in(member) if ".kml" in member else ()
        return
    if ".dbf" in files and not files.keys() >= {".shp", ".shx"}:
        files = {".dbf": files[".dbf"]}
    with tempfile.TemporaryDirectory() as folder:  # GDAL knows the format by the file's name
        for suffix, content in files.items():
            replies.check_whole(suffix, content)
            (path := Path(folder, f"layers{suffix}")).parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        main = ".shp" if ".shp" in files else next(iter(files)).partition("/")[0]
        try:
            names = pyogrio.list_layers(path := Path(folder, f"layers{main}"))[:, 0]
            layers = [_read_layer(path, n) for n in names if main != ".gpx" or n not in VERTICES]
        except (DataSourceError, DataLayerError):
            raise InputError(f"it is cut off or damaged, or is no {path.suffix} file.") from None
    yield from (_with_descriptions(layer) if ".kml" in files else layer for layer in layers)


def _is_database(files: Files) -> bool:
    return next(iter(files)).startswith(DATABASE)


def _read_layer(path: Path, name: str) -> pd.DataFrame:
    with warnings.catch_warnings():  # GDAL warns of the rings that are then closed
        warnings.simplefilter("ignore", RuntimeWarning)
        return pyogrio.read_dataframe(path, name, force_2d=True, on_invalid="fix")


def _read_parquet(content: bytes) -> pd.DataFrame:
    from pyarrow.parquet import read_schema

    has_geometry = b"geo" in (read_schema(io.BytesIO(content)).metadata or {})
    table = (gpd if has_geometry else pd).read_parquet(io.BytesIO(content))
    table = table.reset_index(drop=table.index.name is None)
    return table.rename_geometry("geometry") if has_geometry and "geometry" not in table else table


def _with_descriptions(layer: pd.DataFrame) -> pd.DataFrame:
    """KML has its fields in a web page for each feature, as `name: value` or as a table."""
    filled = layer.mask(layer.eq("")).notna().any() | (layer.columns == "geometry")
    layer = layer.loc[:, filled].drop(
        columns=["tessellate", "extrude", "visibility"], errors="ignore"
    )
    pages = next((layer[name] for name in ("description", "Description") if name in layer), None)
    if pages is None:
        return layer
    fields = pd.DataFrame([_fields_in(page) for page in pages.fillna("")], layer.index)
    return layer.join(fields.drop(columns=layer.columns, errors="ignore"))


def _fields_in(page: str) -> dict[str, str]:
    soup = BeautifulSoup(f"<p>{page}</p>", "html.parser")
    for line_break in soup.find_all(["br", "tr"]):
        line_break.insert_before("\n")
    for row in soup.find_all("tr"):
        if len(cells := row.find_all(["td", "th"])) == 2:
            row.string = ": ".join(cell.get_text().strip(" :\n") for cell in cells)
    pairs = (line.partition(": ") for line in soup.get_text().splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}
