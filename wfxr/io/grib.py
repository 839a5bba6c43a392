"""GRIB, as a lazy dataset with a variable for each element and level."""

import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from wfxr.cube.space.grid import Grid
from wfxr.errors import InputError

# GFS's files have no ending, and an index beside them.
FILE_NAME = r"(?i)\.gri?b[12]?(\.(gz|bz2|xz))?(\?|$)|\.pgrb2(?![^/]*(/|\.idx$|\.nc$))"
FLAG_OCTETS = {1: 55, 10: 47, 20: 47, 30: 47}  # by template: rotated, Mercator, polar, Lambert
WIND_NAMES = {"ugrd_10_htgl": "u10", "vgrd_10_htgl": "v10", "10u_0_sfc": "u10", "10v_0_sfc": "v10"}
Band = tuple[str | bytes, int]  # a file, and a message's number in it


def open_grib(*sources: str | bytes) -> xr.Dataset:
    """Maps over (message, y, x), with each one's `run` and `valid_time`, in the stored units."""
    bands: dict[str, dict[tuple[int, ...], Band]] = {}
    attrs, along_grid, layouts = {}, int(_winds_follow_grid(sources[0])), set()
    for source in sources:
        with _opened(source) as file:
            layouts.add((file.crs.to_wkt(), file.transform, *file.shape))
            messages = {(source, number): file.tags(number) for number in file.indexes}
        if len(layouts) > 1:
            raise InputError("its files are on different grids. Give those of one model and area.")
        for band, tags in messages.items():
            name = f"{tags['GRIB_ELEMENT']}_{tags['GRIB_SHORT_NAME']}".lower().replace("-", "_")
            name = WIND_NAMES.get(name, name)
            times = tuple(int(tags[f"GRIB_{which}_TIME"].split()[0]) for which in ("REF", "VALID"))
            other = bands.setdefault(name, {}).setdefault(times, band)
            is_second_wind = other != band and name in WIND_NAMES.values()
            if is_second_wind and not np.array_equal(*np.nan_to_num([*_maps([other, band])])):
                cause = "it has several winds for one time, as the members of an ensemble are"
                raise InputError(f"{cause}. Select one member, or take their mean.")
            bands[name][times] = band
            about = {"long_name": tags["GRIB_COMMENT"], "units": tags["GRIB_UNIT"].strip("[]")}
            attrs[name] = about | {"GRIB_uvRelativeToGrid": along_grid}
    grid = Grid.from_transform(*layouts.pop())
    steps, maps = sorted({times for own in bands.values() for times in own}), {}
    for name, own in bands.items():
        lazy = _Messages([own.get(step) for step in steps], (len(steps), *grid.shape))
        maps[name] = ("message", "y", "x"), indexing.LazilyIndexedArray(lazy), attrs[name]
    run, valid = (pd.to_datetime(times, unit="s") for times in zip(*steps, strict=True))
    return grid.label(xr.Dataset(maps, {"run": ("message", run), "valid_time": ("message", valid)}))


def _winds_follow_grid(source: str | bytes) -> bool:
    """A flag in the first message's grid definition, which GDAL does not report."""
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        head = file.read(2**16)
    at = head.find(b"GRIB") + 16
    if head[at - 9 : at - 8] == b"\1":  # the grid's section follows the product's, if there is one
        grid = at - 8 + int.from_bytes(head[at - 8 : at - 5])
        return bool(head[at - 1] & 128 and head[grid + 16] & 8)
    while head[at + 4 : at + 5] in (b"\1", b"\2"):  # the sections before it
        at += max(int.from_bytes(head[at : at + 4]), 5)
    octet = FLAG_OCTETS.get(int.from_bytes(head[at + 12 : at + 14]))
    return bool(octet and int.from_bytes(head[at + octet - 1 : at + octet]) & 8)


@dataclass
class _Messages(BackendArray):
    bands: Sequence[Band | None]  # for each step
    shape: tuple[int, ...]
    dtype = np.dtype("float32")

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        steps, blank = np.arange(len(self.bands))[key[0]], np.full(self.shape[1:], np.nan)
        out = np.empty((steps.size, *blank[key[1:]].shape), "float32")
        bands = [self.bands[step] for step in steps.ravel()]
        with closing(_maps(filter(None, bands))) as maps:
            for place, band in enumerate(bands):
                out[place] = (next(maps) if band else blank)[key[1:]]
        return out.reshape(*steps.shape, *out.shape[1:])


def _maps(bands: Iterable[Band]) -> Generator[np.ndarray, None, None]:
    """Each band's values. Opening a file indexes all of it, so it stays open for its next band."""
    for source, own in groupby(bands, lambda band: band[0]):
        with _opened(source) as file:
            yield from (file.read(number, masked=True).filled(np.nan) for _, number in own)


@contextmanager
def _opened(source: str | bytes) -> Iterator[rasterio.DatasetReader]:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with rasterio.Env(GRIB_NORMALIZE_UNITS="NO"), rasterio.open(file) as opened:
        yield opened
