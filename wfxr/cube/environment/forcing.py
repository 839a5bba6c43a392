"""Weather as a cube carries it: at its own steps and resolution, on past the issue time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from wfxr.cube.arrays import unthreaded_product
from wfxr.cube.clock import hours_of
from wfxr.cube.variables import WIND, Variable

STEP, LAT, LON = DIMS = ("weather_step", "weather_lat", "weather_lon")
VALID, AVAILABLE = "weather_time", "weather_available"  # coordinates along the steps
GLOBE = {LAT: np.array([-90.0, 90]), LON: np.arange(-180.0, 181, 90)}  # for weather that is even
HORIZONS = (12, 24, 48, 72)  # hours
LAG_HOURS = 3  # what an overpass finds has mostly spread in the hours before it
LONGEST_GAP_HOURS = 24  # between steps, beyond which nothing is interpolated
_SAMPLED = np.arange(1.5, HORIZONS[-1], 3) - LAG_HOURS  # hours after the issue time
_BELOW, _BESIDE = np.indices((2, 2)).reshape(2, 4, 1)  # the four knots round a place
_SPAN_OF_SAMPLE = np.searchsorted(HORIZONS, _SAMPLED + LAG_HOURS)


@dataclass(frozen=True, eq=False)
class Forcing:
    """Fields over (step, latitude, longitude). Times are hours since 1970."""

    fields: Mapping[str, np.ndarray]
    variables: Mapping[str, Variable]
    valid: np.ndarray
    available: np.ndarray  # when each step's run had appeared; -inf for an analysis
    latitude: np.ndarray  # ascending
    longitude: np.ndarray  # ascending, perhaps past 180

    @classmethod
    def of(cls, ds: xr.Dataset) -> Forcing | None:
        if not (names := forcing_names(ds)):
            return None
        fields = {name: np.asarray(ds[name].transpose(*DIMS), "float32") for name in names}
        variables = {name: Variable.of(name, ds[name].attrs) for name in names}
        return replace(cls.of_steps(ds), fields=fields, variables=variables)

    @classmethod
    def of_steps(cls, ds: xr.Dataset) -> Forcing:
        """The weather's times and places, with no field read."""
        valid = hours_of(ds[VALID].values)
        available = np.nan_to_num(hours_of(ds[AVAILABLE].values), nan=-np.inf)
        return cls({}, {}, valid, available, ds[LAT].values, ds[LON].values)

    def ahead(self, issued: float, lon: np.ndarray, lat: np.ndarray) -> dict[str, np.ndarray]:
        """Each field's mean up to each horizon from the one before, as (span, *places).

        Only runs that had appeared by the issue time count. A span is NaN where the weather
        covers under half of it. If some knots round a place are missing, the others count.
        """
        steps, weights = self.in_time(issued)
        lon = self.longitude[0] + (lon - self.longitude[0]) % 360
        (row, down), (col, right) = _between(self.latitude, lat), _between(self.longitude, lon)
        rows, cols = row.ravel() + _BELOW, col.ravel() + _BESIDE
        shares, means = np.abs((1 - _BELOW - down.ravel()) * (1 - _BESIDE - right.ravel())), {}
        for name, field in self.fields.items():
            corners = field[steps[:, None, None], rows, cols]  # (step, corner, place)
            given = np.einsum("scp,cp->sp", np.isfinite(corners), shares)
            values = np.einsum("scp,cp->sp", np.nan_to_num(corners), shares)
            values /= np.where(given > 0, given, np.nan)
            known = unthreaded_product(weights, np.isfinite(values))
            mean = unthreaded_product(weights, np.nan_to_num(values))
            mean /= np.where(known > 0.499, known, np.nan)
            means[name] = mean.reshape(-1, *lon.shape).astype("float32")
        return means

    def known_steps(self, issued: float, first: float, last: float) -> np.ndarray:
        """The steps in and round the hours `first` to `last` after the issue time, in order. Each
        is from the newest run that had appeared by then.
        """
        ahead = self.valid - issued
        near = (ahead >= first - LONGEST_GAP_HOURS) & (ahead <= last + LONGEST_GAP_HOURS)
        steps = np.flatnonzero(near & (self.available <= issued))
        steps = steps[np.argsort(-self.available[steps], kind="stable")]
        return steps[np.unique(self.valid[steps], return_index=True)[1]]

    def in_time(self, issued: float) -> tuple[np.ndarray, np.ndarray]:
        """The steps to use, and their weights (span, step), which sum to the share covered."""
        steps = self.known_steps(issued, _SAMPLED[0], _SAMPLED[-1])
        times = self.valid[steps]
        weights = np.zeros((len(HORIZONS), len(times)))
        if len(times) > 1:
            before, share = _between(times, issued + _SAMPLED)
            usable = np.isfinite(share) & (times[before + 1] - times[before] <= LONGEST_GAP_HOURS)
            for step, weight in ((before, 1 - share), (before + 1, share)):
                np.add.at(weights, (_SPAN_OF_SAMPLE[usable], step[usable]), weight[usable])
        return steps, weights / np.bincount(_SPAN_OF_SAMPLE)[:, None]


def forcing_names(ds: xr.Dataset) -> list[str]:
    return [str(name) for name, field in ds.data_vars.items() if set(field.dims) == set(DIMS)]


def forcing_of(ds: xr.Dataset) -> xr.Dataset | None:
    """The weather alone."""
    names = forcing_names(ds)
    return ds[names].drop_vars(set(ds[names].coords) - {VALID, AVAILABLE, *DIMS}) if names else None


def without_forcing(ds: xr.Dataset) -> xr.Dataset:
    return ds.drop_dims(DIMS, errors="ignore")


def has_wind(ds: xr.Dataset) -> bool:
    return set(WIND) <= set(forcing_names(ds))


def _between(knots: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot before each point, and how far it is on to the next: NaN beyond the ends."""
    place = np.interp(points, knots, np.arange(len(knots)), left=np.nan, right=np.nan)
    before = np.minimum(np.nan_to_num(place).astype(int), len(knots) - 2)
    return before, place - before
