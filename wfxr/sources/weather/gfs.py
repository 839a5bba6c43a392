"""Forecasts of NOAA's Global Forecast System (GFS), fetched field by field with byte ranges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, now, parse_time
from wfxr.cube.environment import forcing
from wfxr.cube.environment.forcing import AVAILABLE, DIMS, HORIZONS, LAT, LON, STEP, VALID
from wfxr.cube.space.projection import Bounds
from wfxr.cube.variables import WIND
from wfxr.errors import InputError
from wfxr.io import http
from wfxr.io.paths import blame, cache_folder, reading
from wfxr.io.staging import LocalPath
from wfxr.sources.weather.fire_weather import FIELDS
from wfxr.sources.weather.gfs_files import STEP_HOURS, Files, NoFieldError

GFS_URL = "https://noaa-gfs-bdp-pds.s3.amazonaws.com"
PATTERN = "gfs.{run:%Y%m%d/%H}/atmos/gfs.t{run:%H}z.pgrb2.{resolution}.f{hour:03}"
CREDIT = "Weather: NOAA's Global Forecast System (GFS)"
WIND_LABELS = {"u10": "UGRD:10 m above ground", "v10": "VGRD:10 m above ground"}
FIRE_WEATHER_LABELS = {
    "t2m": "TMP:2 m above ground",
    "r2": "RH:2 m above ground",
    "gust": "GUST:surface",
    "rain_rate": "APCP:surface",
}
RUN_INTERVAL, STEP_LENGTH = 6 * HOUR, STEP_HOURS * HOUR
FIRST_FILES, LAST_FILES = 3.5 * HOUR, 5.5 * HOUR  # after a run's time, until they appear
RUNS_TRIED = 4
BEHIND = 2 * RUN_INTERVAL  # the newest run is often still arriving, but the one before it is due
ATMOS_SINCE = pd.Timestamp("2021-03-23")  # older runs have no folder `atmos`
MARGIN_DEGREES = 3  # of latitude round a box, into which an outlook may widen

Clip = Callable[[xr.Dataset], xr.Dataset]


class _Step(NamedTuple):
    run: pd.Timestamp
    valid: pd.Timestamp
    delay: pd.Timedelta  # after which the run had appeared

    @property
    def hour(self) -> int:
        return (self.valid - self.run) // HOUR


Steps = Mapping[_Step, xr.Dataset | None]  # None for a step that could not be had


@dataclass(frozen=True)
class GFS:
    """NOAA's forecasts, as a source for `ds.fire.add_weather`. They are free to use, with credit.

    Args:
        fields: Further fields: your name for each, and GFS's name and level. An accumulated one,
            such as `APCP:surface`, gives the amount since the step before.
        resolution: `0p25`, `0p50` or `1p00` degrees.
        url: The server. By default `WFXR_GFS_URL`, or else NOAA's bucket on AWS.
        cache: Where fetched fields are kept. By default `WFXR_CACHE`, or else the user's cache.
        pattern: A file's path on the server, as a format string of `run`, `hour` and
            `resolution`. By default `WFXR_GFS_PATTERN`, or else that of GFS version 16.
        fire_weather: Fetch `t2m`, `r2`, `gust` and `rain_rate` beside the wind.

    Examples:
        >>> humid = wfxr.GFS(fields={"humidity": "RH:2 m above ground"}, resolution="0p25")
        >>> humid.address(pd.Timestamp("2026-08-14 06:00"), 9)[-46:]
        'gfs.20260814/06/atmos/gfs.t06z.pgrb2.0p25.f009'
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    resolution: str = "0p25"
    url: str = field(default_factory=lambda: os.environ.get("WFXR_GFS_URL") or GFS_URL, repr=False)
    cache: LocalPath = field(default_factory=cache_folder)
    pattern: str = field(default_factory=lambda: os.environ.get("WFXR_GFS_PATTERN") or PATTERN)
    fire_weather: bool = True

    def __post_init__(self) -> None:
        files = [(ATMOS_SINCE, 0), (ATMOS_SINCE, 3), (ATMOS_SINCE + RUN_INTERVAL, 0)]
        try:
            usable = len({self.address(*file) for file in files}) == len(files)
        except (LookupError, ValueError, AttributeError, TypeError):
            usable = False
        if not usable:
            cause = f"The GFS pattern {self.pattern!r} does not name a file for each run and hour"
            raise InputError(f"{cause}. Write it like {PATTERN!r}.")

    def address(self, run: pd.Timestamp, hour: int) -> str:
        path = self.pattern.format(run=run, hour=hour, resolution=self.resolution)
        if self.pattern == PATTERN and run < ATMOS_SINCE:
            path = path.replace("/atmos", "")
        return f"{self.url.rstrip('/')}/{path.lstrip('/')}"

    def open(self, issue_times: Iterable[Time], clip: Clip = lambda ds: ds) -> xr.Dataset:
        """Fetch what was known at some issue times.

        Args:
            issue_times: For each, the newest run that had appeared by then is taken. A step that
                it lacks comes from an older run.
            clip: Cuts each step down as it arrives, which bounds the memory.

        Returns:
            Weather for `ds.fire.add_weather` or `wfxr.open_fires`. A step with no wind is left
            out, and another field that cannot be had is NaN. The attribute `notes` then says so.
        """
        times = [parse_time(time) for time in issue_times]
        wanted = sorted({step for time in times for step in _wanted(time)})
        failures: list[InputError] = []
        client = http.Client(total_s=len(times) * http.TOTAL_S, silence_s=http.BUCKET_SILENCE_S)
        with client, ThreadPoolExecutor(http.WORKERS) as pool:
            files = Files(client, self.address, Path(self.cache, "gfs"))
            files.prune()

            def whole(found: Future[_Step | None]) -> xr.Dataset | None:
                step = found.result()
                ds = None if step is None else self._read(files, step, failures)
                return None if ds is None else clip(ds)

            # All the wind is fetched first, so that a failing connection costs the rest.
            winds = [pool.submit(_fetch_wind, files, step, failures) for step in wanted]
            steps = dict(zip(wanted, pool.map(whole, winds), strict=True))
        if all(ds is None for ds in steps.values()):
            with reading(self.url):
                raise failures[0] if failures else _no_run(wanted[-1].run)
        return self._joined(steps, failures)

    def _read(self, files: Files, step: _Step, failures: list[InputError]) -> xr.Dataset | None:
        labels = WIND_LABELS | (FIRE_WEATHER_LABELS if self.fire_weather else {})
        maps: dict[str, xr.DataArray] = {}
        for name, label in {**labels, **self.fields}.items():
            try:
                values = files.field(step.run, step.hour, label)
            except InputError as error:
                if step.hour or not isinstance(error, NoFieldError):  # hour 0 accumulates nothing
                    failures.append(error)
                if name in WIND:
                    return None
                values = xr.full_like(maps["u10"], np.nan)
            maps[name] = values.drop_attrs().assign_attrs(long_name=label)
            if labels.get(name) == label:
                values = values / STEP_HOURS if name == "rain_rate" else values
                maps[name] = values.drop_attrs().assign_attrs((WIND | FIELDS)[name])
        times = {VALID: step.valid, AVAILABLE: step.run + step.delay, "run": step.run}
        coords = {key: (STEP, np.array([time], "M8[ns]")) for key, time in times.items()}
        axes = {LAT: maps["u10"]["y"].values[::-1], LON: maps["u10"]["x"].values}
        fields = {name: (DIMS, each.values[None, ::-1], each.attrs) for name, each in maps.items()}
        return xr.Dataset(fields, coords | axes)

    def _joined(self, steps: Steps, failures: list[InputError]) -> xr.Dataset:
        weather = xr.concat([ds for ds in steps.values() if ds is not None], STEP)
        for error in failures:
            for name, label in self.fields.items():
                mistyped = isinstance(error, NoFieldError) and error.label == label
                if mistyped and weather[name].isnull().all():
                    raise InputError(blame(self.url, error))
        lost = [step.valid for step, ds in steps.items() if ds is None]
        after_gap = weather[VALID].isin(np.array([time + STEP_LENGTH for time in lost], "M8[ns]"))
        if "rain_rate" in weather:  # it would be taken to hold through the gap
            weather["rain_rate"].values[after_gap.values] = np.nan
        name = f"NOAA GFS, run of {pd.Timestamp(weather['run'].values.max()):%Y-%m-%d %H:%M} UTC"
        weather = weather.drop_vars("run").assign_attrs(weather=name)
        unknown = weather.isnull().all([LAT, LON]).isel({STEP: slice(1, None)}).any()
        lacking = [f"{len(lost)} of {len(steps)} steps"] if lost else []
        lacking += [f"some of {key}" for key in weather.data_vars if unknown[key]]
        runs = {step: ds["run"].values[0] for step, ds in steps.items() if ds is not None}
        if old := [pd.Timestamp(run) for step, run in runs.items() if step.run - run >= BEHIND]:
            since = f"{min(old):%Y-%m-%d %H:%M} UTC"
            lacking.append(f"a recent run for {len(old)} steps, which go back to that of {since}")
        if not lacking:
            return weather
        note = f"DEGRADED: GFS lacks {', '.join(lacking)}."
        cause = f" {blame(self.url, failures[0])}" if failures else ""
        return weather.assign_attrs(notes=note + cause)


