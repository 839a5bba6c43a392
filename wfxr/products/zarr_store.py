"""Zarr that both xarray and GDAL open: format 2, consolidated, zlib, with the CRS stated twice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.delayed import Delayed

from wfxr.cube.results import FORECAST, ISSUE_TIME, LAST_LOOKS, OUTLOOK, kind_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid, north_up, refresh_transform
from wfxr.errors import OutputError
from wfxr.io.object_store import place_at
from wfxr.io.paths import Source, writing
from wfxr.io.staging import DRAFT, HELD, ZARR_MARKERS, Place, check_replaceable, replacing
from wfxr.products.chunks import ChunkWriter, StoredArray, write_arrays
from wfxr.scan import Product, scan
from wfxr.scheduling import Progress
from wfxr.sources.stores import ZLIB

FORMAT_VERSION, OUTLOOK_VERSION = 1, 3  # an outlook of 1 is of detections, and 2 has wider ids
ROOT_FILES = (".zgroup", ".zmetadata")  # a store without these does not open
STORE_MARKERS = (*ZARR_MARKERS, ".zattrs", ".zarray")  # also of one that is being refilled
ENTRIES_PER_CHUNK = 1024  # of an archive's times and facts, so that a season opens in one read
BOUNDS = "time_bounds"
TIME_ENCODINGS = {"M": {"units": "days since 1970-01-01"}, "m": {"units": "days"}}


def to_zarr(ds: xr.Dataset, store: Source, *, overwrite: bool = False) -> None:
    with writing(store):
        target = place_at(store)
        check_replaceable(target, overwrite=overwrite, markers=STORE_MARKERS)
        with replacing(target) as draft:
            Draft(draft, target.label).write(ds)


@dataclass(frozen=True)
class Draft:
    """A store being written under a hidden name. It does not open until it is whole, and chunks
    that it holds from an earlier try with the same key are not computed again.
    """

    place: Place
    label: str  # of the store that it will be
    held: str = HELD  # ends the names of the files without which it does not open

    def group(self, name: str) -> Draft:
        """A store within this one, which is published with it."""
        return replace(self, place=self.place / name, held="")

    def write(self, ds: xr.Dataset) -> None:
        ds, encoding = storable(ds)
        arrays = self.begin(ds, encoding)
        files = write_arrays({array: ds[name].data for name, array in arrays.items()})
        self._check_whole(self.files() >= set(files))

    def fill(
        self,
        result: xr.Dataset,
        products: list[Product],
        progress: Progress | None,
        further: Sequence[Delayed] = (),
    ) -> list[Any]:
        """Write a result, and make other products of it in the same pass, as `scan` does. Blocks
        that a killed job had stored are read back, and the others computed.
        """
        maps = {str(name): layer for name, layer in result.data_vars.variables.items()}
        blocks = Box(0, 0, *Grid.of(result).shape).blocks(CHUNK)
        arrays, done = self.begin(*storable(result)), self.files()

        def unwritten(there: set[str]) -> set[Box]:
            return {
                box
                for box in blocks
                for name, array in arrays.items()
                if any(file not in there for _, file in array.files_of(maps[name].shape, box))
            }

        left = unwritten(done)
        every = [ChunkWriter(arrays, done), *products]
        results = scan(maps, every, only=left, progress=progress, further=further)
        self._check_whole(not unwritten(self.files()))
        if resumed := set(blocks) - left:
            with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
                scan(dict(self.stored(result).data_vars.variables), products, only=resumed)  # type: ignore[arg-type]
        return results

    def stored(self, result: xr.Dataset) -> xr.Dataset:
        """The result as the draft holds it."""
        store, lazy = open_store(self.place), {}
        for name in result.data_vars:
            array = zarr.open_array(store, path=str(name), zarr_format=2, mode="r")
            lazy[name] = da.from_array(array, array.chunks, name=False, inline_array=True)
        return result.copy(data=lazy)

    def begin(self, ds: xr.Dataset, encoding: dict) -> dict[str, StoredArray]:
        """Write all but the chunks of the maps, and give the arrays that wait for those."""
        for name, content in skeleton(ds, encoding).items():
            (self.place / (name + self.held if name in ROOT_FILES else name)).write(content)
        maps = [str(name) for name, variable in ds.variables.items() if variable.chunks]
        return {k: StoredArray.open(self.place.filesystem, f"{self.place.path}/{k}") for k in maps}

    def files(self) -> set[str]:
        return self.place.files()

    def count(self) -> int:
        """The number of its files of chunks and metadata."""
        return sum(not file.endswith(DRAFT) for file in self.files())

    def _check_whole(self, is_whole: bool) -> None:
        if not is_whole:
            raise OutputError(
                f"{self.label}: another job removed part of the draft. Run this again."
            )


def open_store(place: Place) -> Any:
    if place.is_local:
        return zarr.storage.LocalStore(place.path)  # writes each chunk whole or not at all
    return zarr.storage.FsspecStore.from_mapper(place.filesystem.get_mapper(place.path))


def skeleton(ds: xr.Dataset, encoding: dict) -> dict[str, bytes]:
    """The files of a storable dataset's store, but for the chunks of its maps."""
    # xarray optimises the graphs of maps that it does not compute, so give it blanks of one block.
    blanks, encoding = {}, dict(encoding)
    for name, variable in ds.variables.items():
        if variable.chunks:
            blanks[name] = variable.copy(data=da.empty_like(variable.data, chunks=-1))
            encoding[name] = {"chunks": tuple(max(1, *n) for n in variable.chunks)} | encoding[name]
    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    blank = ds.assign(blanks)
    blank.to_zarr(store, compute=False, zarr_format=2, consolidated=True, encoding=encoding)
    return {name: content.to_bytes() for name, content in files.items()}


