"""The outlook: the probability that ground has burned by each horizon."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, end_of_data, parse_time
from wfxr.cube.environment.forcing import has_wind
from wfxr.cube.environment.shapes import BARRIERS
from wfxr.cube.results import FIRE_ID, FIRE_ID_ATTRS, OUTLOOK, SINCE_FIRE, validity
from wfxr.cube.schema import as_observed, has_box, with_notes, without_margin
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import is_uniform, painted, pixels_where
from wfxr.cube.variables import DETECTIONS
from wfxr.errors import CubeError, ModelError
from wfxr.fires.burning import Burning
from wfxr.fires.tracked import tracked
from wfxr.inference.checks import check_fit
from wfxr.inference.results import as_hindcasts, days_used, labelled
from wfxr.inference.scenes import Scene
from wfxr.inference.spread import spread
from wfxr.models.contract import Question, answering
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.outlook import OutlookStage
from wfxr.sources.weather.cubes import wind_notes

ATTRS = {"long_name": "probability that the ground has burned within the horizon", "units": "1"}
SINCE_ATTRS = {"long_name": "hours since fire was last seen, rounded up to 12", "units": "h"}
OF_DETECTIONS = (
    "The model {} learned where VIIRS will detect fire, which is less than the ground that burns, "
    "so its areas are too small. The default model forecasts burned ground."
)


def outlook(
    ds: xr.Dataset, model: ModelLike | None = None, *, as_of: Time | Sequence[Time] | None = None
) -> xr.Dataset:
    """See `ds.fire.outlook`."""
    cube, loaded = as_observed(ds), load_model(model)
    several = np.ndim(as_of) > 0  # type: ignore[arg-type]
    times = issue_times(cube, list(as_of) if several else [as_of])  # type: ignore[arg-type, list-item]
    each = [outlook_of(cube, loaded, time, tracked(cube, time).burning) for time in times]
    if not several:
        return each[0]
    notes = dict.fromkeys(note for one in each for note in one.attrs.get("notes", "").splitlines())
    return with_notes(as_hindcasts(each).assign_attrs(notes=""), *notes)


def issue_times(cube: xr.Dataset, given: Sequence[Time | None]) -> list[pd.Timestamp]:
    start, end = cube.indexes["time"][0], end_of_data(cube)
    times = [end if time is None else parse_time(time) for time in given]
    if not times or not start < min(times) <= max(times) <= end:
        raise CubeError(
            f"An issue time must lie within the data, which run from {start:%Y-%m-%d %H:%M} to "
            f"{end:%Y-%m-%d %H:%M} UTC. To say that FIRMS files are complete until later, pass "
            "as_of to open_firms."
        )
    if has_wind(cube) and not any(wind_notes(cube, time)[0] for time in times):
        raise CubeError(
            f"The weather ({cube.attrs.get('weather', 'as given')}) has no wind for the hours "
            f"after {times[-1]:%Y-%m-%d %H:%M} UTC, from a run that had appeared by then. Give "
            "weather that has, or none."
        )
    return times


def outlook_of(cube: xr.Dataset, model: Model, issued: pd.Timestamp, burning: Any) -> xr.Dataset:
    """`burning` is the cube's `Burning` at that time, delayed."""
    if (stage := model.outlook) is None or model.fills_first:
        raise ModelError(
            f"The model {model.name} forecasts whole days only. For an outlook, use the bundled "
            "default model, or train the architecture outlook."
        )
    check_fit(cube, reads := stage.reads, model.name)
    notes = wind_notes(cube, issued)[1]
    if isinstance(stage, OutlookStage):  # its rows are those of the fires
        reads = replace(reads, variables=tuple(k for k in reads.variables if k != DETECTIONS))
    else:
        notes.append(OF_DETECTIONS.format(model.name))
    if unread := [
        f.name for one in model.daily_stages for f in one.features if f.name not in reads.variables
    ]:
        notes.append(
            f"Only the daily forecast of {model.name} reads {', '.join(dict.fromkeys(unread))}. "
            "For an outlook that does, train the architecture outlook."
        )
    outputs, asked = answering(Question.WITHIN, stage.gives), without_margin(cube)
    grid = Grid.of(asked)
    grid = grid if has_box(cube) else grid.over(grid.box.pad(stage.longest_run(outputs)))

    scene, halo = Scene.of(cube, reads, issued), stage.receptive_field(outputs)
    planes = replace(scene, lazy=True).map_blocks(
        spread, model, len(outputs) + 1, grid.box, halo, burning
    )
    ids = da.map_blocks(_ids, planes[-1], burning, meta=np.empty((0, 0), "int64"))

    def marked(table: str, background: np.generic) -> da.Array:
        # Dask would otherwise paint all blocks last, and hold the network's until then.
        return painted(burning, grid.box, background, attrgetter(table), ids.rechunk(CHUNK))

    since = marked("hours_since_fire", np.float32("nan"))
    layers = {
        OUTLOOK.variable: (("horizon", "y", "x"), planes[:-1], ATTRS),
        FIRE_ID: (("y", "x"), ids, FIRE_ID_ATTRS),
        SINCE_FIRE: (("y", "x"), since, SINCE_ATTRS),
    }
    if "static_source" in cube:
        static = marked("static_heat", np.uint8(0))
        layers["static_source"] = ("y", "x"), static, cube["static_source"].attrs
    horizons = pd.TimedeltaIndex([output.step * HOUR for output in outputs]).as_unit("ns")
    coords = {
        "horizon": ("horizon", horizons, {"standard_name": "forecast_period"}),
        "issue_time": ((), issued.as_unit("ns"), {"standard_name": "forecast_reference_time"}),
    }
    if BARRIERS in cube.dims:
        notes.append(f"WHAT-IF: {cube.sizes[BARRIERS]:,} barrier(s) are assumed to hold.")
    result = labelled(layers, coords, asked, grid, model, days_used(cube, stage, issued))
    wind = {"weather": cube.attrs.get("weather", "as given")} if has_wind(cube) else {}
    result = with_notes(result.assign_attrs(validity(result) | wind), *notes)
    return result if scene.lazy else result.compute(scheduler="synchronous")


def _ids(fire: np.ndarray, burning: Burning) -> np.ndarray:
    if is_uniform(fire):
        return np.broadcast_to(burning.ids_of(int(fire.flat[0]) - 1), fire.shape)  # type: ignore[arg-type]
    ids, at = np.zeros(fire.shape, "int64"), pixels_where(fire > 0)
    ids[at] = burning.ids_of(fire[at].astype(int) - 1)
    return ids
