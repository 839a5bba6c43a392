"""Tell wildfires from other heat in a table of detections, by how each behaves over days."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from wfxr.cube.clock import hours_of, is_night
from wfxr.fires.tracking import distinct, groups_of, pairs_within, positions, track

SPOT_KM, SITE_KM = 0.5, 1.5  # within which heat is in the same spot, or on the same site
NEARBY_KM = 8.0  # from a wide wildfire, within which heat may be a part of it
WIDE_CELLS = 50  # of SPOT_KM, about 8 km²; the largest steelworks show less in a week
ESTABLISHED_DAYS, ESTABLISHED_NIGHTS = 28, 5
SUMMIT = 3.0  # km from a volcano's vent


def is_static(table: pd.DataFrame) -> np.ndarray:
    """Whether each detection comes from a source that stays put: industry, a flare, a volcano.

    A spot is static if it has been hot for four weeks, or is a regular part of a steady site.
    It is fire all the same while a fire surrounds it, and if it came with a wide wildfire: for
    good inside the scar, and for four weeks nearby unless it shows few detections.
    Eruptions come and go as fires do, so volcanoes are known by their places.
    """
    if table.empty:
        return np.zeros(0, bool)
    hours, place = hours_of(table["time"].to_numpy()), positions(table["lon"], table["lat"])
    day = np.round(hours / 3) / 8  # eighths add up exactly, in any order
    night = is_night(hours % 24, table["lon"].to_numpy())
    cell, cells = distinct(np.floor(place / SPOT_KM))
    a, b = pairs_within(cells, SITE_KM / SPOT_KM)
    rows = _spot_history(place, day, night).assign(
        day=day,
        night=night,
        cell=cell,
        site=groups_of(a, b, len(cells))[cell],
        frp=table["frp"].to_numpy(float),
        on_volcano=pd.notna(volcano_at(table)),
    )
    site = _judge_sites(rows).iloc[rows["site"]].reset_index(drop=True)
    established = (rows["span"] >= ESTABLISHED_DAYS) & (rows["nights"] >= ESTABLISHED_NIGHTS)
    regular = site["steady"] & (rows["span"] >= 0.3 * site["span"])
    # A stray detection of a plant must not make a new fire in that spot look old.
    static = np.array((established | regular) & (rows["nights"] >= 0.15 * site["nights"]))

    wildfire = ~static & (site["wide"] & ~site["steady"]).to_numpy()
    arrival = _arrival(place[static], place[wildfire], day[wildfire])
    kindled = rows["first"].to_numpy()[static] > arrival["day"] - ESTABLISHED_DAYS
    doubtful = (site["busy"] & ~established).to_numpy()[static]
    static[static] = ~(kindled & (arrival["in_scar"] | doubtful))

    event = np.column_stack([place, day])  # a day counts as a kilometre
    static[static] = ~_nearest(event[static], event[~static], SITE_KM)[2]
    return static | site["volcano"].to_numpy()


def volcano_at(table: pd.DataFrame, reach: float = SUMMIT) -> np.ndarray:
    """For each row, the name of the restless volcano within `reach` km, or None."""
    volcanoes = _volcanoes()
    vents = KDTree(positions(volcanoes["lon"], volcanoes["lat"]))
    _, nearest = vents.query(positions(table["lon"], table["lat"]), distance_upper_bound=reach)
    return np.array([*volcanoes["name"], None], object)[nearest]


def find_burns(table: pd.DataFrame) -> pd.DataFrame:
    """Group detections into burns, and say which are wildfires: columns `burn` and `wildfire`.

    A wildfire lasts, and each day burns on from where it was. Crop and pile burns are out within
    a day or two, even where field after field is lit.
    """
    day = (hours_of(table["time"].to_numpy()) // 24).astype(int)
    burn = track(table["lon"].to_numpy(), table["lat"].to_numpy(), day)
    now = np.column_stack([positions(table["lon"], table["lat"]), day * 10.0])
    gap, _ = KDTree(now).query(now - [0, 0, 0, 10], distance_upper_bound=1)
    burns = pd.DataFrame({"burn": burn, "day": day, "continues": np.isfinite(gap)}).groupby("burn")
    wild = (burns.size() >= 30) & (burns["day"].nunique() >= 3) & (burns["continues"].mean() >= 0.2)
    return pd.DataFrame({"burn": burn, "wildfire": wild.to_numpy()[burn]}, index=table.index)


def _spot_history(place: np.ndarray, day: np.ndarray, night: np.ndarray) -> pd.DataFrame:
    """For each row's spot: its `first` day, the `span` of days to its last, and hot `nights`."""
    cell, cells = distinct(np.floor(place / (SPOT_KM / 2)))
    a, b = pairs_within(cells, 2)
    near = sparse.coo_array((np.ones(len(a), bool), (a, b)), (len(cells),) * 2)
    near = (near + near.T + sparse.eye_array(len(cells), dtype=bool)).tocsr()
    days = pd.Series(day).groupby(cell)
    first = np.minimum.reduceat(days.min().to_numpy()[near.indices], near.indptr[:-1])
    last = np.maximum.reduceat(days.max().to_numpy()[near.indices], near.indptr[:-1])
    hot = near @ sparse.csr_array((night, (cell, pd.factorize(day // 1)[0])))
    history = {"first": first, "span": last - first, "nights": hot.sum(axis=1)}
    return pd.DataFrame({name: values[cell] for name, values in history.items()})


def _judge_sites(rows: pd.DataFrame) -> pd.DataFrame:
    """A site is `steady` if its spots are hot for nearly as long as it is, and it does not spread.

    The wider or stronger it is, the more days that takes. `busy` is over 3 detections a night.
    """
    sites = rows.groupby("site")
    start, end = sites["day"].min(), sites["day"].max()
    new = rows["first"] > ((start + end) / 2).to_numpy()[rows["site"]]
    new_cells = rows["cell"].where(new).groupby(rows["site"]).nunique()
    spreads = (new_cells >= 6) & (new.groupby(rows["site"]).mean() > 0.1)

    cells = sites["cell"].nunique()
    mean, most = sites[["span", "night", "on_volcano"]].mean(), sites[["frp", "nights"]].max()
    intense = (cells > WIDE_CELLS) | (most["frp"] > 85)  # MW
    days = np.select([intense, cells > 20, most["frp"] < 5], [5.2, 3, 1.5], 2.5)
    span = end - start - 1  # less a day, which cloud may hide
    lasts = mean["span"] > np.maximum(days, np.where(intense, 1.0, 0.8) * span)
    return pd.DataFrame(
        {
            "steady": lasts & (mean["night"] > 0.4) & ~spreads,
            "wide": cells > WIDE_CELLS,
            "busy": sites.size() > 3 * most["nights"],
            "volcano": mean["on_volcano"] > 0.3,
            "span": span,
            "nights": most["nights"],
        }
    )


def _arrival(place: np.ndarray, burned: np.ndarray, day: np.ndarray) -> pd.DataFrame:
    """The `day` on which the ground near each place burned, or NaN, and if it is `in_scar`."""
    cell, cells = distinct(np.floor(burned))
    spot, spots = distinct(np.floor(place / (SPOT_KM / 2)))
    gap, nearest, surrounded = _nearest((spots + 0.5) * SPOT_KM / 2, cells + 0.5, NEARBY_KM)
    days = np.append(pd.Series(day).groupby(cell).median(), np.nan)[nearest]
    in_scar = surrounded | (gap[:, 0] < SITE_KM)
    return pd.DataFrame({"day": pd.DataFrame(days).median(axis=1), "in_scar": in_scar}).iloc[spot]


def _nearest(points: np.ndarray, others: np.ndarray, km: float) -> tuple[np.ndarray, ...]:
    """The distances and indices of the nearest others within `km`, and if they lie all round."""
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    gap, nearest = tree.query(points, 24, distance_upper_bound=km)
    many = np.isfinite(gap[:, 7])
    offset = np.vstack([others[:, :3], np.full(3, np.nan)])[nearest[many]] - points[many, None, :3]
    direction = offset / (np.linalg.norm(offset, axis=2, keepdims=True) + 1e-9)
    surrounded = many.copy()
    surrounded[many] = np.linalg.norm(np.nanmean(direction, axis=1), axis=1) < 0.5
    return gap, nearest, surrounded


@cache
def _volcanoes() -> pd.DataFrame:
    with (files("wfxr.fires") / "volcanoes.csv").open("rb") as file:
        return pd.read_csv(file, comment="#")
