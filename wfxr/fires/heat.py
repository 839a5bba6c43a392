"""Tell wildfires from other heat in a table of detections, by how each behaves over days."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from wfxr.cube.clock import hours_of, is_night
from wfxr.fires.tracking import distinct, groups_of, pairs_within, positions, track

SPOT_KM, SITE_KM = 0.5, 1.5  # within which heat is in the same spot, or on the same site
FINE_KM = SPOT_KM / 2  # to which places are rounded, so that a spot is about round
NEARBY_KM = 8.0  # from a wide wildfire, within which heat may be a part of it
SUMMIT = 3.0  # km from a volcano's vent
VOLCANIC_SHARE = 0.3  # of a site's detections, on a summit: lava flows take the rest further

# No wildfire keeps one spot hot for so long. Nights count, as glint and crop burns are by day.
ESTABLISHED_DAYS, ESTABLISHED_NIGHTS = 28, 5
# A spot's least shares of its site's days and nights. With less it is a stray detection of a
# plant, which must not make a new fire in that spot look old.
REGULAR_SHARE, REGULAR_NIGHT_SHARE = 0.3, 0.15

# A site's size in cells of SPOT_KM. Wide is about 8 km²: the largest steelworks show less in a
# week. The larger or stronger a site, the more it is like a fire, and the longer it must last.
LARGE_CELLS, WIDE_CELLS = 20, 50
FAINT_MW, INTENSE_MW = 5, 85  # its strongest detection
FAINT_DAYS, USUAL_DAYS, LARGE_DAYS, INTENSE_DAYS = 1.5, 2.5, 3, 5.2  # that its spots must last
# They must also last for this share of its life, where a fire's front moves on.
USUAL_LIFE_SHARE, INTENSE_LIFE_SHARE = 0.8, 1.0
STEADY_NIGHT_SHARE = 0.4  # of its detections: industry shows best by night, and fire by day
# A site spreads if the later half of its life brings so many new cells, with this share of its
# detections. Fewer are the scatter in a detection's position.
SPREAD_CELLS, SPREAD_SHARE = 6, 0.1
BUSY_DETECTIONS = 3  # a night; a lone flare or kiln shows no more

# Fire surrounds a place if enough of the nearest detections lie all round it. The mean of their
# directions then has a length near 0, where it is near 1 if they lie to one side.
NEIGHBOURS, LEAST_NEIGHBOURS, ONE_SIDED = 24, 8, 0.5

# A wildfire has this many detections and days, and this share of its detections lie within
# `CONTINUES_KM` of one of the day before. Crop and pile burns have less.
WILD_DETECTIONS, WILD_DAYS, WILD_CONTINUING_SHARE, CONTINUES_KM = 30, 3, 0.2, 1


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
    with ThreadPoolExecutor(1) as meanwhile:  # SciPy lets go of the GIL
        history = meanwhile.submit(_spot_history, place, day, night)
        cell, cells = distinct(np.floor(place / SPOT_KM))
        a, b = pairs_within(cells, SITE_KM / SPOT_KM)
        site_of_cell = groups_of(a, b, len(cells))
        del a, b  # they take more memory than all the rows
        on_volcano = _nearest_vent(place, SUMMIT) < len(_volcanoes())
    rows = history.result().assign(day=day, night=night, cell=cell, site=site_of_cell[cell])
    rows = rows.assign(frp=table["frp"].to_numpy(float), on_volcano=on_volcano)
    site = _judge_sites(rows, site_of_cell).iloc[rows["site"]].reset_index(drop=True)
    established = (rows["span"] >= ESTABLISHED_DAYS) & (rows["nights"] >= ESTABLISHED_NIGHTS)
    regular = site["steady"] & (rows["span"] >= REGULAR_SHARE * site["span"])
    often = rows["nights"] >= REGULAR_NIGHT_SHARE * site["nights"]
    static = np.array((established | regular) & often)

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
    nearest = _nearest_vent(positions(table["lon"], table["lat"]), reach)
    return np.array([*_volcanoes()["name"], None], object)[nearest]


def find_burns(table: pd.DataFrame) -> pd.DataFrame:
    """Group detections into burns, and say which are wildfires: columns `burn` and `wildfire`.

    A wildfire lasts, and each day burns on from where it was. Crop and pile burns are out within
    a day or two, even where field after field is lit.
    """
    day = (hours_of(table["time"].to_numpy()) // 24).astype(int)
    burn = track(table["lon"].to_numpy(), table["lat"].to_numpy(), day)
    apart = 10.0 * CONTINUES_KM  # between days, so that only those of one day are within reach
    now = np.column_stack([positions(table["lon"], table["lat"]), day * apart])
    gap, _ = KDTree(now).query(now - [0, 0, 0, apart], distance_upper_bound=CONTINUES_KM)
    burns = pd.DataFrame({"burn": burn, "day": day, "continues": np.isfinite(gap)}).groupby("burn")
    wild = (burns.size() >= WILD_DETECTIONS) & (burns["day"].nunique() >= WILD_DAYS)
    wild &= burns["continues"].mean() >= WILD_CONTINUING_SHARE
    return pd.DataFrame({"burn": burn, "wildfire": wild.to_numpy()[burn]}, index=table.index)


def _nearest_vent(place: np.ndarray, reach: float) -> np.ndarray:
    """Each place's row in the table of volcanoes, or that table's length if none is in reach."""
    vents = KDTree(positions(_volcanoes()["lon"], _volcanoes()["lat"]))
    return vents.query(place, distance_upper_bound=reach)[1]


def _spot_history(place: np.ndarray, day: np.ndarray, night: np.ndarray) -> pd.DataFrame:
    """For each row's spot: its `first` day, the `span` of days to its last, and hot `nights`."""
    cell, cells = distinct(np.floor(place / FINE_KM))
    a, b = pairs_within(cells, SPOT_KM / FINE_KM).astype("int32")  # which halves their memory
    near = sparse.csr_array((np.ones(len(a), bool), (a, b)), (len(cells),) * 2)
    near = near + near.T + sparse.eye_array(len(cells), dtype=bool, format="csr")
    days = pd.Series(day).groupby(cell)
    first = np.minimum.reduceat(days.min().to_numpy()[near.indices], near.indptr[:-1])
    last = np.maximum.reduceat(days.max().to_numpy()[near.indices], near.indptr[:-1])
    hot = near @ sparse.csr_array((night, (cell, pd.factorize(day // 1)[0])))
    history = {"first": first, "span": last - first, "nights": hot.sum(axis=1)}
    return pd.DataFrame({name: values[cell] for name, values in history.items()})


def _judge_sites(rows: pd.DataFrame, site_of_cell: np.ndarray) -> pd.DataFrame:
    """A site is `steady` if its spots are hot for nearly as long as it is, and it does not spread.

    The wider or stronger it is, the more days that takes.
    """
    sites = rows.groupby("site")
    start, end = sites["day"].min(), sites["day"].max()
    new = rows["first"] > ((start + end) / 2).to_numpy()[rows["site"]]
    new_cells = np.bincount(site_of_cell, np.bincount(rows["cell"], new) > 0)
    spreads = (new_cells >= SPREAD_CELLS) & (new.groupby(rows["site"]).mean() > SPREAD_SHARE)

    cells = np.bincount(site_of_cell)
    mean, most = sites[["span", "night", "on_volcano"]].mean(), sites[["frp", "nights"]].max()
    intense = (cells > WIDE_CELLS) | (most["frp"] > INTENSE_MW)
    kinds = [intense, cells > LARGE_CELLS, most["frp"] < FAINT_MW]
    days = np.select(kinds, [INTENSE_DAYS, LARGE_DAYS, FAINT_DAYS], USUAL_DAYS)
    span = end - start - 1  # less a day, which cloud may hide
    life = np.where(intense, INTENSE_LIFE_SHARE, USUAL_LIFE_SHARE) * span
    lasts = mean["span"] > np.maximum(days, life)
    return pd.DataFrame({"span": span, "nights": most["nights"]}).assign(
        steady=lasts & (mean["night"] > STEADY_NIGHT_SHARE) & ~spreads,
        wide=cells > WIDE_CELLS,
        busy=sites.size() > BUSY_DETECTIONS * most["nights"],
        volcano=mean["on_volcano"] > VOLCANIC_SHARE,
    )


def _arrival(place: np.ndarray, burned: np.ndarray, day: np.ndarray) -> pd.DataFrame:
    """The `day` on which the ground near each place burned, or NaN, and if it is `in_scar`."""
    cell, cells = distinct(np.floor(burned))
    spot, spots = distinct(np.floor(place / FINE_KM))
    gap, nearest, surrounded = _nearest((spots + 0.5) * FINE_KM, cells + 0.5, NEARBY_KM)
    days = np.append(pd.Series(day).groupby(cell).median(), np.nan)[nearest]
    in_scar = surrounded | (gap[:, 0] < SITE_KM)
    return pd.DataFrame({"day": pd.DataFrame(days).median(axis=1), "in_scar": in_scar}).iloc[spot]


def _nearest(points: np.ndarray, others: np.ndarray, km: float) -> tuple[np.ndarray, ...]:
    """The distances and indices of the nearest others within `km`, and if they lie all round."""
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    gap, nearest = tree.query(points, NEIGHBOURS, distance_upper_bound=km, workers=-1)
    many = np.isfinite(gap[:, LEAST_NEIGHBOURS - 1])
    offset = np.vstack([others[:, :3], np.full(3, np.nan)])[nearest[many]] - points[many, None, :3]
    direction = offset / (np.linalg.norm(offset, axis=2, keepdims=True) + 1e-9)
    surrounded = many.copy()
    surrounded[many] = np.linalg.norm(np.nanmean(direction, axis=1), axis=1) < ONE_SIDED
    return gap, nearest, surrounded


@cache
def _volcanoes() -> pd.DataFrame:
    with (files("wfxr.fires") / "volcanoes.csv").open("rb") as file:
        return pd.read_csv(file, comment="#")
