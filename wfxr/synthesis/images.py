"""True-colour images and masks, as PNG or GeoTIFF."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning

from wfxr.cube.space.grid import Grid, north_up
from wfxr.errors import InputError
from wfxr.io.paths import Source, reading
from wfxr.io.staging import LocalPath, staged

BANDS = ["red", "green", "blue"]
# As Sentinel-2 and Landsat 8 and 9 number them.
COLOURS = {"b4": "red", "b3": "green", "b2": "blue", "b04": "red", "b03": "green", "b02": "blue"}
CLASSES = 10  # a mask's values below this are classes, and not shades of grey
MAX_PIXELS = 250_000_000  # two Sentinel-2 granules at 10 m


def open_image(source: Source, *, white: float | None = None) -> xr.Dataset:
    """Read a true-colour image as 8-bit `pre(band, y, x)`, with `valid(y, x)`.

    Args:
        source: A PNG or GeoTIFF of red, green and blue.
        white: The value to show as white. Needed unless the image is 8-bit.
    """
    with reading(source):
        values, valid, grid = _read(source)
        if len(values) != 3:
            raise InputError(f"expected the bands red, green and blue, but it has {len(values)}.")
        if values.dtype != "uint8":
            if not white:
                raise InputError(
                    f"its values are {values.dtype}, not 8-bit. Pass --white with the value to "
                    "show as white, such as 3000 for Sentinel-2 reflectance."
                )
            values = as_bytes(np.nan_to_num(values) * np.float32(255 / white))
            if (share := (values.max(0) == 255)[valid].sum() / max(valid.sum(), 1)) > 0.5:
                raise InputError(f"with --white {white:g}, {share:.0%} of it is white. Raise that.")
    maps = {"pre": (("band", "y", "x"), values), "valid": (("y", "x"), valid)}
    return grid.label(xr.Dataset(maps, {"band": BANDS}))


def open_mask(source: Source) -> xr.Dataset:
    """Read `mask`, which is true where the image is not black, and `valid`."""
    with reading(source):
        values, valid, grid = _read(source)
        _check_is_mask(values[:, valid])
    values = np.nan_to_num(values).max(0)
    if 0 < values[values < 255].max(initial=0) < CLASSES:  # beside classes, 255 marks no data
        valid &= values < 255
    valid &= values >= 0
    # Smoothed edges of a black and white picture are grey; classes of severity are small numbers.
    mask = valid & (values >= (128 if values[valid].max(initial=0) == 255 else 0.5))
    maps = {"mask": mask, "valid": valid | (values == 0)}  # a nodata of 0 means unburned
    return grid.label(xr.Dataset({name: (("y", "x"), data) for name, data in maps.items()}))


def _check_is_mask(values: np.ndarray) -> None:
    """Refuse values, given as (band, pixel), that are an index or a map of classes."""
    sample = values[:, :: values.shape[1] // 100_000 + 1]
    if ((sample < 0) & (sample % 1 > 0)).any():
        raise InputError("it is an index such as dNBR, not a mask. Threshold it first.")
    lit = sample[:, sample.max(axis=0) >= 128]
    _, counts = np.unique(lit >= lit.max(axis=0) * 0.75, axis=1, return_counts=True)
    if (counts > 0.01 * counts.sum()).sum() > 1:
        raise InputError(
            "it has several colours, as a map of severity classes does, and it is not known which "
            "have burned. Make those white, and the rest black."
        )


def write_image(
    image: xr.DataArray,
    path: LocalPath,
    *,
    valid: xr.DataArray | None = None,
    tags: Mapping[Any, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Write 8-bit colour or a mask as a PNG, or as a COG with its georeferencing."""
    image = north_up(image)
    values = image.values.reshape(-1, *image.shape[-2:])
    values = values * np.uint8(255) if values.dtype == bool else values
    layout: Any = dict(zip(("count", "height", "width"), values.shape, strict=True))
    if Path(path).suffix == ".png":
        layout["driver"] = "PNG"
    else:
        grid = Grid.of(image)
        layout |= {"driver": "COG", "compress": "deflate", "resampling": "average"}
        layout |= {"crs": grid.require_crs(), "transform": grid.transform}
    with (
        staged(path, overwrite=overwrite) as draft,
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(draft, "w", dtype="uint8", **layout) as file,
    ):
        file.write(values)
        file.colorinterp = [ColorInterp[name] for name in (BANDS if len(values) == 3 else ["gray"])]
        file.update_tags(**{str(key): str(value) for key, value in (tags or {}).items()})
        if valid is not None and not valid.all():
            file.write_mask(north_up(valid).values.astype(bool))


def as_bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype("uint8")


def _red_first(file: rasterio.DatasetReader, bands: list[int]) -> list[int]:
    """The bands in the order red, green, blue: by their names, or else by their colours."""
    names = [(file.descriptions[band - 1] or "").lower().removeprefix("sr_") for band in bands]
    for given in (names, [file.colorinterp[band - 1].name for band in bands]):
        if set(colours := [COLOURS.get(name, name) for name in given]) == set(BANDS):
            return [bands[colours.index(colour)] for colour in BANDS]
        if any(re.fullmatch(r"b0?[5-9]a?|b1\d|nir|swir.*", name) for name in given):
            raise InputError(f"its bands are {', '.join(given)}, not red, green and blue.")
    return bands


def _read(source: Source) -> tuple[np.ndarray, np.ndarray, Grid]:
    """The bands but alpha, north up; where they hold data; and their grid."""
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(os.fspath(source)) as file,
    ):
        bands = [n + 1 for n, kind in enumerate(file.colorinterp) if kind != ColorInterp.alpha]
        if file.height * file.width * max(len(bands), 3) > 3 * MAX_PIXELS:
            raise InputError(f"it is past the limit of {MAX_PIXELS:,} pixels of three bands.")
        bands = _red_first(file, bands) if len(bands) == 3 else bands
        values, valid = file.read(bands), file.dataset_mask() > 0
        valid &= np.isfinite(values).all(0)
        if not file.crs:
            return values, valid, Grid(None, 0, 0, file.height, file.width, 1, 1)
        to_ground, (west, bottom, _, top) = file.transform, file.bounds
        if not to_ground.is_rectilinear or to_ground.a <= 0:
            raise InputError("it is rotated or mirrored. Warp it first, with gdalwarp.")
        dx, dy = file.res
        rows = slice(None, None, -1 if to_ground.e > 0 else 1)
        grid = Grid(file.crs.to_wkt(), west, max(bottom, top), file.height, file.width, dx, dy)
        return values[:, rows], valid[rows], grid
