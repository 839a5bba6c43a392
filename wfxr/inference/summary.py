"""A few lines that tell an analyst what a forecast says and what it rests on."""

import pandas as pd
import xarray as xr

from wfxr.cube.grid import Grid, place_name
from wfxr.cube.hotspots import Hotspot, Survey
from wfxr.cube.schema import notes_of

LISTED = 5


def summarise(result: xr.Dataset, survey: Survey) -> list[str]:
    grid, day = Grid.of(result), result.indexes["time"][0]
    km2 = grid.pixel_km2

    def describe(spot: Hotspot) -> str:
        place = place_name(*grid.lonlat(*spot.centre))
        return f"{place}  {spot.pixels * km2:6.1f} km² expected, up to {spot.peak:.0%} a pixel"

    longitude, _ = grid.lonlat(grid.height // 2, grid.width // 2)
    starts = day + pd.Timedelta(hours=round(longitude / 15))
    fires = [spot for spot in survey.hotspots if not spot.static]
    static = [spot for spot in survey.hotspots if spot.static]
    lines = ["This fire is SIMULATED."] * ("simulated" in result.attrs)
    lines += [
        f"Forecast for the UTC day {day:%Y-%m-%d} "
        f"(24 hours from about {starts:%H:%M on %m-%d}, local solar time).",
        f"Model {result.attrs['model']}, from {result.attrs['days_used'].replace('/', ' to ')}, "
        f"on {grid.height:,} x {grid.width:,} pixels.",
        f"Expected to be detected: {survey.pixels * km2:,.1f} km² ({survey.pixels:,.0f} pixels).",
    ]
    for title, spots, most in (("Fires", fires, LISTED), ("Static heat sources", static, 2)):
        if spots:
            lines += [f"{title}: {len(spots):,}" + ", of which the largest:" * (len(spots) > most)]
            lines += [f"  {describe(spot)}" for spot in spots[:most]]
    if not survey.hotspots:
        lines += ["No fire seen on those days is likely to burn on."]
    return [
        *lines,
        *notes_of(result),
        "A research forecast that knows no new ignitions; not a basis for evacuation.",
    ]
