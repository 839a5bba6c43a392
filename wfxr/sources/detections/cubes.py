"""NASA FIRMS detections as a fire cube."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import Day, Time, last_day_before, now
from wfxr.cube.detections import COLUMNS, UNTYPED, as_coords
from wfxr.cube.fire import Layers, LazyCube
from wfxr.cube.gridding import views_of
from wfxr.cube.schema import FOLLOWED, IN_BOX, MARGIN, MAX_PIXELS, with_box, with_notes
from wfxr.cube.space import projection
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.space.projection import Bounds
from wfxr.cube.sparse import SparseMaps, Zones
from wfxr.cube.variables import ATTRS, DETECTIONS
from wfxr.cube.widening import ROOM_PIXELS
from wfxr.errors import ExtentError, InputError
from wfxr.fires.static import static_map
from wfxr.io.paths import Source
from wfxr.sources.detections.coverage import DailyCoverage, zones_of
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.gaps import BUSY
from wfxr.sources.detections.selection import Selection

# A variable of coverage that has this value throughout is left out of the cube.
UNREMARKABLE = {"observed_until": 24, "missing_overpass": 0, "satellite_count": -1}
EMPTY_DAYS = 8  # of a cube with no detections: more than the outlook reads
AS_OF_ATTRS = {"long_name": "UTC time up to which the data run"}


def open_firms(
    sources: Source | Iterable[Source],
    bbox: Bounds | None = None,
    crs: object = None,
    *,
    date: Day | None = None,
    as_of: Time | None = None,
    lost_days: Iterable[Day] = (),
    date_format: str | None = None,
    keep_low_confidence: bool = False,
    keep_static: bool = False,
) -> xr.Dataset:
    """Open VIIRS detections from FIRMS as a lazy fire cube of 375 m pixels.

    Args:
        sources: Paths or URLs of tables or vector files: CSV (plain or compressed), JSON, xlsx,
            Parquet, shapefile, GeoJSON, GeoPackage, KML, KMZ or zip.
        bbox: West, south, east, north in degrees. The cube reaches 96 km further, so that models
            see fire that nears the box; their results cover the box alone. By default, the
            detections plus 18 km.
        crs: A projected CRS in metres. By default, one that fits the area.
        date: The last day to use. By default, the files' last.
        as_of: The issue time, in UTC unless it has an offset. Later rows are dropped, and the
            files count as complete until then, unless they are too quiet for that to be credible.
        lost_days: Days on which only the detections count as seen.
        date_format: The `strptime` format of dates that are ambiguous.
        keep_low_confidence: Keep the detections that WSTS drops.
        keep_static: Keep those that FIRMS types as volcano or industry.

    Returns:
        The cube. What was left out or assumed is listed in `attrs["notes"]`.

    Examples:
        >>> ds = wfxr.open_firms("fires.csv", as_of="2021-08-17T06:00-07:00")
        >>> str(ds.as_of.values)[:16], float(ds.frp.max())
        ('2021-08-17T13:00', 12.0)
    """
    listed = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    files = [FirmsFile.read(source, date_format) for source in listed]
    detections = Selection.of(
        files,
        date=date,
        as_of=as_of,
        lost_days=lost_days,
        keep_low_confidence=keep_low_confidence,
        keep_static=keep_static,
    )
    return cube_of_files(
        detections, files, bbox, crs, has_date=date is not None, has_issue_time=as_of is not None
    )


def cube_of_files(
    detections: Selection,
    files: Sequence[FirmsFile],
    bbox: Bounds | None,
    crs: object,
    *,
    has_date: bool = False,
    has_issue_time: bool = False,
) -> xr.Dataset:
    """`files` are whole, with any rows after the issue time."""
    try:
        if not (has_date or has_issue_time):
            _refuse_stray_end(detections.seen["day"])
        if has_issue_time and detections.rows.empty:  # only later rows can say where it is
            everything = pd.concat([file.seen for file in files if len(file.seen)])
            return with_margin(detections, grid_for(everything, bbox, crs), bbox is not None)
        covered = bbox is not None and (has_date or any_covers(files, bbox))
        return cube_of(detections, bbox, crs, allow_empty=has_issue_time or covered)
    except InputError as error:
        raise type(error)(f"{detections.name}: {error}") from None


def cube_of(
    detections: Selection, bbox: Bounds | None, crs: object, *, allow_empty: bool = False
) -> xr.Dataset:
    cube = with_margin(detections, grid_for(detections.rows, bbox, crs), bbox is not None)
    if bbox and not cube.sizes[DETECTIONS]:
        edges = " ".join(f"{edge:.2f}" for edge in _extent(detections.seen))
        text = f"here are no detections in the box {bbox} up to {detections.days[-1]:%Y-%m-%d}."
        text += f" They lie within {edges} (W S E N)."
        if not allow_empty:
            raise InputError(
                f"t{text} If the files cover the box, pass --date for an empty forecast, or "
                "--as-of for an empty outlook."
            )
        return with_notes(cube, f"T{text}")
    return cube


def without_detections(
    places: np.ndarray, bbox: Bounds | None, crs: object, issued: pd.Timestamp
) -> xr.Dataset:
    """A cube in which nothing burns, round some longitudes and latitudes, for a what-if."""
    grid = grid_for(pd.DataFrame(places, columns=["lon", "lat"]), bbox, crs)
    days = pd.date_range(end=last_day_before(issued), periods=EMPTY_DAYS, unit="ns")
    grid, table = grid.over(grid.box.pad(MARGIN * bool(bbox))), pd.DataFrame(columns=list(COLUMNS))
    facts = {"attrs": {"source": "no detections"}, "tables": as_coords(table)}
    cube = LazyCube.from_table("", 0, grid, days, np.zeros(len(days), bool), **facts).cube()
    cube = grid.label(cube).assign_coords(as_of=((), issued.as_unit("ns"), AS_OF_ATTRS))
    return with_box(cube, bbox) if bbox else cube.assign_coords({FOLLOWED: grid.extent})


def on_grid(detections: Selection, grid: Grid, *, beyond_is_seen: bool = True) -> xr.Dataset:
    """Ground beyond all files' areas counts as covered by the last to end, or else as unseen."""
    table, days = detections.on(grid), detections.days
    zones, coverages = _zones(detections, grid, beyond_is_seen)
    unseen = np.column_stack([coverage.unseen for coverage in coverages])
    maps = views_of(table, grid, days, unseen, _if_varied(zones, unseen))

    daily, nowhere = {}, np.zeros(0, "int32")
    for name, absent in UNREMARKABLE.items():
        values = np.column_stack([coverage.by_day[name] for coverage in coverages])
        if _if_varied(zones, values):
            shape, unlisted = (len(days), *grid.shape), np.zeros(0, "float32")
            maps[name] = SparseMaps(shape, nowhere, nowhere, nowhere, unlisted, values, zones)
        elif (values != absent).any():
            daily[name] = values[:, 0]

    satellites = " ".join(sorted(detections.rows["satellite"].unique()))
    attrs = {"source": detections.name, "satellites": satellites}
    variables = {name: ATTRS[name] for name in maps}
    fire = LazyCube(
        detections.name, 0, grid, days, variables, Layers(maps), daily, attrs, tables=table
    )
    cube = fire.cube().assign_coords(as_of=((), detections.as_of.as_unit("ns"), AS_OF_ATTRS))
    if (table["acq_type"] == UNTYPED).any():
        cube["static_source"] = static_map(table, detections.as_of, Grid.of(cube))
    notes = [note for coverage in coverages for note in coverage.notes]
    return with_notes(grid.label(cube), *dict.fromkeys(notes), *detections.notes)


