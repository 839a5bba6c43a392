"""Widen a grid that follows the detections, so that it also holds fire from other sources."""

from dataclasses import replace

import numpy as np
import xarray as xr

from wfxr.cube.schema import FOLLOWED, follows_detections
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import Zones, sparse_source
from wfxr.cube.variables import is_covariate

ROOM_PIXELS = 48  # round a fire, for it to spread into


def widened(cube: xr.Dataset, rows: np.ndarray, cols: np.ndarray) -> xr.Dataset:
    """To hold some pixels, counted from the CRS's origin. Any other kind of grid stays as it is.

    The new ground is as seen as the old edge, where no fire lies. Its covariates are unknown.
    """
    grid = Grid.of(cube)
    if not follows_detections(cube) or grid.box.pad(-ROOM_PIXELS // 2).holds(rows, cols).all():
        return cube
    wide = grid.over(grid.box | Box.around(np.floor(rows), np.floor(cols)).pad(ROOM_PIXELS))
    spans = zip("yx", grid.box.within(wide.box), wide.shape, strict=True)
    rim = {dim: (span.start, size - span.stop) for dim, span, size in spans}
    maps = {
        name: _padded(str(name), layer, rim)
        for name, layer in cube.variables.items()
        if rim.keys() <= set(layer.dims)
    }
    return wide.label(cube.drop_dims(list(rim)).assign(maps)).assign_coords({FOLLOWED: wide.extent})


def _padded(name: str, layer: xr.Variable, rim: dict[str, tuple[int, int]]) -> xr.Variable:
    if (maps := sparse_source(layer.data)) is None:
        return layer.pad(rim, mode="constant" if is_covariate(name) else "edge", keep_attrs=True)
    (top, bottom), (left, right), (days, height, width) = rim["y"], rim["x"], maps.shape
    zones = maps.zones and Zones(
        maps.zones.numbers,
        np.pad(maps.zones.rows, rim["y"], "edge"),
        np.pad(maps.zones.cols, rim["x"], "edge"),
    )
    shape = days, top + height + bottom, left + width + right
    data = replace(
        maps, shape=shape, row=maps.row + top, col=maps.col + left, zones=zones
    ).to_dask()
    return xr.Variable(layer.dims, data if layer.ndim == 3 else data[0], layer.attrs)
