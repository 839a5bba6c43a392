"""A fire's card: what it is doing now, what it may do, its weather, and what lies in reach."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from wfxr.briefing import words
from wfxr.briefing.exposure import IN_REACH, LIKELY
from wfxr.briefing.fire_map import FireMap
from wfxr.briefing.incidents import winds
from wfxr.briefing.region import Region
from wfxr.briefing.words import figure
from wfxr.cube.clock import HOUR
from wfxr.cube.environment.forcing import HORIZONS, has_wind
from wfxr.cube.results import column_of
from wfxr.sources.weather.fire_weather import SPANS, fire_weather, has_fire_weather

NEW_AND_LARGE_KM2 = 4  # within a day of its first detection: about 1,000 acres
MOST_MAPPED = 2  # perimeters that a card names
PROBABILITIES = [column_of("probability", hours) for hours in HORIZONS]


@dataclass(frozen=True, eq=False)
class Cards:
    """Of some of one region's fires."""

    fires: pd.DataFrame  # their rows of the briefing's incidents
    region: Region
    assets: gpd.GeoDataFrame | None  # with `name`, by their numbers, and those most at risk first
    present: pd.Timestamp
    units: words.Units
    most_assets: int  # that one card lists, of those reached and of those ahead

    def of(self, fire: Any) -> dict[str, Any]:
        own, places = self._in_crs[fire.id], self._places[self._places["fire"] == fire.id]
        further = places[PROBABILITIES[0]][~places["is_listed"]]
        doing = list(filter(None, [self._burning_now(fire), self._so_far(fire)]))
        now = [*doing, *self._dated(own), *self._as_mapped(own)]
        if own.assumed and pd.isna(fire.last_detection):
            doing = now = ["It is assumed to start now, and not to be caught."]
        return {
            "doing": doing,
            "now": now,
            "ahead": self._ahead(fire),
            "weather": self._weather[fire.id],
            "in_reach": places_of(places[places["is_listed"]]) if len(places) else [],
            "further_reached": int((further == 1).sum()),
            "further_ahead": int((further < 1).sum()),
            "map": FireMap(own, self.region, self.assets).parts(),
        }

    @cached_property
    def _in_crs(self) -> dict[str, Any]:
        """Each fire's row of the region's incidents."""
        ids = self.region.fires.table.reset_index(names="number").drop_duplicates("id")
        ids = ids.set_index("id")[["number", "fire_id", "perimeter_time", "assumed"]]
        own = self.region.incidents[self.region.incidents["id"].isin(self.fires["id"])]
        return {row.id: row for row in own.drop_duplicates("id").join(ids, on="id").itertuples()}

    @cached_property
    def _places(self) -> pd.DataFrame:
        """Each fire's towns and assets in reach. Assets of one name, such as the stretches of a
        road, are listed once, as the likeliest of so many `parts`.
        """
        places = self.region.towns
        if self.assets is not None and (threats := self.region.threats) is not None:
            names = self.assets["name"][threats["asset"]].to_numpy()
            places = pd.concat([places, threats.assign(name=names, kind="asset")])
        places = places[places[PROBABILITIES[-1]] >= IN_REACH]
        places = places.sort_values(PROBABILITIES, ascending=False)
        same = places.assign(parts=1).groupby(["fire", "kind", "name"], as_index=False, sort=False)
        places = same.agg(dict.fromkeys(PROBABILITIES, "max") | {"parts": "sum"})
        turn = places.groupby(["fire", "kind", places[PROBABILITIES[0]] == 1]).cumcount()
        return places.assign(is_listed=(places["kind"] == "town") | (turn < self.most_assets))

    @cached_property
    def _weather(self) -> dict[str, list[dict[str, Any]]]:
        """By fire, a row for each span of which anything is known."""
        cube, issued, columns = self.region.cube, self.region.fires.issued, {}
        place = self.fires["longitude"].to_numpy(), self.fires["latitude"].to_numpy()
        if has_wind(cube):
            columns["wind_m_s"], columns["wind_from"] = winds(cube, issued, *place)
        if has_fire_weather(cube):
            columns |= {str(k): v.values for k, v in fire_weather(cube, issued, *place).items()}
        values = np.array(list(columns.values()), float).reshape(-1, len(SPANS), len(self.fires))
        return {
            fire: [
                {"hours": hours, **dict(zip(columns, known.round(2).tolist(), strict=True))}
                for hours, known in zip(SPANS, spans, strict=True)
                if np.isfinite(known).any()
            ]
            for fire, spans in zip(self.fires["id"], values.T, strict=True)
        }

    def _so_far(self, fire: Any) -> str:
        if fire.status == "unconfirmed":
            age = words.duration(self.present - fire.first_detection)
            return f"Only geostationary scans have seen it, first {age} ago. Its size is not known."
        size, day = f"It covers {self.units.both(fire.area_km2)}", "the last 24 hours"
        if fire.state == "unknown":
            age = words.duration(self.present - fire.last_look)
            size = (
                f"It was last looked at {age} ago, so what it "
                f"is doing now is not known. It then covered {self.units.both(fire.area_km2)}"
            )
            day = "the 24 hours before"
        elif not fire.growth_is_current:  # but geostationary scans see it
            age, day = words.duration(self.present - fire.last_look), "the 24 hours before"
            size = f"When VIIRS last looked, {age} ago, it covered {self.units.both(fire.area_km2)}"
        if not fire.growth_km2:
            return f"{size}, and VIIRS saw no growth in {day}."
        if fire.growth_km2 == fire.area_km2:
            return f"{size}, all of it first detected in {day}."
        added = f"{size}. In {day} it added {figure(fire.growth_km2)} km²"
        if np.isnan(fire.advance_km):
            return f"{added}."
        way = "on several sides"
        if np.isfinite(fire.heading):
            way = f"to the {words.compass(fire.heading)}"
        return f"{added}, {way}, and advanced by up to {figure(fire.advance_km)} km."

    def _dated(self, fire: Any) -> Iterator[str]:
        """When the latest detection or mapping that its perimeter holds was made."""
        if pd.notna(time := fire.perimeter_time):
            age = words.duration(self.present - time)
            yield f"Its perimeter dates from {words.clock(time)}, {age} ago."

    def _as_mapped(self, fire: Any) -> Iterator[str]:
        """The own size and date of its latest mapped perimeter. Fires that merged have one each."""
        for mapped in self.region.mapped(fire.number, fire.geometry)[:MOST_MAPPED].itertuples():
            name, size, time = mapped.Index or "It", self.units.both(mapped.km2), mapped.burned
            if pd.isna(time):
                yield f"{name} was mapped as {size}, with no date."
            elif time == time.normalize():  # a day with no hour, which no time zone may move
                yield f"{name} was mapped as {size} on {time:%d %b %Y}."
            else:
                yield f"{name} was mapped as {size} at {words.clock(time)}."

    def _burning_now(self, fire: Any) -> str:
        """By the geostationary scans, if the run had any."""
        if (power := getattr(fire, "last_hour_mw", None)) is None or fire.state == "unknown":
            return ""
        if np.isnan(power):
            return "No geostationary scan covered it in the last hour."
        if not power:
            return "The last hour's scans saw no heat there, but they miss weak or hidden fire."
        return f"It is burning now, at about {figure(power)} MW over the last hour."

    def _ahead(self, fire: Any) -> list[str]:
        if np.isnan(fire.expected_24h_km2):
            return ["It has no outlook, since no satellite has detected its heat."]
        heading = fire.expected_heading
        way = "" if np.isnan(heading) else f", mostly to the {words.compass(heading)}"
        opening = "From where it was last seen, expect" if fire.state == "unknown" else "Expect"
        sentences = [
            f"{opening} {self.units.both(fire.expected_24h_km2)} more within 24 hours{way}.",
            "A reasonable worst case, which one day in ten exceeds, is "
            f"{self.units.both(fire.high_24h_km2)}.",
        ]
        edge = "It nears the edge of the box, beyond which no town or asset is assessed."
        return sentences + [edge] * fire.near_edge


def flags_of(fire: Any, issued: pd.Timestamp) -> list[str]:
    is_new = fire.first_detection > issued - 24 * HOUR and fire.area_km2 >= NEW_AND_LARGE_KM2
    flags = {
        "running": getattr(fire, "running", False),
        "critical fire weather": getattr(fire, "critical_weather", 0) == 1,
        "new and already large": is_new and not fire.name,
    }
    return [flag for flag, holds in flags.items() if holds]


def places_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Those that fire has reached, and then by the first horizon at which each is likely."""
    chances = table[PROBABILITIES].to_numpy(float)
    likely = chances >= LIKELY
    first = np.where(likely[:, -1], np.take(HORIZONS, likely.argmax(axis=1)), np.nan)
    places = table.filter(["name", "kind", "fire", "parts", *PROBABILITIES]).assign(
        reached=chances[:, 0] == 1, likely_within_hours=first, probability=chances[:, -1].round(6)
    )
    keys = ["reached", "likely_within_hours", PROBABILITIES[0], "probability"]
    return places.sort_values(keys, ascending=[False, True, False, False]).to_dict("records")
