"""NASA FIRMS detections as a fire cube."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd
import xarray as xr

from wfxr.cube import heat, projection
from wfxr.cube.days import Day, among, list_days, parse_day
from wfxr.cube.detections import VARIABLES, BurningPixels
from wfxr.cube.fire import Fire
from wfxr.cube.gaps import BUSY, Gaps, implausibly_empty, thin_days, with_thin_days
from wfxr.cube.grid import LONLAT, Grid, transformer
from wfxr.cube.occlusion import Cover, Polygons, covered_by, occlude
from wfxr.cube.projection import Box
from wfxr.cube.schema import MAX_PIXELS, with_notes
from wfxr.errors import InputError
from wfxr.io.firms_files import FirmsFile
from wfxr.io.sources import Source

MARGIN = 48  # pixels (18 km) round the detections, for the fire to spread into
STATIC_ATTRS = {"long_name": "heat source that stays put, such as industry", "units": "1"}


def open_firms(
    sources: Source | Iterable[Source],
    bbox: Box | None = None,
    crs: object = None,
    *,
    date: Day | None = None,
    lost_days: Iterable[Day] = (),
    date_format: str | None = None,
    keep_low_confidence: bool = False,
    keep_static: bool = False,
) -> xr.Dataset:
    """Open VIIRS detections from FIRMS as a lazy fire cube of 375 m pixels.

    Args:
        sources: Paths or URLs of CSV (plain or compressed), JSON, xlsx, shapefile or zip.
        bbox: West, south, east, north in degrees. By default, the detections plus 18 km.
        crs: A projected CRS in metres. By default, one that fits the area.
        date: The last day to use. By default, the files' last.
        lost_days: Days on which only the detections count as seen.
        date_format: The `strptime` format of dates that are ambiguous.
        keep_low_confidence: Keep the detections that WSTS drops.
        keep_static: Keep those that FIRMS types as volcano or industry.

    What was left out or assumed is listed in `attrs["notes"]`.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    files = [FirmsFile.read(source, date_format) for source in listed]
    options = {"keep_low_confidence": keep_low_confidence, "keep_static": keep_static}
    detections = Detections.of(files, date=date, lost_days=lost_days, **options)
    try:
        if date is None:
            _refuse_stray_end(pd.concat(file.table["day"] for file in files if len(file.table)))
        return _unseen_after_their_end(detections.cube(bbox, crs), files)
    except InputError as error:
        raise InputError(f"{detections.name}: {error}") from None


@dataclass(frozen=True, eq=False)
class Detections:
    """The usable rows of FIRMS files, and what the files say about their days."""

    name: str
    table: pd.DataFrame
    days: pd.DatetimeIndex
    lost: pd.DatetimeIndex
    observed_until: dict[pd.Timestamp, float]
    notes: list[str]
    thin: Gaps

    @classmethod
    def of(
        cls,
        files: Sequence[FirmsFile],
        *,
        date: Day | None = None,
        lost_days: Iterable[Day] = (),
        keep_low_confidence: bool = False,
        keep_static: bool = False,
    ) -> Detections:
        if not files:
            raise InputError("No FIRMS file was given.")
        name = ", ".join(file.name for file in files)
        table = pd.concat([file.table for file in files], ignore_index=True)
        if table.empty:
            raise InputError(f"{name}: there are no detections, only a header.")
        if not table["viirs"].any():
            raise InputError(
                f"{name}: these are MODIS or other non-VIIRS detections. A MODIS pixel is 1 km or "
                "more across, and wfxr works on VIIRS's 375 m. Download a VIIRS product."
            )
        first, final = table["day"][table["viirs"]].min(), table["day"].max()
        last = final if date is None else parse_day(date)
        if not first <= last <= final:
            raise InputError(
                f"{name}: there are no detections for {last:%Y-%m-%d}; "
                f"they run from {first:%Y-%m-%d} to {final:%Y-%m-%d}."
            )
        table, days = table[table["day"] <= last], pd.date_range(first, last, unit="ns")
        viirs = table[table["viirs"]]
        suspect = implausibly_empty(viirs["day"].value_counts().reindex(days, fill_value=0))
        listed = among(lost_days, days)
        empty = days.difference(viirs["day"].unique()).difference(suspect.union(listed))
        notes = [
            f"{text}: {list_days(which)}."
            for text, which in [
                ("Unseen, as there are no rows although the days around are busy", suspect),
                ("Unseen except for detections, as listed", listed),
                ("No rows, taken as no fire", empty),
            ]
            if len(which)
        ]
        # Archives, which have `type`, hold whole days. A recent file stops where it was made.
        latest = viirs[viirs["day"] == final]
        until = {final: latest["hour"].max()} if latest["type"].isna().any() else {}
        for reason, unwanted in [
            ("from MODIS or another coarse sensor", ~table["viirs"]),
            ("at longitude and latitude 0", (table["lon"] == 0) & (table["lat"] == 0)),
            ("of low confidence", table["low_confidence"] & (not keep_low_confidence)),
            ("typed as volcano or industry", table["type"].isin([1, 2]) & (not keep_static)),
        ]:
            if count := unwanted[table.index].sum():
                notes.append(f"Left out {count:,} detections {reason}.")
                table = table[~unwanted[table.index]]
        return cls(name, table, days, suspect.union(listed), until, notes, thin_days(viirs, days))

    def cube(self, bbox: Box | None, crs: object) -> xr.Dataset:
        grid = _grid(self.table, bbox, crs)
        if not len((pixels := self.pixels(grid)).day):
            raise InputError(
                f"there are no detections in the box {bbox} up to {self.days[-1]:%Y-%m-%d}. They "
                "lie within {:.2f} {:.2f} {:.2f} {:.2f} (W S E N).".format(*_extent(self.table))
            )
        return self.on(grid, pixels)

    def on(self, grid: Grid, pixels: BurningPixels) -> xr.Dataset:
        table = self.table
        attrs = {"source": self.name, "satellites": " ".join(sorted(table["satellite"].unique()))}
        fire = Fire(self.name, 0, grid, self.days, VARIABLES, pixels, self.observed_until, attrs)
        cube = fire.cube()
        untyped = table[table["type"].isna()]
        if len(untyped) and len(static := untyped[heat.is_static(untyped)]):
            sites = BurningPixels.from_table(
                static.assign(day=self.days[0]), grid, self.days[:1], pd.Index([])
            )
            flags = Fire("static", 0, grid, self.days[:1], VARIABLES, sites).cube().active_fire
            cube["static_source"] = ("y", "x"), flags.data[0].astype("uint8"), STATIC_ATTRS
        return with_thin_days(with_notes(grid.label(cube), *self.notes), self.thin)

    def pixels(self, grid: Grid) -> BurningPixels:
        return BurningPixels.from_table(self.table, grid, self.days, self.lost)


