"""Cloud-Optimized GeoTIFF, with overviews in which every fire stays visible.

GDAL writes the header, with no tiles. Even so it looks at every pixel, so it is shown a smaller
raster with as many tiles, and the sizes are put right afterwards. The tiles are compressed where
their blocks are computed, and are put behind the header in the order that a COG has.
"""

from __future__ import annotations

import os
import shutil
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as Xml

import numpy as np
import pandas as pd
import rasterio.shutil
import tifffile
import xarray as xr

from wfxr.cube.results import OF_DETECTIONS, WHAT_IF
from wfxr.cube.schema import FOLLOWED
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid, north_up
from wfxr.cube.sparse import is_uniform
from wfxr.errors import CubeError, OutputError
from wfxr.io.paths import writing
from wfxr.io.staging import staged
from wfxr.products.deflate import deflate, deflate_repeated
from wfxr.scan import Maps, scan

TILE_PIXELS, HEADER_TILE_PIXELS = 512, 64
BIG_BYTES = 4e9  # of tiles; with its header, a plain TIFF ends at 2**32
MAX_BANDS, MANY_BANDS = 1000, 32
FORECAST_BANDS = (
    "fire_probability",
    "new_fire_probability",
    "days_since_seen",
    "fire_probability_std",
)
OTHER_BANDS = "burn_probability", "active_fire"

TAGGED = (FOLLOWED, WHAT_IF, OF_DETECTIONS)

Tiles = dict[tuple[int, int, int], bytes]  # by level, row and column
# Some parts of one level, each as (band, y, x). One pixel stands for a part that is all alike.
Planes = Any
Parts = dict[Box, Planes]


@dataclass(frozen=True)
class Band:
    variable: str
    index: tuple[int, ...]  # along its dimensions before y and x
    nodata: float
    name: str
    tags: dict[str, str]


