"""Tables as people save them: any separator, a title above the header, empty rows, xlsx."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from wfxr.errors import InputError
from wfxr.sources.paths import open_zip

HEADER_WITHIN = 50  # lines
MAX_ROWS = 30_000_000  # a year of one VIIRS over the whole world is about 22 million


def column_name(text: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(text).strip().lower())


def read(
    content: bytes, suffix: str, required: Sequence[str], optional: Collection[str] | None = None
) -> pd.DataFrame:
    """Read delimited text or xlsx, as text. The index holds the rows' numbers in the file.

    With `optional`, other columns may be left out.
    """
    if suffix == ".xlsx":
        return _read_sheet(content, required)
    if content.count(b"\n") > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS:,} rows. Split it by area.")
    return _read_text(content, required, optional)


def _read_text(
    content: bytes, required: Sequence[str], optional: Collection[str] | None
) -> pd.DataFrame:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")
    head = [line.replace("\0", " ")[:10_000] for line in islice(lines, HEADER_WITHIN)]
    splits = {sep: [next(csv.reader([line], delimiter=sep)) for line in head] for sep in ",;\t|"}
    sep = max(splits, key=lambda sep: max(_matches(splits[sep], required), default=0))
    start = _header_row(splits[sep], required)
    names = splits[sep][start]
    if not content.endswith((b"\n", b"\r")):
        last = content[-10_000:].splitlines()[-1].decode(errors="replace")
        if last.strip() and last.count(sep) < len(names) - 1:
            raise InputError("the last line is cut off. Download the file again.")
    kept = {*required, *(map(column_name, names) if optional is None else optional)}
    wanted = [i for i, name in enumerate(names) if column_name(name) in kept]
    lines.seek(0)
    try:
        table = pd.read_csv(
            lines,
            sep=sep,
            header=0,
            skiprows=start,
            usecols=wanted,
            index_col=False,
            dtype=str,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"the table is damaged: {error}") from None
    return _tidy(table.set_axis([names[i] for i in wanted], axis=1), start + 2, required)


def _read_sheet(content: bytes, required: Sequence[str]) -> pd.DataFrame:
    """The first of the sheets that have the most of the columns."""
    if not content.startswith(b"PK"):
        raise InputError(
            f"it is not an xlsx workbook. {_quoted(content[:5000].decode(errors='replace'))}"
        )
    if "xl/workbook.xml" not in open_zip(content).namelist():
        raise InputError("it is a zip, but not an xlsx workbook.")
    book = pd.ExcelFile(io.BytesIO(content), engine="openpyxl")

    def matches(sheet: str) -> int:
        head = pd.read_excel(book, sheet, header=None, dtype=str, nrows=HEADER_WITHIN)
        return max(_matches(head.to_numpy().tolist(), required), default=0)

    cells = pd.read_excel(book, max(book.sheet_names, key=matches), header=None, dtype=str)
    start = _header_row(cells[:HEADER_WITHIN].fillna("").to_numpy().tolist(), required)
    return _tidy(cells[start + 1 :].set_axis(cells.iloc[start], axis=1), start + 2, required)


def from_records(table: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """Tidy a table whose format has named fields. The index holds record numbers."""
    if table.empty:
        return pd.DataFrame(columns=list(required))
    _header_row([list(table.columns)], required)
    return _tidy(table.astype(str).where(table.notna()), 1, required)


def _quoted(text: str) -> str:
    """What stands in place of a table is often a service's error, as text, JSON or a web page."""
    words = re.sub(r"(?s)<(style|script).*?(</\1>|$)|<[^<>]*>", " ", text[:20_000]).split()
    return f"It says: {' '.join(words)[:200]!r}"


def _matches(rows: list[list[str]], required: Sequence[str]) -> list[int]:
    return [len({*required} & {column_name(cell) for cell in row}) for row in rows]


def _header_row(rows: list[list[str]], required: Sequence[str]) -> int:
    filled = [row for row in rows if "".join(row).strip()]
    if not filled:
        raise InputError("the file is empty.")
    matches = _matches(rows, required)
    if max(matches) == 0:
        text = _quoted("\n".join(",".join(row) for row in filled))
        raise InputError(f"expected a UTF-8 table with the columns {', '.join(required)}. {text}")
    start = matches.index(max(matches))
    found = [column_name(cell) for cell in rows[start]]
    if missing := [name for name in required if name not in found]:
        raise InputError(f"the column {' and '.join(missing)} is missing.")
    if twice := [name for name in required if found.count(name) > 1]:
        raise InputError(f"the column {twice[0]} appears twice.")
    return start


def _tidy(table: pd.DataFrame, first_line: int, required: Sequence[str]) -> pd.DataFrame:
    """Number the rows, and drop empty ones and the headers of files that were joined."""
    table = table.rename(columns=column_name).set_axis(np.arange(len(table)) + first_line)
    table = table.loc[:, ~table.columns.duplicated()]
    first = table[required[0]].fillna("").str.strip().str.lower()
    suspects = table[first == ""].fillna("")
    blank = suspects.index[suspects.map(str.strip).eq("").all(axis=1)]
    table = table[first != required[0]].drop(blank)
    words = table[-1:].fillna("").astype(str).apply(lambda cells: cells.str.strip().str.lower())
    return (
        table[:-1]
        if words.isin(["total", "totals", "sum", "grand total"]).any(axis=None)
        else table
    )
