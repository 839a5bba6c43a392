"""Score a forecast's days against the fire that was then detected."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import list_days, missed_overpasses
from wfxr.cube.results import FORECAST
from wfxr.cube.schema import DAY, follows_detections
from wfxr.cube.space.grid import Grid, on_grid_of
from wfxr.cube.sparse import sparse_source
from wfxr.cube.windows.crops import HISTORY
from wfxr.evaluation import truth
from wfxr.evaluation.tally import Tally, burning, tally
from wfxr.evaluation.truth import NO_HISTORY, RUN_PIXELS, Pending, Unfit

BESIDE_PIXELS = 48  # beside a box, within which fire is noted


@dataclass(frozen=True, eq=False)
class Days:
    archive: xr.Dataset
    wide: xr.Dataset  # the truth, on and round the archive's grid
    allow_incomplete: bool

    @staticmethod
    def label(issued: pd.Timestamp, period: pd.Timedelta) -> str:
        return f"{issued + period:%Y-%m-%d}"

    def scores(self, number: int, step: int, notes: list[str]) -> pd.DataFrame:
        """A row for each method. Adds to `notes`."""
        entry = self.archive.isel({FORECAST.issued: number, FORECAST.period: step})
        issued, days = pd.Timestamp(entry[FORECAST.issued].values), self.cube.indexes["time"]
        day = issued + pd.Timedelta(entry[FORECAST.period].values)
        if not days[0] <= day <= days[-1]:
            reason = f"the detections run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
            raise (Pending if day > days[-1] else Unfit)(reason)
        doubtful = truth.check_gaps(self.cube, day, day + DAY, self.allow_incomplete)
        if issued < days[0]:
            raise Unfit(NO_HISTORY)
        past = self.cube.active_fire.sel(time=slice(issued - (HISTORY - 1) * DAY, issued))
        then = self.cube.active_fire.sel(time=slice(day, day))
        counts = tally(entry.fire_probability, past, then)
        notes += truth.check_views(counts, day, self.allow_incomplete)
        notes += self._count_off_grid(counts, day) + doubtful
        if len(lacking := pd.date_range(end=issued, periods=HISTORY).difference(days)):
            notes.append(f"The blurred history lacks {list_days(lacking)}.")
        table = counts.scores().assign(complete=not doubtful)
        return pd.concat({(day, (day - issued).days): table}, names=["day", "days_ahead", "method"])

    @cached_property
    def cube(self) -> xr.Dataset:
        """The truth on the archive's grid. Ground is unseen where its file's data stop early."""
        cube = truth.presumed_seen(on_grid_of(self.archive, self.wide))
        fire, until = cube["active_fire"], cube.get("observed_until")
        if until is None or "x" not in until.dims or self.allow_incomplete:
            return cube
        grid = Grid.of(cube)
        longitude = xr.Variable("x", grid.orientation(grid.height // 2, np.arange(grid.width))[0])
        lazily: dict[str, Any] = {"dask": "parallelized", "output_dtypes": ["f4"]}
        late = xr.apply_ufunc(missed_overpasses, until, longitude, **lazily)
        return cube.assign(active_fire=fire.where((late == 0) | (fire == 1)))

    def _count_off_grid(self, counts: Tally, day: pd.Timestamp) -> list[str]:
        """Fire off a grid that followed the detections was missed. Beside a box, it is noted."""
        grid, wide = Grid.of(self.archive), Grid.of(self.wide)
        followed = follows_detections(self.archive)
        area = grid.box.pad(RUN_PIXELS if followed else BESIDE_PIXELS) & wide.box
        if area == grid.box & wide.box:
            return []
        fire = self.wide.active_fire.sel(time=slice(day, day))[:, *area.within(wide.box)]
        _, rows, cols = burning(sparse_source(fire.data) or fire.data)
        rows, cols = np.asarray(rows) + area.top, np.asarray(cols) + area.left
        if not (off := ~grid.box.holds(rows, cols)).any():
            return []
        at = rows[off] - grid.box.top, cols[off] - grid.box.left
        km2 = float(np.sum(grid.pixel_km2(*at))) if grid.crs else np.nan
        found = f"{day:%Y-%m-%d}: {km2:,.1f} km² of fire lay"
        if not followed:
            return [f"{found} just outside the forecast's box, within 18 km, and is not scored."]
        counts.add_missed(int(off.sum()), km2)
        return [f"{found} off the forecast's grid, within 96 km, and counts as missed."]