def to_cog(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    variables: Sequence[str] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    grid, bands = Grid.of(ds := north_up(ds)), bands_of(ds, variables)
    grid.require_crs()
    size = TILE_PIXELS if len(bands) > MANY_BANDS else CHUNK
    with writing(path), staged(path, overwrite=overwrite) as draft:
        cog = Cog(draft, grid, bands, tags_of(ds), size)
        scan({band.variable: ds.variables[band.variable] for band in bands}, [cog], size=size)
        cog.finish()


class Cog:
    """A `Product`. An overview's pixel is the greatest of those that it covers."""

    def __init__(
        self, path: Path, grid: Grid, bands: list[Band], tags: dict, block: int = CHUNK
    ) -> None:
        self.path, self.grid, self.bands, self.tags = path, grid, bands, tags
        self.shapes = [grid.shape]
        while max(self.shapes[-1]) > TILE_PIXELS:
            self.shapes.append(Box(0, 0, *self.shapes[-1]).cells(2).shape)
        # Workers tile the levels in which a block fills a tile. The rest is tiled at the end.
        self.first_coarse = (block // TILE_PIXELS).bit_length()
        self.make = partial(_share, bands, min(self.first_coarse, len(self.shapes)))
        self.scratch = path.with_name(f".{path.name}.tiles")
        self.scratch.mkdir()
        self.spans: dict[tuple[int, int, int], tuple[int, int]] = {}
        self.coarse: Parts = {}

    def receive(self, box: Box, share: tuple[Tiles, Parts]) -> None:
        self._keep(share[0])
        self.coarse |= share[1]

    def finish(self) -> None:
        scene = Box(0, 0, *self.grid.shape).cells(2**self.first_coarse)
        self._keep(_tiles(self.coarse, scene, range(self.first_coarse, len(self.shapes)))[0])
        self.coarse.clear()
        self._write_header()
        self._append_tiles()
        shutil.rmtree(self.scratch)
        with rasterio.open(self.path) as file:  # the last tile in the file
            file.read(1, window=tuple((size - 1, size) for size in self.grid.shape))

    def _keep(self, tiles: Tiles) -> None:
        with (self.scratch / "tiles").open("ab") as file:
            for place, tile in tiles.items():
                self.spans[place] = file.tell(), len(tile)
                file.write(tile)

    def _write_header(self) -> None:
        for level in range(len(self.shapes)):
            Xml.ElementTree(self._vrt(level)).write(self.scratch / f"{level}.vrt")
        rasterio.shutil.copy(
            self.scratch / "0.vrt",
            self.path,
            driver="GTiff",  # which lays out a COG if it copies overviews, and takes small tiles
            copy_src_overviews=True,
            compress="deflate",
            tiled=True,
            blockxsize=HEADER_TILE_PIXELS,
            blockysize=HEADER_TILE_PIXELS,
            bigtiff="yes" if sum(size for _, size in self.spans.values()) > BIG_BYTES else "no",
            sparse_ok=True,
        )

    def _append_tiles(self) -> None:
        """The coarsest level first. Each tile has its size before it and its last bytes again
        after it, as GDAL's header promises.
        """
        offsets: list[list[int]] = [[] for _ in self.shapes]
        counts: list[list[int]] = [[] for _ in self.shapes]
        with (self.scratch / "tiles").open("rb") as kept, self.path.open("ab") as file:
            for place in sorted(self.spans, key=lambda place: (-place[0], *place[1:])):
                start, count = self.spans[place]
                kept.seek(start)
                tile = kept.read(count)
                offsets[place[0]].append(file.tell() + 4)
                counts[place[0]].append(count)
                file.write(struct.pack("<I", count) + tile + tile[-4:])
        with tifffile.TiffFile(self.path, mode="r+") as tiff:
            if [len(page.dataoffsets) for page in tiff.pages] != list(map(len, offsets)):
                raise OutputError(f"{self.path.name} was not written whole. Is the disk full?")
            for level, page in enumerate(tiff.pages):
                tags, (height, width) = page.aspage().tags, self.shapes[level]
                tags["TileOffsets"].overwrite(offsets[level])
                tags["TileByteCounts"].overwrite(counts[level])
                sizes = {"ImageLength": height, "ImageWidth": width}
                for name, size in (
                    sizes | {"TileLength": TILE_PIXELS, "TileWidth": TILE_PIXELS}
                ).items():
                    tags[name].overwrite(size, dtype="I")

    def _vrt(self, level: int) -> Xml.Element:
        """A raster with no pixels, which has the place, names, nodata and overviews."""

        def add(parent: Xml.Element, tag: str, text: object = None, **named: str) -> Xml.Element:
            element = Xml.SubElement(parent, tag, named)
            element.text = None if text is None else str(text)
            return element

        def add_tags(parent: Xml.Element, values: dict) -> None:
            metadata = add(parent, "Metadata")
            for key, value in values.items():
                add(metadata, "MDI", value, key=str(key))

        height, width = map(
            str, Box(0, 0, *self.shapes[level]).cells(TILE_PIXELS // HEADER_TILE_PIXELS).shape
        )
        root = Xml.Element("VRTDataset", rasterXSize=width, rasterYSize=height)
        add(root, "SRS", self.grid.crs)
        add(root, "GeoTransform", ", ".join(repr(float(n)) for n in self.grid.transform.to_gdal()))
        add_tags(root, self.tags)
        for number, band in enumerate(self.bands, start=1):
            element = add(root, "VRTRasterBand", dataType="Float32", band=str(number))
            add(element, "Description", band.name)
            add(element, "NoDataValue", "nan")
            add_tags(element, band.tags)
            for coarser in range(1, 1 if level else len(self.shapes)):
                overview = add(element, "Overview")
                add(overview, "SourceFilename", f"{coarser}.vrt", relativeToVRT="1")
                add(overview, "SourceBand", number)
        return root


def tags_of(ds: xr.Dataset) -> dict[str, object]:
    """Its attributes, and the coordinates that say what kind of result it is."""
    facts = (name for name in TAGGED if name in ds.coords and not ds[name].dims)
    return ds.attrs | {name: ds[name].item() for name in facts}


def bands_of(ds: xr.Dataset, variables: Sequence[str] | None = None) -> list[Band]:
    maps = [str(name) for name in ds if {"y", "x"} <= set(ds[name].dims)]
    if variables is None:
        usual = FORECAST_BANDS if "fire_probability" in maps else OTHER_BANDS
        variables = [name for name in usual if name in maps] or maps
    if missing := [name for name in variables if name not in maps]:
        raise CubeError(f"There is no map named {', '.join(missing)}; there are {', '.join(maps)}.")
    if sum(np.prod(ds[name].shape[:-2]) for name in variables) > MAX_BANDS:
        raise CubeError(f"That would be over {MAX_BANDS} bands. Select fewer days or variables.")
    return [band for name in variables for band in _bands(name, ds[name])]


def _bands(name: str, layer: xr.DataArray) -> Iterator[Band]:
    tags = {key: str(layer.attrs[key]) for key in ("long_name", "units") if key in layer.attrs}
    for index in np.ndindex(layer.shape[:-2]):
        coords = layer[index].coords
        dims = *layer.dims[:-2], "time", "horizon"
        place = {str(dim): _text(coords[dim].values) for dim in dims if dim in coords}
        nodata = layer.attrs.get("_FillValue", np.nan)
        yield Band(name, index, nodata, " ".join([name, *place.values()]), tags | place)


def _text(value: np.ndarray) -> str:
    if value.dtype.kind == "m" and value % np.timedelta64(1, "h") == np.timedelta64(0, "h"):
        return f"{value // np.timedelta64(1, 'h')}h"
    if value.dtype.kind == "M":
        return f"{pd.Timestamp(value[()]):%Y-%m-%dT%H:%MZ}".removesuffix("T00:00Z")
    return str(value)


def _share(bands: list[Band], levels: int, maps: Maps, box: Box) -> tuple[Tiles, Parts]:
    planes = []
    for band in bands:
        plane = maps[band.variable][band.index].astype("float32", copy=False)
        if not np.isnan(band.nodata):
            plane = np.where(plane == band.nodata, np.float32("nan"), plane)
        planes.append(plane)
    parts: Parts
    if all(map(is_uniform, planes)):
        parts = dict.fromkeys(
            box.blocks(TILE_PIXELS), np.array([plane[:1, :1] for plane in planes])
        )
    else:
        parts = {
            tile: [plane[tile.within(box)] for plane in planes] for tile in box.blocks(TILE_PIXELS)
        }
    return _tiles(parts, box, range(levels))


def _tiles(parts: Parts, box: Box, levels: range) -> tuple[Tiles, Parts]:
    """Tile some levels, given the parts of a box of the first; and give those of the next."""
    tiles = {}
    for level in levels:
        halved = {}
        for tile in box.blocks(TILE_PIXELS):
            planes = parts[tile] if tile in parts else _joined(parts, tile)
            place = level, tile.top // TILE_PIXELS, tile.left // TILE_PIXELS
            tiles[place], halved[tile.cells(2)] = _encoded_and_halved(planes)
        parts, box = halved, box.cells(2)
    return tiles, parts


def _joined(parts: Parts, tile: Box) -> np.ndarray:
    """A tile's planes from its quarters."""
    quarters = {quarter: parts[quarter] for quarter in tile.blocks(TILE_PIXELS // 2)}
    first = next(iter(quarters.values()))
    if all(part[0].size == 1 and part.tobytes() == first.tobytes() for part in quarters.values()):
        return first
    planes = np.empty((len(first), *tile.shape), "float32")
    for quarter, part in quarters.items():
        planes[:, *quarter.within(tile)] = part
    return planes


def _encoded_and_halved(planes: Planes) -> tuple[bytes, np.ndarray]:
    """A tile's bytes, and its part of the next level. Only the rows that vary are worked on."""
    corner = np.array([plane[:1, :1] for plane in planes], "<f4")
    bits = [plane.view("u4") for plane in planes]
    varies = np.zeros(len(bits[0]), bool)
    for plane in bits if bits[0].size > 1 else ():
        varies |= plane.max(axis=1) != plane[0, 0]
        varies |= plane[0, 0] > 0 and plane.min(axis=1) != plane[0, 0]
    if not varies.any():
        return deflate_repeated(corner.tobytes(), TILE_PIXELS**2), corner
    height, width = planes[0].shape
    pairs = np.unique(np.flatnonzero(varies) // 2)
    rows = np.add.outer(2 * pairs, [0, 1]).ravel().clip(max=height - 1)
    values = np.array([plane[rows] for plane in planes])
    pixels = np.zeros((TILE_PIXELS, TILE_PIXELS, len(planes)), "<f4")
    if corner.any():
        pixels[:] = np.tile(corner.ravel(), (TILE_PIXELS, 1))
    pixels[rows, :width] = np.stack(list(values), axis=-1)
    halved = np.empty((len(planes), *Box(0, 0, height, width).cells(2).shape), "float32")
    halved[:], halved[:, pairs] = corner, halve(values)
    return deflate(pixels), halved


def halve(values: np.ndarray) -> np.ndarray:
    """The greatest of each 2 x 2 pixels of (band, y, x), which has an even number of rows."""
    rows = np.fmax(values[:, ::2], values[:, 1::2])
    if rows.shape[2] % 2:
        rows = np.append(rows, rows[..., -1:], axis=2)
    return np.fmax(rows[..., ::2], rows[..., 1::2])
