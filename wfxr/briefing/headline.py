"""The first sentences of a briefing. What is not known comes first, and is never an all-clear."""

from __future__ import annotations

import pandas as pd

from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.exposure import ASSESSED, LIKELY, REACHED
from wfxr.briefing.words import Units, clock, count, duration
from wfxr.fires.unknown import DataState

MUCH_UNSEEN = 0.25  # of the area


def of_fires(fires: pd.DataFrame, data: DataState, units: Units) -> list[str]:
    """The sentences on the fires that are not out."""
    going, unseen = fires[fires["going"]], data.unseen_share
    if data.are_old or not data.cover_the_area:
        known = fires[fires["state"] != "unknown"]
        scanned = count(known["last_detection"].notna().sum(), "fire", "fires")
        lately = f"Geostationary scans have lately seen {scanned}."
        return _without_data(len(going), data) + [lately] * (len(known) > 0)
    sentences = []
    if unknown := (going["state"] == "unknown").sum():
        some = count(unknown, "fire", "fires")
        sentences += [f"The state of {some} is unknown, with no look for over 24 hours."]
    if unseen >= MUCH_UNSEEN:
        share = f"{unseen:.0%} of the area"
        sentences += [f"{share} has had no look for over 24 hours, so new fire there is not known."]
    if fires.empty:
        all_clear = f"No fire is burning, as far as the satellites had seen by {clock(data.end)}."
        return sentences or [all_clear]
    added = units.both(fires["growth_km2"][fires["growth_is_current"]].sum())
    expected = units.both(fires["expected_24h_km2"].sum())
    growth = f"The last 24 hours were seen to add {added}, and about {expected} more are expected"
    return [*sentences, *_counts(fires), f"{growth} in the next 24."]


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
    number = (going["state"] != "unknown").sum()
    some = count(number, "fire is", "fires are")
    sentences = [f"{some} going." if number else "No fire is known to be going."]
    is_unconfirmed = fires["state"] == "unconfirmed"
    is_cold = fires["expected_24h_km2"].isna()
    others = {
        ("unconfirmed fire", "unconfirmed fires"): is_unconfirmed & ~fires["going"],
        ("small or brief burn", "small or brief burns"): is_active & ~fires["going"],
        ("mapped fire with no heat detected", "mapped fires with no heat detected"): is_cold,
    }
    if named := [count(own.sum(), *nouns) for nouns, own in others.items() if own.any()]:
        sentences += [f"Also seen: {'; '.join(named)}."]
    if unconfirmed := (is_unconfirmed & fires["going"]).sum():
        some = count(unconfirmed, "going fire is", "going fires are")
        sentences.insert(1, f"{some} unconfirmed: only geostationary scans have seen such heat.")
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
        "{has} been reached by fire": reached,
        "{has} a probability of 10% or more within 72 hours": likely & ~reached,
        "{be} under 10%": low,
        "{be} not assessed, which does not mean safe": ~likely & ~low,
    }
    parts = [
        count(chosen.sum(), text.format(has="has", be="is"), text.format(has="have", be="are"))
        for text, chosen in groups.items()
        if chosen.any()
    ]
    total = count(len(assets), "asset", "assets")
    return [f"Of your {total}, {'; '.join(parts)}."] if parts else []
