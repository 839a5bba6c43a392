"""A file of detections, from FIRMS or elsewhere, as one table of typed columns."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import HOUR, hours_of, is_known, now
from wfxr.cube.space.projection import Bounds, box_around, outline
from wfxr.errors import InputError
from wfxr.io import columns
from wfxr.io.paths import Source, public_name, reading
from wfxr.sources.detections.formats import read_rows

SATELLITES = {  # those that carry VIIRS, as FIRMS's products, NOAA and others spell them
    r"n|(s|suomi)?npp(375d?)?|sv|suomi": "N",
    r"1|j0?1|vj1|jpss1|n(oaa)?20": "N20",
    r"2|j0?2|vj2|jpss2|n(oaa)?21": "N21",
    r"j0?4|jpss4|n(oaa)?22": "N22",
}
WIDEST_SCAN = 0.9  # km; VIIRS's pixels are at most 0.8, and MODIS's at least 1
CONFIDENCES = ("l", "n", "h", "low", "nominal", "high")
HOLDS_A_DATE = r"\d{4}[-/.]\w+[-/.]|[-/.]\w+[-/.]\d{4}|\d{9}"
LOW = ("l", "low", "baja", "baixa", "faible", "niedrig")
NOT_LOW = (
    *("n", "nominal", "normal", "m", "medium", "media", "moderate", "h", "high", "alta"),
    *("", "na", "n/a", "nan", "none", "null", "unknown", "-"),
)
CODES = ((0, 1, 2), (7, 8, 9))  # for low, nominal and high: Earth Engine's, and NASA's fire mask's
LOW_PERCENT = 30
FILL_MW = 9999  # from which a power is taken for a mark that none was measured
FIRST_VIIRS_DAY = pd.Timestamp("2012-01-01")


@dataclass(frozen=True, eq=False)
class FirmsFile:
    name: str
    table: pd.DataFrame
    end: pd.Timestamp  # the time up to which it is complete

    @classmethod
    def read(cls, source: Source, date_format: str | None = None) -> "FirmsFile":
        return cls.of(source, read_detections(source, date_format))

    @classmethod
    def of(cls, source: Source, table: pd.DataFrame) -> "FirmsFile":
        """An archive, which has `type`, holds whole days. A recent file stops at its last row."""
        file = cls(public_name(source), table, pd.NaT)
        if file.seen.empty:
            return file
        day = file.seen["day"].max()
        latest = file.seen[file.seen["day"] == day]
        hour = latest["hour"].max() if latest["type"].isna().any() else 24
        return replace(file, end=day + pd.Timedelta(minutes=max(round(60 * hour), 1)))

    def until(self, time: pd.Timestamp) -> "FirmsFile":
        kept = is_known(hours_of(self.table["day"].to_numpy()) + self.table["hour"], hours_of(time))
        return self if kept.all() else replace(self, table=self.table[kept])

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The rows that show where and when VIIRS looked."""
        table = self.table
        if table.empty:
            return table
        is_seen = table["viirs"] & ((table["lon"] != 0) | (table["lat"] != 0))
        return table if is_seen.all() else table[is_seen]

    @cached_property
    def hours(self) -> np.ndarray:
        """Of those rows, since 1970."""
        return hours_of(self.seen["day"].to_numpy()) + self.seen["hour"].to_numpy()

    @cached_property
    def start(self) -> pd.Timestamp:
        return self.seen["day"].min()

    @cached_property
    def bounds(self) -> Bounds:
        """The box round its detections, with room for fire to spread."""
        west, south, east, north = box_around(*self.seen[["lon", "lat"]].to_numpy().T)
        return west - 0.3, south - 0.2, east + 0.3, north + 0.2

    @cached_property
    def area(self) -> shapely.Geometry:
        return outline(self.bounds)


def read_detections(
    source: Source, date_format: str | None = None, *, allow_future: bool = False
) -> pd.DataFrame:
    """Every row: `lon`, `lat`, `day`, `hour`, `frp`, `satellite`, and what decides its use."""
    with reading(source):
        parts = [typed_rows(part, date_format, allow_future) for part in read_rows(source)]
        return pd.concat(parts, ignore_index=True)


