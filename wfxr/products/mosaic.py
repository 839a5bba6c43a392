"""An archive's parts as one dataset, lazily."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import xarray as xr

from wfxr.cube.results import EXTENT, FIRE_ID, require_kind
from wfxr.cube.schema import FOLLOWED, MAX_PIXELS, follows_detections, with_notes
from wfxr.cube.space import projection
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid, transformer

RESAMPLED = "Entries that were made in another CRS are resampled to the nearest pixel."


def mosaic(parts: Sequence[xr.Dataset], dim: str) -> xr.Dataset:
    """Every entry along `dim`, in the CRS of the latest, on a grid that holds all that fit it."""
    lead = max(parts, key=lambda part: part[dim].values.max())
    grid, shown, left_out = Grid.of(lead), [], []
    for part in sorted(parts, key=lambda part: part is not lead):
        box = pixels_under(Grid.of(part), grid)
        if box and np.prod((box | grid.box).shape) <= MAX_PIXELS:
            grid = grid.over(box | grid.box)
            shown.append(part)
        else:
            left_out.append(part)

    facts = [_facts(part, dim, grid) for part in (*shown, *left_out)]
    entries = xr.concat(facts, dim, "minimal", "minimal", compat="override")
    entries = entries.drop_duplicates(dim).sortby(dim)
    times = entries.indexes[dim]
    # Beyond a grid that followed the detections there was no fire. Beyond any other it is unknown.
    is_whole = np.ones(len(times), bool)
    for part in (*left_out, *(part for part in shown if not follows_detections(part))):
        is_whole &= ~times.isin(part.indexes[dim])

    source = dask.delayed(_Mosaic(shown, dim, times.values, is_whole, grid), traverse=False)
    for name in lead.data_vars.keys() & {require_kind(lead).variable, FIRE_ID}:
        layer = lead[name]
        shape = len(times), *layer.shape[1:-2], *grid.shape
        chunks = da.core.normalize_chunks((1, *shape[1:-2], CHUNK, CHUNK), shape)
        meta = np.empty((0,) * len(shape), layer.dtype)
        data = da.map_blocks(_Mosaic.block, source, name, chunks=chunks, meta=meta)
        entries[name] = layer.dims, data, layer.attrs
    notes = [RESAMPLED] * any(part.rio.crs != lead.rio.crs for part in shown)
    if left_out:
        groups = ", ".join(part.encoding["source"].rpartition("/")[2] for part in left_out)
        notes.append(f"No one map holds all its ground. Open these groups by themselves: {groups}.")
    attrs = {key: value for key, value in lead.attrs.items() if key != "region"}
    result = grid.label(entries).assign_attrs(attrs).assign_coords({FOLLOWED: grid.extent})
    return with_notes(result, *notes)


def _facts(part: xr.Dataset, dim: str, grid: Grid) -> xr.Dataset:
    """The coordinates of a part's entries, with the bounds of the ground that they speak for."""
    box = None if follows_detections(part) else pixels_under(Grid.of(part), grid)
    extent = grid.over(box or grid.box).extent
    facts = part.drop_dims(["y", "x"]).drop_vars([FOLLOWED, part.rio.grid_mapping], errors="ignore")
    return facts.assign_coords({EXTENT: (dim, np.full(part.sizes[dim], extent, object))})


def pixels_under(own: Grid, grid: Grid) -> Box | None:
    """The pixels of a grid that another covers, unless its CRS would distort them."""
    west, south, east, north = own.bounds
    if own.crs != grid.crs:
        if projection.scale_error(grid.require_crs(), own.lonlat_bounds) > projection.TOLERABLE:
            return None
        project = transformer(own.require_crs(), grid.require_crs())
        west, south, east, north = project.transform_bounds(west, south, east, north)
    inset = np.array([0.5, -0.5])
    x, y = [west, east] + grid.dx * inset, [south, north] + grid.dy * inset
    return Box.around(*np.floor(grid.to_lattice(x, y)))


@dataclass(frozen=True, eq=False)
class _Mosaic:
    parts: Sequence[xr.Dataset]
    dim: str
    times: np.ndarray
    is_whole: np.ndarray  # whether each entry's parts hold all its fire
    grid: Grid

    def block(self, name: str, block_info: dict) -> np.ndarray:
        """One block of one entry. Where regions overlap, a pixel takes their highest value."""
        info = block_info[None]
        (entry, _), *_, rows, cols = info["array-location"]
        tile = self.grid.over(self.grid.box.part(slice(*rows), slice(*cols)))
        is_zero = name == FIRE_ID or self.is_whole[entry]
        out = np.full(info["chunk-shape"], 0 if is_zero else np.nan, self.parts[0][name].dtype)
        for part in self.parts:
            own = Grid.of(part)
            if self.times[entry] not in part[self.dim] or not pixels_under(own, tile) & tile.box:  # type: ignore[operator]
                continue
            x, y = np.meshgrid(tile.x, tile.y)
            if own.crs != tile.crs:
                x, y = transformer(tile.require_crs(), own.require_crs()).transform(x, y)
            row, col = own.index(x, y)
            if (inside := Box(0, 0, *own.shape).holds(row, col)).any():
                row, col = row[inside], col[inside]
                box = Box.around(row, col)
                layer = part[name].sel({self.dim: self.times[entry]}).data
                values = layer[..., *box.within(Box(0, 0, 0, 0))].compute(scheduler="synchronous")
                found = values[..., row - box.top, col - box.left]
                out[0][..., inside] = np.fmax(out[0][..., inside], found)
        return out
