"""The files of one outlook. Each region's are made in one pass over its blocks."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dask
import geopandas as gpd
import pandas as pd
import xarray as xr

from wfxr.briefing import exposure, page
from wfxr.briefing import incidents as listing
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.content import Briefing
from wfxr.briefing.headline import DataState
from wfxr.briefing.history import History
from wfxr.briefing.region import LIKELY, Region
from wfxr.cube.results import WHAT_IF, issue_time_of
from wfxr.cube.schema import notes_of, with_notes
from wfxr.cube.space.grid import Grid
from wfxr.fires.prospects import Prospects
from wfxr.fires.tracked import TrackedFires
from wfxr.io.sheets import write_csv
from wfxr.products import qgis
from wfxr.products.cog import Cog, bands_of, tags_of
from wfxr.products.contours import LEVELS, contours_of, outliner
from wfxr.products.geopackage import in_degrees, write_geopackage
from wfxr.sources.weather.fire_weather import has_fire_weather
from wfxr.workflows import summary
from wfxr.workflows.outlook_history import EarlierOutlooks
from wfxr.workflows.run import Report, Run

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Found:
    """In one region."""

    region: Region
    incidents: gpd.GeoDataFrame  # in degrees, as are the contours
    contours: gpd.GeoDataFrame
    exposure: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class OutlookRun(Run):
    cubes: Mapping[str, xr.Dataset]  # by region
    fires: Mapping[str, TrackedFires]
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
        tables += ["fire_weather.csv"] * any(map(has_fire_weather, self.cubes.values()))
        return ["briefing.html", "briefing.json", *tables, "outlook.gpkg", *rasters, "outlook.json"]

    def make(self, files: Mapping[str, Path]) -> Report:
        with ThreadPoolExecutor(1) as meanwhile:  # one region is finished as the next is computed
            pending = {
                name: meanwhile.submit(self._compute_region(name, files[f"{stem}.tif"]))
                for name, stem in self.stems.items()
            }
        found = {name: future.result() for name, future in pending.items()}
        regions = {name: part.region for name, part in found.items()}
        incidents = _rounded(listing.ranked(pd.concat(part.incidents for part in found.values())))
        assets = self.assets
        if assets is not None:
            findings = _rounded(exposure.combined([part.exposure for part in found.values()]))
            assets = exposure.beside(assets, findings)
        history, faults = self._history(assets)
        notes, table = self._notes(regions) + faults, _without_shapes(incidents)
        briefing = Briefing(
            self.first, regions, table, assets, self.data, self.stale + notes, history
        )
        if (assets := briefing.exposure) is not None:
            write_csv(_without_shapes(assets), files["exposure.csv"], overwrite=False, digits=None)
        public = incidents.drop(
            columns="time_zone" if len(regions) > 1 else ["time_zone", "region"]
        )
        write_csv(_without_shapes(public), files["incidents.csv"], overwrite=False, digits=8)
        if path := files.get("fire_weather.csv"):
            each = [
                listing.weather_by_span(r.incidents, r.cube, r.fires.issued)
                for r in regions.values()
            ]
            write_csv(_rounded(pd.concat(each)), path, overwrite=False, digits=8)
        contours = pd.concat([part.contours for part in found.values()], ignore_index=True)
        write_geopackage(files["outlook.gpkg"], public, contours, assets)
        page.write(content := briefing.content(), files["briefing.json"], files["briefing.html"])
        return Report(
            summary.of_outlook(self.first, table, content["headline"]), notes, content["stale"]
        )

    def _compute_region(self, name: str, raster: Path) -> Callable[[], Found]:
        """Go through its blocks, and return what is then left to do."""
        cube, fires, result = self.cubes[name], self.fires[name], self.results[name]
        if len(self.results) > 1:
            result = with_notes(result, f"This is the region {name}, of {', '.join(self.results)}.")
        grid = Grid.of(result)
        log.info("Working out %s x %s pixels.", *grid.shape)
        cog = Cog(raster, grid, bands_of(result), tags_of(result))
        outlines, prospects = outliner(result, LEVELS), Prospects.awaiting(result)
        assessment = None if self.assets is None else exposure.Assessment.of(result, self.assets)
        products = [cog, outlines, prospects.product, *(assessment.products if assessment else ())]
        self.draft(name).fill(result, products, self.progress)  # type: ignore[arg-type]

        def finish() -> Found:
            cog.finish()
            band = 1 + prospects.hours.index(prospects.leading)
            qgis.write_style(raster.with_suffix(".qml"), band, with_burned=True)
            polygons, fields = contours_of(result, outlines, LEVELS)
            contours = in_degrees(gpd.GeoSeries(polygons, crs=grid.crs))
            incidents = listing.describe(fires, cube, prospects)
            front = (fires.front[["row", "col"]].to_numpy() - (grid.box.top, grid.box.left)).T
            return Found(
                Region(cube, fires, prospects, incidents, assessment and assessment.threats()),
                incidents.assign(
                    region=name, **{k: in_degrees(incidents[k]) for k in listing.SHAPES}
                ),
                gpd.GeoDataFrame(fields, geometry=contours),
                assessment and assessment.findings(front),
            )

        return finish

    def _notes(self, regions: Mapping[str, Region]) -> list[str]:
        """One that holds for only some regions names them."""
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
        """And a note, if the archive cannot be read."""
        if not self.earlier:
            return None, []
        if assets is not None:
            assets = assets.reset_index(drop=True)
            assets = assets[assets[PROBABILITIES[-1]] >= LIKELY]
        issued, what_if = issue_time_of(self.first), WHAT_IF in self.first.coords
        with dask.config.set(scheduler="threads"):  # a cluster may not see the archive
            return self.earlier.history(self.cubes, issued, assets, what_if=what_if)


def _without_shapes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(table).select_dtypes(exclude="geometry")


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """To the digits that mean something."""
    ours = table.filter(
        regex=r"^((probability|share)_\d+h|wind_speed|fosberg_index|\w+_(km2?|c|percent|m_s|mm|mw))$"
    )
    return table.round({name: 6 if name.endswith("h") else 2 for name in ours})
