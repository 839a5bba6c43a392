"""The files of one outlook. Each region's are made in one pass over its blocks."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dask
import geopandas as gpd
import pandas as pd
import xarray as xr

from wfxr.briefing import exposure, page
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.content import Briefing
from wfxr.briefing.history import History
from wfxr.briefing.incidents import SHAPES, describe, ranked, weather_by_span, with_growth
from wfxr.briefing.region import Region
from wfxr.cube.results import WHAT_IF, issue_time_of
from wfxr.cube.schema import as_observed, notes_of, with_notes
from wfxr.fires.expected import ExpectedGrowth, growth_by_block
from wfxr.fires.spread import Spread
from wfxr.fires.tracked import ACTIVE_HOURS, TrackedFires
from wfxr.fires.unknown import DataState
from wfxr.inference.outlook import as_raster, check_outlook, issue_times, maps_of
from wfxr.inference.spread import spread_of
from wfxr.io.sheets import write_csv
from wfxr.models.model import Model
from wfxr.products import qgis
from wfxr.products.cog import Cog, bands_of, tags_of
from wfxr.products.contours import LEVELS, contours_of
from wfxr.products.geopackage import in_degrees, write_geopackage
from wfxr.sources.weather.fire_weather import has_fire_weather
from wfxr.workflows import summary
from wfxr.workflows.outlook_history import EarlierOutlooks
from wfxr.workflows.run import Report, Run

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RegionOutlook:
    """One region's outlook before it is computed."""

    cube: xr.Dataset
    fires: TrackedFires
    spread: Spread
    raster: xr.Dataset

    @classmethod
    def of(cls, cube: xr.Dataset, fires: TrackedFires, model: Model, key: str) -> RegionOutlook:
        cube = as_observed(cube if cube["active_fire"].chunks else cube.chunk())
        issue_times(cube, [fires.issued])
        check_outlook(cube, model)
        active = dask.delayed(fires.active, f"active-{key}", traverse=False)
        maps = dask.delayed(maps_of(fires), f"maps-{key}", traverse=False)
        spread = spread_of(cube, model, fires.issued, active)
        return cls(cube, fires, spread, as_raster(spread, cube, model, fires.issued, maps))


