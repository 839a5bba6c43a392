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
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, transformer
from wfxr.cube.space.projection import inside
from wfxr.cube.sparse import grouped
from wfxr.fires.names import spelled
from wfxr.fires.prospects import Prospects
from wfxr.fires.towns import full_names, towns
from wfxr.fires.tracked import TrackedFires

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
    def live(self) -> gpd.GeoSeries:
        """The shapes of the incidents that are not out, by id."""
        return self.incidents[self.incidents["status"] != "out"].set_index("id").geometry

    def pixels_in(self, box: Box) -> tuple[np.ndarray, ...]:
        """The likelier pixels' fire, row and column; and their probabilities by horizon."""
        fire, row, col, probability = self._pixels
        start, stop = row.searchsorted(np.array([box.top, box.bottom], row.dtype))
        own = start + np.flatnonzero(box.holds(row[start:stop], col[start:stop]))
        return fire[own], row[own], col[own], probability[own]

    def in_reach_of(self, fire_id: int) -> np.ndarray:
        """The column and row of each pixel that a fire may reach."""
        (_, row, col, _), own = self._pixels, self._in_reach.get(fire_id, slice(0))
        return np.column_stack([col[own], row[own]])

    @cached_property
    def _pixels(self) -> tuple[np.ndarray, ...]:
        table = self.prospects.pixels
        places = (table[key].to_numpy() for key in ("fire_id", "row", "col"))
        return *places, table[self.prospects.hours].to_numpy()

    @cached_property
    def _in_reach(self) -> dict[int, np.ndarray]:
        fire, _, _, probability = self._pixels
        listed = np.flatnonzero(probability[:, -1] >= IN_REACH)
        return {number: listed[own] for number, own in grouped(fire[listed])}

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
