"""The time and memory of `wfxr outlook` on a continent's season, and on a global week.

    python pipelines/benchmark_briefing.py continent FIRMS_FILE --as-of TIME --weather wind.nc
    python pipelines/benchmark_briefing.py globe FIRMS_WEEK

The global week is simulated: a region's real rows, moved east and mirrored south with their clocks.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from benchmark_inference import command

ROWS = 700_000


def shifted_round_the_globe(path):
    week = pd.read_csv(path, dtype={"acq_time": str})
    clock = week["acq_time"].str.replace(":", "").str.zfill(4)
    times, copies = pd.to_datetime(week["acq_date"] + clock, format="%Y-%m-%d%H%M"), []
    per_hemisphere = -(-ROWS // (2 * len(week)))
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
    return pd.concat(copies)[:ROWS]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["continent", "globe"])
    parser.add_argument("file")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        file, out = args.file, Path(scratch, "out")
        if args.part == "globe":
            shifted_round_the_globe(args.file).to_csv(file := f"{scratch}/globe.csv", index=False)
        seconds, memory = command("outlook", file, "--out", out, *options)
        count, regions = len(pd.read_csv(out / "incidents.csv")), len(list(out.glob("*.tif")))
    print(f"{count:,} incidents in {regions} region(s): {seconds:.0f} s, {memory:.2f} GiB")


if __name__ == "__main__":
    main()
