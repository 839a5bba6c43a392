"""An outlook's files or live feeds, and their environment, as a cube for each region."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, Time, end_of_data, hours_of, now, parse_time, times_of
from wfxr.cube.schema import standardise
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.errors import ExtentError, InputError
from wfxr.sources.collections import firms_files_in, is_gridded
from wfxr.sources.detections import regions
from wfxr.sources.detections.cubes import any_covers, cube_of, cube_of_files, grid_for
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.live import read_feeds
from wfxr.sources.detections.regions import WHOLE
from wfxr.sources.detections.selection import Selection
from wfxr.sources.gathering import EnvironmentSources
from wfxr.sources.inputs import Inputs

STALE = 24 * HOUR
NOTED_DAYS = 10  # that a model reads
# Attributes: the files' last row anywhere, up to the issue time and of all; if they cover the box.
LAST_ROW, FILES_END, COVERED = "last_row", "files_end", "covers_box"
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
    environment = EnvironmentSources(None if wind else "none", ground="none", geostationary="none")
    given = OutlookInputs(Inputs((), bbox=bbox, crs=crs), live=True, environment=environment)
    return given.open(split=False)[WHOLE]


@dataclass(frozen=True)
class OutlookInputs:
    inputs: Inputs | xr.Dataset
    live: bool = False
    as_of: Time | None = None
    environment: EnvironmentSources = field(default_factory=EnvironmentSources)

    def open(self, *, split: bool = True, crs: object = None) -> dict[str, xr.Dataset]:
        """The cubes by their regions' names. `crs` is taken if none was given and it fits."""
        if self.as_of is not None and parse_time(self.as_of) > now() + HOUR:
            raise InputError(f"The issue time {self.as_of} lies in the future.")
        inputs = self.inputs
        if isinstance(inputs, xr.Dataset) or any(map(is_gridded, inputs.sources)):
            if self.live:
                raise InputError("--live can be combined with FIRMS files only, not with a cube.")
            cubes = {WHOLE: standardise(inputs.open() if isinstance(inputs, Inputs) else inputs)}
        else:
            cubes = self._from_detections(inputs, split, crs)
            cubes = {name: inputs.with_layers(cube) for name, cube in cubes.items()}
        sources = self.environment.with_live_defaults(cubes) if self.live else self.environment
        return sources.added_to(cubes, self.issue_time(cubes))

    def issue_time(self, cubes: Mapping[str, xr.Dataset]) -> pd.Timestamp:
        if self.as_of is not None:
            return parse_time(self.as_of)
        return max(map(end_of_data, cubes.values()))

    def _from_detections(self, inputs: Inputs, split: bool, crs: object) -> dict[str, xr.Dataset]:
        paths = [file for source in inputs.sources for file in firms_files_in(source)]
        files = [FirmsFile.read(path, inputs.date_format) for path in paths]
        trusted = []  # until when the feeds are, which a quiet one is past its last row
        if self.live:
            feeds = read_feeds(inputs.bbox)
            files.append(feeds.file)
            trusted = [feeds.file.end.floor("min")]
            filled = [
                day for day in feeds.lost_days if any(f.start <= day < f.end for f in files[:-1])
            ]
            lost = [*inputs.lost_days, *feeds.lost_days.difference(filled)]
            issued = now().floor("min") if self.as_of is None else parse_time(self.as_of)
            found = Selection.of(files, as_of=issued, complete=False)
            found = replace(found, listed=found.days.intersection(pd.to_datetime(lost)))
            found = replace(found, notes=[*feeds.notes, *found.notes])
        elif files:
            is_stale = self.as_of is not None and _last_row(files) < parse_time(self.as_of) - STALE
            found = Selection.of(
                files, as_of=self.as_of, complete=not is_stale, lost_days=inputs.lost_days
            )
        else:
            raise InputError("Give FIRMS files or a cube, or --live to fetch the last days.")
        found = replace(found, noted_days=NOTED_DAYS)
        if split and inputs.crs is None and not _fits_one_grid(found, inputs.bbox):
            cubes = _by_region(found, inputs.bbox)
        else:
            cubes = {WHOLE: self._whole(found, files, inputs, crs)}
        in_box = inputs.bbox is None or any_covers(files, inputs.bbox)
        is_covered = self.live or (in_box and bool(found.files))
        facts = {
            LAST_ROW: max([_last_row(found.files or files), *trusted]).isoformat(),
            FILES_END: max([_last_row(files), *trusted]).isoformat(),
            COVERED: int(is_covered),
        }
        return {name: cube.assign_attrs(facts) for name, cube in cubes.items()}

    def _whole(
        self, found: Selection, files: Sequence[FirmsFile], inputs: Inputs, crs: object
    ) -> xr.Dataset:
        fixed = self.live or self.as_of is not None
        if crs and inputs.crs is None:
            try:
                return cube_of_files(found, files, inputs.bbox, crs, has_issue_time=fixed)
            except InputError:
                log.warning("The archive's CRS does not fit these detections.")
        return cube_of_files(found, files, inputs.bbox, inputs.crs, has_issue_time=fixed)


def _last_row(files: Sequence[FirmsFile]) -> pd.Timestamp:
    """One that is dated in the future says nothing of how fresh the others are."""
    hours = np.concatenate([[], *(file.hours for file in files if len(file.seen))])
    past = hours[hours <= hours_of(now() + HOUR)]
    return pd.Timestamp(times_of(pd.Series(past if len(past) else hours).max()))


def _fits_one_grid(found: Selection, bbox: Bounds | None) -> bool:
    """A cone can be drawn right round the globe, but would be nearly all ocean."""
    if found.table.empty and bbox is None:
        return True
    try:
        grid = grid_for(found.table, bbox, None)
    except ExtentError:
        return False
    return bbox is not None or grid.height * grid.width <= LARGEST


def _by_region(found: Selection, bbox: Bounds | None) -> dict[str, xr.Dataset]:
    def cube(name: str, files: list[FirmsFile]) -> xr.Dataset | None:
        own, crs = found.part(files), projection.fitting_crs(regions.REGIONS[name])
        return cube_of(own, None, crs) if len(own.table) else None

    parts = regions.split(found.files, bbox)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        made = dict(zip(parts, pool.map(cube, parts, parts.values()), strict=True))
    if not (cubes := {name: cube for name, cube in made.items() if cube is not None}):
        raise InputError(f"{found.name}: there are no detections in the box {bbox}.")
    return cubes
