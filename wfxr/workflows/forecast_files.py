"""The files of one forecast, all made in one pass over its blocks."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import xarray as xr

from wfxr import palette
from wfxr.cube.results import validity
from wfxr.cube.schema import with_notes, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.incidents.ranking import Census, census_of, pool, ranking
from wfxr.inference.reconstruction import reconstruct
from wfxr.models.model import Model
from wfxr.plot.canvas import save
from wfxr.plot.maps import plot_days
from wfxr.products import qgis, stac
from wfxr.products.chunks import Chunks
from wfxr.products.cog import Cog, bands_of
from wfxr.products.contours import LEVELS, outliner, write_contours
from wfxr.products.folder import STORE, Folder
from wfxr.products.scan import Collected, Maps, Product, blocks_of, is_uniform, scan
from wfxr.products.sheets import write_csv
from wfxr.scheduling import Progress
from wfxr.workflows.summary import summarise

PICTURE_DAYS = 4


@dataclass(frozen=True, eq=False)
class Run:
    result: xr.Dataset  # lazy
    cube: xr.Dataset
    model: Model
    folder: Folder
    key: str
    html: bool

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

    def check(self, *, overwrite: bool) -> None:
        if self.html:
            import wfxr.plot.web  # noqa: F401  (a missing extra should stop the job now)
        self.folder.draft(self.key).check_target(overwrite=overwrite)
        if not overwrite:
            self.folder.check_free(self.names)

    def stored(self) -> xr.Dataset:
        """The result as the draft holds it."""
        arrays = {name: self.folder.draft(self.key).array(str(name)) for name in self.result}
        lazy = {
            k: da.from_array(v, v.chunks, name=False, inline_array=True) for k, v in arrays.items()
        }
        return self.result.copy(data=lazy)

    def write(self, scratch: Path, progress: Progress | None) -> dict[str, Path]:
        """Fill the draft of the store, and write all other files into `scratch`."""
        result, grid = self.result, Grid.of(self.result)
        files = {name: scratch / name for name in self.names}
        cogs = [self._cog(step, files[f"{stem}.tif"]) for step, stem in self.rasters.items()]
        outlines, sums, visible = outliner(result, LEVELS), Collected(_sums), Collected(_visible)
        self._scan([*cogs, outlines, sums, visible], progress)

        for cog in cogs:
            cog.finish()
            qgis.write_style(cog.path.with_suffix(".qml"))
        write_contours(result, outlines, LEVELS, files[f"{self.stem}.gpkg"])
        days = [
            census_of({box: share[step] for box, share in sums.shares.items()}, grid)
            for step in range(result.sizes["time"])
        ]
        write_csv(ranking(days[0].incidents, grid), files[f"{self.stem}.csv"], overwrite=False)
        with dask.config.set(scheduler="threads"):
            self._draw(_sparse(result, visible), days[0], files)

        left = [
            f"{day:%Y-%m-%d}"
            for n, day in enumerate(result.indexes["time"])
            if n not in self.rasters
        ]
        if left:
            result = with_notes(result, f"A later run's COG stays for {', '.join(left)}.")
        sizes = {name: {"wfxr:bytes": files[name].stat().st_size} for name in self.names[:-1]}
        assets = {STORE: {"wfxr:files": self.folder.draft(self.key).count()}, **sizes}
        facts = {"wfxr:job": self.key, "wfxr:summary": summarise(result, days)}
        stac.write_item(result, files[self.item_name], assets, facts)
        for path in files.values():  # some disks report that they are full only now
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        return files

    def _scan(self, products: list[Product], progress: Progress | None) -> None:
        """Blocks that a killed job had stored are read back, and the others computed."""
        draft, maps = self.folder.draft(self.key), dict(self.result.data_vars.variables)
        arrays, done = draft.begin(self.result), draft.files()

        def unwritten(there: set[str]) -> list[Box]:
            return [
                box
                for box in blocks_of(Grid.of(self.result).shape)
                for name, array in arrays.items()
                if any(file not in there for _, file in array.files_of(maps[name].shape, box))
            ]

        left = set(unwritten(done))
        scan(maps, [Chunks(arrays, done), *products], only=left, progress=progress)  # type: ignore[arg-type]
        draft.check_whole(not unwritten(draft.files()))
        if resumed := set(blocks_of(Grid.of(self.result).shape)) - left:
            with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
                scan(dict(self.stored().data_vars.variables), products, only=resumed)  # type: ignore[arg-type]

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
            visible, history(PICTURE_DAYS), days=PICTURE_DAYS, incidents=first.incidents
        )
        save(figure, files[f"{self.stem}.png"])
        if self.html:
            from wfxr.plot.web import explore

            explore(visible, history(1), incidents=first.incidents).save(files[f"{self.stem}.html"])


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
