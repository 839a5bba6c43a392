"""A few lines that tell an analyst what a forecast or an outlook says and what it rests on."""

from typing import Any

import pandas as pd
import xarray as xr

from wfxr.briefing import words
from wfxr.cube.results import WHAT_IF, issue_time_of
from wfxr.cube.schema import notes_of
from wfxr.cube.space.grid import Grid, place_name
from wfxr.fires.ranking import Clusters, ranking

CAUTION = "A research forecast that knows no new ignitions; not a basis for evacuation."
LISTED = {"fire": 10, "static heat source": 3}


def framed(result: xr.Dataset, lines: list[str]) -> list[str]:
    """With what must be said of any result, first and last."""
    warnings = ["This fire is SIMULATED."] * ("simulated" in result.attrs)
    warnings += ["This is a WHAT-IF, and no forecast."] * (WHAT_IF in result.coords)
    return [*warnings, *lines, CAUTION]


def of_forecast(result: xr.Dataset, days: list[Clusters]) -> list[str]:
    grid, day, first = Grid.of(result), result.indexes["time"][0], days[0]
    longitude, _ = grid.lonlat(grid.height // 2, grid.width // 2)
    starts = day + pd.Timedelta(hours=round(longitude / 15))
    table = ranking(first.clusters, grid)
    lines = [
        f"Forecast for the UTC day {day:%Y-%m-%d} "
        f"(24 hours from about {starts:%H:%M on %m-%d}, local solar time).",
        f"Model {result.attrs['model']}, from {result.attrs['days_used'].replace('/', ' to ')}, "
        f"on {grid.height:,} x {grid.width:,} pixels.",
        f"Expected to be detected: {first.km2:,.1f} km² ({first.pixels:,.0f} pixels).",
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
    if first.clusters and (faint := first.km2 - table["expected_km2"].sum()) >= 0.05:
        lines += [f"The other {faint:,.1f} km² is spread thinly, at under 2% a pixel."]
    if not first.clusters:
        lines += ["No fire seen on those days is likely to burn on."]
    if later := list(zip(result.indexes["time"], days, strict=False))[1:]:
        totals = ", ".join(f"{found.km2:,.1f} km² on {day:%m-%d}" for day, found in later)
        caution = (
            "Those maps are fainter because they are less sure, not only because fires go out."
        )
        lines += [f"Then expected: {totals}. {caution}"]
    return lines + notes_of(result)


def of_outlook(result: xr.Dataset, incidents: pd.DataFrame, headline: list[str]) -> list[str]:
    fires = incidents[incidents["kind"] == "fire"]
    counts = fires["status"].value_counts()
    statuses = ["active", *(k for k in ("unconfirmed", "unknown") if k in counts), "quiet", "out"]
    return [
        f"Outlook from {issue_time_of(result):%Y-%m-%d %H:%M} UTC, by the model "
        f"{result.attrs['model']}.",
        *headline,
        f"Fires: {', '.join(f'{counts.get(k, 0):,} {k}' for k in statuses)}. "
        f"Industry, flares and volcanoes: {len(incidents) - len(fires):,}.",
        *map(
            _line,
            fires[fires["status"] != "out"]
            .dropna(subset="expected_24h_km2")[: LISTED["fire"]]
            .itertuples(),
        ),
    ]


def _line(fire: Any) -> str:
    return (
        f"  {fire.rank:2}. {words.figure(fire.area_km2):>5} km², expected to add "
        f"{words.figure(fire.expected_24h_km2)} ({words.span(fire, 24)}), {words.title(fire)}"
    )
