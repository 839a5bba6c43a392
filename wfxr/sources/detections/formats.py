"""The rows of a file of detections, in any format, as text under FIRMS's names for its columns."""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath

import pandas as pd

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError
from wfxr.io import tables
from wfxr.io.paths import OUR_PRODUCTS, VECTORS, Source, read_bytes, suffix_of

OTHER_NAMES = tables.PLACE_NAMES | {
    "acq_date": (
        *("acq_datetime", "acq_date_time", "acquisition_date", "acqdate", "datetime", "date_time"),
        *("datetime_utc", "yyyymmdd_hhmm", "date", "yearday", "detection_time", "timestamp", "t"),
        *("data_hora_gmt", "datahora", "data_pas"),  # INPE's
    ),
    "acq_time": ("acquisition_time", "acqtime", "time", "time_utc", "hhmm"),
    "acq_epoch": (),  # Earth Engine's, whose acq_time is in seconds of the day
    "satellite": ("sat", "platform", "satellite_name", "satelite", "satélite", "satellit"),
    "instrument": ("sensor", "method", "sensor_name", "instrumento"),
    "confidence": ("conf",),
    "frp": ("frp_mw", "frp_(mw)", "fire_radiative_power", "power"),
    "scan": ("ds",),
}
LAYOUT = tables.Layout(("latitude", "longitude"), (*OTHER_NAMES, "type"), OTHER_NAMES)
TABLES = (".csv", ".txt", ".tsv", ".xlsx")
SUFFIXES = (*TABLES, *VECTORS, ".zip")


def read_rows(source: Source) -> list[pd.DataFrame]:
    """A table for each part of the file that has its own columns."""
    suffix = suffix_of(source)
    if suffix == ".json" or suffix not in (*VECTORS, ".zip"):
        return _parse({suffix: read_bytes(source)})

    from wfxr.io import vectors  # GeoPandas is slow to import

    if suffix != ".zip":
        return _parse(vectors.files_of(source))
    parts = []
    for name, files in vectors.members_of(read_bytes(source)).items():
        if suffix_of(name) in SUFFIXES[:-1] and is_data(PurePosixPath(name).name):
            try:
                parts += _parse(files)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    if not parts:
        raise InputError("the zip holds no table or vector file.")
    return parts


def is_data(file_name: str) -> bool:
    return not file_name.lower().startswith((".", "readme")) and not OUR_PRODUCTS.search(file_name)


def _parse(files: Mapping[str, bytes]) -> list[pd.DataFrame]:
    if files.keys() & {".shp", ".dbf"}:
        if ".dbf" not in files:
            raise InputError("the shapefile, or its .dbf file, is not there.")
        return _read_layers(files)
    ((suffix, content),) = files.items()
    if not content.strip():
        raise InputError("the file is empty.")
    if suffix in (".json", ".geojson"):
        return _read_json(content)
    return _read_layers(files) if suffix in VECTORS else tables.read_parts(content, suffix, LAYOUT)


def _read_json(content: bytes) -> list[pd.DataFrame]:
    text = tables.as_text(content)
    try:
        records = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is cut off or damaged at line {error.lineno}.") from None
    if isinstance(records, dict) and "features" in records:
        return _read_layers({".json": text.encode()}) if records["features"] else [pd.DataFrame()]
    if not (isinstance(records, list) and all(isinstance(row, dict) for row in records)):
        raise InputError(f"expected a list of detections, but it holds {str(records)[:120]}.")
    return [tables.from_records(pd.DataFrame(records), LAYOUT)]


def _read_layers(files: Mapping[str, bytes]) -> list[pd.DataFrame]:
    """FIRMS's KML holds each detection twice: as a point, and as a footprint round it."""
    from wfxr.io import vectors

    layers = [layer for layer in vectors.layers_in(files) if len(layer)]
    mapped = [layer for layer in layers if getattr(layer, "crs", None)]
    points = [layer for layer in mapped if (layer.geom_type == "Point").any()]
    shapes = [layer for layer in mapped if not (layer.geom_type == "Point").any()]
    for centres in points:
        shapes = [_without(centres, layer) for layer in shapes]
    placed = [_placed(layer) for layer in (*points, *shapes) if len(layer)] or layers
    return [tables.from_records(layer, LAYOUT) for layer in placed] or [pd.DataFrame()]


def _without(centres: pd.DataFrame, footprints: pd.DataFrame) -> pd.DataFrame:
    _, rows = footprints.sindex.query(centres.geometry.to_crs(footprints.crs), "intersects")
    return footprints.drop(footprints.index[rows])


def _placed(layer: pd.DataFrame) -> pd.DataFrame:
    """By its geometry, where it has one."""
    points = layer.representative_point().to_crs(LONLAT)
    table = pd.DataFrame(layer.drop(columns="geometry"))
    table = table.set_axis(LAYOUT.names(table.columns), axis=1)
    for name, values in {"longitude": points.x, "latitude": points.y}.items():
        table[name] = values.astype(object).where(values.notna(), table.get(name))
    return table
