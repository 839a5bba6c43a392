"""How much ground each fire added in the last day, and how much an outlook expects it to."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from wfxr.cube.pixels import Pixels
from wfxr.cube.results import column_of
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.perimeters import perimeters_of
from wfxr.fires.tracked import TrackedFires

APART = 1e6  # pixels, by which fires are held apart in a search for the nearest pixel
FAINT = 0.01  # the probability below which a pixel does not count towards a heading


def last_day(fires: TrackedFires) -> pd.DataFrame:
    """By fire: `growth_km2`, and the `heading` and length of its advance. For a fire whose state
    is unknown, they are of the day before its last look.
    """
    new = fires.grown_since(fires.now - 24 - fires.table["unseen_hours"].to_numpy())
    count = fires.total(new.fire)
    old = fires.burned[count[fires.burned.fire] > 0].without(new)
    heading, furthest = _advance(fires, old, new, 1)
    areas = {"growth_km2": count * fires.pixel_km2, "heading": heading}
    return pd.DataFrame(areas | {"advance_km": furthest * fires.grid.pixel_km})


def ahead(fires: TrackedFires, growth: ExpectedGrowth) -> pd.DataFrame:
    """By fire: the new area and its range at each horizon, the `expected_heading`, the area that is
    `shown`, and the `worst_case`, in pixels. A wildfire that the outlook lacks has no areas.
    """
    table, ids = fires.table, fires.ids_in(growth.burned)
    ends = {"expected": growth.expected_km2, "low": growth.low_km2, "high": growth.high_km2}
    columns = {column_of(k, h, "km2"): km2[h] for h in growth.hours for k, km2 in ends.items()}
    areas = pd.DataFrame(columns).reindex(ids).set_axis(table.index)
    areas.loc[~fires.is_active] = areas.fillna(0)
    # A cold perimeter in which no heat was ever detected gives the model nothing to start from.
    areas.loc[table["last_detection"].isna() & (fires.total(fires.active.front.fire) == 0)] = np.nan

    pixels = growth.pixels[growth.pixels.values[0] < 1]
    numbers = pd.Series(table.index, ids)[~pd.Index(ids).duplicated()]
    fire = np.append(numbers, -1)[numbers.index.get_indexer(pixels.fire)]
    pixels = pixels.assign(fire=fire, values=pixels.values[growth.step])[fire >= 0]
    likely = pixels[pixels.values >= FAINT]
    most = areas[column_of("high", growth.leading, "km2")].to_numpy() / fires.pixel_km2
    return areas.assign(
        expected_heading=_advance(fires, fires.active.front, likely, likely.values)[0],
        shown=growth.shown_km2.reindex(ids).to_numpy(),
        worst_case=_worst_cases(fires, pixels, most),
    )


def _worst_cases(fires: TrackedFires, pixels: Pixels, most: np.ndarray) -> np.ndarray:
    """Each fire's perimeter, if it adds the `most` pixels that it may on its likeliest ground."""
    pixels = pixels[np.argsort(2.0 * pixels.fire - pixels.values, kind="stable")]
    place = np.arange(len(pixels)) - pixels.fire.searchsorted(np.arange(len(most)))[pixels.fire]
    added = pixels[place + 0.5 < most[pixels.fire]]
    return perimeters_of(Pixels.join([fires.active.burned, added]), len(most))


def _advance(
    fires: TrackedFires, old: Pixels, new: Pixels, weights: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """From each fire's nearest old pixels to its new ones: the bearing from true north, which is
    NaN if they go all ways; and the longest step. A new fire has neither.
    """
    starts, ends = (np.column_stack([part.places, APART * part.fire]) for part in (old, new))
    tree = KDTree(starts, balanced_tree=False)
    length, nearest = tree.query(ends, distance_upper_bound=APART / 2)
    moved = np.isfinite(length)
    fire, weights = new.fire[moved], np.broadcast_to(weights, len(new))[moved]
    steps = *(ends[moved] - starts[nearest[moved]]).T[:2], length[moved]
    down, right, way = (fires.total(fire, step * weights) for step in steps)
    bearing = np.degrees(np.arctan2(right, -down)) - fires.grid.orientation(*fires.middles)[1]
    np.fmax.at(furthest := np.full(len(way), np.nan), fire, length[moved])
    return np.where(np.hypot(down, right) > way / 4, np.round(bearing) % 360, np.nan), furthest
