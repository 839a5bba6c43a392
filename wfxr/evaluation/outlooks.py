"""Score past outlooks against what was then detected: the whole scene, and each fire."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from wfxr.cube.clock import HOUR, end_of_data, last_day_before, last_overpass, list_days
from wfxr.cube.gaps import incomplete_days, stopping_early
from wfxr.cube.results import ISSUE_TIME, OUTLOOK, hours_ahead, issue_time_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid, check_aligned, north_up, on_grid_of
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.cube.windows.crops import HISTORY
from wfxr.errors import CubeError, NotYetError
from wfxr.evaluation.tally import LIKELY, tally
from wfxr.evaluation.truth import NO_HISTORY, Truth, Unfit, check_views, doubts, truth_for
from wfxr.incidents import growth
from wfxr.incidents.ground import DAY, Ground, with_fires
from wfxr.incidents.sightings import sightings_in
from wfxr.scan import Collected, Maps, is_uniform, scan

SCENE = "scene"
SPOTTING = 5  # km from a fire, within which new fire is put down to it although they never meet
TOLERANCE = 1  # km past the contour, which is within the detections' own error and size


class Pending(Unfit):
    """The horizon has not passed."""


def verify_outlooks(result: xr.Dataset, truth: Truth, *, allow_incomplete: bool) -> pd.DataFrame:
    """See `ds.fire.verify`."""
    archive = north_up(OUTLOOK.as_archive(result))
    check_aligned(archive, cube := truth_for(archive, truth))
    sightings, tables, notes = sightings_in(cube), {}, doubts(archive, cube)
    skipped: dict[tuple[type, str], list[str]] = defaultdict(list)
    for number in np.argsort(archive[ISSUE_TIME].values)[
        : archive.indexes[ISSUE_TIME].notna().sum()
    ]:
        case = Case(archive.isel({ISSUE_TIME: number}), cube, sightings, allow_incomplete)
        for step, hours in enumerate(hours_ahead(archive)):
            try:
                tables[case.issued, hours] = case.scores(step, notes)
            except Unfit as reason:
                when = f"{hours} hours from {case.issued:%Y-%m-%d %H:%M}"
                skipped[type(reason), str(reason)].append(when)
    refusals = [
        f"Not scored: {', '.join(which[-4:])}{' and others' if which[4:] else ''}, as {reason}."
        for (_, reason), which in skipped.items()
    ]
    if not tables:
        early = any(kind is Pending for kind, _ in skipped)
        raise (NotYetError if early else CubeError)(" ".join(refusals[-3:]))
    table = pd.concat(tables, names=[ISSUE_TIME, "hours", "fire"])
    table.attrs["notes"] = list(dict.fromkeys([*refusals, *notes]))
    return table


@dataclass(frozen=True, eq=False)
class Case:
    """One outlook, and the detections round it before and after."""

    outlook: xr.Dataset
    cube: xr.Dataset
    sightings: pd.DataFrame
    allow_incomplete: bool

    @cached_property
    def issued(self) -> pd.Timestamp:
        return issue_time_of(self.outlook)

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.outlook)

    @cached_property
    def ground(self) -> Ground:
        return Ground.of(self.sightings, Grid.of(self.cube), self.issued)

    @cached_property
    def promised(self) -> tuple[pd.DataFrame, np.ndarray]:
        """What was expected of each fire; and the step, row and column of each likely pixel."""
        sums, likely = growth.new_ground(self.ground, self.outlook), Collected(_likely)
        scan({OUTLOOK.variable: OUTLOOK.maps(self.outlook).variable}, [sums, likely])
        pixels = np.concatenate(likely.in_order()) + np.array(
            [0, self.grid.box.top, self.grid.box.left]
        )
        return growth.expected(self.ground, self.outlook, sums), pixels

    def scores(self, step: int, notes: list[str]) -> pd.DataFrame:
        """The scene, then each fire that was active or grew. Adds to `notes`."""
        notes += self.check_passed(step)
        skill = self._skill(step, self.end(step), notes)
        fires, new = self.growth(step)
        scene = _outcome(own := new[new["fire"] >= 0], np.full(len(own), SCENE)).reindex([SCENE])
        scene = scene.fillna({"detected_km2": 0, "overrun_km": 0}).assign(
            expected_km2=fires["expected_km2"].sum(),
            new_fires_km2=new["km2"][new["fire"] < 0].sum(),
            **skill,
        )
        table = pd.concat([fires[:0], scene, fires])
        return table.assign(
            verdict=[_scene_verdict(scene.iloc[0]), *map(_verdict, fires.itertuples())]
        )

    def end(self, step: int) -> pd.Timestamp:
        return self.issued + hours_ahead(self.outlook)[step] * HOUR

    def growth(self, step: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What each fire was expected to do and did; and the pixels of new ground."""
        hours, box = hours_ahead(self.outlook)[step], self.grid.box
        new = self._new_ground(step, self.end(step))
        if "detections_grid" not in self.outlook.attrs:
            new = new[box.holds(new["row"], new["col"])]
        expected = self.promised[0].rename(columns=lambda name: name.replace(f"_{hours}h_", "_"))
        fires = expected[["expected_km2", "low_km2", "high_km2"]].join(_outcome(new, new["fire"]))
        known = self.ground.fires
        mapped = box.holds(known["row"], known["col"]) | (fires["expected_km2"] >= 0.1)
        going = (known["status"] == "active") | fires["detected_km2"].notna()
        fires = fires[mapped & going & ~known["static"]]
        fires = fires.fillna({"detected_km2": 0, "overrun_km": 0})
        return fires.sort_values("expected_km2", ascending=False).rename(known["id"]), new

    def check_passed(self, step: int) -> list[str]:
        """A horizon has passed once its last overpass is in the data, wherever there is fire."""
        days, known_until, end = self.cube.indexes["time"], end_of_data(self.cube), self.end(step)
        if self.issued <= days[0]:
            raise Unfit(NO_HISTORY)
        recent = self.ground.pixels.loc[
            self.ground.pixels["last"] > self.issued - 3 * DAY, "lon"
        ].unique()
        middle = self.grid.lonlat(self.grid.height // 2, self.grid.width // 2)[0]
        due = last_overpass(end, recent if len(recent) else [middle]).max()
        if known_until < due:
            raise Pending(f"the detections end at {known_until:%Y-%m-%d %H:%M} UTC")
        gaps = incomplete_days(self.cube)
        if days[-1] in stopping_early(self.cube):  # that is where the data end
            del gaps[days[-1]]
        lacking = pd.DatetimeIndex([day for day in gaps if self.issued - DAY < day < end])
        if len(lacking) and not self.allow_incomplete:
            raise Unfit(f"{lacking[0]:%Y-%m-%d} looks incomplete: {gaps[lacking[0]]}")
        return [f"Scored, but INCOMPLETE: {list_days(lacking)}."] if len(lacking) else []

    def _skill(self, step: int, end: pd.Timestamp, notes: list[str]) -> dict[str, float]:
        """On ground that did not burn in the five days before, beside the two baselines."""
        seen = self.sightings[self.grid.box.holds(self.sightings["row"], self.sightings["col"])]
        before = seen[(seen["time"] <= self.issued) & (seen["time"] > self.issued - HISTORY * DAY)]
        after = seen[(seen["time"] > self.issued) & (seen["time"] <= end)]
        past = self._maps(before, HISTORY - 1 - (self.issued - before["time"]) // DAY, HISTORY)
        then = self._maps(after, np.zeros(len(after), int), 1)
        span = slice(self.issued.normalize(), last_day_before(end))
        fire = on_grid_of(self.outlook, self.cube[["active_fire"]].sel(time=span)).active_fire
        listed = sparse_source(fire.data)
        if not (listed and (self.allow_incomplete or np.isfinite(listed.background).all())):
            unseen = fire.isnull().any("time").variable & (then.variable != 1)
            then = then.copy(data=then.variable.where(~unseen).transpose(*then.dims).data)
        counts = tally(OUTLOOK.maps(self.outlook)[step], past, then)
        notes += check_views(counts, end, allow_incomplete=True)
        ap = counts.scores()["ap_new_ground"].to_numpy()
        return dict(zip(("ap", "ap_blurred_history", "ap_persistence"), ap, strict=True))

    def _maps(self, rows: pd.DataFrame, day: np.ndarray, days: int) -> xr.DataArray:
        box = self.grid.box
        pixels = np.unique(
            np.array([day, rows["row"] - box.top, rows["col"] - box.left], "int32"), axis=1
        )
        ones, nothing = np.ones(pixels.shape[1], "float32"), np.zeros((days, 1), "float32")
        maps = SparseMaps((days, *box.shape), *pixels, ones, nothing)  # type: ignore[call-arg]
        return xr.DataArray(maps.to_dask(), dims=("time", "y", "x"))

    def _new_ground(self, step: int, end: pd.Timestamp) -> pd.DataFrame:
        """Each pixel that burned for the first time: its `fire`, which is -1 for a new ignition,
        and how many km it lay `past` the 10% contour and the scar.
        """
        ground, known = self.ground, self.sightings[self.sightings["time"] <= end]
        known = with_fires(known)
        old = known["time"] <= self.issued
        new = known[~old & ~known["static"]].drop_duplicates(["row", "col"])
        scar = ground.scar[["row", "col"]]
        new = new[
            ~pd.MultiIndex.from_frame(new[["row", "col"]]).isin(pd.MultiIndex.from_frame(scar))
        ]
        moves = ground.sources_of(new["row"], new["col"])
        spotted = np.hypot(moves["down"], moves["right"]).to_numpy() * ground.pixel_km <= SPOTTING
        joined = new["fire"].isin(known["fire"][old]).to_numpy()
        likely, static = self.promised[1], np.flatnonzero(ground.fires["static"])
        edge = KDTree(np.concatenate([likely[likely[:, 0] == step, 1:], scar]))
        rows, cols = new["row"] - self.grid.box.top, new["col"] - self.grid.box.left
        return new.assign(
            fire=np.where((spotted | joined) & ~moves["fire"].isin(static), moves["fire"], -1),
            past=edge.query(new[["row", "col"]].to_numpy(float))[0] * ground.pixel_km,
            km2=self.grid.pixel_km2(rows, cols),
        )


def _likely(maps: Maps, box: Box) -> np.ndarray:
    probability = maps[OUTLOOK.variable]
    if is_uniform(probability) and not probability.flat[0] >= LIKELY:
        return np.zeros((0, 3), int)
    return np.argwhere(probability >= LIKELY) + np.array([0, box.top, box.left])


def _outcome(new: pd.DataFrame, owner: pd.Series | np.ndarray) -> pd.DataFrame:
    own = new.assign(inside=new["past"] == 0).groupby(np.asarray(owner))
    return own.agg(
        detected_km2=("km2", "sum"), caught=("inside", "mean"), overrun_km=("past", "max")
    )


def _verdict(fire: tuple) -> str:
    _, _, low, high, detected, _, overrun = fire
    if not detected:
        return "did not grow, though growth was expected" if low >= 0.14 else "did not grow"
    if detected > high:
        size = "grew more than expected"
    else:
        size = "grew less than expected" if detected < low else "grew as expected"
    if overrun <= TOLERANCE:
        return f"{size}, and kept to the 10% contour"
    return f"{size}, and ran {overrun:.1f} km past the 10% contour"


def _scene_verdict(scene: pd.Series) -> str:
    if not scene["detected_km2"]:
        return "saw no fire grow"
    share = scene["expected_km2"] / scene["detected_km2"]
    size = (
        "too little" if share < 2 / 3 else "too much" if share > 3 / 2 else "about the right amount"
    )
    return f"expected {size}; {scene['caught']:.0%} of the growth lay inside the 10% contour"
