"""Score a past forecast against what was then detected."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import list_days, missed_overpasses
from wfxr.cube.gaps import Gaps, incomplete_days
from wfxr.cube.results import FORECAST, require_kind
from wfxr.cube.schema import DAY
from wfxr.cube.space.grid import Grid, north_up, on_grid_of
from wfxr.cube.sparse import sparse_source
from wfxr.cube.windows.crops import HISTORY
from wfxr.errors import CubeError, NotYetError
from wfxr.evaluation.outlooks import verify_outlooks
from wfxr.evaluation.tally import Tally, burning, tally
from wfxr.evaluation.truth import NO_HISTORY, RUN, Truth, Unfit, check_views, doubts, truth_for

ISSUED = FORECAST.issued
BESIDE = 48  # pixels beside a box, within which fire is noted


def verify(result: xr.Dataset, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
    """See `ds.fire.verify`."""
    if require_kind(result) is not FORECAST:
        return verify_outlooks(result, truth, allow_incomplete=allow_incomplete)
    archive = north_up(FORECAST.as_archive(result))
    wide = truth_for(archive, truth)
    cube = _as_truth(on_grid_of(archive, wide), allow_incomplete)
    gaps, rows, notes = incomplete_days(cube), [], doubts(archive, cube)
    skipped: dict[str, list[pd.Timestamp]] = defaultdict(list)
    for issued, day, probability in _forecasts(archive):
        try:
            _check_days(cube, issued, day, {} if allow_incomplete else gaps)
            past = cube.active_fire.sel(time=slice(issued - (HISTORY - 1) * DAY, issued))
            counts = tally(probability, past, cube.active_fire.sel(time=slice(day, day)))
            notes += check_views(counts, day, allow_incomplete)
        except Unfit as reason:
            skipped[str(reason)].append(day)
            continue
        notes += _count_off_grid(counts, archive, wide, day)
        scores = counts.scores()
        rows.append(
            scores.assign(day=day, days_ahead=(day - issued).days, complete=day not in gaps)
        )
        if day in gaps:
            notes.append(f"{day:%Y-%m-%d} is scored, but INCOMPLETE: {gaps[day]}.")
        lacking = pd.date_range(end=issued, periods=HISTORY).difference(cube.indexes["time"])
        if len(lacking):
            notes.append(f"The blurred history lacks {list_days(lacking)}.")
    refusals = [
        f"Not scored: {list_days(pd.DatetimeIndex(days).unique())}, as {reason}."
        for reason, days in skipped.items()
    ]
    if not rows:
        last = cube.indexes["time"][-1]
        early = any(
            day > last or (day == last and day in gaps) for days in skipped.values() for day in days
        )
        raise (NotYetError if early else CubeError)(" ".join(refusals[-3:]))
    table = pd.concat(rows).reset_index(names="method").set_index(["day", "days_ahead", "method"])
    table.attrs["notes"] = list(dict.fromkeys([*refusals, *notes]))
    return table


def _forecasts(archive: xr.Dataset) -> Iterator[tuple[pd.Timestamp, pd.Timestamp, xr.DataArray]]:
    issued = archive.indexes[ISSUED]
    for number in np.argsort(issued.values)[: issued.notna().sum()]:
        for step, period in enumerate(archive["forecast_period"].values):
            probability = archive.fire_probability.isel({ISSUED: number, "forecast_period": step})
            yield issued[number], issued[number] + int(period / DAY) * DAY, probability


def _count_off_grid(
    counts: Tally, archive: xr.Dataset, wide: xr.Dataset, day: pd.Timestamp
) -> list[str]:
    """Fire off a grid that followed the detections was missed. Beside a box, it is only noted."""
    grid, truth = Grid.of(archive), Grid.of(wide)
    followed = archive.attrs.get("detections_grid") == grid.extent
    if (area := grid.box.pad(RUN if followed else BESIDE) & truth.box) == grid.box & truth.box:
        return []
    fire = wide.active_fire.sel(time=slice(day, day))[:, *area.within(truth.box)]
    _, rows, cols = burning(sparse_source(fire.data) or fire.data)
    rows, cols = (
        np.asarray(rows) + area.top - grid.box.top,
        np.asarray(cols) + area.left - grid.box.left,
    )
    off = (rows < 0) | (rows >= grid.height) | (cols < 0) | (cols >= grid.width)
    if not off.any():
        return []
    km2 = float(np.sum(grid.pixel_km2(rows[off], cols[off]))) if grid.crs else np.nan
    found = f"{day:%Y-%m-%d}: {km2:,.1f} km² of fire lay"
    if not followed:
        return [f"{found} just outside the forecast's box, within 18 km, and is not scored."]
    counts.add_missed(int(off.sum()), km2)
    return [f"{found} off the forecast's grid, within 96 km, and counts as missed."]


def _as_truth(cube: xr.Dataset, allow_incomplete: bool) -> xr.Dataset:
    """Where one file's data stop early and another's go on, the first's ground is unseen."""
    fire, until = cube["active_fire"], cube.get("observed_until")
    if allow_incomplete and "missing_overpass" in cube.variables:
        fire = fire.where(fire.notnull() | ~(cube["missing_overpass"] > 0), 0)
    elif until is not None and "x" in until.dims:
        grid = Grid.of(cube)
        longitude = xr.Variable("x", grid.orientation(grid.height // 2, np.arange(grid.width))[0])
        late = xr.apply_ufunc(
            missed_overpasses, until, longitude, dask="parallelized", output_dtypes=["f4"]
        )
        fire = fire.where((late == 0) | (fire == 1))
    return cube.assign(active_fire=fire)


def _check_days(cube: xr.Dataset, issued: pd.Timestamp, day: pd.Timestamp, gaps: Gaps) -> None:
    first, last = cube.indexes["time"][[0, -1]]
    if not first <= day <= last:
        raise Unfit(f"the detections run from {first:%Y-%m-%d} to {last:%Y-%m-%d}")
    if day in gaps:
        raise Unfit(f"it looks incomplete: {gaps[day]}")
    if issued < first:
        raise Unfit(NO_HISTORY)
