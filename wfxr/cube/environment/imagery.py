"""True-colour imagery near fire, which a cube carries as the map tiles that it came in."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image

from wfxr.cube.sparse import grouped

TILES, BYTES = DIMS = "ground_tile", "ground_byte"
TILE_PIXELS, ACROSS = 256, 2**8  # pixels of a tile; tiles round the globe, at zoom 8
NEAR_KM = 40
Key = tuple[int, int]  # a tile's x and y


@dataclass(frozen=True, eq=False)
class Imagery:
    tiles: Mapping[Key, bytes]  # JPEG

    @classmethod
    def of(cls, cube: xr.Dataset) -> Imagery | None:
        if "ground_jpeg" not in cube.variables:
            return None
        x, y, sizes = (cube[f"ground_tile_{name}"].values for name in ("x", "y", "bytes"))
        parts = np.split(cube["ground_jpeg"].values.astype("uint8"), sizes.cumsum()[:-1])
        keys = zip(x.tolist(), y.tolist(), strict=True)
        return cls({key: part.tobytes() for key, part in zip(keys, parts, strict=False)})

    def as_coords(self) -> xr.Dataset:
        keys = sorted(self.tiles)
        x, y = np.array(keys, "int32").reshape(-1, 2).T
        sizes = np.array([len(self.tiles[key]) for key in keys], "int64")
        content = np.frombuffer(b"".join(self.tiles[key] for key in keys), "uint8")
        described = {"long_name": "Web Mercator tiles at zoom 8, as JPEG, one after another"}
        columns = {"ground_tile_x": x, "ground_tile_y": y, "ground_tile_bytes": sizes}
        coords = {name: (TILES, values) for name, values in columns.items()}
        return xr.Dataset(coords=coords | {"ground_jpeg": (BYTES, content, described)})

    def at(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Red, green and blue from 0 to 255, as (3, *places); NaN where there is no tile."""
        x, y = (at.ravel() * TILE_PIXELS for at in in_tiles(lon, lat))
        out = np.full((3, len(x)), np.nan, "float32")
        cols, rows = x.astype(int) // TILE_PIXELS, y.astype(int) // TILE_PIXELS
        for number, own in grouped(cols * ACROSS + rows):
            col, row = divmod(number, ACROSS)
            if content := self.tiles.get((col, row)):
                down, right = y[own] - TILE_PIXELS * row, x[own] - TILE_PIXELS * col
                out[:, own] = _interpolated(_decoded(content), down, right)
        return out.reshape(3, *lon.shape)


def tiles_near(lon: np.ndarray, lat: np.ndarray) -> list[Key]:
    """The tiles within about `NEAR_KM` of any of the places."""
    lon, lat = pd.DataFrame({"lon": lon, "lat": lat}).round(1).drop_duplicates().to_numpy().T
    north = NEAR_KM / 111 * np.array([-1, 0, 1])
    east = north[:, None, None] / np.cos(np.radians(lat))
    x, y = in_tiles(*np.broadcast_arrays(lon + east, lat + north[:, None]))
    numbers = np.unique(x // 1 * ACROSS + y // 1).astype(int)
    return [divmod(number, ACROSS) for number in numbers.tolist()]


def in_tiles(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Web Mercator, in tiles from the north-west corner."""
    north = np.arcsinh(np.tan(np.radians(np.clip(lat, -85, 85)))) / np.pi
    return (lon + 180) % 360 / 360 * ACROSS, (1 - north) / 2 * ACROSS


@lru_cache(maxsize=1024)
def _decoded(content: bytes) -> np.ndarray:
    """A tile's values, as (colour, pixel)."""
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).reshape(-1, 3).T.copy()


def _interpolated(tile: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A tile's colours at some places, bilinear between the pixels' centres."""
    y, x = (np.clip(at.astype("float32") - 0.5, 0, TILE_PIXELS - 1.001) for at in (y, x))
    down, right = y - np.floor(y), x - np.floor(x)
    corner = y.astype(int) * TILE_PIXELS + x.astype(int)
    upper = tile.take(corner, axis=1) * (1 - right) + tile.take(corner + 1, axis=1) * right
    below = corner + TILE_PIXELS
    lower = tile.take(below, axis=1) * (1 - right) + tile.take(below + 1, axis=1) * right
    return upper * (1 - down) + lower * down
