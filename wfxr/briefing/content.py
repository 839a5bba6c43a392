"""All that a briefing says, as the plain values of `briefing.json`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.briefing import headline, words
from wfxr.briefing.cards import PROBABILITIES, Cards, flags_of, places_of
from wfxr.briefing.exposure import IN_REACH, LIKELY, REACHED
from wfxr.briefing.history import History
from wfxr.briefing.overview import overview
from wfxr.briefing.region import Region
from wfxr.cube.clock import HOUR, times_of
from wfxr.cube.environment import built_up, gshhg
from wfxr.cube.environment.shapes import PERIMETERS
from wfxr.cube.results import UNKNOWN, WHAT_IF, issue_time_of
from wfxr.cube.schema import without_margin
from wfxr.cube.space.grid import Grid, place_name
from wfxr.cube.space.projection import outline
from wfxr.fires.towns import nearest_towns
from wfxr.fires.unknown import DataState
from wfxr.sources.detections import goes
from wfxr.sources.ground import tiles
from wfxr.sources.weather import gfs
from wfxr.sources.weather.fire_weather import CRITICAL_RULE

FORMAT_VERSION = 1
WORTH_A_CARD_KM2, ALWAYS_CARDS = 1, 2  # expected within a day; the first fires get one anyway
PLACE_WEIGHT = 10  # by which a fire's expected growth counts, if a town or an asset is in its reach
# These keep the page under 15 MB. All cards together list no more assets than the table does, so
# that assets cost no card.
MOST_ROWS, MOST_CARD_BYTES, CARD_MARKUP_BYTES = 5000, 9_000_000, 5000
FURTHER_ASSETS, MOST_ASSETS, STATIC_SITES = 25, 2000, 8
NAME_COLUMNS = ("name", "title", "label", "asset", "site", "nombre", "nom", "nome", "id")
ALERTS = ("STALE", "DEGRADED", "WHAT-IF")  # the notes that start with these


@dataclass(frozen=True, eq=False)
class Briefing:
    outlook: xr.Dataset  # the first region's
    regions: Mapping[str, Region]
    incidents: pd.DataFrame  # of all regions, as in the CSV, each with its `region`
    assets: gpd.GeoDataFrame | None  # with their exposure
    data: DataState
    notes: list[str]
    history: History | None

    def content(self) -> dict[str, Any]:
        issued, attrs = issue_time_of(self.outlook), self.outlook.attrs
        fires, assets = self._fires, self._assets
        live, cards, towns = fires[fires["status"] != "out"], self._cards(), self._towns
        rows = live[(live["rank"] <= MOST_ROWS) | live["going"] | live["id"].isin(cards)]
        nearby = defaultdict(set)
        for fire, town in pd.concat(r.nearby_towns() for r in self.regions.values()).items():
            nearby[fire].add(town)
        lead = self._lead(live, cards)
        cube = next(iter(self.regions.values())).cube
        static = self.incidents[self.incidents["kind"] != "fire"]
        return {
            "format_version": FORMAT_VERSION,
            "issued": issued,
            "issued_local": words.local_clock(issued, self._time_zone),
            "time_zone": self._time_zone,
            "present": self.data.present,
            "data_end": self.data.end,
            "scans_end": self._scans_end,
            "covered": self.data.cover_the_area,
            "stale": self._is_stale,
            "simulated": "simulated" in attrs,
            "what_if": WHAT_IF in self.outlook.coords,
            "units": asdict(self._units),
            "headline": [sentence for part in lead.values() for sentence in part],
            "lead": lead,
            "alerts": [note for note in self.notes if note.startswith(ALERTS)]
            + self._cold_start(live),
            "sources": self._sources(),
            "overview": overview(live, list(cards), towns, cube),
            "towns": [
                place | {"from_a_going_fire": is_going}
                for is_going in (True, False)
                for place in places_of(towns[towns["going"] == is_going])
            ],
            "assets": None if assets is None else self._asset_table(assets),
            "events": [],
            "changes": None,
            "fires": [
                self._row(fire, issued)
                | {"nearby_towns": sorted(nearby[fire.id]), "card": cards.get(fire.id)}
                for fire in rows.itertuples()
            ],
            "cards": list(cards),
            "fires_not_listed": {
                "out": len(fires) - len(live),
                "smallest": len(live) - len(rows),
                "without_a_card": len(self._worth_a_card) - len(cards),
            },
            "last_outlook": self.history and self.history.look_back(fires, self.regions),
            "static_heat": {
                "count": len(static),
                "sites": [
                    f"{site.kind.capitalize()}, {words.whereabouts(site)} "
                    f"({place_name(site.longitude, site.latitude)})"
                    for site in static[static["status"] != "out"][:STATIC_SITES].itertuples()
                ],
            },
            "notes": [note for note in self.notes if not note.startswith(ALERTS)]
            + [CRITICAL_RULE] * ("critical_weather" in fires),
            "provenance": {
                key: attrs.get(key)
                for key in ("source", "satellites", "wfxr_version", "model", "model_sha256")
            },
            "credits": self._credits(),
        }

    @cached_property
    def exposure(self) -> gpd.GeoDataFrame | None:
        """The assets. None is cleared if the data as a whole are stale, or miss the area."""
        if (assets := self.assets) is None or (self.data.cover_the_area and not self._is_stale):
            return assets
        is_low = assets[PROBABILITIES[-1]] < LIKELY
        return assets.assign(status=assets["status"].mask(is_low, UNKNOWN))

    @cached_property
    def _is_stale(self) -> bool:
        return self.data.are_stale(self._fires["state"][self._fires["going"]])

    @cached_property
    def _units(self) -> words.Units:
        return words.Units.of(next(iter(self.incidents["country"]), None))

    @cached_property
    def _fires(self) -> pd.DataFrame:
        """The wildfires, with their `state` at present and their `title`."""
        fires = self.data.states(self.incidents[self.incidents["kind"] == "fire"])
        columns = fires[["name", "town", "town_km", "bearing_from_town"]]
        return fires.assign(title=[words.title(fire) for fire in columns.itertuples()])

    @cached_property
    def _towns(self) -> pd.DataFrame:
        """Each once, with whether its fire is `going`."""
        towns = pd.concat(region.towns for region in self.regions.values())
        towns = towns.sort_values(PROBABILITIES[::-1], ascending=False).drop_duplicates("name")
        return towns.assign(going=towns["fire"].isin(self._fires["id"][self._fires["going"]]))

    @cached_property
    def _assets(self) -> gpd.GeoDataFrame | None:
        """By number, with those most at risk first. They are named by the likeliest column."""
        if self.exposure is None:
            return None
        assets = self.exposure.reset_index(drop=True)
        spelled = {str(column).lower(): column for column in assets}
        likely = [spelled[key] for key in NAME_COLUMNS if key in spelled]
        likely += [column for key, column in spelled.items() if "name" in key]
        names = pd.Series([f"Asset {n + 1}" for n in range(len(assets))], dtype="string")
        for column in reversed(likely):
            names = assets[column].astype("string").replace("", None).fillna(names)
        order = assets.assign(reached=assets["status"] == REACHED)
        keys = ["reached", PROBABILITIES[-1], "distance_km"]
        order = order.sort_values(keys, ascending=[False, False, True])
        return assets.assign(name=names).loc[order.index]

    @cached_property
    def _time_zone(self) -> str:
        """That of the worst fire; or with none, of the town nearest to the middle of the map."""
        if len(self._worth_a_card):
            return self._worth_a_card["time_zone"].iloc[0]
        grid = Grid.of(self.outlook)
        lon, lat = grid.lonlat(grid.height // 2, grid.width // 2)
        return nearest_towns(pd.DataFrame({"fire": [0], "lon": lon, "lat": lat}))["time_zone"][0]

    @cached_property
    def _worth_a_card(self) -> pd.DataFrame:
        """The fires that get a card, worst first. One that `leads` may head the briefing."""
        fires, threatening = self._fires.query("status != 'out'"), [self._towns["fire"]]
        if (assets := self._assets) is not None:
            threatening += [assets["fire"][assets[PROBABILITIES[-1]] >= IN_REACH]]
        weight = np.where(fires["id"].isin(pd.concat(threatening)), PLACE_WEIGHT, 1)
        expected, is_hot = fires["expected_24h_km2"], headline.is_hot(fires)
        fires = fires.assign(
            leads=fires["going"] | is_hot,
            # On old data, a going fire that scans still see comes before those that are lost.
            is_live=fires["going"] & is_hot & self.data.are_old,
            concern=weight * expected,
        ).sort_values(["is_live", "going", "leads", "concern"], ascending=False)
        is_large = (expected >= WORTH_A_CARD_KM2) | (fires["rank"] <= ALWAYS_CARDS)
        is_worst = fires["leads"] & (np.arange(len(fires)) == 0)
        return fires[fires["going"] | is_worst | (is_large & expected.notna()).loc[fires.index]]

    def _lead(self, live: pd.DataFrame, cards: dict[str, Any]) -> dict[str, list[str]]:
        """The headline's paragraphs. The worst fire is first, unless its state is not known."""
        worst = next(self._worth_a_card.query("leads").itertuples(), None)
        towns = self._towns[self._towns["going"] & (self._towns["fire"] != (worst and worst.id))]
        scene = headline.of_fires(live, self.data, self._units) + headline.of_towns(towns)
        parts = {
            "worst": headline.of_worst(worst, cards[worst.id]) if worst else [],
            "unknown": headline.of_unknown(live, self.data),
            "scene": scene + ([] if self._assets is None else headline.of_assets(self._assets)),
        }
        return {"unknown": []} | parts if worst and worst.state == "unknown" else parts

    def _cards(self) -> dict[str, dict[str, Any]]:
        """By the fire's id, worst first."""
        most_assets = max(MOST_ASSETS // (2 * len(self._worth_a_card) + 1), headline.NAMED)
        shared = self._assets, self.data.present, self._units, most_assets
        regions = self._worth_a_card.groupby("region")
        makers = {name: Cards(own, self.regions[name], *shared) for name, own in regions}
        cards, size = {}, 0
        for fire in self._worth_a_card.itertuples():
            if size < MOST_CARD_BYTES:
                cards[fire.id] = makers[fire.region].of(fire)
                size += len(json.dumps(cards[fire.id]["map"])) + CARD_MARKUP_BYTES
        return cards

    def _row(self, fire: Any, issued: pd.Timestamp) -> dict[str, Any]:
        """Its columns of incidents.csv, and what the page adds to those."""
        row = {k: v for k, v in fire._asdict().items() if k not in ("Index", "region", "time_zone")}
        times = filter(pd.notna, [fire.last_detection, row.get("last_geostationary")])
        last_seen = max(times, default=pd.NaT)
        return row | {
            "place": place_name(fire.longitude, fire.latitude),
            "flags": flags_of(fire, issued),
            "hours_since_seen": round((self.data.present - last_seen) / HOUR, 1),
        }

    def _asset_table(self, assets: pd.DataFrame) -> dict[str, Any]:
        """All that are in reach, and the next few."""
        rows = min((assets[PROBABILITIES[-1]] >= IN_REACH).sum() + FURTHER_ASSETS, MOST_ASSETS)
        shares = assets.filter(regex=r"^share_\d+h$")
        columns = ["name", "status", "fire", "distance_km", *PROBABILITIES, *shares]
        return {"count": len(assets), "rows": assets[columns][:rows].to_dict("records")}

    def _cold_start(self, fires: pd.DataFrame) -> list[str]:
        """Going fires that were there on the data's first day may be older than the data."""
        first = min(region.cube.indexes["time"][0] for region in self.regions.values())
        is_unmapped = fires["going"] & (fires["name"] == "")
        early = is_unmapped & (fires["first_detection"] < first + 24 * HOUR)
        if not early.any() or "simulated" in self.outlook.attrs:
            return []
        return [
            f"COLD START: the data begin on {first:%Y-%m-%d}, when "
            f"{words.count(early.sum(), 'fire was', 'fires were')} already burning. Ground that "
            "burned earlier is not known, so a fire may be larger than "
            "it looks, or be listed in pieces. Give earlier detections, or --perimeters."
        ]

    @cached_property
    def _scans_end(self) -> pd.Timestamp | None:
        """Until when geostationary scans have covered any of the area."""
        last_scan = -np.inf
        for region in self.regions.values():
            if coverage := region.fires.coverage.scans:
                area = outline(Grid.of(without_margin(region.cube)).lonlat_bounds)
                last_scan = max(last_scan, coverage.last_scan(area, region.fires.now))
        return pd.Timestamp(times_of(last_scan)) if np.isfinite(last_scan) else None

    def _sources(self) -> dict[str, str]:
        """What each source has said of this area, and when it last did."""

        def until(time: pd.Timestamp) -> str:
            return f"run until {words.clock(time)}, {words.duration(self.data.present - time)} ago."

        no_scans = "None, so nothing is known since VIIRS last passed."
        scans = f"They {until(self._scans_end)}" if self._scans_end else no_scans
        viirs = f"The data {until(self.data.end)}"
        wind = self.outlook.attrs.get("weather", "None was used, so each fire may go any way.")
        return {
            "VIIRS": viirs if self.data.cover_the_area else "No data for this area and time.",
            "Geostationary scans": scans,
            "Wind": wind,
        }

    def _credits(self) -> list[str]:
        cubes = [region.cube for region in self.regions.values()]
        used = {
            "VIIRS detections: NASA FIRMS": any("satellites" in cube.attrs for cube in cubes),
            gfs.CREDIT: any("GFS" in cube.attrs.get("weather", "").upper() for cube in cubes),
            goes.CREDIT: any(map(_has_goes, cubes)),
            tiles.CREDIT: any("ground_jpeg" in cube.coords for cube in cubes),
            "Mapped perimeters: as given, such as NIFC's": any(PERIMETERS in c.dims for c in cubes),
            gshhg.CREDIT: True,
            built_up.CREDIT: True,
            "Place names: GeoNames, CC BY 4.0": True,
        }
        return [f"{credit.rstrip('.')}." for credit, is_used in used.items() if is_used]


def _has_goes(cube: xr.Dataset) -> bool:
    used = pd.unique(cube["acq_satellite"].values) if "scan_end" in cube.coords else []
    satellites = pd.Series(used, dtype=str)
    return "GOES" in cube.attrs.get("geostationary", "") or satellites.str.match(r"G\d\d").any()
