"""Tables as people save them: any separator, a title above the header, empty rows, xlsx."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, pairwise

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from wfxr.errors import InputError
from wfxr.io.paths import open_zip

HEADER_WITHIN = 50  # lines
LONGEST_LINE = 10_000  # characters that are looked at for a header
MAX_ROWS = 30_000_000  # a year of one VIIRS over the whole world is about 22 million
SEPARATORS = ",;\t|"
PLACE_NAMES = {
    "latitude": (
        *("lat", "lat_dd", "latitud", "latitude_dd", "lat_deg", "decimallatitude"),
        *("y", "ycoord", "y_coord", "y_coordinate", "point_y"),
    ),
    "longitude": (
        *(
            "lon",
            "long",
            "lng",
            "lon_dd",
            "longitud",
            "longitude_dd",
            "lon_deg",
            "decimallongitude",
        ),
        *("x", "xcoord", "x_coord", "x_coordinate", "point_x"),
    ),
}


@dataclass(frozen=True)
class Layout:
    """The columns that a reader looks for."""

    required: Sequence[str]
    optional: Collection[str] | None = None  # None keeps all the others
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the likeliest first
    as_written: bool = False  # whether the columns that it does not know keep their spelling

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

    def matches(self, header: Iterable[object]) -> int:
        return len({*self.required} & {*self.names(header)})

    def keeps(self, name: str) -> bool:
        return self.optional is None or name in self.required or name in self.optional


def column_name(text: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(text).strip().lower())


def read(content: bytes, suffix: str, layout: Layout) -> pd.DataFrame:
    """Read delimited text or xlsx, as text. The index holds the rows' numbers in the file."""
    return pd.concat(read_parts(content, suffix, layout))


def read_parts(content: bytes, suffix: str, layout: Layout) -> list[pd.DataFrame]:
    """A table for each header, since files that were joined may each have had their own."""
    if suffix == ".xlsx":
        return _read_workbook(content, layout)
    if content.count(b"\n") > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS:,} rows. Split it by area.")
    text, line, parts = as_text(content), 1, []
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    starts = list(_headers_in(text, layout))
    for start, stop in pairwise([0, *starts[1:], len(text)]):
        parts.append(_read_text(text[start:stop], line, layout))
        line += text.count("\n", start, stop)
    return parts


def as_text(content: bytes) -> str:
    """From UTF-8, UTF-16 with its byte-order mark, or Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def from_records(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Tidy a table whose format has named fields. The index holds record numbers."""
    if table.empty:
        return pd.DataFrame(columns=list(layout.required))
    _header_row([list(table.columns)], layout)
    table = table.set_axis(layout.names(table.columns), axis=1)
    table = table.loc[:, [layout.keeps(name) for name in table.columns]]
    return _tidy(table.astype(str).where(table.notna()), 1, layout)


def _headers_in(text: str, layout: Layout) -> Iterator[int]:
    """Where the lines start that name all the required columns."""
    first, searched = layout.required[0], text.encode("ascii", "replace").lower()
    words = {name[:3] for name in (first, *layout.other_names.get(first, ())) if len(name) > 2}
    found = (match.start() for word in words for match in re.finditer(word.encode(), searched))
    for start in sorted({text.rfind("\n", 0, at) + 1 for at in found}):
        line = text[start : start + LONGEST_LINE].partition("\n")[0]
        if any(layout.matches(_cells(line, sep)) == len(layout.required) for sep in SEPARATORS):
            yield start


def _cells(line: str, separator: str) -> list[str]:
    line = line[:LONGEST_LINE].replace("\0", " ").lstrip("\N{BYTE ORDER MARK}")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _read_text(text: str, first_line: int, layout: Layout) -> pd.DataFrame:
    head = text[: HEADER_WITHIN * LONGEST_LINE].split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    splits = {sep: [_cells(line, sep) for line in head] for sep in SEPARATORS}
    sep = max(splits, key=lambda sep: max(map(layout.matches, splits[sep])))
    start = _header_row(splits[sep], layout)
    names, last = layout.names(splits[sep][start]), text[-LONGEST_LINE:].rpartition("\n")[2]
    if last.strip() and last.count(sep) < len(names) - 1:
        raise InputError("the last line is cut off. Download the file again.")
    wanted = [place for place, name in enumerate(names) if layout.keeps(name)]
    try:
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=sep,
            header=0,
            skiprows=start,
            usecols=wanted,
            index_col=False,
            dtype=str,
            skip_blank_lines=False,
            keep_default_na=not layout.as_written,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"the table is damaged: {error}") from None
    return _tidy(table.set_axis([names[n] for n in wanted], axis=1), first_line + start + 1, layout)


