"""From a table to a store, a picture and a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from wfxr.cube.monthly import VARIABLES
from wfxr.errors import InputError, needing
from wfxr.imputation.baselines import BASELINES
from wfxr.imputation.challenge import score, write_submission
from wfxr.imputation.fit import train
from wfxr.imputation.imputer import NETWORKS
from wfxr.imputation.results import impute
from wfxr.io.records import open_records
from wfxr.io.sources import Source
from wfxr.io.zarr_store import to_zarr
from wfxr.plot.records import plot_records
from wfxr.staging import check_free, staged


def run_job(
    tables: Sequence[Source],
    out: Path,
    model: str,
    *,
    truth: Sequence[Source] = (),
    submission: Path | None = None,
    overwrite: bool = False,
    **training: Any,
) -> list[str]:
    """Train if `model` names an architecture, impute, write, and return a summary."""
    stem = out.name.removesuffix(".zarr")
    picture, saved = (out.with_name(stem + ending) for ending in (".png", ".safetensors"))
    outputs = [out, picture] + [saved] * (model in NETWORKS) + ([submission] if submission else [])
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
    imputer: Any = model
    if model in NETWORKS:
        imputer = train(records, model, run_dir=out.with_name(f"{stem}.run"), **training)
        imputer.save(saved, overwrite=overwrite)
        lines.append(repr(imputer))
    result = impute(records, imputer)
    to_zarr(result, out, overwrite=overwrite)
    with staged(picture, overwrite=overwrite) as draft:
        (figure := plot_records(result)).savefig(draft)
        plt.close(figure)
    if submission:
        write_submission(result, submission, overwrite=overwrite)
    if whole is not None:
        results = {result.attrs["model"]: result} | {n: impute(records, n) for n in BASELINES}
        lines.append("The challenge's score; lower is better:")
        for name, guess in results.items():
            scores = "  ".join(f"{key} {value:,.1f}" for key, value in score(guess, whole).items())
            lines.append(f"  {name:12} {scores}")
    return [*lines, f"Wrote {', '.join(map(str, outputs))}."]
