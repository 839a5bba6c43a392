"""Score a past forecast against what was then detected."""

import os
from collections.abc import Iterator, Sequence

import dask
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.metrics import average_precision_score

from wfxr.cube.days import list_days
from wfxr.cube.fire import CHUNK
from wfxr.cube.gaps import incomplete_days
from wfxr.cube.grid import Grid, north_up, on_grid_of
from wfxr.cube.schema import DAY, as_seen, standardise
from wfxr.errors import CubeError
from wfxr.inference.forecasting import forecast
from wfxr.io.archive import ISSUED, as_archive
from wfxr.io.inputs import Inputs
from wfxr.io.sources import Source

Truth = xr.Dataset | Inputs | Source | Sequence[Source]
HISTORY = 5  # days that the blurred history reads
LIKELY = 0.1  # the lowest contour
NEGLIGIBLE = 1e-4  # smaller chances count as 0, so that a continent fits in memory
BASELINES = {"blurred history": "blur", "persistence": "persistence"}
COLUMNS = {
    "ap": (".3f", "average precision: 1 if every pixel that burned outranks all that did not"),
    "ap_new_ground": (".3f", "the same where nothing burned in the five days before"),
    "expected_km2": (",.1f", ""),
    "detected_km2": (",.1f", ""),
    "caught": (".0%", "the share of detections inside the 10% contour; new ignitions count too"),
    "came_true": (".0%", "the share of that contour in which fire was detected"),
}


def verify(result: xr.Dataset, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
    """See `ds.fire.verify`."""
    archive = north_up(as_archive(result))
    cube = truth_for(archive, truth)
    gaps, rows, notes = {} if allow_incomplete else incomplete_days(cube), [], []
    days = cube.indexes["time"]
    for issued, day, chance in _forecasts(archive):
        if day > days[-1] or day < days[0]:
            reason = f"the detections run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
        elif day in gaps:
            reason = f"it looks incomplete: {gaps[day]}"
        elif issued < days[0]:
            reason = "the baselines need the days before it. Give the forecast's own input too"
        else:
            pixels, blank = _pixels(chance, cube, issued, day)
            unseen = pixels["forecast"][pixels["burned"].isna()].sum() / max(
                pixels["forecast"].sum(), 1e-9
            )
            if unseen <= 0.5:
                scores = _scores(pixels.dropna(), blank, Grid.of(cube).pixel_km2)
                rows.append(scores.assign(day=day, days_ahead=(day - issued).days))
                notes += _caveats(
                    day, unseen, pd.date_range(end=issued, periods=HISTORY).difference(days)
                )
                continue
            reason = f"{unseen:.0%} of the fire that was forecast lies where nothing was seen"
        notes.append(f"{day:%Y-%m-%d} is not scored, as {reason}.")
    if not rows:
        raise CubeError(" ".join(list(dict.fromkeys(notes))[-3:]))
    table = pd.concat(rows).reset_index(names="method").set_index(["day", "days_ahead", "method"])
    table.attrs["notes"] = list(dict.fromkeys(notes))
    return table


def summarise(scores: pd.DataFrame) -> str:
    """For a terminal. Many days are averaged."""
    table, days = scores.reset_index(), scores.index.unique("day")
    if len(days) > 3:
        title = f"Means over {len(days)} days, {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}"
        table = table.drop(columns="day").groupby(["days_ahead", "method"], sort=False).mean()
    else:
        title, table = (
            "Scores",
            table.assign(day=table["day"].dt.date).set_index(scores.index.names),
        )
    formats = {name: f"{{:{spec}}}".format for name, (spec, _) in COLUMNS.items()}
    legend = [f"  {name}: {meaning}" for name, (_, meaning) in COLUMNS.items() if meaning]
    text = table.to_string(formatters=formats, na_rep="-")
    return "\n".join([f"{title}:", text, *legend, *scores.attrs["notes"]])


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
            chance = archive.fire_probability.isel({ISSUED: number, "forecast_period": step})
            yield issued[number], issued[number] + int(period / DAY) * DAY, chance


def _pixels(
    chance: xr.DataArray, cube: xr.Dataset, issued: pd.Timestamp, day: pd.Timestamp
) -> tuple[pd.DataFrame, int]:
    """A row for each pixel that burned or was thought to; and the number of others seen."""
    past = cube[["active_fire"]].sel(time=slice(issued - (HISTORY - 1) * DAY, issued)).chunk()
    maps = {"forecast": chance}
    maps |= {name: forecast(past, model).fire_probability[0] for name, model in BASELINES.items()}
    maps |= {"old": (past.active_fire == 1).any("time"), "burned": cube.active_fire.sel(time=day)}
    blocks = [layer.variable.chunk(CHUNK).data.to_delayed().ravel() for layer in maps.values()]
    parts = dask.compute(*(dask.delayed(_of_note)(*block) for block in zip(*blocks, strict=True)))
    table = pd.DataFrame(np.concatenate([rows for rows, _ in parts]), columns=list(maps))
    return table, sum(blank for _, blank in parts)


def _of_note(*layers: np.ndarray) -> tuple[np.ndarray, int]:
    kept = np.logical_or.reduce([layer > NEGLIGIBLE for layer in layers])
    rows = np.column_stack([layer[kept].astype("float32") for layer in layers])
    return rows, int((~kept & (layers[-1] == 0)).sum())


def _scores(pixels: pd.DataFrame, blank: int, km2: float) -> pd.DataFrame:
    def precision(rows: pd.DataFrame, method: str) -> float:
        if not rows["burned"].any():
            return np.nan
        chance = rows[method].where(rows[method] > NEGLIGIBLE, 0)
        return average_precision_score(
            np.append(rows["burned"] > 0, False),
            np.append(chance, 0),
            sample_weight=np.append(np.ones(len(rows)), blank),
        )

    burned = pixels["burned"]
    scores = {
        method: {
            "ap": precision(pixels, method),
            "ap_new_ground": precision(pixels[pixels["old"] == 0], method),
            "expected_km2": pixels[method].sum() * km2,
            "detected_km2": burned.sum() * km2,
            "caught": (pixels[method][burned > 0] >= LIKELY).mean(),
            "came_true": burned[pixels[method] >= LIKELY].mean(),
        }
        for method in ("forecast", *BASELINES)
    }
    return pd.DataFrame(scores, dtype=float).T


def _caveats(day: pd.Timestamp, unseen: float, lacking: pd.DatetimeIndex) -> list[str]:
    notes = [f"{day:%Y-%m-%d}: {unseen:.0%} of the forecast was not seen, and is left out."]
    notes *= bool(unseen >= 0.005)
    return notes + [f"The blurred history lacks {list_days(lacking)}."] * bool(len(lacking))
