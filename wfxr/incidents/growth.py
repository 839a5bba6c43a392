"""How much new ground each fire reached in the last day, and how much an outlook expects."""

from collections.abc import Sequence
from functools import cache, partial, reduce
from importlib.resources import files

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from wfxr.cube.results import OUTLOOK, hours_ahead
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.incidents.ground import DAY, Ground
from wfxr.scan import Collected, Maps, is_uniform

QUAD = 4  # pixels a side, over which probabilities are summed before they are shared out
ESTABLISHED = 2 * DAY  # since a fire's first detection; most younger ones are out in a day
APART = 1e6  # pixels, by which fires are held apart in a search for the nearest pixel


def last_day(ground: Ground) -> pd.DataFrame:
    """By fire: `growth_km2`, and the `heading` and length of its advance."""
    is_new = ground.pixels["first"] > ground.issued - DAY
    new, old = (
        part[["row", "col", "fire"]].to_numpy() * [1, 1, APART]
        for part in (ground.pixels[is_new], ground.pixels[~is_new])
    )
    tree, fire = KDTree(old, balanced_tree=False), ground.pixels["fire"][is_new].to_numpy()
    distance, nearest = tree.query(new, distance_upper_bound=APART / 2)
    moved = np.isfinite(distance)  # a new fire has come from nowhere
    down, right, _ = (new[moved] - old[nearest[moved]]).T
    moves = pd.DataFrame({"fire": fire[moved], "down": down, "right": right})
    furthest = pd.Series(distance[moved]).groupby(fire[moved]).max()
    return pd.DataFrame(
        {
            "growth_km2": ground.total(fire) * ground.pixel_km2,
            "heading": ground.heading(moves),
            "advance_km": furthest.reindex(ground.fires.index) * ground.pixel_km,
        }
    )


def new_ground(ground: Ground, outlook: xr.Dataset) -> Collected:
    """A product that sums an outlook over the ground that has not burned, for `expected`."""
    box = Grid.of(outlook).box
    rows, cols = ground.scar["row"] - box.top, ground.scar["col"] - box.left
    return Collected(partial(_by_quad, rows.to_numpy("int32"), cols.to_numpy("int32")))


def expected(ground: Ground, outlook: xr.Dataset, sums: Collected) -> pd.DataFrame:
    """By fire and horizon: the new area, and the range that holds it four times in five."""
    box, hours = Grid.of(outlook).box, hours_ahead(outlook)
    row, col, pixels = (np.concatenate(parts) for parts in zip(*sums.in_order(), strict=True))
    moves = ground.sources_of(row + box.top, col + box.left)
    columns, established = {}, is_established(ground)
    for step, horizon in enumerate(hours):
        mean = ground.total(moves["fire"], pixels[:, step]) * ground.pixel_km2
        columns[f"expected_{horizon}h_km2"] = mean
        low, high = growth_range(mean, horizon, established)
        columns[f"low_{horizon}h_km2"], columns[f"high_{horizon}h_km2"] = low, high
    columns["expected_heading"] = ground.heading(moves, pixels[:, leading_step(hours)])
    return pd.DataFrame(columns)


def is_established(ground: Ground) -> np.ndarray:
    return (ground.issued - ground.fires["first_detection"] > ESTABLISHED).to_numpy()


def growth_range(expected_km2: np.ndarray, hours: int, established: np.ndarray) -> np.ndarray:
    """The 10th and 90th percentiles of what such fires did when so much was expected of them."""
    at, ratios = np.log(np.maximum(expected_km2, 1e-9)), np.zeros((2, len(expected_km2)))
    for group, knots in _ranges().query(f"hours == {hours}").groupby("established"):
        own, known = established == group, knots["expected_km2"]
        for ratio, end in zip(ratios, ("low", "high"), strict=True):
            ratio[own] = np.interp(at[own], np.log(known), knots[end] / known)
    ratios[1] = ratios[1].clip(min=1)  # a speck's rare runs can lift its mean past the 90th
    return ratios * expected_km2


def leading_step(hours: Sequence[int]) -> int:
    """The horizon that fires are ranked by: the one nearest to a day."""
    return int(np.abs(np.subtract(hours, 24)).argmin())


def _by_quad(rows: np.ndarray, cols: np.ndarray, maps: Maps, box: Box) -> tuple[np.ndarray, ...]:
    """The middle of each quad with any probability, and its sum by horizon without the scar."""
    probability = maps[OUTLOOK.variable]
    if is_uniform(probability) and not probability.flat[0] > 0:
        return np.zeros(0), np.zeros(0), np.zeros((0, len(probability)))
    if box.height % QUAD or box.width % QUAD:
        probability = np.pad(probability, [(0, 0), (0, -box.height % QUAD), (0, -box.width % QUAD)])
    lines = reduce(np.add, (probability[:, n::QUAD] for n in range(QUAD)))
    sums = reduce(np.add, (lines[..., n::QUAD] for n in range(QUAD)))
    row, col = np.nonzero(sums[-1] > 0)
    inside = box.holds(rows, cols)
    burned = np.unique([rows[inside] - box.top, cols[inside] - box.left], axis=1)
    np.subtract.at(sums, (slice(None), *(burned // QUAD)), probability[:, *burned])  # type: ignore[arg-type]
    middle = (QUAD - 1) / 2
    return (
        box.top + QUAD * row + middle,
        box.left + QUAD * col + middle,
        sums[:, row, col].T.clip(0),
    )


@cache
def _ranges() -> pd.DataFrame:
    with (files("wfxr.incidents") / "growth_range.csv").open("rb") as file:
        return pd.read_csv(file, comment="#")
