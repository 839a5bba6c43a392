"""What a picture of fire shows: which days, and which parts of the scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import end_of_data, hours_of, last_day_before
from wfxr.cube.pixels import painted
from wfxr.cube.results import OUTLOOK, detected_between, is_attributed, kind_of
from wfxr.cube.schema import as_observed, as_seen, standardise
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid, north_up, on_grid_of
from wfxr.cube.sparse import sparse_source
from wfxr.cube.windows.crops import window_start
from wfxr.fires.ranking import Cluster, clusters_of, fires_of
from wfxr.fires.tracked import tracked

LEAST_PIXELS, MOST_PIXELS = 48, 512  # a side that a panel shows
MAPS = "seen", "filled", "probability", "burned", "scar"  # of a subject
Frame = dict[str, slice]


@dataclass(frozen=True, eq=False)
class Subject:
    """Maps over (time, y, x) on one grid. Those that were not given have no days."""

    seen: xr.DataArray  # 1, 0 or NaN
    filled: xr.DataArray  # a probability where it was reconstructed, and NaN elsewhere
    probability: xr.DataArray
    burned: xr.DataArray  # within each step of the result, as far as the truth reaches
    titles: list[str]  # of the steps
    static: xr.DataArray | None
    simulated: bool
    outlook: xr.Dataset | None  # if it knows its fires
    scar: xr.DataArray | None = None  # (y, x): true where ground burned before the result

    @classmethod
    def of(
        cls, ds: xr.Dataset, history: xr.Dataset | None, truth: xr.Dataset | None, days: int | None
    ) -> Subject:
        """From a cube's last `days`, or a forecast after the last days of its `history`."""
        ds = north_up(ds)
        if kind := kind_of(ds):
            spans, titles = kind.spans(ds), kind.titles(ds)
            probability = kind.maps(ds).reset_coords(drop=True).rename({kind.step: "time"})
            probability = probability.assign_coords(time=[end for _, end in spans])
            probability = Grid.of(ds).label(probability)
            past = xr.Dataset({"active_fire": probability[:0]})
            if history is not None:
                past = _until(on_grid_of(ds, standardise(history)), spans[0][0])
        else:
            past, spans, titles = standardise(ds), [], []
            probability = past.active_fire.isel(member=0, missing_dims="ignore")[:0]
        past = past.isel(member=0, missing_dims="ignore").isel(time=slice(days and -days, None))
        seen, burned = as_seen(past).active_fire, probability[:0]
        if truth is not None:
            later = on_grid_of(ds, as_seen(standardise(truth)))
            found = {end: detected_between(later, start, end) for start, end in spans}
            found = {end: maps.any("time") for end, maps in found.items() if len(maps)}
            if kind is OUTLOOK:
                observed, start = as_observed(truth), spans[0][0]
                found = {end: _grown(observed, start, end, maps) for end, maps in found.items()}
            if found:
                burned = xr.concat(list(found.values()), pd.Index(list(found), name="time"))
        filled = past.active_fire.where(seen.isnull()) if "observed" in past else seen[:0]
        scar = probability[0] == 1 if is_attributed(ds) else _scar(past, spans)
        static, simulated = ds.get("static_source"), "simulated" in ds.attrs
        outlook = ds if is_attributed(ds) else None
        return cls(seen, filled, probability, burned, titles, static, simulated, outlook, scar)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.probability)

    def clusters(self, *, with_truth: bool = True) -> list[Cluster]:
        """What then burned counts too, so that a run past the forecast stays in the picture."""
        if self.outlook is not None:
            fires = fires_of(self.outlook)
            has_truth = with_truth and len(self.burned)
            return [self._with_its_run(fire) for fire in fires] if has_truth else fires
        fire = (self.probability if len(self.probability) else self.seen >= 0.5).max("time")
        if with_truth and len(self.burned):
            fire = fire.copy(data=np.fmax(fire.data, (self.burned == 1).any("time").data))
        return clusters_of(fire.astype("float32"), self.static).clusters

    @cached_property
    def _runs(self) -> list[Cluster]:
        return clusters_of((self.burned == 1).any("time").astype("float32")).clusters

    def _with_its_run(self, fire: Cluster) -> Cluster:
        scene = Box(0, 0, *self.grid.shape)
        box = scene.part(fire.rows, fire.cols)
        runs = (scene.part(run.rows, run.cols) for run in self._runs)
        rows, cols = reduce(or_, (run for run in runs if run & box), box).within(scene)
        return replace(fire, rows=rows, cols=cols)

    def within(self, windows: list[Frame]) -> list[Subject]:
        """The subject cut to each window. All are read at once, so no block is computed twice."""
        cut = {name: _cut(getattr(self, name), windows) for name in MAPS}
        parts = [{name: cut[name][number] for name in MAPS} for number in range(len(windows))]
        return [replace(self, **part) for part in dask.compute(*parts)]


