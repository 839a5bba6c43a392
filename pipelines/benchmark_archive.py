"""What an archive stores for one outlook, and what a season of them adds to a run.

    python pipelines/benchmark_archive.py north_america_2026.csv.gz --as-of 2026-07-22T13:00Z \
        --bbox -124.5 42 -116.5 49 --weather gfs_wind_2026.nc --before wfxr-0.4.0

The season is one real entry under many dates, ten minutes apart. Its chunks are hard links, so
there are as many files as in a real season, but they take no room.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

import wfxr
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.spread import Spread
from wfxr.workflows.outlook_history import EarlierOutlooks

INTERVAL = pd.Timedelta(minutes=10)
REPEATS = 3


def run(options, issued, out, archive, checkout=None):
    """The CPU seconds and peak GiB of `wfxr outlook`."""
    arguments = [options.file, "--as-of", issued.isoformat(), "--bbox", *options.bbox]
    arguments += ["--weather", options.weather, "--out", out, "--archive", archive, "--overwrite"]
    command = [sys.executable, "-Pc", "from wfxr_cli import main; main()", "--quiet", "outlook"]
    env = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    job = subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit("The outlook failed.")
    return {"run_cpu_s": usage.ru_utime + usage.ru_stime, "run_gib": usage.ru_maxrss / 2**20}


def chunks_of(archive, slot):
    return [*archive.glob(f"burn_probability/{slot}.*"), *archive.glob(f"fire_id/{slot}.*")]


def stored(archive, slot=0):
    sizes = [path.stat() for path in chunks_of(archive, slot)]
    megabytes = sum(size.st_size for size in sizes) / 1e6
    on_disk = sum(size.st_blocks for size in sizes) * 512 / 1e6
    return {"MB": megabytes, "MB on disk": on_disk, "files": len(sizes)}


def fidelity(issued, kept):
    """How far an entry's probabilities, and the areas that they give, lie from the run's."""
    then, now = (ExpectedGrowth.of(Spread.of(each)) for each in (issued, kept))
    ends = np.abs([now.low_km2 - then.low_km2, now.high_km2 - then.high_km2])
    return {
        "largest error of a probability": np.abs(kept - issued).burn_probability.values.max(),
        "largest error of an expected km2": (now.expected_km2 - then.expected_km2)
        .abs()
        .max(axis=None),
        "largest error of a range's end, km2": ends.max(),
        "ends within 0.005 km2": (ends < 0.005).sum(),
        "ends": ends.size,
    }


def lengthen(archive, count, last):
    """Fill an archive with its first entry, under dates that run up to `last`."""
    group = zarr.open_group(archive, zarr_format=2, mode="r+", use_consolidated=False)
    held, originals = group["issue_time"].shape[0], chunks_of(archive, 0)
    for _, array in group.arrays():
        if array.attrs["_ARRAY_DIMENSIONS"][:1] == ["issue_time"]:
            array.resize((count, *array.shape[1:]))
            if array.ndim == 1:
                array[:] = np.repeat(array[:1], count)
    times = pd.date_range(end=last, periods=count, freq=INTERVAL, unit="s")
    group["issue_time"][:] = times.astype("int64").to_numpy()
    for slot in range(held, count):
        for path in originals:
            os.link(path, f"{path.parent}/{slot}{path.name[1:]}")
    zarr.consolidate_metadata(archive, zarr_format=2)


def archive_alone(archive, outlook, issued):
    """The least CPU seconds that it takes to find and read the last entry, and to add one."""
    seconds = []
    for number in range(1, REPEATS + 1):
        start, later = time.process_time(), issued + number * INTERVAL
        assert EarlierOutlooks.in_archive(archive).last_entries(later)
        read = time.process_time()
        outlook.assign_coords(issue_time=later).fire.to_archive(archive)
        seconds.append((read - start, time.process_time() - read))
    return dict(zip(("read_cpu_s", "append_cpu_s"), np.min(seconds, axis=0), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--as-of", type=pd.Timestamp, required=True)
    parser.add_argument("--bbox", nargs=4, required=True)
    parser.add_argument("--weather", default="none")
    parser.add_argument("--entries", type=int, nargs="*", default=[100, 26_000])
    parser.add_argument("--before", type=Path, help="a checkout of an earlier wfxr")
    options = parser.parse_args()
    issued = options.as_of.tz_localize(None)
    with tempfile.TemporaryDirectory() as scratch:
        out, archive, old = (Path(scratch, name) for name in ("out", "new.zarr", "old.zarr"))
        run(options, issued, out, archive)
        outlook = wfxr.open_forecast(out).load()
        sizes = {"now": stored(archive)}
        if options.before:
            run(options, issued, Path(scratch, "before"), old, options.before)
            outlook.assign_coords(issue_time=issued + INTERVAL).fire.to_archive(old)
            sizes |= {"before": stored(old), "now, into that archive": stored(old, 1)}
        print(pd.DataFrame(sizes).T.round(3))
        print(pd.Series(fidelity(outlook, wfxr.open_forecast(archive).squeeze().load())))
        costs = {}
        for count in options.entries:
            lengthen(archive, count, issued - INTERVAL)
            costs[count] = run(options, issued, out.with_name(str(count)), archive) | archive_alone(
                archive, outlook, issued
            )

        print(pd.DataFrame(costs).T.round(2).rename_axis("entries"))


if __name__ == "__main__":
    main()
