"""Events: what a briefing says that the last one did not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from wfxr.briefing import words
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.exposure import IN_REACH, LIKELY
from wfxr.briefing.incidents import GOING_KM2, RUN_KM2
from wfxr.briefing.memory import Memory
from wfxr.cube.clock import hours_of, times_of
from wfxr.cube.schema import without_margin
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import outline
from wfxr.fires.power import runs_of
from wfxr.fires.unknown import MOSTLY

if TYPE_CHECKING:
    from wfxr.briefing.content import Briefing

SEVERITY = {"reached": 0, "run": 1, "new_fire": 1, "in_reach": 2, "blind": 3}  # the worst is 0
STANDS_HOURS = 20  # for which a fire or a threat must be gone: they ebb every night
MAPPING_HOURS = 16  # within which the next overpass has mapped a run, and its rows have arrived
LATE_HOURS = 3  # by which one satellite's rows may follow another's later ones
BLIND_HOURS = 1  # without a scan; and for which a source must be back before it is lost anew
MOST_NAMED, MOST_AHEAD = 10, 3  # places in an event of their own, and in a fire's
AREA = "area"  # the subject of what holds for the whole briefing


class Event(NamedTuple):
    kind: str
    fire: str | None  # its id
    text: str


@dataclass(frozen=True, eq=False)
class Comparison:
    """A briefing beside the memory of the last one, which `news` brings up to date."""

    briefing: Briefing
    memory: Memory
    is_first: bool
    feeds_are_lost: bool

    def news(self) -> tuple[list[Event], dict[str, Any] | None]:
        """The events, worst first; and the briefing's `changes`, which are drawn from them."""
        memory, fires = self.memory, self._fires
        memory.follow([region.fires for region in self.briefing.regions.values()])
        brief_burns = int((~fires["going"] & ~fires["id"].isin(list(memory.areas))).sum())
        data, known = self.briefing.data, memory.areas
        if data.cover_the_area:  # a fire shrinks when its mapped perimeter is no longer given
            memory.areas = {
                fire.id: min(known.get(fire.id, np.inf), fire.area_km2)
                for fire in self._by_id.values()
            }
        of_places, assets = self._of_places()
        events = [*of_places, *self._of_fires(known), *self._of_viirs(), *self._of_scans()]
        ranks = dict(zip(fires["id"], fires["rank"], strict=True))
        events.sort(key=lambda event: (SEVERITY[event.kind], ranks.get(event.fire, 0)))

        def listed(kind: str) -> list[dict[str, Any]]:
            chosen = fires["id"].isin([event.fire for event in events if event.kind == kind])
            return fires[chosen][["id", "rank", "title", "grown_km2"]].to_dict("records")

        changes = {
            "since": words.clock(pd.Timestamp(times_of(memory.issued))),
            "new_fires": listed("new_fire"),
            "new_brief_burns": brief_burns,
            "runs": listed("run"),
            "assets_newly_in_reach": assets,
        }
        memory.advance(self._now, hours_of(data.end) if data.cover_the_area else memory.data_end)
        return ([], None) if self.is_first else (events, changes)

    @cached_property
    def _now(self) -> float:
        return next(iter(self.briefing.regions.values())).fires.now

    @property
    def _lately(self) -> float:
        """The earliest time at which something can have begun that the last briefing lacked."""
        return self.memory.issued + 1e-3

    @cached_property
    def _fires(self) -> pd.DataFrame:
        """The wildfires that are not out, with their runs and what they have `grown_km2` lately."""
        fires, parts = self.briefing._fires.query("status != 'out'").drop_duplicates("id"), []
        for region in self.briefing.regions.values():
            own, ids = region.fires, region.fires.table["id"]
            grown = own.total(own.grown_since(self.memory.data_end - LATE_HOURS).fire)
            runs = runs_of(
                own, fires.set_index("id")["growth_km2"].reindex(ids).set_axis(ids.index)
            )
            parts.append(runs.assign(id=ids, grown_km2=grown * own.pixel_km2))
        fires = fires.merge(pd.concat(parts).drop_duplicates("id"), on="id")
        unsaid = fires["area_km2"] - [self.memory.areas.get(fire, 0) for fire in fires["id"]]
        return fires.assign(grown_km2=np.fmin(fires["grown_km2"], unsaid.clip(0)).round(2))

    @cached_property
    def _by_id(self) -> dict[str, Any]:
        return {fire.id: fire for fire in self._fires.itertuples()}

    @cached_property
    def _places(self) -> pd.DataFrame:
        """The towns and assets that are in reach, the likeliest first."""
        towns, assets = self.briefing._towns, self.briefing._assets
        return places_in_reach(towns, assets).sort_values(PROBABILITIES, ascending=False)

    @cached_property
    def _ahead(self) -> dict[str, pd.Series]:
        """By a fire's id, the names of the places that it is likely to reach."""
        places = self._places.query("is_likely and not is_reached")
        return dict(iter(places.groupby("fire")["name"]))

    def _of_fires(self, known_km2: dict[str, float]) -> Iterator[Event]:
        """A new fire's first run is part of that news, and so is the mapping of a run."""
        memory, now = self.memory, self._now
        for fire in self._by_id.values():
            is_new = is_rising = is_mapped = False
            # An old fire that was already large is not new when it wakes.
            is_old = hours_of(fire.first_detection.to_datetime64()) < memory.issued - 24
            is_old &= fire.area_km2 - fire.grown_km2 >= GOING_KM2[1]
            is_old |= pd.isna(fire.first_detection) and known_km2.get(fire.id, 0) >= GOING_KM2[1]
            if fire.going and not is_old:
                since = np.fmin(self._lately, fire.strong_from)
                is_new = memory.begins(fire.id, "new_fire", since, now + STANDS_HOURS)
            memory.goes_on(fire.id, "new_fire", now + STANDS_HOURS)
            if fire.going and fire.run_until > now:
                is_rising = memory.begins(fire.id, "power", fire.run_from, fire.run_until)
                memory.begins(fire.id, "growth", now, now + MAPPING_HOURS)
            if fire.grown_km2 >= RUN_KM2:
                is_mapped = memory.begins(fire.id, "growth", now, now + MAPPING_HOURS)
                memory.areas[fire.id] = fire.area_km2
            if is_new or is_rising or is_mapped:
                yield Event("new_fire" if is_new else "run", fire.id, self._told(fire, is_new))

    def _told(self, fire: Any, is_new: bool) -> str:
        """What a fire is doing, where it is heading, and what lies ahead of it."""
        area, expected = self.briefing._units.both, fire.expected_24h_km2
        ahead = self._ahead.get(fire.id, [])
        sentences = [f"{'New fire' if is_new else 'Fire running'}, {fire.title}."]
        if is_new and fire.area_km2:
            sentences += [f"It covers {area(fire.area_km2)}."]
        elif fire.grown_km2 >= RUN_KM2:
            sentences += [f"VIIRS has mapped {area(fire.grown_km2)} more{_way(fire.heading)}."]
        if fire.peak_mw >= 1:
            sentences += [f"Scans show up to {words.figure(fire.peak_mw)} MW."]
        if pd.notna(expected):
            sentences += [f"Expect {area(expected)} more in 24 hours{_way(fire.expected_heading)}."]
        if len(ahead):
            sentences += [f"Ahead: {_named(ahead, MOST_AHEAD)}."]
        return " ".join(sentences)

    def _of_places(self) -> tuple[list[Event], list[str]]:
        """An event for each fire and kind, and the names of the assets in them. Only a going fire
        is said to threaten a town.
        """
        memory, until, kinds = self.memory, self._now + STANDS_HOURS, []
        going = set(self._fires["id"][self._fires["going"]])
        for place in self._places.itertuples():
            counts, kind = place.is_asset or place.fire in going, None
            for what, holds in (("in_reach", place.is_likely), ("reached", place.is_reached)):
                if counts and holds and memory.begins(place.key, what, self._lately, until):
                    kind = what
                memory.goes_on(place.key, what, until)
            kinds.append(kind)
        told, events = self._places.assign(kind=kinds).dropna(subset="kind"), []
        for (kind, fire), own in told.groupby(["kind", "fire"]):
            by = f" From the fire {self._by_id[fire].title}." if fire in self._by_id else ""
            opening, names = "Fire has reached", own["name"]
            if kind == "in_reach":
                opening = "In reach within 72 hours:"
                names = names + " (" + own[PROBABILITIES[-1]].map(words.percent) + ")"
            events.append(Event(kind, fire or None, f"{opening} {_named(names, MOST_NAMED)}.{by}"))
        return events, list(told["name"][told["is_asset"]])

    def _of_viirs(self) -> Iterator[Event]:
        data, span = self.briefing.data, (self._lately, self._now + BLIND_HOURS)
        is_lost = self.feeds_are_lost or data.are_old or data.unseen_share >= MOSTLY
        if is_lost and self.memory.begins(AREA, "unseen", *span):
            yield Event("blind", None, "VIIRS's data have stopped. Fires may grow unmapped.")
        unseen = self._fires.query("going and not growth_is_current and status != 'unconfirmed'")
        for fire in unseen.itertuples():
            if self.memory.begins(fire.id, "unseen", *span) and not is_lost:
                yield Event(
                    "blind", fire.id, f"For a day VIIRS has not seen the fire {fire.title}."
                )

    def _of_scans(self) -> Iterator[Event]:
        cubes = (without_margin(region.cube) for region in self.briefing.regions.values())
        area = shapely.union_all([outline(Grid.of(cube).lonlat_bounds) for cube in cubes])
        is_lost, is_news = self._scans_over(AREA, area)
        if is_news:
            yield Event("blind", None, "No scans for an hour or more. Fires may run unseen.")
        for fire in self._fires.query("going").itertuples():
            _, is_news = self._scans_over(fire.id, shapely.Point(fire.longitude, fire.latitude))
            if is_news and not is_lost:
                yield Event(
                    "blind", fire.id, f"For an hour no scan has covered the fire {fire.title}."
                )

    def _scans_over(self, subject: str, shape: shapely.Geometry) -> tuple[bool, bool]:
        """Whether a place has lost the scans that it had, and whether that is news. The last scan
        is remembered, since a source that is down may give none at all.
        """
        coverages = (region.fires.coverage.scans for region in self.briefing.regions.values())
        scans = [own.last_scan(shape, self._now) for own in coverages if own]
        if (last := max([self.memory.end_of(subject, "scanned"), *scans])) == -np.inf:
            return False, False
        self.memory.begins(subject, "scanned", last, last)
        is_lost = last + BLIND_HOURS <= self._now
        span = last + BLIND_HOURS, self._now + BLIND_HOURS
        return is_lost, is_lost and self.memory.begins(subject, "unscanned", *span)


def places_in_reach(towns: pd.DataFrame, assets: pd.DataFrame | None) -> pd.DataFrame:
    """Towns and assets, each with the `key` that it is remembered by. An asset's goes by its shape
    too, since names repeat.
    """
    parts = [towns.assign(key=towns["name"], is_asset=False)]
    if assets is not None:
        assets = assets[assets[PROBABILITIES[-1]] >= IN_REACH]
        both = assets["name"] + assets.geometry.to_wkb(hex=True).astype("string")
        keys = pd.util.hash_array(both.to_numpy(object)).astype(str)
        parts.append(assets.assign(key=keys, is_asset=True))
    places = pd.concat(part[["key", "name", "fire", "is_asset", *PROBABILITIES]] for part in parts)
    is_reached, is_likely = places[PROBABILITIES[0]] == 1, places[PROBABILITIES[-1]] >= LIKELY
    return places.assign(is_reached=is_reached, is_likely=is_likely)


def _named(names: pd.Series, most: int) -> str:
    return "; ".join(names.head(most)) + f"; and {len(names) - most:,} more" * (len(names) > most)


def _way(bearing: float) -> str:
    return "" if pd.isna(bearing) else f", to the {words.compass(bearing)}"
