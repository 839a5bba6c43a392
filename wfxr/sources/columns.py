"""Columns of text as numbers, dates and times, in any local spelling."""

import re

import numpy as np
import pandas as pd

from wfxr.errors import InputError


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
    values = pd.to_numeric(column, errors="coerce").astype("float64")
    if values.isna().any():
        point, comma = (_spelled_with(mark, column) for mark in ".,")
        values = max(point, comma, key=lambda reading: usable(reading).sum())
        if usable(point).all() and usable(comma).all():
            refuse(column, point != comma, "clear: its comma may mark thousands or decimals")
    bounds = f" from {low:g} to {high:g}" if high < np.inf else f" of {low:g} or more"
    refuse(column, ~usable(values), "a number" + bounds * (low > -np.inf))
    return values


def dates(column: pd.Series, date_format: str | None = None) -> pd.Series:
    """Parse dates in any one spelling. Day-first or month-first must be settled by the values."""
    codes, texts = pd.factorize(column.fillna(""))
    texts = texts.str.strip()
    if texts.str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        date_format = "%Y-%m-%d"  # any format given is for another of the files
    if date_format:
        spellings = [date_format]
    else:
        texts = texts.str.replace(r"[ T]\d{1,2}:\d\d.*$", "", regex=True)
        texts = texts.str.replace(r"[-/., ]+", "-", regex=True).str.strip("-")
        spellings = ["%Y-%m-%d", "%Y%m%d"] + [
            f"{order}-{year}"
            for order in ("%d-%m", "%m-%d", "%d-%b", "%b-%d", "%d-%B", "%B-%d")
            for year in ("%Y", "%y")
        ]
    readings = {way: pd.to_datetime(texts, format=way, errors="coerce") for way in spellings}
    if not date_format and not texts.str.fullmatch(r"\d{8}").any():
        del readings["%Y%m%d"]  # it would take a spreadsheet's day count for a date
    best = max(readings.values(), key=lambda reading: reading.notna().sum())
    expected = f"a date like {date_format}" if date_format else "a date spelled like the others"
    refuse(column, best.isna()[codes], f"{expected}. If need be, pass --date-format")
    for other in readings.values():
        if other.notna().all() and not other.equals(best):
            example = column[(other != best)[codes]].iloc[0].strip()
            way = re.sub(r"\d+(\D+)\d+(\D+)(\d+).*", _day_first, example)
            raise InputError(
                f"dates such as {example} could be day-first or month-first. "
                f"Pass --date-format, such as '{way}'."
            )
    return pd.Series(best.normalize().as_unit("ns")[codes], index=column.index)


def hours(column: pd.Series) -> pd.Series:
    """Parse times of day, such as 0729, 729, 07:29 or 7:29:00 AM, to hours."""
    codes, texts = pd.factorize(column.fillna(""))
    texts = texts.str.strip().str.upper().str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    texts = texts.str.replace(r"^(\d{1,2})[,. ](\d{3})$", r"\1\2", regex=True)  # thousands
    texts = texts.where(~texts.str.isdigit(), texts.str.zfill(4))
    parts = texts.str.extract(r"^(\d{1,2})[:H]?(\d\d)(?::\d\d)?\s*([AP]M)?$")
    hour, minute = parts[0].astype(float), parts[1].astype(float)
    hour = hour.where(parts[2].isna(), hour % 12 + 12 * (parts[2] == "PM"))
    valid = ((hour < 24) & (minute < 60)).to_numpy()
    refuse(column, ~valid[codes], "a time of day such as 0729 or 07:29")
    return pd.Series((hour + minute / 60).to_numpy()[codes], index=column.index)


def refuse(column: pd.Series, bad: pd.Series | np.ndarray, expected: str) -> None:
    """Raise for the first bad value, if there is one."""
    if bad.any():
        line, value = next(iter(column[bad].items()))
        found = "empty" if pd.isna(value) else repr(str(value)[:40])
        also = f" See also {name_rows(column.index[bad][1:])}." * int(bad.sum() > 1)
        raise InputError(f"row {line}: {column.name} is {found}, not {expected}.{also}")


def name_rows(lines: pd.Index) -> str:
    more = f" and {len(lines) - 6:,} more" * (len(lines) > 6)
    return f"row{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:6]))}{more}"


def _spelled_with(decimal_mark: str, column: pd.Series) -> pd.Series:
    text = column.str.strip().str.replace("\N{MINUS SIGN}", "-")
    group = f"[{',' if decimal_mark == '.' else '.'} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    grouped = text.str.fullmatch(
        rf"-?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal_mark}]\d*)?", na=False
    )
    text = text.mask(grouped, text.str.replace(group, "", regex=True))
    text = text.mask(text.str.contains(group, na=False))
    return pd.to_numeric(text.str.replace(decimal_mark, "."), errors="coerce").astype("float64")


def _day_first(match: re.Match[str]) -> str:
    return f"%d{match[1]}%m{match[2]}{'%Y' if len(match[3]) == 4 else '%y'}"
