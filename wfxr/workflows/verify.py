"""From a forecast's files and later data to a verdict."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from rioxarray.exceptions import RioXarrayError

from wfxr.cube.results import FORECAST
from wfxr.cube.space.grid import LONLAT
from wfxr.cube.space.projection import Bounds, check_box
from wfxr.errors import InputError
from wfxr.evaluation.verification import truth_for, verify
from wfxr.products.reading import open_forecast
from wfxr.products.sheets import write_csv
from wfxr.sources.inputs import Inputs
from wfxr.sources.paths import Source
from wfxr.staging import check_free

COLUMNS = {
    "ap": (".3f", "average precision: 1 if every pixel that burned outranks all that did not"),
    "ap_new_ground": (".3f", "the same where nothing burned in the five days before"),
    "expected_km2": (",.1f", ""),
    "detected_km2": (",.1f", ""),
    "caught": (".0%", "the share of detections inside the 10% contour; new ignitions count too"),
    "came_true": (".0%", "the share of that contour in which fire was detected"),
}


def run_verification(
    forecast: Source,
    later: Inputs,
    *,
    bbox: Bounds | None,
    table: Path | None,
    picture: Path | None,
    allow_incomplete: bool,
    overwrite: bool,
) -> pd.DataFrame:
    for path in filter(None, [table, picture]):
        check_free(path, overwrite=overwrite)
    result = open_forecast(forecast)
    if picture and FORECAST.issued in result.dims:
        raise InputError("--picture draws one forecast, and this is an archive of many.")
    if bbox:
        check_box(bbox)
        try:
            result = result.rio.clip_box(*bbox, crs=LONLAT)
        except RioXarrayError:
            raise InputError(f"The box {bbox} holds no part of the forecast.") from None
    truth = truth_for(result, later)
    scores = verify(result, truth, allow_incomplete=allow_incomplete)
    if table:
        write_csv(scores.reset_index(), table, overwrite=overwrite)
    if picture:
        from wfxr.plot.canvas import save
        from wfxr.plot.maps import plot_days

        scored = result.sel(time=scores.index.unique("day").values)
        save(plot_days(scored, truth, truth=truth, days=2), picture, overwrite=overwrite)
    ours = [f"forecast_{day:%Y-%m-%d}.tif" for day in result.indexes.get("time", ())]
    others = sorted(p.name for p in Path(forecast).glob("forecast_*.tif") if p.name not in ours)
    if others:
        hint = f"That was the latest run. For another, name its file: {', '.join(others[-2:])}."
        scores.attrs["notes"].append(hint)
    return scores


def as_record(scores: pd.DataFrame, files: list[Path | None]) -> dict[str, Any]:
    table = scores.reset_index()
    rows = table.assign(day=table["day"].dt.strftime("%Y-%m-%d")).to_json(orient="records")
    return {
        "summary": summarise(scores).splitlines(),
        "scores": json.loads(rows),
        "notes": scores.attrs["notes"],
        "files": [str(file) for file in files if file],
    }


def summarise(scores: pd.DataFrame) -> str:
    """For a terminal. Many days are averaged."""
    table, days = scores.drop(columns="complete").reset_index(), scores.index.unique("day")
    if len(days) > 3:
        title = f"Means over {len(days)} days, {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}"
        table = table.drop(columns="day").groupby(["days_ahead", "method"], sort=False).mean()
    else:
        title, table = (
            "Scores",
            table.assign(day=table["day"].dt.date).set_index(scores.index.names),
        )
    formats = {name: f"{{:{spec}}}".format for name, (spec, _) in COLUMNS.items()}
    legend = [f"  {name}: {meaning}" for name, (_, meaning) in COLUMNS.items() if meaning]
    text = table.to_string(formatters=formats, na_rep="-")
    return "\n".join([f"{title}:", text, *legend, *scores.attrs["notes"]])
