"""Forecast the days after a cube's last."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.days import Day, parse_day
from wfxr.cube.gaps import cut_short, thin_days_of
from wfxr.cube.grid import refresh_transform
from wfxr.cube.schema import DAY, DIMS, as_seen, standardise, with_notes
from wfxr.errors import CubeError, ModelError
from wfxr.inference.checks import check_fit
from wfxr.inference.histories import History
from wfxr.inference.reconstruction import reconstruct
from wfxr.inference.scenes import detections_behind, map_blocks
from wfxr.inference.tiles import Request, run_block
from wfxr.io.archive import as_archive
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.stage import Stage
from wfxr.version import __version__

LONG_NAMES = {
    "fire_probability": "chance that VIIRS detects fire in the pixel during the UTC day",
    "new_fire_probability": "fire_probability where no fire was detected since {since}, else 0",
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
    skip: bool = True,
) -> xr.Dataset:
    cube = standardise(ds)
    return _forecast(cube, load_model(model), cube.sizes["time"] - 1, days, members, seed, skip)


def hindcast(
    ds: xr.Dataset,
    start: Day,
    end: Day | None = None,
    model: ModelLike | None = None,
    *,
    days: int = 1,
) -> xr.Dataset:
    # A reconstruction has drawn on later days.
    cube, loaded = as_seen(standardise(ds)), load_model(model)
    known = cube.indexes["time"]
    first, last = parse_day(start), known[-1] if end is None else parse_day(end)
    if not known[0] <= first <= last <= known[-1]:
        raise CubeError(
            f"{first:%Y-%m-%d} to {last:%Y-%m-%d} does not lie within the data's days, "
            f"{known[0]:%Y-%m-%d} to {known[-1]:%Y-%m-%d}."
        )
    issued = range(known.get_loc(first), known.get_loc(last) + 1)
    each = [as_archive(_forecast(cube, loaded, day, days, None, 0, True)) for day in issued]
    options: Any = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    return xr.concat(each, "forecast_reference_time", combine_attrs="drop_conflicts", **options)


def validity(days: pd.Index) -> dict[str, str]:
    start, end = days[0], days[-1] + DAY
    return {"valid_from": f"{start:%Y-%m-%dT%H:%MZ}", "valid_until": f"{end:%Y-%m-%dT%H:%MZ}"}


def _forecast(
    cube: xr.Dataset, model: Model, last: int, days: int, members: int | None, seed: int, skip: bool
) -> xr.Dataset:
    stage = _forecaster(model, cube, last, days)
    used = cube.indexes["time"][max(last + 1 - stage.traits.history, 0) : last + 1]
    if members is not None and model.reconstructor is None:
        raise ModelError(f"Members are drawn by a reconstructor. Give one beside {model.name}.")
    if members is None and stage.role == "joint" and model.reconstructor not in (None, stage):
        raise ModelError(
            f"{model.name}: a joint model copes with holes itself, so another reconstructor "
            "serves only to draw members. Leave it out, or pass --members."
        )
    two_stages = model.reconstructor and stage.role != "joint" and "observed" not in cube
    if members is not None or two_stages:
        past = cube.isel(time=slice(last + 1))
        cube = reconstruct(past, model, members=members, seed=seed, last_days=len(used))
        last = len(used) - 1
    elif stage.role == "joint" and "member" not in cube.dims:
        cube = as_seen(cube)

    request = Request(slice(stage.traits.filled, stage.traits.filled + days), skip=skip)
    block = partial(_block, request=request, name=model.name)
    if "member" in cube.dims:
        histories = (cube.isel(member=n) for n in range(cube.sizes["member"]))
        each = np.stack([map_blocks(block, days + 2, h, stage, last) for h in histories])
        planes, drawn = each.mean(axis=0), each[:, :days]
        layers = {"member_probability": drawn, "fire_probability_std": drawn.std(axis=0)}
    else:
        planes, layers = map_blocks(block, days + 2, cube, stage, last), {}
    chance, (burned, age) = planes[:days], planes[days:]
    if "observed" in cube:  # the stage was shown guesses, which are not views
        seen = as_seen(cube).active_fire.isel(member=0, missing_dims="ignore").sel(time=used).data
        burned, age = (seen == 1).any(axis=0), _age(np.isnan(seen))
    layers = {"fire_probability": chance, "new_fire_probability": chance * (1 - burned), **layers}

    since = cube.indexes["time"][0] if detections_behind(cube, stage) else used[0]
    result = _labelled(layers, cube, used[-1], since)
    result["days_since_seen"] = ("y", "x"), age, SEEN_ATTRS
    if "static_source" in cube:
        result["static_source"] = cube["static_source"].variable
    result.attrs = {
        key: cube.attrs[key]
        for key in ("source", "satellites", "simulated", "notes")
        if key in cube.attrs
    }
    result.attrs |= {
        "wfxr_version": __version__,
        "model": model.name,
        "model_sha256": model.digest,
        "days_used": f"{used[0]:%Y-%m-%d}/{used[-1]:%Y-%m-%d}",
        **validity(result.indexes["time"]),
    }
    return with_notes(refresh_transform(result), *_gap_notes(cube, stage, used))


def _forecaster(model: Model, cube: xr.Dataset, last: int, days: int) -> Stage:
    if (stage := model.forecaster) is None:
        raise ModelError(f"The model {model.name} reconstructs, but does not forecast.")
    check_fit(cube, stage, model.name)
    traits = stage.traits
    if not 1 <= days <= traits.leads:
        raise ModelError(f"The model {model.name} forecasts 1 to {traits.leads} days, not {days}.")
    if last + 1 < traits.history and not traits.takes_unseen:
        raise ModelError(
            f"The model {model.name} needs {traits.history} days, but there are {last + 1}. "
            "The default model takes a history of any length."
        )
    return stage


def _block(stage: Stage, history: History, *, request: Request, name: str) -> np.ndarray:
    """The probabilities, then whether each pixel has burned, then the days since it was seen."""
    unseen, core = history.unseen(), history.place.core
    if not stage.traits.takes_unseen and unseen.any():
        raise ModelError(
            f"The model {name} cannot take unseen pixels. Call ds.fire.reconstruct() first, or "
            "give it a reconstructor with a second --model."
        )
    chance = run_block(stage, history, request)
    age = np.broadcast_to(_age(unseen), history.place.grid.shape)
    return np.concatenate([chance, history.burned_before()[None, *core], age[None, *core]])


def _age(unseen: Any) -> Any:
    """The days since each pixel was last seen; NaN if it was not."""
    age: Any = np.float32("nan")
    for day, hidden in enumerate(unseen):
        age = np.where(hidden, age, np.float32(len(unseen) - 1 - day))
    return age


def _labelled(
    layers: dict, cube: xr.Dataset, issued: pd.Timestamp, since: pd.Timestamp
) -> xr.Dataset:
    periods = pd.to_timedelta(np.arange(len(layers["fire_probability"])) + 1, "D").as_unit("ns")
    kept = [name for name in ("member", "y", "x", cube.rio.grid_mapping) if name in cube.variables]
    coords = {name: cube.variables[name] for name in kept} | {
        "time": ("time", issued + periods, {"long_name": "UTC day forecast"}),
        "forecast_reference_time": (
            "time",
            [issued] * len(periods),
            {"long_name": "last day used"},
        ),
        "forecast_period": ("time", periods, {"standard_name": "forecast_period"}),
    }
    variables = {
        name: (
            ("member", *DIMS)[-data.ndim :],
            data.astype("float32"),
            {"long_name": LONG_NAMES[name].format(since=f"{since:%Y-%m-%d}"), "units": "1"},
        )
        for name, data in layers.items()
    }
    result = xr.Dataset(variables, coords)
    return (
        result.rio.write_grid_mapping(cube.rio.grid_mapping, inplace=True)
        if cube.rio.crs
        else result
    )


def _gap_notes(cube: xr.Dataset, stage: Stage, used: pd.DatetimeIndex) -> list[str]:
    notes, thin, short = [], thin_days_of(cube), cut_short(cube)
    for day in [day for day in used[-3:] if day in thin and day not in short]:
        notes.append(
            f"{day:%Y-%m-%d} looks incomplete: {thin[day]}. Unless the fires died down, the "
            f"forecast may be too low; --lost-day {day:%Y-%m-%d} treats the day as unseen."
        )
    if used[-1] in short:
        knows = any(feature.name == "observed_until" for feature in stage.features)
        effect = (
            "The model allows for that" if knows else "This model ignores that, and may be too low"
        )
        notes.append(f"The last day's {short[used[-1]]}. {effect}.")
    return notes
