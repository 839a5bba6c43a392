"""Tell wildfires from other heat in a table of detections, by how each behaves over days."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from wfxr.cube.clock import day_numbers, is_night
from wfxr.cube.space.grid import PIXEL
from wfxr.incidents.tracking import EARTH_RADIUS, distinct, neighbours_of, positions, track

SPOT, SITE = 0.5, 1.5  # km, within which heat is in the same spot, or on the same site
WIDE = 8.0  # km² of pixels; the largest steelworks show less in a week
NEARBY = 8.0  # km from a wide wildfire, within which heat is most often a part of it
MONTH = 30  # days
PIXEL_KM = PIXEL / 1000
SUMMIT = 3.0  # km from a volcano's vent


def is_static(table: pd.DataFrame, *, if_in_doubt: bool = False) -> np.ndarray:
    """Whether each detection comes from a source that stays put: industry, a flare, a volcano.

    A wildfire uses up its fuel and moves on. On a static site each spot is hot for nearly as long
    as the whole site is, and by night too. The fainter the site, the fewer days settle that.
    A creeping fire can pass that test for weeks, so a site that is wide, or lies beside a wide
    wildfire, is in doubt until it has lasted a month.
    Eruptions come and go as fires do, so volcanoes are known by their places.
    """
    place, day = positions(table), day_numbers(table["day"])
    cell_of_row, cells = distinct(np.floor(place / (2 * SPOT)))
    site = connected_components(neighbours_of(cells, SITE / (2 * SPOT)), directed=False)[1]
    site_of_row = site[cell_of_row]
    rows = pd.DataFrame(
        {
            "day": day,
            "night": is_night(table["hour"].to_numpy(), table["lon"].to_numpy()),
            "frp": table["frp"].to_numpy(),
            "hot_for": _days_hot(place, day),
            "on_volcano": pd.notna(volcano_at(table)),
        }
    )
    sites = rows.groupby(site_of_row)
    mean, strongest = sites.mean(), sites["frp"].max()
    span = sites["day"].max() - sites["day"].min()
    days_needed = np.select([strongest < 5, strongest > 85], [1.5, MONTH], 2.5)  # by MW
    stays = (mean["hot_for"] > np.maximum(0.7 * span, days_needed)) & (mean["night"] > 0.4)
    if not if_in_doubt:
        pixels = np.bincount(site_of_row[_first_in_pixel(table)], minlength=len(span))
        wide = pixels * PIXEL_KM**2 > WIDE
        wildfires = KDTree(cells[(wide & ~stays.to_numpy())[site]] * 2 * SPOT)
        gap, _ = wildfires.query(cells * 2 * SPOT, distance_upper_bound=NEARBY)
        beside = np.bincount(site, np.isfinite(gap)) > 0
        stays &= ~(wide | beside) | (mean["hot_for"] > MONTH)
    return (stays | (mean["on_volcano"] > 0.3)).to_numpy()[site_of_row]


def volcano_at(table: pd.DataFrame, reach: float = SUMMIT) -> np.ndarray:
    """For each row, the name of the restless volcano within `reach` km, or None."""
    volcanoes = _volcanoes()
    _, nearest = KDTree(positions(volcanoes)).query(positions(table), distance_upper_bound=reach)
    return np.array([*volcanoes["name"], None], object)[nearest]


def find_burns(table: pd.DataFrame) -> pd.DataFrame:
    """Group detections into burns, and say which are wildfires: columns `burn` and `wildfire`.

    A wildfire lasts, and each day burns on from where it was. Crop and pile burns are out within
    a day or two, even where field after field is lit.
    """
    burn, day = track(table), day_numbers(table["day"])
    now = np.column_stack([positions(table), day * 10.0])
    gap, _ = KDTree(now).query(now - [0, 0, 0, 10], distance_upper_bound=1)
    burns = pd.DataFrame({"burn": burn, "day": day, "continues": np.isfinite(gap)}).groupby("burn")
    wild = (burns.size() >= 30) & (burns["day"].nunique() >= 3) & (burns["continues"].mean() >= 0.2)
    return pd.DataFrame({"burn": burn, "wildfire": wild.to_numpy()[burn]}, index=table.index)


def _first_in_pixel(table: pd.DataFrame) -> np.ndarray:
    """Whether each row is the first in its pixel, on a rough grid that suits any place."""
    north, east = (EARTH_RADIUS * np.radians(table[name]) for name in ("lat", "lon"))
    east *= np.cos(np.radians(table["lat"].round()))
    return ~pd.concat([north // PIXEL_KM, east // PIXEL_KM], axis=1).duplicated().to_numpy()


def _days_hot(place: np.ndarray, day: np.ndarray) -> np.ndarray:
    """The days from the first to the last detection in each row's spot."""
    cell_of_row, cells = distinct(np.floor(place / (SPOT / 2)))
    near, days = neighbours_of(cells, 2), pd.Series(day).groupby(cell_of_row)
    first = np.minimum.reduceat(days.min().to_numpy()[near.indices], near.indptr[:-1])
    last = np.maximum.reduceat(days.max().to_numpy()[near.indices], near.indptr[:-1])
    return (last - first)[cell_of_row]


@cache
def _volcanoes() -> pd.DataFrame:
    with (files("wfxr.incidents") / "volcanoes.csv").open("rb") as file:
        return pd.read_csv(file, comment="#")
