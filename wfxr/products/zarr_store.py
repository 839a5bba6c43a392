"""Zarr that both xarray and GDAL open: format 2, consolidated, zlib, with the CRS stated twice."""

from __future__ import annotations

import re
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from fsspec.implementations.local import LocalFileSystem

from wfxr.cube.results import FORECAST, ISSUE_TIME, OUTLOOK, kind_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid, north_up, refresh_transform
from wfxr.errors import OutputError
from wfxr.io.paths import Source, locate, make_folder, public_name, writing
from wfxr.io.staging import ZARR_MARKERS
from wfxr.products.chunks import ChunkWriter, StoredArray, write_arrays
from wfxr.scan import Product, scan
from wfxr.scheduling import Progress
from wfxr.sources.stores import ZLIB

FORMAT_VERSION, OUTLOOK_VERSION = 1, 2  # an outlook of version 1 is one of detections
ROOT_FILES = (".zgroup", ".zmetadata")  # a store without these does not open
DRAFT = r"/\.[^/]+\.partial$"
HELD = ".held"
ENTRIES = 1024  # of an archive, whose times and facts share a chunk: a season opens in one read
BOUNDS = "time_bounds"
TIME_ENCODINGS = {"M": {"units": "days since 1970-01-01"}, "m": {"units": "days"}}


def to_zarr(ds: xr.Dataset, store: Source, *, overwrite: bool = False) -> None:
    with writing(store):
        draft = Draft.beside(store, uuid.uuid4().hex[:12])
        draft.check_target(overwrite=overwrite)
        try:
            draft.write(ds)
        except BaseException:
            draft.discard()
            raise
        draft.publish()  # if this fails, the draft may be the only copy


