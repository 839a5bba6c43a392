"""Score several outlooks on equal terms: the same fires, issue times, horizons and pixels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, end_of_data, parse_time
from wfxr.cube.results import ISSUE_TIME, NEARLY_SURE, OUTLOOK, issue_time_of, single_outlook
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import Grid, on_grid_of
from wfxr.errors import CubeError, InputError, NoOverlapError, check_choice
from wfxr.evaluation.outlooks import SCENE
from wfxr.evaluation.protocol import refuse_trained
from wfxr.evaluation.scores import Scores
from wfxr.evaluation.verification import verify
from wfxr.inference.outlook import outlook
from wfxr.models.files import is_model, load_model
from wfxr.models.model import Model
from wfxr.products.reading import open_forecast
from wfxr.scheduling import Progress
from wfxr.sources.collections import Data, open_fires

MORNING = 6  # the solar hour of issue, after the night's overpass
BASELINES = {"blur": "ap_blurred_history", "persistence": "ap_persistence"}  # as `verify` has them
Rival = Model | list[xr.DataArray]  # or its rasters, each (horizon, y, x) of one issue time


def evaluate_outlooks(
    data: Data,
    outlooks: Any = "default",
    *,
    as_of: Sequence[Time] = (),
    reference: str = "blur",
    allow_trained: bool = False,
    device: str | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Score outlooks beside the baselines, over (model, hours, subset, metric).

    A window is one fire's cube at one issue time, scored as `ds.fire.verify` scores a scene. It
    counts only if every outlook answers for it.

    Args:
        data: The truth, and what the models read: whatever `open_fires` takes.
        outlooks: One, a list, or a dict by name. Each is a model; or rasters on any grid, with
            `burn_probability(horizon, y, x)` and the coordinate `issue_time`. Rasters are a
            dataset, a Zarr or NetCDF file, or a list of those.
        as_of: The issue times. By default the rasters', or else 06:00 solar time of each day.
        reference: The outlook or baseline over which `gain` is taken.
        allow_trained: Score a model even on fires that it was trained or validated on.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.
        progress: Is told the fires done, and their total.

    Returns:
        The metrics `ap` and `expected_over_burned`, in the same variables as `evaluate` gives.

    Examples:
        >>> scores = wfxr.evaluate_outlooks(ds, as_of=["2021-08-05T13:00"])
        >>> scores.model.values.tolist(), scores.hours.values.tolist()
        (['default', 'blur', 'persistence'], [12, 24])
    """
    rivals = {name: _opened(each, device) for name, each in _by_name(outlooks).items()}
    fires = open_fires(data)
    check_choice("reference", reference, [*rivals, *BASELINES])
    if not allow_trained:
        refuse_trained(fires, [rival for rival in rivals.values() if isinstance(rival, Model)])
    tables, reason = {}, None
    for number, fire in enumerate(fires):
        try:
            tables[number] = _verified(fire.cube(), rivals, as_of)
        except CubeError as error:
            reason = f"{fire.name}: {error}"
        if progress:
            progress(number + 1, len(fires))
    if not tables:
        raise InputError(f"There is nothing to score. {reason}")
    scores = _collected(pd.concat(tables, names=["fire"]), [f"{f.year}/{f.name}" for f in fires])
    if any(fire.attrs.get("simulated") for fire in fires):
        scores.attrs["simulated"] = "by wfxr.simulate"
    return scores.to_dataset(reference).squeeze("kind", drop=True).rename(eta="hours")


def _by_name(outlooks: Any) -> dict[str, Any]:
    """A list with a model in it holds rivals. Any other list holds one rival's rasters."""
    if isinstance(outlooks, dict):  # a dataset is a mapping too
        return outlooks
    are_rivals = isinstance(outlooks, list) and any(map(_is_model, outlooks))
    listed = outlooks if are_rivals else [outlooks]
    names = [
        Path(each).stem if isinstance(each, str | Path) else getattr(each, "name", "outlook")
        for each in listed
    ]
    if len(set(names)) < len(names):
        raise InputError(f"The outlooks share a name ({', '.join(names)}). Give a dict of them.")
    return dict(zip(names, listed, strict=True))


def _is_model(given: Any) -> bool:
    return isinstance(given, Model) or (isinstance(given, str | Path) and is_model(str(given)))


