"""The files of one forecast, all made in one pass over its blocks."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube.clock import Day, list_days, parse_day
from wfxr.cube.results import FORECAST, validity
from wfxr.cube.schema import DAY, with_notes, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.incidents.census import Census, census_of, pool, ranking
from wfxr.inference.forecasting import hindcast
from wfxr.inference.reconstruction import reconstruct
from wfxr.models.model import Model
from wfxr.plot.canvas import save
from wfxr.plot.maps import plot_days
from wfxr.products import qgis, stac
from wfxr.products.archive import check_archive, to_archive
from wfxr.products.cog import Cog, bands_of
from wfxr.products.contours import LEVELS, outliner, write_contours
from wfxr.products.folder import Folder
from wfxr.products.sheets import write_csv
from wfxr.scan import Collected, Maps, is_uniform
from wfxr.scheduling import Progress
from wfxr.sources.paths import writing
from wfxr.workflows.job import Job, listing
from wfxr.workflows.summary import summarise

PICTURE_DAYS = 4


@dataclass(frozen=True, eq=False)
class ForecastRun:
    result: xr.Dataset  # lazy
    cube: xr.Dataset
    model: Model
    job: Job
    key: str
    earlier: xr.Dataset | None  # hindcasts for the archive
    html: bool
    overwrite: bool
    progress: Progress | None

    @property
    def folder(self) -> Folder:
        return self.job.folder

    @property
    def stem(self) -> str:
        return f"forecast_{self.result.indexes['time'][0]:%Y-%m-%d}"

    @property
    def item_name(self) -> str:
        return f"{self.stem}.json"

    @cached_property
    def rasters(self) -> dict[int, str]:
        """The days that get a COG, and its stem. A later run's COG of the same day stays."""
        stems = enumerate(f"forecast_{day:%Y-%m-%d}" for day in self.result.indexes["time"])
        taken = self.folder.of_later_runs(self.item_name)
        return {step: stem for step, stem in stems if f"{stem}.tif" not in taken}

    @property
    def names(self) -> list[str]:
        names = [stem + suffix for stem in self.rasters.values() for suffix in (".tif", ".qml")]
        suffixes = (".gpkg", ".csv", ".png", ".html") if self.html else (".gpkg", ".csv", ".png")
        return [*names, *(self.stem + suffix for suffix in suffixes), self.item_name]

    def check(self) -> None:
        if self.html:
            import wfxr.plot.web  # noqa: F401  (a missing extra should stop the job now)
        self.folder.check_free(self.names, overwrite=self.overwrite)
        if archive := self.job.archive:
            with writing(archive):
                check_archive(FORECAST.as_archive(self.result), archive)

    def write(self, scratch: Path) -> dict[str, Path]:
        result, grid = self.result, Grid.of(self.result)
        files = {name: scratch / name for name in self.names}
        cogs = [self._cog(step, files[f"{stem}.tif"]) for step, stem in self.rasters.items()]
        outlines, sums, visible = outliner(result, LEVELS), Collected(_sums), Collected(_visible)
        self.folder.draft(self.key).fill(result, [*cogs, outlines, sums, visible], self.progress)

        days = [
            census_of({box: share[step] for box, share in sums.shares.items()}, grid)
            for step in range(result.sizes["time"])
        ]
        with ThreadPoolExecutor(1) as other_core:
            finished = other_core.map(Cog.finish, cogs)
            write_contours(result, outlines, LEVELS, files[f"{self.stem}.gpkg"])
            write_csv(ranking(days[0].clusters, grid), files[f"{self.stem}.csv"], overwrite=False)
            with dask.config.set(scheduler="threads"):
                self._draw(_sparse(result, visible), days[0], files)
            list(finished)  # raises what they raised
        for cog in cogs:
            qgis.write_style(cog.path.with_suffix(".qml"))

        left = [
            f"{day:%Y-%m-%d}"
            for n, day in enumerate(result.indexes["time"])
            if n not in self.rasters
        ]
        if left:
            result = with_notes(result, f"A later run's COG stays for {', '.join(left)}.")
        assets = listing(self.folder, self.key, {name: files[name] for name in self.names[:-1]})
        facts = {"wfxr:job": self.key, "wfxr:summary": summarise(result, days)}
        stac.write_item([result], files[self.item_name], assets, facts)
        return files

    def archive(self) -> list[str]:
        if not (archive := self.job.archive):
            return []
        outcomes, overwrite = [], self.overwrite
        if self.earlier is not None:
            outcomes.append(
                to_archive(self.earlier, archive, overwrite=overwrite, progress=self.progress)
            )
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            stored = self.folder.draft(self.key).stored(self.result)
            outcomes.append(to_archive(stored, archive, overwrite=overwrite))
        lists = {
            "Archived: the forecasts from": [day for one in outcomes for day in one.added],
            "Already in the archive, and kept:": [day for one in outcomes for day in one.kept],
        }
        return [
            f"{text} {list_days(pd.DatetimeIndex(days))}." for text, days in lists.items() if days
        ]

    def _cog(self, step: int, path: Path) -> Cog:
        one = self.result.isel(time=[step])
        bands = [replace(band, index=(step,) if band.index else ()) for band in bands_of(one)]
        return Cog(path, Grid.of(one), bands, one.attrs | validity(one))

    def _draw(self, visible: xr.Dataset, first: Census, files: dict[str, Path]) -> None:
        def history(days: int) -> xr.Dataset:
            listed = sparse_source(self.cube.active_fire.data[-days:])
            if not self.model.reconstructor or (listed and not np.isnan(listed.background).any()):
                return without_margin(self.cube.isel(time=slice(-days, None)))
            return reconstruct(self.cube, self.model, last_days=days)

        figure = plot_days(
            visible, history(PICTURE_DAYS), days=PICTURE_DAYS, clusters=first.clusters
        )
        save(figure, files[f"{self.stem}.png"])
        if self.html:
            from wfxr.plot.web import explore

            explore(visible, history(1), clusters=first.clusters).save(files[f"{self.stem}.html"])


def hindcasts(cube: xr.Dataset, model: Model, since: Day, days: int) -> xr.Dataset | None:
    """Of the days before the last."""
    last = cube.indexes["time"][-1]
    return None if parse_day(since) == last else hindcast(cube, since, last - DAY, model, days=days)


def _sums(maps: Maps, box: Box) -> list:
    return list(map(partial(pool, static=maps.get("static_source")), maps["fire_probability"]))


def _visible(maps: Maps, box: Box) -> tuple[np.ndarray, ...]:
    """The day, row, column and probability of each pixel that a picture would colour."""
    probability, faintest = maps["fire_probability"], min(palette.PROBABILITY)
    if is_uniform(probability) and not probability.flat[0] >= faintest:
        probability = probability[:0]
    at = np.unravel_index(np.flatnonzero(probability >= faintest), maps["fire_probability"].shape)
    day, row, col = (index.astype("int32") for index in at)
    return day, row + box.top, col + box.left, probability[at]


def _sparse(result: xr.Dataset, visible: Collected) -> xr.Dataset:
    day, row, col, values = map(np.concatenate, zip(*visible.in_order(), strict=True))
    order, shape = np.argsort(day, kind="stable"), result.fire_probability.shape
    background = np.zeros((shape[0], 1), "float32")
    maps = SparseMaps(shape, day[order], row[order], col[order], values[order], background)
    return result[["fire_probability"]].copy(data={"fire_probability": maps.to_dask()})
