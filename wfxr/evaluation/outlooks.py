"""Score an outlook's horizons against the ground that then burned: the scene, and each fire."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from wfxr.cube.clock import HOUR, end_of_data, last_day_before, last_overpass
from wfxr.cube.results import ISSUE_TIME, OF_DETECTIONS, OUTLOOK, issue_time_of
from wfxr.cube.schema import follows_detections
from wfxr.cube.space.grid import Grid, check_aligned, on_grid_of
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.cube.windows.crops import HISTORY
from wfxr.evaluation.tally import LIKELY, tally
from wfxr.evaluation.truth import NO_HISTORY, Pending, Unfit, check_gaps, check_views, presumed_seen
from wfxr.fires.names import NO_FIRE, spelled
from wfxr.fires.prospects import Prospects, attributed
from wfxr.fires.tracked import TrackedFires, tracked, without

SCENE = "scene"
SPOTTING = 5  # km from a fire, within which new fire is put down to it although they never meet
TOLERANCE = 1  # km past the contour, which is within the detections' own error and size
NEAR_ENOUGH = 2.5  # the factor, or else
SMALL_KM2 = 0.5  # the difference, within which a fire grew as expected
OLD_KIND = "Some outlooks are of the old kind, and forecast detections: they expect too little."
AREAS = ["expected_km2", "low_km2", "high_km2"]
NO_GROWTH = {"detected_km2": 0, "spotted_km2": 0, "overrun_km": 0}
PIXEL = ["row", "col"]


class Horizons:
    def __init__(self, archive: xr.Dataset, cube: xr.Dataset, allow_incomplete: bool) -> None:
        check_aligned(archive, cube)
        self.archive, self.cube, self.allow_incomplete = (
            archive,
            presumed_seen(cube),
            allow_incomplete,
        )
        # One morning's later times are the issue times of the next few.
        self.fires_at = lru_cache(8)(lambda time: tracked(cube, time).compute())
        self.case = lru_cache(1)(self._case)

    @staticmethod
    def label(issued: pd.Timestamp, period: pd.Timedelta) -> str:
        return f"{period // HOUR} hours from {issued:%Y-%m-%d %H:%M}"

    def scores(self, number: int, step: int, notes: list[str]) -> pd.DataFrame:
        """The scene, then each fire that was active or grew. Adds to `notes`."""
        issued, period = (
            self.archive.indexes[ISSUE_TIME][number],
            self.archive.indexes["horizon"][step],
        )
        if issued <= self.cube.indexes["time"][0]:
            raise Unfit(NO_HISTORY)
        doubtful = self._check_passed(case := self.case(number), end := issued + period)
        fires, new = case.growth(hours := period // HOUR, self.fires_at(end))
        skill = case.skill(step, new, self._unseen(case, end), notes)
        notes += doubtful + [OLD_KIND] * int(case.stored.coords.get(OF_DETECTIONS, 0))
        scene = _outcome(own := new[new["fire"] != NO_FIRE], np.full(len(own), SCENE)).reindex(
            [SCENE]
        )
        scene = scene.fillna(NO_GROWTH).assign(
            expected_km2=fires["expected_km2"].sum(),
            new_fires_km2=new["km2"][new["fire"] == NO_FIRE].sum(),
            **skill,
        )
        verdicts = [_scene_verdict(scene.iloc[0]), *map(_verdict, fires.itertuples())]
        table = pd.concat([fires[:0], scene, fires]).assign(verdict=verdicts, complete=not doubtful)
        return pd.concat({(issued, hours): table}, names=[ISSUE_TIME, "hours", "fire"])

    def _case(self, number: int) -> "Case":
        outlook = self.archive.isel({ISSUE_TIME: number})
        return Case(outlook, self.fires_at(issue_time_of(outlook)))

    def _check_passed(self, case: "Case", end: pd.Timestamp) -> list[str]:
        """A horizon has passed once its last overpass is in the data, wherever there is fire."""
        pixels, grid, known_until = case.fires.pixels, case.grid, end_of_data(self.cube)
        recent = pixels["lon"][pixels["last"] > case.fires.now - 72].unique()
        middle = grid.lonlat(grid.height // 2, grid.width // 2)[0]
        if known_until < last_overpass(end, recent if len(recent) else [middle]).max():
            raise Pending(f"the detections end at {known_until:%Y-%m-%d %H:%M} UTC")
        return check_gaps(
            self.cube, case.fires.issued, end, self.allow_incomplete, to_the_hour=True
        )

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
    def outlook(self) -> xr.Dataset:
        return attributed(self.stored, self.fires.burning)

    @cached_property
    def prospects(self) -> Prospects:
        return Prospects.of(self.outlook)

    @cached_property
    def burned(self) -> pd.DataFrame:
        """The outlook may have known of perimeters that the truth does not hold."""
        sure = self.prospects.pixels.drop(self.prospects.unburned.index)
        return pd.concat([self.fires.burning.burned[PIXEL], sure[PIXEL]]).drop_duplicates()

    def growth(self, hours: int, later: TrackedFires) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What each fire was expected to do and did; and the pixels of new ground."""
        new, box, known = self._new_ground(hours, later), self.grid.box, self.fires.table
        if not follows_detections(self.stored):
            new = new[box.holds(new["row"], new["col"])]
        ends = self.prospects.expected_km2, *self.prospects.range_km2
        fires = pd.concat([end[hours] for end in ends], axis=1, keys=AREAS)
        fires = fires.join(_outcome(new, new["fire"]), how="outer").drop(NO_FIRE, errors="ignore")
        is_going = known["status"].isin(["active", "unconfirmed", "unknown"]) & ~known["static"]
        going = self.ids[:-1][is_going & box.holds(known["row"], known["col"])]
        fires = fires.reindex(fires.index.union(np.unique(going)))
        fires = fires[
            fires.index.isin(going) | (fires[["expected_km2", "detected_km2"]].max(axis=1) >= 0.1)
        ]
        fires = fires.fillna(NO_GROWTH | dict.fromkeys(AREAS, 0)).sort_values(
            "expected_km2", ascending=False
        )
        return fires.set_axis(spelled(fires.index)), new

    @cached_property
    def ids(self) -> np.ndarray:
        """The outlook's own `fire_id` for each fire, and last for none. It may have known of
        perimeters that joined some.
        """
        sure = self.prospects.pixels.drop(self.prospects.unburned.index)
        stored = self.fires.burning.burned.merge(sure, on=PIXEL).groupby("fire")["fire_id"].first()
        ids = np.append(self.fires.table["fire_id"], NO_FIRE)
        ids[stored.index] = stored
        return ids

    def skill(
        self, step: int, new: pd.DataFrame, unseen: xr.Variable | None, notes: list[str]
    ) -> dict[str, float]:
        """On the ground that had not burned, beside the two baselines."""
        marks = self.fires.marks.query("perimeter < 0")
        seen = marks.assign(day=HISTORY - 1 - (self.fires.now - marks["time"]) // 24).query(
            "day >= 0"
        )
        # Burned ground counts as fire of the oldest day, which keeps it from being scored.
        past = self._maps(pd.concat([seen, self.burned.assign(day=0)]), HISTORY)
        then = self._maps(new.assign(day=0), 1)
        if unseen is not None:
            then = then.copy(
                data=then.variable.where(~unseen | (then.variable == 1)).transpose(*then.dims).data
            )
        probability = OUTLOOK.maps(self.outlook)[step]
        counts = tally(probability.where(probability < 1, 0), past, then)
        notes += check_views(counts, self.fires.issued, allow_incomplete=True)
        ap = counts.scores()["ap_new_ground"].to_numpy()
        return dict(zip(("ap", "ap_blurred_history", "ap_persistence"), ap, strict=True))

    def _maps(self, pixels: pd.DataFrame, days: int) -> xr.DataArray:
        box = self.grid.box
        pixels = pixels[box.holds(pixels["row"], pixels["col"])][["day", *PIXEL]]
        at = np.unique((pixels - [0, box.top, box.left]).to_numpy("int32").T, axis=1)
        ones, nothing = np.ones(at.shape[1], "float32"), np.zeros((days, 1), "float32")
        maps = SparseMaps((days, *box.shape), *at, ones, nothing)  # type: ignore[call-arg]
        return xr.DataArray(maps.to_dask(), dims=("time", "y", "x"))

    def _new_ground(self, hours: int, later: TrackedFires) -> pd.DataFrame:
        """Each pixel that came inside a perimeter: its `fire`, or `NO_FIRE` for a new ignition, and
        how many km it lay `past` the 10% contour.
        """
        fires, km = self.fires, self.grid.pixel_km
        new = without(later.grown_since(fires.now), self.burned, PIXEL)
        new = new[~later.table["static"].to_numpy()[new["fire"]]]
        # A fire keeps what it adds, unless it has merged with another.
        before = fires.marks["fire"][: len(fires.detections)].where(~fires.marks["static"]).dropna()
        earlier = (
            before.groupby(later.marks["fire"])
            .agg(["min", "max"])
            .reindex(new["fire"])
            .to_numpy()
            .T
        )
        likeliest, gap = fires.burning.likeliest(new["row"].to_numpy(), new["col"].to_numpy())
        comes_from_one = np.isfinite(earlier[0]) | (gap * km <= SPOTTING)
        fire = np.select([earlier[0] == earlier[1], comes_from_one], [earlier[0], likeliest], -1)
        # The outlook may also have known of fires that only geostationary scans had seen.
        listed = self.prospects.pixels.astype({"fire_id": "Int64"})
        foreseen = new[PIXEL].merge(listed, "left")["fire_id"].fillna(NO_FIRE).to_numpy("int64")
        unconfirmed = ~np.isin(foreseen, self.ids)
        likely = self.prospects.pixels[self.prospects.pixels[hours] >= LIKELY]
        edge = KDTree(np.concatenate([likely[PIXEL], self.burned]))
        return new.assign(
            fire=np.where(unconfirmed & np.isnan(earlier[0]), foreseen, self.ids[fire.astype(int)]),
            is_apart=np.isnan(earlier[0]),
            past=edge.query(new[PIXEL].to_numpy(float))[0] * km,
            km2=self.grid.pixel_km2(
                new["row"] - self.grid.box.top, new["col"] - self.grid.box.left
            ),
        )


