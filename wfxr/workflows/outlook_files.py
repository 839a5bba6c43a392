"""The files of one outlook: each region's rasters, and the tables and the page of them all."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dask
import geopandas as gpd
import numpy as np
import pandas as pd

from wfxr.briefing import exposure, kmz, page
from wfxr.briefing.content import Briefing
from wfxr.briefing.history import History
from wfxr.briefing.incidents import ranked, weather_by_span
from wfxr.briefing.region import Region
from wfxr.cube.results import WHAT_IF, issue_time_of
from wfxr.cube.schema import notes_of, with_notes, without_margin
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import DETECTIONS
from wfxr.fires import false_heat
from wfxr.fires.evidence import set_apart
from wfxr.fires.towns import town_tree
from wfxr.fires.unknown import DataState
from wfxr.io.sheets import write_csv
from wfxr.models.devices import resolve
from wfxr.models.model import Model
from wfxr.processes import forks_for, shared_out
from wfxr.products.geopackage import write_geopackage
from wfxr.sources.outlook_cubes import OutlookScene
from wfxr.sources.weather.fire_weather import has_fire_weather
from wfxr.workflows import summary, watch
from wfxr.workflows.outlook_history import EarlierOutlooks
from wfxr.workflows.outlook_regions import RegionOutlook, RegionTables
from wfxr.workflows.run import Report, Run

SHARED_FROM_ROWS = 50_000  # detections, whose outlook takes longer than a fork does
SUMMED_EVENTS = 10  # that the summary lists
Files = Mapping[str, Path]


@dataclass(frozen=True, eq=False)
class OutlookRun(Run):
    scene: OutlookScene
    regions: Mapping[str, RegionOutlook]
    assets: gpd.GeoDataFrame | None
    present: pd.Timestamp  # to which ages count
    stale: list[str]
    earlier: EarlierOutlooks | None
    model: Model
    watch: watch.Watch

    @property
    def is_what_if(self) -> bool:
        return WHAT_IF in self.first.coords

    @property
    def lasting(self) -> list[str]:
        return [] if self.is_what_if else [watch.FILE]

    @cached_property
    def stems(self) -> dict[str, str]:
        """The stem of each region's COG. The first region has the plain names."""
        return {name: f"outlook_{name}" if n else "outlook" for n, name in enumerate(self.results)}

    @property
    def names(self) -> list[str]:
        rasters = [stem + suffix for stem in self.stems.values() for suffix in (".tif", ".qml")]
        tables = ["incidents.csv"] + ["exposure.csv"] * (self.assets is not None)
        tables += ["fire_weather.csv"] * any(map(has_fire_weather, self.scene.cubes.values()))
        tables += ["outlook.gpkg", "outlook.kmz"]
        return ["briefing.html", "briefing.json", *tables, *rasters, "outlook.json"]

    def make(self, files: Files) -> Report:
        found = dict(zip(self.regions, self._write_regions(files), strict=True))
        regions = {
            name: Region(self.regions[name].cube, own.fires, own.growth, own.live, own.threats)
            for name, own in found.items()
        }
        incidents = pd.concat(own.incidents.assign(region=name) for name, own in found.items())
        incidents = _rounded(ranked(incidents))
        assets = self.assets
        if assets is not None:
            findings = _rounded(exposure.combined([part.exposure for part in found.values()]))
            assets = exposure.beside(assets, findings)
        history, faults = self._history()
        notes, table = self._notes(regions) + faults, _without_shapes(incidents)
        state, every_note = self._state(regions), self.stale + notes
        briefing = Briefing(self.first, regions, table, assets, state, every_note, history)

        tables = partial(self._write_tables, files, incidents, briefing)
        jobs: list[Callable[[], Any]] = [partial(self._write_page, files, briefing, notes), tables]
        report, _ = shared_out(jobs, self._forks(jobs))
        return report

    def _write_page(self, files: Files, briefing: Briefing, notes: list[str]) -> Report:
        content: dict[str, Any] = briefing.content() | {"events": [], "changes": None}
        if not self.is_what_if:
            content |= self.watch.compare(briefing, files[watch.FILE])
        page.write(content, files["briefing.json"], files["briefing.html"])
        lead = content["headline"] + [event["text"] for event in content["events"][:SUMMED_EVENTS]]
        lines = summary.of_outlook(self.first, briefing.incidents, lead)
        return Report(lines, notes, content["stale"])

    def _write_tables(self, files: Files, incidents: gpd.GeoDataFrame, briefing: Briefing) -> None:
        assets, regions = briefing.exposure, briefing.regions
        each = [self.regions[name].contours(own.growth) for name, own in regions.items()]
        contours = pd.concat(each, ignore_index=True)
        kmz.write(files["outlook.kmz"], briefing, incidents, contours)
        public = incidents.drop(columns=["time_zone"] + ["region"] * (len(regions) == 1))
        write_geopackage(files["outlook.gpkg"], public, contours, assets, self._set_apart(regions))
        write_csv(_without_shapes(public), files["incidents.csv"], overwrite=False, digits=8)
        if path := files.get("exposure.csv"):
            write_csv(_without_shapes(assets), path, overwrite=False, digits=None)
        if path := files.get("fire_weather.csv"):
            each = [weather_by_span(r.incidents, r.cube, r.fires.issued) for r in regions.values()]
            write_csv(_rounded(pd.concat(each)), path, overwrite=False, digits=8)

    def _write_regions(self, files: Files) -> Iterator[RegionTables]:
        """Each region's tables. Regions that are shared out tell their progress when they end."""
        jobs, forks = [], self._forks(self.regions)
        for name, region in self.regions.items():
            note = f"This is the region {name}, of {', '.join(self.results)}."
            raster = with_notes(self.results[name], *[note] * (len(self.results) > 1))
            outputs = self.draft(name), files[f"{self.stems[name]}.tif"]
            write = replace(region, raster=raster).write
            jobs.append(partial(write, *outputs, self.assets, None if forks else self.progress))
        town_tree()  # for the forks to inherit
        blocks = np.cumsum([len(region.spread.blocks) for region in self.regions.values()]).tolist()
        for done, tables in zip(blocks, shared_out(jobs, forks), strict=True):
            if self.progress and forks:
                self.progress(done, blocks[-1])
            yield tables

    def _forks(self, jobs: Sized) -> int:
        """None where a scheduler was chosen, or a GPU or an object store is used."""
        rows = sum(cube.sizes.get(DETECTIONS, 0) for cube in self.scene.cubes.values())
        is_on_cpu = all(resolve(stage.device) == "cpu" for stage in self.model.stages)
        is_local = self.folder.place.is_local and not dask.config.get("scheduler", None)
        return forks_for(len(jobs)) if rows >= SHARED_FROM_ROWS and is_on_cpu and is_local else 0

    def _state(self, regions: Mapping[str, Region]) -> DataState:
        scene, are_old = self.scene, bool(self.stale)
        areas = {own.fires: Grid.of(without_margin(own.cube)).box for own in regions.values()}
        ends = scene.last_row, min(scene.files_end, scene.issued)
        return DataState.of(areas, self.present, *ends, are_old, scene.is_covered)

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
        return notes + false_heat.notes_on(self._set_apart(regions))

    def _set_apart(self, regions: Mapping[str, Region]) -> gpd.GeoDataFrame:
        """The detections that are probably false, also those that lie on no region's map."""
        fires = next(iter(regions.values())).fires
        return false_heat.as_points(set_apart((self.scene.split or fires).evidence, fires.now))

    def _history(self) -> tuple[History | None, list[str]]:
        """What the archive says of earlier outlooks; or else a note that it cannot be read."""
        if not (self.earlier and self.scene.is_covered):
            return None, []
        with dask.config.set(scheduler="threads"):  # a cluster may not see the archive
            cubes = {name: region.cube for name, region in self.regions.items()}
            return self.earlier.history(cubes, issue_time_of(self.first), what_if=self.is_what_if)


def _without_shapes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(table).select_dtypes(exclude="geometry")


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """The table, rounded to the digits that mean something."""
    ours = table.filter(
        regex=r"^((probability|share)_\d+h|wind_speed|fosberg_index|\w+_(km2?|c|percent|m_s|mm|mw))$"
    )
    return table.round({name: 6 if name.endswith("h") else 2 for name in ours})