@dataclass(frozen=True, eq=False)
class RegionTables:
    """One region's share of the tables. Its shapes are in degrees."""

    region: Region
    incidents: gpd.GeoDataFrame
    contours: gpd.GeoDataFrame
    exposure: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class OutlookRun(Run):
    regions: Mapping[str, RegionOutlook]
    assets: gpd.GeoDataFrame | None
    data: DataState
    stale: list[str]
    earlier: EarlierOutlooks | None

    @cached_property
    def stems(self) -> dict[str, str]:
        """Of each region's COG. The first region has the plain names."""
        return {name: f"outlook_{name}" if n else "outlook" for n, name in enumerate(self.results)}

    @property
    def names(self) -> list[str]:
        rasters = [stem + suffix for stem in self.stems.values() for suffix in (".tif", ".qml")]
        tables = ["incidents.csv"] + ["exposure.csv"] * (self.assets is not None)
        tables += ["fire_weather.csv"] * any(
            has_fire_weather(r.cube) for r in self.regions.values()
        )
        return ["briefing.html", "briefing.json", *tables, "outlook.gpkg", *rasters, "outlook.json"]

    def make(self, files: Mapping[str, Path]) -> Report:
        # One region's tables are made while the next one's blocks are computed.
        with ThreadPoolExecutor(1) as meanwhile:
            pending = [self._compute_region(name, files, meanwhile) for name in self.regions]
        found = [future.result() for future in pending]
        regions = {name: part.region for name, part in zip(self.regions, found, strict=True)}
        incidents = _rounded(ranked(pd.concat(part.incidents for part in found)))
        assets = self.assets
        if assets is not None:
            findings = _rounded(exposure.combined([part.exposure for part in found]))
            assets = exposure.beside(assets, findings)
        history, faults = self._history(assets)
        notes, table = self._notes(regions) + faults, _without_shapes(incidents)
        every_note = self.stale + notes
        briefing = Briefing(self.first, regions, table, assets, self.data, every_note, history)

        public = incidents.drop(columns=["time_zone"] + ["region"] * (len(regions) == 1))
        contours = pd.concat([part.contours for part in found], ignore_index=True)
        layers = public, contours, briefing.exposure
        with ThreadPoolExecutor(1) as meanwhile:
            writing = meanwhile.submit(write_geopackage, files["outlook.gpkg"], *layers)
            write_csv(_without_shapes(public), files["incidents.csv"], overwrite=False, digits=8)
            if path := files.get("exposure.csv"):
                write_csv(_without_shapes(briefing.exposure), path, overwrite=False, digits=None)
            if path := files.get("fire_weather.csv"):
                each = [
                    weather_by_span(r.incidents, r.cube, r.fires.issued) for r in regions.values()
                ]
                write_csv(_rounded(pd.concat(each)), path, overwrite=False, digits=8)
            content = briefing.content()
            page.write(content, files["briefing.json"], files["briefing.html"])
        writing.result()
        lines = summary.of_outlook(self.first, table, content["headline"])
        return Report(lines, notes, content["stale"])

    def _compute_region(
        self, name: str, files: Mapping[str, Path], meanwhile: Executor
    ) -> Future[RegionTables]:
        """Go through a region's blocks, and leave the rest to another thread."""
        own, result = self.regions[name], self.results[name]
        cube, fires, spread, grid = own.cube, own.fires, own.spread, own.spread.grid
        if len(self.results) > 1:
            result = with_notes(result, f"This is the region {name}, of {', '.join(self.results)}.")
        log.info("Working out %s x %s pixels.", *grid.shape)
        described = meanwhile.submit(describe, fires, cube)
        cog = Cog(files[f"{self.stems[name]}.tif"], grid, bands_of(result), tags_of(result))
        assets = None if self.assets is None else exposure.Assets.on(grid, self.assets)
        tasks = growth_by_block(spread) + (assets.touching(spread) if assets else [])
        parts = self.draft(name).fill(result, [cog], self.progress, tasks)
        touched = parts[len(spread.blocks) :]
        growth = ExpectedGrowth.join(spread, parts[: len(spread.blocks)])

        def finish() -> RegionTables:
            cog.finish()
            qgis.write_style(cog.path.with_suffix(".qml"), 1 + growth.step, with_burned=True)
            polygons, fields = contours_of(result, growth.pixels.within(grid.box), LEVELS)
            contours = in_degrees(gpd.GeoSeries(polygons, crs=grid.crs))
            incidents = with_growth(described.result(), fires, cube, growth)
            shapes = {column: in_degrees(incidents[column]) for column in SHAPES}
            front = fires.active.front[fires.active.front.values <= ACTIVE_HOURS]
            threats = exposure.threats(touched, growth.hours) if assets else None
            return RegionTables(
                Region(cube, fires, growth, incidents, threats),
                incidents.assign(region=name, **shapes),
                gpd.GeoDataFrame(fields, geometry=contours),
                assets and assets.findings(touched, result, front, fires.static_heat),
            )

        return meanwhile.submit(finish)

    def _notes(self, regions: Mapping[str, Region]) -> list[str]:
        """The regions' notes. One that holds for only some regions names them."""
        by_note: dict[str, list[str]] = {}
        for name, result in self.results.items():
            for note in notes_of(result):
                by_note.setdefault(note, []).append(name)
        notes = [
            note if len(names) == len(regions) else f"{note} (In {', '.join(names)}.)"
            for note, names in by_note.items()
        ]
        if len(regions) > 1:
            first = next(iter(regions))
            notes.append(
                f"No one map fits the area, so it is split into {len(regions)} regions. "
                f"outlook.tif and the root of outlook.zarr hold {first}; each other has a COG "
                "and a group."
            )
        return notes

    def _history(self, assets: gpd.GeoDataFrame | None) -> tuple[History | None, list[str]]:
        """What the archive says of earlier outlooks; or else a note that it cannot be read."""
        if not self.earlier:
            return None, []
        if assets is not None:
            assets = assets.reset_index(drop=True)
            assets = assets[assets[PROBABILITIES[-1]] >= exposure.LIKELY]
        issued, what_if = issue_time_of(self.first), WHAT_IF in self.first.coords
        with dask.config.set(scheduler="threads"):  # a cluster may not see the archive
            cubes = {name: region.cube for name, region in self.regions.items()}
            return self.earlier.history(cubes, issued, assets, what_if=what_if)


def _without_shapes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(table).select_dtypes(exclude="geometry")


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """To the digits that mean something."""
    ours = table.filter(
        regex=r"^((probability|share)_\d+h|wind_speed|fosberg_index|\w+_(km2?|c|percent|m_s|mm|mw))$"
    )
    return table.round({name: 6 if name.endswith("h") else 2 for name in ours})
