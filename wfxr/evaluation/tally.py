"""Count, block by block, how a forecast and its two baselines did on one day."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from wfxr.cube.baselines import BLUR_RADIUS_PIXELS, blur_weights
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.evaluation.metrics import ScoreHistogram
from wfxr.scheduling import run_all

LIKELY = 0.1  # the lowest contour
NEGLIGIBLE = 1e-6  # smaller probabilities count as 0
METHODS = ("forecast", "blurred history", "persistence")
FireMaps = SparseMaps | np.ndarray  # (day, y, x)


@dataclass
class Tally:
    """Sums that add up over blocks. Arrays have a first axis for the methods."""

    pixels: np.ndarray  # (method, all or new ground, bin of probability)
    burned: np.ndarray
    expected_km2: np.ndarray
    likely: np.ndarray  # pixels inside the lowest contour
    caught: np.ndarray  # those of them that burned
    detected_km2: float = 0
    # The forecast's weight off the detections, and the part of it that was unseen: on the day
    # forecast, then on the last day used.
    weight: Any = 0
    unseen: Any = 0
    last_day_burned: int = 0

    @classmethod
    def empty(cls) -> Tally:
        counts = np.zeros((2, len(METHODS), 2, ScoreHistogram.BINS))
        return cls(*counts, *np.zeros((3, len(METHODS))))

    def add(self, other: Tally) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def add_missed(self, count: int, km2: float) -> None:
        """Fire for which no method had a map."""
        self.pixels[..., 0] += count
        self.burned[..., 0] += count
        self.detected_km2 += km2

    def scores(self) -> pd.DataFrame:
        precision = np.vectorize(ScoreHistogram.precision, signature="(n),(n)->()")
        ap = precision(self.pixels, self.burned)
        with np.errstate(invalid="ignore"):
            columns = {
                "ap": ap[:, 0],
                "ap_new_ground": ap[:, 1],
                "expected_km2": self.expected_km2,
                "detected_km2": self.detected_km2,
                "caught": self.caught / self.burned[0, 0].sum(),
                "came_true": self.caught / self.likely,
            }
        return pd.DataFrame(columns, list(METHODS))


def tally(probability: xr.DataArray, past: xr.DataArray, then: xr.DataArray) -> Tally:
    """The tally of a forecast (y, x), given the fire on the days before and on the day itself."""
    grid, scene = Grid.of(probability), Box(0, 0, *probability.shape)
    chunks = probability.variable.chunk(CHUNK).data.to_delayed(optimize_graph=False)
    before, after = (sparse_source(fire.data) or fire.data for fire in (past, then))
    tasks = []
    for box in scene.blocks(CHUNK):
        halo = box.pad(BLUR_RADIUS_PIXELS) & scene
        parts = _part(before, halo.within(scene)), _part(after, box.within(scene))
        count = dask.delayed(partial(_count, grid, box, halo))
        tasks.append(count(chunks[box.top // CHUNK, box.left // CHUNK], *parts))
    total = Tally.empty()
    run_all(tasks, receive=lambda _, part: total.add(part))
    return total


def _part(fire: Any, spans: tuple[slice, slice]) -> Any:
    if isinstance(fire, SparseMaps):
        return dask.delayed(fire.part(slice(None), *spans), traverse=False)
    part = fire[:, *spans]
    return part if isinstance(part, da.Array) else dask.delayed(part, traverse=False)


def _count(
    grid: Grid, box: Box, halo: Box, probability: np.ndarray, past: FireMaps, then: FireMaps
) -> Tally:
    """The tally of one block, whose box and halo are counted from the scene's corner.

    Only pixels that burned or were thought to are looked at one by one.
    """
    core, days = box.within(halo), len(past)
    day, row, col = burning(past)
    recent = sparse.csr_array((blur_weights()[0][day - days], (row, col)), halo.shape)
    down, across = (_blurring(n)[span] for n, span in zip(halo.shape, core, strict=True))
    blurred = (down @ recent @ across.T).toarray()
    last, truth = past[days - 1, *core], then[0, :, :]
    at = np.flatnonzero((probability > NEGLIGIBLE) | (blurred > NEGLIGIBLE) | (truth == 1))
    tally, views = Tally.empty(), np.array([np.take(maps, at) for maps in (truth, last)])
    weight = np.fmax(np.take(probability, at), 0)
    tally.weight, tally.unseen = (views != 1) @ weight, np.isnan(views) @ weight
    tally.last_day_burned = int((views[1] == 1).sum())

    at = at[np.isfinite(views[0])]
    burned, old = np.take(truth, at) == 1, recent[core].astype(bool).toarray().take(at)
    row, col = np.divmod(at, box.width)
    places = row + box.top, col + box.left
    km2 = grid.pixel_km2(*places) if grid.crs else np.full(len(at), np.nan)
    tally.detected_km2, kinds = float(km2[burned].sum()), 2 * old + burned
    for method, maps in enumerate((probability, blurred, last)):
        own = np.flatnonzero((guess := np.take(maps, at)) > NEGLIGIBLE)
        guess = guess[own].clip(max=1)
        # (bin, new or old ground, unburned or burned)
        keys = 4 * ScoreHistogram.bins_of(guess) + kinds[own]
        counts = np.bincount(keys, minlength=4 * ScoreHistogram.BINS).reshape(-1, 2, 2)
        counts[0] += np.bincount(kinds, minlength=4).reshape(2, 2) - counts.sum(axis=0)
        by_ground = np.array([counts.sum(axis=1), counts[:, 0]])
        tally.pixels[method], tally.burned[method] = by_ground.sum(axis=2), by_ground[..., 1]
        tally.expected_km2[method] = (guess * km2[own]).sum()
        tally.likely[method] = (guess >= LIKELY).sum()
        tally.caught[method] = (guess[burned[own]] >= LIKELY).sum()
    tally.pixels[..., 0] += np.count_nonzero(truth == 0) - np.count_nonzero(~burned)
    return tally


@lru_cache(maxsize=16)
def _blurring(size: int) -> sparse.csr_array:
    """The matrix that blurs along an axis of so many pixels."""
    offsets = range(-BLUR_RADIUS_PIXELS, BLUR_RADIUS_PIXELS + 1)
    shape = (size + BLUR_RADIUS_PIXELS,) * 2
    matrix = sparse.diags_array(list(blur_weights()[1]), offsets=offsets, shape=shape)
    return matrix.tocsr()[:size, :size]


def burning(fire: FireMaps) -> tuple[np.ndarray, ...]:
    return (fire.day, fire.row, fire.col) if isinstance(fire, SparseMaps) else np.nonzero(fire == 1)
