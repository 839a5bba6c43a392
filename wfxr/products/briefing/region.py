"""All that was found in one region of an outlook, from which its part of the briefing is made."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.environment.environment import Environment, tables_of
from wfxr.cube.results import column_of
from wfxr.cube.space.grid import LONLAT, transformer
from wfxr.cube.space.projection import inside
from wfxr.incidents.names import spelled
from wfxr.incidents.prospects import Prospects
from wfxr.incidents.towns import full_names, towns
from wfxr.incidents.tracked import TrackedFires

IN_REACH, LIKELY = 0.05, 0.1  # probabilities, from which a place is listed; is warned of


@dataclass(frozen=True, eq=False)
class Region:
    cube: xr.Dataset
    fires: TrackedFires
    prospects: Prospects
    incidents: gpd.GeoDataFrame  # in its CRS
    threats: pd.DataFrame | None  # for each `asset` and `fire`, the probabilities

    @cached_property
    def environment(self) -> Environment:
        return Environment.of(self.prospects.grid, None, tables_of(self.cube))

    @cached_property
    def pixels(self) -> tuple[np.ndarray, ...]:
        """The likelier pixels' fire, row and column; and their probabilities by horizon."""
        table = self.prospects.pixels
        return *(table[key].to_numpy() for key in ("fire_id", "row", "col")), table[
            self.prospects.hours
        ].to_numpy()

    @cached_property
    def towns(self) -> pd.DataFrame:
        """Those in reach, with their `name`, `fire` and probabilities. Each is a point."""
        grid, hours, pixels = self.prospects.grid, self.prospects.hours, self.prospects.pixels
        near = towns()[
            inside(grid.lonlat_bounds, towns()["lon"].to_numpy(), towns()["lat"].to_numpy())
        ]
        places = transformer(LONLAT, grid.require_crs()).transform(
            near["lon"].values, near["lat"].values
        )
        row, col = np.floor(np.nan_to_num(grid.to_lattice(*places), posinf=0, neginf=0)).astype(int)
        found = near.assign(row=row, col=col).merge(pixels[pixels[hours[-1]] >= IN_REACH])
        found = found.sort_values(hours[::-1], ascending=False).drop_duplicates(["name", "fire_id"])
        table = found[["name", *hours]].rename(
            columns={h: column_of("probability", h) for h in hours}
        )
        return table.assign(
            fire=spelled(found["fire_id"]),
            name=full_names(found),
            kind="town",
            short_name=found["name"],
        )
