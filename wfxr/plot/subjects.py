"""What a picture of fire shows: which days, and which parts of the scene."""

from __future__ import annotations

from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr

from wfxr.cube.crops import window_start
from wfxr.cube.grid import Grid, north_up, on_grid_of
from wfxr.cube.hotspots import Hotspot, survey
from wfxr.cube.schema import as_seen, standardise
from wfxr.errors import CubeError

SMALLEST, LARGEST = 48, 512  # pixels a side that a panel shows
Window = dict[str, slice]


@dataclass(frozen=True, eq=False)
class Subject:
    """Maps over (time, y, x) on one grid. Those that were not given have no days."""

    seen: xr.DataArray  # 1, 0 or NaN
    filled: xr.DataArray  # a probability where it was reconstructed, and NaN elsewhere
    chance: xr.DataArray
    burned: xr.DataArray  # on the days forecast
    has_filled: bool
    static: xr.DataArray | None
    simulated: bool

    @classmethod
    def of(
        cls, ds: xr.Dataset, history: xr.Dataset | None, truth: xr.Dataset | None, days: int | None
    ) -> Subject:
        """From a cube's last `days`, or a forecast after the last days of its `history`."""
        ds = north_up(ds)
        if "fire_probability" not in ds:
            past = standardise(ds)
            chance = past.active_fire.isel(member=0, missing_dims="ignore")[:0]
        elif "time" not in ds.fire_probability.coords:
            raise CubeError("To plot an archive, select one forecast_reference_time first.")
        else:
            chance = ds.fire_probability
            chance = chance if "time" in chance.dims else chance.expand_dims("time")
            past = xr.Dataset({"active_fire": chance[:0]})
            if history is not None:
                past = on_grid_of(ds, standardise(history))
                past = past.sel(time=past["time"] < chance["time"].values[0])
        past = past.isel(member=0, missing_dims="ignore").isel(time=slice(days and -days, None))
        seen, burned = as_seen(past).active_fire, chance[:0]
        if truth is not None:
            burned = on_grid_of(ds, as_seen(standardise(truth))).active_fire
            burned = burned.sel(time=burned["time"].isin(chance["time"].values))
        filled = past.active_fire.where(seen.isnull())
        static, simulated = ds.get("static_source"), "simulated" in ds.attrs
        return cls(seen, filled, chance, burned, "observed" in past, static, simulated)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.chance)

    def hotspots(self, *, with_truth: bool = True) -> list[Hotspot]:
        """What then burned counts too, so that a run past the forecast stays in the picture."""
        fire = self.chance[0] if len(self.chance) else (self.seen >= 0.5).any("time")
        if with_truth and len(self.burned):
            fire = fire.copy(data=np.fmax(fire.data, (self.burned == 1).any("time").data))
        return survey(fire.astype("float32"), self.static).hotspots

    def within(self, windows: list[Window]) -> list[Subject]:
        """Read all the windows at once, so that no block is computed twice."""
        layers = self.seen, self.filled, self.chance, self.burned
        (parts,) = dask.compute([[layer.isel(window) for layer in layers] for window in windows])
        return [Subject(a, b, c, d, self.has_filled, None, self.simulated) for a, b, c, d in parts]


def frames(hotspots: list[Hotspot], grid: Grid, count: int) -> list[Window]:
    """Square windows round the largest fires that are not in one already."""
    windows: list[Window] = []
    fires = [spot for spot in hotspots if not spot.static]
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
    return cube.isel(frames(Subject.of(cube, None, None, None).hotspots(), grid, 1)[0])
