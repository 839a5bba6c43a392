"""From records and a model to labelled distributions."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.errors import ModelError
from wfxr.imputation.baselines import BASELINES
from wfxr.imputation.challenge import fitting_thresholds
from wfxr.imputation.fit import train
from wfxr.imputation.imputer import NETWORKS, Imputer
from wfxr.imputation.monthly import ATTRS, VARIABLES, as_records
from wfxr.imputation.record import values_of
from wfxr.version import __version__

ImputerLike = Imputer | str | os.PathLike[str]
QUANTILES = {"low": 0.05, "median": 0.5, "high": 0.95}


def impute(
    records: xr.Dataset,
    model: ImputerLike | None = None,
    *,
    seed: int = 0,
    device: str | None = None,
) -> xr.Dataset:
    ds = as_records(records)
    if isinstance(model, str) and model in BASELINES:
        thresholds = fitting_thresholds(values_of(ds))
        return _labelled(ds, BASELINES[model](ds, thresholds), thresholds, model)
    if model is None or (isinstance(model, str) and model in NETWORKS):
        model = train(ds, model or "neighbours", seed=seed, device=device)
    elif isinstance(model, str | os.PathLike):
        model = Imputer.load(model)
    if not isinstance(model, Imputer):
        raise ModelError(f"Monthly records need an imputer, not a {type(model).__name__}.")
    return _labelled(ds, model.cdf(ds, seed, device), model.thresholds, model.architecture)


def as_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each cell and month, in the order of the table that was read."""
    names = [name + ending for name in VARIABLES for ending in ("", "_median", "_low", "_high")]
    rows = result[names].to_dataframe().query("row >= 0").sort_values("row").reset_index()
    key = {"lon": rows["x"], "lat": rows["y"]}
    date = {"year": rows["time"].dt.year, "month": rows["time"].dt.month}
    return pd.DataFrame(key | date).join(rows[names])


def quantile(cdf: np.ndarray, thresholds: np.ndarray, level: float, largest: float) -> np.ndarray:
    """A quantile of a CDF, (time, threshold, y, x). That is taken as straight in log(1 + value)
    between thresholds, and from the last of them to the `largest` value on record.
    """
    edges = np.log1p(np.append(thresholds, max(largest, thresholds[-1])))
    cdf = np.concatenate([cdf, np.ones_like(cdf[:, :1])], 1)
    upper = (cdf < level).sum(1, keepdims=True)
    lower = (upper - 1).clip(0)
    below, above = (np.take_along_axis(cdf, bound, 1) for bound in (lower, upper))
    share = (level - below) / np.where(upper > 0, above - below, 1)
    return np.expm1(edges[lower] + share * (edges[upper] - edges[lower]))[:, 0]


def _labelled(ds: xr.Dataset, cdfs: np.ndarray, thresholds: np.ndarray, model: str) -> xr.Dataset:
    result, inside = ds[list(VARIABLES)].transpose("time", "y", "x"), ds["in_region"].values == 1
    for name, cdf, edges in zip(VARIABLES, cdfs.swapaxes(0, 1), thresholds, strict=True):
        values, what = result[name].values, ATTRS[name]["long_name"]
        missing = np.isnan(values) & inside
        cdf = np.maximum.accumulate(cdf.clip(0, 1), axis=1)  # against rounding
        step = np.where(inside, values[:, None] <= edges[:, None, None], np.float32("nan"))
        dim = f"{name}_threshold"
        result.coords[dim] = (dim, edges, {"long_name": what})
        whole = np.where(missing[:, None], cdf, step)
        about = {"long_name": f"probability that the {what} is at most the threshold", "units": "1"}
        result[f"{name}_cdf"] = ("time", dim, "y", "x"), whole, about
        for label, level in QUANTILES.items():
            guess = quantile(cdf, edges, level, np.nan_to_num(values).max())
            guess = np.ceil(guess - 1e-6) + 0 if name == "cnt" else guess
            filled = np.where(missing, guess, values).astype("float32")
            about = {"long_name": f"{what}: as seen, or else its {level:.0%} quantile"}
            result[f"{name}_{label}"] = ("time", "y", "x"), filled, about
    return result.assign_attrs(model=model, wfxr_version=__version__)
