"""What a briefing says of the one before it: what has changed, and how its outlook did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wfxr.briefing import words
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.exposure import LIKELY
from wfxr.briefing.incidents import GOING_KM2
from wfxr.briefing.region import Region
from wfxr.cube.clock import HOUR, hours_of
from wfxr.fires import ids
from wfxr.fires.evidence import DETECTED, MAPPED

RUN_KM2 = 5  # of growth since the last briefing
LOOKED_BACK = 5  # fires


@dataclass(frozen=True, eq=False)
class History:
    """From the archive."""

    issued: pd.Timestamp | None  # the last briefing
    in_reach: pd.Index  # the numbers of the assets that it gave 10% or more
    scores: pd.DataFrame | str  # of the last outlook that can be scored, or why there is none

    def changes(
        self, fires: pd.DataFrame, regions: Mapping[str, Region], assets: pd.DataFrame | None
    ) -> dict[str, Any] | None:
        if self.issued is None:
            return None
        grown = pd.concat(_grown_km2(region, self.issued) for region in regions.values())
        fires = fires.assign(grown_km2=fires["id"].map(grown.groupby(level=0).sum()).round(2))
        was_a_speck = fires["area_km2"] - fires["grown_km2"] < GOING_KM2[0]
        is_new = (fires["first_detection"] > self.issued) | (fires["going"] & was_a_speck)
        runs = fires[~is_new & (fires["grown_km2"] >= RUN_KM2)]
        columns, likely = ["id", "rank", "title", "grown_km2"], []
        if assets is not None:
            is_news = (assets[PROBABILITIES[-1]] >= LIKELY) & ~assets.index.isin(self.in_reach)
            likely = assets["name"][is_news]
        return {
            "since": words.clock(self.issued),
            "new_fires": fires[is_new & fires["going"]][columns].to_dict("records"),
            "new_brief_burns": int((is_new & ~fires["going"]).sum()),
            "runs": runs.sort_values("grown_km2", ascending=False)[columns].to_dict("records"),
            "assets_newly_in_reach": list(likely),
        }

    def look_back(self, fires: pd.DataFrame, regions: Mapping[str, Region]) -> dict[str, Any]:
        if isinstance(self.scores, str):
            return {"why_not": self.scores}
        rows = self.scores.reset_index()
        scene, each = rows[rows["fire"] == "scene"], rows[rows["fire"] != "scene"]
        size = each[["expected_km2", "detected_km2"]].max(axis=1)
        largest = each.loc[size.nlargest(LOOKED_BACK).index]
        titles = dict(zip(fires["id"], fires["title"], strict=True))
        start, detected = rows["issue_time"].max(), scene["detected_km2"].sum()
        largest = largest.assign(
            title=[_title(fire, titles, regions) for fire in largest["fire"]],
            own_km2=largest["detected_km2"] - largest["spotted_km2"],
        )
        columns = ["expected_km2", "low_km2", "high_km2", "own_km2", "spotted_km2"]
        return {
            "from": words.clock(start),
            "until": words.clock(start + rows["hours"].max() * HOUR),
            "hours": int(rows["hours"].max()),
            "doubtful": not rows["complete"].all(),
            "expected_km2": round(scene["expected_km2"].sum(), 2),
            "detected_km2": round(detected, 2),
            "caught": (scene["caught"] * scene["detected_km2"]).sum() / max(detected, 1e-9),
            "fires": largest[["fire", "title", "verdict", *columns]].round(2).to_dict("records"),
            "further_fires": len(each) - len(largest),
        }


def _grown_km2(region: Region, since: pd.Timestamp) -> pd.Series:
    fires = region.fires
    pixels = fires.total(fires.grown_since(hours_of(since)).fire)
    return pd.Series(pixels * fires.pixel_km2, fires.table["id"])


def _title(fire: str, titles: Mapping[str, str], regions: Mapping[str, Region]) -> str:
    """One that has merged is named for the fire that now holds its first detection."""
    if fire in titles:
        return titles[fire]
    for region in regions.values():
        rows = region.fires.rows(DETECTED, MAPPED).dropna(subset="time")
        own = rows["fire"][
            ids.packed(rows["time"] // 24, rows["lon"], rows["lat"]) == ids.parsed(fire)
        ]
        if len(own) and (title := titles.get(region.fires.table["id"][own.iloc[0]])):
            return f"Now part of the fire: {title}"
    return f"A fire that is no longer listed ({fire})"
