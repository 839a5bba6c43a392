"""The time and memory of `wfxr outlook` on a continent's season, a global week and a savanna.

    python pipelines/benchmark_briefing.py continent FIRMS_FILE --as-of TIME --weather wind.nc
    python pipelines/benchmark_briefing.py globe FIRMS_WEEK [--rows 2000000]
    python pipelines/benchmark_briefing.py savanna

`--before CHECKOUT` runs an earlier wfxr beside it. The global week is simulated: a region's real
rows, moved east and mirrored south with their clocks. The savanna is simulated throughout.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark_inference import command

ROWS = {"globe": 700_000, "savanna": 150_000}


def shifted_round_the_globe(path, rows):
    week = pd.read_csv(path, dtype={"acq_time": str})
    clock = week["acq_time"].str.replace(":", "").str.zfill(4)
    times, copies = pd.to_datetime(week["acq_date"] + clock, format="%Y-%m-%d%H%M"), []
    per_hemisphere = -(-rows // (2 * len(week)))
    for number in range(2 * per_hemisphere):
        east = 360 * (number // 2) / per_hemisphere
        when = times - pd.Timedelta(hours=((east + 60) % 360 - 60) / 15).round("min")
        copies.append(
            week.assign(
                longitude=((week["longitude"] + east + 180) % 360 - 180).round(5),
                latitude=week["latitude"] * (-1) ** number,
                acq_date=when.dt.strftime("%Y-%m-%d"),
                acq_time=when.dt.strftime("%H%M"),
            )
        )
    return pd.concat(copies)[:rows]


def savanna(rows):
    """A week of brief burns of all sizes, all over 10 by 10 degrees, mostly seen by day."""
    rng = np.random.default_rng(0)
    sizes = np.minimum(rng.zipf(1.9, rows), 400)
    burn = np.repeat(np.arange(rows), sizes)[:rows]
    spread = rng.normal(0, 0.002, (rows, 2)) * np.sqrt(sizes[burn, None])
    places = rng.uniform((18, -16), (28, -6), (rows, 2))[burn] + spread
    day = rng.integers(7, size=rows)[burn] + rng.random(rows) * np.log2(sizes[burn]) // 2
    return pd.DataFrame(places.round(5), columns=["longitude", "latitude"]).assign(
        acq_date=pd.Timestamp("2026-07-10") + pd.to_timedelta(np.minimum(day, 6), "D"),
        acq_time=np.where(rng.random(rows) < 0.85, "1205", "0010"),
        satellite="N20",
        frp=rng.lognormal(1.6, 0.8, rows).round(1),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["continent", *ROWS])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--before", help="a checkout of an earlier wfxr")
    parser.add_argument("--rounds", type=int, default=1, help="in turns; the median counts")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        file, rows, runs = args.file, args.rows or ROWS.get(args.part), []
        if args.part != "continent":
            table = shifted_round_the_globe(file, rows) if args.part == "globe" else savanna(rows)
            table.to_csv(file := f"{scratch}/rows.csv", index=False)
            del table
        for checkout in ["", *filter(None, [args.before])] * args.rounds:
            with tempfile.TemporaryDirectory() as out:
                took, memory = command("outlook", file, "--out", out, *options, checkout=checkout)
                incidents = len(pd.read_csv(Path(out, "incidents.csv"), usecols=["id"]))
                regions = len(list(Path(out).glob("*.tif")))
            runs.append((checkout or "this", incidents, regions, took, memory))
    table = pd.DataFrame(runs, columns=["wfxr", "incidents", "regions", "seconds", "GiB"])
    medians = table.groupby("wfxr", sort=False).median()
    print(table.round(2), end="\n\n")
    print(medians.assign(times=medians["seconds"] / medians["seconds"]["this"]).round(2))


if __name__ == "__main__":
    main()
