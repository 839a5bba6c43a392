"""What a briefing says of the one before it: what has changed, and how its outlook did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wfxr.briefing import words
from wfxr.briefing.region import Region
from wfxr.cube.clock import HOUR
from wfxr.fires import ids
from wfxr.fires.evidence import DETECTED, MAPPED

RUN_KM2 = 5  # of growth since the last briefing
LOOKED_BACK = 5  # fires


@dataclass(frozen=True, eq=False)
class History:
    """From the archive."""

    scores: pd.DataFrame | str  # of the last outlook that can be scored, or why there is none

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
