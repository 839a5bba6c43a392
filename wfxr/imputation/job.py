"""From a table to a store, a picture and a model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wfxr.errors import InputError, needing
from wfxr.imputation.baselines import BASELINES
from wfxr.imputation.challenge import THRESHOLDS, score, thresholds_of, write_submission
from wfxr.imputation.fit import train
from wfxr.imputation.imputer import NETWORKS
from wfxr.imputation.monthly import VARIABLES
from wfxr.imputation.plot import plot_records
from wfxr.imputation.record import hide_values
from wfxr.imputation.results import as_table, impute
from wfxr.imputation.tables import open_records
from wfxr.io.paths import Source
from wfxr.io.sheets import write_csv
from wfxr.io.staging import check_free
from wfxr.plot.canvas import save
from wfxr.products.zarr_store import to_zarr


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
    _refuse_ignored(model, training)
    if out.suffix.lower() in (".csv", ".xlsx", ".nc", ".tif", ".png", ".safetensors"):
        advice = "For CSV, add --table."
        raise InputError(f"{out}: --out is a Zarr store, such as filled.zarr. {advice}")
    stem = out.name.removesuffix(".zarr")
    picture, saved = (out.with_name(stem + ending) for ending in (".png", ".safetensors"))
    outputs = [out, picture, saved if model in NETWORKS else None, table, submission]
    for path in filter(None, outputs):
        check_free(path, overwrite=overwrite)
    if submission:
        with needing("rdata"):
            import rdata  # noqa: F401  (now, rather than after the training)
    records = open_records(tables, covariates=training.pop("covariates", None))
    whole = open_records(truth, covariates=[]) if truth else None
    missing = {n: int((records[n].isnull() & (records["in_region"] == 1)).sum()) for n in VARIABLES}
    if not any(missing.values()):
        source = records.attrs["source"]
        raise InputError(f"{source}: no CNT or BA is empty, so nothing is to fill.")
    lines = [f"Missing: {missing['cnt']:,} counts and {missing['ba']:,} burnt areas."]
    # Without a truth, some seen values are held back from the model, and stand in for one.
    practice = records if whole is not None else _with_more_hidden(records, training["seed"])
    known = records if whole is None else whole
    baselines = BASELINES if (practice["ba"] > 0).any() else ["climatology"]
    scores = {name: score(impute(practice, name), known) for name in baselines}
    imputer: Any = model
    if model in NETWORKS:
        imputer = train(practice, model, run_dir=out.with_name(f"{stem}.run"), **training)
        lines.append(repr(imputer))
    fill = partial(impute, model=imputer, seed=training["seed"], device=training.get("device"))
    result = fill(records)
    if model in NETWORKS:
        imputer.save(saved, overwrite=overwrite)
    to_zarr(result, out, overwrite=overwrite)
    save(plot_records(result), picture, overwrite=overwrite)
    if table:
        write_csv(as_table(result), table, overwrite=overwrite, digits=12)
    if submission:
        write_submission(result, submission, overwrite=overwrite)
    cnt, ba = last = thresholds_of(result)[:, -1]
    if not np.array_equal(last, THRESHOLDS[:, -1]):
        lines += [f"To fit these records, the thresholds run to {cnt:,.0f} and {ba:,.0f}."]
    if whole is None:
        trial = fill(practice)
        count = sum(int((practice[n].isnull() & records[n].notnull()).sum()) for n in VARIABLES)
        lines += [f"The challenge's score on {count:,} seen values, hidden anew; lower is better:"]
        if model not in (*NETWORKS, *BASELINES):
            lines += ["  (It flatters a saved model that was trained on these values.)"]
    else:
        trial = result
        lines += ["The challenge's score; lower is better:"]
    for name, parts in ({result.attrs["model"]: score(trial, known)} | scores).items():
        lines.append(f"  {name:12} " + "  ".join(f"{k} {v:,.1f}" for k, v in parts.items()))
    return [*lines, f"Wrote {', '.join(map(str, filter(None, outputs)))}."]


def _with_more_hidden(records: xr.Dataset, seed: int) -> xr.Dataset:
    """The records with more hidden in every fourth year that has values, counting from the last."""
    years = records["time"].dt.year[records["cnt"].notnull().any(["y", "x"])]
    return hide_values(records, np.unique(years)[::-4].tolist(), seed=seed)


def _refuse_ignored(model: str, options: dict[str, Any]) -> None:
    given = {
        "--size": options["size"] != "small" and model != "cmiwae",
        "--members": options["members"] and model not in NETWORKS,
        "--max-steps": options["max_steps"] and model not in NETWORKS,
    }
    if ignored := [option for option, is_given in given.items() if is_given]:
        raise InputError(f"{' and '.join(ignored)} would have no effect on the model {model}.")
