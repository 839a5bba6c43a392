"""A file of detections, from FIRMS or elsewhere, as one table of typed columns."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from wfxr.cube.clock import HOUR, hours_of, is_known, now
from wfxr.cube.space.projection import Bounds, box_around, outline
from wfxr.errors import InputError
from wfxr.io import columns, dates
from wfxr.io.paths import Source, public_name, reading
from wfxr.sources.detections.formats import LSA_SAF, read_rows

VIIRS_SATELLITES = {  # as FIRMS's products, NOAA and others spell them
    r"n|(s|suomi)?npp(375d?)?|sv|suomi": "N",
    r"1|j0?1|vj1|jpss1|n(oaa)?20": "N20",
    r"2|j0?2|vj2|jpss2|n(oaa)?21": "N21",
    r"j0?4|jpss4|n(oaa)?22": "N22",
}
WIDEST_SCAN_KM = 0.9  # VIIRS's pixels are at most 0.8, and MODIS's at least 1
LABELS = ["satellite", "instrument", "confidence", "scan", "type"]
CONFIDENCES = ("l", "n", "h", "low", "nominal", "high")
HOLDS_A_DATE = r"\d{4}[-/.]\w+[-/.]|[-/.]\w+[-/.]\d{4}|\d{9}"
LOW = ("l", "low", "baja", "baixa", "faible", "niedrig")
NOT_LOW = (
    *("n", "nominal", "normal", "m", "medium", "media", "moderate", "h", "high", "alta"),
    *("", "na", "n/a", "nan", "none", "null", "unknown", "-"),
)
# For low, nominal and high: Earth Engine's, and those of NASA's fire mask.
CONFIDENCE_CODES = ((0, 1, 2), (7, 8, 9))
LOW_PERCENT = 30
# A mark that no power was measured. No pixel of VIIRS's has more, but a geostationary row may stand
# for a whole fire: some have 40,000 MW.
FILL_MW, MOST_MW = 9999, 99_999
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
    pa.default_memory_pool().release_unused()  # Arrow would keep the room that the text took
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True)


def typed_rows(
    table: pd.DataFrame, date_format: str | None, allow_future: bool = False
) -> pd.DataFrame:
    """The rows of one part of a file, under the names that `read_detections` gives."""
    if table.empty:
        return pd.DataFrame()
    when = _when(table, date_format)
    satellite = table.get("satellite", "Meteosat" if set(table) >= LSA_SAF else np.nan)
    labels = _labels(table.reindex(columns=LABELS).assign(satellite=satellite))
    is_future = when["day"] > now() + pd.Timedelta(days=366)
    impossible = (when["day"] < FIRST_VIIRS_DAY) | (is_future & (not allow_future))
    written = table.get("acq_epoch", table.get("acq_date", table.get("acq_time")))
    columns.refuse(written, labels["viirs"] & impossible, "a day on which VIIRS has flown")
    place = {
        "lon": columns.numbers(table["longitude"], -180, 180),
        "lat": columns.numbers(table["latitude"], -90, 90),
    }
    power = _power(table["frp"]) if "frp" in table else np.nan
    power = np.where(labels["viirs"] & (power >= FILL_MW), np.nan, power)
    return pd.DataFrame({**place, **when, "frp": power, **labels}, copy=False)


@columns.once_for_each_value
def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """Each row's `satellite`, `viirs`, `low_confidence` and `type`, from its `LABELS`."""
    words = table.astype("string").fillna("").astype(str)
    words = words.apply(lambda cells: cells.str.normalize("NFKC").str.strip().str.lower())
    instrument, confidence = words["instrument"], words["confidence"]
    shifted = confidence.str.contains(r"viirs|modis|\d[nu]?rt") | instrument.isin(CONFIDENCES)
    columns.refuse(confidence, shifted, "a confidence. Was a file with other columns joined on?")
    satellite, carrier = words["satellite"].map(_satellite), instrument.map(_satellite)
    names_carrier = carrier.isin(VIIRS_SATELLITES.values())  # as in "Suomi NPP VIIRS"
    satellite = satellite.mask(names_carrier & (satellite == ""), carrier)
    viirs = names_carrier | _is_viirs(instrument, satellite, words["scan"].str.removesuffix("km"))
    return pd.DataFrame(
        {
            "satellite": satellite,
            "viirs": viirs,
            "low_confidence": confidence.isin(LOW) | _has_low_code(confidence.where(viirs, "")),
            "type": columns.numbers_or_nan(words["type"]),
        }
    )


def _when(table: pd.DataFrame, date_format: str | None) -> dict[str, pd.Series]:
    """The UTC `day` and `hour`, from a column for each or from one for both."""
    names = ["acq_epoch"] if "acq_epoch" in table else ["acq_date", "acq_time"]
    given = [table[name] for name in names if name in table]
    if not given:
        raise InputError("the column acq_date is missing, and no other gives the date.")
    if len(given) == 2 and not given[1][:1].str.contains(HOLDS_A_DATE).any():
        return {"day": dates.days(given[0], date_format), "hour": dates.hours(given[1])}
    times = dates.times(given[-1], date_format)
    if (times == (days := times.dt.normalize())).all():
        raise InputError(f"the column acq_time is missing, and {given[-1].name} has only dates.")
    return {"day": days, "hour": (times - days) / HOUR}


def _is_viirs(instrument: pd.Series, satellite: pd.Series, scan: pd.Series) -> pd.Series:
    """Whether a row is VIIRS's: by its instrument; or else by its satellite; or else by the
    pixel's size, if that is known.

    Column names do not tell the sensor: VIIRS files may carry MODIS's.
    """
    unnamed = satellite == ""
    size = columns.numbers_or_nan(scan.where(unnamed & (instrument == ""), ""))
    fits = satellite.isin(VIIRS_SATELLITES.values()) | (
        unnamed & ~(size > WIDEST_SCAN_KM) & (size != 0)
    )
    return instrument.str.contains("viirs") | ((instrument == "") & fits)


def _has_low_code(confidence: pd.Series) -> pd.Series:
    """Whether a confidence in codes or percent is low. A negative one marks that there is none."""
    number = columns.numbers_or_nan(confidence)
    is_known = confidence.isin([*LOW, *NOT_LOW]) | (number <= 100)
    columns.refuse(confidence, ~is_known, "low, nominal or high, or a code or percentage for those")
    used = set(number[number >= 0].unique())
    for codes in CONFIDENCE_CODES:
        if used <= set(codes):
            return number == codes[0]
    if max(used) < 10:
        raise InputError(
            f"its confidence has the values {', '.join(f'{n:g}' for n in sorted(used))}, and it "
            "is not known which is low. Write them as l, n and h, or remove the column."
        )
    return number.between(0, LOW_PERCENT, "left")


@columns.once_for_each_value
def _power(column: pd.Series) -> pd.Series:
    """The power in MW. NOAA marks one that was not measured with -999."""
    given = column[column.str.contains(r"\d", na=False)].str.removesuffix("MW")
    comma = given[:100].str.contains(r",\d\d?$").any()
    power = columns.numbers(given, decimal_comma=comma).reindex(column.index)
    return power.where(power.between(0, MOST_MW, "left") & (np.floor(power) != FILL_MW))


def _satellite(name: str) -> str:
    word = re.sub(r"[\s_/-]|\.0$|viirs|[nu]rt$|_sp$", "", name)
    known = (ours for spelling, ours in VIIRS_SATELLITES.items() if re.fullmatch(spelling, word))
    return next(known, name.upper() if word else "")
