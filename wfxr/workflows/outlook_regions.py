"""One region of an outlook: its rasters, and its share of the tables, from one pass."""

from __future__ import annotations

import logging
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import dask
import geopandas as gpd
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from wfxr.briefing import exposure
from wfxr.briefing.incidents import SHAPES, describe, with_growth
from wfxr.cube.environment.shapes import count_ignitions
from wfxr.cube.schema import as_observed
from wfxr.fires.expected import ExpectedGrowth, growth_by_block
from wfxr.fires.spread import Spread
from wfxr.fires.tracked import ACTIVE_HOURS, TrackedFires
from wfxr.inference.outlook import issue_times, outlook_of
from wfxr.inference.results import as_what_if
from wfxr.models.model import Model
from wfxr.products import qgis
from wfxr.products.cog import Cog, bands_of, tags_of
from wfxr.products.contours import LEVELS, contours_of
from wfxr.products.geopackage import in_degrees
from wfxr.products.zarr_store import Draft
from wfxr.scheduling import Progress
from wfxr.sources.outlook_cubes import OutlookScene

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RegionOutlook:
    """A region's outlook before it is computed."""

    cube: xr.Dataset
    fires: Delayed
    spread: Spread
    raster: xr.Dataset

    @classmethod
    def of(cls, scene: OutlookScene, name: str, model: Model) -> RegionOutlook:
        cube, fires = scene.cubes[name], scene.fires(name)
        cube = as_observed(cube if cube["active_fire"].chunks else cube.chunk())
        issue_times(cube, [scene.issued])
        spread, raster = outlook_of(cube, model, scene.issued, fires)
        if any(map(count_ignitions, scene.cubes.values())):  # whichever region they lie in
            raster = as_what_if(raster)
        if len(scene.cubes) > 1:
            raster = raster.assign_attrs(region=name)
        return cls(cube, fires, spread, raster)

    def write(
        self, draft: Draft, path: Path, given: gpd.GeoDataFrame | None, progress: Progress | None
    ) -> RegionTables:
        """Write the store's draft and a COG, and make the tables, also of any assets given."""
        spread, raster, grid = self.spread, self.raster, self.spread.grid
        log.info("Working out %s x %s pixels.", *grid.shape)
        cog = Cog(path, grid, bands_of(raster), tags_of(raster))
        assets = None if given is None else exposure.Assets.on(grid, given)
        tasks = growth_by_block(spread) + (assets.touching(spread) if assets else [])
        fires, *parts = draft.fill(
            raster, [cog], progress, [dask.delayed(copy)(self.fires), *tasks]
        )
        growth = ExpectedGrowth.join(spread, parts[: len(spread.blocks)])
        touched = parts[len(spread.blocks) :]
        cog.finish()
        qgis.write_style(path.with_suffix(".qml"), 1 + growth.step, with_burned=True)

        incidents = with_growth(describe(fires, self.cube), fires, self.cube, growth)
        front = fires.active.front[fires.active.front.values <= ACTIVE_HOURS]
        front = front.assign(fire=fires.active.ids[front.fire])
        return RegionTables(
            fires.lean(),
            growth,
            incidents.assign(**{name: in_degrees(incidents[name]) for name in SHAPES}),
            incidents[incidents["status"] != "out"],
            assets and assets.findings(touched, raster, front, growth.burned, fires.static_heat),
            assets and exposure.threats(touched, growth.hours),
        )

    def contours(self, growth: ExpectedGrowth) -> gpd.GeoDataFrame:
        """The contours of its likelier pixels, in degrees."""
        grid = self.spread.grid
        polygons, fields = contours_of(self.raster, growth.pixels.within(grid.box), LEVELS)
        return gpd.GeoDataFrame(fields, geometry=in_degrees(gpd.GeoSeries(polygons, crs=grid.crs)))


@dataclass(frozen=True, eq=False)
class RegionTables:
    fires: TrackedFires
    growth: ExpectedGrowth
    incidents: gpd.GeoDataFrame  # in degrees
    live: gpd.GeoDataFrame  # those that are not out, in the region's CRS
    exposure: pd.DataFrame | None
    threats: pd.DataFrame | None
