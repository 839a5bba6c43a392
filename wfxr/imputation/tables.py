"""Monthly fire records, as in the EVA 2021 challenge: a row for each cell and month."""

import calendar
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from wfxr.cube.fills import is_fill
from wfxr.errors import InputError
from wfxr.imputation import r_files
from wfxr.imputation.lattice import KEY, gridded
from wfxr.imputation.monthly import RESERVED, VARIABLES
from wfxr.io import columns, tables
from wfxr.io.paths import Source, public_name, reading, suffix_of
from wfxr.sources.reader import read_table

LAYOUT = tables.Layout((*KEY, *VARIABLES))
MONTH_NAMES = [*enumerate(calendar.month_name), *enumerate(calendar.month_abbr), (9, "Sept")]
MONTHS = {name.lower(): str(number) for number, name in MONTH_NAMES}
DECIMAL_COMMA = r"-?\d+,(\d\d?|\d{4,})"  # three digits after it may be thousands


def open_records(
    source: Source | Sequence[Source], *, covariates: Sequence[str] | None = None
) -> xr.Dataset:
    """Put a table of monthly fire counts and burnt areas on its grid.

    Args:
        source: CSV, xlsx or RData, with the columns `CNT`, `BA`, `lon`, `lat`, `year` and `month`.
            Several files are joined.
        covariates: The other columns to read. By default, all that hold numbers.

    Returns:
        `cnt`, `ba` and the covariates over `(time, y, x)`, NaN where missing. The coordinate
        `in_region` is 0 for cells that the table lacks, and `row` is a value's place in the table.

    Examples:
        >>> rows = {"lon": [10, 11], "lat": 40, "year": 2020, "month": 7, "CNT": [2, None], "BA": 5}
        >>> pd.DataFrame(rows).to_csv("records.csv", index=False)
        >>> wfxr.open_records("records.csv").cnt.values.tolist()
        [[[2.0, nan]]]
    """
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    parts = [_read(one, covariates) for one in sources]
    names = [public_name(one) for one in sources]
    if len(parts) > 1:
        if odd := set().union(*parts) - set(parts[0]).intersection(*parts):
            raise InputError(f"Only some of the tables have the column {', '.join(sorted(odd))}.")
        for part, name in zip(parts, names, strict=True):
            part.index = part.index.astype(str) + f" of {Path(name).name}"
    try:
        return gridded(pd.concat(parts)).assign_attrs(source=", ".join(names))
    except InputError as error:
        raise InputError(f"{', '.join(names)}: {error}") from None


def has_header(source: Source) -> bool:
    """Whether a table has the columns of counts and burnt areas, whatever else is wrong with it."""
    with reading(source):
        return not read_table(source, tables.Layout(VARIABLES, ())).columns.empty


def _read(source: Source, covariates: Sequence[str] | None) -> pd.DataFrame:
    with reading(source):
        if suffix_of(source) in r_files.SUFFIXES:
            table = tables.from_records(r_files.read_records(source), LAYOUT)
        else:
            table = read_table(source, LAYOUT)
        if table.empty:
            raise InputError("the table has no rows.")
        return _typed(table, covariates)


def _typed(table: pd.DataFrame, covariates: Sequence[str] | None) -> pd.DataFrame:
    comma = table.apply(lambda cells: cells.str.fullmatch(DECIMAL_COMMA, na=False)).any(axis=None)
    month = table["month"].str.strip(" .").str.lower().replace(MONTHS)
    typed = {
        "lon": columns.numbers(table["lon"], -180, 360),
        "lat": columns.numbers(table["lat"], -90, 90),
        "year": columns.numbers(table["year"], 1800, 2200),
        "month": columns.numbers(month, 1, 12),
    }
    for name in VARIABLES:
        given = table[name].dropna()
        given = given[~given.str.strip().str.lower().isin(["", "na", "nan", "n/a", "null"])]
        typed[name] = columns.numbers(given, 0, decimal_comma=comma).reindex(table.index)
    for name in ("year", "month", "cnt"):
        columns.refuse(table[name], typed[name] % 1 > 0, "a whole number")
    if covariates is None:
        others = [name for name in table if name not in LAYOUT.required]
        covariates = [name for name in others if _is_covariate(table[name])]
    for name in map(tables.column_name, covariates):
        if name not in table or name in LAYOUT.required:
            raise InputError(f"there is no covariate {name}; the columns are {', '.join(table)}.")
        if name in RESERVED or "/" in name:
            raise InputError(f"a covariate cannot be called {name}. Rename or remove the column.")
        typed[name] = columns.numbers(table[name], decimal_comma=comma)
        is_gap = is_fill(typed[name].to_numpy())
        columns.refuse(table[name], is_gap, "a measurement. A covariate can have no gaps")
    return pd.DataFrame(typed)


def _is_covariate(column: pd.Series) -> bool:
    """Whether a column is neither text, nor the row numbers that R and pandas write unnamed."""
    numeric = column.dropna().head(1000).str.fullmatch(r"\s*-?[^A-Za-z:/-]+([eE][-+]?\d+)?\s*")
    return not re.fullmatch(r"(nan|unnamed:_0)?(_\d+)?", column.name) and numeric.mean() > 0.5
