"""Forecast the days after a cube's last."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import Day, end_of_data, parse_day
from wfxr.cube.detections import table_of
from wfxr.cube.environment.forcing import has_wind
from wfxr.cube.environment.water import OPEN_WATER, water_over
from wfxr.cube.gaps import stopping_early
from wfxr.cube.results import ISSUE_TIME, validity
from wfxr.cube.schema import DAY, DIMS, as_seen, standardise, with_notes, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import DETECTIONS
from wfxr.cube.windows.window import Window
from wfxr.errors import CubeError, ModelError
from wfxr.fires.perimeters import ISLAND, enclosed
from wfxr.fires.static import static_map
from wfxr.inference.checks import check_fit, check_members, crs_notes
from wfxr.inference.results import as_hindcasts, days_used, labelled
from wfxr.inference.scenes import Scene
from wfxr.inference.tiles import Tiled
from wfxr.models.contract import Output, Question, Reads, Request, answering, days_ahead
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.sources.weather.cubes import wind_notes

LONG_NAMES = {
    "fire_probability": "probability that VIIRS detects fire in the pixel during the UTC day",
    "new_fire_probability": "fire_probability where no fire was detected {before}, else 0",
    "fire_probability_std": "standard deviation of fire_probability over the members",
    "member_probability": "fire_probability given one drawn history",
}
SEEN_ATTRS = {"long_name": "days from the pixel's last view to the last day used", "units": "1"}


def forecast(
    ds: xr.Dataset,
    model: ModelLike | None = None,
    *,
    days: int = 1,
    members: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    cube = standardise(ds)
    return _forecast(cube, load_model(model), cube.indexes["time"][-1], days, members, seed)


def hindcast(
    ds: xr.Dataset,
    start: Day,
    end: Day | None = None,
    model: ModelLike | None = None,
    *,
    days: int = 1,
) -> xr.Dataset:
    cube = as_seen(standardise(ds))  # a reconstruction has drawn on later days
    loaded, known = load_model(model), cube.indexes["time"]
    first, last = parse_day(start), known[-1] if end is None else parse_day(end)
    if not known[0] <= first <= last <= known[-1]:
        raise CubeError(
            f"{first:%Y-%m-%d} to {last:%Y-%m-%d} does not lie within the data's days, "
            f"{known[0]:%Y-%m-%d} to {known[-1]:%Y-%m-%d}."
        )
    each = [_forecast(cube, loaded, day, days, None, 0) for day in pd.date_range(first, last)]
    return as_hindcasts(each)


def _probabilities(
    cube: xr.Dataset,
    model: Model,
    issued: pd.Timestamp,
    request: Request,
) -> Any:
    """The requested outputs over the requested area, as (output, y, x)."""
    assert request.area
    predictor = model.predictor(Tiled, draws=request.member is not None)
    block = partial(_predict, outputs=request.outputs, seed=request.seed, member=request.member)
    halo = predictor.receptive_field(request.outputs)
    scene = Scene.of(cube, predictor.reads, issued)
    return scene.map_blocks(block, model, len(request.outputs), request.area, halo)


def _forecast(
    cube: xr.Dataset, model: Model, last: pd.Timestamp, days: int, members: int | None, seed: int
) -> xr.Dataset:
    _check(cube, model, last, days, members)
    issued, asked = (last + DAY).as_unit("ns"), without_margin(cube)
    grid, used = Grid.of(asked), days_used(cube, model.daily_stages[-1], issued)
    request = Request(days_ahead(days), grid.box, seed)
    alone = Model(model.name, forecaster=model.forecaster)
    layers: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    if "member" in cube.dims or members is not None:
        if members is None:
            coords["member"] = cube.variables["member"]
            histories = (cube.isel(member=n) for n in range(cube.sizes["member"]))
            each = [_probabilities(history, alone, issued, request) for history in histories]
        else:
            coords["member"] = np.arange(members)
            requests = (Request(request.outputs, grid.box, seed, n) for n in range(members))
            each = [_probabilities(as_seen(cube), model, issued, one) for one in requests]
        drawn = np.stack(each)
        probability = drawn.mean(axis=0)
        layers = {"member_probability": drawn, "fire_probability_std": drawn.std(axis=0)}
    elif answering(Question.FILLED, alone.predictor().gives):  # it copes with holes itself
        probability = _probabilities(as_seen(cube), model, issued, request)
    else:  # a cube that has been reconstructed is taken as it is
        probability = _probabilities(cube, alone if "observed" in cube else model, issued, request)

    views = Reads(len(used), ("active_fire", "burn_day"))
    seen = Scene.of(as_seen(cube).isel(member=0, missing_dims="ignore"), views, issued)
    (unburned,), (age,) = (seen.map_blocks(f, model, 1, grid.box, 0) for f in (_unburned, _age))
    layers = {
        "fire_probability": probability,
        "new_fire_probability": probability * unburned,
    } | layers
    before = "before" if "burn_day" in cube else f"since {used[0]:%Y-%m-%d}"
    variables: dict[str, Any] = {
        name: (
            ("member", *DIMS)[-data.ndim :],
            data.astype("float32"),
            {"long_name": LONG_NAMES[name].format(before=before), "units": "1"},
        )
        for name, data in layers.items()
    }
    variables["days_since_seen"] = ("y", "x"), age, SEEN_ATTRS
    if "static_source" in cube:
        static, table = asked["static_source"].variable, table_of(cube)
        if table is not None and table.sizes[DETECTIONS]:  # the cube's own map knows later rows
            static = static_map(table, issued, grid)
        variables["static_source"] = static if seen.lazy else static.compute()
    result = labelled(variables, coords | _times(used[-1], days), asked, grid, model, used)
    result.attrs[ISSUE_TIME] = f"{min(end_of_data(cube), issued):%Y-%m-%dT%H:%M:%SZ}"
    return with_notes(result.assign_attrs(validity(result)), *_notes(cube, model, issued))


def _check(
    cube: xr.Dataset, model: Model, last: pd.Timestamp, days: int, members: int | None
) -> None:
    predictor = model.predictor(draws=members is not None)
    check_fit(cube, predictor.reads, model.name)
    check_members(cube, members)
    stage, length = model.daily_stages[-1], cube.indexes["time"].get_loc(last) + 1
    if not 1 <= days <= (leads := len(answering(Question.DAY, stage.gives))):
        raise ModelError(f"The model {model.name} forecasts 1 to {leads} days, not {days}.")
    if length < stage.reads.days and not stage.reads.takes_unseen:
        raise ModelError(
            f"The model {model.name} needs {stage.reads.days} days, but there are {length}. "
            "The default model takes a history of any length."
        )
    if members is None and len(model.daily_stages) > 1 and not model.fills_first:
        raise ModelError(
            f"{model.name}: a joint model copes with holes itself, so another reconstructor "
            "serves only to draw members. Leave it out, or pass --members."
        )


def _predict(
    model: Model,
    window: Window,
    core: Box,
    *,
    outputs: tuple[Output, ...],
    seed: int,
    member: int | None,
) -> np.ndarray:
    predictor = model.predictor(Tiled, draws=member is not None)
    if not predictor.reads.takes_unseen and window.unseen().any():
        raise ModelError(
            f"The model {model.name} cannot take unseen pixels. Call ds.fire.reconstruct() first, "
            "or give it a reconstructor with a second --model."
        )
    probability = predictor.predict([window], Request(outputs, core, seed, member))[0]
    if getattr(model.daily_stages[-1].network, "knows_water", False) and probability.any():
        _clear_open_water(probability, window, core)
    return probability


def _clear_open_water(probability: np.ndarray, window: Window, core: Box) -> None:
    """Ground inside a perimeter is no open water, whatever the map says."""
    box = Box.around(*np.nonzero(probability.any(axis=0))).moved(core.top, core.left)
    if (wet := water_over(window.environment.grid, box) == OPEN_WATER).any():
        around, seen = box.pad(ISLAND), np.zeros(box.pad(ISLAND).shape, bool)
        assert window.detections is not None
        rows = window.detections.until(window.issued).within(around)
        seen[rows.row - around.top, rows.col - around.left] = True
        probability[:, *box.within(core)] *= ~wet | enclosed(seen)[box.within(around)]


def _unburned(_: Model, window: Window, core: Box) -> np.ndarray:
    """1 where no fire was detected on the window's days, or on any before that the cube knows."""
    unburned = np.ones((1, *core.shape), "float32")
    rows, cols = window.burning(len(window.days))
    unburned[0, rows - core.top, cols - core.left] = 0
    if "burn_day" in window:
        unburned[window["burn_day"][-1:] < window.days.start] = 0
    return unburned


