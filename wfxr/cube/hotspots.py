"""Find the separate fires in a forecast or a cube without holding the scene in memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from wfxr.cube.fire import CHUNK
from wfxr.cube.grid import Grid, north_up
from wfxr.errors import CubeError

CELL = 8  # pixels
FAINT = 0.02  # probability below which a pixel belongs to no fire


@dataclass(frozen=True)
class Hotspot:
    rows: slice
    cols: slice
    centre: tuple[float, float]  # row and column
    pixels: float  # expected to burn
    peak: float
    static: bool  # whether it is mostly a heat source that stays put


@dataclass(frozen=True)
class Survey:
    hotspots: list[Hotspot]  # largest first
    pixels: float  # expected to burn in the whole scene


def survey(chance: xr.DataArray, static: xr.DataArray | None = None) -> Survey:
    """Group a north-up (y, x) map of probabilities into hotspots."""
    cells = {"total": _pooled(chance, np.add), "peak": _pooled(chance, np.fmax)}
    if static is not None:
        cells["static"] = _pooled(static, np.fmax)
    pooled = xr.Dataset({name: (("y", "x"), data) for name, data in cells.items()}).compute()
    total, peak = pooled["total"].values, pooled["peak"].values
    fixed = pooled["static"].values > 0 if static is not None else np.zeros(peak.shape, bool)
    labels, _ = ndimage.label(peak >= FAINT, np.ones((3, 3)))
    (height, width), hotspots = Grid.of(chance).shape, []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        own = total[box] * (labels[box] == label)
        row, col = (np.add(ndimage.center_of_mass(own), [s.start for s in box]) + 0.5) * CELL - 0.5
        hotspots.append(
            Hotspot(
                slice(box[0].start * CELL, min(box[0].stop * CELL, height)),
                slice(box[1].start * CELL, min(box[1].stop * CELL, width)),
                (row, col),
                float(own.sum()),
                float(peak[box][labels[box] == label].max()),
                bool(own[fixed[box]].sum() > own.sum() / 2),
            )
        )
    return Survey(sorted(hotspots, key=lambda spot: -spot.pixels), float(total.sum(dtype="f8")))


def rank(result: xr.Dataset) -> pd.DataFrame:
    """See `ds.fire.rank`."""
    if "fire_probability" not in result or "forecast_reference_time" in result.dims:
        raise CubeError("Fires are ranked in one forecast, with fire_probability(time, y, x).")
    chance = north_up(result).fire_probability.isel(time=0, missing_dims="ignore")
    return ranking(survey(chance, north_up(result).get("static_source")).hotspots, Grid.of(chance))


def ranking(hotspots: list[Hotspot], grid: Grid) -> pd.DataFrame:
    """Fires from the largest down, then static heat sources."""
    spots = sorted(hotspots, key=lambda spot: spot.static)
    longitude, latitude = grid.lonlat(*np.reshape([spot.centre for spot in spots], (-1, 2)).T)
    table = pd.DataFrame(
        {
            "kind": ["static heat source" if spot.static else "fire" for spot in spots],
            "latitude": np.round(latitude, 4),
            "longitude": np.round(longitude, 4),
            "expected_km2": np.array([spot.pixels for spot in spots]) * grid.pixel_km2,
            "peak_probability": np.array([spot.peak for spot in spots]),
        }
    )
    table.insert(1, "rank", table.groupby("kind").cumcount() + 1)
    return table


def _pooled(values: xr.DataArray, how: np.ufunc) -> np.ndarray:
    data = values.variable.chunk(CHUNK).data
    chunks = tuple(tuple(-(-size // CELL) for size in sizes) for sizes in data.chunks)
    return data.map_blocks(_pool, how, chunks=chunks, meta=np.empty((0, 0), "float32"))


def _pool(block: np.ndarray, how: np.ufunc) -> np.ndarray:
    block = np.pad(block, [(0, -size % CELL) for size in block.shape])
    block[np.isnan(block)] = 0
    rows = how.reduce(block.reshape(-1, CELL, block.shape[1]), axis=1, dtype="float32")
    return how.reduce(rows.reshape(len(rows), -1, CELL), axis=2)
