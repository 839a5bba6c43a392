"""A cube in a Zarr store."""

import os
from typing import Any

import dask.array as da
import fsspec
import numpy as np
import xarray as xr
from dask.base import tokenize

from wfxr.cube.schema import standardise
from wfxr.sources.firms import files as firms_files
from wfxr.sources.paths import Source, public_name, reading, suffix_of
from wfxr.staging import ZARR_MARKERS

ZLIB: dict[str, Any] = {"id": "zlib", "level": 1}  # some builds of GDAL lack blosc


def is_zarr(source: Source) -> bool:
    if suffix_of(source) in (".zarr", *firms_files.SUFFIXES) or str(source).startswith("http"):
        return suffix_of(source) == ".zarr"
    with reading(source):
        filesystem, path = fsspec.url_to_fs(os.fspath(source))
        return any(filesystem.exists(f"{path}/{marker}") for marker in ZARR_MARKERS)


def open_zarr_cube(source: Source) -> xr.Dataset:
    with reading(source):
        cube = xr.open_zarr(
            os.fspath(source), chunks=None, decode_coords="all", decode_timedelta=False
        )
        for name, layer in cube.items():
            if "x" not in layer.dims:
                continue
            chunks, token = layer.encoding["chunks"], tokenize(os.fspath(source), name)
            stored = _Stored(layer.variable, source)
            data = da.from_array(stored, chunks, f"zarr-{token}", fancy=False, meta=np.ndarray)
            cube[name] = layer.variable.copy(data=data)
        return standardise(cube).assign_attrs(source=public_name(source))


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
