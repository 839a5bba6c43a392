"""All that a forecast is made from: the files, the last day, and what was hidden."""

from collections.abc import Sequence
from dataclasses import dataclass

import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import Day, Time
from wfxr.cube.hiding import occlusion
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.io.paths import Source
from wfxr.sources.collections import firms_files_in, is_gridded, open_cube
from wfxr.sources.detections.cubes import on_grid
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.regions import Split
from wfxr.sources.detections.selection import Selection
from wfxr.sources.folders import fingerprint
from wfxr.sources.ground.masks import read_masks
from wfxr.sources.ground.rasters import OwnRasters


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    date: Day | None = None
    bbox: Bounds | None = None
    crs: object = None
    date_format: str | None = None
    masks: Sequence[Source] = ()
    fire_masks: Sequence[Source] = ()
    lost_days: Sequence[Day] = ()
    reflectance: bool = True
    covariates: Sequence[str] = ()  # each NAME=FILE or NAME:KIND=FILE
    terrain: Source | None = None
    as_of: Time | None = None  # up to when detections that are put on a given grid are complete
    region: str | None = None  # of a scene that was split: only its own fires go on a given grid

    def open(self, grid: Grid | None = None) -> xr.Dataset:
        """Detections are put on `grid` if there is one."""
        if grid and not any(map(is_gridded, self.sources)):
            paths = [file for source in self.sources for file in firms_files_in(source)]
            files = [FirmsFile.read(path, self.date_format) for path in paths]
            detections = Selection.of(files, as_of=self.as_of, lost_days=self.lost_days)
            if self.region and detections.files:
                (detections,) = Split.of(detections, None).parts_of(detections, [self.region])
            cube = on_grid(detections, grid, beyond_is_seen=False)
        else:
            cube = open_cube(
                self.sources,
                date=self.date,
                bbox=self.bbox,
                crs=self.crs,
                lost_days=self.lost_days,
                date_format=self.date_format,
            )
        return self.with_layers(cube)

    def with_layers(self, cube: xr.Dataset) -> xr.Dataset:
        """The cube with its covariates, and under its masks."""
        cube = OwnRasters.open(self.terrain, self.covariates).added_to(cube)
        if self.reflectance and all(name in cube for name in occlusion.REFLECTANCES):
            cube = occlusion.occlude_by_reflectance(cube)
        covers = read_masks(self.masks) + read_masks(self.fire_masks, fire_mask=True)
        return occlusion.occlude(cube, covers) if covers else cube

    def stamp(self) -> str | None:
        """Changes when any file that is read lazily does; None if that cannot be known.

        All else is in the names of the cube's Dask arrays.
        """
        prints = [fingerprint(source) for source in self.sources if is_gridded(source)]
        return None if None in prints else tokenize(prints)