def grid_for(table: pd.DataFrame, bbox: Bounds | None, crs: object) -> Grid:
    if table.empty and bbox is None:
        raise InputError(
            "no detections are left once those of low confidence and from industry are dropped."
        )
    if bbox is not None:
        projection.check_box(bbox)
    box = _extent(table) if bbox is None else bbox
    chosen = projection.fitting_crs(box) if crs is None else projection.checked_crs(crs, box)
    points = table[["lon", "lat"]].to_numpy().T if bbox is None else projection.sample_box(bbox)
    x, y = transformer(LONLAT, chosen).transform(*points)
    grid = Grid.covering(chosen, x, y, margin=ROOM_PIXELS if bbox is None else 0)
    if grid.height * grid.width > MAX_PIXELS:
        raise ExtentError(
            f"the area is {grid.height:,} x {grid.width:,} pixels, over the limit of "
            f"{MAX_PIXELS:,}. Choose a smaller one with --bbox W S E N."
        )
    return grid


def with_margin(detections: Selection, grid: Grid, boxed: bool) -> xr.Dataset:
    if not boxed:
        return on_grid(detections, grid).assign_coords({FOLLOWED: grid.extent})
    flags = {
        IN_BOX[dim]: (dim, np.pad(np.ones(size, "uint8"), MARGIN), {"long_name": "1 in the box"})
        for dim, size in zip("yx", grid.shape, strict=True)
    }
    return on_grid(detections, grid.over(grid.box.pad(MARGIN))).assign_coords(flags)


