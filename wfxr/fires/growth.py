"""How much ground each fire added in the last day, and how much an outlook expects it to."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from wfxr.cube.results import column_of
from wfxr.fires import perimeters
from wfxr.fires.prospects import Prospects
from wfxr.fires.tracked import PLACE, TrackedFires, without

APART = 1e6  # pixels, by which fires are held apart in a search for the nearest pixel
FAINT = 0.01  # the probability below which a pixel does not count towards a heading


def last_day(fires: TrackedFires) -> pd.DataFrame:
    """By fire: `growth_km2`, and the `heading` and length of its advance. For a fire whose state
    is unknown, they are of the day before its last look.
    """
    new = fires.grown_since(fires.now - 24 - fires.unseen_hours[fires.marks["fire"]])
    old = without(fires.burned[fires.burned["fire"].isin(new["fire"])], new, PLACE)
    heading, furthest = _advance(fires, old, new, 1)
    return pd.DataFrame(
        {
            "growth_km2": fires.total(new["fire"]) * fires.pixel_km2,
            "heading": heading,
            "advance_km": furthest * fires.grid.pixel_km,
        }
    )


def expected(fires: TrackedFires, prospects: Prospects) -> pd.DataFrame:
    """By fire and horizon: the new area, and the range that holds it four times in five."""
    ends = dict(zip(("low", "high"), prospects.range_km2, strict=True))
    columns = {
        column_of(name, hours, "km2"): areas[hours]
        .reindex(fires.table["fire_id"], fill_value=0)
        .to_numpy()
        for hours in prospects.hours
        for name, areas in {"expected": prospects.expected_km2, **ends}.items()
    }
    table = pd.DataFrame(columns, fires.table.index)
    # A perimeter in which no heat was ever detected gives the model nothing to start from.
    return table[fires.table[["last_detection", "last_geostationary"]].notna().any(axis=1)].reindex(
        table.index
    )


def expected_heading(fires: TrackedFires, prospects: Prospects) -> np.ndarray:
    new = _numbered(fires, (pixels := prospects.unburned)[pixels[prospects.leading] >= FAINT])
    return _advance(fires, fires.burning.front, new, new[prospects.leading].to_numpy())[0]


def worst_cases(fires: TrackedFires, prospects: Prospects) -> np.ndarray:
    """Each fire's perimeter in pixels, if it adds the top of its range on its likeliest ground."""
    hours = prospects.leading
    pixels = _numbered(fires, prospects.unburned[["fire_id", "row", "col", hours]])
    pixels = pixels.sort_values(hours, ascending=False, kind="stable")
    most = prospects.range_km2[1][hours].reindex(pixels["fire_id"]).to_numpy()
    added = pixels[pixels.groupby("fire").cumcount() + 0.5 < most / fires.pixel_km2[pixels["fire"]]]
    return perimeters.outlines(pd.concat([fires.burning.burned, added[PLACE]]), len(fires.table))


def _numbered(fires: TrackedFires, pixels: pd.DataFrame) -> pd.DataFrame:
    fire = fires.numbers_of(pixels["fire_id"])
    return pixels.assign(fire=fire)[fire >= 0]


def _advance(
    fires: TrackedFires, old: pd.DataFrame, new: pd.DataFrame, weights: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """From each fire's nearest old pixels to its new ones: the bearing from true north, which is
    NaN if they go all ways; and the longest step. A new fire has neither.
    """
    starts, ends = (part[["row", "col", "fire"]].to_numpy() * [1, 1, APART] for part in (old, new))
    length, nearest = KDTree(starts, balanced_tree=False).query(
        ends, distance_upper_bound=APART / 2
    )
    moved = np.isfinite(length)
    fire, weights = new["fire"].to_numpy()[moved], np.broadcast_to(weights, len(new))[moved]
    steps = *(ends[moved] - starts[nearest[moved]]).T[:2], length[moved]
    down, right, way = (fires.total(fire, step * weights) for step in steps)
    bearing = np.degrees(np.arctan2(right, -down)) - fires.grid.orientation(*fires.middles)[1]
    furthest = pd.Series(length[moved]).groupby(fire).max().reindex(fires.table.index)
    return np.where(
        np.hypot(down, right) > way / 4, np.round(bearing) % 360, np.nan
    ), furthest.to_numpy()