@dataclass(frozen=True)
class Draft:
    """A store being written under a hidden name. It does not open until it is whole, and chunks
    that it holds from an earlier try with the same key are not computed again.
    """

    filesystem: Any
    path: str
    target: str
    label: str
    held: str = HELD  # ends the names of the files without which it does not open

    @classmethod
    def beside(cls, store: Source, key: str) -> Draft:
        filesystem, target = locate(store)
        folder, _, name = target.rstrip("/").rpartition("/")
        return cls(
            filesystem, f"{folder}/.{name}.{key}.partial", f"{folder}/{name}", public_name(store)
        )

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def check_target(self, *, overwrite: bool) -> None:
        filesystem = self.filesystem
        if not filesystem.exists(self.target):
            return
        markers = [*ZARR_MARKERS, ".zattrs", ".zarray"]
        found = {name for name in markers if filesystem.exists(f"{self.target}/{name}")}
        others = [path for path in filesystem.ls(self.target, False) if not re.search(DRAFT, path)]
        if not found and others:
            raise OutputError(f"{self.label} is not a Zarr store, so it will not be replaced.")
        if found and not overwrite:
            raise OutputError(
                f"{self.label} exists. To replace it, pass --overwrite (overwrite=True)."
            )

    def group(self, name: str) -> Draft:
        """A store within this one, which is published with it."""
        return replace(self, path=f"{self.path}/{name}", held="")

    def write(self, ds: xr.Dataset) -> None:
        ds, encoding = storable(ds)
        files = write_arrays(
            {array: ds[name].data for name, array in self._begin(ds, encoding).items()}
        )
        self._check_whole(self.files() >= set(files))

    def fill(self, result: xr.Dataset, products: list[Product], progress: Progress | None) -> None:
        """Write a result, and make other products of it in the same pass. Blocks that a killed job
        had stored are read back, and the others computed.
        """
        maps, blocks = (
            dict(result.data_vars.variables),
            Box(0, 0, *Grid.of(result).shape).blocks(CHUNK),
        )
        arrays, done = self._begin(*storable(result)), self.files()

        def unwritten(there: set[str]) -> set[Box]:
            return {
                box
                for box in blocks
                for name, array in arrays.items()
                if any(file not in there for _, file in array.files_of(maps[name].shape, box))
            }

        left = unwritten(done)
        scan(maps, [ChunkWriter(arrays, done), *products], only=left, progress=progress)  # type: ignore[arg-type]
        self._check_whole(not unwritten(self.files()))
        if resumed := set(blocks) - left:
            with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
                scan(dict(self.stored(result).data_vars.variables), products, only=resumed)  # type: ignore[arg-type]

    def stored(self, result: xr.Dataset) -> xr.Dataset:
        """The result as the draft holds it."""
        store, lazy = open_store(self.filesystem, self.path), {}
        for name in result.data_vars:
            array = zarr.open_array(store, path=str(name), zarr_format=2, mode="r")
            lazy[name] = da.from_array(array, array.chunks, name=False, inline_array=True)
        return result.copy(data=lazy)

    def _begin(self, ds: xr.Dataset, encoding: dict) -> dict[str, StoredArray]:
        """Write all but the chunks of the maps, and give the arrays that wait for those."""
        filesystem = self.filesystem
        if not filesystem.exists(f"{self.path}/.zmetadata{self.held}"):
            skeleton: dict[str, Any] = {}
            store = zarr.storage.MemoryStore(skeleton)
            ds.to_zarr(store, compute=False, zarr_format=2, consolidated=True, encoding=encoding)
            for key in sorted(skeleton, key=lambda key: key == ".zmetadata"):
                make_folder(filesystem, f"{self.path}/{key}".rpartition("/")[0])
                held = self.held if key in ROOT_FILES else ""
                filesystem.pipe_file(f"{self.path}/{key}{held}", skeleton[key].to_bytes())
        maps = [str(name) for name, variable in ds.variables.items() if variable.chunks]
        return {name: StoredArray.open(filesystem, f"{self.path}/{name}") for name in maps}

    def files(self) -> set[str]:
        self.filesystem.invalidate_cache()
        return set(self.filesystem.find(self.path))

    def count(self, path: str | None = None) -> int:
        """Of its chunks and metadata, or of those of the store at `path`."""
        return sum(
            not file.endswith(".partial") for file in self.filesystem.find(path or self.path)
        )

    def _check_whole(self, is_whole: bool) -> None:
        if not is_whole:
            raise OutputError(
                f"{self.label}: another job removed part of the draft. Run this again."
            )

    def publish(self) -> None:
        filesystem = self.filesystem
        if self.is_local:
            draft, target, old = (
                Path(self.path),
                Path(self.target),
                Path(f"{self.path}.old.partial"),
            )
            for held in draft.glob(f".*{HELD}"):
                held.rename(held.with_suffix(""))
            if target.exists():
                target.rename(old)
            draft.rename(target)
            if old.exists():
                filesystem.rm(str(old), recursive=True)
            return
        # An object store cannot rename. The target is closed, refilled, and opened again.
        if filesystem.exists(f"{self.path}/.zmetadata{HELD}"):  # else it has been already
            self.withdraw()
            self._copy_to_target()
        self.discard()

    def withdraw(self) -> None:
        """Empty the target on an object store. Its attributes stay, to mark it as a store."""
        filesystem = self.filesystem
        for name in (".zmetadata", *ZARR_MARKERS):
            if filesystem.exists(f"{self.target}/{name}"):
                filesystem.rm_file(f"{self.target}/{name}")
        if old := [p for p in filesystem.find(self.target) if p != f"{self.target}/.zattrs"]:
            filesystem.rm(old)

    def _copy_to_target(self) -> None:
        filesystem = self.filesystem
        new = [path for path in filesystem.find(self.path) if not path.endswith(HELD)]
        filesystem.copy(new, [self.target + path.removeprefix(self.path) for path in new])
        for name in ROOT_FILES:
            filesystem.copy(f"{self.path}/{name}{HELD}", f"{self.target}/{name}")
        filesystem.rm_file(f"{self.path}/.zmetadata{HELD}")

    def discard(self) -> None:
        self.filesystem.invalidate_cache()
        if self.filesystem.exists(self.path):
            self.filesystem.rm(self.path, recursive=True)

    def discard_others(self) -> None:
        """Remove the drafts that killed jobs left for other inputs or another model."""
        folder, _, name = self.target.rpartition("/")
        for path in (
            self.filesystem.ls(folder, detail=False) if self.filesystem.exists(folder) else ()
        ):
            if (
                path.startswith(f"{folder}/.{name}.")
                and path.endswith(".partial")
                and path != self.path
            ):
                self.filesystem.rm(path, recursive=True)


def open_store(filesystem: Any, path: str) -> Any:
    if isinstance(filesystem, LocalFileSystem):
        return zarr.storage.LocalStore(path)  # writes each chunk whole or not at all
    return zarr.storage.FsspecStore.from_mapper(filesystem.get_mapper(path))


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
        if name == ISSUE_TIME:  # an archive takes further ones, at any time of day
            encoding[name]["units"] = "seconds since 1970-01-01"
        if variable.dims in ((ISSUE_TIME,), (FORECAST.issued,)):
            encoding[name]["chunks"] = (ENTRIES,)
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
