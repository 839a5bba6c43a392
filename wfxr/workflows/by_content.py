"""What suits a dataset, be it fire maps, monthly records or imagery."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import xarray as xr

from wfxr.cube.space.grid import Grid
from wfxr.products import cog

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    ds: xr.Dataset, history: xr.Dataset | None, *, truth: xr.Dataset | None, days: int, fires: int
) -> Figure:
    if "active_fire" not in ds and "cnt" in ds:
        from wfxr.imputation.plot import plot_records

        return plot_records(ds)
    if "active_fire" not in ds and "pre" in ds:
        from wfxr.synthesis.plot import plot_scene

        return plot_scene(ds)
    from wfxr.plot.maps import plot_days

    return plot_days(ds, history, truth=truth, days=days, fires=fires)


def to_cog(
    ds: xr.Dataset,
    path: str | os.PathLike[str],
    variables: Sequence[str] | None,
    *,
    overwrite: bool,
) -> None:
    images = [name for name in variables or ("post", "pre") if name in ds and _is_rgb(ds[name])]
    if not images or len(variables or ()) > 1:
        cog.to_cog(ds, path, variables, overwrite=overwrite)
        return
    from wfxr.synthesis.images import write_image

    Grid.of(ds).require_crs()
    write_image(ds[images[0]], path, valid=ds.get("valid"), tags=ds.attrs, overwrite=overwrite)


def _is_rgb(layer: xr.DataArray) -> bool:
    return layer.dtype == "uint8" and layer.sizes.get("band") == 3 and layer.ndim == 3
