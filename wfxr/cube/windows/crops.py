"""Windows round a fire, and the paper's four scenarios."""

from typing import Any

import numpy as np
import xarray as xr

from wfxr.cube.schema import IN_BOX, as_seen, standardise
from wfxr.cube.space.grid import Grid
from wfxr.errors import CubeError, InputError

HISTORY = 5  # days, as in the paper
SCENARIOS = ("fire_continues", "fire_extinguished", "new_fire", "no_fire")


def centroid(per_row: np.ndarray, per_col: np.ndarray) -> tuple[int, int]:
    """The centroid of the last day with fire, or else the scene's centre.

    Takes the burning pixels counted along each row, (day, y), and each column, (day, x).
    """
    days = np.flatnonzero(per_row.any(axis=1))
    if not len(days):
        return per_row.shape[1] // 2, per_col.shape[1] // 2
    row, col = (np.average(np.arange(n.shape[1]), weights=n[days[-1]]) for n in (per_row, per_col))
    return int(row + 0.5), int(col + 0.5)


def window_start(centre: int, size: int, extent: int) -> int:
    """Where a window starts that stays inside the scene, or has a smaller scene in its middle."""
    if extent < size:
        return -((size - extent) // 2)
    return min(max(centre - size // 2, 0), extent - size)


def crop_centroid(ds: xr.Dataset, size: int = 64, *, history: int = HISTORY) -> xr.Dataset:
    """Cut `size` x `size` pixels round the latest seen fire; beyond the scene all is unseen."""
    if size < 1 or history < 1:
        raise InputError(f"size and history must be at least 1, not {size} and {history}.")
    cube = standardise(ds)
    grid, burning = Grid.of(cube), _seen_burning(cube).isel(time=slice(-history, None))
    counts = xr.Dataset({"per_row": burning.sum("x"), "per_col": burning.sum("y")}).compute()
    row, col = centroid(counts.per_row.values, counts.per_col.values)
    top, left = window_start(row, size, grid.height), window_start(col, size, grid.width)
    cube = cube.drop_vars(IN_BOX.values(), errors="ignore")
    crop = cube.isel(y=slice(max(top, 0), top + size), x=slice(max(left, 0), left + size))
    window = grid.over(grid.box.part(slice(top, top + size), slice(left, left + size)))
    if min(grid.shape) < size:
        pixels, near = {"y": window.y, "x": window.x}, min(grid.dx, grid.dy) / 4
        crop = crop.reindex(pixels, method="nearest", tolerance=near, fill_value={"observed": 0})
    return crop.rio.write_transform(window.transform) if grid.crs else crop


def scenario_index(burned_before: Any, burns: Any) -> Any:
    """The place in `SCENARIOS` of windows whose history and target day do or do not burn."""
    return 2 * ~burned_before + ~burns


def scenarios(ds: xr.Dataset, *, history: int = HISTORY) -> xr.DataArray:
    """Each day's scenario, given the `history` days before it. A day wholly unseen has none."""
    cube = standardise(ds)
    if cube.sizes["time"] < 2:
        raise CubeError("A scenario needs a target day and at least one day before it.")
    burns = _seen_burning(cube).any(("y", "x"))
    before = sum(burns.shift(time=age, fill_value=False) for age in range(1, history + 1))
    seen = as_seen(cube).active_fire.notnull().any(("y", "x"))
    names = np.array([*SCENARIOS, "unseen"])
    index = scenario_index(before > 0, burns).where(seen, -1)
    lazily: Any = {"dask": "parallelized", "output_dtypes": [names.dtype], "keep_attrs": False}
    named = xr.apply_ufunc(names.take, index, **lazily)
    return named.rename("scenario")[1:]


def _seen_burning(cube: xr.Dataset) -> xr.DataArray:
    return as_seen(cube).active_fire.isel(member=0, drop=True, missing_dims="ignore") == 1
