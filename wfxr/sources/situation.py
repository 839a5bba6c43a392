"""All that an outlook starts from: files or the live feeds, and weather, as a cube a region."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, end_of_data, now, parse_time
from wfxr.cube.schema import standardise, with_notes
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.cube.weather import add_weather, assume_wind
from wfxr.errors import CubeError, ExtentError, InputError
from wfxr.sources.collections import firms_files_in, is_gridded
from wfxr.sources.firms import regions
from wfxr.sources.firms.cubes import cube_of, cube_of_files, grid_for
from wfxr.sources.firms.detections import Detections
from wfxr.sources.firms.files import FirmsFile
from wfxr.sources.firms.live import read_feeds
from wfxr.sources.inputs import Inputs, WeatherLike, weather_for

WHOLE = ""  # the name of the one region of a scene that is not split
LARGEST = 400_000_000  # pixels of a grid that follows the detections; three times the US
log = logging.getLogger(__name__)


def open_live(bbox: Bounds | None = None, crs: object = None, *, wind: bool = True) -> xr.Dataset:
    """Fetch NOAA-20's and NOAA-21's detections up to now, and GFS's wind. No key is needed.

    The rows are kept in a cache, so that scars and the fires' names outlast the feeds' seven days.
    If one feed or the weather is down, the cube is made without it, and its notes say so.

    Args:
        bbox: West, south, east, north in degrees. In Python it must fit one grid; `run_outlook`
            takes any extent.
        crs: A projected CRS in metres. By default, one that fits the area.
        wind: Whether to fetch the wind.

    Returns:
        A cube as from `open_firms`, whose issue time is now.

    Examples:
        >>> ds = wfxr.open_live((-121, 36, -119, 38), wind=False)
        >>> ds.attrs["satellites"], len(ds.fire.incidents())
        ('N20 N21', 1)
    """
    situation = Situation(
        Inputs((), bbox=bbox, crs=crs), live=True, weather=None if wind else "none"
    )
    return situation.open(split=False)[WHOLE]


@dataclass(frozen=True)
class Situation:
    inputs: Inputs | xr.Dataset
    live: bool = False
    as_of: Time | None = None
    weather: WeatherLike | None = None  # or "none"; if live, GFS by default
    wind: tuple[float, float] | None = None  # assumed: its speed and direction

    def open(self, *, split: bool = True, crs: object = None) -> dict[str, xr.Dataset]:
        """The cubes by their regions' names. `crs` is taken if none was given and it fits."""
        if self.wind and self.weather is not None:
            raise InputError("Give the weather (--weather) or a wind to assume (--wind), not both.")
        if self.as_of is not None and parse_time(self.as_of) > now() + HOUR:
            raise InputError(f"The issue time {self.as_of} lies in the future.")
        inputs = self.inputs
        if isinstance(inputs, xr.Dataset) or any(map(is_gridded, inputs.sources)):
            if self.live:
                raise InputError("--live can be combined with FIRMS files only, not with a cube.")
            cubes = {WHOLE: standardise(inputs.open() if isinstance(inputs, Inputs) else inputs)}
        else:
            cubes = self._from_detections(inputs, split, crs)
            cubes = {name: inputs.dressed(cube) for name, cube in cubes.items()}
        if self.wind:
            return {name: assume_wind(cube, *self.wind) for name, cube in cubes.items()}
        return self._with_weather(cubes)

    def issue_time(self, cubes: Mapping[str, xr.Dataset]) -> pd.Timestamp:
        if self.as_of is not None:
            return parse_time(self.as_of)
        return max(map(end_of_data, cubes.values()))

    def _from_detections(self, inputs: Inputs, split: bool, crs: object) -> dict[str, xr.Dataset]:
        paths = [file for source in inputs.sources for file in firms_files_in(source)]
        files = [FirmsFile.read(path, inputs.date_format) for path in paths]
        if self.live:
            feeds = read_feeds(inputs.bbox)
            files.append(feeds.file)
            filled = [
                day for day in feeds.lost_days if any(f.start <= day < f.end for f in files[:-1])
            ]
            lost = [*inputs.lost_days, *feeds.lost_days.difference(filled)]
            issued = now().floor("min") if self.as_of is None else parse_time(self.as_of)
            found = Detections.of(files, as_of=issued, complete=False)
            found = replace(found, listed=found.days.intersection(pd.to_datetime(lost)))
            found = replace(found, notes=[*feeds.notes, *found.notes])
        elif files:
            found = Detections.of(files, as_of=self.as_of, lost_days=inputs.lost_days)
        else:
            raise InputError("Give FIRMS files or a cube, or --live to fetch the last days.")
        if split and inputs.crs is None and not _fits_one_grid(found, inputs.bbox):
            return _by_region(found, inputs.bbox)
        return {WHOLE: self._whole(found, files, inputs, crs)}

    def _whole(
        self, found: Detections, files: Sequence[FirmsFile], inputs: Inputs, crs: object
    ) -> xr.Dataset:
        fixed = self.live or self.as_of is not None
        if crs and inputs.crs is None:
            try:
                return cube_of_files(found, files, inputs.bbox, crs, has_issue_time=fixed)
            except InputError:
                log.warning("The archive's CRS does not fit these detections.")
        return cube_of_files(found, files, inputs.bbox, inputs.crs, has_issue_time=fixed)

    def _with_weather(self, cubes: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
        """A region that the weather misses runs without it, unless it misses all."""
        source = "gfs" if self.live and self.weather is None else self.weather
        if source is None or (isinstance(source, str) and source.lower() == "none"):
            return cubes
        try:
            weather = weather_for(source, self.issue_time(cubes))
        except InputError as error:
            if not (self.live and isinstance(source, str) and source.lower() == "gfs"):
                raise
            log.warning(note := f"DEGRADED: no wind, as the weather is down. {error}")
            return {name: with_notes(cube, note) for name, cube in cubes.items()}
        windy, missed = {}, []
        for name, cube in cubes.items():
            try:
                windy[name] = add_weather(cube, weather)
            except CubeError as error:
                missed.append(error)
        if not windy:
            raise missed[0]
        return cubes | windy


def _fits_one_grid(found: Detections, bbox: Bounds | None) -> bool:
    """A cone can be drawn right round the globe, but would be nearly all ocean."""
    if found.table.empty and bbox is None:
        return True
    try:
        grid = grid_for(found.table, bbox, None)
    except ExtentError:
        return False
    return bbox is not None or grid.height * grid.width <= LARGEST


def _by_region(found: Detections, bbox: Bounds | None) -> dict[str, xr.Dataset]:
    cubes = {}
    for name, files in regions.split(found.files, bbox).items():
        if len((own := found.part(files)).table):
            cubes[name] = cube_of(own, None, projection.fitting_crs(regions.REGIONS[name]))
    if not cubes:
        raise InputError(f"{found.name}: there are no detections in the box {bbox}.")
    return cubes
