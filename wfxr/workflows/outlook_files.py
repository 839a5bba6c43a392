"""The files of one outlook. Each region's are made in one pass over its blocks."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import dask
import geopandas as gpd
import pandas as pd
import xarray as xr

from wfxr.cube.results import hours_ahead, issue_time_of
from wfxr.cube.schema import notes_of, with_notes
from wfxr.cube.space.grid import Grid
from wfxr.incidents import exposure, growth, listing
from wfxr.products import qgis, stac
from wfxr.products.archive import to_archive
from wfxr.products.briefing.page import Briefing, Region
from wfxr.products.cog import Cog, bands_of
from wfxr.products.contours import LEVELS, contours_of, outliner
from wfxr.products.geopackage import in_degrees, write_geopackage
from wfxr.products.sheets import write_csv
from wfxr.products.zarr_store import Draft
from wfxr.scheduling import Progress
from wfxr.workflows import job as jobs
from wfxr.workflows.outlook_archive import archive_of, as_entry, score_last, store_of
from wfxr.workflows.summary import summarise_outlook

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Found:
    """In one region."""

    region: Region
    contours: gpd.GeoDataFrame  # in degrees
    exposure: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class OutlookRun:
    cubes: Mapping[str, xr.Dataset]  # by region
    results: Mapping[str, xr.Dataset]  # lazy
    assets: gpd.GeoDataFrame | None
    stale: list[str]
    job: jobs.Job
    key: str
    overwrite: bool
    progress: Progress | None

    item_name = "outlook.json"

    @cached_property
    def stems(self) -> dict[str, str]:
        """Of each region's COG. The first region has the plain names."""
        return {name: f"outlook_{name}" if n else "outlook" for n, name in enumerate(self.results)}

    @property
    def names(self) -> list[str]:
        rasters = [stem + suffix for stem in self.stems.values() for suffix in (".tif", ".qml")]
        tables = ["incidents.csv"] if self.assets is None else ["incidents.csv", "exposure.csv"]
        return ["briefing.html", *tables, "outlook.gpkg", *rasters, self.item_name]

    def check(self) -> None:
        self.job.folder.check_free(self.names, overwrite=self.overwrite)
        for name, result in self.results.items() if self.job.archive else ():
            as_entry(result, self.job.archive, name)  # type: ignore[arg-type]

    def write(self, scratch: Path) -> dict[str, Path]:
        files = {name: scratch / name for name in self.names}
        found = {name: self._write_region(name, scratch) for name in self.results}
        regions = {name: part.region for name, part in found.items()}
        incidents, assets = _joined(regions), self.assets
        if assets is not None:
            findings = exposure.combined([part.exposure for part in found.values()])
            table = _without_shapes(exposure.beside(assets, _rounded(findings)))
            write_csv(table, files["exposure.csv"], overwrite=False, digits=None)
            assets = exposure.beside(assets, findings)
        public = incidents.drop(
            columns="time_zone" if len(regions) > 1 else ["time_zone", "region"]
        )
        write_csv(
            _rounded(_without_shapes(public)), files["incidents.csv"], overwrite=False, digits=8
        )
        contours = pd.concat([part.contours for part in found.values()], ignore_index=True)
        write_geopackage(files["outlook.gpkg"], public, contours, assets)

        notes = self._notes(regions)
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            last_seen = incidents["last_detection"].max() if len(incidents) else None
            briefing = Briefing(
                regions, incidents, assets, last_seen, self.stale + notes, self._last()
            )
            briefing.write(files["briefing.html"])
        first, *others = self.results.values()
        facts = {"wfxr:job": self.key, "wfxr:summary": summarise_outlook(first, incidents, assets)}
        listed = jobs.listing(self.job.folder, self.key, {k: files[k] for k in self.names[:-1]})
        described = [first.assign_attrs(notes="\n".join(notes)), *others]
        stac.write_item(described, files[self.item_name], listed, facts)
        return files

    def archive(self) -> list[str]:
        if not (archive := self.job.archive):
            return []
        added = False
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            for name, result in self.results.items():
                entry = as_entry(self._draft(name).stored(result), archive, name)
                added |= bool(
                    to_archive(entry, store_of(archive, name), overwrite=self.overwrite).added
                )
        return ["Archived." if added else "Already in the archive, and kept."]

    def _draft(self, name: str) -> Draft:
        draft = self.job.folder.draft(self.key)
        return draft if self.stems[name] == "outlook" else draft.group(name)

    def _write_region(self, name: str, scratch: Path) -> Found:
        cube, result = self.cubes[name], self.results[name]
        if len(self.results) > 1:
            result = with_notes(result, f"This is the region {name}, of {', '.join(self.results)}.")
        grid, ground = Grid.of(result), listing.ground_of(cube, issue_time_of(result))
        log.info("Working out %s x %s pixels.", *grid.shape)
        cog = Cog(scratch / f"{self.stems[name]}.tif", grid, bands_of(result), result.attrs)
        outlines, sums = outliner(result, LEVELS), growth.new_ground(ground, result)
        assessment = None if self.assets is None else exposure.Assessment.of(result, self.assets)
        products = [cog, outlines, sums, *(assessment.products if assessment else ())]
        self._draft(name).fill(result, products, self.progress)  # type: ignore[arg-type]

        cog.finish()
        qgis.write_style(cog.path.with_suffix(".qml"), 1 + growth.leading_step(hours_ahead(result)))
        incidents = listing.describe(ground, cube, growth.expected(ground, result, sums), grid.box)
        polygons, fields = contours_of(result, outlines, LEVELS)
        contours = gpd.GeoDataFrame(
            fields, geometry=in_degrees(gpd.GeoSeries(polygons, crs=grid.crs))
        )
        region = Region(cube, self._draft(name).stored(result), incidents)
        front = (ground.front[["row", "col"]].to_numpy() - (grid.box.top, grid.box.left)).T
        return Found(region, contours, assessment and assessment.findings(front))

    def _notes(self, regions: Mapping[str, Region]) -> list[str]:
        """One that holds for only some regions names them."""
        by_note: dict[str, list[str]] = {}
        for name, result in self.results.items():
            for note in filter(partial(_bears_on, result), notes_of(result)):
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
        for name, region in regions.items():
            if (held := archive_of(self.job.archive, name)) is not None:
                west, south, east, north = Grid.of(held).bounds
                going = region.incidents.query("kind == 'fire' and status == 'active'")
                if count := len(going) - len(going.cx[west:east, south:north]):
                    notes.append(
                        f"{count:,} active fire(s) lie off the archive's grid, which is that of "
                        "its first day, and are not archived. To cover them, start with --bbox."
                    )
        return notes

    def _last(self) -> pd.DataFrame | str | None:
        if not (archive := self.job.archive):
            return None
        issued = issue_time_of(next(iter(self.results.values())))
        each = [score_last(archive, name, cube, issued) for name, cube in self.cubes.items()]
        scored = [scores for scores in each if isinstance(scores, pd.DataFrame)]
        return pd.concat(scored) if scored else each[0]


def _bears_on(result: xr.Dataset, note: str) -> bool:
    """A gap long before the days that the model read does not."""
    listed = re.search(r": (\d{4}-\d\d-\d\d, )*(\d{4}-\d\d-\d\d)( and \d+ earlier days)?\.$", note)
    return not listed or listed[2] >= result.attrs["days_used"][:10]


def _joined(regions: Mapping[str, Region]) -> gpd.GeoDataFrame:
    """One ranking, in degrees."""
    tables = [
        region.incidents.assign(
            region=name, **{key: in_degrees(region.incidents[key]) for key in ("front", "geometry")}
        )
        for name, region in regions.items()
    ]
    return listing.ranked(pd.concat(tables))


def _without_shapes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(table).select_dtypes(exclude="geometry")


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """To the digits that mean something."""
    ours = table.filter(regex=r"^(probability_\d+h|wind_speed|\w+_km2?)$")
    return table.round({name: 6 if "probability" in name else 2 for name in ours})
