"""From a table to a store, a picture and a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wfxr.errors import InputError, needing
from wfxr.imputation.baselines import BASELINES
from wfxr.imputation.challenge import THRESHOLDS, score, thresholds_of, write_submission
from wfxr.imputation.fit import train
from wfxr.imputation.imputer import NETWORKS
from wfxr.imputation.monthly import VARIABLES
from wfxr.imputation.plot import plot_records
from wfxr.imputation.results import as_table, impute
from wfxr.imputation.tables import open_records
from wfxr.plot.canvas import save
from wfxr.products.sheets import write_csv
from wfxr.products.zarr_store import to_zarr
from wfxr.sources.paths import Source
from wfxr.staging import check_free


def run_imputation(
    tables: Sequence[Source],
    out: Path,
    model: str,
    *,
    truth: Sequence[Source] = (),
    table: Path | None = None,
    submission: Path | None = None,
    overwrite: bool = False,
    **training: Any,
) -> list[str]:
    """Train if `model` names an architecture, impute, write, and return a summary."""
    check_free(out, overwrite=overwrite)
    if out.suffix.lower() in (".csv", ".xlsx", ".nc", ".tif", ".png", ".safetensors"):
        raise InputError(
            f"{out}: --out is a Zarr store, such as filled.zarr. For CSV, add --table."
        )
    stem = out.name.removesuffix(".zarr")
    picture, saved = (out.with_name(stem + ending) for ending in (".png", ".safetensors"))
    outputs = [out, picture] + [saved] * (model in NETWORKS) + [p for p in (table, submission) if p]
    for path in outputs:
        check_free(path, overwrite=overwrite)
    if submission:
        with needing("rdata"):
            import rdata  # noqa: F401  (now, rather than after the training)
    records = open_records(tables, covariates=training.pop("covariates", None))
    whole = open_records(truth, covariates=[]) if truth else None
    missing = {n: int((records[n].isnull() & (records["in_region"] == 1)).sum()) for n in VARIABLES}
    if not any(missing.values()):
        raise InputError(
            f"{records.attrs['source']}: no CNT or BA is empty, so nothing is to fill."
        )
    lines = [f"Missing: {missing['cnt']:,} counts and {missing['ba']:,} burnt areas."]
    scores = {} if whole is None else {n: score(impute(records, n), whole) for n in BASELINES}
    imputer: Any = model
    if model in NETWORKS:
        imputer = train(records, model, run_dir=out.with_name(f"{stem}.run"), **training)
        lines.append(repr(imputer))
    result = impute(records, imputer)
    if model in NETWORKS:
        imputer.save(saved, overwrite=overwrite)
    to_zarr(result, out, overwrite=overwrite)
    save(plot_records(result), picture, overwrite=overwrite)
    if table:
        write_csv(as_table(result), table, overwrite=overwrite, digits=12)
    if submission:
        write_submission(result, submission, overwrite=overwrite)
    if not np.array_equal(last := thresholds_of(result)[:, -1], THRESHOLDS[:, -1]):
        lines.append(
            "To fit these records, the thresholds run to {:,.0f} and {:,.0f}.".format(*last)
        )
    if whole is not None:
        lines.append("The challenge's score; lower is better:")
        for name, parts in ({result.attrs["model"]: score(result, whole)} | scores).items():
            lines.append(f"  {name:12} " + "  ".join(f"{k} {v:,.1f}" for k, v in parts.items()))
    return [*lines, f"Wrote {', '.join(map(str, outputs))}."]
