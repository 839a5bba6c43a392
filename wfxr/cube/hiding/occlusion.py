"""Real occlusion: cloud masks, smoke plumes, lost days. A detection always counts as seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from wfxr.cube.clock import Day, among, list_days
from wfxr.cube.hiding.corruption import mark_unseen
from wfxr.cube.schema import DIMS, as_seen, standardise, with_notes
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import sparse_source
from wfxr.errors import CubeError

FIRE_MASK_UNSEEN = (0, 1, 2, 4, 6)  # not processed (three ways), cloud, unknown
REFLECTANCES = ("reflectance_i1", "reflectance_i2", "reflectance_m11")
BRIGHT_RED, BRIGHT_INFRARED = 2500, 3000  # reflectance, scaled by 10,000


@dataclass(frozen=True)
class Polygons:
    shapes: Sequence[shapely.Geometry]
    crs: str


@dataclass(frozen=True, eq=False)
class OcclusionMask:
    """What hid the ground on one day, or on the cube's last if `day` is None."""

    name: str
    day: pd.Timestamp | None
    extent: xr.DataArray | Polygons
    fire_mask: bool = False  # whether the raster holds FireMask classes rather than 0 and 1


def occlude(ds: xr.Dataset, covers: Sequence[OcclusionMask]) -> xr.Dataset:
    if not covers:
        raise CubeError("No raster or polygon was given.")
    cube = standardise(ds)
    grid, days = Grid.of(cube), cube.indexes["time"]
    hidden: dict[pd.Timestamp, da.Array] = {}
    for cover in covers:
        if (day := cover.day or days[-1]) in days:
            try:
                hidden[day] = _covered_by(cover, grid) | hidden.get(day, False)
            except CubeError as error:
                raise CubeError(f"{cover.name}: {error}") from None
    names = ", ".join(dict.fromkeys(cover.name for cover in covers))
    if not hidden:
        dated = pd.DatetimeIndex(sorted({cover.day for cover in covers if cover.day}))
        span = f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
        raise CubeError(f"{names}: it is for {list_days(dated)}, but the cube runs from {span}.")
    covered = pd.DatetimeIndex(sorted(hidden))
    coords = {"time": covered, "y": cube["y"].values, "x": cube["x"].values}
    mask = xr.DataArray(da.stack([hidden[day] for day in covered]), coords, DIMS)
    mask = mask.chunk({dim: cube.chunksizes[dim] for dim in "yx"}) if cube.chunks else mask.load()
    return _unless_detected(cube, mask, f"Unseen owing to {names}: {list_days(covered)}.")


def lose_days(ds: xr.Dataset, days: Iterable[Day]) -> xr.Dataset:
    cube = standardise(ds)
    lost = among(days, cube.indexes["time"])
    if lost.empty:
        return cube
    note = f"Unseen except for detections, as listed: {list_days(lost)}."
    return _unless_detected(cube, cube["time"].isin(lost), note)


def occlude_by_reflectance(ds: xr.Dataset) -> xr.Dataset:
    """Cloud and thick smoke are bright in red and near infrared, and unlike bare ground no
    brighter at 2.25 um than in red. Snow passes for cloud. A missing value hides nothing.
    """
    cube = standardise(ds)
    if missing := [name for name in REFLECTANCES if name not in cube]:
        raise CubeError(f"The reflectance rule needs {', '.join(missing)}.")
    red, infrared, shortwave = (cube[name] for name in REFLECTANCES)
    cloud = (red > BRIGHT_RED) & (infrared > BRIGHT_INFRARED) & (shortwave < red)
    return _unless_detected(cube, cloud, "Unseen where the reflectance bands show cloud or smoke.")


def _unless_detected(cube: xr.Dataset, mask: xr.DataArray, note: str) -> xr.Dataset:
    """What is observed with the fire stays as it is, since it lies where fire was detected."""
    if "time" in mask.dims:
        mask = mask.reindex(time=cube["time"].values, fill_value=False)
    fire: Any = cube["active_fire"].variable
    hidden = mask.variable & (as_seen(cube)["active_fire"].variable != 1)
    if mask.dims == ("time",) and (listed := sparse_source(fire.data)):
        data, hidden = listed.unseen_on(mask.values).to_dask(), mask.variable
    else:
        data = fire.where(~hidden).transpose(*fire.dims).data
    return with_notes(mark_unseen(cube.assign(active_fire=fire.copy(data=data)), hidden), note)


def _covered_by(cover: OcclusionMask, grid: Grid) -> da.Array:
    if isinstance(cover.extent, Polygons):
        crs = cover.extent.crs
        shapes = [regrid.project(shape, crs, grid) for shape in cover.extent.shapes if shape.length]
        return regrid.by_tile(_inside, grid, shapes, dtype="bool")
    raster = regrid.clip_to(cover.extent, grid)
    values = raster.values
    found = np.unique(values[np.isfinite(values)])
    if cover.fire_mask:
        if not np.isin(found, range(10)).all() or found.tolist() == [0, 1]:
            cause = f"it holds {found[:8].tolist()}, which are not FireMask's classes"
            raise CubeError(f"{cause}. For a plain mask, pass --mask (fire_mask=False).")
        values = np.isin(values, FIRE_MASK_UNSEEN)
    elif not np.isin(found, (0, 1, 255)).all() or {1, 255} <= set(found):
        cause = f"a mask holds 0 for seen and 1 for unseen, but this holds {found[:8].tolist()}"
        raise CubeError(f"{cause}. For FireMask classes, pass --fire-mask (fire_mask=True).")
    return regrid.by_tile(_mostly, grid, (values > 0).astype("f4"), Grid.of(raster), dtype="bool")


def _mostly(hidden: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    method = "average" if regrid.is_finer(source, target) else "nearest"
    return regrid.warp(hidden, source, target, method) >= 0.5


def _inside(shapes: list[shapely.Geometry], grid: Grid) -> np.ndarray:
    return regrid.number_shapes(shapes, grid) >= 0
