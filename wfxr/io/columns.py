"""Columns of text as numbers, dates and times, in any local spelling."""

import re

import numpy as np
import pandas as pd

from wfxr.errors import InputError

DATE_AND_TIME = (
    r"(?s)^(?P<date>.*?)"
    r"(?:(?:,? +|T|_)(?P<time>\d{1,2}:\d\d(?::\d\d)?(?: ?[AP]M)?|(?<=\d{7}.)\d{4})(?:\.\d+|\d\d)?"
    r" *(?:Z|UTC|GMT)?(?P<zone>.+)?)?$"
)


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
    codes, texts = pd.factorize(column)
    values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype("float64")
    return pd.Series(values[codes], index=column.index)


def dates(column: pd.Series, date_format: str | None = None) -> pd.Series:
    """Parse UTC days. Dates that are all at midnight mean those days, whatever their offset."""
    written, offset = _written(column, date_format)
    if (written == written.dt.normalize()).all():
        return written
    return (written - offset).dt.normalize()


def times(column: pd.Series, date_format: str | None = None) -> pd.Series:
    """Parse dates with their times of day, to UTC. One with no offset is in UTC already."""
    written, offset = _written(column, date_format)
    return written - offset


def _written(column: pd.Series, date_format: str | None) -> tuple[pd.Series, pd.Series]:
    """The time on the clock, and that clock's offset from UTC."""
    codes, texts = pd.factorize(column.fillna(""))
    texts, nothing = pd.Series(texts.str.strip()), pd.Series(pd.Timedelta(0), column.index)

    def by_row(values: pd.Series) -> pd.Series:
        return values.take(codes).set_axis(column.index).rename(column.name)

    for digits, unit in {"1[0-9]{12}": "ms", "1[0-9]{9}": "s"}.items():
        if len(texts) and texts.str.fullmatch(rf"{digits}(\.\d+)?").all():  # since 1970
            return by_row(pd.to_datetime(texts.astype(float), unit=unit).dt.as_unit("ns")), nothing
    if date_format and not texts.str.match(r"\d{4}-\d\d-\d\d").all():  # else it is another file's
        if re.search("%[HI]", date_format):
            read = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
            refuse(column, by_row(read.isna()), f"a date like {date_format}")
            return by_row(read.dt.tz_localize(None).dt.as_unit("ns")), nothing
    else:
        date_format = None
    parts = texts.str.upper().str.extract(DATE_AND_TIME)
    zone = parts["zone"].fillna("+00").str.extract(r"([+-])(\d\d?):?(\d\d)?$").fillna({2: "0"})
    refuse(column, by_row(zone[0].isna()), "in UTC, or with an offset such as -07:00")
    offset = (zone[1].astype(int) * 60 + zone[2].astype(int)) * np.where(zone[0] == "-", -1, 1)
    minutes = (60 * hours(by_row(parts["time"].fillna("00:00")))).round()
    days = _days(column, by_row(parts["date"]), date_format)
    return days + pd.to_timedelta(minutes, "min"), by_row(pd.to_timedelta(offset, "min"))


def _days(column: pd.Series, written: pd.Series, date_format: str | None) -> pd.Series:
    """In any one spelling. Day-first or month-first must be settled by the values."""
    codes, texts = pd.factorize(written.fillna(""))
    if date_format:
        spellings = [date_format]
    else:
        texts = texts.str.replace(r"[-/., ]+", "-", regex=True).str.strip("-")
        spellings = ["%Y-%m-%d", "%Y-%b-%d"] + [
            f"{order}-{year}"
            for order in ("%d-%m", "%m-%d", "%d-%b", "%b-%d", "%d-%B", "%B-%d")
            for year in ("%Y", "%y")
        ]
    readings = {way: pd.to_datetime(texts, format=way, errors="coerce") for way in spellings}
    for digits, way in {8: "%Y%m%d", 7: "%Y%j"}.items():  # a spreadsheet's day count has five
        if not date_format and (whole := texts.str.fullmatch(rf"20\d{{{digits - 2}}}")).any():
            readings[way] = pd.to_datetime(texts.where(whole), format=way, errors="coerce")
    best = max(readings.values(), key=lambda reading: reading.notna().sum())
    expected = f"a date like {date_format}" if date_format else "a date spelled like the others"
    refuse(column, best.isna()[codes], f"{expected}. If need be, pass --date-format")
    for other in readings.values():
        if other.notna().all() and not other.equals(best):
            example = written[(other != best)[codes]].iloc[0].strip()
            way = re.sub(r"\d+(\D+)\d+(\D+)(\d+).*", _day_first, example)
            raise InputError(
                f"dates such as {example} could be day-first or month-first. "
                f"Pass --date-format, such as '{way}'."
            )
    return pd.Series(best.normalize().as_unit("ns")[codes], index=column.index)


def hours(column: pd.Series) -> pd.Series:
    """Parse times of day, such as 0729, 729, 07:29 or 7:29:00 AM, to hours."""
    codes, texts = pd.factorize(column.fillna(""))
    texts = texts.str.normalize("NFKC").str.strip().str.upper()
    texts = texts.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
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
        also = f" See also {name_rows(column.index[bad][1:])}." if bad.sum() > 1 else ""
        raise InputError(f"row {line}: {column.name} is {found}, not {expected}.{also}")


def name_rows(lines: pd.Index) -> str:
    more = f" and {len(lines) - 6:,} more" if len(lines) > 6 else ""
    return f"{'rows' if len(lines) > 1 else 'row'} {', '.join(map(str, lines[:6]))}{more}"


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