def _outcome(new: pd.DataFrame, owner: pd.Series | np.ndarray) -> pd.DataFrame:
    own = new.assign(inside=new["past"] == 0, spotted=new["km2"] * new["is_apart"]).groupby(
        np.asarray(owner)
    )
    return own.agg(
        detected_km2=("km2", "sum"),
        spotted_km2=("spotted", "sum"),
        caught=("inside", "mean"),
        overrun_km=("past", "max"),
    )


def _verdict(fire: Any) -> str:
    expected, detected = fire.expected_km2, fire.detected_km2
    if not detected:
        return (
            "did not grow, though growth was expected" if expected > SMALL_KM2 else "did not grow"
        )
    in_range = fire.low_km2 <= detected <= fire.high_km2
    is_near = max(detected / expected, expected / detected) <= NEAR_ENOUGH if expected else False
    size = f"grew {'more' if detected > expected else 'less'} than expected"
    if in_range and (is_near or abs(detected - expected) <= SMALL_KM2):
        size = "grew as expected"
    elif in_range:
        size += " but within its range"
    if fire.overrun_km <= TOLERANCE:
        return f"{size}, and kept to the 10% contour"
    return f"{size}, and ran {fire.overrun_km:.1f} km past the 10% contour"


def _scene_verdict(scene: pd.Series) -> str:
    if not scene["detected_km2"]:
        return "saw no fire grow"
    share = scene["expected_km2"] / scene["detected_km2"]
    size = (
        "too little" if share < 2 / 3 else "too much" if share > 3 / 2 else "about the right amount"
    )
    return f"expected {size}; {scene['caught']:.0%} of the growth lay inside the 10% contour"
