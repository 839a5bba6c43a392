"""The outlook: where fire will be detected between the issue time and each horizon."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, end_of_data, parse_time
from wfxr.cube.forcing import has_wind
from wfxr.cube.results import SINCE_FIRE, validity
from wfxr.cube.schema import as_seen, has_box, standardise, with_notes, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.cube.weather import wind_notes
from wfxr.cube.windows.half_days import STEP, Detections
from wfxr.cube.windows.window import NAN, Window
from wfxr.errors import CubeError, ModelError
from wfxr.inference.checks import check_fit
from wfxr.inference.forecasting import probabilities
from wfxr.inference.results import as_hindcasts, days_used, labelled
from wfxr.inference.scenes import Scene
from wfxr.models.contract import Question, Reads, Request, answering
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model

ATTRS = {
    "long_name": "probability that VIIRS detects fire in the pixel within the horizon",
    "units": "1",
}
SINCE_ATTRS = {"long_name": "hours since fire was last seen, rounded up to 12", "units": "h"}
TIMES = ("active_fire", "detection_time", "night_time", "afternoon_time")


def outlook(
    ds: xr.Dataset, model: ModelLike | None = None, *, as_of: Time | Sequence[Time] | None = None
) -> xr.Dataset:
    """See `ds.fire.outlook`."""
    cube, loaded = as_seen(standardise(ds)), load_model(model)
    if "member" in cube.dims:
        cube = cube.isel(member=0, drop=True)  # as seen, they are all the same
    if not answering(Question.WITHIN, loaded.predictor().gives) or loaded.fills_first:
        raise ModelError(
            f"The model {loaded.name} forecasts whole days only. For an outlook, use the bundled "
            "default model, or train the architecture joint."
        )
    check_fit(cube, loaded.predictor().reads, loaded.name)
    several = np.ndim(as_of) > 0  # type: ignore[arg-type]
    times = _issue_times(cube, list(as_of) if several else [as_of])  # type: ignore[arg-type, list-item]
    winds = [wind_notes(cube, time) for time in times]
    if has_wind(cube) and not any(covered for covered, _ in winds):
        raise CubeError(
            f"The weather ({cube.attrs.get('weather', 'as given')}) has no wind for the hours "
            f"after {times[-1]:%Y-%m-%d %H:%M} UTC, from a run that had appeared by then. Give "
            "weather that has, or none."
        )
    each = [
        with_notes(_outlook(cube, loaded, time), *notes)
        for time, (_, notes) in zip(times, winds, strict=True)
    ]
    if not several:
        return each[0]
    notes = dict.fromkeys(note for _, notes in winds for note in notes)
    hindcasts = as_hindcasts(each)
    return with_notes(hindcasts.assign_attrs(notes=cube.attrs.get("notes", "")), *notes)


def _issue_times(cube: xr.Dataset, given: Sequence[Time | None]) -> list[pd.Timestamp]:
    start, end = cube.indexes["time"][0], end_of_data(cube)
    times = [end if time is None else parse_time(time) for time in given]
    if not times or not start < min(times) <= max(times) <= end:
        raise CubeError(
            f"An issue time must lie within the data, which run from {start:%Y-%m-%d %H:%M} to "
            f"{end:%Y-%m-%d %H:%M} UTC. To say that FIRMS files are complete until later, pass "
            "as_of to open_firms."
        )
    return times


def _outlook(cube: xr.Dataset, model: Model, issued: pd.Timestamp) -> xr.Dataset:
    stage, asked = model.stages[-1], without_margin(cube)
    outputs, grid = answering(Question.WITHIN, stage.gives), Grid.of(asked)
    margin = 0 if has_box(cube) else stage.longest_run(outputs)
    grid = grid.over(grid.box.pad(margin)) if margin else grid
    probability = probabilities(cube, model, issued, Request(outputs, grid.box))
    horizons = pd.TimedeltaIndex([output.step * HOUR for output in outputs]).as_unit("ns")
    coords = {
        "horizon": ("horizon", horizons, {"standard_name": "forecast_period"}),
        "issue_time": ((), issued.as_unit("ns"), {"standard_name": "forecast_reference_time"}),
    }
    used = days_used(cube, model, issued)
    (since,) = Scene.of(cube, Reads(len(used), TIMES), issued).map_blocks(
        _hours_since_fire, model, 1, grid.box, margin
    )
    layers = {
        "burn_probability": (("horizon", "y", "x"), probability, ATTRS),
        SINCE_FIRE: (("y", "x"), since, SINCE_ATTRS),
    }
    result = labelled(layers, coords, asked, grid, model, used)
    wind = {"weather": cube.attrs.get("weather", "as given")} if has_wind(cube) else {}
    return result.assign_attrs(validity(result) | wind)


def _hours_since_fire(_: Model, window: Window, core: Box) -> np.ndarray:
    """In the model's own steps, which do not depend on where UTC midnight cuts the days."""
    if not len(window.detected()[0]):
        return np.broadcast_to(NAN, (1, *core.shape))
    if "detection_time" not in window:  # then a day counts only once it is over
        window = window.history(len(window.days))
    found = Detections.of(window)
    row, col, steps = found.row + window.box.top, found.col + window.box.left, found.age // STEP + 1
    kept = core.holds(row, col) & (steps > 0) & (steps <= 2 * max(len(window.days) - 1, 1))
    since = np.full((1, *core.shape), NAN)
    np.fmin.at(since[0], (row[kept] - core.top, col[kept] - core.left), STEP * steps[kept])
    return since
