"""Zarr that both xarray and GDAL open: format 2, consolidated, zlib, with the CRS stated twice."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import dask
import dask.array as da
import fsspec
import numpy as np
import xarray as xr
import zarr
from fsspec.implementations.local import LocalFileSystem

from wfxr.cube.fire import CHUNK
from wfxr.cube.grid import Grid, north_up, refresh_transform
from wfxr.errors import OutputError
from wfxr.io.sources import Source, public_name
from wfxr.scheduling import Progress, current_client, run_all
from wfxr.staging import ZARR_MARKERS, staged

FORMAT_VERSION = 1
ZLIB = {"id": "zlib", "level": 1}  # some builds of GDAL lack blosc
ROOT_FILES = (".zgroup", ".zmetadata")  # a store without these does not open
HELD = ".held"
TIME_ENCODINGS = {"M": {"units": "days since 1970-01-01"}, "m": {"units": "days"}}


def to_zarr(ds: xr.Dataset, store: Source, *, overwrite: bool = False) -> None:
    draft = Draft.beside(store, uuid.uuid4().hex[:12])
    draft.check_target(overwrite=overwrite)
    try:
        draft.write(ds)
        draft.publish()
    finally:
        draft.discard()


@dataclass(frozen=True)
class Draft:
    """A store being written under a hidden name. It does not open until it is whole, and chunks
    that it holds from an earlier try with the same key are not computed again.
    """

    filesystem: Any
    path: str
    target: str
    label: str

    @classmethod
    def beside(cls, store: Source, key: str) -> Draft:
        filesystem, target = fsspec.url_to_fs(os.fspath(store))
        folder, _, name = target.rstrip("/").rpartition("/")
        return cls(
            filesystem, f"{folder}/.{name}.{key}.partial", f"{folder}/{name}", public_name(store)
        )

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def check_target(self, *, overwrite: bool) -> None:
        exists = self.filesystem.exists
        if not exists(self.target):
            return
        if not any(exists(f"{self.target}/{name}") for name in (*ZARR_MARKERS, ".zattrs")):
            if self.filesystem.isfile(self.target) or self.filesystem.ls(self.target):
                raise OutputError(f"{self.label} is not a Zarr store, so it will not be replaced.")
        elif not overwrite and any(exists(f"{self.target}/{name}") for name in ZARR_MARKERS):
            raise OutputError(
                f"{self.label} exists. To replace it, pass --overwrite (overwrite=True)."
            )

    def write(self, ds: xr.Dataset, progress: Progress | None = None) -> None:
        ds, encoding = storable(ds)
        filesystem, store = self.filesystem, open_store(self.filesystem, self.path)
        if not filesystem.exists(f"{self.path}/.zmetadata{HELD}"):
            skeleton: dict[str, Any] = {}
            options: Any = {"zarr_format": 2, "consolidated": True, "encoding": encoding}
            ds.to_zarr(zarr.storage.MemoryStore(skeleton), compute=False, **options)
            for key in sorted(skeleton, key=lambda key: key == ".zmetadata"):
                filesystem.makedirs(f"{self.path}/{key}".rpartition("/")[0], exist_ok=True)
                held = HELD if key in ROOT_FILES else ""
                filesystem.pipe_file(f"{self.path}/{key}{held}", skeleton[key].to_bytes())
        write_chunks(list(self._missing(ds, store)), on_client=self.is_local, progress=progress)
        if next(self._missing(ds, store), None):
            raise OutputError(
                f"{self.label}: another job removed part of the draft. Run this again."
            )

    def array(self, name: str) -> zarr.Array:
        return zarr.open_array(
            open_store(self.filesystem, self.path), path=name, zarr_format=2, mode="r"
        )

    def publish(self) -> None:
        filesystem = self.filesystem
        if self.is_local:
            with staged(self.target, overwrite=True) as place:
                filesystem.mv(self.path, str(place))
                for name in ROOT_FILES:
                    (place / f"{name}{HELD}").rename(place / name)
            return
        # An object store cannot rename. The target is closed, refilled, and opened again.
        old = filesystem.find(self.target)
        for doomed in ([path for path in old if path.endswith((*ROOT_FILES, "zarr.json"))], old):
            if doomed:
                filesystem.rm([path for path in doomed if filesystem.exists(path)] or doomed)
        new = [path for path in filesystem.find(self.path) if not path.endswith(HELD)]
        filesystem.copy(new, [self.target + path.removeprefix(self.path) for path in new])
        for name in ROOT_FILES:
            filesystem.copy(f"{self.path}/{name}{HELD}", f"{self.target}/{name}")
        self.discard()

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

    def _missing(self, ds: xr.Dataset, store: Any) -> Iterator[Chunk]:
        self.filesystem.invalidate_cache()
        there = set(self.filesystem.find(self.path))
        for name, variable in ds.variables.items():
            if variable.chunks:
                array = zarr.open_array(store, path=str(name), zarr_format=2, mode="r+")
                for index, chunk in chunks_of(variable.data, array):
                    if f"{self.path}/{name}/{'.'.join(map(str, index))}" not in there:
                        yield chunk


Chunk = tuple[zarr.Array, tuple[slice, ...], Any]  # where it goes, and its delayed values


def open_store(filesystem: Any, path: str) -> Any:
    if isinstance(filesystem, LocalFileSystem):
        return zarr.storage.LocalStore(path)  # writes each chunk whole or not at all
    return zarr.storage.FsspecStore.from_mapper(filesystem.get_mapper(path))


def chunks_of(data: da.Array, array: zarr.Array, offset: int = 0) -> Iterator[tuple[Any, Chunk]]:
    """One task a chunk of the store, since two that write to the same chunk lose data."""
    array = (
        array.with_config({"write_empty_chunks": True}) if hasattr(array, "with_config") else array
    )
    blocks = data.to_delayed(optimize_graph=False)
    for index in product(*map(range, data.numblocks)):
        starts = np.multiply(index, array.chunks) + np.eye(1, data.ndim, dtype=int)[0] * offset
        region = tuple(
            slice(s, s + n[i]) for s, n, i in zip(starts.tolist(), data.chunks, index, strict=True)
        )
        yield index, (array, region, blocks[index])


def write_chunks(chunks: list[Chunk], *, on_client: bool, progress: Progress | None = None) -> None:
    """A cluster's workers write to an object store themselves. They may not share the client's
    disk, so chunks for that pass through the client one at a time.
    """
    if on_client and current_client():
        receive: Callable[[int, Any], None] = lambda n, values: _put(*chunks[n][:2], values)  # noqa: E731
        run_all([values for _, _, values in chunks], progress, receive)
    else:
        run_all([dask.delayed(_put)(*chunk) for chunk in chunks], progress)


def _put(array: zarr.Array, region: tuple[slice, ...], values: np.ndarray) -> None:
    array[region] = values


def storable(ds: xr.Dataset) -> tuple[xr.Dataset, dict[Any, dict[str, Any]]]:
    """The dataset north up and evenly chunked, with its CRS in the attributes; and its encoding."""
    crs = Grid.of(ds := north_up(ds)).require_crs()
    stale = {ds.rio.grid_mapping} & set(ds.variables)
    ds = refresh_transform(ds.drop_vars(stale).drop_encoding().rio.write_crs(crs, "spatial_ref"))
    ds = ds.rio.write_coordinate_system().drop_encoding().copy()
    encoding: dict[Any, dict[str, Any]] = {}
    for name, variable in list(ds.variables.items()):
        settings = encoding[name] = {"compressors": [ZLIB]}
        if {"y", "x"} <= set(variable.dims) and variable.dtype.kind in "biuf":
            sizes = {
                dim: min(n, CHUNK if dim in ("y", "x") else 1) for dim, n in variable.sizes.items()
            }
            ds[name] = variable.astype("uint8") if variable.dtype == bool else variable
            ds[name] = ds.variables[name].chunk(sizes)
            attrs = ds.variables[name].attrs = {
                **variable.attrs,
                "grid_mapping": "spatial_ref",
                "_CRS": {"wkt": crs},
            }
            nodata = attrs.pop("_FillValue", None)
            if variable.dtype.kind == "f" and nodata is not None and not np.isnan(nodata):
                ds[name] = ds.variables[name].where(ds.variables[name] != nodata)
            settings["_FillValue"] = np.nan if variable.dtype.kind == "f" else nodata
            continue
        variable.load()
        if variable.dtype.kind in TIME_ENCODINGS and _whole_days(variable.values):
            settings |= TIME_ENCODINGS[variable.dtype.kind]
        if name in ("y", "x"):
            settings["_FillValue"] = None
    return ds.assign_attrs(wfxr_format_version=FORMAT_VERSION), encoding


def _whole_days(values: np.ndarray) -> bool:
    return bool((values.astype(f"{values.dtype.kind}8[D]") == values).all())
