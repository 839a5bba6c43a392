"""Write an evaluation as Zarr, CSV and a self-contained HTML report."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from wfxr.evaluation.scores import METRICS
from wfxr.io.sheets import write_csv
from wfxr.io.staging import LocalPath, check_free, staged
from wfxr.plot import charts
from wfxr.version import __version__

FILES = ("results.zarr", "results.csv", "report.html")
TABLES = [
    ("Reconstruction (the paper's Table III)", "dice_paper", "fire_continues"),
    ("Reconstruction (the paper's Table III)", "dice_paper", "fire_extinguished"),
    ("Reconstruction where fire was hidden", "dice", "all"),
    ("Phantom fire", "fill_fpr", "no_fire"),
    ("Phantom fire", "fill_fpr", "new_fire"),
    ("Forecasts (the paper's Table IV; eta 0 is clean input)", "ap", "fire_continues"),
    ("Forecasts (the paper's Table IV; eta 0 is clean input)", "fpr", "fire_extinguished"),
    ("Forecasts with no fire in the history", "ap", "new_fire"),
    ("Forecasts with no fire in the history", "fpr", "no_fire"),
    ("Pooled over windows", "ap_pooled", "all"),
    ("Spread to new ground", "ap_new", "fire_continues"),
    ("Further ahead", "ap_day2", "all"),
    ("Further ahead", "ap_day3", "all"),
    ("Probabilities", "brier_skill", "all"),
    ("Probabilities", "expected_over_burned", "all"),
]
OUTLOOK_TABLES = [("Spread to new ground", "ap", "all"), TABLES[-1]]
HEADLINE_ETAS = [0, 0.3, 0.8]


def check_report_free(folder: LocalPath, *, overwrite: bool) -> None:
    for name in FILES:
        check_free(Path(folder, name), overwrite=overwrite)


def write_report(results: xr.Dataset, folder: LocalPath, *, overwrite: bool = False) -> None:
    """Write `results.zarr`, `results.csv` and `report.html`.

    Args:
        results: What `wfxr.evaluate` returned.
        folder: Where to put them.
        overwrite: Replace those that are there.

    Examples:
        >>> results = wfxr.evaluate(wfxr.simulate(days=6, size=64), conditions=[("pixel", 0.8)])
        >>> write_report(results, "report")
    """
    store, csv, html = (staged(Path(folder, name), overwrite=overwrite) for name in FILES)
    with store as store_draft, csv as csv_draft, html as html_draft:
        results.to_zarr(store_draft, zarr_format=2)
        write_csv(as_table(results), csv_draft, overwrite=False)
        html_draft.write_text(_page(results), encoding="utf-8")


def as_table(results: xr.Dataset) -> pd.DataFrame:
    """Flatten an evaluation.

    Args:
        results: What `wfxr.evaluate` returned.

    Returns:
        A row for each model, kind of mask, eta, subset and metric that has a value.

    Examples:
        >>> results = wfxr.evaluate(wfxr.simulate(days=6, size=64), conditions=[("pixel", 0)])
        >>> as_table(results).columns[:6].tolist()
        ['model', 'kind', 'eta', 'subset', 'metric', 'value']
    """
    levels = results["value"].dims
    names = [name for name, variable in results.items() if set(variable.dims) == set(levels)]
    table = results[names].to_dataframe(dim_order=levels).dropna(subset="value").reset_index()
    return table.astype({"windows": int, "fires": int})


def headline(results: xr.Dataset) -> str:
    """Dice and AP at three levels of hiding or at each horizon, for a terminal."""
    table = as_table(results).query("subset == 'all' and metric in ('dice', 'ap')")
    if results.sizes.get("eta", 0) > len(HEADLINE_ETAS):
        table = table[table["eta"].isin(HEADLINE_ETAS)]
    wide = table.pivot_table("value", ["metric", "model"], _conditions(table), sort=False)
    wide = wide.sort_index(level=0, sort_remaining=False)
    kind = "simulated fires" if "simulated" in results.attrs else "fires"
    fires = f"{results.attrs['fires']} {kind}"
    return f"{results.attrs['windows']} windows of {fires}\n{wide.round(3).to_string(na_rep='-')}"


def _conditions(table: pd.DataFrame) -> list[str]:
    return ["hours"] if "hours" in table else ["kind", "eta"]


def _figures(results: xr.Dataset, table: pd.DataFrame) -> dict[str, Figure | None]:
    dice = charts.against_eta(table, "dice", "all")
    ap = charts.against_eta(table, "ap", "fire_continues")
    reliability = charts.reliability(results)
    return {
        "Dice on frames where fire was hidden (the paper's Figure 5)": dice,
        "AP where the fire continues (the paper's Figure 6)": ap,
        "The window with the most fire (the paper's Figure 7)": charts.examples(results),
        "Reliability: how often fire was detected, by the probability forecast": reliability,
    }


def _page(results: xr.Dataset) -> str:
    table = as_table(results)
    figures = {} if "hours" in table else _figures(results, table)
    folds = results["whole_image_ap"].to_pandas().T if "whole_image_ap" in results else None
    scores = {"tables": list(_tables(table)), "folds": folds}
    pictures = {title: _encoded(figure) for title, figure in figures.items() if figure}
    loader = jinja2.PackageLoader("wfxr.evaluation", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    return template.render(attrs=results.attrs, version=__version__, figures=pictures, **scores)


def _tables(table: pd.DataFrame) -> Iterator[dict]:
    conditions = _conditions(table)
    table = table.assign(condition=list(zip(*(table[name] for name in conditions), strict=True)))
    for title, metric, subset in OUTLOOK_TABLES if "hours" in table else TABLES:
        rows = table[(table["metric"] == metric) & (table["subset"] == subset)]
        if rows.empty:
            continue
        digits = 4 if metric.endswith("fpr") else 3
        cells = {}
        for row in rows.itertuples():
            span = f"{row.low:.{digits}f} to {row.high:.{digits}f}" if np.isfinite(row.low) else ""
            deviation = f" ± {row.std:.{digits}f}" if np.isfinite(row.std) else ""
            cells[row.condition, row.model] = f"{row.value:.{digits}f}{deviation}", span
        yield {
            "title": title,
            "caption": f"{subset.replace('_', ' ').capitalize()}: {METRICS[metric]}.",
            "conditions": conditions,
            "methods": rows["model"].unique(),
            "counts": rows.groupby("condition", sort=False)[["windows", "fires"]].max(),
            "cells": cells,
        }


def _encoded(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return base64.b64encode(png.getvalue()).decode()
