"""The one parser of dates and times, in any local spelling: for columns and for file names."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from wfxr.errors import InputError
from wfxr.io.columns import once_for_each_value, refuse

DATE_AND_TIME = (
    r"(?s)^(?P<date>.*?)"
    r"(?:(?:,? +|T|_)(?P<time>\d{1,2}:\d\d(?::\d\d)?(?: ?[AP]M)?|(?<=\d{7}.)\d{4})(?:\.\d+|\d\d)?"
    r" *(?:Z|UTC|GMT)?(?P<zone>.+)?)?$"
)
SINCE_1970 = {"ms": r"1\d{12}", "s": r"1\d{9}"}  # by unit
YEAR_LAST = ("%d-%m", "%m-%d", "%d-%b", "%b-%d", "%d-%B", "%B-%d")
SPELLINGS = ("%Y-%m-%d", "%Y-%b-%d", *(f"{way}-%{year}" for way in YEAR_LAST for year in "Yy"))
# Each goes by its number of digits, since a spreadsheet's count of days has five.
COMPACT_SPELLINGS = {"%Y%m%d": r"20\d{6}", "%Y%j": r"20\d{5}"}
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
# What a date looks like among other words, the likeliest first, with what joins its groups.
IN_A_NAME = {
    r"(20\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)(?:\d\d){0,3}": "",
    r"(20\d\d)[-_.]?([0-3]\d\d)(?:\d\d){0,3}": "",
    rf"(\d\d?|{MONTH})[-_./ ]*(\d\d?|{MONTH})[-_./, ]*(20\d\d)": "-",
}
LIKE_A_DATE = rf"\d{{1,4}}[-_./]\d\d?[-_./]\d{{2,4}}|20[0-3]\d{{3,}}|\d\d[-_ ]?{MONTH}|\d{{6}}"
# What a whole cell looks like that can only be a date, and one that may be another number.
WRITTEN_OUT = (
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{4}|[a-z]{3,9}\.? \d\d?,? \d{4})([ T,]+\d\d?:\d\d.*)?"
)
IN_DIGITS = "|".join([*SINCE_1970.values(), r"20\d\d[01]\d[0-3]\d([T_ ]\d{4,6}Z?)?"])


@once_for_each_value
def days(column: pd.Series, date_format: str | None = None) -> pd.Series:
    """Parse UTC days. Dates that are all at midnight mean those days, whatever their offset."""
    written, offset = _clock(column, date_format)
    if (written == written.dt.normalize()).all():
        return written
    return (written - offset).dt.normalize()


@once_for_each_value
def times(column: pd.Series, date_format: str | None = None) -> pd.Series:
    """Parse dates with their times of day, to UTC. One with no offset is in UTC already."""
    written, offset = _clock(column, date_format)
    return written - offset


@once_for_each_value
def hours(column: pd.Series) -> pd.Series:
    """Parse times of day, such as 0729, 729, 07:29 or 7:29:00 AM, to hours."""
    texts = column.fillna("").str.normalize("NFKC").str.strip().str.upper()
    texts = texts.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    texts = texts.str.replace(r"^(\d{1,2})[,. ](\d{3})$", r"\1\2", regex=True)  # thousands
    texts = texts.where(~texts.str.isdigit(), texts.str.zfill(4))
    parts = texts.str.extract(r"^(\d{1,2})[:H]?(\d\d)(?::\d\d)?\s*([AP]M)?$")
    hour, minute = parts[0].astype(float), parts[1].astype(float)
    hour = hour.where(parts[2].isna(), hour % 12 + 12 * (parts[2] == "PM"))
    refuse(column, ~((hour < 24) & (minute < 60)), "a time of day such as 0729 or 07:29")
    return hour + minute / 60


def day_in(text: str) -> pd.Timestamp | None:
    """The day in a file's name or another text. None only if it holds nothing like a date."""
    for pattern, joint in IN_A_NAME.items():
        for parts in re.findall(rf"(?<!\d){pattern}(?!\d)", text):
            with suppress(InputError):
                return _midnights(pd.Series([joint.join(parts)]), None).iloc[0]
    if like := re.search(rf"(?<!\d)({'|'.join([*IN_A_NAME, LIKE_A_DATE])})(?!\d)", text):
        raise not_understood(like[0])
    return None


def not_understood(text: str) -> InputError:
    return InputError(
        f"the date {text[:40]!r} is not understood, or could be day-first or month-first. "
        "Write it as YYYY-MM-DD, or in Python pass day=."
    )


def _clock(column: pd.Series, date_format: str | None) -> tuple[pd.Series, Any]:
    """Each time as it was written, and its offset from UTC."""
    texts = column.fillna("").str.strip()
    for unit, digits in SINCE_1970.items():
        if texts.str.fullmatch(rf"{digits}(\.\d+)?").all():
            return pd.to_datetime(texts.astype(float), unit=unit).dt.as_unit("ns"), pd.Timedelta(0)
    if texts.str.match(r"\d{4}-\d\d-\d\d").all():  # any format that was given is another file's
        date_format = None
    if date_format and re.search("%[HI]", date_format):
        read = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
        refuse(column, read.isna(), f"a date like {date_format}")
        return read.dt.tz_localize(None).dt.as_unit("ns"), pd.Timedelta(0)
    texts = texts.str.replace(r"^(20\d{6})(\d{4}|\d{6})$", r"\1T\2", regex=True)  # all in digits
    parts = texts.str.upper().str.extract(DATE_AND_TIME)
    zone = parts["zone"].fillna("+00").str.extract(r"([+-])(\d\d?):?(\d\d)?$").fillna({2: "0"})
    refuse(column, zone[0].isna(), "in UTC, or with an offset such as -07:00")
    offset = (zone[1].astype(int) * 60 + zone[2].astype(int)) * np.where(zone[0] == "-", -1, 1)
    minutes = (60 * hours(parts["time"].fillna("00:00").rename(column.name))).round()
    midnights = _midnights(parts["date"].rename(column.name), date_format)
    return midnights + pd.to_timedelta(minutes, "min"), pd.to_timedelta(offset, "min")


@once_for_each_value
def _midnights(column: pd.Series, date_format: str | None) -> pd.Series:
    """Parse dates in any one spelling. Day-first or month-first must be settled by the values."""
    if date_format:
        readings = [pd.to_datetime(column, format=date_format, errors="coerce")]
    else:
        texts = column.str.replace(r"[-/., ]+", "-", regex=True).str.strip("-")
        readings = [pd.to_datetime(texts, format=way, errors="coerce") for way in SPELLINGS]
        for way, digits in COMPACT_SPELLINGS.items():
            compact = texts.where(texts.str.fullmatch(digits))
            readings.append(pd.to_datetime(compact, format=way, errors="coerce"))
    best = max(readings, key=pd.Series.count)
    expected = f"a date like {date_format}" if date_format else "a date spelled like the others"
    refuse(column, best.isna(), f"{expected}. If need be, pass --date-format")
    for other in readings:
        if other.notna().all() and (other != best).any():
            example = column[other != best].iloc[0].strip()
            way = re.sub(r"\d+(\D+)\d+(\D+)(\d+).*", _day_first, example)
            cause = f"dates such as {example} could be day-first or month-first"
            raise InputError(f"{cause}. Pass --date-format, such as '{way}'.")
    return best.dt.normalize().dt.as_unit("ns")


def _day_first(match: re.Match[str]) -> str:
    return f"%d{match[1]}%m{match[2]}{'%Y' if len(match[3]) == 4 else '%y'}"
