"""Open any input, whatever its format: as one cube, or as a collection of fires."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from wfxr.cube.clock import Day, parse_day
from wfxr.cube.fire import Fires, LazyCube
from wfxr.cube.hiding.occlusion import lose_days
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, LateFeedError
from wfxr.io.paths import Source, public_name, reading, suffix_of
from wfxr.io.staging import check_free
from wfxr.scheduling import Progress
from wfxr.sources import fire_store
from wfxr.sources.detections.cubes import open_firms
from wfxr.sources.detections.wildfires import BRIEF_BURNS, find_wildfires
from wfxr.sources.environment import ScansLike, fires_with
from wfxr.sources.folders import data_files
from wfxr.sources.ground.rasters import Covariates, OwnRasters, RasterLike
from wfxr.sources.reader import DATABASE, TABLES, VECTORS
from wfxr.sources.stores import is_stored_cube, open_stored_cube
from wfxr.sources.weather.cubes import clip
from wfxr.sources.weather.files import open_weather
from wfxr.sources.wsts import files as wsts

Item = Source | LazyCube | xr.Dataset
Data = Item | Iterable[Item]


def open_cube(
    sources: Sequence[Source],
    *,
    date: Day | None = None,
    bbox: Bounds | None = None,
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
    if is_stored_cube(source) and not fire_store.is_fire_store(Path(source)):
        cube = open_stored_cube(source)
    elif len(fires := open_fires(source)) == 1:
        cube = fires[0].cube()
    else:
        raise InputError(f"{source}: it holds {len(fires)} fires; name one of them.")
    first, last = cube.indexes["time"][[0, -1]]
    if date is not None and not first <= (day := parse_day(date)) <= last:
        kind = InputError if day < first else LateFeedError
        span = f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
        raise kind(f"{public_name(source)}: there is no {day:%Y-%m-%d}; its days run from {span}.")
    return lose_days(cube if date is None else cube.sel(time=slice(None, day)), lost_days)


def open_fires(
    data: Data,
    *,
    gaps: Source | None = None,
    brief_burns: int = 0,
    date_format: str | None = None,
    weather: Source | xr.Dataset | None = None,
    ground: Source | None = None,
    geostationary: ScansLike | Sequence[ScansLike] = (),
    by_tile: bool = False,
    terrain: RasterLike | None = None,
    covariates: Covariates = (),
) -> Fires:
    """Open fires to train on or to score, as one lazy collection.

    Args:
        data: WSTS folders, converted stores, cubes, and FIRMS files or folders of them. In FIRMS
            files the wildfires are found, and industry and crop burning are left out.
        gaps: A table of `file` and `date`: days of FIRMS files on which only the detections count
            as seen. With an hour in the column `until`, the day is sound up to that hour.
        brief_burns: For each FIRMS file, add up to so many burns that did not become wildfires.
        date_format: The `strptime` format of dates that are ambiguous.
        weather: A file or dataset, as for `ds.fire.add_weather`. Fires that it misses have none.
        ground: Imagery, as for `ds.fire.add_ground`.
        geostationary: Tables, as for `ds.fire.add_geostationary`. Each covers its own box.
        by_tile: For an outlook network: take all the heat in FIRMS files, in tiles of 4 degrees,
            so that nothing is chosen by how it turned out.
        terrain: A raster of heights, as for `ds.fire.add_terrain`.
        covariates: Rasters by their names, as for `ds.fire.add_covariate`; a name may end in
            `:classes`, `:bearing` or `:continuous`. Fires that a raster misses are left out.

    Returns:
        The fires.

    Examples:
        >>> len(wfxr.open_fires(["fires.csv", wfxr.simulate(days=3, size=32)]))
        2
    """
    items = [data] if isinstance(data, str | os.PathLike | LazyCube | xr.Dataset) else list(data)
    fires: list[LazyCube] = []
    tables: list[Source] = []
    for item in items:
        if isinstance(item, LazyCube):
            fires.append(item)
        elif isinstance(item, xr.Dataset):
            name = item.attrs.get("name", f"cube_{len(fires)}")
            fires.append(LazyCube.from_cube(item, name=name))
        elif not is_gridded(item):
            tables += firms_files_in(item)
        elif fire_store.is_fire_store(path := Path(item)):
            stored = fire_store.open_fire_store(path)
            fires += [fire for fire in stored if brief_burns or fire.attrs.get("wildfire", 1)]
        elif is_stored_cube(item):
            name = Path(public_name(item)).stem
            fires.append(LazyCube.from_cube(open_stored_cube(item), name=name))
        else:
            fires += [wsts.open_fire(path)] if wsts.is_fire(path) else wsts.open_root(path)
    if gaps:  # the list of gaps may lie among the files that it speaks of
        tables = [table for table in tables if Path(table).resolve() != Path(gaps).resolve()]
    fires += find_wildfires(
        tables, gaps=gaps, brief_burns=brief_burns, date_format=date_format, by_tile=by_tile
    )
    if not fires:
        names = ", ".join(public_name(item) for item in items if isinstance(item, Source))
        raise InputError(f"{names or 'The data'}: no wildfire of three days or more was found.")
    if terrain is not None or covariates:
        fires = OwnRasters.open(terrain, covariates).onto(fires)
    scans = list(geostationary) if isinstance(geostationary, list | tuple) else [geostationary]
    if ground or scans:
        fires = fires_with(fires, ground, scans, date_format)  # type: ignore[arg-type]
    return Fires(fires if weather is None else _with_weather(fires, open_weather(weather)))


def _with_weather(fires: list[LazyCube], weather: xr.Dataset) -> list[LazyCube]:
    weather = weather.load()
    fires = [replace(fire, weather=clip(weather, fire.grid, fire.days)) for fire in fires]
    if all(fire.weather is None for fire in fires):
        raise InputError(f"{weather.attrs['source']}: it misses the time or place of every fire.")
    return fires


def convert(
    data: Data,
    out: Source,
    *,
    gaps: Source | None = None,
    terrain: RasterLike | None = None,
    covariates: Covariates = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Fires:
    """Write fires to the Zarr store that training reads fastest.

    Args:
        data: Whatever `open_fires` takes.
        out: The store, at a local path.
        gaps: As for `open_fires`.
        terrain: As for `open_fires`.
        covariates: As for `open_fires`.
        overwrite: Replace a store that is there.
        progress: Is told the fires done, and their total.

    Returns:
        The fires, opened from the store.

    Examples:
        >>> len(wfxr.convert(wfxr.simulate(days=3, size=32), "fires.zarr"))
        1
    """
    check_free(out, overwrite=overwrite)
    rasters: dict[str, Any] = {"terrain": terrain, "covariates": covariates}
    fires = open_fires(data, gaps=gaps, brief_burns=BRIEF_BURNS, **rasters)
    fire_store.write_fires(fires, out, overwrite=overwrite, progress=progress)
    return fire_store.open_fire_store(Path(out))


def is_gridded(source: Source) -> bool:
    path = Path(source)
    return is_stored_cube(source) or wsts.is_fire(path) or any(wsts.fires_below(path))


def firms_files_in(source: Source) -> list[Source]:
    """The files of detections in a folder, or else the source itself."""
    if not (folder := Path(source)).is_dir() or suffix_of(source) == DATABASE:
        return [source]
    if not (files := data_files(folder, (*TABLES, *VECTORS, ".zip"))):
        raise InputError(f"{folder}: it holds no FIRMS file, WSTS fire or Zarr store.")
    return list(files)
