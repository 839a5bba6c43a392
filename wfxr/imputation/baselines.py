"""What an imputer has to beat. Each gives (time, variable, threshold, y, x)."""

import numpy as np
import xarray as xr
from scipy import stats
from sklearn.linear_model import PoissonRegressor, Ridge

from wfxr.imputation.monthly import record_covariates
from wfxr.imputation.record import Record, fit_scaling


def climatology(ds: xr.Dataset, thresholds: np.ndarray) -> np.ndarray:
    """The share of years in which the cell stayed at or under each threshold in that month.
    Where it was never seen in that month, the share in the whole record.
    """
    record = Record.of(ds, {})
    below = record.values[:, :, None] <= thresholds[..., None, None]
    seen, cdf = ~np.isnan(record.values[:, :, None]), np.empty(below.shape, "float32")
    overall = below.sum((0, 3, 4), keepdims=True) / seen.sum((0, 3, 4), keepdims=True).clip(1)
    for month in np.unique(record.months % 12):
        same = record.months % 12 == month
        years = seen[same].sum(0)
        cdf[same] = np.where(years, below[same].sum(0) / years.clip(1), overall)
    return cdf


def glm(ds: xr.Dataset, thresholds: np.ndarray) -> np.ndarray:
    """The challenge's benchmark: a Poisson regression for counts, which also gives the
    probability of no burnt area, and a log-normal one for positive areas.
    """
    ds = ds.assign(calendar_month=ds["time"].dt.month)
    record = Record.of(ds, fit_scaling(ds, record_covariates(ds)))
    x = np.moveaxis(record.covariates, 1, -1)[:, record.region].astype(float)  # (time, cell, ...)
    cnt, ba = record.values[..., record.region].swapaxes(0, 1)
    rows = x.reshape(-1, x.shape[-1])
    counts = PoissonRegressor(alpha=1e-6, solver="newton-cholesky").fit(x[cnt >= 0], cnt[cnt >= 0])
    rate = counts.predict(rows).reshape(len(x), 1, -1)
    areas = Ridge(alpha=1e-3).fit(x[ba > 0], np.log(ba[ba > 0]))
    spread = np.std(np.log(ba[ba > 0]) - areas.predict(x[ba > 0]))
    size = np.exp(areas.predict(rows)).reshape(rate.shape)
    positive = stats.lognorm.cdf(thresholds[1, :, None], spread, scale=size)
    cdf = np.zeros((len(x), *thresholds.shape, *record.region.shape), "float32")
    cdf[:, 0][..., record.region] = stats.poisson.cdf(thresholds[0, :, None], rate)
    cdf[:, 1][..., record.region] = 1 - (1 - np.exp(-rate)) * (1 - positive)
    return cdf


BASELINES = {"climatology": climatology, "glm": glm}