def _cut(layer: xr.DataArray | None, windows: list[Frame]) -> Sequence[xr.DataArray | None]:
    """A layer in each window. Sparse maps are read at once, without making their chunks."""
    if layer is None:
        return [None] * len(windows)
    listed = sparse_source(layer.data) if layer.ndim == 3 and len(layer) else None
    if len(layer) and not listed:
        return [layer.isel(window) for window in windows]
    hollow = layer.copy(deep=False, data=np.broadcast_to(np.float32(0), layer.shape))
    if not listed:
        return [hollow.isel(window) for window in windows]
    return [hollow.isel(w).copy(deep=False, data=listed[:, w["y"], w["x"]]) for w in windows]


def _scar(past: xr.Dataset, spans: list[tuple[pd.Timestamp, pd.Timestamp]]) -> xr.DataArray | None:
    if "burn_day" not in past:
        return None
    return past["burn_day"] < (hours_of(spans[0][0]) // 24 if spans else np.inf)


def _grown(
    truth: xr.Dataset, start: pd.Timestamp, end: pd.Timestamp, like: xr.DataArray
) -> xr.DataArray:
    """The ground that came inside a perimeter between two times."""
    pixels = tracked(truth, min(end, end_of_data(truth))).grown_since(hours_of(start))
    return like.copy(data=painted(pixels, Grid.of(like).box, "bool"))


def _until(cube: xr.Dataset, time: pd.Timestamp) -> xr.Dataset:
    """The days before `time`, without the fire that was first detected after it."""
    last = last_day_before(time)
    cube = cube.sel(time=slice(None, last))
    if time == time.normalize() or last not in cube.indexes["time"] or "detection_time" not in cube:
        return cube
    earlier = detected_between(cube, last, time).any("time")
    later = (cube["time"] == last) & (cube["active_fire"] == 1) & ~earlier
    return cube.assign(active_fire=cube["active_fire"].where(~later, 0))


def frames(clusters: list[Cluster], grid: Grid, count: int) -> list[Frame]:
    """Square windows round the largest fires that are not in one already."""
    scene = Box(0, 0, *grid.shape)
    windows: list[Box] = []
    fires = [spot for spot in clusters if not spot.static]
    for spot in fires:
        if len(windows) == count or spot.pixels < fires[0].pixels / 50:
            break
        if not any(box.holds(*spot.centre) for box in windows):
            box = scene.part(spot.rows, spot.cols)
            side = int(np.clip(max(box.shape) + 16, LEAST_PIXELS, MOST_PIXELS))
            windows.append(_square(box, side, scene))
    windows = windows or [_square(scene, MOST_PIXELS, scene)]
    return [dict(zip("yx", box.within(scene), strict=True)) for box in windows]


def _square(middle: Box, side: int, scene: Box) -> Box:
    """The square round the middle of a box, moved into the scene."""
    top = window_start((middle.top + middle.bottom) // 2, side, scene.height)
    left = window_start((middle.left + middle.right) // 2, side, scene.width)
    return Box(max(top, 0), max(left, 0), side, side)


def round_the_largest_fire(cube: xr.Dataset) -> xr.Dataset:
    """A small scene whole; of a large one, the largest fire."""
    grid = Grid.of(cube)
    if max(grid.shape) <= MOST_PIXELS:
        return cube
    return cube.isel(frames(Subject.of(cube, None, None, None).clusters(), grid, 1)[0])