def clip_to(*boxes: Bounds) -> Clip:
    """A `clip` for `GFS.open` that keeps the rows and columns in and round these boxes."""

    def clip(step: xr.Dataset) -> xr.Dataset:
        lat, lon = step[LAT].values, step[LON].values
        rows, cols = np.zeros(len(lat), bool), np.zeros(len(lon), bool)
        margin = MARGIN_DEGREES + lat[1] - lat[0]
        for west, south, east, north in boxes:
            across = margin / max(np.cos(np.radians(max(-south, north))), 0.01)
            width = east - west if west <= east else east - west + 360
            rows |= (lat >= south - margin) & (lat <= north + margin)
            cols |= (lon - west + across) % 360 <= width + 2 * across
        return step.isel({LAT: np.flatnonzero(rows), LON: np.flatnonzero(cols)})

    return clip


def is_live(issued: pd.Timestamp) -> bool:
    """Whether an issue time is the present, so that whatever can be had has appeared."""
    return now() - issued < HOUR / 4


def _wanted(issued: pd.Timestamp) -> list[_Step]:
    """Each step, with the run to try first.

    Only now can a run that is still arriving be asked what it has.
    """
    delay = FIRST_FILES if is_live(issued) else LAST_FILES
    run = (issued - delay).floor(RUN_INTERVAL)
    first = (issued - forcing.LAG_HOURS * HOUR).floor(STEP_LENGTH)
    # A forecast of whole days starts at the next midnight.
    last = issued.ceil("D") + HORIZONS[-1] * HOUR
    return [_Step(run, valid, delay) for valid in pd.date_range(first, last, freq=STEP_LENGTH)]


def _fetch_wind(files: Files, newest: _Step, failures: list[InputError]) -> _Step | None:
    """Fetch a step's wind into the cache, from the newest run that gives it."""
    for age in range(RUNS_TRIED):
        step = newest._replace(run=newest.run - age * RUN_INTERVAL)
        try:
            for label in WIND_LABELS.values():
                files.prefetch(step.run, step.hour, label)
        except http.MissingError:
            continue
        except InputError as error:
            failures.append(error)
        else:
            return step
    return None


def _no_run(newest: pd.Timestamp) -> InputError:
    oldest = newest - (RUNS_TRIED - 1) * RUN_INTERVAL
    return InputError(
        f"it has no GFS run from {oldest:%Y-%m-%d %H:%M} to {newest:%Y-%m-%d %H:%M} UTC. "
        "Its archive starts in 2021. If its files have been renamed, set WFXR_GFS_PATTERN."
    )
