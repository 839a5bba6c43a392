"""A perimeter's two times: from when it was known, and when its ground burned; and its state."""

import re

import numpy as np
import pandas as pd

from wfxr.cube.clock import now
from wfxr.cube.environment.shapes import COLD, UNCONTAINED
from wfxr.io import dates
from wfxr.io.vectors import LAYER, TITLE
from wfxr.sources.shapes.classes import is_contained, key_of

# What a column of dates is about, going by its name. The first that fits holds, and a column that
# none fits is about the mapping.
ROLES = {
    "plan": r"estimat|expect|anticipat|planned|expir|periodto",  # it has not happened
    "edit": r"creat|modif|edit|updat|pub|cur(rent|r?$)|datec$|load|seen|approv|report|rpt|archiv",
    "end": r"cont(ain|rol|d|$)|out(d|$)|(?<!r)end|^..edate$|final|fi[mn]$|extin",
    "start": r"alarm|^igd|ignit|discov|start|^..sdate$|ini[ct]i|fire?date|firstd|repdate|debut",
}
DATE_COLUMN = r"(?i)date|time|utc|_dt$|_at$|creat|modif|edit|publish|mapped|seen|fecha|^dh_"
YEAR_COLUMN = r".*(year|season)(int)?\d?|(fire)?yr|an[oy]|anno|año|ann[eé]e|jahr|date"
YEAR = r"^(1[89]\d\d|2[01]\d\d)([-/]?\d\d|[-/]\d{4})?$"  # or a southern season, as 2019-20
# Databases write "none" as 0, 1899-12-30 or 9999-12-31. No other such year is meant, either.
NO_DATE = (
    r"(?i)|0|-\d{1,8}|-+|n/?a|none|<?null>?|unknown|1899[-/]12[-/]3.*|12/3[01]/1899.*|9999\d{4}"
    r"|(\d\d?[-/.]\d\d?[-/.])?(0\d|1[0-6]|2[2-9]|[3-9]\d)\d\d\b.*|-?[4-9]\d{12}"
    r"|(-\d\d|1[0-8]|2[1-9]|[3-9]\d)\d{12,}"
)
COMPACT = r"(19|20)\d\d(0\d|1[0-2])[0-3]\d([0-2]\d[0-5]\d(\d\d)?)?"  # YYYYMMDD, with any HHMM
DAY_IN_A_TITLE = r"(?<!\d)(20\d\d[-_.]?[01]\d[-_.]?[0-3]\d)(?!\d)"
CLOCK = r"^([01]\d|2[0-3]):?([0-5]\d) ?\(?(?:Z|UTC|(AK|[PMCE])([SD])T)\)?$"
HOURS_BEHIND = {"E": 5, "C": 6, "M": 7, "P": 8, "AK": 9}  # UTC, in winter
DAY = pd.Timedelta(days=1)
# After a fire began, for how long a mapping, or a mere edit, may be one of a fire that still burns.
LONGEST_FIRE, USUAL_FIRE = 240 * DAY, 60 * DAY


