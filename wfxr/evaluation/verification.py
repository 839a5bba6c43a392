"""Score a past forecast against what was then detected."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import dask
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import average_precision_score

from wfxr.cube.clock import list_days, missed_overpasses
from wfxr.cube.crops import HISTORY
from wfxr.cube.gaps import Gaps, incomplete_days
from wfxr.cube.grid import CHUNK, Grid, north_up, on_grid_of
from wfxr.cube.results import FORECAST, kind_of
from wfxr.cube.schema import DAY, as_seen, standardise
from wfxr.errors import CubeError
from wfxr.inference.forecasting import forecast
from wfxr.sources.inputs import Inputs
from wfxr.sources.paths import Source

Truth = xr.Dataset | Inputs | Source | Sequence[Source]
ISSUED = FORECAST.issued
LIKELY = 0.1  # the lowest contour
NEGLIGIBLE = 1e-4  # smaller probabilities count as 0, so that a continent fits in memory
NO_HISTORY = "the baselines need the days before it. Give the forecast's own input too"
METHODS = ("forecast", "blurred history", "persistence")


class Unfit(Exception):
    """Why a day cannot be scored."""


def verify(result: xr.Dataset, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
    """See `ds.fire.verify`."""
    if kind_of(result) is not FORECAST:
        raise CubeError("This scores forecasts of whole days, which have fire_probability.")
    archive = north_up(FORECAST.as_archive(result))
    cube = _as_truth(truth_for(archive, truth), allow_incomplete)
    gaps, rows, notes = incomplete_days(cube), [], _doubts(archive, cube)
    skipped: dict[str, list[pd.Timestamp]] = defaultdict(list)
    for issued, day, probability in _forecasts(archive):
        try:
            _check_days(cube, issued, day, {} if allow_incomplete else gaps)
            pixels, blank = _pixels(probability, cube, issued, day)
            notes += _check_views(pixels, day, allow_incomplete)
        except Unfit as reason:
            skipped[str(reason)].append(day)
            continue
        scores = _scores(pixels.dropna(subset="burned"), blank)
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
        raise CubeError(" ".join(refusals[-3:]))
    table = pd.concat(rows).reset_index(names="method").set_index(["day", "days_ahead", "method"])
    table.attrs["notes"] = list(dict.fromkeys([*refusals, *notes]))
    return table


def truth_for(result: xr.Dataset, truth: Truth) -> xr.Dataset:
    """The cube as seen, on the forecast's grid."""
    if isinstance(truth, str | os.PathLike):
        truth = [truth]
    if not isinstance(truth, xr.Dataset):
        truth = (truth if isinstance(truth, Inputs) else Inputs(truth)).open(Grid.of(result))
    return on_grid_of(result, as_seen(standardise(truth)))


def _forecasts(archive: xr.Dataset) -> Iterator[tuple[pd.Timestamp, pd.Timestamp, xr.DataArray]]:
    issued = archive.indexes[ISSUED]
    for number in np.argsort(issued.values)[: issued.notna().sum()]:
        for step, period in enumerate(archive["forecast_period"].values):
            probability = archive.fire_probability.isel({ISSUED: number, "forecast_period": step})
            yield issued[number], issued[number] + int(period / DAY) * DAY, probability


def _pixels(
    probability: xr.DataArray, cube: xr.Dataset, issued: pd.Timestamp, day: pd.Timestamp
) -> tuple[pd.DataFrame, int]:
    """A row for each pixel that burned or was thought to; and the number of others seen."""
    past = cube[["active_fire"]].sel(time=slice(issued - (HISTORY - 1) * DAY, issued)).chunk()
    maps = {"forecast": probability}
    maps |= {"blurred history": forecast(past, "blur").fire_probability[0]}
    maps |= {"persistence": past.active_fire[-1], "old": (past.active_fire == 1).any("time")}
    maps |= {"burned": cube.active_fire.sel(time=day)}
    blocks = [layer.variable.chunk(CHUNK).data.to_delayed().ravel() for layer in maps.values()]
    grid = Grid.of(cube)
    corners = product(*(range(0, size, CHUNK) for size in grid.shape))
    parts = dask.compute(
        *(dask.delayed(_of_note)(grid, *block) for block in zip(corners, *blocks, strict=True))
    )
    table = pd.DataFrame(np.concatenate([rows for rows, _ in parts]), columns=[*maps, "km2"])
    return table, sum(blank for _, blank in parts)


