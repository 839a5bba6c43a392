"""Probability contours as GeoPackage, GeoJSON or KML."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import shapely
import xarray as xr

from wfxr.cube.clock import HOUR
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import FORECAST, require_kind
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, north_up, transformer
from wfxr.cube.space.outlines import outlines
from wfxr.cube.sparse import pixels_where
from wfxr.errors import OutputError
from wfxr.io.paths import writing
from wfxr.io.staging import staged
from wfxr.scan import Collected, Maps, scan

LEVELS = (0.1, 0.25, 0.5)
DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".kml": "KML", ".kmz": "KML"}


def to_contours(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    levels: Sequence[float] = LEVELS,
    *,
    overwrite: bool = False,
) -> None:
    """One polygon for each patch of pixels at or above each level, on each day or horizon."""
    if Path(path).suffix.lower() not in DRIVERS:
        raise OutputError(f"{path}: contours are written as one of {', '.join(DRIVERS)}.")
    kind, ds = require_kind(ds), north_up(ds)
    Grid.of(ds).require_crs()
    with writing(path), staged(path, overwrite=overwrite) as draft:
        likely = likely_pixels(ds, min(levels))
        scan({kind.variable: kind.maps(ds).variable}, [likely])
        write_contours(ds, Pixels.join(likely.in_order()), levels, draft)


def likely_pixels(result: xr.Dataset, least: float) -> Collected:
    """The product that lists a result's pixels which reach a probability at any step."""
    return Collected(partial(_likely, require_kind(result).variable, Grid.of(result).box, least))


def write_contours(result: xr.Dataset, pixels: Pixels, levels: Sequence[float], path: Path) -> None:
    import pyogrio.raw

    crs, driver = Grid.of(result).require_crs(), DRIVERS[path.suffix.lower()]
    polygons, columns = contours_of(result, pixels, levels)
    if driver != "GPKG":
        to_degrees = transformer(crs, LONLAT).transform
        polygons = shapely.transform(polygons, to_degrees, interleaved=False)
    if driver == "KML":
        return _write_kml(result, polygons, columns, path)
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
    result: xr.Dataset, pixels: Pixels, levels: Sequence[float]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The polygons, in the result's CRS, and their fields. `pixels` are its likely ones."""
    kind, grid = require_kind(result), Grid.of(result)
    steps, (row, col) = np.atleast_1d(result[kind.step].values), pixels.index(grid.box)
    inside = (pixels.values[:, None] >= np.reshape(levels, (-1, 1))).reshape(-1, len(pixels) or 1)
    group, at = pixels_where(inside)
    shapes, group = outlines(row[at], col[at], group)
    step, level = np.divmod(group, len(levels))
    cols, rows = shapely.get_coordinates(shapely.centroid(shapes)).T
    name, when = ("day", steps.astype("M8[D]")) if kind is FORECAST else ("hours", steps // HOUR)
    columns = {
        "probability": np.array(levels, "float64")[level],
        name: when[step],
        "area_km2": (shapely.area(shapes) * grid.pixel_km2(rows, cols)).astype("float64"),
    }
    return grid.from_pixels(shapes), columns


def _write_kml(result: xr.Dataset, polygons: np.ndarray, columns: dict, path: Path) -> None:
    """Write polygons in degrees, with a folder for each level of each day or horizon."""
    from wfxr.products import kml

    folders: kml.Folders = {}
    for number, polygon in enumerate(polygons):
        mark = kml.contour_mark(polygon, {name: own[number] for name, own in columns.items()})
        folders.setdefault(mark.name, []).append(mark)
    kml.write_kml(path, result, folders, [])


def _likely(variable: str, scene: Box, least: float, maps: Maps, box: Box) -> Pixels:
    return Pixels.of(maps[variable], box.moved(scene.top, scene.left), lambda p: p >= least)
