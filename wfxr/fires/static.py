"""A cube's static heat: the detections that FIRMS typed as such, and those that behave so."""

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import hours_of, times_of
from wfxr.cube.detections import UNTYPED, VEGETATION, Detections
from wfxr.cube.pixels import Pixels, painted
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import ATTRS
from wfxr.fires import heat


def is_static(rows: Detections) -> np.ndarray:
    static, untyped = rows.type > VEGETATION, np.flatnonzero(rows.type == UNTYPED)
    if len(own := rows[untyped]):
        table = {"time": times_of(own.time), "lon": own.lon, "lat": own.lat, "frp": own.frp}
        static[untyped] = heat.is_static(pd.DataFrame(table))
    return static


def static_map(table: xr.Dataset, issued: pd.Timestamp, grid: Grid) -> xr.Variable:
    """`static_source`, lazily, by the rows that are known at an issue time."""
    given = (dask.delayed(arg, traverse=False, pure=True) for arg in (table, grid))
    pixels = dask.delayed(_static_pixels, pure=True)(*given, hours_of(issued))
    return xr.Variable(("y", "x"), painted(pixels, grid.box, "uint8"), ATTRS["static_source"])


def _static_pixels(table: xr.Dataset, grid: Grid, issued: float) -> Pixels:
    rows = Detections.of(table, grid).until(issued)
    rows = rows[is_static(rows)]
    return Pixels.at(rows.row, rows.col, np.uint8(1))
