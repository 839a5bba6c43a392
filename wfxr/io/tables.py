"""Tables as people save them: any separator, a title above the header, empty rows, xlsx.

Cells come back as text, and the index holds each row's number in its file.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count, islice, pairwise
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit

from wfxr.errors import InputError
from wfxr.io.paths import open_zip

HEADER_WITHIN_ROWS, HEADER_WITHIN_BYTES = 50, 100_000  # the csv module takes no longer cell
MAX_ROWS = 30_000_000
SEPARATORS = ",;\t|"
TITLE = "title"  # the attribute that holds the lines above a header
NO_VALUE = (*pyarrow.csv.ConvertOptions().null_values, "<NA>", "None")  # NA, NULL, #N/A and so on
TOTALS = ("total", "totals", "sum", "grand total")
PLACE_NAMES = {
    "latitude": (
        *("lat", "lat_dd", "latitud", "latitude_dd", "lat_deg", "decimallatitude"),
        *("y", "ycoord", "y_coord", "y_coordinate", "point_y"),
    ),
    "longitude": (
        *("lon", "long", "lng", "lon_dd", "longitud", "longitude_dd", "lon_deg"),
        *("decimallongitude", "x", "xcoord", "x_coord", "x_coordinate", "point_x"),
    ),
}


@dataclass(frozen=True)
class Layout:
    """The columns that a reader looks for."""

    required: Sequence[str]
    optional: Collection[str] | None = None  # None keeps all the others
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the likeliest first
    as_written: bool = False  # whether the other columns keep their spelling, and cells their "NA"
    instead: Collection[str] = ()  # any one of these stands in for all the required columns

    def names(self, header: Iterable[object]) -> list[str]:
        """Each column's name, in our words."""
        written = [str(cell).strip() for cell in header]
        names = [column_name(cell) for cell in written]
        for ours, others in self.other_names.items():
            if theirs := next((name for name in (ours, *others) if name in names), None):
                names = [ours if name == theirs else name for name in names]
        if not self.as_written:
            return names
        return [a if a in self.required else b for a, b in zip(names, written, strict=True)]

    def missing(self, header: Iterable[object]) -> list[str]:
        """The required columns that a header lacks."""
        names = self.names(header)
        if any(column_name(name) in self.instead for name in names):
            return []
        return [name for name in self.required if name not in names]

    def keeps(self, name: str) -> bool:
        return self.optional is None or name in self.required or name in self.optional


class _Header(NamedTuple):
    cells: list[str]
    separator: str
    row: int  # from 0


def column_name(text: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(text).strip().lower())


def as_text(content: bytes) -> str:
    """The text of bytes in UTF-8, UTF-16 with its byte-order mark, or Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def quoted(content: bytes) -> str:
    """What stands in place of a table is often a service's error, as text, JSON or a web page."""
    text = content[:20_000].decode("utf-8-sig", "replace")
    words = " ".join(re.sub(r"(?s)<(style|script).*?(</\1>|$)|<[^<>]*>", " ", text).split())
    return f"It says: {words[:200]!r}" if words.isprintable() else "It is not text."


def from_text(content: bytes, layout: Layout) -> list[pd.DataFrame]:
    """A table for each header, since files that were joined may each have had their own."""
    if content.count(b"\n") > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS:,} rows. Split it by area.")
    content = content if content.isascii() else as_text(content).encode()
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    line, parts = 1, []
    for start, stop in pairwise([0, *_header_offsets(content, layout)[1:], len(content)]):
        parts.append(_read_part(content[start:stop], line, layout))
        line += content.count(b"\n", start, stop)
    return parts


def from_workbook(content: bytes, layout: Layout) -> list[pd.DataFrame]:
    """The tables of every sheet that has the required columns. A sheet is read as its CSV is."""
    if not content.startswith(b"PK") or "xl/workbook.xml" not in open_zip(content).namelist():
        raise InputError(f"it is not an xlsx workbook. {quoted(content)}")
    sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=str, na_filter=False)
    texts = {name: s.to_csv(header=False, index=False).encode() for name, s in sheets.items()}
    missing = {name: layout.missing(_header(text, layout).cells) for name, text in texts.items()}
    if len(wanted := [name for name in texts if not missing[name]]) < 2:
        return from_text(texts[min(texts, key=lambda name: len(missing[name]))], layout)
    parts = [(name, part) for name in wanted for part in from_text(texts[name], layout)]
    return [part.set_axis(part.index.astype(str) + f" of the sheet {name}") for name, part in parts]


