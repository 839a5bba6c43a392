"""The files of one forecast, all made in one pass over its blocks."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import dask
import numpy as np
import xarray as xr

from wfxr import palette
from wfxr.cube.clock import Day, parse_day
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import validity
from wfxr.cube.schema import DAY, notes_of, with_notes, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.fires.ranking import Clusters, clusters_of_blocks, pool, ranking
from wfxr.inference.forecasting import hindcast
from wfxr.inference.reconstruction import reconstruct
from wfxr.io.sheets import write_csv
from wfxr.models.model import Model
from wfxr.plot.canvas import save
from wfxr.plot.maps import plot_days
from wfxr.products import qgis
from wfxr.products.cog import Cog, bands_of, tags_of
from wfxr.products.contours import LEVELS, likely_pixels, write_contours
from wfxr.scan import Collected, Maps
from wfxr.workflows import summary
from wfxr.workflows.run import Report, Run

PICTURE_DAYS = 4
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ForecastRun(Run):
    cube: xr.Dataset
    model: Model
    html: bool

    @property
    def stem(self) -> str:
        return f"forecast_{self.first.indexes['time'][0]:%Y-%m-%d}"

    @cached_property
    def rasters(self) -> dict[int, str]:
        """The days that get a COG, and its stem. A later run's COG of the same day stays."""
        stems = enumerate(f"forecast_{day:%Y-%m-%d}" for day in self.first.indexes["time"])
        taken = self.folder.of_later_runs(f"{self.stem}.json")
        return {step: stem for step, stem in stems if f"{stem}.tif" not in taken}

    @property
    def names(self) -> list[str]:
        names = [stem + suffix for stem in self.rasters.values() for suffix in (".tif", ".qml")]
        suffixes = (".gpkg", ".csv", ".png", ".html") if self.html else (".gpkg", ".csv", ".png")
        return [*names, *(self.stem + suffix for suffix in suffixes), f"{self.stem}.json"]

    def make(self, files: Mapping[str, Path]) -> Report:
        result, grid = self.first, Grid.of(self.first)
        log.info("Forecasting %s x %s pixels.", *grid.shape)
        cogs = [self._cog(step, files[f"{stem}.tif"]) for step, stem in self.rasters.items()]
        sums, likely = Collected(_sums), likely_pixels(result, min(palette.PROBABILITY))
        self.draft("").fill(result, [*cogs, sums, likely], self.progress)
        pixels = Pixels.join(likely.in_order())

        days = [
            clusters_of_blocks({box: share[step] for box, share in sums.shares.items()}, grid)
            for step in range(result.sizes["time"])
        ]
        with ThreadPoolExecutor(1) as other_core:
            finished = other_core.map(Cog.finish, cogs)
            write_contours(result, pixels, LEVELS, files[f"{self.stem}.gpkg"])
            write_csv(ranking(days[0].clusters, grid), files[f"{self.stem}.csv"], overwrite=False)
            with dask.config.set(scheduler="threads"):
                self._draw(_sparse(result, pixels), days[0], files)
            list(finished)  # raises what they raised
        for cog in cogs:
            qgis.write_style(cog.path.with_suffix(".qml"))

        left = result.indexes["time"].delete(list(self.rasters)).strftime("%Y-%m-%d").tolist()
        if left:
            result = with_notes(result, f"A later run's COG stays for {', '.join(left)}.")
        return Report(summary.of_forecast(result, days), notes_of(result))

    def _cog(self, step: int, path: Path) -> Cog:
        one = self.first.isel(time=[step])
        bands = [replace(band, index=(step,) if band.index else ()) for band in bands_of(one)]
        return Cog(path, Grid.of(one), bands, tags_of(one) | validity(one))

    def _draw(self, visible: xr.Dataset, first: Clusters, files: Mapping[str, Path]) -> None:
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


def _sparse(result: xr.Dataset, pixels: Pixels) -> xr.Dataset:
    """The forecast with only those of its pixels that a picture would colour."""
    day, at = np.nonzero(pixels.values >= min(palette.PROBABILITY))
    shape, (row, col) = result.fire_probability.shape, pixels[at].index(Grid.of(result).box)
    background = np.zeros((shape[0], 1), "float32")
    maps = SparseMaps(shape, day, row, col, pixels.values[day, at], background)
    return result[["fire_probability"]].copy(data={"fire_probability": maps.to_dask()})