def storable(ds: xr.Dataset) -> tuple[xr.Dataset, dict[Any, dict[str, Any]]]:
    """The dataset north up and evenly chunked, with its CRS in the attributes; and its encoding."""
    ds = _with_time_bounds(north_up(ds))
    crs = Grid.of(ds).require_crs()
    ds = ds.drop_vars(ds.rio.grid_mapping, errors="ignore").drop_encoding()
    ds = refresh_transform(ds.rio.write_crs(crs, "spatial_ref").rio.write_coordinate_system())
    variables: dict[Any, xr.Variable] = {}
    encoding: dict[Any, dict[str, Any]] = {name: {"compressors": [ZLIB]} for name in ds.variables}
    for name, variable in ds.drop_encoding().variables.items():
        if {"y", "x"} <= set(variable.dims) and variable.dtype.kind in "biuf":
            variables[name], encoding[name]["_FillValue"] = _storable_map(variable, crs)
            continue
        variables[name] = variable.compute()
        if variable.dtype.kind in TIME_ENCODINGS and _whole_days(variables[name].values):
            encoding[name] |= TIME_ENCODINGS[variable.dtype.kind]
        if name in (ISSUE_TIME, *LAST_LOOKS):  # an archive takes further ones, at any time of day
            encoding[name]["units"] = "seconds since 1970-01-01"
        if variable.dims in ((ISSUE_TIME,), (FORECAST.issued,)):
            encoding[name]["chunks"] = (ENTRIES_PER_CHUNK,)
        if name in ("y", "x"):
            encoding[name]["_FillValue"] = None
    version = OUTLOOK_VERSION if kind_of(ds) is OUTLOOK else FORMAT_VERSION
    attrs = {"wfxr_format_version": version, **ds.attrs, "Conventions": "CF-1.10"}
    return xr.Dataset(variables, attrs=attrs).set_coords(list(ds.coords)), encoding


def _with_time_bounds(ds: xr.Dataset) -> xr.Dataset:
    """A forecast's `time` is the start of a day, all of which counts."""
    if kind_of(ds) is not FORECAST or "time" not in ds.indexes:
        return ds
    spans = np.array(FORECAST.spans(ds), "M8[ns]")
    time = ds["time"].assign_attrs(standard_name="time", bounds=BOUNDS).variable
    return ds.drop_vars(BOUNDS, errors="ignore").assign_coords(
        {"time": time, BOUNDS: (("time", "bounds"), spans)}
    )


def _storable_map(variable: xr.Variable, crs: str) -> tuple[xr.Variable, Any]:
    """The map as it is stored, and its nodata value."""
    attrs = {**variable.attrs, "grid_mapping": "spatial_ref", "_CRS": {"wkt": crs}}
    nodata = attrs.pop("_FillValue", None)
    sizes = {dim: CHUNK if dim in ("y", "x") else 1 for dim in variable.dims}
    sizes |= {dim: -1 for dim in sizes if str(dim).endswith("_threshold")}  # a CDF is read whole
    data = variable.chunk(sizes).data
    if data.dtype.kind == "f":
        if nodata is not None and not np.isnan(nodata):
            data = np.where(data == nodata, np.nan, data)
        nodata = np.nan
    return xr.Variable(variable.dims, data, attrs), nodata


def _whole_days(values: np.ndarray) -> bool:
    return bool((values.astype(f"{values.dtype.kind}8[D]") == values).all())
