"""Put the briefing together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import geopandas as gpd
import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube.environment import water
from wfxr.cube.environment.shapes import PERIMETERS
from wfxr.cube.fire_weather import CRITICAL_RULE, has_fire_weather
from wfxr.cube.forcing import HORIZONS, has_wind
from wfxr.cube.results import WHAT_IF, issue_time_of
from wfxr.cube.space.grid import place_name
from wfxr.incidents.exposure import NOT_ASSESSED
from wfxr.incidents.listing import weather_by_span, winds
from wfxr.incidents.tracked import TrackedFires
from wfxr.products.briefing import words
from wfxr.products.briefing.backdrop import backdrop
from wfxr.products.briefing.fire_map import HEIGHT, WIDTH, FireMap
from wfxr.sources import gfs, goes, tiles

LEADING, LISTED, APART, ASSETS = 6, 20, 8, 25  # fires with a map; rows of each table
WORTH_A_ROW, WORTH_A_MAP = 0.2, 1  # km² expected within a day, for any fire but the first few
FIRMS_CREDIT = "VIIRS detections: NASA FIRMS"
ALERTS = ("DEGRADED", "STALE", "WHAT-IF")
NAME_COLUMNS = ("name", "title", "label", "asset", "site", "nombre", "nom", "nome", "id")


@dataclass(frozen=True, eq=False)
class Region:
    """What the maps of its fires are drawn from."""

    cube: xr.Dataset
    outlook: xr.Dataset
    incidents: gpd.GeoDataFrame  # in its CRS
    fires: TrackedFires


@dataclass(frozen=True, eq=False)
class Briefing:
    regions: Mapping[str, Region]
    incidents: pd.DataFrame  # of all regions, ranked, each with its `region`
    assets: gpd.GeoDataFrame | None  # with their exposure
    last_seen: pd.Timestamp | None  # the newest detection
    notes: list[str]
    last_outlook: pd.DataFrame | str | None  # its scores at one horizon, or why it has none

    def write(self, path: Path) -> None:
        template = (files("wfxr.products.briefing") / "page.html").read_text("utf-8")
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        path.write_text(environment.from_string(template).render(self._content()), "utf-8")

    def _content(self) -> dict[str, Any]:
        outlook = next(iter(self.regions.values())).outlook
        issued, is_fire = issue_time_of(outlook), self.incidents["kind"] == "fire"
        fires, apart = self.incidents[is_fire], self.incidents[~is_fire]
        going = fires[fires["status"] != "out"]
        first = next(self.incidents.itertuples(), None)
        units, assets = words.Units.of(first and first.country), self._named_assets()
        listed = going[(going["rank"] <= 5) | (going["expected_24h_km2"] >= WORTH_A_ROW)][:LISTED]
        leading = going[(going["rank"] <= 2) | (going["expected_24h_km2"] >= WORTH_A_MAP)][:LEADING]
        return {
            "words": words,
            "units": units,
            "palette": palette.PROBABILITY,
            "size": (WIDTH, HEIGHT),
            "horizons": HORIZONS,
            "place_name": place_name,
            "attrs": outlook.attrs,
            "issued": issued,
            "local": first and issued.tz_localize("UTC").tz_convert(first.time_zone),
            "last_seen": self.last_seen,
            "counts": fires["status"].value_counts().to_dict(),
            "growth": fires["growth_km2"].sum(),
            "expected": fires["expected_24h_km2"].sum(),
            "fires": list(listed.itertuples()),
            "unlisted": len(fires) - len(listed),
            "leading": [self._card(fire, issued, units, assets) for fire in leading.itertuples()],
            "apart": list(apart.query("status != 'out'")[:APART].itertuples()),
            "apart_count": len(apart),
            "assets": None if assets is None else _asset_summary(assets, fires),
            "last_outlook": self._looking_back(fires),
            "what_if": WHAT_IF in outlook.coords,
            "critical": int((going.get("critical_weather", pd.Series()) == 1).sum()),
            "critical_rule": CRITICAL_RULE if "critical_weather" in going else None,
            "scans": self._scans(),
            "credits": self._credits(),
            "alerts": [note for note in self.notes if note.startswith(ALERTS)],
            "notes": [note for note in self.notes if not note.startswith(ALERTS)],
        }

    def _card(
        self, fire: Any, issued: pd.Timestamp, units: words.Units, assets: gpd.GeoDataFrame | None
    ) -> dict[str, Any]:
        region = self.regions[fire.region]
        own = next(region.incidents[region.incidents["id"] == fire.id].itertuples())
        drawing, wind = FireMap(own, region.incidents, region.outlook, assets), []
        if has_wind(region.cube):
            place = np.array([fire.longitude]), np.array([fire.latitude])
            wind = winds(region.cube, issued, *place)[..., 0].T.tolist()
        weather = weather_by_span(region.incidents.loc[[own.Index]], region.cube, issued)
        spans = zip((0, *HORIZONS), HORIZONS, wind, strict=False)
        sentences = [
            words.so_far(fire, issued, units),
            words.burning_now(fire),
            words.ahead(fire, units),
        ]
        return {
            "fire": fire,
            "map": drawing.parts() | backdrop(drawing, region.cube, region.fires),
            "weather": weather.to_dict("records") if has_fire_weather(region.cube) else [],
            "sentences": [*filter(None, sentences), words.in_reach(drawing.places)],
            "wind": [(start, stop, *mean) for start, stop, mean in spans if np.isfinite(mean[0])],
        }

    def _scans(self) -> str | None:
        """The source of geostationary scans, and how fresh they are."""
        for region in self.regions.values():
            if "scan_end" in region.cube.coords:
                issued, source = (
                    region.fires.issued,
                    region.cube.attrs.get("geostationary", "As given"),
                )
                ends = region.cube["scan_end"].values[region.cube["scan_start"].values <= issued]
                if len(ends):
                    return f"{source}, until {min(pd.Timestamp(ends.max()), issued):%H:%M on %d %b} UTC."
        return None

    def _credits(self) -> list[str]:
        cubes = [region.cube for region in self.regions.values()]
        used = {
            FIRMS_CREDIT: any("satellites" in cube.attrs for cube in cubes),
            gfs.CREDIT: any("GFS" in cube.attrs.get("weather", "") for cube in cubes),
            goes.CREDIT: any(
                np.char.startswith(np.array(c.coords.get("acq_satellite", []), str), "G").any()
                or "GOES" in c.attrs.get("geostationary", "")
                for c in cubes
            ),
            tiles.CREDIT: any("ground_jpeg" in cube.coords for cube in cubes),
            "Mapped perimeters: as given by the user": any(
                PERIMETERS in cube.dims for cube in cubes
            ),
            water.CREDIT: True,
            "Place names: GeoNames, CC BY 4.0": True,
        }
        return [f"{credit.rstrip('.')}." for credit, is_used in used.items() if is_used]

    def _named_assets(self) -> gpd.GeoDataFrame | None:
        """By the likeliest column for a name; or else by their numbers."""
        if (assets := self.assets) is None:
            return None
        spelled = {str(column).lower(): column for column in assets}
        likely = [spelled[key] for key in NAME_COLUMNS if key in spelled]
        likely += [column for key, column in spelled.items() if "name" in key]
        names = pd.Series([f"Asset {n + 1}" for n in range(len(assets))], assets.index)
        for column in reversed(likely):
            names = assets[column].astype("string").replace("", None).fillna(names)
        return assets.assign(name=names)

    def _looking_back(self, fires: pd.DataFrame) -> dict[str, Any] | str | None:
        if not isinstance(scores := self.last_outlook, pd.DataFrame):
            return scores
        rows = scores.reset_index()
        scene, each = rows[rows["fire"] == "scene"], rows[rows["fire"] != "scene"]
        each = each.iloc[np.argsort(-each[["expected_km2", "detected_km2"]].max(axis=1).to_numpy())]
        places = {
            fire.id: words.title(fire)
            for fire in fires[fires["id"].isin(each["fire"][:5])].itertuples()
        }
        return {
            "issued": rows["issue_time"].max(),
            "doubtful": not rows["complete"].all(),
            "hours": rows["hours"].max(),
            "expected": scene["expected_km2"].sum(),
            "detected": scene["detected_km2"].sum(),
            "caught": (scene["caught"] * scene["detected_km2"]).sum()
            / max(scene["detected_km2"].sum(), 1e-9),
            "fires": [(places.get(row.fire, row.fire), row) for row in each[:5].itertuples()],
        }


def _asset_summary(assets: gpd.GeoDataFrame, fires: pd.DataFrame) -> dict[str, Any]:
    order = assets.sort_values(["probability_72h", "distance_km"], ascending=[False, True])
    columns = [
        "name",
        "status",
        "distance_km",
        "share_72h",
        *(f"probability_{hours}h" for hours in HORIZONS),
    ]
    ranks = dict(zip(fires["id"], fires["rank"], strict=True))
    return {
        "count": len(assets),
        "likely": int((assets["probability_72h"] >= 0.1).sum()),
        "not_assessed": int((assets["status"] == NOT_ASSESSED).sum()),
        "rows": order[columns].assign(rank=order["fire"].map(ranks))[:ASSETS].to_dict("records"),
    }
