"""Zarr that both xarray and GDAL open: format 2, consolidated, zlib, with the CRS stated twice."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from fsspec.implementations.local import LocalFileSystem

from wfxr.cube.grid import CHUNK, Grid, north_up, refresh_transform
from wfxr.cube.results import OUTLOOK
from wfxr.errors import OutputError
from wfxr.scheduling import Progress, current_client, run_all
from wfxr.sources.paths import Source, locate, public_name
from wfxr.sources.stores import ZLIB
from wfxr.staging import ZARR_MARKERS, staged

FORMAT_VERSION = 1
ROOT_FILES = (".zgroup", ".zmetadata")  # a store without these does not open
HELD = ".held"
TIME_ENCODINGS = {"M": {"units": "days since 1970-01-01"}, "m": {"units": "days"}}


def to_zarr(ds: xr.Dataset, store: Source, *, overwrite: bool = False) -> None:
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
        if not found and (filesystem.isfile(self.target) or filesystem.ls(self.target)):
            raise OutputError(f"{self.label} is not a Zarr store, so it will not be replaced.")
        if found and not overwrite:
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
        if filesystem.exists(self.target):
            for name in (".zmetadata", *ZARR_MARKERS):
                if filesystem.exists(f"{self.target}/{name}"):
                    filesystem.rm_file(f"{self.target}/{name}")
            # Until it is refilled, its attributes are what marks it as a store.
            if old := [p for p in filesystem.find(self.target) if p != f"{self.target}/.zattrs"]:
                filesystem.rm(old)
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
                for chunk in chunks_of(variable.data, array):
                    if f"{self.path}/{name}/{'.'.join(map(str, chunk.place))}" not in there:
                        yield chunk


class Chunk(NamedTuple):
    array: zarr.Array
    place: tuple[int, ...]
    values: Any  # delayed


def open_store(filesystem: Any, path: str) -> Any:
    if isinstance(filesystem, LocalFileSystem):
        return zarr.storage.LocalStore(path)  # writes each chunk whole or not at all
    return zarr.storage.FsspecStore.from_mapper(filesystem.get_mapper(path))


def chunks_of(data: da.Array, array: zarr.Array, first_step: int = 0) -> Iterator[Chunk]:
    """One task for each chunk of the store, since two that write to one chunk lose data."""
    array = array.with_config({"write_empty_chunks": True})  # so that absent means not done
    blocks = data.to_delayed(optimize_graph=False)
    for index in np.ndindex(blocks.shape):
        yield Chunk(array, (index[0] + first_step, *index[1:]), blocks[index])


def write_chunks(chunks: list[Chunk], *, on_client: bool, progress: Progress | None = None) -> None:
    """A cluster's workers write to an object store themselves. They may not share the client's
    disk, so chunks for that pass through the client one at a time.
    """
    if on_client and current_client():
        values = [chunk.values for chunk in chunks]
        run_all(values, progress, lambda n, block: _put(chunks[n].array, chunks[n].place, block))
    else:
        run_all([dask.delayed(_put)(*chunk) for chunk in chunks], progress)


def _put(array: zarr.Array, place: tuple[int, ...], values: np.ndarray) -> None:
    array.blocks[place] = values


def storable(ds: xr.Dataset) -> tuple[xr.Dataset, dict[Any, dict[str, Any]]]:
    """The dataset north up and evenly chunked, with its CRS in the attributes; and its encoding."""
    ds = north_up(ds)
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
        if name == OUTLOOK.issued:  # an archive takes further ones, at any time of day
            encoding[name]["units"] = "seconds since 1970-01-01"
        if name in ("y", "x"):
            encoding[name]["_FillValue"] = None
    attrs = {**ds.attrs, "wfxr_format_version": FORMAT_VERSION}
    return xr.Dataset(variables, attrs=attrs).set_coords(list(ds.coords)), encoding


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
