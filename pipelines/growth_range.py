"""Fit the 10 to 90% range of a fire's growth to hindcasts, or check how often it holds.

    python pipelines/growth_range.py fit FIRMS_FILE... --gaps gaps.csv --every 5
    python pipelines/growth_range.py check FIRMS_FILE... --gaps gaps.csv

`fit` writes wfxr/incidents/growth_range.csv, which belongs to the bundled model. A file is cut into
the regions of `wfxr outlook`. Issues are at 06:00 and 18:00 solar time by turns, with no wind.
"""

import argparse
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import wfxr
from wfxr.cube.results import hours_ahead
from wfxr.cube.space.grid import Grid
from wfxr.evaluation.outlooks import Case
from wfxr.evaluation.truth import Unfit
from wfxr.incidents.ground import DAY
from wfxr.incidents.growth import is_established, last_day
from wfxr.incidents.sightings import sightings_in
from wfxr.sources.inputs import Inputs
from wfxr.sources.situation import Situation

TABLE = Path(wfxr.__file__).parent / "incidents/growth_range.csv"
EDGES = np.logspace(-2, 3, 11)  # km² expected
LEAST_CASES = 20  # for a knot
BUSY = 150  # burning pixels in a day, under which a region is passed over
GOING = 1  # km² of new ground on the day before


def issue_times(cube, sightings, gaps, every):
    grid, counts = Grid.of(cube), sightings["time"].dt.normalize().value_counts().sort_index()
    longitude = grid.lonlat(grid.height // 2, grid.width // 2)[0]
    days = counts.index[(counts >= BUSY) & (counts.index >= cube.indexes["time"][2])]
    days = days[~days.isin(gaps) & ~(days + DAY).isin(gaps)][::every]
    hours = np.resize([6, 18], len(days)) - round(longitude / 15)
    return days + pd.to_timedelta(hours % 24, "h")


def cases(path, listed, every):
    """A row for each active fire, issue and horizon whose outcome is known."""
    gaps = listed["date"][listed["file"].str.endswith(Path(path).name)]
    for cube in Situation(Inputs([path])).open().values():
        sightings = sightings_in(cube)
        for issued in issue_times(cube, sightings, gaps, every):
            if issued + pd.Timedelta(hours=12) > cube.indexes["time"][-1]:
                continue
            case = Case(cube.fire.outlook(as_of=issued), cube, sightings, allow_incomplete=False)
            fires, grown = case.ground.fires, last_day(case.ground)["growth_km2"]
            active = (
                fires.assign(grown=grown, established=is_established(case.ground))
                .query("status == 'active'")
                .set_index("id")
            )
            for step, hours in enumerate(hours_ahead(case.outlook)):
                if gaps.between(issued.normalize(), case.end(step)).any():
                    break
                with suppress(Unfit):
                    case.check_passed(step)
                    table = case.growth(step)[0].join(active[["grown", "established"]], how="inner")
                    yield table.assign(hours=hours)


def fit(table):
    table = table.assign(ratio=table["detected_km2"] / table["expected_km2"])
    kinds = ["hours", "established"]
    groups = table.groupby([*kinds, pd.cut(table["expected_km2"], EDGES)], observed=True)
    middle = groups["expected_km2"].median()
    knots = pd.DataFrame({"expected_km2": middle, "cases": groups.size()})
    for end, share in {"low": 0.1, "high": 0.9}.items():
        knots[end] = middle * groups["ratio"].quantile(share)
    knots = knots[knots["cases"] >= LEAST_CASES].droplevel(-1)
    knots[["low", "high"]] = knots.groupby(kinds)[["low", "high"]].cummax()
    heading = "# The 10th and 90th percentiles of new km2, from pipelines/growth_range.py.\n"
    TABLE.write_text(heading + knots.to_csv(float_format="%.3g"))
    print(knots.round(2).to_string())


def check(table):
    table = table.assign(
        below=table["detected_km2"] < table["low_km2"],
        above=table["detected_km2"] > table["high_km2"],
    )
    table["held"] = ~(table["below"] | table["above"])
    groups = {
        "All active fires": table,
        f"Those that grew by {GOING} km² or more on the day before": table[table["grown"] >= GOING],
        "Those with a range that starts above 0": table[table["low_km2"] > 0],
    }
    for title, rows in groups.items():
        shares = rows.groupby("hours")[["below", "held", "above"]].mean()
        print(title, shares.assign(cases=rows.groupby("hours").size()).round(3), sep="\n")


if __name__ == "__main__":
    parts = {"fit": fit, "check": check}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--gaps", required=True, help="a table of file and date: incomplete days")
    parser.add_argument("--every", type=int, default=1, help="take one busy day in so many")
    args = parser.parse_args()
    listed = pd.read_csv(args.gaps, parse_dates=["date"])
    found = [part for path in args.files for part in cases(path, listed, args.every)]
    parts[args.part](pd.concat(found))