def _opened(given: Any, device: str | None) -> Rival:
    if _is_model(given):
        return load_model(given).on(device)
    listed = given if isinstance(given, list) else [given]
    return [raster for each in listed for raster in _rasters(each)]


def _rasters(ds: Any) -> Iterator[xr.DataArray]:
    if isinstance(ds, xr.DataArray):
        ds = ds.to_dataset(name=OUTLOOK.variable)
    elif not isinstance(ds, xr.Dataset):
        ds = xr.open_dataset(ds) if Path(ds).suffix == ".nc" else open_forecast(ds)
    if not ({ISSUE_TIME, "horizon"} <= set(ds.coords) and ds["horizon"].dtype.kind == "m"):
        raise InputError("Rasters need the coordinates issue_time, and horizon as timedeltas.")
    for issued in ds[ISSUE_TIME].values.flat:
        one = ds.sel({ISSUE_TIME: issued}) if ISSUE_TIME in ds.dims else ds
        yield single_outlook(one)[OUTLOOK.variable]


def _verified(cube: xr.Dataset, rivals: Mapping[str, Rival], as_of: Sequence[Time]) -> pd.DataFrame:
    """The scene's row from `verify` for each issue time and horizon that all the rivals have."""
    grid, days, tables = Grid.of(cube), cube.indexes["time"], {}
    longitude = np.nan_to_num(grid.orientation(grid.height // 2, grid.width // 2)[0])
    rasters = [raster for rival in rivals.values() if isinstance(rival, list) for raster in rival]
    times = {parse_time(time) for time in np.array(as_of, object).flat} or set(
        map(issue_time_of, rasters)
    )
    times = times or set(days[1:] + round(MORNING - longitude / 15) * HOUR)
    if not (inside := sorted(time for time in times if days[0] < time < end_of_data(cube))):
        raise CubeError("no issue time lies within its days.")
    for name, rival in rivals.items():
        if isinstance(rival, Model):
            maps = on_grid_of(cube, outlook(cube, rival, as_of=inside)[[OUTLOOK.variable]])
        else:
            maps = _regridded([each for each in rival if issue_time_of(each) in inside], grid)
        tables[name] = verify(maps, cube).xs(SCENE, level="fire")
    if (table := pd.concat(tables, axis=1, join="inner")).empty:
        raise CubeError("the outlooks share no issue time and horizon.")
    return table


def _regridded(rasters: Sequence[xr.DataArray], grid: Grid) -> xr.Dataset:
    """The rasters that overlap a grid, on it. A pixel has burned if any part of it has."""
    found = []
    for raster in rasters:
        with suppress(NoOverlapError):
            parts = [regrid.clip_to(layer, grid) for layer in raster]
            method = "max" if regrid.is_finer(source := Grid.of(parts[0]), grid) else "nearest"
            maps = np.nan_to_num([regrid.warp(part.values, source, grid, method) for part in parts])
            if not 0 <= maps.min() <= maps.max() <= 1:
                raise InputError(f"{OUTLOOK.variable} must lie between 0 and 1.")
            coords = {name: raster[name].variable for name in (ISSUE_TIME, "horizon")}
            found.append(xr.DataArray(maps.clip(max=NEARLY_SURE), coords, raster.dims))
    if not found:
        raise CubeError("no raster lies on it at those issue times.")
    joined = xr.concat(found, ISSUE_TIME, join="inner").groupby(ISSUE_TIME).max()
    return grid.label(joined.to_dataset(name=OUTLOOK.variable))


def _collected(table: pd.DataFrame, names: Sequence[str]) -> Scores:
    """From rows by fire, issue time and hours; and columns by rival and score."""
    scores, rivals, wide = Scores(), table.columns.unique(0), table.unstack("hours")
    fire, time = (wide.index.get_level_values(level) for level in ("fire", ISSUE_TIME))
    scores.windows.append(pd.DataFrame({"fire": np.take(names, fire), "time": time}))
    columns = {name: (name, "ap") for name in rivals}
    columns |= {name: (rivals[0], column) for name, column in BASELINES.items()}
    for (name, column), hours in product(columns.items(), wide.columns.unique("hours")):
        ratios = {"ap": (wide[*column, hours].fillna(0), wide[*column, hours].notna())}
        if name in rivals:
            areas = (wide[name, area, hours].fillna(0) for area in ("expected_km2", "detected_km2"))
            ratios["expected_over_burned"] = tuple(areas)
        scores.add((name, "outlook", hours), ratios)
    return scores
