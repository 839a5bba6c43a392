"""Cloud-Optimized GeoTIFF, with overviews in which every fire stays visible."""

import os
import tempfile
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as Xml

import dask
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from wfxr.cube.grid import CHUNK, Grid, north_up
from wfxr.errors import CubeError
from wfxr.scheduling import current_client, run_all
from wfxr.staging import staged

TILE, SCRATCH_TILE = 512, 256
MAX_BANDS = 1000
_WRITING = threading.Lock()  # GDAL's open files share one cache


@dataclass(frozen=True)
class Band:
    name: str
    data: xr.Variable  # (y, x)
    tags: dict[str, str]


def to_cog(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    variables: Sequence[str] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    grid = Grid.of(ds := north_up(ds))
    grid.require_crs()
    bands = _bands(ds, variables)
    tags = {str(key): str(value) for key, value in ds.attrs.items()}
    with (
        staged(path, overwrite=overwrite) as draft,
        tempfile.TemporaryDirectory(dir=draft.parent) as scratch,
        rasterio.Env(GDAL_CACHEMAX=128),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        pyramids = [_Pyramid(Path(scratch, str(n)), grid.shape) for n in range(len(bands))]
        _fill(pyramids, bands)
        Xml.ElementTree(_describe(grid, bands, pyramids, tags)).write(
            vrt := Path(scratch, "all.vrt")
        )
        rasterio.shutil.copy(
            vrt,
            draft,
            driver="COG",
            compress="deflate",
            level=1,
            blocksize=TILE,
            bigtiff="if_safer",
            overviews="force_use_existing",
            num_threads="all_cpus",
        )


def _bands(ds: xr.Dataset, variables: Sequence[str] | None) -> list[Band]:
    maps = [str(name) for name in ds if {"y", "x"} <= set(ds[name].dims)]
    if variables is None:
        forecast = [
            "fire_probability",
            "new_fire_probability",
            "days_since_seen",
            "fire_probability_std",
        ]
        default = forecast if "fire_probability" in maps else ["burn_probability", "active_fire"]
        variables = [name for name in default if name in maps] or maps
    if missing := [name for name in variables if name not in maps]:
        raise CubeError(f"There is no map named {', '.join(missing)}; there are {', '.join(maps)}.")
    if sum(np.prod(ds[name].shape[:-2]) for name in variables) > MAX_BANDS:
        raise CubeError(f"That would be over {MAX_BANDS} bands. Select fewer days or variables.")
    bands = []
    for name in variables:
        layer = ds[name]
        for index in np.ndindex(layer.shape[:-2]):
            one = layer[index]
            dated = [
                dim
                for dim in dict.fromkeys([*layer.dims[:-2], "time", "horizon"])
                if dim in one.coords
            ]
            place = {str(dim): _text(one[dim].values) for dim in dated}
            tags = {key: str(one.attrs[key]) for key in ("long_name", "units") if key in one.attrs}
            bands.append(Band(" ".join([name, *place.values()]), one.variable, tags | place))
    return bands


def _text(value: np.ndarray) -> str:
    if value.dtype.kind == "m" and value % np.timedelta64(1, "h") == np.timedelta64(0):
        return f"{value // np.timedelta64(1, 'h')}h"
    if value.dtype.kind == "M":
        return f"{pd.Timestamp(value[()]):%Y-%m-%dT%H:%MZ}".removesuffix("T00:00Z")
    return str(value)


class _Pyramid:
    """One band and its overviews, as scratch files. An overview's pixel is the greatest of those
    it covers, which GDAL's own resampling cannot give.
    """

    def __init__(self, stem: Path, shape: tuple[int, int]) -> None:
        self.shapes = [shape]
        while max(self.shapes[-1]) > TILE and 2 ** len(self.shapes) <= CHUNK:
            self.shapes.append((-(-self.shapes[-1][0] // 2), -(-self.shapes[-1][1] // 2)))
        self.paths = [stem.with_suffix(f".{level}.tif") for level in range(len(self.shapes))]
        self.files: list[Any] = []

    def open(self, stack: ExitStack) -> None:
        # With no nodata value, tiles of zeros take neither time nor space.
        layout = {
            "count": 1,
            "dtype": "float32",
            "tiled": True,
            "sparse_ok": True,
            "bigtiff": "yes",
        }
        for path, (height, width) in zip(self.paths, self.shapes, strict=True):
            file = rasterio.open(path, "w", driver="GTiff", height=height, width=width, **layout)
            self.files.append(stack.enter_context(file))

    def put(self, top: int, left: int, values: np.ndarray) -> None:
        for level, file in enumerate(self.files if values.any() else ()):
            height, width = values.shape
            for row, col in product(range(0, height, SCRATCH_TILE), range(0, width, SCRATCH_TILE)):
                if (tile := values[row : row + SCRATCH_TILE, col : col + SCRATCH_TILE]).any():
                    window = Window((left >> level) + col, (top >> level) + row, *tile.shape[::-1])
                    with _WRITING:
                        file.write(tile[None], window=window)
            values = halve(values)


def halve(values: np.ndarray) -> np.ndarray:
    """The greatest of each 2 x 2 pixels."""
    if any(size % 2 for size in values.shape):
        values = np.pad(values, [(0, size % 2) for size in values.shape], mode="edge")
    rows = np.fmax(values[::2], values[1::2])
    return np.fmax(rows[:, ::2], rows[:, 1::2])


def _fill(pyramids: list[_Pyramid], bands: list[Band]) -> None:
    targets, blocks = [], []
    for pyramid, band in zip(pyramids, bands, strict=True):
        data = band.data.chunk(CHUNK).data.astype("float32")
        if not np.isnan(nodata := band.data.attrs.get("_FillValue", np.nan)):
            data = np.where(data == nodata, np.float32("nan"), data)
        delayed = data.to_delayed(optimize_graph=False)
        for row, col in product(*map(range, data.numblocks)):
            targets.append((pyramid, row * CHUNK, col * CHUNK))
            blocks.append(delayed[row, col])

    def receive(number: int, values: np.ndarray) -> None:
        pyramid, top, left = targets[number]
        pyramid.put(top, left, values)

    with ExitStack() as stack:
        for pyramid in pyramids:
            pyramid.open(stack)
        if current_client():
            run_all(blocks, receive=receive)
        else:  # open files cannot be shared with other processes
            tasks = [dask.delayed(receive, pure=False)(n, block) for n, block in enumerate(blocks)]
            dask.compute(*tasks, scheduler="threads")


def _describe(grid: Grid, bands: list[Band], pyramids: list[_Pyramid], tags: dict) -> Xml.Element:
    """A VRT that joins the scratch files, and gives them their place, names and nodata."""

    def add(parent: Xml.Element, tag: str, text: object = None, **attributes: str) -> Xml.Element:
        element = Xml.SubElement(parent, tag, attributes)
        element.text = None if text is None else str(text)
        return element

    def add_tags(parent: Xml.Element, values: dict[str, str]) -> None:
        metadata = add(parent, "Metadata")
        for key, value in values.items():
            add(metadata, "MDI", value, key=key)

    root = Xml.Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    add(root, "SRS", grid.crs)
    add(root, "GeoTransform", ", ".join(map(repr, map(float, grid.transform.to_gdal()))))
    add_tags(root, tags)
    for number, (band, pyramid) in enumerate(zip(bands, pyramids, strict=True), start=1):
        element = add(root, "VRTRasterBand", dataType="Float32", band=str(number))
        add(element, "Description", band.name)
        add(element, "NoDataValue", "nan")
        add_tags(element, band.tags)
        for level, path in enumerate(pyramid.paths):
            source = add(element, "Overview" if level else "SimpleSource")
            add(source, "SourceFilename", path.name, relativeToVRT="1")
            add(source, "SourceBand", 1)
    return root
