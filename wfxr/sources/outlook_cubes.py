"""An outlook's files or live feeds, and their environment, as a cube for each region."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from wfxr.cube.clock import (
    HOUR,
    Time,
    end_of_data,
    hours_of,
    is_stale,
    last_day_before,
    now,
    parse_time,
    times_of,
)
from wfxr.cube.detections import COLUMNS
from wfxr.cube.environment.shapes import as_ignitions
from wfxr.cube.schema import as_observed, standardise, with_notes
from wfxr.cube.space import projection
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.errors import ExtentError, InputError, LateFeedError
from wfxr.fires.coverage import Coverage, coverage_of
from wfxr.fires.evidence import NOBODY
from wfxr.fires.tracked import TrackedFires, tracked
from wfxr.sources.collections import firms_files_in, is_gridded
from wfxr.sources.detections import regions
from wfxr.sources.detections.cubes import (
    any_covers,
    cube_of_files,
    grid_for,
    with_margin,
    without_detections,
)
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.live import Feeds, read_feeds
from wfxr.sources.detections.regions import WHOLE, Split
from wfxr.sources.detections.selection import Selection
from wfxr.sources.environment import checked_places, notes_on, with_geostationary, with_mapped
from wfxr.sources.gathering import EnvironmentSources
from wfxr.sources.inputs import Inputs

SWATH_DEGREES = 5  # within which two places are mostly seen together, in a swath of 27
NOTED_DAYS = 10  # that a model reads
MOST_PIXELS = 400_000_000  # pixels of a grid that follows the detections; three times the US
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
    if (scene := given.open(split=False)).outage:
        raise LateFeedError(scene.outage)
    return scene.cubes[WHOLE]


@dataclass(frozen=True, eq=False)
class OutlookScene:
    """All that an outlook is made from."""

    cubes: dict[str, xr.Dataset]  # by region
    issued: pd.Timestamp
    last_row: pd.Timestamp  # in or near the box, up to the issue time; or NaT
    files_end: pd.Timestamp  # the last of all the files' rows
    is_covered: bool = True  # whether they reach into the box by the issue time
    feeds_are_lost: bool = False  # this and the next are as in `Feeds`
    outage: str = ""
    split: Split | None = None  # the tracked fires, if there are several regions
    names: pd.Series = field(default_factory=pd.Series)  # of the perimeters in that

    def fires(self, region: str) -> Delayed:
        """The `TrackedFires` of a region, on its grid."""
        cube = as_observed(self.cubes[region])
        if self.split is None:
            return tracked(cube, self.issued)
        given = Grid.of(cube), self.issued, self.split.rows_in(region), self.names
        return dask.delayed(partial(_placed, *given))(coverage_of(cube, self.issued))


def _placed(
    grid: Grid, issued: pd.Timestamp, evidence: pd.DataFrame, names: pd.Series, coverage: Coverage
) -> TrackedFires:
    return TrackedFires(grid, issued, regions.on_lattice(evidence, grid), names, coverage)


@dataclass(frozen=True)
class OutlookInputs:
    inputs: Inputs | xr.Dataset
    live: bool = False
    as_of: Time | None = None
    environment: EnvironmentSources = field(default_factory=EnvironmentSources)

    def open(self, *, split: bool = True, crs: object = None) -> OutlookScene:
        """Read it all. `crs` is taken if none was given and it fits."""
        if self.as_of is not None and parse_time(self.as_of) > now() + HOUR:
            raise InputError(f"The issue time {self.as_of} lies in the future.")
        inputs = self.inputs
        if isinstance(inputs, Inputs) and len(self._lit) and not (inputs.sources or self.live):
            return self._from_ignitions(inputs)
        if isinstance(inputs, Inputs) and not any(map(is_gridded, inputs.sources)):
            return self._from_detections(inputs, split, crs)
        if self.live:
            raise InputError("--live can be combined with FIRMS files only, not with a cube.")
        cube = standardise(inputs.open() if isinstance(inputs, Inputs) else inputs)
        issued = end_of_data(cube) if self.as_of is None else parse_time(self.as_of)
        cubes = self.environment.added_to({WHOLE: cube}, issued)
        return OutlookScene(cubes, issued, issued, issued)

    @property
    def _lit(self) -> np.ndarray:
        return checked_places(self.environment.ignition)

    def _from_ignitions(self, inputs: Inputs) -> OutlookScene:
        issued = now().floor("min") if self.as_of is None else parse_time(self.as_of)
        cube = inputs.with_layers(without_detections(self._lit, inputs.bbox, inputs.crs, issued))
        cubes = self.environment.added_to({WHOLE: cube}, issued)
        return OutlookScene(cubes, issued, issued, issued, is_covered=False)

    def _from_detections(self, inputs: Inputs, may_split: bool, crs: object) -> OutlookScene:
        paths = [file for source in inputs.sources for file in firms_files_in(source)]
        files = [FirmsFile.read(path, inputs.date_format) for path in paths]
        feeds = read_feeds(inputs.bbox) if self.live else None
        if feeds and not any(len(file.seen) for file in (*files, feeds.file)):
            return self._unseen(feeds, inputs)
        found = replace(self._selection(files, feeds, inputs), noted_days=NOTED_DAYS)
        files += [feeds.file] if feeds else []
        trusted = [feeds.file.end.floor("min")] if feeds else []  # a quiet feed, past its last row
        files_end = pd.Series([_last_row(files), *trusted]).max()
        last_row = _last_row(found.files, inputs.bbox)
        in_box = inputs.bbox is None or any_covers(files, inputs.bbox)
        is_covered = self.live or (in_box and bool(found.files))
        scene = OutlookScene({}, found.as_of, last_row, files_end, is_covered)
        if feeds:
            scene = replace(scene, feeds_are_lost=feeds.are_lost, outage=feeds.outage)
        if may_split and inputs.crs is None and not _fits_one_grid(found, inputs.bbox):
            return self._split(scene, found, inputs)
        cube = inputs.with_layers(self._whole(found, files, inputs, crs))
        sources = self._sources(Grid.of(cube).lonlat_bounds)
        return replace(scene, cubes=sources.added_to({WHOLE: cube}, scene.issued))

    def _unseen(self, feeds: Feeds, inputs: Inputs) -> OutlookScene:
        """With the feeds down and nothing in the cache, a box has its scans alone."""
        if inputs.bbox is None:
            raise LateFeedError(feeds.outage)
        issued = now().floor("min") if self.as_of is None else parse_time(self.as_of)
        rows = pd.DataFrame(columns=list(COLUMNS))
        days = pd.date_range(end=last_day_before(issued), periods=2, unit="ns")
        found = Selection(feeds.file.name, [], rows, rows, days, issued, days[:0], feeds.notes)
        cube = inputs.with_layers(with_margin(found, grid_for(rows, inputs.bbox, inputs.crs), True))
        cubes = self._sources(inputs.bbox).added_to({WHOLE: cube}, issued)
        return OutlookScene(cubes, issued, pd.NaT, issued, False, True, feeds.outage)

    def _selection(self, files: list[FirmsFile], feeds: Feeds | None, inputs: Inputs) -> Selection:
        if feeds:
            filled = [day for day in feeds.lost_days if any(f.start <= day < f.end for f in files)]
            lost = pd.to_datetime([*inputs.lost_days, *feeds.lost_days.difference(filled)])
            issued = now().floor("min") if self.as_of is None else self.as_of
            found = Selection.of([*files, feeds.file], as_of=issued, complete=False)
            listed, notes = found.days.intersection(lost), [*feeds.notes, *found.notes]
            return replace(found, listed=listed, notes=notes)
        if not files:
            raise InputError(
                "Give FIRMS files or a cube, --live to fetch the last days, or --ignition."
            )
        if self.as_of is not None:  # a file is complete until then, unless it ended long before
            issued = parse_time(self.as_of)
            is_old = [is_stale(hours_of(_last_row([file])), hours_of(issued)) for file in files]
            files = [
                f if old else replace(f, end=issued) for f, old in zip(files, is_old, strict=True)
            ]
        return Selection.of(files, as_of=self.as_of, complete=False, lost_days=inputs.lost_days)

    def _sources(self, area: Bounds | None) -> EnvironmentSources:
        return self.environment.with_live_defaults(area) if self.live else self.environment

    def _split(self, scene: OutlookScene, found: Selection, inputs: Inputs) -> OutlookScene:
        """Track the whole scene, and then make a cube of each region's own evidence."""
        sources = self._sources(inputs.bbox)
        scans, perimeters = sources.scans(inputs.bbox, scene.issued), sources.mapped()
        notes = []
        if perimeters is not None:
            notes = notes_on(perimeters, perimeters.intersects(regions.area_of(found)).to_numpy())
        perimeters = pd.concat([perimeters, as_ignitions(self._lit)], ignore_index=True)
        split = Split.of(found, inputs.bbox, scans.rows if scans else None, perimeters)
        if not (names := split.names):
            raise InputError(f"{found.name}: there are no detections in the box {inputs.bbox}.")

        def cube_of_region(name: str, detections: Selection) -> xr.Dataset:
            rows = split.rows_in(name)
            rows = rows[rows["fire"] != NOBODY]
            cube = with_margin(detections, grid_for(rows, None, regions.crs_of(name)), False)
            cube = with_notes(cube, *notes)
            if len(perimeters):
                is_own = perimeters.index.isin(rows["perimeter"])
                cube = with_mapped(cube, perimeters[is_own | (perimeters["time"] > scene.issued)])
            if scans:
                region = split.region_of(scans.rows, hours_of(scans.rows["time"].to_numpy()))
                own = scans.rows[region == regions.NAMES.index(name)]
                cube = with_geostationary(cube, replace(scans, rows=own))
            return cube

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            made = list(pool.map(cube_of_region, names, split.parts_of(found, names)))
        cubes = {name: inputs.with_layers(cube) for name, cube in zip(names, made, strict=True)}
        cubes = replace(sources, geostationary=None, perimeters=None, ignition=()).added_to(
            cubes, scene.issued
        )
        return replace(scene, cubes=cubes, split=split, names=perimeters["name"])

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


def _last_row(files: Sequence[FirmsFile], bbox: Bounds | None = None) -> pd.Timestamp:
    """The time of the last row, or of the last in the same swath as a box; NaT if there is none.
    One that is dated in the future says nothing of how fresh the others are.
    """
    area = projection.with_surroundings(bbox or regions.GLOBE, SWATH_DEGREES)
    near = (
        f.hours[projection.inside(area, f.seen["lon"], f.seen["lat"])] for f in files if len(f.seen)
    )
    hours = np.concatenate([[], *near])
    past = hours[hours <= hours_of(now() + HOUR)]
    return pd.Timestamp(times_of(pd.Series(past if len(past) else hours).max()))


def _fits_one_grid(found: Selection, bbox: Bounds | None) -> bool:
    """A cone can be drawn right round the globe, but would be nearly all ocean."""
    if found.rows.empty and bbox is None:
        return True
    try:
        grid = grid_for(found.rows, bbox, None)
    except ExtentError:
        return False
    return bbox is not None or grid.height * grid.width <= MOST_PIXELS
