"""The two kinds of result, which are drawn, written and archived alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, last_day_before, parse_time
from wfxr.cube.schema import DAY
from wfxr.cube.space.grid import north_up
from wfxr.cube.variables import KINDS, variables_of
from wfxr.errors import CubeError

ISSUE_TIME = "issue_time"  # up to which the data ran
SINCE_FIRE = "hours_since_fire"  # an outlook's map of the fire that it started from
UNKNOWN = "unknown"  # and of the ground on which it can call nothing safe
NEARLY_SURE = 0.9999  # only ground that has burned has a probability of 1
FIRE_ID = "fire_id"
FIRE_ID_ATTRS = {"long_name": "the fire that has burned the pixel or most threatens it; 0 for none"}
WHAT_IF = "what_if"  # a coordinate: 1 if a wind, barriers or ignitions were assumed
OF_DETECTIONS = "of_detections"  # a coordinate: 1 for an outlook that is not of burned ground
EXTENT = "extent"  # a coordinate of an archive on many grids: the bounds of each entry's own
LAST_LOOKS = {  # an outlook's coordinates, which are NaT for a source that it did not have
    "last_viirs_look": {"long_name": "until when VIIRS had seen any of the area"},
    "last_scan": {"long_name": "until when geostationary scans had seen any of the area"},
}
# What each entry of an archive records of itself.
FACTS = (
    ISSUE_TIME,
    "hindcast",
    WHAT_IF,
    OF_DETECTIONS,
    "model_sha256",
    "wfxr_version",
    "satellites",
    *LAST_LOOKS,
)


@dataclass(frozen=True)
class ResultKind:
    name: str
    variable: str
    step: str  # the dimension along which one result runs
    issued: str  # the two dimensions of an archive
    period: str

    def as_archive(self, result: xr.Dataset) -> xr.Dataset:
        """One result's probabilities, with the dimensions of an archive."""
        if self.issued in result.dims:
            return result
        if ISSUE_TIME in result.dims:
            return result.swap_dims({ISSUE_TIME: self.issued})
        if lacking := {self.issued, self.period} - set(result.coords):
            raise CubeError(
                f"The {self.name} needs the coordinate {' and '.join(sorted(lacking))}."
            )
        result = north_up(result)  # a NetCDF file's CRS is a data variable, and would be left out
        issued = result[self.issued].variable
        layers = result[[k for k in (self.variable, FIRE_ID) if k in result]].drop_vars(self.issued)
        if self.step != self.period and self.step in layers.dims:
            layers = layers.swap_dims({self.step: self.period}).drop_vars(self.step)
        if self.period in layers.coords and self.period not in layers.dims:  # one was selected
            maps = layers[self.variable].expand_dims(self.period)
            layers = layers.drop_vars([self.variable, self.period]).assign({self.variable: maps})
        layers = layers.expand_dims({self.issued: issued.values.ravel()[:1]})
        layers[self.issued].attrs = issued.attrs
        own = {k: v.data for k, v in layers.coords.items() if not v.dims}
        if text := layers.attrs.get(ISSUE_TIME):
            own[ISSUE_TIME] = np.datetime64(text.removesuffix("Z"), "ns")
        facts = own.keys() & set(FACTS)
        return layers.assign_coords({key: (self.issued, np.ravel(own[key])) for key in facts})

    def maps(self, result: xr.Dataset) -> xr.DataArray:
        """The probabilities of one result, as (step, y, x)."""
        if self.issued in result.dims or self.step not in result.coords:
            raise CubeError(f"This is an archive of many. Select one {self.issued} first.")
        maps = result[self.variable]
        return maps if self.step in maps.dims else maps.expand_dims(self.step)

    def spans(self, result: xr.Dataset) -> list[tuple[pd.Timestamp, pd.Timestamp]]:
        """For each step, the UTC times between which fire counts."""
        steps = np.atleast_1d(result[self.step].values)
        if self is FORECAST:
            return [(pd.Timestamp(day), pd.Timestamp(day + DAY)) for day in steps]
        issued = pd.Timestamp(result[self.issued].values[()])
        return [(issued, issued + horizon) for horizon in steps]

    def titles(self, result: xr.Dataset) -> list[str]:
        if self is FORECAST:
            return [f"Forecast for {start:%Y-%m-%d}" for start, _ in self.spans(result)]
        return [f"Within {(end - start) / HOUR:g} hours" for start, end in self.spans(result)]


FORECAST = ResultKind(
    "forecast", "fire_probability", "time", "forecast_reference_time", "forecast_period"
)
OUTLOOK = ResultKind("outlook", "burn_probability", "horizon", ISSUE_TIME, "horizon")


def kind_of(ds: xr.Dataset) -> ResultKind | None:
    return next((kind for kind in (FORECAST, OUTLOOK) if kind.variable in ds), None)


def require_kind(ds: xr.Dataset) -> ResultKind:
    if (kind := kind_of(ds)) is None:
        raise CubeError(
            "Expected a forecast, with fire_probability, or an outlook, with burn_probability; "
            f"this has {', '.join(map(str, ds))}."
        )
    return kind


def single_outlook(ds: xr.Dataset) -> xr.Dataset:
    """One issue, north up, along `horizon`."""
    if require_kind(ds) is not OUTLOOK:
        raise CubeError("Expected an outlook, from ds.fire.outlook(); this is a forecast of days.")
    return north_up(ds.assign({OUTLOOK.variable: OUTLOOK.maps(ds)}))


def issue_time_of(result: xr.Dataset | xr.DataArray) -> pd.Timestamp:
    """An outlook has it as a coordinate, and a forecast as an attribute."""
    if ISSUE_TIME in result.coords:
        return pd.Timestamp(result[ISSUE_TIME].values[()])
    return parse_time(result.attrs[ISSUE_TIME])


def is_attributed(result: xr.Dataset) -> bool:
    """Whether it is an outlook that says which ground has burned, and whose each pixel is."""
    return FIRE_ID in result and not np.any(result.coords.get(OF_DETECTIONS, 0))


def column_of(what: str, hours: int, unit: str = "") -> str:
    """A table's column for one horizon, such as `probability_72h` or `low_24h_km2`."""
    return f"{what}_{hours}h_{unit}".rstrip("_")


def hours_ahead(outlook: xr.Dataset) -> list[int]:
    return (np.atleast_1d(outlook["horizon"].values) // HOUR.to_timedelta64()).tolist()


def validity(result: xr.Dataset) -> dict[str, str]:
    spans = require_kind(result).spans(result)
    start, end = spans[0][0], spans[-1][1]
    return {"valid_from": f"{start:%Y-%m-%dT%H:%MZ}", "valid_until": f"{end:%Y-%m-%dT%H:%MZ}"}


def detected_between(cube: xr.Dataset, start: pd.Timestamp, end: pd.Timestamp) -> xr.DataArray:
    """For each of the cube's days in that span: whether fire was detected within the span."""
    days = cube.sel(time=slice(start.normalize(), last_day_before(end)))
    after, until = (
        (time.to_datetime64() - days["time"]) / np.timedelta64(1, "h") for time in (start, end)
    )
    hours = [days[k] for k, row in variables_of(cube).items() if row.kind is KINDS["hour"]]
    whole = (after <= 0) & (until >= 24)
    return (days["active_fire"] == 1) & reduce(
        or_, ((h > after) & (h <= until) for h in hours), whole
    )
