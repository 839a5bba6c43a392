"""The fires of a result alone: an outlook's by their ids, and a forecast's as patches."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from wfxr.cube.results import is_attributed, require_kind, single_outlook
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid, north_up
from wfxr.cube.sparse import grouped
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.ids import NO_FIRE, spelled
from wfxr.fires.spread import Spread

POOLED_PIXELS = 8  # a side
FAINT = 0.02  # probability below which a pixel belongs to no fire


@dataclass(frozen=True)
class Cluster:
    rows: slice
    cols: slice
    centre: tuple[float, float]  # row and column
    pixels: float  # expected to burn
    peak: float
    static: bool  # whether it is mostly a heat source that stays put
    fire_id: int = NO_FIRE


@dataclass(frozen=True)
class Clusters:
    clusters: list[Cluster]  # largest first
    pixels: float  # expected to burn in the whole scene
    km2: float  # the same; NaN without a CRS


def clusters_of(probability: xr.DataArray, static: xr.DataArray | None = None) -> Clusters:
    """Group a north-up (y, x) map of probabilities into clusters."""
    data = probability.variable.chunk(CHUNK).data
    layers = [data] if static is None else [data, static.variable.chunk(CHUNK).data]
    chunks = (3,), *(tuple(-(-size // POOLED_PIXELS) for size in sizes) for sizes in data.chunks)
    meta = np.empty((0, 0, 0), "float32")
    cells = da.map_blocks(pool, *layers, new_axis=0, chunks=chunks, meta=meta).compute()
    return _clusters(cells, Grid.of(probability))


def clusters_of_blocks(pooled: Mapping[Box, np.ndarray], grid: Grid) -> Clusters:
    """From `pool` of each block of the scene, counted from its corner."""
    scene = Box(0, 0, *grid.shape).cells(POOLED_PIXELS)
    cells = np.zeros((3, *scene.shape), "float32")
    for box, part in pooled.items():
        cells[:, *box.cells(POOLED_PIXELS).within(scene)] = part
    return _clusters(cells, grid)


def pool(probability: np.ndarray, static: np.ndarray | None = None) -> np.ndarray:
    """For each cell: the sum, the peak, and whether it holds a static heat source."""
    cells = np.zeros((3, *Box(0, 0, *probability.shape).cells(POOLED_PIXELS).shape), "float32")
    if probability.any():
        probability = np.fmax(probability, 0)
        cells[:2] = _pool(probability, np.add), _pool(probability, np.fmax)
        cells[2] = 0 if static is None else _pool(static > 0, np.fmax)
    return cells


def _clusters(cells: np.ndarray, grid: Grid) -> Clusters:
    total, peak, fixed = cells[0], cells[1], cells[2] > 0
    labels, _ = ndimage.label(peak >= FAINT, np.ones((3, 3)))
    clusters, scene = [], Box(0, 0, *grid.shape)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        own = total[box] * (labels[box] == label)
        top, left = ndimage.center_of_mass(own)
        part = Box(0, 0, *total.shape).part(*box)
        centre = (np.array([part.top + top, part.left + left]) + 0.5) * POOLED_PIXELS - 0.5
        down, across = (part.scale(POOLED_PIXELS) & scene).within(scene)
        highest = float(peak[box][labels[box] == label].max())
        is_static = bool(own[fixed[box]].sum() > own.sum() / 2)
        clusters.append(Cluster(down, across, tuple(centre), float(own.sum()), highest, is_static))
    rows, cols = np.nonzero(total)
    middles = (np.array([rows, cols]) + 0.5) * POOLED_PIXELS
    areas = grid.pixel_km2(*middles) if grid.crs else np.nan
    pixels, km2 = total.sum(dtype="f8"), np.sum(total[rows, cols] * areas)
    return Clusters(sorted(clusters, key=lambda spot: -spot.pixels), float(pixels), float(km2))


def rank(result: xr.Dataset) -> pd.DataFrame:
    """See `ds.fire.rank`."""
    result = north_up(result)
    if is_attributed(result):
        return ranking(fires_of(result), Grid.of(result))
    maps = require_kind(result).maps(result)
    first = maps.sel(horizon="24h", method="nearest") if "horizon" in maps.dims else maps[0]
    found = clusters_of(first.where(first < 1, 0), result.get("static_source"))
    return ranking(found.clusters, Grid.of(result))


def fires_of(outlook: xr.Dataset) -> list[Cluster]:
    """An outlook's fires, largest growth first. Each spans its perimeter and where it may go."""
    growth = ExpectedGrowth.of(Spread.of(single_outlook(outlook)))
    grid, pixels = growth.grid, growth.pixels[growth.pixels.values[-1] >= FAINT]
    (row, col), probability = pixels.index(grid.box), pixels.values[growth.step]
    expected, clusters = growth.expected_km2[growth.leading].to_dict(), []
    for fire_id, own in grouped(pixels.fire):
        is_burned = probability[own] == 1
        middle = own[is_burned] if is_burned.any() else own
        spans = Box.around(row[own], col[own]).within(Box(0, 0, *grid.shape))
        peak = float(probability[own][~is_burned].max(initial=0))
        centre = row[middle].mean(), col[middle].mean()
        clusters.append(Cluster(*spans, centre, expected[fire_id], peak, False, fire_id))
    centres = np.reshape([spot.centre for spot in clusters], (-1, 2)).T
    areas = grid.pixel_km2(*centres) if grid.crs else 1
    sizes = np.array([spot.pixels for spot in clusters]) / areas
    return [replace(clusters[n], pixels=sizes[n]) for n in np.argsort(-sizes, kind="stable")]


def ranking(clusters: list[Cluster], grid: Grid) -> pd.DataFrame:
    """Fires from the largest down, then static heat sources."""
    spots = sorted(clusters, key=lambda spot: spot.static)
    centres = np.reshape([spot.centre for spot in spots], (-1, 2)).T
    longitude, latitude = grid.lonlat(*centres)
    table = pd.DataFrame(
        {
            "kind": ["static heat source" if spot.static else "fire" for spot in spots],
            "latitude": np.round(latitude, 4),
            "longitude": np.round(longitude, 4),
            "expected_km2": np.array([spot.pixels for spot in spots]) * grid.pixel_km2(*centres),
            "peak_probability": np.array([spot.peak for spot in spots]),
        }
    )
    table.insert(1, "rank", table.groupby("kind").cumcount() + 1)
    if any(ids := [spot.fire_id for spot in spots]):
        table["id"] = spelled(ids)
    return table


def _pool(block: np.ndarray, how: np.ufunc) -> np.ndarray:
    if any(size % POOLED_PIXELS for size in block.shape):
        block = np.pad(block, [(0, -size % POOLED_PIXELS) for size in block.shape])
    rows = how.reduce(block.reshape(-1, POOLED_PIXELS, block.shape[1]), axis=1, dtype="float32")
    return reduce(how, (rows[:, col::POOLED_PIXELS] for col in range(POOLED_PIXELS)))
