"""Times in a table that may be in any time zone, and so must say which."""

import re
from collections.abc import Sequence
from zoneinfo import available_timezones

import pandas as pd

from wfxr.io import dates
from wfxr.io.columns import refuse

# Hours from UTC. CST, AST, BST and IST are left out, as each is the name of several zones.
HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7}
HOURS |= {"MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "WET": 0, "WEST": 1, "CET": 1}
HOURS |= {"CEST": 2, "EET": 2, "EEST": 3, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
OFFSET = r"(?:UTC|GMT|(?<=:\d\d)(?:\.\d+)?|(?<=[AP]M)) ?[+-]\d\d?(?::?\d\d)?"
PLACE = r"(?:Africa|America|Asia|Atlantic|Australia|Canada|Europe|Indian|Pacific|US)/[\w/]+"
ZONE = rf"(?i)({OFFSET}|(?<![A-Z])(?:{PLACE}|{'|'.join(HOURS)})(?![A-Z]))"
MOST_ZONES = 2  # winter's and summer's. More are spans of hours, such as 06:00-07:00.
ADVICE = (
    "a time in a known zone. Name the zone in the header, as in 'time (UTC)', 'time (UTC-7)' or "
    "'time (America/Los_Angeles)', or give each time its offset"
)


def utc_times(
    clock: Sequence[pd.Series], zones: pd.Series | None, title: str, date_format: str | None
) -> pd.Series:
    """Parse a column of times, or one of dates and one of times of day, to UTC.

    A row's zone is the one in its cells, or else in the column `zones`, or else in the headers,
    or else the one that follows the words "time zone" in the table's `title`.
    """
    said = clock[-1] + " " + clock[0] + ("" if zones is None else " 00:00 " + zones)
    said += " " + " ".join(str(column.name) for column in clock)
    said += " " + " ".join(re.split(r"(?i)time.?zone", title)[1:])
    is_since_1970 = clock[-1].str.fullmatch("|".join(dates.SINCE_1970.values()))
    zone = said.str.extract(ZONE)[0].mask(is_since_1970, "UTC")
    zone = zone.map({name: _known(name) for name in zone.dropna().unique()})
    refuse(clock[-1], zone.isna() | (zone.nunique() > MOST_ZONES), ADVICE)

    cells = [column.str.replace(ZONE, "", regex=True).str.strip() for column in clock]
    cells = [
        each.str.replace(r"(?i)(?<![\d:])(\d\d?) ?([AP]M)$", r"\1:00 \2", regex=True)
        for each in cells
    ]
    if len(cells) == 1 or cells[-1].str.contains(r"\d{4}.*:").all():
        local = dates.times(cells[-1], date_format)
    else:
        are_hours = cells[-1].str.fullmatch(r"\d\d?").all()  # else 30 is half past midnight
        minutes = (60 * dates.hours(cells[-1] + ":00" * int(are_hours))).round()
        local = dates.days(cells[0], date_format) + pd.to_timedelta(minutes, "min")
    utc = local.groupby(zone).transform(
        lambda own: own.dt.tz_localize(own.name, "NaT", "NaT").dt.tz_convert(None)
    )
    refuse(clock[-1], utc.isna(), "one moment, since the clocks change then. Give its offset")
    return utc


def _known(zone: str) -> str | None:
    """A zone as pandas spells it."""
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    if zone.upper() in HOURS:
        return f"{HOURS[zone.upper()]:+03}:00"
    return next((name for name in available_timezones() if name.upper() == zone.upper()), None)
