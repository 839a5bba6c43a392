"""A few lines that tell an analyst what a forecast says and what it rests on."""

import pandas as pd
import xarray as xr

from wfxr.cube.schema import notes_of
from wfxr.cube.space.grid import Grid, place_name
from wfxr.incidents.ranking import Census, ranking

LISTED = {"fire": 10, "static heat source": 3}


def summarise(result: xr.Dataset, days: list[Census]) -> list[str]:
    grid, day, census = Grid.of(result), result.indexes["time"][0], days[0]
    longitude, _ = grid.lonlat(grid.height // 2, grid.width // 2)
    starts = day + pd.Timedelta(hours=round(longitude / 15))
    table = ranking(census.incidents, grid)
    lines = ["This fire is SIMULATED."] if "simulated" in result.attrs else []
    lines += [
        f"Forecast for the UTC day {day:%Y-%m-%d} "
        f"(24 hours from about {starts:%H:%M on %m-%d}, local solar time).",
        f"Model {result.attrs['model']}, from {result.attrs['days_used'].replace('/', ' to ')}, "
        f"on {grid.height:,} x {grid.width:,} pixels.",
        f"Expected to be detected: {census.km2:,.1f} km² ({census.pixels:,.0f} pixels).",
    ]
    for kind, rows in table.groupby("kind"):
        most = LISTED[kind]
        more = ", of which the largest:" if len(rows) > most else ""
        lines.append(f"{kind.capitalize()}s: {len(rows):,}{more}")
        lines += [
            f"  {row.rank:2}. {place_name(row.longitude, row.latitude):16} "
            f"{row.expected_km2:6.1f} km² expected, up to {row.peak_probability:.0%} a pixel"
            for row in rows[:most].itertuples()
        ]
    if census.incidents and (faint := census.km2 - table["expected_km2"].sum()) >= 0.05:
        lines += [f"The other {faint:,.1f} km² is spread thinly, at under 2% a pixel."]
    if not census.incidents:
        lines += ["No fire seen on those days is likely to burn on."]
    if later := list(zip(result.indexes["time"], days, strict=False))[1:]:
        totals = ", ".join(f"{found.km2:,.1f} km² on {day:%m-%d}" for day, found in later)
        caution = (
            "Those maps are fainter because they are less sure, not only because fires go out."
        )
        lines += [f"Then expected: {totals}. {caution}"]
    return [
        *lines,
        *notes_of(result),
        "A research forecast that knows no new ignitions; not a basis for evacuation.",
    ]