def _read_workbook(content: bytes, layout: Layout) -> list[pd.DataFrame]:
    """Every sheet that has the required columns."""
    if not content.startswith(b"PK"):
        raise InputError(f"it is not an xlsx workbook. {quoted(as_text(content[:5000]))}")
    if "xl/workbook.xml" not in open_zip(content).namelist():
        raise InputError("it is a zip, but not an xlsx workbook.")
    options = {"header": None, "dtype": str, "keep_default_na": not layout.as_written}
    sheets = pd.read_excel(io.BytesIO(content), None, engine="openpyxl", **options)
    matches = {
        name: max(map(layout.matches, cells[:HEADER_WITHIN].to_numpy()), default=0)
        for name, cells in sheets.items()
    }
    best = max(matches, key=matches.__getitem__)
    wanted = [name for name in sheets if matches[name] == len(layout.required)]
    if len(wanted) < 2:
        return _read_sheet(sheets[best], layout)
    return [
        part.set_axis(part.index.astype(str) + f" of the sheet {name}")
        for name in wanted
        for part in _read_sheet(sheets[name], layout)
    ]


def _read_sheet(cells: pd.DataFrame, layout: Layout) -> list[pd.DataFrame]:
    rows = cells.fillna("").to_numpy()
    first, key = _header_row(rows[:HEADER_WITHIN].tolist(), layout), layout.required[0]
    suspects = cells.apply(lambda column: column.astype("string").str.contains(key[:3], case=False))
    suspects = np.flatnonzero(suspects.any(axis=1))
    starts = [
        int(n) for n in suspects if n > first and layout.matches(rows[n]) == len(layout.required)
    ]
    return [
        _tidy(
            cells[start + 1 : stop].set_axis(layout.names(rows[start]), axis=1), start + 2, layout
        )
        for start, stop in pairwise([first, *starts, len(cells)])
    ]


def quoted(text: str) -> str:
    """What stands in place of a table is often a service's error, as text, JSON or a web page."""
    words = " ".join(
        re.sub(r"(?s)<(style|script).*?(</\1>|$)|<[^<>]*>", " ", text[:20_000]).split()
    )
    return f"It says: {words[:200]!r}" if words.isprintable() else "It is not text."


def _header_row(rows: list[list[str]], layout: Layout) -> int:
    filled, required = [row for row in rows if "".join(map(str, row)).strip()], layout.required
    if not filled:
        raise InputError("the file is empty.")
    matches = [layout.matches(row) for row in rows]
    if max(matches) == 0:
        text = quoted("\n".join(",".join(map(str, row)) for row in filled))
        raise InputError(f"expected a table with the columns {', '.join(required)}. {text}")
    start = matches.index(max(matches))
    found = layout.names(rows[start])
    if missing := [name for name in required if name not in found]:
        raise InputError(f"the column {' and '.join(missing)} is missing.")
    if twice := [name for name in (*required, *layout.other_names) if found.count(name) > 1]:
        raise InputError(f"the column {twice[0]} appears twice.")
    return start


def distinct_names(names: Iterable[str]) -> list[str]:
    """A name that is repeated gets a number from 2 on."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        taken[next(each for each in chain([name], numbered) if each not in taken)] = None
    return list(taken)


def _tidy(table: pd.DataFrame, first_line: int, layout: Layout) -> pd.DataFrame:
    """Number the rows, and drop empty ones and a total."""
    table = table.set_axis(np.arange(len(table)) + first_line)
    table = table.set_axis(distinct_names(table.columns), axis=1)
    suspects = table[table[layout.required[0]].fillna("").str.strip() == ""].fillna("")
    if len(suspects):
        table = table.drop(suspects.index[suspects.map(str.strip).eq("").all(axis=1)])
    words = table[-1:].fillna("").astype(str).apply(lambda cells: cells.str.strip().str.lower())
    has_total = words.isin(["total", "totals", "sum", "grand total"]).any(axis=None)
    named = layout.as_written and words[list(layout.required)].ne("").all(axis=None)
    return table[:-1] if has_total and not named else table
