"""All that a cube carries beside its maps, ready to be read at any place."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from wfxr.cube.environment import geostationary, imagery, shapes
from wfxr.cube.environment.forcing import Forcing
from wfxr.cube.environment.geostationary import ScanCoverage
from wfxr.cube.environment.imagery import Imagery
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import DETECTIONS

TABLE_DIMS = (DETECTIONS, *imagery.DIMS, geostationary.SPANS, shapes.PERIMETERS, shapes.BARRIERS)


@dataclass(frozen=True, eq=False)
class Environment:
    """Each part may be absent, and may cover only some of the ground."""

    grid: Grid
    forcing: Forcing | None = None
    imagery: Imagery | None = None
    scans: ScanCoverage | None = None
    barriers: np.ndarray = field(default_factory=lambda: np.array([]))

    @classmethod
    def of(cls, grid: Grid, weather: xr.Dataset | None, tables: xr.Dataset) -> Environment:
        forcing = None if weather is None else Forcing.of(weather)
        barriers = shapes.barriers_of(tables, grid)
        return cls(grid, forcing, Imagery.of(tables), ScanCoverage.of(tables), barriers)

    def lonlat(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of places in pixels from the CRS's origin; NaN with no CRS."""
        if self.grid.crs is None:
            return (np.full(np.broadcast_shapes(y.shape, x.shape), np.nan),) * 2
        return self.grid.lonlat(y - 0.5 - self.grid.box.top, x - 0.5 - self.grid.box.left)


def tables_of(cube: xr.Dataset) -> xr.Dataset:
    """The detections, imagery, scans and shapes alone."""
    own = {k: v for k, v in cube.variables.items() if set(v.dims) & set(TABLE_DIMS)}
    return xr.Dataset(coords=own)