def _of_note(grid: Grid, corner: tuple[int, int], *layers: np.ndarray) -> tuple[np.ndarray, int]:
    kept = np.logical_or.reduce([layer > NEGLIGIBLE for layer in layers])
    rows, cols = np.nonzero(kept)
    km2 = grid.pixel_km2(rows + corner[0], cols + corner[1]) if grid.crs else rows * np.nan
    table = np.column_stack([*(layer[kept] for layer in layers), km2]).astype("float32")
    return table, int((~kept & (layers[-1] == 0)).sum())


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


def _scores(pixels: pd.DataFrame, blank: int) -> pd.DataFrame:
    def precision(rows: pd.DataFrame, method: str) -> float:
        if not rows["burned"].any():
            return np.nan
        probability = rows[method].where(rows[method] > NEGLIGIBLE, 0)
        return average_precision_score(
            np.append(rows["burned"] > 0, False),
            np.append(probability, 0),
            sample_weight=np.append(np.ones(len(rows)), blank),
        )

    pixels = pixels.fillna(0)
    burned = pixels["burned"]
    scores = {
        method: {
            "ap": precision(pixels, method),
            "ap_new_ground": precision(pixels[pixels["old"] == 0], method),
            "expected_km2": (pixels[method] * pixels["km2"]).sum(),
            "detected_km2": (burned * pixels["km2"]).sum(),
            "caught": (pixels[method][burned > 0] >= LIKELY).mean(),
            "came_true": burned[pixels[method] >= LIKELY].mean(),
        }
        for method in METHODS
    }
    return pd.DataFrame(scores, dtype=float).T


def _check_days(cube: xr.Dataset, issued: pd.Timestamp, day: pd.Timestamp, gaps: Gaps) -> None:
    first, last = cube.indexes["time"][[0, -1]]
    if not first <= day <= last:
        raise Unfit(f"the detections run from {first:%Y-%m-%d} to {last:%Y-%m-%d}")
    if day in gaps:
        raise Unfit(f"it looks incomplete: {gaps[day]}")
    if issued < first:
        raise Unfit(NO_HISTORY)


def _check_views(pixels: pd.DataFrame, day: pd.Timestamp, allow_incomplete: bool) -> list[str]:
    """Refuse a day that was mostly unseen, and return notes on one that was in part."""

    def unseen(name: str) -> float:
        """Of the forecast's weight off the detections, which are seen even under cloud."""
        weight = pixels["forecast"][pixels[name] != 1]
        return weight[pixels[name].isna()].sum() / max(weight.sum(), 1e-9)

    then, before = unseen("burned"), unseen("persistence")
    if then > 0.5:
        raise Unfit(
            f"{then:.0%} of the fire that was forecast lies where nothing was seen: under cloud, "
            "or beyond the area of the files that cover that day. --bbox scores a part"
        )
    if before > 0.99 and not pixels["persistence"].any() and not allow_incomplete:
        raise Unfit(NO_HISTORY)
    notes = []
    if then >= 0.005:
        notes.append(f"{then:.0%} of the forecast was not seen, and is left out.")
    if before > 0.5:
        notes.append(f"the baselines did not see {before:.0%} of the last day used.")
    return [f"{day:%Y-%m-%d}: {note}" for note in notes]


def _doubts(archive: xr.Dataset, cube: xr.Dataset) -> list[str]:
    notes = []
    made, checked = archive.attrs.get("satellites"), cube.attrs.get("satellites")
    if made and checked and made != checked:
        notes.append(
            f"The forecast was made from the satellites {made}, but is scored on {checked}. "
            "More satellites detect more, so expected and detected areas are not alike."
        )
    if len(models := np.unique(archive.coords.get("model_sha256", []))) > 1:
        notes.append(f"The archive mixes the forecasts of {len(models)} models; see wfxr info.")
    return notes