def from_records(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The table of a format that has named fields, such as JSON or Parquet."""
    if table.empty:
        return pd.DataFrame(columns=list(layout.required))
    names = _checked_names(list(table), layout, ",".join(map(str, table)).encode())
    table = table.set_axis(names, axis=1).loc[:, [layout.keeps(name) for name in names]]
    return _tidy(table.astype(str).where(table.notna()), 1, layout)


def _header(content: bytes, layout: Layout) -> _Header:
    """The first row that has the most of the required columns, under any separator."""
    head = content[:HEADER_WITHIN_BYTES].decode(errors="replace").lstrip("\N{BYTE ORDER MARK}")
    rows = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(head or "\n"), delimiter=separator, skipinitialspace=True)
        for row, cells in enumerate(islice(reader, HEADER_WITHIN_ROWS)):
            rows.append(_Header(cells, separator, row))
    return min(rows, key=lambda header: len(layout.missing(header.cells)))


def _header_offsets(content: bytes, layout: Layout) -> list[int]:
    """Where the lines start that name the required columns. Only those that hold the first three
    letters of such a name are looked at, which spares the rows of numbers.
    """
    first, searched = layout.required[0], content.lower()
    names = (first, *layout.other_names.get(first, ()), *layout.instead)
    words = {name[:3].encode() for name in names if len(name) > 2}
    found = (match.start() for word in words for match in re.finditer(word, searched))
    starts = sorted({content.rfind(b"\n", 0, at) + 1 for at in found})
    lines = (content[at : at + HEADER_WITHIN_BYTES].partition(b"\n")[0] for at in starts)
    headers = zip(starts, (_header(line, layout) for line in lines), strict=True)
    return [start for start, header in headers if not layout.missing(header.cells)]


def _checked_names(header: Sequence[object], layout: Layout, content: bytes) -> list[str]:
    """A header's names in our words. `content` is quoted if it is no header at all."""
    names, missing = layout.names(header), layout.missing(header)
    if len(missing) == len(layout.required):
        columns = ", ".join(missing)
        raise InputError(f"expected a table with the columns {columns}. {quoted(content)}")
    if missing:
        raise InputError(f"the column {' and '.join(missing)} is missing.")
    if twice := [name for name in (*layout.required, *layout.other_names) if names.count(name) > 1]:
        raise InputError(f"the column {twice[0]} appears twice.")
    return names


def _read_part(content: bytes, first_line: int, layout: Layout) -> pd.DataFrame:
    header = _header(content, layout)
    names = _checked_names(header.cells, layout, content)
    last_line = content[content.rfind(b"\n") + 1 :].decode()
    if last_line.strip() and last_line.count(header.separator) < len(names) - 1:
        raise InputError("the last line is cut off. Download the file again.")
    wanted = [place for place, name in enumerate(names) if layout.keeps(name)]
    table = _cells(content, header, wanted, () if layout.as_written else NO_VALUE)
    table = table.set_axis([names[place] for place in wanted], axis=1)
    table = _tidy(table, first_line + header.row + 1, layout)
    if header.row:
        table.attrs[TITLE] = b"".join(islice(io.BytesIO(content), header.row)).decode()
    return table


def _cells(
    content: bytes, header: _Header, wanted: list[int], no_value: Sequence[str]
) -> pd.DataFrame:
    """The rows below a header. Arrow is many times as quick as pandas, but it takes no rows of
    uneven length, and lets a quote that is never closed swallow the rest of the file.
    """
    if b'"' not in content:
        names = [f"f{place}" for place in range(len(header.cells))]
        types = {names[place]: pa.large_string() for place in wanted}
        rows = pyarrow.csv.ReadOptions(skip_rows=header.row + 1, column_names=names)
        cells = pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False)
        values = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
        values.null_values, values.strings_can_be_null = list(no_value), True
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(pa.BufferReader(content), rows, cells, values).to_pandas()
    try:
        return pd.read_csv(
            io.BytesIO(content),
            sep=header.separator,
            skiprows=header.row,
            usecols=wanted,
            index_col=False,
            dtype=str,
            skip_blank_lines=False,
            keep_default_na=bool(no_value),
        )
    except pd.errors.ParserError as error:
        raise InputError(f"the table is damaged: {error}") from None


def _distinct_names(names: Iterable[str]) -> list[str]:
    """A name that is repeated gets a number from 2 on."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        taken[next(each for each in chain([name], numbered) if each not in taken)] = None
    return list(taken)


def _tidy(table: pd.DataFrame, first_line: int, layout: Layout) -> pd.DataFrame:
    """Number the rows, and drop empty ones and a total."""
    table = table.set_axis(range(first_line, first_line + len(table)))
    empty = table = table.set_axis(_distinct_names(table.columns), axis=1)
    for name in table:
        empty = empty[empty[name].fillna("").str.strip() == ""]
    table = table.drop(empty.index) if len(empty) else table
    last = table[-1:].fillna("").astype(str).squeeze(axis=0) if len(table) else pd.Series(dtype=str)
    words = last.str.strip().str.lower()
    is_a_name = layout.as_written and not layout.missing(words.index[words != ""])  # such as Total
    return table[:-1] if words.isin(TOTALS).any() and not is_a_name else table
