"""A cube in a Zarr store or a NetCDF file."""

import os
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from wfxr.cube.schema import standardise, with_followed
from wfxr.cube.space.grid import CHUNK
from wfxr.io.gridded import NETCDF, open_gridded
from wfxr.io.paths import Source, is_zarr, public_name, reading, suffix_of
from wfxr.sources.weather.steps import by_time

ZLIB: dict[str, Any] = {"id": "zlib", "level": 1}  # some builds of GDAL lack blosc


def is_stored_cube(source: Source) -> bool:
    return suffix_of(source) in NETCDF or is_zarr(source)


def open_stored_cube(source: Source) -> xr.Dataset:
    with reading(source):
        cube = by_time(open_gridded(source))
        for name, layer in cube.items():
            if "x" not in layer.dims:
                continue
            sizes = tuple(CHUNK if dim in ("y", "x") else 1 for dim in layer.dims)
            chunks, token = layer.encoding.get("chunks", sizes), tokenize(os.fspath(source), name)
            stored = _Stored(layer.variable, source)
            data = da.from_array(stored, chunks, f"zarr-{token}", fancy=False, meta=np.ndarray)
            cube[name] = layer.variable.copy(data=data)
        return standardise(with_followed(cube)).assign_attrs(source=public_name(source))


class _Stored:
    """A stored variable whose damaged chunks are reported under the store's name."""

    def __init__(self, variable: xr.Variable, source: Source) -> None:
        self.variable, self.source = variable, source
        self.shape, self.ndim, self.dtype = variable.shape, variable.ndim, variable.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        with reading(self.source):
            try:
                return self.variable[key].values
            except RuntimeError:  # as Blosc and Zstandard report it
                raise EOFError from None
