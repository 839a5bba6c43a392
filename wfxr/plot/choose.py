"""The picture that suits a dataset."""

import xarray as xr
from matplotlib.figure import Figure

from wfxr.plot.imagery import plot_scene
from wfxr.plot.maps import plot_days
from wfxr.plot.records import plot_records


def plot(
    ds: xr.Dataset, history: xr.Dataset | None, *, truth: xr.Dataset | None, days: int, fires: int
) -> Figure:
    if "active_fire" not in ds and "cnt" in ds:
        return plot_records(ds)
    if "active_fire" not in ds and "pre" in ds:
        return plot_scene(ds)
    return plot_days(ds, history, truth=truth, days=days, fires=fires)
