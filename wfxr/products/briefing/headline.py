"""The first sentences of a briefing. What is not known comes first, and is never an all-clear."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from wfxr.incidents.exposure import ASSESSED, REACHED
from wfxr.products.briefing.cards import PROBABILITIES
from wfxr.products.briefing.region import LIKELY
from wfxr.products.briefing.words import Units, clock, count, duration


@dataclass(frozen=True)
class DataState:
    """How far the data can be relied on."""

    present: pd.Timestamp  # to which ages count
    end: pd.Timestamp  # their last row anywhere
    are_old: bool
    cover_the_area: bool


def of_fires(fires: pd.DataFrame, data: DataState, units: Units) -> list[str]:
    """Given those that are not out."""
    going, age = fires[fires["going"]], duration(data.present - data.end)
    if not data.cover_the_area:
        return ["The data do not cover this area, so nothing is known of fire in it."]
    if data.are_old:
        return [
            f"What is burning now is not known: the data end {age} ago.",
            f"When last seen, {count(len(going), 'fire was', 'fires were')} going."
            if len(going)
            else "No going fire had been seen by then.",
        ]
    sentences, seen = [], going[going["state"] != "unknown"]
    if unknown := len(going) - len(seen):
        sentences += [
            f"The state of {count(unknown, 'fire', 'fires')} is unknown, "
            "with no look for over 24 hours."
        ]
    if fires.empty:
        return [f"No fire is burning, as far as the satellites had seen by {clock(data.end)}."]
    confirmed = seen[seen["state"] != "unconfirmed"]
    if len(confirmed) or not unknown:
        sentences += [
            f"{count(len(confirmed), 'fire is', 'fires are')} going."
            if len(confirmed)
            else "No fire is known to be going."
        ]
    others = {
        ("unconfirmed fire", "unconfirmed fires"): (fires["state"] == "unconfirmed").sum(),
        ("small or brief burn", "small or brief burns"): (
            ~fires["going"] & (fires["state"] == "active")
        ).sum(),
    }
    if named := [count(number, *nouns) for nouns, number in others.items() if number]:
        sentences += [f"Also seen: {' and '.join(named)}."]
    if critical := (going.get("critical_weather", pd.Series()) == 1).sum():
        sentences += [
            f"{count(critical, 'fire faces', 'fires face')} critical fire weather within 24 hours."
        ]
    grown, expected = (
        fires["growth_km2"][fires["state"] != "unknown"].sum(),
        fires["expected_24h_km2"].sum(),
    )
    return [
        *sentences,
        f"The last 24 hours were seen to add {units.both(grown)}, "
        f"and about {units.both(expected)} more are expected in the next 24.",
    ]


def of_towns(towns: pd.DataFrame) -> list[str]:
    reached = towns["name"][towns[PROBABILITIES[0]] == 1].unique()
    return [f"Fire has reached {'; '.join(reached)}."] if len(reached) else []


def of_assets(assets: pd.DataFrame, data: DataState) -> list[str]:
    """Only an asset that was assessed, on data that are fresh, is said to be under 10%."""
    reached, likely = assets["status"] == REACHED, assets[PROBABILITIES[-1]] >= LIKELY
    low = ~likely & (assets["status"] == ASSESSED) & (data.cover_the_area and not data.are_old)
    groups = {
        ("has been reached by fire", "have been reached by fire"): reached,
        (
            "has a probability of 10% or more within 72 hours",
            "have a probability of 10% or more within 72 hours",
        ): likely & ~reached,
        ("is under 10%", "are under 10%"): low,
        (
            "is not assessed, which does not mean safe",
            "are not assessed, which does not mean safe",
        ): ~likely & ~low,
    }
    parts = [count(chosen.sum(), *verbs) for verbs, chosen in groups.items() if chosen.any()]
    return (
        [f"Of your {count(len(assets), 'asset', 'assets')}, {'; '.join(parts)}."] if parts else []
    )
