"""A whole cube as the channels that a network would read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from wfxr.cube.environment.environment import Environment
from wfxr.cube.schema import DIMS, standardise
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import TYPICAL, Variable, covariates_of, variables_of
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.features import Feature, encode_frames, fit, frame_channels
from wfxr.cube.windows.window import Window
from wfxr.errors import CubeError

Table = dict[str, Variable]


def encode_cube(
    ds: xr.Dataset, variables: Sequence[str | Feature] | None, statistics: xr.Dataset | None
) -> xr.DataArray:
    """See `ds.fire.features`."""
    cube = standardise(ds)
    if "member" in cube.dims:
        members = (cube.isel(member=n) for n in range(cube.sizes["member"]))
        return xr.concat([encode_cube(one, variables, statistics) for one in members], "member")
    table = variables_of(cube)
    listed = covariates_of(cube) if variables is None else variables
    features = [_described(cube, v, statistics) if isinstance(v, str) else v for v in listed]
    if missing := [f.name for f in features if f.required and f.name not in table]:
        raise CubeError(f"The cube lacks {', '.join(missing)}; it has {', '.join(table)}.")
    names = [name for name in ("active_fire", *(f.name for f in features)) if name in table]
    layers = [cube[name].variable.set_dims(cube.active_fire.sizes).data for name in names]
    channels = frame_channels(features)
    encode = partial(_encode, features, {name: table[name] for name in names}, Grid.of(cube))
    if any(isinstance(layer, da.Array) for layer in layers):
        _, layers = da.unify_chunks(*(x for layer in layers for x in (da.asarray(layer), "tyx")))
        days, *plane = layers[0].chunks
        chunks, meta = (days, (len(channels),), *plane), np.empty((0, 0, 0, 0), "float32")
        encoded = da.map_blocks(encode, *layers, new_axis=1, chunks=chunks, meta=meta)
    else:
        encoded = encode(*layers)
    coords = {**cube.active_fire.coords, "channel": channels}
    return xr.DataArray(encoded, coords, ("time", "channel", *DIMS[1:]), name="features")


def _encode(
    features: list[Feature], table: Table, grid: Grid, *layers: np.ndarray, block_info: Any = None
) -> np.ndarray:
    """Encode one Dask block, or the whole cube, given a layer for each variable of the table."""
    if block_info:
        _, rows, cols = (slice(*span) for span in block_info[0]["array-location"])
        grid = grid.over(grid.box.part(rows, cols))
    maps, days = dict(zip(table, layers, strict=True)), range(len(layers[0]))
    coarse = CoarseFields.of(grid)
    window = Window(maps, table, days, grid.box, 24 * days.stop, Environment(grid), coarse)
    return encode_frames(features, window).swapaxes(0, 1)


def _described(cube: xr.Dataset, name: str, statistics: xr.Dataset | None) -> Feature:
    if name not in cube.variables:
        return Feature.of(name, {})
    feature = Feature.of(name, cube[name].attrs)
    if statistics is None and feature.kind != "classes":
        mean, std = TYPICAL.get(name, (0, 1))
        return replace(feature, mean=mean, std=std)
    source = cube if statistics is None else statistics
    if name not in source.variables:
        raise CubeError(f"The cube for the statistics lacks {name}.")
    days = source[name].data if feature.required else []
    return fit([feature], ({name: np.asarray(day)} for day in days))[0]