def ages(table: pd.DataFrame, date_format: str | None) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Each shape's `time`, when it `burned`, and `state`; the columns of dates; and any warnings.

    A shape may hold what was known at any of its dates, so its time is the latest. It burned when
    it was mapped or else edited, unless its fire had ended by then, or had begun long before.
    """
    roles = {name: _role(name) for name in table}
    columns = {name: _dates(table[name], date_format) for name in table if roles[name] != "plan"}
    stamps = pd.DataFrame({k: v for k, v in columns.items() if len(v)}, table.index, dtype="M8[ns]")
    year, year_end, year_columns = _years(table)
    is_undated = stamps.isna().all(axis=1) & year.isna()
    for name in table.columns.intersection([TITLE, LAYER, "name", "Name"]):
        day = _text(table[name][is_undated]).str.extract(DAY_IN_A_TITLE)[0]
        stamps[name] = pd.to_datetime(day.str.replace("_", ""), format="ISO8601", errors="coerce")
    is_mistyped = stamps > now()
    stamps = stamps.mask(is_mistyped).astype("M8[ns]").dropna(axis=1, how="all")

    def of(role: str, how: str) -> pd.Series:
        own = stamps[[name for name in stamps if roles[name] == role]]
        return getattr(own, how)(axis=1).astype("M8[ns]")

    start, end = of("start", "min"), of("end", "min")
    mapped, edited = of("mapping", "max"), of("edit", "max")
    mapped += _time_of_day(table).where(mapped == mapped.dt.normalize(), 0 * DAY)
    time = pd.concat([stamps, mapped.clip(upper=now())], axis=1).max(axis=1).astype("M8[ns]")
    began = start.fillna(year_end)
    mapped = mapped.mask((mapped > began + LONGEST_FIRE) | (mapped < start - DAY))
    edited = edited.mask(edited > began + USUAL_FIRE)
    latest = pd.concat([mapped.fillna(edited), end.mask(end < start - DAY)], axis=1).min(axis=1)

    is_vague = (time == start) | (time.isna() & year.notna())
    cases = {
        "With a date after the present, taken as mistyped": is_mistyped.any(axis=1),
        "With no date, and so counted at any time": time.isna() & year.isna(),
        "With only a year or an ignition date, so perhaps showing later growth": is_vague,
    }
    warnings = [f"{text}: {which.sum():,}." for text, which in cases.items() if which.any()]
    times = pd.DataFrame({"time": time.fillna(year), "burned": latest.fillna(began)})
    times["state"] = np.where(end.notna() | is_contained(table), COLD, UNCONTAINED)
    return times, [*map(str, stamps), *year_columns], warnings


def _role(column: object) -> str:
    fitting = (role for role, words in ROLES.items() if re.search(words, key_of(column)))
    return next(fitting, "mapping")


def _text(column: pd.Series) -> pd.Series:
    return column.dropna().astype(str).str.strip().str.removesuffix(".0")


def _years(table: pd.DataFrame) -> tuple[pd.Series, pd.Series, list[str]]:
    """The first and the last day of each fire's year or season, and the columns that gave them."""
    columns = [n for n in table if re.fullmatch(YEAR_COLUMN, key_of(n)) and _role(n) != "edit"]
    years = {str(name): _text(table[name]).str.extract(YEAR).dropna(subset=0) for name in columns}
    found = pd.concat([pd.DataFrame(columns=[0, 1]), *years.values()])
    found = found[~found.index.duplicated()].reindex(table.index)
    first = pd.to_datetime(found[0], format="%Y").astype("M8[ns]")
    first = first.mask(first > now())
    last = first + pd.to_timedelta(np.where(found[1].isna(), 364, 545), "D")  # to December or June
    return first, last, [name for name, own in years.items() if len(own)]


def _time_of_day(table: pd.DataFrame) -> pd.Series:
    """The UTC time in a column of its own, as infrared flights give it: 0430Z or 2100 (PDT)."""
    hours = pd.Series(index=table.index, dtype=float)
    for name in table.filter(regex="(?i)time"):
        hour, minute, zone, summer = (v for _, v in _text(table[name]).str.extract(CLOCK).items())
        behind = zone.map(HOURS_BEHIND).astype(float).fillna(0) - (summer == "D")
        hours = hours.fillna(hour.astype(float) + minute.astype(float) / 60 + behind)
    return pd.to_timedelta((60 * hours.fillna(0)).round(), "min")


def _dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """A column's dates in UTC. Empty if it holds something else."""
    nothing, name = pd.Series([], dtype="M8[ns]"), str(column.name)
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None)
    text = _text(column)
    text = text[~text.str.fullmatch(NO_DATE) & ~text.str.fullmatch(r"\d{4}")]
    if text.empty or name in (LAYER, TITLE):
        return nothing
    if column.dtype.kind == "M":
        return column[text.index].dt.as_unit("ns")
    # ArcGIS gives milliseconds since 1970. Unlike an id or an area, they end in whole seconds.
    is_named = re.search(DATE_COLUMN, name) or re.search(ROLES["start"], key_of(name))
    is_compact = text.str.fullmatch(COMPACT)
    is_ms = text.str.fullmatch(r"-?[1-3]?\d{6,9}000") & ~is_compact
    is_ms &= ~text.str.fullmatch(dates.SINCE_1970["s"])
    if is_ms.all() and (is_named or (text.str.len() == 13).all()):
        return pd.to_datetime(text.astype("int64"), unit="ms").dt.as_unit("ns")
    written = text.str.fullmatch(dates.WRITTEN_OUT)
    in_digits = text.str.fullmatch(dates.IN_DIGITS)
    is_dates = written.all() or (is_named and (written | in_digits | is_compact | is_ms).any())
    # An undated perimeter always counts, so a date that cannot be read must not pass for none.
    if not (is_dates or name.lower() in ("date", "datetime")):
        return nothing
    padded = text.str.pad(12, "right", "0")
    spelled = padded.str.replace(r"(....)(..)(..)(..)(..).*", r"\1-\2-\3 \4:\5", regex=True)
    text = text.mask(is_compact, spelled)
    spellings = text[~is_ms].groupby([in_digits, is_compact])  # joined files may have one each
    parts = [dates.times(part, date_format) for _, part in spellings]
    return pd.concat([*parts, pd.to_datetime(text[is_ms].astype("int64"), unit="ms")])
