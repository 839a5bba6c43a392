"""Monthly records: fire counts and burnt areas over (time, y, x), NaN where missing."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter

from wfxr.cube.space.grid import LONLAT, Grid, north_up
from wfxr.errors import CubeError

VARIABLES = ("cnt", "ba")
ATTRS = {"cnt": {"long_name": "number of fires"}, "ba": {"long_name": "burnt area"}}
RESERVED = ("time", "y", "x", "row", "in_region", "spatial_ref")


def as_records(ds: xr.Dataset) -> xr.Dataset:
    """The records north up and in order of time, with `in_region`, and NaN outside it."""
    ds = north_up(ds)
    if any(name not in ds or set(ds[name].dims) != {"time", "y", "x"} for name in VARIABLES):
        raise CubeError(
            "Monthly records have cnt and ba over (time, y, x), but this dataset has "
            f"{', '.join(map(str, ds.data_vars))}. Read a table with wfxr.open_records."
        )
    time = ds.indexes.get("time")
    if not isinstance(time, pd.DatetimeIndex) or time.to_period("M").has_duplicates:
        raise CubeError("Monthly records have dates along time, and one step a month.")
    ds = ds.assign_coords(time=time.to_period("M").to_timestamp().as_unit("ns")).sortby("time")
    if "in_region" not in ds:
        seen = ds["cnt"].notnull() | ds["ba"].notnull()
        ds = ds.assign_coords(in_region=seen.any("time").astype("uint8"))
    return ds.assign({name: ds[name].where(ds["in_region"] == 1) for name in VARIABLES})


def record_covariates(ds: xr.Dataset) -> list[str]:
    """The variables that hold numbers and vary with time or place."""
    names = [str(name) for name in ds.data_vars if name not in (*VARIABLES, *RESERVED)]
    numeric = [name for name in names if ds[name].dtype.kind in "biuf"]
    return [name for name in numeric if ds[name].dims and set(ds[name].dims) <= {"time", "y", "x"}]


def simulate_records(seed: int = 0, *, years: int = 12, size: int = 16) -> xr.Dataset:
    """Synthetic records of March to September with nothing missing, labelled as simulated.

    Counts are Poisson, driven by `fuel`, `heat` and a smooth field that is not given.
    """
    rng = np.random.default_rng(seed)
    time = pd.date_range("2000-01-01", periods=12 * years, freq="MS", unit="ns")
    time = time[(time.month >= 3) & (time.month <= 9)]

    def field(steps: int, sigma: float) -> np.ndarray:
        smooth = gaussian_filter(rng.normal(size=(steps, size, size)), (0, sigma, sigma))
        return smooth / smooth.std()

    fuel, summer = field(1, 1.5), 1 - np.abs(time.month.to_numpy()[:, None, None] - 7.5) / 2
    heat = summer + 0.5 * field(len(time), 4)
    cnt = rng.poisson(np.exp(0.5 + 0.8 * fuel + 0.6 * heat + 0.7 * field(len(time), 2.5)))
    ba = cnt * rng.lognormal(0.5 + 0.8 * heat, 2)
    inside = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < 0.58 * size
    maps = {"cnt": cnt, "ba": ba, "fuel": np.broadcast_to(fuel, cnt.shape), "heat": heat}
    ds = xr.Dataset(coords={"time": time, "in_region": (("y", "x"), inside.astype("uint8"))})
    for name, values in maps.items():
        ds[name] = ("time", "y", "x"), np.where(inside, values, np.nan), ATTRS.get(name)
    ds.attrs["simulated"] = "synthetic records, not observations"
    return Grid(LONLAT, -122, 44, size, size, 0.5, 0.5).label(ds)
