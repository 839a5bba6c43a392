"""What an outlook holds for each fire, gathered as its blocks are computed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import FIRE_ID, OUTLOOK, hours_ahead, is_attributed
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import is_uniform, pixels_where
from wfxr.fires.burning import Burning
from wfxr.fires.members import have_burned
from wfxr.scan import Collected, Maps, scan

LISTED = 1e-3  # the probability from which a pixel is drawn for members
KEPT = 0.01  # and from which it is kept, for maps and worst cases
MEMBERS = 64  # from which ranges are read
RANGE = 0.1, 0.9


@dataclass(frozen=True, eq=False)
class Prospects:
    grid: Grid
    hours: list[int]
    product: Collected

    @classmethod
    def awaiting(cls, outlook: xr.Dataset) -> Prospects:
        """They are known once `product` has been handed all of the outlook's blocks."""
        grid = Grid.of(outlook)
        return cls(grid, hours_ahead(outlook), Collected(partial(_share, grid)))

    @classmethod
    def of(cls, outlook: xr.Dataset) -> Prospects:
        prospects = cls.awaiting(outlook)
        scan({k: outlook.variables[k] for k in (OUTLOOK.variable, FIRE_ID)}, [prospects.product])
        return prospects

    @property
    def leading(self) -> int:
        """The horizon that fires are ranked by, in hours: the one nearest to a day."""
        return min(self.hours, key=lambda hours: abs(hours - 24))

    @cached_property
    def pixels(self) -> pd.DataFrame:
        """The `fire_id`, `row` and `col` of the likelier pixels, and a column for each horizon.
        They are in order of row.
        """
        fire, row, col, values = (
            np.concatenate(part) for part in zip(*self._parts(2), strict=True)
        )
        order = np.argsort(row, kind="stable")
        table = pd.DataFrame(values[order], columns=self.hours)
        return table.assign(fire_id=fire[order], row=row[order], col=col[order])

    @property
    def unburned(self) -> pd.DataFrame:
        return self.pixels[self.pixels[self.hours[0]] < 1]

    @cached_property
    def expected_km2(self) -> pd.DataFrame:
        """The new area, by fire and horizon."""
        return self._by_fire(0)

    @cached_property
    def range_km2(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The ends between which four members in five lie."""
        areas, mean = self._by_fire(1), self.expected_km2
        members = areas.to_numpy(float).reshape(len(areas), MEMBERS, len(self.hours))
        ends = np.quantile(members, RANGE, axis=1)
        low, high = (
            pd.DataFrame(end, areas.index, self.hours).reindex(mean.index, fill_value=0)
            for end in ends
        )
        # Rare runs can lift a speck's mean past its range.
        return np.minimum(low, mean), np.maximum(high, mean)

    def _by_fire(self, part: int) -> pd.DataFrame:
        ids, values = (np.concatenate(each) for each in zip(*self._parts(part), strict=True))
        return pd.DataFrame(values, columns=None if part else self.hours).groupby(ids).sum()

    def _parts(self, part: int) -> list[tuple[np.ndarray, ...]]:
        return [share[part] for share in self.product.in_order()]


def attributed(outlook: xr.Dataset, burning: Burning) -> xr.Dataset:
    """With a `fire_id` and burned ground, which a COG or an outlook of detections lacks."""
    if is_attributed(outlook):
        return outlook
    maps = outlook[OUTLOOK.variable].variable.chunk({"horizon": -1, "y": CHUNK, "x": CHUNK})
    given = maps.data, Grid.of(outlook).box, dask.delayed(burning, traverse=False)
    probability = da.map_blocks(_with_burned, *given, meta=maps.data)
    ids = da.map_blocks(_likeliest, *given, drop_axis=0, meta=np.empty((0, 0), "int64"))
    return outlook.assign(
        {OUTLOOK.variable: maps.copy(data=probability), FIRE_ID: (("y", "x"), ids)}
    )


def _block(scene: Box, probability: np.ndarray, block_id: tuple[int, ...]) -> Box:
    return Box(CHUNK * block_id[-2], CHUNK * block_id[-1], *probability.shape[1:]).moved(
        scene.top, scene.left
    )


def _with_burned(
    probability: np.ndarray, scene: Box, burning: Burning, block_id: tuple = ()
) -> np.ndarray:
    probability = probability.copy()
    probability[:, *burning.burned_in(_block(scene, probability, block_id))[1:]] = 1
    return probability


def _likeliest(
    probability: np.ndarray, scene: Box, burning: Burning, block_id: tuple = ()
) -> np.ndarray:
    owner = burning.likeliest_map(box := _block(scene, probability, block_id), probability[-1] > 0)
    fire, row, col = burning.burned_in(box)
    owner[row, col] = fire
    return burning.ids_of(owner)


def _share(grid: Grid, maps: Maps, box: Box) -> tuple[tuple[np.ndarray, ...], ...]:
    """The fires and their expected areas; those and their members' areas; and the listed pixels."""
    probability, owner = maps[OUTLOOK.variable], maps[FIRE_ID]
    if is_uniform(probability) and not probability.flat[0] > 0:
        probability, owner = probability[:, :1, :1], owner[:1, :1]
    row, col = pixels_where(probability[-1] > 0)
    values, (fire, ids) = probability[:, row, col], pd.factorize(owner[row, col])
    first = np.zeros(len(ids), int)
    first[fire[::-1]] = np.arange(len(fire))[::-1]
    km2 = (
        grid.pixel_km2(row[first] + box.top, col[first] + box.left)
        if grid.crs
        else np.full(len(ids), np.nan)
    )
    new = values[0] < 1
    expected = np.transpose([np.bincount(fire, own * new, len(ids)) * km2 for own in values])

    listed = np.flatnonzero(values[-1] >= LISTED)
    listed = listed[np.argsort(fire[listed], kind="stable")]
    row, col = row + (box.top + grid.box.top), col + (box.left + grid.box.left)
    areas = np.zeros((len(ids), MEMBERS, len(values)))
    for some in np.array_split(listed[new[listed]], len(listed) // 4096 + 1):
        burned = have_burned(
            values[:, some], ids[fire[some]], row[some], col[some], np.arange(MEMBERS)
        )
        own, starts = np.unique(fire[some], return_index=True)
        areas[own] += np.add.reduceat(burned, starts, axis=2, dtype="uint16").transpose(2, 0, 1)
    areas = (areas * km2[:, None, None]).reshape(len(ids), MEMBERS * len(values))
    kept = np.flatnonzero(values[-1] >= KEPT)
    pixels = (
        ids[fire[kept]],
        row[kept].astype("int32"),
        col[kept].astype("int32"),
        values[:, kept].T,
    )
    return (ids, expected), (ids, areas.astype("float32")), pixels
