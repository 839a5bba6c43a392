"""Forecasts of NOAA's Global Forecast System (GFS), fetched field by field with byte ranges."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import fsspec
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, now, parse_time
from wfxr.cube.forcing import AVAILABLE, DIMS, HORIZONS, LAG, STEP, VALID
from wfxr.cube.variables import WIND
from wfxr.errors import InputError
from wfxr.sources.grib import open_grib
from wfxr.sources.paths import TIMEOUT, cache_folder, public_name, reading
from wfxr.staging import staged

URL = "https://noaa-gfs-bdp-pds.s3.amazonaws.com"
FIELDS = {"u10": "UGRD:10 m above ground", "v10": "VGRD:10 m above ground"}
CYCLE, STEPS = 6 * HOUR, 3 * HOUR
FIRST_FILES, LAST_FILES = 3.5 * HOUR, 5.5 * HOUR  # after a run's time, until they appear
RUNS_TRIED = 4
ATMOS_SINCE = pd.Timestamp("2021-03-23")  # older runs have no folder `atmos`


@dataclass(frozen=True)
class GFS:
    """NOAA's forecasts, as a source for `ds.fire.add_weather`. They are free to use, with credit.

    Args:
        fields: Further fields beside the wind: your name for each, and GFS's name and level.
        resolution: `1p00`, `0p50` or `0p25` degrees.
        url: The server. By default `WFXR_GFS_URL`, or else NOAA's bucket on AWS.
        cache: Where fetched fields are kept. By default `WFXR_CACHE`, or else the user's cache.

    Examples:
        >>> humid = wfxr.GFS(fields={"humidity": "RH:2 m above ground"}, resolution="0p25")
        >>> humid.address(pd.Timestamp("2026-08-14 06:00"), 9)[-46:]
        'gfs.20260814/06/atmos/gfs.t06z.pgrb2.0p25.f009'
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    resolution: str = "1p00"
    url: str = field(default_factory=lambda: os.environ.get("WFXR_GFS_URL", URL), repr=False)
    cache: str | os.PathLike[str] = field(default_factory=cache_folder)

    def address(self, run: pd.Timestamp, hour: int) -> str:
        folder = f"gfs.{run:%Y%m%d/%H}" + ("/atmos" if run >= ATMOS_SINCE else "")
        return f"{self.url.rstrip('/')}/{folder}/gfs.t{run:%H}z.pgrb2.{self.resolution}.f{hour:03}"

    def open(
        self, issue_times: Iterable[Time], clip: Callable[[xr.Dataset], xr.Dataset] = lambda ds: ds
    ) -> xr.Dataset:
        """Fetch what was known at some issue times.

        Args:
            issue_times: For each, the newest run that had appeared by then is taken. A step that
                it lacks comes from an older run.
            clip: Cuts each step down as it arrives, which bounds the memory.

        Returns:
            Weather for `ds.fire.add_weather` or `wfxr.open_fires`.
        """
        wanted = {step for time in issue_times for step in _wanted(parse_time(time))}

        def newest(step: tuple[pd.Timestamp, pd.Timestamp, pd.Timedelta]) -> xr.Dataset | None:
            first, valid, delay = step
            for run in (first - n * CYCLE for n in range(RUNS_TRIED)):
                if (found := self._step(run, valid, delay)) is not None:
                    return clip(found)
            return None

        with ThreadPoolExecutor(8) as pool:
            steps = [ds for ds in pool.map(newest, sorted(wanted)) if ds is not None]
        if not steps:
            run = max(run for run, _, _ in wanted)
            oldest = run - (RUNS_TRIED - 1) * CYCLE
            raise InputError(
                f"{public_name(self.url)}: it has no GFS run from {oldest:%Y-%m-%d %H:%M} "
                f"to {run:%Y-%m-%d %H:%M} UTC. Its archive starts in 2021."
            )
        weather = xr.concat(steps, STEP)
        newest_run = weather["run"].values.max()
        name = f"NOAA GFS, run of {pd.Timestamp(newest_run):%Y-%m-%d %H:%M} UTC"
        return weather.drop_vars("run").assign_attrs(weather=name)

    def _step(
        self, run: pd.Timestamp, valid: pd.Timestamp, delay: pd.Timedelta
    ) -> xr.Dataset | None:
        fields = {}
        for name, label in {**FIELDS, **self.fields}.items():
            if (message := self._message(self.address(run, (valid - run) // HOUR), label)) is None:
                return None
            (values,) = open_grib(message).data_vars.values()
            fields[name] = (DIMS, values.values[:, ::-1], WIND.get(name, {"long_name": label}))
        times = {VALID: valid, AVAILABLE: run + delay, "run": run}
        coords = {key: (STEP, np.array([time], "M8[ns]")) for key, time in times.items()}
        return xr.Dataset(
            fields, coords | {DIMS[1]: values["y"].values[::-1], DIMS[2]: values["x"].values}
        )

    def _message(self, address: str, label: str) -> bytes | None:
        """None if the file is not there, or not yet."""
        if (index := self._cached(f"{address}.idx")) is None:
            return None
        # A line is number:offset:run:NAME:level:step:, and a message runs to the next offset.
        lines = [line.split(":") for line in index.decode().splitlines() if line.count(":") >= 5]
        hour = int(address[-3:])
        step = f"{hour} hour fcst" if hour else "anl"
        offsets = [int(line[1]) for line in lines if ":".join(line[3:6]) == f"{label}:{step}"]
        if not offsets:
            raise InputError(f"{public_name(address)}: its index has no field {label!r} at {step}.")
        end = min((int(line[1]) for line in lines if int(line[1]) > offsets[0]), default=None)
        return self._cached(address, offsets[0], end)

    def _cached(
        self, address: str, start: int | None = None, end: int | None = None
    ) -> bytes | None:
        path = Path(self.cache, "gfs", hashlib.sha256(f"{address} {start}".encode()).hexdigest())
        if path.is_file():
            return path.read_bytes()
        server = fsspec.filesystem("http", client_kwargs={"timeout": TIMEOUT})
        with reading(address):
            try:
                content = server.cat_file(address, start, end)
            except FileNotFoundError:
                return None
            except aiohttp.ClientResponseError as error:
                if error.status == 403:  # as S3 answers for a file that is not there
                    return None
                raise
            _check_whole(content, is_index=start is None)
        with staged(path, overwrite=True) as draft:
            draft.write_bytes(content)
        return content


def _wanted(issued: pd.Timestamp) -> list[tuple[pd.Timestamp, pd.Timestamp, pd.Timedelta]]:
    """The run to try first, each step's time, and how long after the run it had appeared.

    Only now can a run that is still arriving be asked what it has.
    """
    live = now() - issued < HOUR / 4
    delay = FIRST_FILES if live else LAST_FILES
    run, first = (issued - delay).floor(CYCLE), (issued - LAG * HOUR).floor(STEPS)
    # A forecast of whole days starts at the next midnight.
    last = issued.ceil("D") + HORIZONS[-1] * HOUR
    return [(run, valid, delay) for valid in pd.date_range(first, last, freq=STEPS)]


def _check_whole(content: bytes, *, is_index: bool) -> None:
    if is_index and not (content.startswith(b"1:0:d=") and content.rstrip().endswith(b":")):
        raise InputError("it is not a GRIB index, or it is cut off.")
    if not is_index and not (
        content[:4] == b"GRIB" and int.from_bytes(content[8:16]) == len(content)
    ):
        raise InputError("the server did not send the one GRIB message that was asked for.")
