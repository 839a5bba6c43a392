"""Score an outlook's horizons against the ground that then burned: the scene, and each fire."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from wfxr.cube.blocks import mapped
from wfxr.cube.clock import HOUR, end_of_data, last_day_before, last_overpass
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import (
    FIRE_ID,
    ISSUE_TIME,
    NEARLY_SURE,
    OF_DETECTIONS,
    OUTLOOK,
    issue_time_of,
)
from wfxr.cube.schema import follows_detections
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid, check_aligned, on_grid_of
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.cube.windows.crops import HISTORY
from wfxr.evaluation.growth import new_ground, sources, successors
from wfxr.evaluation.tally import LIKELY, tally
from wfxr.evaluation.truth import NO_HISTORY, Pending, Unfit, check_gaps, check_views, presumed_seen
from wfxr.fires.evidence import DETECTED
from wfxr.fires.expected import KEPT, ExpectedGrowth, growth_by_block
from wfxr.fires.ids import NO_FIRE, spelled
from wfxr.fires.spread import Spread, attributed
from wfxr.fires.tracked import TrackedFires, pixels_of, tracked

SCENE = "scene"
NEAR_ENOUGH = 2.5  # the factor, or else
SMALL_KM2 = 0.5  # the difference, within which a fire grew as expected
OLD_KIND = "Some outlooks are of the old kind, and forecast detections: they expect too little."
AREAS = ["expected_km2", "low_km2", "high_km2"]
NO_GROWTH = {"detected_km2": 0, "spotted_km2": 0, "overrun_km": 0}


class Horizons:
    def __init__(self, archive: xr.Dataset, cube: xr.Dataset, allow_incomplete: bool) -> None:
        check_aligned(archive, cube)
        self.archive, self.cube = archive, presumed_seen(cube)
        self.allow_incomplete = allow_incomplete
        # One morning's later times are the issue times of the next few.
        self.fires_at = lru_cache(8)(lambda time: tracked(cube, time).compute())
        self.case = lru_cache(1)(self._case)

    @staticmethod
    def label(issued: pd.Timestamp, period: pd.Timedelta) -> str:
        return f"{period // HOUR} hours from {issued:%Y-%m-%d %H:%M}"

    def scores(self, number: int, step: int, notes: list[str]) -> pd.DataFrame:
        """The scene, then each fire that was active or grew. Adds to `notes`."""
        issued = self.archive.indexes[ISSUE_TIME][number]
        period = self.archive.indexes["horizon"][step]
        if issued <= self.cube.indexes["time"][0]:
            raise Unfit(NO_HISTORY)
        doubtful = self._check_passed(case := self.case(number), end := issued + period)
        fires, new = case.growth(hours := period // HOUR, self.fires_at(end))
        skill = case.skill(step, new, self._unseen(case, end), notes)
        notes += doubtful + [OLD_KIND] * int(case.stored.coords.get(OF_DETECTIONS, 0))
        own = new[new["fire"] != NO_FIRE]
        scene = _outcome(own, np.full(len(own), SCENE)).reindex([SCENE]).fillna(NO_GROWTH)
        scene = scene.assign(
            expected_km2=fires["expected_km2"].sum(),
            new_fires_km2=new["km2"][new["fire"] == NO_FIRE].sum(),
            **skill,
        )
        has_merged = fires["later_id"].duplicated(keep=False)
        verdicts = [_scene_verdict(scene.iloc[0]), *map(_verdict, fires.itertuples(), has_merged)]
        table = pd.concat([fires[:0], scene, fires]).assign(verdict=verdicts, complete=not doubtful)
        return pd.concat({(issued, hours): table}, names=[ISSUE_TIME, "hours", "fire"])

    def _case(self, number: int) -> "Case":
        outlook = self.archive.isel({ISSUE_TIME: number})
        return Case(outlook, self.fires_at(issue_time_of(outlook)))

    def _check_passed(self, case: "Case", end: pd.Timestamp) -> list[str]:
        """A horizon has passed once its last overpass is in the data, wherever there is fire."""
        rows, grid, known_until = case.fires.rows(DETECTED), case.grid, end_of_data(self.cube)
        recent = rows["lon"][rows["time"] > case.fires.now - 72].unique()
        middle = grid.lonlat(grid.height // 2, grid.width // 2)[0]
        if known_until < last_overpass(end, recent if len(recent) else [middle]).max():
            raise Pending(f"the detections end at {known_until:%Y-%m-%d %H:%M} UTC")
        start = case.fires.issued
        return check_gaps(self.cube, start, end, self.allow_incomplete, to_the_hour=True)

    def _unseen(self, case: "Case", end: pd.Timestamp) -> xr.Variable | None:
        span = slice(case.fires.issued.normalize(), last_day_before(end))
        fire = on_grid_of(case.stored, self.cube[["active_fire"]].sel(time=span)).active_fire
        listed = sparse_source(fire.data)
        if listed and (self.allow_incomplete or np.isfinite(listed.background).all()):
            return None
        return fire.isnull().any("time").variable


@dataclass(frozen=True, eq=False)
class Case:
    """One outlook, and the fires at its issue time."""

    stored: xr.Dataset
    fires: TrackedFires

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.stored)

    @cached_property
    def _read(self) -> tuple[Spread, ExpectedGrowth]:
        """The outlook's table, and what it expects.

        A model of wfxr's gives 1 only to ground that had burned, of which it may have known more
        than the truth does. Its outlooks are known by their faint probabilities, and by ones that
        are the same at every horizon. In any other raster, a 1 is a forecast like the rest.
        """
        active, stored = self.fires.active, self.stored
        spread = Spread.of(stored, active)
        tasks = list(mapped(_has_faint, spread.blocks).values()), growth_by_block(spread)
        has_faint, parts = dask.compute(*tasks, optimize_graph=False)
        expected = ExpectedGrowth.join(spread, parts)
        is_sure = expected.pixels.values == 1
        if any(has_faint) and (is_sure == is_sure[0]).all():
            return spread, expected
        spread = Spread.of(stored.drop_vars(FIRE_ID, errors="ignore"))
        blocks = mapped(_off_burned_ground, spread.blocks, self.fires.burned)
        spread = replace(spread, blocks=mapped(attributed, blocks, active))
        return spread, ExpectedGrowth.of(spread)

    @property
    def expected(self) -> ExpectedGrowth:
        return self._read[1]

    @cached_property
    def ids(self) -> np.ndarray:
        """The outlook's own `fire_id` for each fire, and last for none."""
        return np.append(self.fires.ids_in(self.expected.burned), NO_FIRE)

    def growth(self, hours: int, later: TrackedFires) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What each fire was expected to do and did; and the pixels of new ground."""
        box, known, successor = self.grid.box, self.fires.table, successors(self.fires, later)
        new = self._new_ground(hours, later, successor)
        if not follows_detections(self.stored):
            new = new[box.holds(new["row"], new["col"])]
        ends = self.expected.expected_km2, self.expected.low_km2, self.expected.high_km2
        fires = pd.concat([end[hours] for end in ends], axis=1, keys=AREAS)
        fires = fires.join(_outcome(new, new["fire"]), how="outer").drop(NO_FIRE, errors="ignore")
        is_going = known["status"].isin(["active", "unconfirmed", "unknown"]) & ~known["static"]
        going = self.ids[:-1][is_going & box.holds(known["row"], known["col"])]
        fires = fires.reindex(fires.index.union(np.unique(going)))
        is_large = fires[["expected_km2", "detected_km2"]].max(axis=1) >= 0.1
        fires = fires[is_large | fires.index.isin(going)]
        fires = fires.fillna(NO_GROWTH | dict.fromkeys(AREAS, 0))
        fires = fires.sort_values("expected_km2", ascending=False)
        # A fire's id changes in a merge, and when VIIRS confirms what scans had seen.
        kept = pd.Series(successor, self.ids[:-1])[successor >= 0]
        became = pd.concat([kept, new[~new["is_apart"]].set_index("fire")["later"]])
        later_id = became.groupby(level=0).first().map(later.table["fire_id"])
        fires["later_id"] = spelled([later_id.get(fire, fire) for fire in fires.index])
        return fires.set_axis(spelled(fires.index)), new

    def skill(
        self, step: int, new: pd.DataFrame, unseen: xr.Variable | None, notes: list[str]
    ) -> dict[str, float]:
        """The skill on the ground that had not burned, beside that of the two baselines."""
        seen = pixels_of(self.fires.rows(DETECTED))
        seen = seen.assign(values=HISTORY - 1 - (self.fires.now - seen.values) // 24)
        # Burned ground counts as fire of the oldest day, which keeps it from being scored.
        old = Pixels.at(self.fires.burned.row, self.fires.burned.col, 0)
        past = self._maps(Pixels.join([seen[seen.values >= 0], old]), HISTORY)
        then = self._maps(Pixels.at(new["row"], new["col"], 0), 1)
        if unseen is not None:
            known = then.variable.where(~unseen | (then.variable == 1))
            then = then.copy(data=known.transpose(*then.dims).data)
        probability = OUTLOOK.maps(self.stored).copy(data=self._read[0].probability())[step]
        counts = tally(probability.where(probability < 1, 0), past, then)
        notes += check_views(counts, self.fires.issued, allow_incomplete=True)
        ap = counts.scores()["ap_new_ground"].to_numpy()
        return dict(zip(("ap", "ap_blurred_history", "ap_persistence"), ap, strict=True))

    def _maps(self, pixels: Pixels, days: int) -> xr.DataArray:
        """Daily maps of fire, from pixels whose values are their days."""
        pixels, box = pixels.within(self.grid.box), self.grid.box
        at = np.unique(np.array([pixels.values, *pixels.index(box)], "int32"), axis=1)
        ones, nothing = np.ones(at.shape[1], "float32"), np.zeros((days, 1), "float32")
        maps = SparseMaps((days, *box.shape), *at, ones, nothing)  # type: ignore[call-arg]
        return xr.DataArray(maps.to_dask(), dims=("time", "y", "x"))

    def _new_ground(self, hours: int, later: TrackedFires, successor: np.ndarray) -> pd.DataFrame:
        """Each pixel that came inside a perimeter: its `fire`, or `NO_FIRE` for a new ignition; its
        number among the `later` fires; and how many km it lay `past` the 10% contour.
        """
        new, listed = new_ground(self.fires, later), self.expected.pixels
        fire = self.ids[sources(self.fires, successor, new)]
        is_apart = ~np.isin(new.fire, successor)
        # The outlook may also have known of fires that only geostationary scans had seen.
        foreseen = np.append(listed.fire, NO_FIRE)[new.find_in(listed)]
        fire = np.where(is_apart & ~np.isin(foreseen, self.ids), foreseen, fire)
        was_unconfirmed = ~np.isin(fire, self.ids[:-1][successor >= 0])
        likely = listed[listed.values[self.expected.hours.index(hours)] >= LIKELY]
        edge = KDTree(np.concatenate([likely.places, self.fires.active.burned.places]))
        return pd.DataFrame(new.places, columns=["row", "col"]).assign(
            fire=fire,
            later=new.fire,
            is_apart=is_apart & ~was_unconfirmed,
            past=edge.query(new.places)[0] * self.grid.pixel_km,
            km2=self.grid.pixel_km2(*new.index(self.grid.box)),
        )


def _has_faint(pixels: Pixels, _: Box) -> bool:
    return bool((pixels.values[-1] < KEPT).any())


def _off_burned_ground(pixels: Pixels, _: Box, burned: Pixels) -> Pixels:
    """A block of a raster as a forecast of new ground, where no probability is quite 1."""
    pixels = pixels[pixels.find_in(burned) < 0]
    return pixels.assign(values=np.nan_to_num(pixels.values.astype("float32")).clip(0, NEARLY_SURE))


def _outcome(new: pd.DataFrame, owner: pd.Series | np.ndarray) -> pd.DataFrame:
    new = new.assign(inside=new["past"] == 0, spotted=new["km2"] * new["is_apart"])
    return new.groupby(np.asarray(owner)).agg(
        detected_km2=("km2", "sum"),
        spotted_km2=("spotted", "sum"),
        caught=("inside", "mean"),
        overrun_km=("past", "max"),
    )


def _verdict(fire: Any, has_merged: bool) -> str:
    expected, detected = fire.expected_km2, fire.detected_km2
    if has_merged and not detected:
        return "was overrun by another fire"
    if not detected:
        return "did not grow" + ", though growth was expected" * bool(expected > SMALL_KM2)
    in_range = fire.low_km2 <= detected <= fire.high_km2
    is_near = max(detected / expected, expected / detected) <= NEAR_ENOUGH if expected else False
    size = f"grew {'more' if detected > expected else 'less'} than expected"
    if in_range and (is_near or abs(detected - expected) <= SMALL_KM2):
        size = "grew as expected"
    elif in_range:
        size += " but within its range"
    if not fire.overrun_km:
        return f"{size}, and kept to the 10% contour"
    return f"{size}, and ran {fire.overrun_km:.1f} km past the 10% contour"


def _scene_verdict(scene: pd.Series) -> str:
    if not scene["detected_km2"]:
        return "saw no fire grow"
    share = scene["expected_km2"] / scene["detected_km2"]
    size = "about the right amount"
    if not 2 / 3 <= share <= 3 / 2:
        size = "too little" if share < 1 else "too much"
    return f"expected {size}; {scene['caught']:.0%} of the growth lay inside the 10% contour"
