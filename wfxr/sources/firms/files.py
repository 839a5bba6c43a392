"""NASA FIRMS downloads, in any of their formats, as one table of detections."""

import json
import re
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import HOUR, last_day_before
from wfxr.cube.space.projection import Bounds, box_around, outline
from wfxr.errors import InputError
from wfxr.sources import columns, tables
from wfxr.sources.paths import (
    OUR_PRODUCTS,
    Source,
    open_zip,
    public_name,
    read_bytes,
    reading,
    suffix_of,
)

REQUIRED = ("latitude", "longitude", "acq_date", "acq_time")
OPTIONAL = ("confidence", "type", "instrument", "satellite", "frp")
SATELLITES = {  # as FIRMS's products, NOAA and others spell them
    r"(s|suomi)?npp|sv": "n",
    r"1|j0?1|noaa20": "n20",
    r"2|j0?2|noaa21": "n21",
}
SUFFIXES = (".csv", ".txt", ".tsv", ".json", ".geojson", ".shp", ".xlsx", ".zip")
FIRST_VIIRS_DAY = pd.Timestamp("2012-01-01")


@dataclass(frozen=True, eq=False)
class FirmsFile:
    name: str
    table: pd.DataFrame
    end: pd.Timestamp  # the time up to which it is complete

    @classmethod
    def read(cls, source: Source, date_format: str | None = None) -> "FirmsFile":
        """An archive, which has `type`, holds whole days. A recent file stops at its last row."""
        file = cls(public_name(source), read_detections(source, date_format), pd.NaT)
        if file.seen.empty:
            return file
        day = file.seen["day"].max()
        latest = file.seen[file.seen["day"] == day]
        hour = latest["hour"].max() if latest["type"].isna().any() else 24
        return replace(file, end=day + pd.Timedelta(minutes=max(round(60 * hour), 1)))

    def until(self, time: pd.Timestamp) -> "FirmsFile":
        last = last_day_before(time)
        day, hour = self.table["day"], self.table["hour"]
        kept = (day < last) | ((day == last) & (hour <= (time - last) / HOUR + 1e-6))
        return self if kept.all() else replace(self, table=self.table[kept])

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The rows that show where and when VIIRS looked."""
        table = self.table
        if table.empty:
            return table
        return table[table["viirs"] & ((table["lon"] != 0) | (table["lat"] != 0))]

    @cached_property
    def start(self) -> pd.Timestamp:
        return self.seen["day"].min()

    @cached_property
    def bounds(self) -> Bounds:
        """The box round its detections, with room for fire to spread."""
        west, south, east, north = box_around(*self.seen[["lon", "lat"]].to_numpy().T)
        return west - 0.3, south - 0.2, east + 0.3, north + 0.2

    @cached_property
    def area(self) -> shapely.Geometry:
        return outline(self.bounds)


def read_detections(source: Source, date_format: str | None = None) -> pd.DataFrame:
    """Every row: `lon`, `lat`, `day`, `hour`, `frp`, `satellite`, and what decides its use."""
    with reading(source):
        suffix = suffix_of(source)
        if suffix == ".shp":  # its attribute table, beside it, holds all that is needed
            stem, ending = str(source)[:-4], str(source)[-3:]
            try:
                parts = [_parse(read_bytes(stem + (".DBF" if ending == "SHP" else ".dbf")), ".dbf")]
            except FileNotFoundError:
                raise InputError("the shapefile, or its .dbf file, is not there.") from None
        elif suffix == ".zip":
            parts = _unzip(read_bytes(source))
        else:
            parts = [_parse(read_bytes(source), suffix)]
        return pd.concat([_typed(part, date_format) for part in parts], ignore_index=True)


def _unzip(content: bytes) -> list[pd.DataFrame]:
    archive, parts = open_zip(content), []
    for member in archive.namelist():
        path = PurePosixPath(member.lower())
        if path.suffix in {*SUFFIXES, ".dbf"} - {".shp", ".zip"} and is_data(path.name):
            try:
                parts.append(_parse(archive.read(member), path.suffix))
            except InputError as error:
                raise InputError(f"{member}: {error}") from None
    if not parts:
        raise InputError("the zip holds no CSV, JSON or shapefile.")
    return parts


def is_data(file_name: str) -> bool:
    return not file_name.lower().startswith((".", "readme")) and not OUR_PRODUCTS.search(file_name)


def _parse(content: bytes, suffix: str) -> pd.DataFrame:
    if not content.strip():
        raise InputError("the file is empty.")
    if suffix == ".dbf":
        return tables.from_records(_read_dbf(content), REQUIRED)
    if suffix in (".json", ".geojson"):
        return tables.from_records(_read_json(content), REQUIRED)
    return tables.read(content, suffix, REQUIRED, OPTIONAL)


def _read_json(content: bytes) -> pd.DataFrame:
    try:
        records = json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is cut off or damaged at line {error.lineno}.") from None
    if isinstance(records, dict) and "features" in records:
        records = [feature.get("properties") for feature in records["features"]]
    if not (isinstance(records, list) and all(isinstance(row, dict) for row in records)):
        raise InputError(f"expected a list of detections, but it holds {str(records)[:120]}.")
    return pd.DataFrame(records)


def _read_dbf(content: bytes) -> pd.DataFrame:
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with tempfile.TemporaryDirectory() as folder:  # GDAL knows the format by the file's name
            (path := Path(folder, "detections.dbf")).write_bytes(content)
            layer, _, _, fields = pyogrio.raw.read(path, read_geometry=False)
    except (DataSourceError, DataLayerError):
        raise InputError("the shapefile's .dbf file is cut off or damaged.") from None
    return pd.DataFrame(dict(zip(layer["fields"], fields, strict=True)))


def _typed(table: pd.DataFrame, date_format: str | None) -> pd.DataFrame:
    def words(name: str) -> pd.Series:
        if name not in table:
            return pd.Series("", index=table.index)
        return table[name].fillna("").astype(str).str.strip().str.lower()

    if table.empty:
        return pd.DataFrame()
    day, satellite = columns.dates(table["acq_date"], date_format), words("satellite")
    instrument = words("instrument")
    # Column names do not tell the sensor: VIIRS files may carry MODIS's.
    other = satellite.str.match(r"(t|terra|a|aqua|l[89]|g\d\d|goes.*)$")
    viirs = np.where(instrument != "", instrument.str.contains("viirs"), ~other)
    impossible = (day < FIRST_VIIRS_DAY) | (day > pd.Timestamp.now() + pd.Timedelta(days=366))
    columns.refuse(table["acq_date"], viirs & impossible, "a day on which VIIRS has flown")
    return pd.DataFrame(
        {
            "lon": columns.numbers(table["longitude"], -180, 180),
            "lat": columns.numbers(table["latitude"], -90, 90),
            "day": day,
            "hour": columns.hours(table["acq_time"]),
            "frp": _power(table["frp"]) if "frp" in table else np.nan,
            "satellite": satellite.map({name: _satellite(name) for name in satellite.unique()}),
            "viirs": viirs,
            "low_confidence": words("confidence").isin(["l", "low"]),
            "type": pd.to_numeric(words("type").str.replace(",", "."), errors="coerce"),
        }
    )


def _power(column: pd.Series) -> pd.Series:
    """In MW. NOAA marks one that was not measured with -999."""
    given = column[column.str.contains(r"\d", na=False)]
    comma = given[:100].str.contains(r",\d\d?$").any()
    power = columns.numbers(given, decimal_comma=comma).reindex(column.index)
    return power.where(power >= 0)


def _satellite(name: str) -> str:
    word = re.sub(r"[\s_-]|\.0$", "", name)
    known = (ours for spelling, ours in SATELLITES.items() if re.fullmatch(spelling, word))
    return next(known, name).upper()
