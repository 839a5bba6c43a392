"""Fill in what was not seen."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from wfxr.cube.environment.forcing import without_forcing
from wfxr.cube.schema import DAY, DIMS, as_seen, standardise
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import refresh_transform
from wfxr.cube.variables import COVERAGE
from wfxr.cube.windows.window import Window
from wfxr.errors import CubeError, ModelError
from wfxr.inference.checks import check_fit, check_members
from wfxr.inference.scenes import Scene
from wfxr.inference.tiles import Tiled
from wfxr.models.contract import Output, Request
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.pipeline import fill, passes

FILLED_ATTRS = {"long_name": "active fire: as seen, or else its probability", "units": "1"}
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
    check_members(cube, members)
    check_fit(cube, stage.reads, loaded.name)
    cube = as_seen(cube)
    count = min(last_days or cube.sizes["time"], cube.sizes["time"])
    if members is None:
        filled = xr.Variable(DIMS, _filled(cube, loaded, count, seed, None))
    else:
        drawn = [_filled(cube, loaded, count, seed, member) for member in range(members)]
        filled = xr.Variable(("member", *DIMS), np.stack(drawn))
        cube = cube.assign_coords(member=np.arange(members))
    cube = cube.isel(time=slice(-count, None))
    fire = cube.active_fire.variable
    filled = filled.chunk(fire.chunksizes) if fire.chunks else filled
    result = cube.assign(
        active_fire=(filled.dims, filled.data, FILLED_ATTRS),
        observed=(DIMS, fire.notnull().data.astype("uint8"), COVERAGE["observed"]),
    )
    result.coords["fire_threshold"] = (), stage.threshold, THRESHOLD_ATTRS
    return refresh_transform(result)


def _filled(cube: xr.Dataset, model: Model, days: int, seed: int, member: int | None) -> Any:
    """The last `days` of the fire, as seen or else as guessed."""
    stage, cube, parts = model.stages[0], without_forcing(cube), []
    for back, outputs in passes(stage, days):
        scene = Scene.of(cube, stage.reads, cube.indexes["time"][-1 - back] + DAY)
        block = partial(_fill, outputs=outputs, seed=seed, member=member)
        halo = stage.receptive_field(outputs)
        parts.append(scene.map_blocks(block, model, len(outputs), scene.grid.box, halo))
    return np.concatenate(parts[::-1])


def _fill(
    model: Model,
    window: Window,
    core: Box,
    *,
    outputs: tuple[Output, ...],
    seed: int,
    member: int | None,
) -> np.ndarray:
    return fill(Tiled(model.stages[0]), [window], 0, Request(outputs, core, seed, member))[0]
