"""Paint a scar from anywhere, such as a forecast, onto a georeferenced image."""

import os

import xarray as xr

from wfxr.cube.space import regrid
from wfxr.cube.space.grid import Grid, north_up, place_name
from wfxr.errors import CubeError
from wfxr.io.paths import Source
from wfxr.io.staging import LocalPath
from wfxr.sources.ground.rasters import open_raster
from wfxr.synthesis.painter import BUNDLED, Painter
from wfxr.synthesis.painting import Generator, paint

SCAR_VARIABLES = ("fire_probability", "burn_probability", "mask", "active_fire")
Scar = xr.Dataset | xr.DataArray | Source


def paint_scar(
    image: xr.Dataset,
    scar: Scar | None,
    generator: Generator | LocalPath | None,
    *,
    threshold: float,
    seed: int,
) -> xr.Dataset:
    if generator is None or isinstance(generator, str | os.PathLike):
        generator = Painter.load(generator or BUNDLED)
    return paint(_with_scar(image, scar, threshold), generator, seed=seed)


def _with_scar(image: xr.Dataset, scar: Scar | None, threshold: float) -> xr.Dataset:
    """The image north up, with the scar on its grid as `mask`."""
    image = north_up(image)
    if "pre" not in image or image["pre"].shape[:-2] != (3,) or image["pre"].dtype != "uint8":
        raise CubeError("Painting needs 8-bit pre(band, y, x). Read it with synthesis.open_image.")
    if scar is None:
        if "mask" not in image:
            raise CubeError("The image has no mask, so give the scar to paint.")
        return image.assign(mask=image["mask"].astype(bool))
    if isinstance(scar, xr.Dataset):
        names = [name for name in SCAR_VARIABLES if name in scar]
        if not names:
            raise CubeError(f"A scar is a forecast, a fire cube or a mask; this has {list(scar)}.")
        scar = scar[names[0]]
    scar, grid = open_raster(scar, "mask"), Grid.of(image)
    try:
        steps = [dim for dim in scar.dims if dim in ("time", "horizon")]
        scar = regrid.clip_to(scar.fillna(0).max(steps, keep_attrs=True) if steps else scar, grid)
    except CubeError as error:
        place = place_name(*grid.lonlat(grid.height // 2, grid.width // 2))
        cause = f"The scar does not fit the image, which lies at {place}: {error}"
        raise CubeError(cause) from None
    mask = regrid.warp(scar.values, Grid.of(scar), grid, "bilinear") >= threshold
    if "valid" in image:
        mask &= image["valid"].values.astype(bool)
    if not mask.any():
        raise CubeError(
            f"The scar is under the threshold of {threshold:g} all over the image. "
            f"Near it, it reaches {scar.fillna(0).max().item():.2g}."
        )
    rule = f"{scar.name or 'a raster'} >= {threshold:g}"
    return image.assign(mask=(("y", "x"), mask)).assign_attrs(scar=rule)
