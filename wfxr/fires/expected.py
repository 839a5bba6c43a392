"""The growth that an outlook expects of each fire: its mean, and its range over members."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from wfxr.cube.blocks import mapped
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import pixels_where
from wfxr.fires.members import quantiles, thresholds
from wfxr.fires.spread import Spread

DRAWN = 1e-3  # the probability from which a pixel is drawn for members
KEPT = 0.01  # and from which it is kept, for maps and worst cases
MEMBERS = 64  # from which ranges are read
RANGE = 0.1, 0.9
PIXELS_AT_ONCE = 8192  # whose members stay in the processor's cache


class BlockGrowth(NamedTuple):
    """The growth in one block, in km². Each array has a row for each fire."""

    ids: np.ndarray
    expected: np.ndarray  # by horizon
    shown: np.ndarray  # by the last horizon, on the grid alone
    members: np.ndarray  # (fire, member, horizon)
    pixels: Pixels  # the likelier ones


@dataclass(frozen=True, eq=False)
class ExpectedGrowth:
    """Areas are of new ground, with a row for each `fire_id` and a column for each horizon."""

    grid: Grid
    expected_km2: pd.DataFrame
    low_km2: pd.DataFrame  # the ends between which four members in five lie
    high_km2: pd.DataFrame
    shown_km2: pd.Series
    pixels: Pixels  # the likelier ones, in order of row

    @classmethod
    def of(cls, spread: Spread) -> ExpectedGrowth:
        return cls.join(spread, dask.compute(*growth_by_block(spread), optimize_graph=False))

    @classmethod
    def join(cls, spread: Spread, parts: Sequence[BlockGrowth]) -> ExpectedGrowth:
        """Add up what `growth_by_block` gave."""
        ids, fire = np.unique(np.concatenate([part.ids for part in parts]), return_inverse=True)

        def total(column: str) -> np.ndarray:
            values = np.concatenate([getattr(part, column) for part in parts])
            np.add.at(sums := np.zeros((len(ids), *values.shape[1:])), fire, values)
            return sums

        mean, (low, high) = total("expected"), np.quantile(total("members"), RANGE, axis=1)
        # Rare runs can lift a speck's mean past its range.
        areas = mean, np.minimum(low, mean), np.maximum(high, mean)
        expected, low, high = (pd.DataFrame(km2, ids, spread.hours) for km2 in areas)
        pixels = Pixels.join(part.pixels for part in parts)
        pixels = pixels[np.argsort(pixels.keys, kind="stable")]
        return cls(spread.grid, expected, low, high, pd.Series(total("shown"), ids), pixels)

    @property
    def hours(self) -> list[int]:
        return self.expected_km2.columns.tolist()

    @property
    def leading(self) -> int:
        """The horizon that fires are ranked by, in hours: the one nearest to a day."""
        return min(self.hours, key=lambda hours: abs(hours - 24))

    @property
    def step(self) -> int:
        """The place of the leading horizon among the others."""
        return self.hours.index(self.leading)

    @property
    def burned(self) -> Pixels:
        return self.pixels[self.pixels.values[0] == 1]


def growth_by_block(spread: Spread) -> list[Delayed]:
    return list(mapped(_growth, spread.blocks, spread.grid).values())


def _growth(pixels: Pixels, _: Box, grid: Grid) -> BlockGrowth:
    fire, ids = pd.factorize(pixels.fire)
    first = np.zeros(len(ids), int)
    first[fire[::-1]] = np.arange(len(fire))[::-1]
    km2 = grid.pixel_km2(*pixels[first].index(grid.box)) if grid.crs else np.full(len(ids), np.nan)
    new = pixels.values * (pixels.values[0] < 1)
    expected = np.transpose([np.bincount(fire, values, len(ids)) * km2 for values in new])
    shown = np.bincount(fire, new[-1] * grid.box.holds(pixels.row, pixels.col), len(ids)) * km2

    drawn = np.flatnonzero(new[-1] >= DRAWN)
    counts = np.zeros((len(new), len(ids) * MEMBERS))
    for start in range(0, len(drawn), PIXELS_AT_ONCE):
        some = drawn[start : start + PIXELS_AT_ONCE]
        quantile, threshold = quantiles(pixels[some]), thresholds(pixels[some], np.arange(MEMBERS))
        member, at = pixels_where(quantile.max(axis=0) > threshold)  # few burn by any horizon
        for total, burned in zip(counts, quantile[:, at] > threshold[member, at], strict=True):
            total += np.bincount(fire[some[at]] * MEMBERS + member, burned, len(total))
    members = counts.T.reshape(len(ids), MEMBERS, len(new)) * km2[:, None, None]
    kept = pixels[pixels.values[-1] >= KEPT]
    return BlockGrowth(ids, expected, shown, members.astype("float32"), kept)
