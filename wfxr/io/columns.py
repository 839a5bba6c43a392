"""Columns of text as numbers, in any local spelling, and errors that name a column's rows."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from wfxr.errors import InputError


def once_for_each_value(parse: Callable[..., Any]) -> Callable[..., Any]:
    """Make a parser of a column or table see only the first row of each distinct value.

    A million detections have a few hundred dates, and a few spellings of their satellites.
    """

    @wraps(parse)
    def parse_distinct(cells: pd.Series | pd.DataFrame, *options: Any) -> Any:
        table = pd.DataFrame(cells)
        groups = table.groupby(list(table), sort=False, dropna=False).ngroup()
        is_first = ~groups.duplicated().to_numpy()
        places = np.argsort(groups.to_numpy()[is_first])[groups]
        return parse(cells[is_first], *options).take(places).set_axis(cells.index)

    return parse_distinct


def numbers(
    column: pd.Series, low: float = -np.inf, high: float = np.inf, *, decimal_comma: bool = False
) -> pd.Series:
    """Parse finite numbers from `low` to `high`, with a decimal point or comma.

    `decimal_comma` says that other columns have one, so that 1.500 is in the thousands.
    """

    def usable(values: pd.Series) -> pd.Series:
        return values.between(low, high) & np.isfinite(values)

    if decimal_comma and usable(values := _spelled_with(",", column)).all():
        return values
    try:
        values = column.astype("float64[pyarrow]").astype("float64")  # many times as quick
    except ValueError:
        values = pd.to_numeric(column, errors="coerce").astype("float64")
    if values.isna().any():
        point, comma = (_spelled_with(mark, column) for mark in ".,")
        values = max(point, comma, key=lambda reading: usable(reading).sum())
        if usable(point).all() and usable(comma).all():
            refuse(column, point != comma, "clear: its comma may mark thousands or decimals")
    bounds = f" from {low:g} to {high:g}" if high < np.inf else f" of {low:g} or more"
    refuse(column, ~usable(values), f"a number{bounds}" if low > -np.inf else "a number")
    return values


def numbers_or_nan(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column.str.replace(",", "."), errors="coerce").astype("float64")


def refuse(column: pd.Series, bad: pd.Series | np.ndarray, expected: str) -> None:
    """Raise for the first bad value, if there is one."""
    if bad.any():
        line, value = next(iter(column[bad].items()))
        found = "empty" if pd.isna(value) or value == "" else repr(str(value)[:40])
        also = f" See also {name_rows(column.index[bad][1:])}." if bad.sum() > 1 else ""
        raise InputError(f"row {line}: {column.name} is {found}, not {expected}.{also}")


def name_rows(lines: pd.Index) -> str:
    more = f" and {len(lines) - 6:,} more" if len(lines) > 6 else ""
    return f"{'rows' if len(lines) > 1 else 'row'} {', '.join(map(str, lines[:6]))}{more}"


def _spelled_with(decimal_mark: str, column: pd.Series) -> pd.Series:
    text = column.str.strip().str.replace("\N{MINUS SIGN}", "-")
    group = f"[{',' if decimal_mark == '.' else '.'} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    in_groups = rf"-?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal_mark}]\d*)?"
    grouped = text.str.fullmatch(in_groups, na=False)
    text = text.mask(grouped, text.str.replace(group, "", regex=True))
    text = text.mask(text.str.contains(group, na=False))
    return pd.to_numeric(text.str.replace(decimal_mark, "."), errors="coerce").astype("float64")
