"""The look-back: what a briefing says of how an earlier outlook did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from wfxr.briefing import words
from wfxr.briefing.region import Region
from wfxr.cube.clock import HOUR
from wfxr.cube.schema import has_box
from wfxr.fires import ids
from wfxr.fires.evidence import DETECTED, MAPPED

LOOKED_BACK = 5  # fires
AREAS = ["expected_km2", "low_km2", "high_km2", "own_km2", "spotted_km2", "merged_km2"]


@dataclass(frozen=True, eq=False)
class History:
    """What the archive says of the last outlook that can be scored."""

    scores: pd.DataFrame | str  # as `verify` gives them at one horizon, or why there are none

    def look_back(self, fires: pd.DataFrame, regions: Mapping[str, Region]) -> dict[str, Any]:
        """The scene's totals, and the largest fires under their titles in the table `fires`."""
        if isinstance(self.scores, str):
            return {"why_not": self.scores}
        rows = self.scores.reset_index()
        scene, each = rows[rows["fire"] == "scene"], rows[rows["fire"] != "scene"]
        each = each.assign(
            size=each[["expected_km2", "detected_km2"]].max(axis=1),
            own_km2=each["detected_km2"] - each["spotted_km2"],
        )
        parts = each.groupby("later_id")["own_km2"]
        each["merged_km2"] = parts.transform("sum") * (parts.transform("size") > 1)
        largest = each.nlargest(LOOKED_BACK, "size")
        # Of fires that merged the largest bears the title, though the id may be an older speck's.
        titles = dict(zip(fires["id"], fires["title"], strict=True))
        now = pd.Series([_title(fire, titles, regions) for fire in largest["later_id"]], dtype=str)
        is_part = largest["later_id"].duplicated().to_numpy()
        largest = largest.assign(title=now.mask(is_part, "Now part of the fire: " + now).to_numpy())
        start, detected = rows["issue_time"].max(), scene["detected_km2"].sum()
        return {
            "from": words.clock(start),
            "until": words.clock(start + rows["hours"].max() * HOUR),
            "hours": int(rows["hours"].max()),
            "doubtful": not rows["complete"].all(),
            "in_box": any(has_box(region.cube) for region in regions.values()),
            "expected_km2": round(scene["expected_km2"].sum(), 2),
            "detected_km2": round(detected, 2),
            "caught": (scene["caught"] * scene["detected_km2"]).sum() / max(detected, 1e-9),
            "fires": largest[["fire", "title", "verdict", *AREAS]].round(2).to_dict("records"),
            "further_fires": len(each) - len(largest),
        }


def _title(fire: str, titles: Mapping[str, str], regions: Mapping[str, Region]) -> str:
    """A fire's title in the table; or else that of the fire that now holds its first detection."""
    if fire in titles:
        return titles[fire]
    for region in regions.values():
        rows = region.fires.rows(DETECTED, MAPPED).dropna(subset="time")
        own = rows["fire"][
            ids.packed(rows["time"] // 24, rows["lon"], rows["lat"]) == ids.parsed(fire)
        ]
        if len(own) and (title := titles.get(region.fires.table["id"][own.iloc[0]])):
            return f"{title}, before it merged"
    return f"A fire that is no longer listed ({fire})"
