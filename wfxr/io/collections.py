"""Open any input, whatever its format: as one cube, or as a collection of fires."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import fsspec
import numpy as np
import xarray as xr
from dask.base import tokenize

from wfxr.cube.days import Day, parse_day
from wfxr.cube.fire import Fire, Fires
from wfxr.cube.occlusion import lose_days
from wfxr.cube.projection import Box
from wfxr.cube.schema import standardise
from wfxr.errors import InputError
from wfxr.io import fire_store, firms_files, wsts
from wfxr.io.firms import open_firms
from wfxr.io.sources import Source, public_name, reading, suffix_of
from wfxr.io.wildfires import BRIEF_BURNS, find_wildfires
from wfxr.scheduling import Progress
from wfxr.staging import ZARR_MARKERS, check_free

Item = Source | Fire | xr.Dataset
Data = Item | Iterable[Item]


def open_cube(
    sources: Sequence[Source],
    *,
    date: Day | None = None,
    bbox: Box | None = None,
    crs: object = None,
    lost_days: Sequence[Day] = (),
    date_format: str | None = None,
) -> xr.Dataset:
    """FIRMS files, a WSTS fire or a Zarr cube, up to and including `date`."""
    if not (gridded := [source for source in sources if is_gridded(source)]):
        files = [file for source in sources for file in firms_files_in(source)]
        return open_firms(files, bbox, crs, date=date, lost_days=lost_days, date_format=date_format)
    with reading(source := gridded[0]):
        if len(sources) > 1:
            raise InputError("only FIRMS files can be combined; give one gridded input alone.")
        if bbox is not None or crs is not None:
            raise InputError("it already has a grid, so --bbox and --crs do not apply.")
    if is_zarr(source) and not fire_store.is_fire_store(Path(source)):
        cube = _open_zarr(source)
    elif len(fires := open_fires(source)) == 1:
        cube = fires[0].cube()
    else:
        raise InputError(f"{source}: it holds {len(fires)} fires; name one of them.")
    first, last = cube.indexes["time"][[0, -1]]
    if date is not None and not first <= (day := parse_day(date)) <= last:
        raise InputError(
            f"{public_name(source)}: there is no {day:%Y-%m-%d}; "
            f"its days run from {first:%Y-%m-%d} to {last:%Y-%m-%d}."
        )
    return lose_days(cube if date is None else cube.sel(time=slice(None, day)), lost_days)


def open_fires(
    data: Data, *, gaps: Source | None = None, brief_burns: int = 0, date_format: str | None = None
) -> Fires:
    """WSTS folders, converted stores, cubes and FIRMS files, as one lazy collection.

    In FIRMS files, or folders of them, the wildfires are found by `find_wildfires`, which takes
    `gaps` and `brief_burns`.
    """
    items = [data] if isinstance(data, str | os.PathLike | Fire | xr.Dataset) else list(data)
    fires: list[Fire] = []
    tables: list[Source] = []
    for item in items:
        if isinstance(item, Fire):
            fires.append(item)
        elif isinstance(item, xr.Dataset):
            fires.append(Fire.from_cube(item, name=item.attrs.get("name", f"cube_{len(fires)}")))
        elif not is_gridded(item):
            tables += firms_files_in(item)
        elif fire_store.is_fire_store(path := Path(item)):
            fires += [
                f
                for f in fire_store.open_fire_store(path)
                if brief_burns or f.attrs.get("wildfire", 1)
            ]
        elif is_zarr(item):
            fires.append(Fire.from_cube(_open_zarr(item), name=Path(public_name(item)).stem))
        else:
            fires += [wsts.open_fire(path)] if wsts.is_fire(path) else wsts.open_root(path)
    tables = [
        table for table in tables if not gaps or Path(table).resolve() != Path(gaps).resolve()
    ]
    fires += find_wildfires(tables, gaps=gaps, brief_burns=brief_burns, date_format=date_format)
    if not fires:
        names = ", ".join(public_name(item) for item in items if isinstance(item, Source))
        raise InputError(f"{names or 'The data'}: no wildfire of three days or more was found.")
    return Fires(fires)


def convert(
    data: Data,
    out: Source,
    *,
    gaps: Source | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Fires:
    """Write fires to the Zarr store that training reads fastest, and open it."""
    check_free(out, overwrite=overwrite)
    fires = open_fires(data, gaps=gaps, brief_burns=BRIEF_BURNS)
    fire_store.write_fires(fires, out, overwrite=overwrite, progress=progress)
    return fire_store.open_fire_store(Path(out))


def is_gridded(source: Source) -> bool:
    path = Path(source)
    if is_zarr(source) or wsts.is_fire(path):
        return True
    nested = (p for pattern in ("*", "*/*") for p in path.glob(pattern)) if path.is_dir() else ()
    return any(map(wsts.is_fire, nested))


def is_zarr(source: Source) -> bool:
    if suffix_of(source) in (".zarr", *firms_files.SUFFIXES) or str(source).startswith("http"):
        return suffix_of(source) == ".zarr"
    with reading(source):
        filesystem, path = fsspec.url_to_fs(os.fspath(source))
        return any(filesystem.exists(f"{path}/{marker}") for marker in ZARR_MARKERS)


def _open_zarr(source: Source) -> xr.Dataset:
    with reading(source):
        options: Any = {"chunks": None, "decode_coords": "all", "decode_timedelta": False}
        cube = xr.open_zarr(os.fspath(source), **options)
        for name, layer in cube.items():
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


def firms_files_in(source: Source) -> list[Source]:
    if not (folder := Path(source)).is_dir():
        return [source]
    files = sorted(
        path
        for path in folder.iterdir()
        if suffix_of(path) in firms_files.SUFFIXES and firms_files.is_data(path.name)
    )
    if not files:
        raise InputError(f"{folder}: it holds no FIRMS file, WSTS fire or Zarr store.")
    return list(files)
