"""Probability contours as GeoPackage or GeoJSON."""

import os
from collections.abc import Sequence
from pathlib import Path

import dask
import numpy as np
import rasterio.features
import shapely
import xarray as xr

from wfxr.cube.grid import CHUNK, LONLAT, Grid, north_up, transformer
from wfxr.cube.regrid import RASTERIO
from wfxr.cube.results import FORECAST, require_kind
from wfxr.errors import OutputError
from wfxr.staging import staged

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
    import pyogrio.raw

    kind = require_kind(ds)
    if (driver := DRIVERS.get(Path(path).suffix.lower())) is None:
        raise OutputError(f"{path}: contours are written as {' or '.join(DRIVERS)}.")
    probability = kind.maps(north_up(ds))
    grid = Grid.of(probability)
    crs = grid.require_crs()
    with staged(path, overwrite=overwrite) as draft:
        blocks = probability.variable.chunk(
            {kind.step: 1, "y": CHUNK, "x": CHUNK}
        ).data.to_delayed()
        tasks = [
            dask.delayed(_outline)(block, levels, row * CHUNK, col * CHUNK)
            for (_, row, col), block in np.ndenumerate(blocks)
        ]
        outlines = np.array(dask.compute(*tasks), object).reshape(len(blocks), -1, len(levels))
        shapes, fields = [], []
        for day, of_day in zip(probability[kind.step].values, outlines, strict=True):
            for level, of_level in zip(levels, of_day.T, strict=True):
                patches = _join(of_level)
                shapes += list(patches)
                fields += [(level, day)] * len(patches)
        step, corner = (grid.dx, -grid.dy), (grid.west, grid.north)
        polygons = shapely.transform(np.array(shapes, object), lambda at: at * step + corner)
        cols, rows = shapely.get_coordinates(shapely.centroid(np.array(shapes, object))).T
        area = shapely.area(np.array(shapes, object)) * grid.pixel_km2(rows, cols)
        steps = np.array([step for _, step in fields], probability[kind.step].dtype)
        when = (
            {"day": steps.astype("M8[D]")}
            if kind is FORECAST
            else {"hours": steps.astype("m8[h]").astype(int)}
        )
        if driver == "GeoJSON":
            polygons = shapely.transform(
                polygons, transformer(crs, LONLAT).transform, interleaved=False
            )
        columns = {
            "probability": np.array([level for level, _ in fields], "float64"),
            **when,
            "area_km2": area.astype("float64"),
        }
        pyogrio.raw.write(
            str(draft),
            shapely.to_wkb(polygons),
            list(columns.values()),
            list(columns),
            layer="contours",
            driver=driver,
            geometry_type="Polygon",
            crs=LONLAT if driver == "GeoJSON" else crs,
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else None,
        )


def _outline(block: np.ndarray, levels: Sequence[float], top: int, left: int) -> list:
    """For each level, the block's patches in the scene's pixels."""
    # Only rows and columns with something in them, and one more as a gap, need tracing.
    likely = block[0] >= min(levels)
    rows, cols = (np.flatnonzero(_and_next(likely.any(axis=axis))) for axis in (1, 0))
    if not len(rows):
        return [shapely.MultiPolygon()] * len(levels)
    packed = block[0][np.ix_(rows, cols)]
    row_edges, col_edges = top + np.append(rows, rows[-1] + 1), left + np.append(cols, cols[-1] + 1)

    def unpack(points: np.ndarray) -> np.ndarray:
        col, row = points.astype(int).T
        return np.column_stack([col_edges[col], row_edges[row]]).astype(float)

    outlines = []
    for inside in (packed >= level for level in levels):
        with RASTERIO:
            traced = list(rasterio.features.shapes(inside.view("uint8"), inside))
        patches = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in traced])
        outlines.append(shapely.transform(patches, unpack))
    return outlines


def _and_next(flags: np.ndarray) -> np.ndarray:
    return flags | np.append(False, flags[:-1])


def _join(outlines: np.ndarray) -> np.ndarray:
    """Merge the patches that block edges cut in two."""
    patches = shapely.get_parts(outlines)
    cut = (shapely.bounds(patches).reshape(-1, 4) % CHUNK == 0).any(axis=1)
    return np.append(patches[~cut], shapely.get_parts(shapely.union_all(patches[cut])))