def _age(_: Model, window: Window, core: Box) -> np.ndarray:
    """The days since each pixel was last seen; NaN if it was not."""
    unseen = window.unseen()
    age = np.full(unseen.shape[1:], np.nan, "float32")
    for day, hidden in enumerate(unseen):
        np.copyto(age, len(unseen) - 1 - day, where=~hidden)
    return np.broadcast_to(age, (1, *core.shape))


def _times(last: pd.Timestamp, days: int) -> dict[str, Any]:
    periods = pd.to_timedelta(np.arange(days) + 1, "D").as_unit("ns")
    reference = {"standard_name": "forecast_reference_time", "long_name": "last day used"}
    return {
        "time": (
            "time",
            last + periods,
            {"standard_name": "time", "long_name": "UTC day forecast"},
        ),
        "forecast_reference_time": ("time", [last] * days, reference),
        "forecast_period": ("time", periods, {"standard_name": "forecast_period"}),
    }


def _notes(cube: xr.Dataset, model: Model, issued: pd.Timestamp) -> list[str]:
    reads = model.daily_stages[-1].reads
    variables, notes = reads.variables, crs_notes(cube, reads)
    if reason := stopping_early(cube).get(issued - DAY):
        if "observed_until" in variables:
            notes.append(f"The last day's {reason}. The model allows for that.")
        else:
            notes.append(f"The last day's {reason}. This model ignores that, and may be too low.")
    if has_wind(cube) and "u10" in variables:
        notes += wind_notes(cube, issued)[1]
    elif has_wind(cube):
        notes.append(f"The model {model.name} reads no wind. The default one does.")
    return notes
