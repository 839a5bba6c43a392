"""Keep training, validation and test fires apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, permutations
from typing import Any

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wfxr.cube.fire import Fires, LazyCube
from wfxr.errors import InputError
from wfxr.sources.collections import Data, open_fires


@dataclass(frozen=True)
class Fold:
    """The years of one fold. With none for validation, some training fires are set aside."""

    train: tuple[int, ...]
    validation: tuple[int, ...]
    test: tuple[int, ...]

    @property
    def name(self) -> str:
        parts = {"validate": self.validation, "test": self.test}
        return "_".join(f"{key}{'+'.join(map(str, v))}" for key, v in parts.items() if v)


def leave_one_year_out(years: Sequence[int]) -> Iterator[Fold]:
    """The two-stage paper's folds."""
    if len(years) < 2:
        raise InputError(f"Leaving a year out needs two years or more; there is only {years}.")
    for test in years:
        yield Fold(tuple(year for year in years if year != test), (), (test,))


def wsts_folds(years: Sequence[int]) -> Iterator[Fold]:
    """WSTS's folds: a year to validate, one to test and the rest to train; 12 for four years."""
    if len(years) < 3:
        raise InputError(f"WSTS's folds need three years or more; there are only {years}.")
    for validation, test in permutations(years, 2):
        yield Fold(tuple(y for y in years if y not in (validation, test)), (validation,), (test,))


def split_by_ground(fires: Data, share: float = 0.15, seed: int = 0) -> tuple[Fires, Fires]:
    """Training and validation fires, such that none of one overlaps any of the other, ever.

    If all share ground, as a single fire does, their last days are the validation targets.

    Args:
        fires: Whatever `open_fires` takes, or what it returned.
        share: At most this share of the fires validates.
        seed: Chooses which.

    Returns:
        The training fires, and the validation fires.

    Examples:
        >>> fires = wfxr.open_fires([wfxr.simulate(seed, days=2, size=16) for seed in range(4)])
        >>> [len(side) for side in wfxr.split_by_ground(fires, share=0.25)]
        [3, 1]
    """
    fires = open_fires(fires)
    if all(fire.attrs.get("simulated") for fire in fires):  # each has a landscape of its own
        _, group = np.unique([fire.attrs["simulated"] for fire in fires], return_inverse=True)
    elif all("tile" in fire.attrs for fire in fires):  # only their margins overlap
        _, group = np.unique([str(fire.attrs["tile"]) for fire in fires], return_inverse=True)
    elif all(fire.grid.crs for fire in fires):
        pairs = overlaps([fire.grid.lonlat_bounds for fire in fires]).T
        graph = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(fires),) * 2)
        _, group = connected_components(graph, directed=False)
    else:  # with no place known, only the year can keep them apart
        _, group = np.unique([fire.year for fire in fires], return_inverse=True)
    sizes = np.bincount(group)
    if len(sizes) < 2:
        return _split_by_time(fires)
    chosen: list[int] = []
    for candidate in np.random.default_rng(seed).permutation(len(sizes)).tolist():
        if sizes[[*chosen, candidate]].sum() <= share * len(fires):
            chosen.append(candidate)
    held_out = np.isin(group, chosen or [sizes.argmin()])
    return Fires(compress(fires, ~held_out)), Fires(compress(fires, held_out))


def _split_by_time(fires: Sequence[LazyCube]) -> tuple[Fires, Fires]:
    def without_targets(fire: LazyCube, days: slice) -> LazyCube:
        return replace(fire, lost=fire.days[days].union(fire.lost))

    cuts = [(fire, len(fire.days) * 3 // 4) for fire in fires]
    training = Fires([without_targets(fire, slice(cut, None)) for fire, cut in cuts])
    return training, Fires([without_targets(fire, slice(cut)) for fire, cut in cuts])


def footprint(fire: LazyCube) -> list[Any]:
    """What a model file keeps to know a fire again: its days and box, or else its name."""
    days = [f"{day:%Y-%m-%d}" for day in fire.days[[0, -1]]]
    if fire.grid.crs is None or fire.attrs.get("simulated"):
        return [*days, fire.attrs.get("simulated", fire.name)]
    return [*days, [round(edge, 2) for edge in fire.grid.lonlat_bounds]]


def record_of(fires: Sequence[LazyCube]) -> dict[str, Any]:
    """What a model keeps of the fires that it was trained on."""
    return {"fires": list(map(footprint, fires)), "had_rows": any(f.has_table for f in fires)}


def seen_before(fires: Sequence[LazyCube], footprints: Sequence[Sequence[Any]]) -> list[str]:
    """The names of the fires that share both ground and days with any of the footprints."""
    everything = [*map(footprint, fires), *footprints]
    placed = [n for n, (_, _, where) in enumerate(everything) if not isinstance(where, str)]
    seen = {n for n in range(len(fires)) if everything[n] in footprints}
    for ours, theirs in np.array(placed, int)[overlaps([everything[n][2] for n in placed]).T]:
        (start, end, _), (other_start, other_end, _) = everything[ours], everything[theirs]
        if ours < len(fires) <= theirs and start <= other_end and other_start <= end:
            seen.add(ours)
    return [fires[n].name for n in sorted(seen)]


def overlaps(boxes: Sequence[Sequence[float]]) -> np.ndarray:
    """The pairs, (2, pair), of boxes in degrees that overlap, also across the 180th meridian."""
    west, south, east, north = np.reshape(boxes, (-1, 4)).T
    east = west + (east - west) % 360
    tree = shapely.STRtree(shapely.box(west, south, east, north))
    moved = (shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360))
    return np.concatenate([tree.query(shapes) for shapes in moved], axis=1)
