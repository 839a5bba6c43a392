"""Monthly records as the arrays that a network reads, and gaps to practise on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from wfxr.errors import CubeError, check_choice
from wfxr.imputation.monthly import VARIABLES, as_records

LEAST_HIDDEN_SHARE = 0.15  # share of a month's seen values


class Scale(NamedTuple):
    """A covariate's statistics in the records that a model learned from."""

    mean: float
    deviation: float
    least: float
    most: float


Scaling = Mapping[str, Scale]


@dataclass(frozen=True, eq=False)
class Record:
    values: np.ndarray  # (time, variable, y, x), NaN where missing or outside the region
    covariates: np.ndarray  # (time, covariate, y, x), standardised, 0 outside the region
    region: np.ndarray  # (y, x)
    months: np.ndarray  # counted from January of the year 0

    @classmethod
    def of(cls, ds: xr.Dataset, scaling: Scaling) -> Record:
        region = ds["in_region"].values == 1
        covariates = np.zeros((ds.sizes["time"], len(scaling), *region.shape), "float32")
        for number, (name, (mean, deviation, least, most)) in enumerate(scaling.items()):
            given = _covariate(ds, name)
            inside = given.clip(least, most)
            if name != "time" and np.median(np.abs(given - inside)) > deviation:
                raise CubeError(
                    f"The model knows {name} from {least:g} to {most:g}, but here it runs from "
                    f"{given.min():g} to {given.max():g}. Are its units the same?"
                )
            covariates[:, number, region] = ((inside - mean) / deviation).clip(-6, 6)
        return cls(values_of(ds), covariates, region, months_of(ds))

    @property
    def years(self) -> np.ndarray:
        return self.months // 12

    @property
    def seen_years(self) -> np.ndarray:
        return np.unique(self.years[~np.isnan(self.values).all((1, 2, 3))])

    @cached_property
    def gaps(self) -> np.ndarray:
        """The masks of the months that have missing values."""
        missing = np.isnan(self.values) & self.region
        return missing[missing.any((1, 2, 3))]

    def rehide(self, step: int, rng: np.random.Generator) -> np.ndarray:
        """What to hide of a month: another month's gaps, and scattered values if those are few."""
        seen = ~np.isnan(self.values[step])
        hidden = self.gaps[rng.integers(len(self.gaps))] if len(self.gaps) else np.zeros_like(seen)
        lacking = LEAST_HIDDEN_SHARE - (hidden & seen).sum() / max(seen.sum(), 1)
        both, one = rng.random(seen.shape[1:]), rng.random(seen.shape)
        return seen & (hidden | (np.minimum(both, one) < lacking / 2))


def values_of(ds: xr.Dataset) -> np.ndarray:
    values = np.stack([ds[name].transpose("time", "y", "x") for name in VARIABLES], 1)
    if (values < 0).any() or np.isinf(values).any():
        raise CubeError("cnt and ba cannot be negative or infinite. A missing value is NaN.")
    return values.astype("float32")


def months_of(ds: xr.Dataset) -> np.ndarray:
    return (12 * ds["time"].dt.year + ds["time"].dt.month - 1).values


def fit_scaling(ds: xr.Dataset, covariates: Sequence[str]) -> Scaling:
    """The scales of place and time, then of each covariate."""
    maps = {name: _covariate(ds, name) for name in dict.fromkeys(["x", "y", "time", *covariates])}
    return {name: Scale(v.mean(), v.std() or 1.0, v.min(), v.max()) for name, v in maps.items()}


def hide_values(records: xr.Dataset, years: Sequence[int], *, seed: int = 0) -> xr.Dataset:
    """Hide more values in `years`, in the patterns of the gaps that there are: a practice task."""
    ds = as_records(records)
    record, rng = Record.of(ds, {}), np.random.default_rng(seed)
    for year in years:
        check_choice("year", year, np.unique(record.years))
    hidden = np.zeros(record.values.shape, bool)
    for step in np.flatnonzero(np.isin(record.years, years)):
        hidden[step] = record.rehide(int(step), rng)
    masks = (xr.Variable(("time", "y", "x"), mask) for mask in hidden.swapaxes(0, 1))
    return ds.assign({n: ds[n].where(~mask) for n, mask in zip(VARIABLES, masks, strict=True)})


def _covariate(ds: xr.Dataset, name: str) -> np.ndarray:
    """A covariate's values as (time, cell of the region)."""
    if name not in ds.variables:
        raise CubeError(f"The records lack the covariate {name}, which the model reads.")
    variable = xr.Variable("time", months_of(ds)) if name == "time" else ds[name].variable
    whole = variable.set_dims({dim: ds.sizes[dim] for dim in ("time", "y", "x")})
    inside = whole.values[:, ds["in_region"].values == 1].astype(float)
    if (gaps := ~np.isfinite(inside)).any():
        first = ds.indexes["time"][gaps.any(1)][0]
        raise CubeError(f"The covariate {name} has {gaps.sum():,} gaps, first in {first:%Y-%m}.")
    return inside
