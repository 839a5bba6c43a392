"""Figures, times and places in the words of a briefing."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wfxr.cube.clock import HOUR
from wfxr.cube.results import column_of

POINTS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
SPACE = "\N{NO-BREAK SPACE}"
ACRE_COUNTRIES = ("US", "PR", "GU", "VI")
CLOCK = "%H:%M on %d %b %Y UTC"
CLOCK_PATTERN = r"\b\d\d:\d\d on \d\d [A-Z][a-z]{2} 20\d\d UTC"  # what `CLOCK` writes


@dataclass(frozen=True)
class Units:
    """What areas are given in beside km², and speeds beside m/s."""

    area: str
    per_km2: float
    speed: str
    per_metre_a_second: float

    @classmethod
    def of(cls, country: str | None) -> "Units":
        if country in ACRE_COUNTRIES:
            return cls("acres", 247.105, "mph", 2.237)
        return cls("ha", 100, "km/h", 3.6)

    def local(self, km2: float) -> str:
        return f"{figure(km2 * self.per_km2)}{SPACE}{self.area}"

    def both(self, km2: float) -> str:
        return f"{figure(km2)}{SPACE}km² ({self.local(km2)})"


def figure(value: float) -> str:
    """To as many digits as 375 m pixels bear."""
    if value < 9.95:
        return f"{value:.1f}".removesuffix(".0")
    return f"{float(f'{value:.3g}'):,.0f}"


def percent(probability: float | None) -> str:
    if probability is None:
        return "not assessed"
    if probability == 1:
        return "100%"
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def compass(bearing: float) -> str:
    return POINTS[round(bearing / 45) % len(POINTS)]


def duration(span: pd.Timedelta) -> str:
    hours = round(span / HOUR, 1)  # as `hours_since_seen` is, so that the two agree
    if hours < 1:
        return "under an hour"
    return count(round(hours), "hour", "hours") if hours < 72 else f"{int(hours // 24):,} days"


def clock(time: pd.Timestamp) -> str:
    return time.strftime(CLOCK)


def local_clock(time: pd.Timestamp, zone: str) -> str:
    return f"{time.tz_localize('UTC').tz_convert(zone):%a %d %b %Y, %H:%M %Z} ({zone})"


def in_zone(text: str, zone: str) -> str:
    """A text in which each time that `clock` wrote is given in a time zone."""

    def local(found: re.Match[str]) -> str:
        time = pd.to_datetime(found[0], format=CLOCK, utc=True, errors="coerce")
        return found[0] if pd.isna(time) else f"{time.tz_convert(zone):%H:%M %Z on %a %d %b %Y}"

    return re.sub(CLOCK_PATTERN, local, text)


def listed(names: list[str], total: int) -> str:
    """Some names, and how many more there are. A name may hold a comma."""
    return "; ".join(names + [f"and {total - len(names):,} more"] * (total > len(names)))


def whereabouts(fire: Any) -> str:
    if fire.town_km < 1:
        return f"at {fire.town}"
    return f"{fire.town_km:,.0f} km {compass(fire.bearing_from_town)} of {fire.town}"


def title(fire: Any) -> str:
    return f"{fire.name}, {whereabouts(fire)}" if fire.name else whereabouts(fire)


def span(fire: Any, hours: int) -> str:
    low, high = (getattr(fire, column_of(end, hours, "km2")) for end in ("low", "high"))
    return f"{figure(low)} to {figure(high)}"
