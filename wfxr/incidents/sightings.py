"""A cube's detections as a table, from which its fires are found."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import sparse_source
from wfxr.cube.variables import KINDS, PLACE, variables_of

UNTIMED = 23.98  # the hour given to a detection that has none, so that no earlier issue sees it


def sightings_in(cube: xr.Dataset) -> pd.DataFrame:
    """A row for each time that a pixel was seen burning, oldest first.

    `row` and `col` count from the CRS's origin. `lon` and `lat` are the detection's own if the
    cube has them, so that they are the same on any grid.
    """
    grid, (day, row, col) = Grid.of(cube), _burning(cube["active_fire"].data)
    clocks = [name for name, entry in variables_of(cube).items() if entry.kind is KINDS["hour"]]
    wanted = [name for name in (*clocks, *PLACE, "static_source") if name in cube]
    (found,) = dask.compute({name: _at(cube[name].data, day, row, col) for name in wanted})
    table = pd.DataFrame({"row": row + grid.box.top, "col": col + grid.box.left}, dtype="int32")
    for name, exact, centre in zip(("lon", "lat"), PLACE, grid.lonlat(row, col), strict=True):
        table[name] = pd.Series(found.get(exact, centre)).fillna(pd.Series(centre))
    table["day"] = cube["time"].values[day].astype("M8[ns]")
    table["static"] = np.asarray(found.get("static_source", np.zeros(len(table)))) > 0

    hours = np.array([*(found[name] for name in clocks), np.full(len(table), np.nan)])
    hours[-1, np.isnan(hours).all(axis=0)] = UNTIMED
    hours.sort(axis=0)
    clock, entry = np.nonzero(np.isfinite(hours) & (np.diff(hours, axis=0, prepend=-1) != 0))
    table = table.iloc[entry]
    table["time"] = table["day"] + np.round(60 * hours[clock, entry]).astype("m8[m]")
    return table.sort_values(["time", "lat", "lon"], ignore_index=True)


def _burning(fire: Any) -> np.ndarray:
    """The day, row and column of each burning pixel."""
    if listed := sparse_source(fire):
        return np.array([listed.day, listed.row, listed.col])[:, listed.values == 1]
    fire = da.asarray(fire)
    corners = [np.cumsum([0, *sizes]) for sizes in fire.chunks]
    parts = [
        dask.delayed(np.argwhere)(block) + [at[n] for at, n in zip(corners, index, strict=True)]
        for index, block in np.ndenumerate((fire == 1).to_delayed())
    ]
    return np.concatenate(dask.compute(*parts)).T


def _at(maps: Any, day: np.ndarray, row: np.ndarray, col: np.ndarray) -> Any:
    """The values of daily maps, or of one map, at some pixels."""
    if listed := sparse_source(maps):
        return listed.at(day * (maps.ndim == 3), row, col)
    if not len(day):
        return np.zeros(0, maps.dtype)
    return (maps.vindex if isinstance(maps, da.Array) else maps)[(day, row, col)[-maps.ndim :]]
