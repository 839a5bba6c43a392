"""Refuse a cube that a model was not made for, and name the fix."""

import numpy as np
import pyproj
import xarray as xr

from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import TOLERABLE
from wfxr.errors import CubeError, InputError, ModelError
from wfxr.models.contract import Reads

NO_CRS = (
    "The cube has no CRS, so the model takes UTC for solar time, and knows of no water. Far from "
    "Greenwich it may expect much less fire. Set the CRS with ds.rio.write_crs(...)."
)


def check_fit(cube: xr.Dataset, reads: Reads, name: str) -> None:
    needed = [feature for feature in reads.features if feature.required]
    if missing := [feature.name for feature in needed if feature.name not in cube]:
        raise ModelError(
            f"The model {name} reads {', '.join(missing)}, which the cube lacks. Add them with "
            "ds.fire.add_covariate or add_weather, or use the default model, which needs fire "
            "maps alone."
        )
    units = {f.name: (cube[f.name].attrs.get("units"), f.units) for f in needed}
    if wrong := [f"{n} in {b}, not {a}" for n, (a, b) in units.items() if a and b and a != b]:
        raise ModelError(f"The model {name} reads {'; '.join(wrong)}. Convert the cube's values.")
    if reads.pixel_size is None:
        return
    grid = Grid.of(cube)
    crs = pyproj.CRS(grid.crs) if grid.crs else None
    stated = np.array([grid.dx, grid.dy]) * (crs.axis_info[0].unit_conversion_factor if crs else 1)
    true = np.array([grid.dx, grid.dy]) * grid.metres
    nearest = min(np.abs(sides / reads.pixel_size - 1).max() for sides in (stated, true))
    distorted = np.abs(true / reads.pixel_size - 1).max() > TOLERABLE
    if (crs and crs.is_geographic) or nearest > 0.02 or distorted:
        unit = crs.axis_info[0].unit_name if crs else "metre"
        raise ModelError(
            f"The model {name} is for pixels of {reads.pixel_size:g} m, but the cube's are "
            f"{grid.dx:g} x {grid.dy:g} {unit}s, or about {true.mean():.0f} m on the ground. "
            "Regrid it, as with "
            f"ds.rio.reproject(ds.rio.estimate_utm_crs(), resolution={reads.pixel_size:g})."
        )


def crs_notes(cube: xr.Dataset, reads: Reads) -> list[str]:
    """What a model that goes by solar time loses on a cube with no CRS."""
    return [NO_CRS] if "detection_time" in reads.variables and not Grid.of(cube).crs else []


def check_members(cube: xr.Dataset, members: int | None) -> None:
    if members is not None and members < 1:
        raise InputError(f"members must be at least 1, not {members}.")
    if members is not None and "member" in cube.dims:
        raise CubeError("The cube already holds drawn histories; start from the one as seen.")
