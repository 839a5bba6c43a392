"""List the rows that are set apart as false heat, yet lay beside a fire that VIIRS then mapped.

    python pipelines/false_heat.py --detections north_america_2026.csv.gz \\
        --geostationary goes/*_2026.csv.gz --lines viirs/train/*.csv.gz

The geostationary rows are replayed as an outlook reads them, with an issue time every hour. The
files after `--lines` are searched for bad scan lines, each day as if it were the only one.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wfxr.cube.clock import times_of
from wfxr.cube.detections import VEGETATION, Detections
from wfxr.cube.environment.geostationary import SCANNED_HOURS, without_parallax
from wfxr.fires import false_heat, heat
from wfxr.fires.evidence import SET_APART, evidence_of, track
from wfxr.fires.tracking import LEAST_WARM_DAYS, distinct, positions
from wfxr.sources.detections import goes
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.selection import Selection

NEAR_KM, AHEAD_HOURS = 2, 48
ARRIVAL_HOURS = 3  # after which VIIRS's rows are out


def viirs_rows(path: str) -> Detections:
    return Detections.of_rows(Selection.of([FirmsFile.read(path, None)]).rows)


def mapped_later(rows: pd.DataFrame, viirs: Detections) -> np.ndarray:
    """Whether VIIRS saw heat near each row within the next two days."""
    if rows.empty:
        return np.zeros(0, bool)
    tree = KDTree(positions(viirs.lon, viirs.lat))
    near = tree.query_ball_point(positions(*without_parallax(Detections.of_frame(rows))), NEAR_KM)
    ahead = (viirs.time[own] - time for own, time in zip(near, rows["time"], strict=True))
    return np.array([((hours > 0.05) & (hours <= AHEAD_HOURS)).any() for hours in ahead])


def replay(viirs: Detections, scans: Detections) -> tuple[pd.DataFrame, int]:
    """The scans' rows that were ever set apart, with the `hours` for which they were; and how many
    rows were replayed.

    For speed, the known fires are VIIRS's of the last five days, with one row for each km and half
    day. Fewer known fires can only mean more rows set apart.
    """
    scans = scans[(scans.time >= viirs.time[0]) & (scans.time <= viirs.time[-1])]
    place = positions(viirs.lon, viirs.lat)
    near = KDTree(positions(scans.lon, scans.lat)).query(place, distance_upper_bound=10)[0] < 10
    known = viirs.as_frame().assign(cell=distinct(np.floor(place))[0], step=viirs.time // 12)
    known = Detections.of_frame(
        known[near].drop_duplicates(["cell", "step"]).assign(type=VEGETATION)
    )
    found = []
    for now in np.arange(np.ceil(scans.time[0]), scans.time[-1] + 1):
        recent = known.since(now - 24 * LEAST_WARM_DAYS).until(now - ARRIVAL_HOURS)
        rows = track(evidence_of(recent, [], scans.since(now - SCANNED_HOURS), now), now, now)
        found.append(rows[rows["source"] == SET_APART])
    rows = pd.concat(found).groupby(["time", "lon", "lat", "satellite"], as_index=False)
    return rows.agg(frp=("frp", "first"), hours=("type", "size")), len(scans)


def show(rows: pd.DataFrame) -> None:
    """A line for each day and tenth of a degree."""
    rows = rows.assign(day=pd.to_datetime(rows["time"] // 24, unit="D")).round({"lon": 1, "lat": 1})
    summary = {"rows": ("time", "size"), "most_mw": ("frp", "max"), "hours_apart": ("hours", "max")}
    if len(rows):
        print(rows.groupby(["day", "lat", "lon"]).agg(**summary).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--detections", help="VIIRS's rows, beside the geostationary ones")
    parser.add_argument("--geostationary", nargs="*", default=[])
    parser.add_argument("--lines", nargs="*", default=[])
    args = parser.parse_args()
    if args.geostationary:
        viirs = viirs_rows(args.detections)
        tables = [Detections.of_rows(goes.read_table(path).rows) for path in args.geostationary]
        apart, count = replay(viirs, Detections.join(tables))
        apart = apart.assign(timed=True, y=np.nan, x=np.nan, type=VEGETATION)
        table = viirs.as_frame().assign(time=times_of(viirs.time))
        is_fire = ~heat.is_static(table)
        is_wildfire = heat.find_burns(table)["wildfire"].to_numpy() & is_fire
        print(f"{len(apart):,} of {count:,} geostationary rows were set apart at some hour.")
        for kind, own in {"any fire": is_fire, "a wildfire": is_wildfire}.items():
            real = apart[mapped_later(apart, viirs[own])]
            print(f"{len(real):,} lay within {NEAR_KM} km of {kind} of the next two days.")
            show(real)
    for path in args.lines:
        rows = (viirs := viirs_rows(path)).as_frame()
        lines = pd.concat(day[false_heat.on_a_line(day)] for _, day in rows.groupby(viirs.day))
        real = lines[mapped_later(lines, viirs)]
        print(f"{path}: {len(lines):,} of {len(rows):,} rows on lines; {len(real):,} seen again.")
        show(lines.round({"lon": 0, "lat": 0}).assign(hours=np.nan))


if __name__ == "__main__":
    main()