def _zones(
    detections: Selection, grid: Grid, beyond_is_seen: bool
) -> tuple[Zones | None, list[DailyCoverage]]:
    """The parts of the grid that different files speak for, and each one's coverage."""
    files = detections.files
    if not files:
        return None, [DailyCoverage.nothing(detections.days)]
    if len(files) == 1 and beyond_is_seen:
        return None, [detections.coverage(files[0])]
    zones = zones_of(files, grid)
    numbers = np.where(zones.numbers < 0, len(files) - beyond_is_seen, zones.numbers)
    used, numbers = np.unique(numbers, return_inverse=True)
    coverages = [detections.coverage(files[n]) for n in used if n < len(files)]
    if used[-1] == len(files):
        last = detections.coverage(files[-1])
        coverages.append(replace(last, unseen=np.ones_like(last.unseen), notes=[]))
    return replace(zones, numbers=numbers), coverages


def _if_varied(zones: Zones | None, values: np.ndarray) -> Zones | None:
    same = np.array_equal(values, np.broadcast_to(values[:, :1], values.shape), equal_nan=True)
    return None if same else zones


def _refuse_stray_end(days: pd.Series) -> None:
    """A mistyped date would make the forecast one for a day long after the fire. But a dying fire
    flares up for weeks, and a lone row of the last few days is a new ignition.
    """
    last, usual = days.max(), days.nlargest(3).iloc[-1]
    longest = 180  # days
    if (days == usual).sum() >= BUSY:
        out_of_order = days[days <= usual].is_monotonic_increasing > days.is_monotonic_increasing
        longest = 7 if out_of_order else 27
    strays = days[days > usual + pd.Timedelta(days=longest)]
    if len(strays) and len(days) > BUSY and (now() - last).days not in range(-1, 4):
        raise InputError(
            f"a stray row is dated {last:%Y-%m-%d}, long after the others end on "
            f"{days[days < strays.min()].max():%Y-%m-%d}. Remove it, or pass --date "
            "(for an outlook, --as-of)."
        )


def any_covers(files: Sequence[FirmsFile], bbox: Bounds) -> bool:
    projection.check_box(bbox)
    return any(file.area.intersects(projection.outline(bbox)) for file in files if len(file.seen))


def _extent(table: pd.DataFrame) -> Bounds:
    return projection.box_around(table["lon"].to_numpy(), table["lat"].to_numpy())
