"""The times of a gridded file, which may be those of forecast runs and their steps."""

import numpy as np
import xarray as xr

from wfxr.cube.environment.forcing import AVAILABLE, STEP, VALID


def by_step(ds: xr.Dataset) -> xr.Dataset | None:
    """The dataset with its runs and steps along one dimension, and with when each is valid and
    was run. None if it has no dates.
    """
    run, valid = ds.get("run"), ds.get("valid_time")
    if run is None and (valid is not None or "step" in ds.variables):
        run = ds.get("time")
    if valid is None:
        valid = run + ds["step"] if run is not None and "step" in ds.variables else ds.get("time")
    if valid is None or valid.dtype.kind != "M":
        return None
    if run is None or (run == valid).all():  # an analysis
        run = xr.DataArray(np.datetime64("NaT", "ns"))
    run, valid = xr.broadcast(run.reset_coords(drop=True), valid.reset_coords(drop=True))
    if not valid.dims:
        return ds.assign_coords({VALID: valid.variable, AVAILABLE: run.variable})
    places = np.nonzero(valid.notnull().values)
    times = {VALID: valid.values[places], AVAILABLE: run.values[places]}
    coords = {name: (STEP, values.astype("M8[ns]")) for name, values in times.items()}
    if valid.ndim == 1:  # a plain selection stays lazy
        dim = str(valid.dims[0])
        ds = ds.isel({dim: places[0]}).drop_vars(dim, errors="ignore")
        return ds.rename_dims({dim: STEP}).assign_coords(coords)
    steps = {dim: xr.Variable(STEP, at) for dim, at in zip(valid.dims, places, strict=True)}
    return ds.isel(steps).assign_coords(coords)


def by_time(ds: xr.Dataset) -> xr.Dataset:
    """The dataset with `time` as when each step is valid. Of several runs, the newest counts."""
    if not ds.variables.keys() & {"valid_time", "step"} or (steps := by_step(ds)) is None:
        return ds
    steps = steps.drop_vars(["time", "valid_time", "run", "step"], errors="ignore")
    if STEP in steps.dims:
        order = np.lexsort([steps[AVAILABLE].values, steps[VALID].values])
        times = steps[VALID].values[order]
        steps = steps.isel({STEP: order[np.append(times[1:] != times[:-1], True)]})
        steps = steps.swap_dims({STEP: VALID})
    return steps.rename({VALID: "time"}).drop_vars(AVAILABLE)