def open_on_grid(
    sources: Iterable[Source], grid: Grid, *, lost_days: Iterable[Day], date_format: str | None
) -> xr.Dataset:
    """On another cube's grid. Ground beyond the files that cover a day is unseen on that day."""
    files = [FirmsFile.read(source, date_format) for source in sources]
    detections = Detections.of(files, lost_days=lost_days)
    cube, maps = detections.on(grid, detections.pixels(grid)), []
    spans = [
        (file.first, _last_whole_day(file, detections), file.area)
        for file in files
        if len(file.table)
    ]
    for areas, days in groupby(detections.days, lambda d: [s for a, b, s in spans if a <= d <= b]):
        inside = covered_by(Cover("", None, Polygons(areas, LONLAT)), grid) if areas else False
        fire = cube.active_fire.sel(time=list(days))
        maps.append(fire.where((fire == 1) | inside))
    return cube.assign(active_fire=xr.concat(maps, "time"))


def _last_whole_day(file: FirmsFile, detections: Detections) -> pd.Timestamp:
    """A recent file stops part way. `observed_until` says so only for the last of all days."""
    recent = file.table["type"].isna().all() and file.last < detections.days[-1]
    return file.last - pd.Timedelta(days=int(recent))


def _refuse_stray_end(days: pd.Series) -> None:
    """A mistyped date would make the forecast one for a day long after the fire. A lone row of
    the last few days is a new ignition.
    """
    last, usual = days.max(), days.nlargest(3).iloc[-1]
    longest = 7 if (days == usual).sum() >= BUSY else 180
    strays = days[days > usual + pd.Timedelta(days=longest)]
    if len(strays) and len(days) > BUSY and (pd.Timestamp.now() - last).days not in range(-1, 4):
        raise InputError(
            f"a stray row is dated {last:%Y-%m-%d}, long after the others end on "
            f"{days[days < strays.min()].max():%Y-%m-%d}. Remove it, or pass --date."
        )


def _unseen_after_their_end(cube: xr.Dataset, files: Sequence[FirmsFile]) -> xr.Dataset:
    """A recent file that stops days early, with none to carry on, says nothing of its area."""
    days, covers = cube.indexes["time"], []
    files = [file for file in files if len(file.table)]
    for file in files:
        carried_on = any(
            other.last > file.last and other.area.intersects(file.area) for other in files
        )
        if file.last < days[-1] and file.table["type"].isna().all() and not carried_on:
            area = Polygons([file.area], LONLAT)
            covers += [
                Cover(f"the end of {file.name}", day, area) for day in days[days >= file.last]
            ]
    return occlude(cube, covers) if covers else cube


def _extent(table: pd.DataFrame) -> Box:
    return projection.box_around(table["lon"].to_numpy(), table["lat"].to_numpy())


def _grid(table: pd.DataFrame, bbox: Box | None, crs: object) -> Grid:
    if table.empty:
        raise InputError(
            "no detections are left once those of low confidence and from industry are dropped."
        )
    if bbox is not None:
        projection.check_box(bbox)
    box = _extent(table) if bbox is None else bbox
    chosen = projection.fitting_crs(box) if crs is None else projection.checked_crs(crs, box)
    points = table[["lon", "lat"]].to_numpy().T if bbox is None else projection.sample_box(bbox)
    x, y = transformer(LONLAT, chosen).transform(*points)
    grid = Grid.covering(chosen, x, y, margin=MARGIN if bbox is None else 0)
    if grid.height * grid.width > MAX_PIXELS:
        raise InputError(
            f"the area is {grid.height:,} x {grid.width:,} pixels, over the limit of "
            f"{MAX_PIXELS:,}. Choose a smaller one with --bbox W S E N."
        )
    return grid
