"""A table of geostationary detections, and what can be told of the scans behind it."""

import re

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.detections import INDUSTRY, UNTYPED, Detections
from wfxr.cube.environment.geostationary import is_repeat
from wfxr.cube.space.projection import box_around, outline
from wfxr.errors import InputError
from wfxr.io import columns, dates, tables
from wfxr.io.paths import Source, public_name, reading
from wfxr.sources import reader
from wfxr.sources.detections.files import typed_rows
from wfxr.sources.detections.formats import read_rows
from wfxr.sources.detections.goes import cadence
from wfxr.sources.detections.goes.scans import JITTER, POSTS, SCAN, Scans, at_post, in_order, spans

SATELLITE_NAME = (
    r"G(OES)?[-_ ]?\d\d|GOES|METEOSAT|MET[-_ ]?\d|MSG|MTG|HIM|H0?[89]$|GK[-_ ]?2|FY[-_ ]?4"
)
INSTRUMENT_NAME = r"(?i)^\s*(abi|ahi|ami|agri|fci|seviri)\b"
# A source's words for heat that is no wildfire. "Possible Wildland Fire Near a Solar Farm" is one.
STATIC_WORDS = r"(?i)^(?!.*wild).*(industr|oil|gas\b|flare|solar|urban|volcan|emitter|static)"
# Few rows of a table that has been merged share a cell all the same: in a summer's, 3 in 1,000.
MERGED_SHARE = 0.1
SCAN_LIST = tables.Layout(("scan_utc",), ())
MARGIN_DEGREES = 0.1
# Rows in a scan. In a summer over North America, a silence after so many was a lost scan more
# often than not, and after fewer it was mostly the fires that had gone out of sight.
BUSY_ROWS = 5


def read_table(
    source: Source, scans: Source | None = None, *, date_format: str | None = None
) -> Scans:
    """A table's scans, which cover the box round its rows from first to last, but for lost ones.

    Args:
        source: Rows with FIRMS's columns, in any format that FIRMS's own may have.
        scans: A table whose column `scan_utc` lists the scans that were made. Without it, a
            silence counts as lost if the scan before it was busy.
        date_format: For dates that could be day-first or month-first.
    """
    name = public_name(source)
    with reading(source):
        parts = [_rows(part, date_format) for part in read_rows(source) if len(part)]
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"ours": []})
        if not table["ours"].any():
            raise InputError(
                "it has no rows of a geostationary satellite. The column satellite must name one, "
                "such as G19 or Met12, or the column instrument, such as ABI."
            )
    notes = []
    if others := int((~table["ours"]).sum()):
        notes.append(f"{name}: rows that are not geostationary were left out: {others:,}.")
    table = table.loc[table["ours"], [*cadence.PIXEL, "time", "frp", "is_abi"]]
    if table["frp"].isna().all():
        notes.append(f"{name} gives no power, so a typical one is assumed. Name its column frp.")
    is_merged = _is_merged(table)
    table = cadence.averaged(table)
    table = cadence.held(table) if scans is None else table  # a listed scan covers five minutes
    times, area = np.sort(table["time"].to_numpy("M8[ns]")), _area(table)
    if scans is None:
        covered = spans(*_unless_lost(times), area)
    else:
        made = _scan_times(scans, date_format)
        made = made[(made > times[0] - SCAN) & (made <= times[-1])]
        covered = spans(made, made + SCAN, area)
    rows = in_order(table[~table["low_confidence"]]).drop_duplicates(ignore_index=True)
    return Scans(rows if is_merged else cadence.counted_once(rows), covered, name, notes)


def _rows(part: pd.DataFrame, date_format: str | None) -> pd.DataFrame:
    table = typed_rows(part, date_format)
    codes, names = pd.factorize(table["satellite"])
    ours = np.array([bool(re.match(SATELLITE_NAME, name)) for name in names])[codes]
    labels = _labels(part.reindex(columns=["instrument", "type_description", "type"]))
    names = names.str.replace(r"^G(?:OES)?[-_ ]?(\d\d).*", r"G\1", regex=True)
    minutes = (60 * table["hour"].to_numpy()).round().astype("m8[m]")
    placed = (table["lon"] != 0) | (table["lat"] != 0)
    table = table.assign(time=table["day"] + minutes, satellite=names[codes], **labels)
    for post in POSTS:
        is_named = names.str.match(f"GOES[-_ ]?{post[5]}")[codes]  # GOES-EAST, or GOES-E
        table.loc[is_named, "satellite"] = at_post(post, table["time"][is_named])
    return table.assign(ours=ours | table["ours"])[placed]


@columns.once_for_each_value
def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """Each row's `type`, and whether its instrument is `ours`, and ABI.

    A description outranks a number, as each source has numbers of its own: NGFS's 1 is a wildfire.
    """
    instrument, description, kind = (table[name].astype(str).fillna("") for name in table)
    words = description.where(description != "", kind)
    is_static = words.str.match(STATIC_WORDS) | (columns.numbers_or_nan(words) == INDUSTRY)
    named = instrument.str.extract(INSTRUMENT_NAME)[0].str.upper()
    kinds = {"ours": named.notna(), "is_abi": named == "ABI"}
    return pd.DataFrame(kinds).assign(type=np.where(is_static, INDUSTRY, UNTYPED))


def _is_merged(table: pd.DataFrame) -> bool:
    """Whether its maker has already kept one satellite's row of each fire pixel, as in the tables
    of ABI that the bundled network learned from.
    """
    return table["is_abi"].all() and is_repeat(Detections.of_rows(table)).mean() < MERGED_SHARE


def _area(table: pd.DataFrame) -> shapely.Geometry:
    west, south, east, north = box_around(table["lon"].to_numpy(), table["lat"].to_numpy())
    west, east = (np.array([west - MARGIN_DEGREES, east + MARGIN_DEGREES]) + 180) % 360 - 180
    return outline((west, max(south - MARGIN_DEGREES, -90), east, min(north + MARGIN_DEGREES, 90)))


def _unless_lost(row_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When each scan with rows starts to cover, and when it ends: a quiet one at the next."""
    starts, scan = np.unique(row_times), SCAN.to_timedelta64()
    since = starts - scan + JITTER.to_timedelta64()  # two satellites need not share the minute
    rows = np.searchsorted(row_times, starts, "right") - np.searchsorted(row_times, since)
    following = np.append(starts[1:], starts[-1])
    return starts, np.where(rows >= BUSY_ROWS, starts + scan, np.maximum(starts + scan, following))


def _scan_times(source: Source, date_format: str | None) -> np.ndarray:
    with reading(source):
        listed = reader.read_table(source, SCAN_LIST)["scan_utc"]
        if listed.empty:
            raise InputError("it lists no scans.")
        return np.unique(dates.times(listed, date_format).to_numpy("M8[ns]"))
