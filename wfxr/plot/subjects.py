"""What a picture of fire shows: which days, and which parts of the scene."""

from __future__ import annotations

from dataclasses import dataclass, replace

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import last_day_before
from wfxr.cube.results import detected_between, kind_of
from wfxr.cube.schema import as_seen, standardise
from wfxr.cube.space.grid import Grid, north_up, on_grid_of
from wfxr.cube.sparse import sparse_source
from wfxr.cube.windows.crops import window_start
from wfxr.incidents.census import Cluster, census

SMALLEST, LARGEST = 48, 512  # pixels a side that a panel shows
Frame = dict[str, slice]


@dataclass(frozen=True, eq=False)
class Subject:
    """Maps over (time, y, x) on one grid. Those that were not given have no days."""

    seen: xr.DataArray  # 1, 0 or NaN
    filled: xr.DataArray  # a probability where it was reconstructed, and NaN elsewhere
    probability: xr.DataArray
    burned: xr.DataArray  # within each step of the result, as far as the truth reaches
    titles: list[str]  # of the steps
    has_filled: bool
    static: xr.DataArray | None
    simulated: bool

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
            if found:
                burned = xr.concat(list(found.values()), pd.Index(list(found), name="time"))
        filled = past.active_fire.where(seen.isnull()) if "observed" in past else seen[:0]
        static, simulated = ds.get("static_source"), "simulated" in ds.attrs
        return cls(seen, filled, probability, burned, titles, "observed" in past, static, simulated)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.probability)

    def clusters(self, *, with_truth: bool = True) -> list[Cluster]:
        """What then burned counts too, so that a run past the forecast stays in the picture."""
        fire = (
            self.probability.max("time")
            if len(self.probability)
            else (self.seen >= 0.5).any("time")
        )
        if with_truth and len(self.burned):
            fire = fire.copy(data=np.fmax(fire.data, (self.burned == 1).any("time").data))
        return census(fire.astype("float32"), self.static).clusters

    def within(self, windows: list[Frame]) -> list[Subject]:
        """Read all the windows at once, so that no block is computed twice."""
        layers = self.seen, self.filled, self.probability, self.burned
        columns = dask.compute(*(_cut(layer, windows) for layer in layers))
        return [
            replace(self, seen=seen, filled=filled, probability=probability, burned=burned)
            for seen, filled, probability, burned in zip(*columns, strict=True)
        ]


def _cut(layer: xr.DataArray, windows: list[Frame]) -> list[xr.DataArray]:
    """Sparse maps are read at once, without making their chunks."""
    listed = sparse_source(layer.data) if len(layer) else None
    if len(layer) and not listed:
        return [layer.isel(window) for window in windows]
    hollow = layer.copy(deep=False, data=np.broadcast_to(np.float32(0), layer.shape))
    return [
        hollow.isel(w).copy(deep=False, data=listed[:, w["y"], w["x"]])
        if listed
        else hollow.isel(w)
        for w in windows
    ]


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
    windows: list[Frame] = []
    fires = [spot for spot in clusters if not spot.static]
    for spot in fires:
        row, col = spot.centre
        if len(windows) == count or spot.pixels < fires[0].pixels / 50:
            break
        if any(
            w["y"].start <= row < w["y"].stop and w["x"].start <= col < w["x"].stop for w in windows
        ):
            continue
        spans = spot.rows, spot.cols
        side = int(np.clip(max(s.stop - s.start for s in spans) + 16, SMALLEST, LARGEST))
        starts = (
            window_start((s.start + s.stop) // 2, side, n)
            for s, n in zip(spans, grid.shape, strict=True)
        )
        windows.append(
            {
                dim: slice(max(at, 0), max(at, 0) + side)
                for dim, at in zip("yx", starts, strict=True)
            }
        )
    middle = (max(window_start(n // 2, LARGEST, n), 0) for n in grid.shape)
    return windows or [{dim: slice(at, at + LARGEST) for dim, at in zip("yx", middle, strict=True)}]


def round_the_largest_fire(cube: xr.Dataset) -> xr.Dataset:
    """A small scene whole; of a large one, the largest fire."""
    grid = Grid.of(cube)
    if max(grid.shape) <= LARGEST:
        return cube
    return cube.isel(frames(Subject.of(cube, None, None, None).clusters(), grid, 1)[0])
