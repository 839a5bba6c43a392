"""Figures and fires in the words of a briefing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wfxr.cube.clock import HOUR

POINTS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
ACRE_COUNTRIES = ("US", "PR", "GU", "VI")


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
        return f"{figure(km2 * self.per_km2)}\N{NO-BREAK SPACE}{self.area}"

    def both(self, km2: float) -> str:
        return f"{figure(km2)}\N{NO-BREAK SPACE}km² ({self.local(km2)})"

    def wind(self, speed: float) -> str:
        return f"{speed:.0f} m/s ({speed * self.per_metre_a_second:.0f} {self.speed})"


def figure(value: float) -> str:
    """To as many digits as 375 m pixels bear."""
    if value < 9.95:
        return f"{value:.1f}".removesuffix(".0")
    return f"{float(f'{value:.3g}'):,.0f}"


def percent(probability: float) -> str:
    if np.isnan(probability):
        return "not assessed"
    if probability == 1:
        return "reached"
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def compass(bearing: float) -> str:
    return POINTS[round(bearing / 45) % len(POINTS)]


def duration(span: pd.Timedelta) -> str:
    hours = span / HOUR
    if hours < 1:
        return "under an hour"
    count, unit = (round(hours), "hour") if hours < 72 else (round(hours / 24), "day")
    return f"{count:,} {unit}" + ("" if count == 1 else "s")


def whereabouts(fire: Any) -> str:
    if fire.town_km < 1:
        return f"at {fire.town}"
    return f"{fire.town_km:,.0f} km {compass(fire.bearing_from_town)} of {fire.town}"


def title(fire: Any) -> str:
    label = "unconfirmed" if fire.status == "unconfirmed" and not fire.name else fire.name
    return f"{label}, {whereabouts(fire)}" if label else whereabouts(fire)


def last_seen(fire: Any, issued: pd.Timestamp) -> str:
    times = pd.Series([fire.last_detection, getattr(fire, "last_geostationary", pd.NaT)]).dropna()
    return f"{duration(issued - times.max())} ago" if len(times) else "not detected"


def so_far(fire: Any, issued: pd.Timestamp, units: Units) -> str:
    if fire.status == "unconfirmed":
        age = duration(issued - fire.first_detection)
        return (
            f"Only a geostationary satellite has seen it, first {age} ago. Its size is not known."
        )
    size = f"It covers {units.both(fire.area_km2)}"
    if fire.first_detection > issued - 24 * HOUR and fire.growth_km2 == fire.area_km2:
        age = duration(issued - fire.first_detection)
        return f"{size}, and is new: it was first detected {age} before this briefing."
    if not fire.growth_km2:
        return f"{size}, and was not seen to grow in the last 24 hours."
    if np.isnan(fire.advance_km):
        return f"{size}, of which {figure(fire.growth_km2)} km² were added in the last 24 hours."
    way = "on several sides" if np.isnan(fire.heading) else f"to the {compass(fire.heading)}"
    return (
        f"{size}. In the last 24 hours it added {figure(fire.growth_km2)} km², {way}, and "
        f"advanced by up to {figure(fire.advance_km)} km."
    )


def burning_now(fire: Any) -> str:
    """By the geostationary scans, if the run had any."""
    if (power := getattr(fire, "last_hour_mw", None)) is None:
        return ""
    if np.isnan(power):
        return "No geostationary scan covered it in the last hour."
    if not power:
        return (
            "The last hour's geostationary scans saw no heat there; they miss weak or hidden fire."
        )
    return f"It is burning now, at about {figure(power)} MW over the last hour."


def ahead(fire: Any, units: Units) -> str:
    way = (
        ""
        if np.isnan(fire.expected_heading)
        else f", mostly to the {compass(fire.expected_heading)}"
    )
    edge = (
        " It nears the edge of the box, beyond which nothing is counted." if fire.near_edge else ""
    )
    return (
        f"Expect {units.both(fire.expected_24h_km2)} more within 24 hours{way}; four times in five "
        f"that would be {span(fire, 24)} km².{edge}"
    )


def span(fire: Any, hours: int) -> str:
    low, high = (getattr(fire, f"{end}_{hours}h_km2") for end in ("low", "high"))
    return f"{figure(low)} to {figure(high)}"


def in_reach(places: pd.DataFrame, most: int = 4) -> str:
    """Given the `name` and `probability_72h` of the towns and assets round a fire."""
    chance = places["probability_72h"]
    likely = places[chance.between(0.05, 1, "left")].nlargest(len(places), "probability_72h")
    named = [f"{row.name} ({percent(row.probability_72h)})" for row in likely.itertuples()]
    reached = f"Reached already: {_some(places['name'][chance == 1].tolist(), most)}. " * bool(
        (chance == 1).any()
    )
    if not named:
        return f"{reached}No {'other ' * bool(reached)}listed place has a chance of 5% or more within 72 hours."
    return f"{reached}In reach within 72 hours: {_some(named, most)}."


def _some(names: list[str], most: int) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
