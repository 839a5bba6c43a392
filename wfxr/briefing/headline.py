"""The first sentences of a briefing. What is not known is never an all-clear."""

from __future__ import annotations

from typing import Any

import pandas as pd

from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.exposure import ASSESSED, LIKELY, REACHED
from wfxr.briefing.words import Units, clock, count, duration, listed, percent
from wfxr.fires.unknown import DataState

MUCH_UNSEEN = 0.25  # of the area
NAMED = 2  # towns, and as many assets, in a sentence on the worst fire
NAMED_TOWNS = 5  # that other fires have reached


def of_worst(fire: Any, card: dict[str, Any]) -> list[str]:
    """Which fire is the worst, what it is doing now, and what lies ahead of it."""
    which = "worst fire" if fire.going else "fire to watch"
    sentences = [f"The {which} is {fire.title}.", *card["doing"], card["ahead"][0]]
    if reached := [place for place in card["in_reach"] if place["reached"]]:
        names = [place["name"] for place in _first_of(reached)]
        sentences += [f"It has reached {listed(names, len(reached) + card['further_reached'])}."]
    if ahead := [place for place in card["in_reach"] if not place["reached"]]:
        names = [
            f"{place['name']} ({percent(place[PROBABILITIES[0]])} within 12 hours, "
            f"{percent(place['probability'])} within 72)"
            for place in _first_of(ahead)
        ]
        sentences += [f"In its reach: {listed(names, len(ahead) + card['further_ahead'])}."]
    return sentences


def _first_of(places: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first towns and the first assets, so that many of one kind do not hide the other."""
    kinds = ([place for place in places if place["kind"] == kind] for kind in ("town", "asset"))
    return [place for own in kinds for place in own[:NAMED]]


def of_unknown(fires: pd.DataFrame, data: DataState) -> list[str]:
    """What the data cannot say of the area, and of the fires that are not out."""
    unknown = (fires["going"] & (fires["state"] == "unknown")).sum()
    if not data.cover_the_area:
        return ["The data do not cover this area and time, so VIIRS says nothing of fire in it."]
    if data.are_old:
        age, were = duration(data.present - data.end), count(unknown, "fire was", "fires were")
        what = "What else" if (fires["state"] != "unknown").any() else "What"
        lost = [f"When last seen, {were} going."] if unknown else []
        return [f"{what} is burning now is not known: the data end {age} ago.", *lost]
    sentences = []
    if unknown:
        some = count(unknown, "fire", "fires")
        sentences += [f"The state of {some} is unknown, with no look for over 24 hours."]
    if data.unseen_share >= MUCH_UNSEEN:
        share = f"{data.unseen_share:.0%} of the area"
        sentences += [f"{share} has had no look for over 24 hours, so new fire there is not known."]
    return sentences


def of_fires(fires: pd.DataFrame, data: DataState, units: Units) -> list[str]:
    """The sentences on all the fires that are not out."""
    if data.are_old or not data.cover_the_area:
        seen = (fires["state"] != "unknown") & fires["last_detection"].notna()
        scanned = count(seen.sum(), "fire", "fires")
        return [f"Geostationary scans have lately seen {scanned}."] if seen.any() else []
    if fires.empty:
        all_clear = f"No fire is burning, as far as the satellites had seen by {clock(data.end)}."
        return [all_clear] if data.unseen_share < MUCH_UNSEEN else []
    added = fires["growth_km2"][fires["growth_is_current"]].sum()
    expected = fires["expected_24h_km2"].sum()
    growth = [f"In all, the last 24 hours were seen to add {units.both(added)}."] if added else []
    growth += [f"The next 24 hours are expected to add {units.both(expected)}."]
    return _counts(fires) + growth * (len(fires) > 1)  # one fire's figures stand on its card


def is_hot(fires: pd.DataFrame) -> pd.Series:
    """Whether geostationary scans see each burning, whatever VIIRS has made of it."""
    is_burning = (fires["state"] != "unknown") & (fires.get("last_hour_mw", 0) > 0)
    return is_burning | (fires["state"] == "unconfirmed")


def _counts(fires: pd.DataFrame) -> list[str]:
    is_active, going = fires["state"] == "active", fires[fires["going"]]
    number = (going["state"] != "unknown").sum()
    some = count(number, "fire is", "fires are")
    none_going = [] if is_hot(fires).any() else ["No fire is known to be going."]
    sentences = [f"{some} going."] if number else none_going
    is_unconfirmed = fires["state"] == "unconfirmed"
    is_cold = fires["expected_24h_km2"].isna() & ~is_unconfirmed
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
    reached = towns["name"][towns[PROBABILITIES[0]] == 1].tolist()
    return [f"Fire has reached {listed(reached[:NAMED_TOWNS], len(reached))}."] if reached else []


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
