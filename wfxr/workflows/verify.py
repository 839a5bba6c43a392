"""From the files of a forecast or an outlook and later data to a verdict."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from rioxarray.exceptions import RioXarrayError

from wfxr.cube.clock import HOUR
from wfxr.cube.results import FORECAST, ISSUE_TIME, require_kind
from wfxr.cube.space.grid import LONLAT
from wfxr.cube.space.projection import Bounds, check_box
from wfxr.errors import InputError
from wfxr.evaluation.outlooks import SCENE
from wfxr.evaluation.truth import truth_for
from wfxr.evaluation.verification import verify_parts
from wfxr.io.paths import Source
from wfxr.io.sheets import write_csv
from wfxr.io.staging import check_free
from wfxr.products.reading import open_parts
from wfxr.sources.inputs import Inputs

LISTED_DAYS = 3  # more are averaged
LISTED_FIRES = 10
COLUMNS = {  # each one's format and meaning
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
    bbox: Bounds | None = None,
    table: Path | None,
    picture: Path | None,
    allow_incomplete: bool,
    overwrite: bool,
) -> pd.DataFrame:
    """Score what a job wrote against later data, and write the `table` and the `picture`."""

    def truth_of(part: xr.Dataset) -> xr.Dataset:
        return truth_for(part, replace(later, region=part.attrs.get("region")))

    for path in filter(None, [table, picture]):
        check_free(path, overwrite=overwrite)
    parts = _within(bbox, open_parts(forecast))
    result, kind = parts[0], require_kind(parts[0])
    if picture and kind.issued in result.dims:
        raise InputError("--picture draws one forecast, and this is an archive of many.")
    scores = verify_parts(parts, truth_of, allow_incomplete)
    scores = scores.iloc[np.argsort(scores.index.get_level_values(0), kind="stable")]
    if table:
        write_csv(scores.reset_index(), table, overwrite=overwrite)
    if picture:
        from wfxr.plot.canvas import save
        from wfxr.plot.maps import plot_days

        index, truth = scores.index, truth_of(result)
        steps = index.unique("day") if kind is FORECAST else index.unique("hours") * HOUR
        scored = result.sel({kind.step: steps.values})
        save(plot_days(scored, truth, truth=truth, days=2), picture, overwrite=overwrite)
    scores.attrs["notes"] += _hints(Path(forecast), result)
    return scores


def _hints(folder: Path, result: xr.Dataset) -> Iterator[str]:
    """Notes on what else the folder holds that could be scored."""
    if require_kind(result) is FORECAST and (folder / "outlook.zarr").is_dir():
        yield f"That was the forecast. For the outlook, name {folder / 'outlook.zarr'}."
    ours = {f"forecast_{day:%Y-%m-%d}.tif" for day in result.indexes.get("time", ())}
    if others := sorted({path.name for path in folder.glob("forecast_*.tif")} - ours):
        yield f"That was the latest run. For another, name its file: {', '.join(others[-2:])}."


def _within(bbox: Bounds | None, regions: list[xr.Dataset]) -> list[xr.Dataset]:
    if bbox is None:
        return regions
    check_box(bbox)
    parts = []
    for region in regions:
        with suppress(RioXarrayError):
            parts.append(region.rio.clip_box(*bbox, crs=LONLAT))
    if not parts:
        raise InputError(f"The box {bbox} holds no part of the forecast.")
    return parts


def as_record(scores: pd.DataFrame, files: list[Path | None]) -> dict[str, Any]:
    """The object that `--json` prints."""
    table = scores.reset_index()
    when, spelling = ("day", "%Y-%m-%d") if "day" in table else (ISSUE_TIME, "%Y-%m-%dT%H:%MZ")
    rows = table.assign(**{when: table[when].dt.strftime(spelling)}).to_json(orient="records")
    return {
        "summary": summarise(scores).splitlines(),
        "scores": json.loads(rows),
        "notes": scores.attrs["notes"],
        "files": [str(file) for file in files if file],
    }


def summarise(scores: pd.DataFrame) -> str:
    """The scores as text for a terminal. Many days are averaged."""
    if ISSUE_TIME in scores.index.names:
        return "\n".join([*_outlook_lines(scores.reset_index()), *scores.attrs["notes"]])
    table, days = scores.drop(columns="complete").reset_index(), scores.index.unique("day")
    if len(days) > LISTED_DAYS:
        title = f"Means over {len(days)} days, {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}"
        table = table.drop(columns="day").groupby(["days_ahead", "method"], sort=False).mean()
    else:
        title = "Scores"
        table = table.assign(day=table["day"].dt.date).set_index(scores.index.names)
    formats = {name: f"{{:{spec}}}".format for name, (spec, _) in COLUMNS.items()}
    legend = [f"  {name}: {meaning}" for name, (_, meaning) in COLUMNS.items() if meaning]
    text = table.to_string(formatters=formats, na_rep="-")
    return "\n".join([f"{title}:", text, *legend, *scores.attrs["notes"]])


def _outlook_lines(table: pd.DataFrame) -> Iterator[str]:
    """Lines on each horizon over all issues, and then on the largest fires of the last issue."""
    is_scene, last = table["fire"] == SCENE, table[ISSUE_TIME].max()
    issues = table[ISSUE_TIME].nunique()
    which = f"{issues} outlooks, to" if issues > 1 else "The outlook of"
    yield f"{which} {last:%Y-%m-%d %H:%M} UTC, on new ground:"
    for hours, scenes in table[is_scene].groupby("hours"):
        total, mean = scenes.sum(numeric_only=True), scenes.mean(numeric_only=True)
        verdict = f" It {scenes['verdict'].iloc[0]}." if len(scenes) == 1 else ""
        expected, detected, new = total[["expected_km2", "detected_km2", "new_fires_km2"]]
        areas = f"expected {expected:,.1f} km², detected {detected:,.1f}"
        yield f"  Within {hours} hours: {areas}, and {new:,.1f} in new fires.{verdict}"
        if pd.notna(mean["ap"]):
            ours, blur, last_day = mean[["ap", "ap_blurred_history", "ap_persistence"]]
            baselines = f"blurred history {blur:.3f}; persistence {last_day:.3f}"
            yield f"    Average precision {ours:.3f}; {baselines}."
    fires = table[~is_scene & (table[ISSUE_TIME] == last)]
    fires = fires[fires["hours"] == fires["hours"].max()]
    if len(fires):
        yield f"The largest fires within {fires['hours'].max()} hours, in km²:"
    size = fires[["expected_km2", "detected_km2"]].max(axis=1)
    for fire in fires.loc[size.nlargest(LISTED_FIRES).index].itertuples():
        expected = f"{fire.expected_km2:,.1f} ({fire.low_km2:,.1f} to {fire.high_km2:,.1f})"
        detected = f"{fire.detected_km2:,.1f}"
        became = f" It became {fire.later_id}." * (fire.later_id != fire.fire)
        yield f"  {fire.fire}: expected {expected}, detected {detected}. It {fire.verdict}.{became}"
