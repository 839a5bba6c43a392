"""The first sentences of a briefing. What is not known comes first, and is never an all-clear."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.exposure import ASSESSED, REACHED
from wfxr.briefing.region import LIKELY
from wfxr.briefing.words import Units, clock, count, duration

MUCH_UNSEEN = 0.25  # of the area


@dataclass(frozen=True)
class DataState:
    """How far the data can be relied on."""

    present: pd.Timestamp  # to which ages count
    end: pd.Timestamp  # their last row anywhere
    are_old: bool
    cover_the_area: bool


def of_fires(fires: pd.DataFrame, data: DataState, unseen: float, units: Units) -> list[str]:
    """Given those that are not out, and the share of the area with no look in the last day."""
    going = fires[fires["going"]]
    if data.are_old or not data.cover_the_area:
        known = fires[fires["state"] != "unknown"]
        scanned = count(known["last_detection"].notna().sum(), "fire", "fires")
        return _without_data(len(going), data) + [
            f"Geostationary scans have lately seen {scanned}."
        ] * (len(known) > 0)
    sentences = []
    if unknown := (going["state"] == "unknown").sum():
        sentences += [
            f"The state of {count(unknown, 'fire', 'fires')} is unknown, "
            "with no look for over 24 hours."
        ]
    if unseen >= MUCH_UNSEEN:
        sentences += [
            f"{unseen:.0%} of the area has had no look for over 24 hours, "
            "so new fire there is not known."
        ]
    if fires.empty:
        return sentences or [
            f"No fire is burning, as far as the satellites had seen by {clock(data.end)}."
        ]
    added_km2 = fires["growth_km2"][fires["growth_is_current"]].sum()
    return (
        sentences
        + _counts(fires)
        + [
            f"The last 24 hours were seen to add {units.both(added_km2)}, "
            f"and about {units.both(fires['expected_24h_km2'].sum())} "
            "more are expected in the next 24."
        ]
    )


def _without_data(going: int, data: DataState) -> list[str]:
    if not data.cover_the_area:
        return ["The data do not cover this area and time, so VIIRS says nothing of fire in it."]
    were = f"When last seen, {count(going, 'fire was', 'fires were')} going."
    return [
        f"What is burning now is not known: the data end {duration(data.present - data.end)} ago.",
        were if going else "No going fire had been seen by then.",
    ]


def _counts(fires: pd.DataFrame) -> list[str]:
    is_active, going = fires["state"] == "active", fires[fires["going"]]
    number = (is_active & fires["going"]).sum()
    sentences = [
        f"{count(number, 'fire is', 'fires are')} going."
        if number
        else "No fire is known to be going."
    ]
    others = {
        ("unconfirmed fire", "unconfirmed fires"): fires["state"] == "unconfirmed",
        ("small or brief burn", "small or brief burns"): is_active & ~fires["going"],
        ("mapped fire with no heat detected", "mapped fires with no heat detected"): fires[
            "expected_24h_km2"
        ].isna(),
    }
    if named := [count(own.sum(), *nouns) for nouns, own in others.items() if own.any()]:
        sentences += [f"Also seen: {'; '.join(named)}."]
    if critical := (going.get("critical_weather", pd.Series()) == 1).sum():
        faces = count(critical, "fire faces", "fires face")
        sentences += [f"{faces} critical fire weather within 24 hours."]
    return sentences


def of_towns(towns: pd.DataFrame) -> list[str]:
    reached = towns["name"][towns[PROBABILITIES[0]] == 1].unique()
    return [f"Fire has reached {'; '.join(reached)}."] if len(reached) else []


def of_assets(assets: pd.DataFrame) -> list[str]:
    """Only an asset that was wholly assessed is said to be under 10%."""
    reached, likely = assets["status"] == REACHED, assets[PROBABILITIES[-1]] >= LIKELY
    low = ~likely & (assets["status"] == ASSESSED)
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