def typed_rows(
    table: pd.DataFrame, date_format: str | None, allow_future: bool = False
) -> pd.DataFrame:
    def words(name: str) -> pd.Series:
        if name not in table:
            return pd.Series("", index=table.index, name=name)
        codes, texts = pd.factorize(table[name].fillna("").astype(str))
        plain = texts.str.normalize("NFKC").str.strip().str.lower()
        return pd.Series(plain[codes], table.index, name=name)

    if table.empty:
        return pd.DataFrame()
    day, hour = _when(table, date_format)
    satellite, instrument, confidence = map(words, ("satellite", "instrument", "confidence"))
    shifted = confidence.str.contains(r"viirs|modis|\d[nu]?rt") | instrument.isin(CONFIDENCES)
    columns.refuse(confidence, shifted, "a confidence. Was a file with other columns joined on?")
    by_instrument = {name: _satellite(name) for name in instrument.unique()}  # "Suomi NPP VIIRS"
    by_instrument = {k: v if v in SATELLITES.values() else "" for k, v in by_instrument.items()}
    satellite = satellite.map({name: _satellite(name) for name in satellite.unique()})
    if any(by_instrument.values()):
        satellite = satellite.where(satellite != "", instrument.map(by_instrument))
        instrument = instrument.mask(instrument.map(by_instrument) != "", "viirs")
    viirs = _is_viirs(instrument, satellite, words("scan").str.removesuffix("km"))
    impossible = (day < FIRST_VIIRS_DAY) | (
        (day > now() + pd.Timedelta(days=366)) & (not allow_future)
    )
    dates = table.get("acq_epoch", table.get("acq_date", table.get("acq_time")))
    columns.refuse(dates, viirs & impossible, "a day on which VIIRS has flown")
    return pd.DataFrame(
        {
            "lon": columns.numbers(table["longitude"], -180, 180),
            "lat": columns.numbers(table["latitude"], -90, 90),
            "day": day,
            "hour": hour,
            "frp": _power(table["frp"]) if "frp" in table else np.nan,
            "satellite": satellite,
            "viirs": viirs,
            "low_confidence": confidence.isin(LOW) | _has_low_code(confidence.where(viirs, "")),
            "type": columns.numbers_or_nan(words("type")),
        }
    )


def _when(table: pd.DataFrame, date_format: str | None) -> tuple[pd.Series, pd.Series]:
    """The UTC day and hour, from a column for each or from one for both."""
    names = ["acq_epoch"] if "acq_epoch" in table else ["acq_date", "acq_time"]
    given = [table[name] for name in names if name in table]
    if not given:
        raise InputError("the column acq_date is missing, and no other gives the date.")
    if len(given) == 2 and not given[1][:1].str.contains(HOLDS_A_DATE).any():
        return columns.dates(given[0], date_format), columns.hours(given[1])
    times = columns.times(given[-1], date_format)
    if (times == (days := times.dt.normalize())).all():
        raise InputError(f"the column acq_time is missing, and {given[-1].name} has only dates.")
    return days, (times - days) / HOUR


def _is_viirs(instrument: pd.Series, satellite: pd.Series, scan: pd.Series) -> pd.Series:
    """By the instrument; or else by the satellite; or else by the pixel's size, if that is known.

    Column names do not tell the sensor: VIIRS files may carry MODIS's.
    """
    unnamed = satellite == ""
    size = columns.numbers_or_nan(scan.where(unnamed & (instrument == ""), ""))
    fits = satellite.isin(SATELLITES.values()) | (unnamed & ~(size > WIDEST_SCAN) & (size != 0))
    return instrument.str.contains("viirs") | ((instrument == "") & fits)


def _has_low_code(confidence: pd.Series) -> pd.Series:
    """In codes or in percent. A negative number is a mark that there is none."""
    number = columns.numbers_or_nan(confidence)
    is_known = confidence.isin([*LOW, *NOT_LOW]) | (number <= 100)
    columns.refuse(confidence, ~is_known, "low, nominal or high, or a code or percentage for those")
    used = set(number[number >= 0].unique())
    for codes in CODES:
        if used <= set(codes):
            return number == codes[0]
    if max(used) < 10:
        raise InputError(
            f"its confidence has the values {', '.join(f'{n:g}' for n in sorted(used))}, and it "
            "is not known which is low. Write them as l, n and h, or remove the column."
        )
    return number.between(0, LOW_PERCENT, "left")


def _power(column: pd.Series) -> pd.Series:
    """In MW. NOAA marks one that was not measured with -999."""
    given = column[column.str.contains(r"\d", na=False)].str.removesuffix("MW")
    comma = given[:100].str.contains(r",\d\d?$").any()
    power = columns.numbers(given, decimal_comma=comma).reindex(column.index)
    return power.where(power.between(0, FILL_MW, "left"))


def _satellite(name: str) -> str:
    word = re.sub(r"[\s_/-]|\.0$|viirs|[nu]rt$|_sp$", "", name)
    known = (ours for spelling, ours in SATELLITES.items() if re.fullmatch(spelling, word))
    return next(known, name.upper() if word else "")
