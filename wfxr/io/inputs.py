"""All that a forecast is made from: the files, the last day, and what was hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr
from dask.base import tokenize

from wfxr.cube import occlusion
from wfxr.cube.days import Day
from wfxr.cube.grid import Grid
from wfxr.cube.projection import Box
from wfxr.io.collections import firms_files_in, is_gridded, open_cube
from wfxr.io.covers import read_covers
from wfxr.io.firms import open_on_grid
from wfxr.io.sources import Source, fingerprint


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    date: Day | None = None
    bbox: Box | None = None
    crs: str | None = None
    date_format: str | None = None
    masks: Sequence[Source] = ()
    fire_masks: Sequence[Source] = ()
    lost_days: Sequence[Day] = ()
    reflectance: bool = True

    def open(self, grid: Grid | None = None) -> xr.Dataset:
        """Detections are put on `grid` if there is one."""
        options: Any = {"lost_days": self.lost_days, "date_format": self.date_format}
        if grid and not any(map(is_gridded, self.sources)):
            files = [file for source in self.sources for file in firms_files_in(source)]
            cube = open_on_grid(files, grid, **options)
        else:
            cube = open_cube(self.sources, date=self.date, bbox=self.bbox, crs=self.crs, **options)
        if self.reflectance and all(name in cube for name in occlusion.REFLECTANCES):
            cube = occlusion.occlude_by_reflectance(cube)
        covers = read_covers(self.masks) + read_covers(self.fire_masks, fire_mask=True)
        return occlusion.occlude(cube, covers) if covers else cube

    def stamp(self) -> str | None:
        """Changes when any file that is read lazily does; None if that cannot be known.

        All else is in the names of the cube's Dask arrays.
        """
        prints = [fingerprint(source) for source in self.sources if is_gridded(source)]
        return None if None in prints else tokenize(prints)
