"""What forecasts and outlooks are scored against, and whether it is fit for that."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.gaps import incomplete_days, stopping_early
from wfxr.cube.schema import DAY, as_observed
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import sparse_source
from wfxr.evaluation.tally import Tally
from wfxr.io.paths import Source
from wfxr.sources.inputs import Inputs

Truth = xr.Dataset | Inputs | Source | Sequence[Source]
RUN_PIXELS = 256  # off the grid, to which a run is looked for
NO_HISTORY = "the baselines need the days before it. Give the forecast's own input too"


class Unfit(Exception):
    """Why a day or a horizon cannot be scored."""


class Pending(Unfit):
    """A day or a horizon whose data are still to come."""


def truth_for(result: xr.Dataset, truth: Truth) -> xr.Dataset:
    """The cube as seen. Detections are put on the forecast's pixels, and on those round it."""
    if isinstance(truth, str | os.PathLike):
        truth = [truth]
    if not isinstance(truth, xr.Dataset):
        grid, inputs = Grid.of(result), truth if isinstance(truth, Inputs) else Inputs(truth)
        truth = inputs.open(grid.over(grid.box.pad(RUN_PIXELS)))
    return as_observed(truth)


def presumed_seen(cube: xr.Dataset) -> xr.Dataset:
    """The cube with no fire where a day only looks too quiet. `check_gaps` marks such days."""
    if "missing_overpass" not in cube.variables:
        return cube
    fire, quiet = cube["active_fire"], cube["missing_overpass"] > 0
    if (listed := sparse_source(fire.data)) and quiet.dims == ("time",):
        background = np.where(quiet.values[:, None], np.float32(0), listed.background)
        seen = replace(listed, background=background).to_dask()
        return cube.assign(active_fire=(fire.dims, seen))
    return cube.assign(active_fire=fire.where(fire.notnull() | ~quiet, 0))


def check_gaps(
    cube: xr.Dataset,
    start: pd.Timestamp,
    end: pd.Timestamp,
    allow_incomplete: bool,
    *,
    to_the_hour: bool = False,
) -> list[str]:
    """Refuse a span whose data stop early, and return notes on its days that look incomplete.

    A day that is merely quiet is scored once the data go on past it: to leave it out would hide the
    worst false alarms. `to_the_hour`, the last day's data may stop after the span.
    """
    last, stopping, notes = cube.indexes["time"][-1], stopping_early(cube), []
    if to_the_hour and last in stopping:
        cube = cube.drop_vars("observed_until")
        stopping = {day: reason for day, reason in stopping.items() if day != last}
    for day, reason in (incomplete_days(cube) | stopping).items():
        if not start - DAY < day < end:
            continue
        if day not in stopping and day < last:
            notes.append(f"{day:%Y-%m-%d} is scored, but may have been cloud or a gap: {reason}.")
        elif allow_incomplete:
            notes.append(f"{day:%Y-%m-%d} is scored, but INCOMPLETE: {reason}.")
        else:
            raise (Pending if day == last else Unfit)(f"{day:%Y-%m-%d} looks incomplete: {reason}")
    return notes


def check_views(counts: Tally, day: pd.Timestamp, allow_incomplete: bool) -> list[str]:
    """Refuse a day that was mostly unseen, and return notes on one that was in part."""
    then, before = counts.unseen / np.maximum(counts.weight, 1e-9)
    if then > 0.5:
        raise Unfit(
            f"{then:.0%} of the fire that was forecast lies where nothing was seen: under cloud, "
            "or beyond the area that the truth covers on that day. Score a part, with --bbox or sel"
        )
    if before > 0.99 and not counts.last_day_burned and not allow_incomplete:
        raise Unfit(NO_HISTORY)
    notes = []
    if then >= 0.005:
        notes.append(f"{then:.0%} of the forecast was not seen, and is left out.")
    if before > 0.5:
        notes.append(f"the baselines did not see {before:.0%} of the last day used.")
    return [f"{day:%Y-%m-%d}: {note}" for note in notes]


def doubts(archive: xr.Dataset, cube: xr.Dataset) -> list[str]:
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
