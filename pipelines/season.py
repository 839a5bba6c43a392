"""A simulated season of live runs, in which feeds, jobs and the cache fail in every known way.

    python pipelines/season.py north_america_2026.csv.gz --start 2026-06-12 --gaps gaps.csv

A file's rows are served as FIRMS's feeds, on this machine, three hours after they were detected.
Suomi NPP's stand in for NOAA-21's. It ends with an error if anything was lost or silent, or if a
run said DEGRADED though neither a source nor the file had a gap.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd

import wfxr
from wfxr.cube.space.projection import inside
from wfxr.errors import LateFeedError
from wfxr.products.reading import open_parts
from wfxr.sources.detections.files import read_detections
from wfxr.sources.detections.live import FEEDS, LATENCY

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
BOX, WIDE_BOX = (-121, 43, -118, 46), (-121, 43, -117, 49.5)  # they take different feeds
MISHAPS = ("stall", "refuse", "withdraw", "kill", "wide box", "damage", "future row", "no box")
SOURCE_GAPS = ("stall", "refuse")  # the mishaps that withhold rows
STALL_RUNS = 4
WITHHELD = 100  # rows that are over an hour overdue, from which a run must say so
LONGEST_SILENCE = 12 * HOUR  # a satellite passes twice a day, so a longer one is a gap in the file
QUIET = {"weather": "none", "ground": "none", "geostationary": "none"}


class Firms(ThreadingHTTPServer):
    """Serves `rows` as they stood at `until`, with `false` ones, and not those of `down`."""

    until, false, down = None, None, None

    def __init__(self, rows):
        super().__init__(("127.0.0.1", 0), Handler)
        self.rows = rows
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def feed(self, satellite, name, days):
        rows = self.rows[self.rows["when"].between(self.until.floor("D") - days * DAY, self.until)]
        rows = pd.concat([rows, self.false]).query("satellite == @satellite")
        return rows[inside(FEEDS[name], rows["longitude"], rows["latitude"])].drop(columns="when")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        satellite = f"N{self.path[6:8]}"
        name, _, span = self.path.partition("VIIRS_C2_")[2].rpartition("_")
        if satellite == self.server.down:
            return self.send_error(404)
        table = self.server.feed(satellite, name, 7 if span == "7d.csv" else 1)
        self.send_response(200)
        self.send_header("Content-Length", len(content := table.to_csv(index=False).encode()))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def as_feed_rows(table):
    when = table["day"] + pd.to_timedelta((60 * table["hour"]).round(), "min")
    return table[["satellite", "frp"]].assign(
        latitude=table["lat"],
        longitude=table["lon"],
        acq_date=when.dt.strftime("%Y-%m-%d"),
        acq_time=when.dt.strftime("%H%M"),
        confidence=np.where(table["low_confidence"], "l", "n"),
        when=when,
    )


def false_rows(now, later):
    """A speck in the box from each satellite."""
    table = pd.DataFrame({"satellite": ["N20", "N21"], "lat": 43.1, "lon": -120.9, "frp": 5})
    when = now + later
    return as_feed_rows(table.assign(day=when.floor("D"), hour=when.hour, low_confidence=False))


def started(folder, box):
    """The command, as cron would run it."""
    options = [f"--{name}={value}" for name, value in QUIET.items()]
    paths = "--out", folder / "out", "--archive", folder / "archive.zarr"
    arguments = map(str, ["outlook", "--live", "--overwrite", "--bbox", *box, *options, *paths])
    return subprocess.Popen(
        [sys.executable, "-c", "from wfxr_cli import main; main()", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, "WFXR_CACHE": str(folder / "cache")},
    )


def killed(folder, box, rng):
    """Once it has begun to compute."""
    with started(folder, box) as job:
        next((line for line in job.stderr if b"Working out" in line), None)
        time.sleep(rng.uniform(0, 2))
        job.kill()


def damage(folder, rng):
    for path in rng.permutation(sorted(folder.glob("cache/*/**/*.parquet")))[:3]:
        content = bytearray(path.read_bytes())
        content[len(content) // 3 : len(content) // 3 + 64] = bytes(64)
        path.write_bytes(content if rng.random() < 0.5 else b"")


def gap_in_file(rows, due, gap_days):
    """The gap that a satellite's rows have at the time that is due, in words; or "".

    It is judged in hindsight, by the row that ends the silence, by the days listed as not whole,
    or by the other satellite.
    """
    for satellite, when in rows.groupby("satellite")["when"]:
        last, following = when[when <= due].max(), when[when > due].min()
        if following - last > LONGEST_SILENCE:
            return f"{satellite} has no rows from {last:%m-%d %H:%M} to {following:%m-%d %H:%M}"
        if last.floor("D") in gap_days and not following < last.ceil("D"):
            return f"{last:%m-%d} is listed as not whole"
        # The satellites pass within an hour of each other.
        if rows["when"].between(last + HOUR, min(due, following - HOUR)).sum() >= WITHHELD:
            return f"{satellite} lacks an overpass after {last:%m-%d %H:%M} that the other has"
    return ""


def listed_gaps(path, file):
    """The days that a table of `file` and `date` lists for a file."""
    if path is None:
        return set()
    gaps = pd.read_csv(path, parse_dates=["date"])
    return set(gaps["date"][gaps["file"].str.endswith(Path(file).name)])


def play(firms, folder, times, mishaps, gap_days, rng):
    """A row for each run: what befell it, and what came of it. Each is printed as it ends."""
    log, rows = [], firms.rows[inside(FEEDS["Canada"], firms.rows.longitude, firms.rows.latitude)]
    for now, mishap in zip(times, mishaps, strict=True):
        os.environ["WFXR_NOW"] = now.isoformat()
        firms.until = firms.until if mishap == "stall" else now - LATENCY
        firms.down = "N21" if mishap == "refuse" else None
        later = {"withdraw": -5 * HOUR, "future row": 400 * DAY, "stall": 2 * DAY}.get(mishap)
        firms.false = later and false_rows(now, later)
        box = {"wide box": WIDE_BOX, "no box": None}.get(mishap, BOX)
        if mishap == "kill":
            killed(folder, box, rng)
        if mishap == "damage":
            damage(folder, rng)
        options = {"archive": folder / "archive.zarr", **QUIET}
        try:
            done = wfxr.run_outlook(
                [], folder / "out", live=True, bbox=box, overwrite=True, **options
            )
        except LateFeedError:
            done = None
        withheld = rows["when"].between(firms.until + HOUR, now - LATENCY - HOUR).sum()
        alerts = [n for n in done.notes if n.startswith("DEGRADED")] if done else ["Both are down."]
        gap = mishap if mishap in SOURCE_GAPS else gap_in_file(rows, now - LATENCY, gap_days)
        said = " ".join(alerts) or "sound"
        print(
            f"{now:%Y-%m-%d %H:%M} | {mishap or 'plain'} | gap: {gap or 'none'} | {said}",
            flush=True,
        )
        log.append(
            {
                "now": now,
                "mishap": mishap,
                "is_published": bool(done),
                "is_degraded": mishap == "refuse" or withheld >= WITHHELD,
                "said_so": bool(alerts),
                "has_gap": bool(gap),
            }
        )
    return pd.DataFrame(log)


def faults(firms, folder, log):
    """What went wrong over the season, in words."""
    now, archive = log["now"].iloc[-1], folder / "archive.zarr"
    rows = firms.rows[firms.rows["when"] <= now - LATENCY]
    rows = rows[rows["when"] >= (log["now"][0] - LATENCY).floor("D") - 7 * DAY]
    rows.drop(columns="when").to_csv(whole := folder / "whole.csv", index=False)
    crs = wfxr.open_forecast(folder / "out").rio.crs
    cube = wfxr.open_firms(whole, BOX, crs, as_of=now)
    once = cube.fire.incidents(cube.fire.outlook()).set_index("id")["area_km2"]
    live = pd.read_csv(folder / "out/incidents.csv", index_col="id")["area_km2"]
    apart = (live.reindex(once.index, fill_value=0) - once).abs() > 0.01
    apart = apart.sum() + len(live.index.difference(once.index))

    published = pd.DatetimeIndex(log["now"][log["is_published"]])
    absent = published.difference(wfxr.open_forecast(archive).indexes["issue_time"])
    firms.rows.drop(columns="when").to_csv(whole, index=False)
    scored = pd.DatetimeIndex([])
    for part in open_parts(archive):
        if part.attrs.get("region") in (None, "18N_135W"):
            scores = part.isel(horizon=[1]).fire.verify(whole, allow_incomplete=True)
            scored = scored.union(scores.index.unique("issue_time"))
    print(f"{len(once):,} incidents at the end; {len(published)} outlooks published.")
    counts = {
        "incidents differ from those of one run on the whole file": apart,
        "published outlooks are not in the archive": len(absent),
        "published outlooks cannot be verified": len(published.difference(scored)),
        "degraded runs did not say so": (log["is_degraded"] & ~log["said_so"]).sum(),
        "runs said DEGRADED without a gap": (log["said_so"] & ~log["has_gap"]).sum(),
    }
    return [f"{count} {text}." for text, count in counts.items() if count]


def last_costs(firms, folder, now):
    """The seconds of further runs, beside those of the same runs at the start of a new season."""
    seconds = []
    for later in pd.date_range(now, periods=6, freq="8h")[1:]:
        os.environ["WFXR_NOW"], firms.until = later.isoformat(), later - LATENCY
        for own in (folder, folder / "new season"):
            start = time.perf_counter()
            (job := started(own, BOX)).communicate()
            assert job.returncode == 0
            seconds.append(time.perf_counter() - start)
    return np.median(np.reshape(seconds, (-1, 2))[2:], axis=0)  # once both have a past to score


def schedule(runs, every, kinds):
    """Each mishap in turn, with plain runs between them and at both ends."""
    mishaps = [""]
    while len(mishaps) < runs:
        for kind in kinds:
            mishaps += [kind] * (STALL_RUNS if kind == "stall" else 1) + [""] * every
    return [*mishaps[: runs - 1], ""]


@contextmanager
def environment(**settings):
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file")
    parser.add_argument("--start", type=pd.Timestamp, default="2026-06-12")
    parser.add_argument("--runs", type=int, default=204, help="one every eight hours")
    parser.add_argument("--every", type=int, default=6, help="plain runs after each mishap")
    parser.add_argument(
        "--gaps", help="a CSV of each `file` and `date` that is known not to be whole"
    )
    args = parser.parse_args()
    rows = as_feed_rows(read_detections(args.file).replace({"satellite": {"N": "N21"}}))
    times = pd.date_range(args.start + 5 * HOUR, periods=args.runs, freq="8h", unit="ns")
    mishaps, rng = schedule(args.runs, args.every, MISHAPS), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, Firms(rows) as firms:
        url, folder = f"http://127.0.0.1:{firms.server_port}", Path(scratch)
        with environment(WFXR_FIRMS_URL=url, WFXR_CACHE=str(folder / "cache")):
            log = play(firms, folder, times, mishaps, listed_gaps(args.gaps, args.file), rng)
            found = faults(firms, folder, log)
            costs = last_costs(firms, folder, times[-1]) if args.every else None
        firms.shutdown()
    print(
        log.groupby("mishap")[["is_published", "is_degraded", "has_gap", "said_so"]]
        .sum()
        .to_string()
    )
    if costs is not None:
        print("The last runs take {:.1f} s, and {:.1f} s in a new season.".format(*costs))
    if found:
        sys.exit("\n".join(found))
    print("Nothing was lost, every degraded run said so, and none said so without a gap.")


if __name__ == "__main__":
    main()
