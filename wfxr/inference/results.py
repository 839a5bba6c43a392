"""What forecasts and outlooks share: where they lie, and where they came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import last_day_before
from wfxr.cube.environment.shapes import BARRIERS, count_ignitions
from wfxr.cube.results import OUTLOOK, WHAT_IF, require_kind
from wfxr.cube.schema import FOLLOWED, follows_detections
from wfxr.cube.space.grid import Grid, refresh_transform
from wfxr.models.model import Model
from wfxr.models.stage import Stage
from wfxr.sources.weather.cubes import ASSUMED
from wfxr.version import __version__

KEPT_ATTRS = ("source", "satellites", "simulated", "notes")


def days_used(cube: xr.Dataset, stage: Stage, issued: pd.Timestamp) -> pd.DatetimeIndex:
    days = cube.indexes["time"]
    return days[days <= last_day_before(issued)][-stage.reads.days :]


def labelled(
    layers: Mapping[str, Any],
    coords: Mapping[str, Any],
    cube: xr.Dataset,
    grid: Grid,
    model: Model,
    used: pd.DatetimeIndex,
) -> xr.Dataset:
    """On `grid`, with the cube's own coordinates if that is the cube's grid."""
    result = xr.Dataset(layers, coords)
    if grid == Grid.of(cube):
        kept = [name for name in ("y", "x", cube.rio.grid_mapping) if name in cube.variables]
        result = result.assign_coords({name: cube.variables[name] for name in kept})
        if grid.crs:
            result = refresh_transform(result.rio.write_grid_mapping(kept[-1], inplace=True))
    else:
        result = grid.label(result)
    if follows_detections(cube):
        result.coords[FOLLOWED] = grid.extent
    has_shapes = BARRIERS in cube.dims or count_ignitions(cube)
    if ASSUMED in cube.coords or (has_shapes and OUTLOOK.variable in layers):
        result = as_what_if(result)
    result.attrs = {key: cube.attrs[key] for key in KEPT_ATTRS if key in cube.attrs} | {
        "wfxr_version": __version__,
        "model": model.name,
        "model_sha256": model.digest,
        "days_used": f"{used[0]:%Y-%m-%d}/{used[-1]:%Y-%m-%d}",
    }
    return result


def as_what_if(result: xr.Dataset) -> xr.Dataset:
    attrs = {"long_name": "a wind, barriers or ignitions were assumed"}
    return result.assign_coords({WHAT_IF: ((), np.uint8(1), attrs)})


def as_hindcasts(results: list[xr.Dataset]) -> xr.Dataset:
    """As an archive holds them. It never lets one take the place of what was issued."""
    kind = require_kind(results[0])
    flag = {"hindcast": (kind.issued, np.ones(1, "uint8"))}
    return xr.concat(
        [kind.as_archive(result).assign_coords(flag) for result in results],
        kind.issued,
        data_vars="minimal",
        coords="minimal",
        compat="override",
        combine_attrs="drop_conflicts",
    )
