"""The outlook: the probability that ground has burned by each horizon."""

from collections.abc import Iterator, Sequence

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from wfxr.cube.blocks import view
from wfxr.cube.clock import HOUR, Time, end_of_data, hours_of, parse_time, times_of
from wfxr.cube.environment.forcing import has_wind
from wfxr.cube.environment.shapes import BARRIERS, count_ignitions
from wfxr.cube.pixels import painted
from wfxr.cube.results import (
    FIRE_ID,
    FIRE_ID_ATTRS,
    LAST_LOOKS,
    OUTLOOK,
    SINCE_FIRE,
    UNKNOWN,
    validity,
)
from wfxr.cube.schema import as_observed, with_notes, without_margin
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.space.projection import outline
from wfxr.errors import CubeError, ModelError
from wfxr.fires.coverage import Coverage, coverage_of
from wfxr.fires.spread import Spread
from wfxr.fires.tracked import tracked
from wfxr.fires.unknown import unknown_map, unknown_squares
from wfxr.inference.checks import check_fit, crs_notes
from wfxr.inference.results import as_hindcasts, days_used, labelled
from wfxr.inference.spread import spread_of
from wfxr.models.contract import Reads
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.sources.weather.cubes import wind_notes

ATTRS = {"long_name": "probability that the ground has burned within the horizon", "units": "1"}
SINCE_ATTRS = {"long_name": "hours since fire was last seen, rounded up to 12", "units": "h"}
UNKNOWN_ATTRS = {"long_name": "1 if unseen for a day, or in reach of a fire that is"}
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
    each = [outlook_of(cube, loaded, time, tracked(cube, time))[1] for time in times]
    if not any(layer.chunks for layer in cube.data_vars.values() if "x" in layer.dims):
        each = [one.compute(scheduler="synchronous") for one in each]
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
            f"after {times[-1]:%Y-%m-%d %H:%M} UTC, from a run that had appeared by then. Unless "
            "the issue time is now, that is a run at least 5.5 hours older. Give such weather, a "
            "later issue time (--as-of), or no weather."
        )
    return times


def outlook_of(
    cube: xr.Dataset, model: Model, issued: pd.Timestamp, fires: Delayed
) -> tuple[Spread, xr.Dataset]:
    """The outlook of a cube's `TrackedFires`: its lazy table, and the raster that shows it."""
    if (stage := model.outlook) is None or model.fills_first:
        raise ModelError(
            f"The model {model.name} forecasts whole days only. For an outlook, use the bundled "
            "default model, or train the architecture outlook."
        )
    if count_ignitions(cube) and not stage.reads.by_fire:
        raise ModelError(f"The model {model.name} cannot start from an ignition. Use the default.")
    check_fit(cube, stage.reads, model.name)
    spread = spread_of(cube, model, issued, fires.active)
    grid, unknown = spread.grid, dask.delayed(unknown_squares, pure=True)(fires)
    squares = dict.fromkeys(grid.box.blocks(CHUNK), unknown)
    since = painted(fires.hours_since_fire, grid.box, "float32", np.nan)
    layers = {
        OUTLOOK.variable: (("horizon", "y", "x"), spread.probability(), ATTRS),
        FIRE_ID: (("y", "x"), spread.fire_id(), FIRE_ID_ATTRS),
        SINCE_FIRE: (("y", "x"), since, SINCE_ATTRS),
        UNKNOWN: (("y", "x"), view(unknown_map, squares, "uint8"), UNKNOWN_ATTRS),
    }
    if "static_source" in cube:
        static = painted(fires.static_heat, grid.box, "uint8")
        layers["static_source"] = ("y", "x"), static, cube["static_source"].attrs
    horizons = pd.TimedeltaIndex([hours * HOUR for hours in spread.hours]).as_unit("ns")
    coords = {
        "horizon": ("horizon", horizons, {"standard_name": "forecast_period"}),
        "issue_time": ((), issued.as_unit("ns"), {"standard_name": "forecast_reference_time"}),
    }
    looks = dask.delayed(_last_looks, pure=True)(coverage_of(cube, issued), grid, hours_of(issued))
    for number, (name, attrs) in enumerate(LAST_LOOKS.items()):
        coords[name] = (), da.from_delayed(looks[number], (), "M8[ns]"), attrs
    used = days_used(cube, stage, issued)
    result = labelled(layers, coords, without_margin(cube), grid, model, used)
    wind = {"weather": cube.attrs.get("weather", "as given")} if has_wind(cube) else {}
    notes = [*wind_notes(cube, issued)[1], *_notes(cube, model, stage.reads)]
    return spread, with_notes(result.assign_attrs(validity(result) | wind), *notes)


def _last_looks(coverage: Coverage, grid: Grid, now: float) -> np.ndarray:
    """Until when VIIRS and the scans had seen any of the grid; NaT if they never had."""
    hours = np.array([coverage.over(grid.box).max(), -np.inf])
    if coverage.scans:
        hours[1] = coverage.scans.last_scan(outline(grid.lonlat_bounds), now)
    return times_of(np.where(np.isfinite(hours), hours, np.nan))


def _notes(cube: xr.Dataset, model: Model, reads: Reads) -> Iterator[str]:
    yield from crs_notes(cube, reads)
    if not reads.by_fire:
        yield OF_DETECTIONS.format(model.name)
    daily = dict.fromkeys(f.name for stage in model.daily_stages for f in stage.features)
    if unread := [name for name in daily if name not in reads.variables]:
        yield (
            f"Only the daily forecast of {model.name} reads {', '.join(unread)}. "
            "For an outlook that does, train the architecture outlook."
        )
    if BARRIERS in cube.dims:
        yield f"WHAT-IF: {cube.sizes[BARRIERS]:,} barrier(s) are assumed to hold."
    if count := count_ignitions(cube):
        yield f"WHAT-IF: {count:,} fire(s) are assumed to start now, and not to be caught."
