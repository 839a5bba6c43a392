"""Fill in what was not seen."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from wfxr.cube.grid import refresh_transform
from wfxr.cube.schema import DIMS, as_seen, standardise
from wfxr.errors import CubeError, InputError, ModelError
from wfxr.inference.checks import check_fit
from wfxr.inference.histories import History
from wfxr.inference.scenes import map_blocks
from wfxr.inference.tiles import Request, draws, run_block
from wfxr.models.files import ModelLike, load_model
from wfxr.models.stage import Stage

FILLED_ATTRS = {"long_name": "active fire: as seen, or else its probability", "units": "1"}
OBSERVED_ATTRS = {"long_name": "1 where active_fire was seen, 0 where it was reconstructed"}
THRESHOLD_ATTRS = {"long_name": "cut-off for a 0/1 map, chosen on validation fires"}


def reconstruct(
    ds: xr.Dataset,
    model: ModelLike | None = None,
    *,
    members: int | None = None,
    seed: int = 0,
    last_days: int | None = None,
) -> xr.Dataset:
    """See `ds.fire.reconstruct`. With `last_days`, only that many are filled and returned."""
    loaded, cube = load_model(model), standardise(ds)
    if (stage := loaded.reconstructor) is None:
        raise ModelError(f"The model {loaded.name} forecasts, but does not reconstruct.")
    if "member" in cube.dims:
        raise CubeError("The cube already holds drawn histories; start from the one as seen.")
    if members is not None and members < 1:
        raise InputError(f"members must be at least 1, not {members}.")
    check_fit(cube, stage, loaded.name)
    cube = as_seen(cube)
    first = max(cube.sizes["time"] - last_days, 0) if last_days else 0
    if members is None:
        guess = xr.Variable(DIMS, _from_day(first, cube, stage, seed, None))
    else:
        drawn = [_from_day(first, cube, stage, seed, member) for member in range(members)]
        guess = xr.Variable(("member", *DIMS), np.stack(drawn))
        cube = cube.assign_coords(member=np.arange(members))
    cube = cube.isel(time=slice(first, None))
    fire = cube.active_fire.variable
    guess = guess.chunk(fire.chunksizes) if fire.chunks else guess
    filled = fire.fillna(guess).transpose(..., *DIMS)
    result = cube.assign(
        active_fire=(filled.dims, filled.data, FILLED_ATTRS),
        observed=(DIMS, fire.notnull().data.astype("uint8"), OBSERVED_ATTRS),
    )
    result.coords["fire_threshold"] = (), stage.threshold, THRESHOLD_ATTRS
    return refresh_transform(result)


def _from_day(first: int, cube: xr.Dataset, stage: Stage, seed: int, member: int | None) -> Any:
    """Work back from the last day. Runs of days overlap, so that each can draw on a later one."""
    dates = cube["time"].values.astype("datetime64[D]").astype(int).tolist()
    filled, runs, stop = stage.traits.filled, [], len(dates)
    while stop > first:
        later = int(filled > 1 and stop < len(dates))
        count = min(filled - later, stop - first)
        outputs = slice(filled - later - count, filled - later)
        sampled = member is not None or stage.traits.always_samples
        keys = [(seed, member or 0, date) for date in dates[stop - count : stop]]
        request = Request(outputs, keys[-1] if sampled else None)
        function = partial(_block, request=request, draw=keys if member is not None else None)
        runs.append(map_blocks(function, count, cube, stage, stop - 1 + later))
        stop -= count
    return np.concatenate(runs[::-1])


def _block(stage: Stage, history: History, *, request: Request, draw: list | None) -> np.ndarray:
    (rows, cols), (top, left) = history.place.core, history.place.grid.origin
    shape = rows.stop - rows.start, cols.stop - cols.start
    days = slice(request.outputs.start - stage.traits.filled, None)
    if not history.unseen()[days].any():
        return np.zeros((request.outputs.stop - request.outputs.start, *shape), "float32")
    chance = run_block(stage, history, request)
    if draw is None:
        return chance
    luck = [draws(keys, top + rows.start, left + cols.start, *shape)[0] for keys in draw]
    return (np.stack(luck) < chance).astype("float32")
