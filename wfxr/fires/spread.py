"""An outlook as a table of pixels, each with its fire and its probability by horizon."""

from __future__ import annotations

from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from wfxr.cube.blocks import Blocks, by_block, mapped, view
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import FIRE_ID, OUTLOOK, hours_ahead, is_attributed
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.fires import ids
from wfxr.fires.active import ActiveFires


@dataclass(frozen=True, eq=False)
class Spread:
    """The table is lazy, and in blocks. A pixel that it lacks has no probability above 0."""

    grid: Grid  # what is shown. With a box the table reaches further, so that its fires are whole.
    hours: list[int]
    blocks: Blocks  # each of `Pixels`

    @classmethod
    def of(cls, outlook: xr.Dataset, active: ActiveFires | None = None) -> Spread:
        """The table of an outlook that comes as a raster: from a store, a clip or a simulator.

        If that does not say whose each pixel is, they go to the `active` fires.
        """
        grid, names = Grid.of(outlook), [OUTLOOK.variable, FIRE_ID]
        chunks = {"horizon": -1, "y": CHUNK, "x": CHUNK}
        layers = outlook[[name for name in names if name in outlook]].transpose(*chunks)
        arrays = [layer.data for layer in layers.chunk(chunks).data_vars.values()]
        tasks = {}
        for box, place in zip(grid.box.blocks(CHUNK), np.ndindex(arrays[0].numblocks), strict=True):
            keys = [(array.name, *place[-array.ndim :]) for array in arrays]
            tasks[box] = Task(None, _table, box, *map(TaskRef, keys))
        blocks = by_block(f"table-{tokenize(*arrays, grid)}", tasks, arrays)
        if active and not is_attributed(outlook):
            blocks = mapped(attributed, blocks, dask.delayed(active, traverse=False))
        return cls(grid, hours_ahead(outlook), blocks)

    @property
    def shown(self) -> Blocks:
        """The blocks that reach into the grid, each under the box of that part."""
        return {box & self.grid.box: t for box, t in self.blocks.items() if box & self.grid.box}

    def probability(self) -> da.Array:
        """The lazy raster, as (horizon, y, x)."""
        return view(Pixels.paint, self.shown, "float32", steps=len(self.hours))

    def fire_id(self) -> da.Array:
        return view(Pixels.paint, self.shown, "int64", ids.NO_FIRE, "fire")


def attributed(pixels: Pixels, box: Box, active: ActiveFires) -> Pixels:
    """A block of probabilities, with each pixel's likeliest fire and the ground that has burned."""
    return active.table(pixels.assign(fire=active.owners(pixels)), box)


def _table(box: Box, probability: np.ndarray, fire_id: np.ndarray | None = None) -> Pixels:
    pixels = Pixels.of(probability, box, lambda values: values > 0, fire_id)
    return pixels.assign(fire=ids.from_raster(pixels.fire))
