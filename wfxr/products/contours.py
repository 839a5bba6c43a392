"""Probability contours as GeoPackage or GeoJSON."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import shapely
import xarray as xr
from scipy import ndimage

from wfxr.cube.clock import HOUR
from wfxr.cube.results import FORECAST, require_kind
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, LONLAT, Grid, north_up, transformer
from wfxr.cube.space.regrid import RASTERIO
from wfxr.cube.sparse import is_uniform
from wfxr.errors import OutputError
from wfxr.io.paths import writing
from wfxr.io.staging import staged
from wfxr.scan import Collected, Maps, scan

LEVELS = (0.1, 0.25, 0.5)
DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}


def to_contours(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    levels: Sequence[float] = LEVELS,
    *,
    overwrite: bool = False,
) -> None:
    """One polygon for each patch of pixels at or above each level, on each day or horizon."""
    if Path(path).suffix.lower() not in DRIVERS:
        raise OutputError(f"{path}: contours are written as {' or '.join(DRIVERS)}.")
    kind, ds = require_kind(ds), north_up(ds)
    Grid.of(ds).require_crs()
    with writing(path), staged(path, overwrite=overwrite) as draft:
        scan({kind.variable: kind.maps(ds).variable}, [outlines := outliner(ds, levels)])
        write_contours(ds, outlines, levels, draft)


def outliner(result: xr.Dataset, levels: Sequence[float]) -> Collected:
    return Collected(partial(_outlines, require_kind(result).variable, tuple(levels)))


def write_contours(
    result: xr.Dataset, outlines: Collected, levels: Sequence[float], path: Path
) -> None:
    import pyogrio.raw

    crs, driver = Grid.of(result).require_crs(), DRIVERS[path.suffix.lower()]
    polygons, columns = contours_of(result, outlines, levels)
    if driver == "GeoJSON":
        polygons = shapely.transform(
            polygons, transformer(crs, LONLAT).transform, interleaved=False
        )
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(polygons),
        list(columns.values()),
        list(columns),
        layer="contours",
        driver=driver,
        geometry_type="Polygon",
        crs=LONLAT if driver == "GeoJSON" else crs,
        dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
    )
    if len(pyogrio.raw.read(path, columns=[])[2]) != len(polygons):
        raise OutputError(f"{path.name} was not written whole. Is the disk full?")


def contours_of(
    result: xr.Dataset, outlines: Collected, levels: Sequence[float]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The polygons, in the result's CRS, and their fields."""
    kind, grid = require_kind(result), Grid.of(result)
    steps, blocks = np.atleast_1d(result[kind.step].values), outlines.in_order()
    places = list(np.ndindex(len(steps), len(levels)))
    patches = [_join([block[place] for block in blocks if block]) for place in places]
    shapes, (step, level) = np.concatenate(patches), np.repeat(places, [*map(len, patches)], 0).T
    cols, rows = shapely.get_coordinates(shapely.centroid(shapes)).T
    name, when = ("day", steps.astype("M8[D]")) if kind is FORECAST else ("hours", steps // HOUR)
    columns = {
        "probability": np.array(levels, "float64")[level],
        name: when[step],
        "area_km2": (shapely.area(shapes) * grid.pixel_km2(rows, cols)).astype("float64"),
    }
    return grid.from_pixels(shapes), columns


def _outlines(
    variable: str, levels: Sequence[float], maps: Maps, box: Box
) -> dict[tuple[int, ...], np.ndarray]:
    """For each step and level, the block's patches in the scene's pixels, if it has any."""
    planes = maps[variable]
    if is_uniform(planes) and not planes.flat[0] >= min(levels):
        return {}
    # Only rows and columns with something in them, and one more as a gap, need tracing.
    likely = np.asarray((planes >= min(levels)).any(axis=0))
    rows, cols = (np.flatnonzero(_and_next(likely.any(axis=axis))) for axis in (1, 0))
    if not len(rows):
        return {}
    masks = planes.take(rows, 1).take(cols, 2)[:, None] >= np.reshape(levels, (-1, 1, 1))
    # Most patches, such as the scars of quiet fires, are the same at every step and level.
    patch, _ = ndimage.label(somewhere := masks.any(axis=(0, 1)))
    is_constant = somewhere & ~np.isin(patch, patch[somewhere & ~masks.all(axis=(0, 1))])
    traced = partial(_traced, rows=rows + box.top, cols=cols + box.left)
    constant, masks = traced(is_constant), masks & ~is_constant
    return {at: np.append(constant, traced(masks[at])) for at in np.ndindex(masks.shape[:2])}


def _traced(inside: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The patches of a map whose rows and columns are these of the scene."""
    down, across = (np.flatnonzero(_and_next(inside.any(axis=axis))) for axis in (1, 0))
    if not len(down):
        return np.array([], object)
    inside = inside.take(down, 0).take(across, 1)
    with RASTERIO:
        shapes = rasterio.features.shapes(inside.view("uint8"), inside)
        polygons = [shape["coordinates"] for shape, _ in shapes]
    rings = list(chain.from_iterable(polygons))
    x, y = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), int).reshape(-1, 2).T
    edges = (np.append(at, at[-1] + 1) for at in (cols[across], rows[down]))
    points = np.column_stack([edge[at] for edge, at in zip(edges, (x, y), strict=True)])
    offsets = [np.cumsum([0, *map(len, parts)]) for parts in (rings, polygons)]
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points.astype(float), offsets)


def _and_next(flags: Any) -> np.ndarray:
    return flags | np.append(False, flags[:-1])


def _join(by_block: Sequence[np.ndarray]) -> np.ndarray:
    """Merge the patches that block edges cut in two."""
    patches = np.concatenate([np.array([], object), *by_block])
    cut = (shapely.bounds(patches).reshape(-1, 4) % CHUNK == 0).any(axis=1)
    return np.append(patches[~cut], shapely.get_parts(shapely.union_all(patches[cut])))
