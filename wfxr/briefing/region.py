"""All that was found in one region of an outlook, from which its part of the briefing is made."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from wfxr.briefing.exposure import IN_REACH
from wfxr.cube.environment.environment import Environment, tables_of
from wfxr.cube.environment.shapes import perimeters_of
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import column_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, transformer
from wfxr.cube.space.projection import inside
from wfxr.cube.sparse import grouped
from wfxr.fires.evidence import MAPPED
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.ids import spelled
from wfxr.fires.towns import full_names, towns, towns_beside
from wfxr.fires.tracked import TrackedFires

EQUAL_AREA = "EPSG:6933"
BESIDE_KM = 10  # from a fire, within which a town's name finds it


@dataclass(frozen=True, eq=False)
class Region:
    cube: xr.Dataset
    fires: TrackedFires
    growth: ExpectedGrowth
    incidents: gpd.GeoDataFrame  # those that are not out, in its CRS
    threats: pd.DataFrame | None  # for each `asset` and `fire`, the probabilities

    @cached_property
    def environment(self) -> Environment:
        return Environment.of(self.growth.grid, None, tables_of(self.cube))

    @cached_property
    def live(self) -> gpd.GeoSeries:
        """The incidents' shapes, by id."""
        return self.incidents.set_index("id").geometry

    def pixels_in(self, box: Box) -> Pixels:
        """The likelier pixels of a box, as far as the map shows them."""
        pixels = self.growth.pixels
        start, stop = pixels.row.searchsorted(np.array([box.top, box.bottom], pixels.row.dtype))
        return pixels[start:stop].within(box & self.growth.grid.box)

    def in_reach_of(self, fire_id: int) -> np.ndarray:
        """The column and row of each pixel that a fire may reach."""
        return self._in_reach[self._by_fire.get(fire_id, slice(0))].places[:, ::-1]

    @cached_property
    def _in_reach(self) -> Pixels:
        pixels = self.growth.pixels
        return pixels[pixels.values[-1] >= IN_REACH].within(self.growth.grid.box)

    @cached_property
    def _by_fire(self) -> dict[int, np.ndarray]:
        return dict(grouped(self._in_reach.fire))

    @cached_property
    def towns(self) -> pd.DataFrame:
        """The towns in reach, with their `name`, `fire` and probabilities. Each is a point."""
        grid, known = self.growth.grid, towns()
        near = known[inside(grid.lonlat_bounds, known["lon"].to_numpy(), known["lat"].to_numpy())]
        places = transformer(LONLAT, grid.require_crs()).transform(*near[["lon", "lat"]].values.T)
        lattice = np.floor(np.nan_to_num(grid.to_lattice(*places), posinf=0, neginf=0))
        at = Pixels.at(*lattice).find_in(self._in_reach)
        near, pixels = near[at >= 0], self._in_reach[at[at >= 0]]
        columns = [column_of("probability", hours) for hours in self.growth.hours]
        table = pd.DataFrame(pixels.values.T, near.index, columns).assign(
            name=full_names(near), short_name=near["name"], fire=spelled(pixels.fire), kind="town"
        )
        table = table.join(near[["lon", "lat"]]).sort_values(columns[::-1], ascending=False)
        return table.drop_duplicates(["short_name", "fire"])

    def nearby_towns(self) -> pd.Series:
        """By a fire's id: the short names of the towns that are in its reach, or beside it."""
        rows, ids = self.fires.evidence[["fire", "lon", "lat"]], self.fires.table["id"]
        beside = towns_beside(rows[np.append(self.fires.is_active, False)[rows["fire"]]], BESIDE_KM)
        in_reach = self.towns.set_index("fire")["short_name"]
        return pd.concat([in_reach, beside["name"].set_axis(ids[beside["fire"]])])

    def mapped(self, number: int, shape: shapely.Geometry) -> pd.DataFrame:
        """By name, the latest of the perimeters that were given for a fire: when it `burned`, and
        its own `km2`. The largest is first. The fire is its number, and its shape in the CRS.
        """
        if number not in self._given.index:
            return pd.DataFrame()
        names = self.fires.names[self._given[number]]
        own = self._perimeters[self._perimeters["name"].isin(names)]
        own = own[own.intersects(shape)]
        age = own.groupby("name")["burned"].rank("min", ascending=False, na_option="bottom")
        own = own[age == 1].dissolve("name")
        return own.assign(km2=own.to_crs(EQUAL_AREA).area / 1e6).sort_values("km2", ascending=False)

    @cached_property
    def _given(self) -> pd.Series:
        """By a fire's number, those of its perimeters."""
        return self.fires.rows(MAPPED).groupby("fire")["perimeter"].unique()

    @cached_property
    def _perimeters(self) -> gpd.GeoDataFrame:
        """Those that were known at the issue time, in the CRS."""
        given = gpd.GeoDataFrame(perimeters_of(self.cube), crs=LONLAT)
        given = given[~(given["time"] > self.fires.issued)].to_crs(self.growth.grid.crs)
        return given.set_geometry(given.make_valid())
