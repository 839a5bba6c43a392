"""The EVA 2021 challenge's thresholds, score and submission (Opitz, 2022)."""

import numpy as np
import xarray as xr

from wfxr.errors import CubeError
from wfxr.imputation.monthly import VARIABLES, as_records
from wfxr.imputation.r_files import write_matrices
from wfxr.io.staging import LocalPath

COUNTS = np.r_[0:11, 12:31:2, 40:101:10]
AREAS_ACRES = np.r_[0, 1, 10:101:10, 150:301:50, 400, 500:2001:500, 5000, 10000:50001:10000, 100000]
THRESHOLDS = np.array([COUNTS, AREAS_ACRES], dtype=float)


def fitting_thresholds(values: np.ndarray) -> np.ndarray:
    """The challenge's thresholds, times ten while over 5% of a variable lies past the last.

    `values` is (time, variable, y, x).
    """
    if np.isnan(values).all((0, 2, 3)).any():
        raise CubeError("One of cnt and ba is missing everywhere, so nothing can be learned of it.")
    high = np.nanquantile(values, 0.95, axis=(0, 2, 3))
    return THRESHOLDS * 10 ** np.ceil(np.log10((high / THRESHOLDS[:, -1]).clip(1)))[:, None]


def weights(thresholds: np.ndarray) -> np.ndarray:
    """The weight of each (variable, threshold): large fires count for more."""
    rising = 1 - (1 + (thresholds + 1) ** np.array([[2], [1]]) / 1000) ** -0.25
    return rising / rising[:, -1:]


def thresholds_of(result: xr.Dataset) -> np.ndarray:
    return np.array([result[f"{name}_threshold"] for name in VARIABLES])


def score(result: xr.Dataset, truth: xr.Dataset) -> dict[str, float]:
    """The challenge's score for `cnt`, `ba` and their `total`. Lower is better.

    It is the sum, over the values that `result` imputed and `truth` has, and over the thresholds
    u, of w(u) (1[value <= u] - CDF(u))².
    """
    truth, scores, count = as_records(truth), {}, 0
    for name, weight in zip(VARIABLES, weights(thresholds_of(result)), strict=True):
        value = truth[name].reindex_like(result[name]).where(result[name].isnull())
        threshold = result[f"{name}_threshold"]
        errors = ((value <= threshold) - result[f"{name}_cdf"]) ** 2 * threshold.copy(data=weight)
        scores[name], count = float(errors.where(value.notnull()).sum()), count + int(value.count())
    if not count:
        raise CubeError("The truth has none of the values that were imputed.")
    return scores | {"total": sum(scores.values())}


def submission(result: xr.Dataset) -> dict[str, np.ndarray]:
    """`prediction_cnt` and `prediction_ba`: a row for each missing value, in the table's order."""
    if "row" not in result.coords:
        raise CubeError("A submission follows a table's order. Read one with wfxr.open_records.")
    rows, matrices = result["row"].transpose("time", "y", "x").values, {}
    for name in VARIABLES:
        missing = result[name].isnull().transpose("time", "y", "x").values & (rows >= 0)
        cdf = result[f"{name}_cdf"].transpose("time", "y", "x", ...).values[missing]
        matrices[f"prediction_{name}"] = cdf[np.argsort(rows[missing])].astype(float)
    return matrices


def write_submission(result: xr.Dataset, path: LocalPath, *, overwrite: bool = False) -> None:
    """Write the challenge's two matrices as an RData file."""
    write_matrices(submission(result), path, overwrite=overwrite)
