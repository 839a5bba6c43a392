"""Replay five busy days as a watch would have met them, and score its events.

    python pipelines/replay.py $WFXR_TEST_DATA replay

Every 20 minutes it runs `wfxr outlook --live --notify` against servers on this machine. VIIRS's
rows appear three hours after their overpass, and GOES's scans after 12 minutes. Suomi NPP's rows
stand in for NOAA-21's. The assets are simulated, and the receiver is down for one hour in six.

The folder keeps each briefing's events and each message. The same command resumes a replay that was
stopped, and scores a finished one; a new folder starts afresh. It ends with an error if an event
was lost or sent twice.
"""

import argparse
import json
import os
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
from hindsight import DAY_STARTS, Hindsight
from season import DAY, HOUR, Firms, as_feed_rows, environment

import wfxr
from wfxr.cube.clock import hours_of
from wfxr.cube.space.projection import inside, with_surroundings
from wfxr.errors import LateFeedError
from wfxr.fires import ids
from wfxr.sources.detections import goes
from wfxr.sources.detections.files import read_detections
from wfxr.sources.detections.live import LATENCY, read_feeds

VIIRS, SCANS = "viirs/train/north_america_2026.csv.gz", "goes/west_2026.csv.gz"
BOX = -122.5, 42, -117, 46  # Oregon east of the Cascades' foot, all under GOES's cover
# The busiest five days in a row that each have a night's and an afternoon's overpass in the file.
FIRST_DAY, DAYS = "2026-08-10", 5
CACHED_WEEKS, ASSETS = 4, 100
REPEAT_HOURS = 3  # within which a second run of one fire counts as the same


class Phone(ThreadingHTTPServer):
    """Takes Apprise's `json://` messages, and adds them to a file."""

    is_down = False

    def __init__(self, path):
        super().__init__(("127.0.0.1", 0), Inbox)
        self.path = path
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.is_down:
            append(self.server.path, message["message"])
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


def append(path, record):
    with path.open("a") as file:
        print(json.dumps(record), file=file)


def records(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def simulated_assets(rows, times):
    """Points scattered a few km round the detections of those days."""
    near = rows[rows["when"].between(times[0] - DAY, times[-1])]
    near, rng = near.sample(ASSETS, replace=True, random_state=0), np.random.default_rng(0)
    lon, lat = near[["longitude", "latitude"]].to_numpy().T + rng.normal(0, 0.05, (2, ASSETS))
    names = {"name": [f"Site {number:03}" for number in range(ASSETS)]}
    return gpd.GeoDataFrame(names, geometry=gpd.points_from_xy(lon, lat), crs=4326)


def play(data, folder, box, times):
    """Make the runs that the folder's log lacks."""
    log, briefing = folder / "briefings.jsonl", folder / "out/briefing.json"
    if not (waiting := times[len(records(log)) :]).size:
        return
    rows = read_detections(data / VIIRS).replace({"satellite": {"N": "N21"}})
    rows = as_feed_rows(rows[inside(with_surroundings(box), rows["lon"], rows["lat"])])
    scans = goes.read_table(data / SCANS, data / "goes/scans.csv.gz")
    assets = simulated_assets(rows[inside(box, rows["longitude"], rows["latitude"])], times)
    with Firms(rows) as firms, Phone(folder / "messages.jsonl") as phone:
        url = f"http://127.0.0.1:{firms.server_port}"

        def set_clock(now):
            os.environ["WFXR_NOW"], firms.until = now.isoformat(), now - LATENCY

        with environment(WFXR_FIRMS_URL=url, WFXR_CACHE=str(folder / "cache")):
            for week in range(CACHED_WEEKS * (waiting[0] == times[0]), 0, -1):
                set_clock(times[0] - 6 * week * DAY)
                read_feeds(box)
            for now in waiting:
                set_clock(now)
                phone.is_down = now.hour % 6 == 5 and now < times[-1] - HOUR
                recent = scans.rows[scans.rows["time"].between(now - 25 * HOUR, now)]
                # A replay that was stopped may have published this one, and not logged it.
                if not briefing.exists() or published(briefing)["issued"] != now.isoformat():
                    with suppress(LateFeedError):
                        wfxr.run_outlook(
                            [],
                            folder / "out",
                            live=True,
                            bbox=box,
                            weather="none",
                            ground="none",
                            geostationary=replace(scans, rows=recent),
                            assets=assets,
                            notify=f"json://127.0.0.1:{phone.server_port}",
                            overwrite=True,
                        )
                append(log, record := published(briefing))
                for event in record["events"]:
                    print(f"{now:%m-%d %H:%M}", event["kind"], event["text"], flush=True)
        firms.shutdown()
        phone.shutdown()


def published(path):
    """What is scored of a briefing."""
    briefing = json.loads(path.read_text())
    return {key: briefing[key] for key in ("issued", "events")}


def score(data, folder, box, times):
    """The figures, and how many events were lost or sent twice."""
    briefings, truth = records(folder / "briefings.jsonl"), Hindsight(data / VIIRS, box)
    listed = [
        event | {"time": hours_of(pd.Timestamp(each["issued"]))}
        for each in briefings
        for event in each["events"]
    ]
    events = pd.DataFrame(listed, columns=["kind", "fire", "text", "time"])
    of_fires = events[events["kind"].isin(["new_fire", "run"])]
    of_fires = of_fires.assign(
        id=of_fires["fire"], fire=[_fire_of(truth, event) for event in of_fires.itertuples()]
    )
    starts = hours_of(times[(times.hour == DAY_STARTS) & (times.minute == 0)][:-1].to_numpy())
    days = truth.large_days(starts)
    days = days[inside(box, days["lon"].to_numpy(float), days["lat"].to_numpy(float))]
    of_fires.to_csv(folder / "events.csv", index=False)

    messages = records(folder / "messages.jsonl")
    sent = " ".join(" ".join(messages).split())
    surplus = [
        sent.count(" ".join(text.split())) - n for text, n in events.value_counts("text").items()
    ]
    named = events["text"].str.findall(r"Site \d+")[events["kind"].isin(["reached", "in_reach"])]
    named = events.assign(site=named).explode("site").dropna(subset="site")
    figures = {
        "briefings": len(briefings),
        "messages": len(messages),
        "events": events["kind"].value_counts().to_dict(),
        **truth.scores(of_fires, days),
        "new_fire again for one id": _repeats(of_fires.query("kind == 'new_fire'"), "id", np.inf),
        "new_fire again for what became one fire": _repeats(
            of_fires.query("kind == 'new_fire' and fire >= 0"), "fire", np.inf
        ),
        f"run again within {REPEAT_HOURS} hours": _repeats(of_fires, "id", REPEAT_HOURS),
        "asset said again within a day": f"{_repeats(named, ['kind', 'site'], 24)} of {len(named)}",
        "events lost": -sum(n for n in surplus if n < 0),
        "events sent twice": sum(n for n in surplus if n > 0),
    }
    return figures


def _fire_of(truth, event):
    """The fire that VIIRS mapped where the event's began, from that day until a day after it."""
    began = hours_of(pd.Timestamp(event.fire[:8]))
    return truth.fire_at(*ids.places([ids.parsed(event.fire)]), event.time, event.time - began)[0]


def _repeats(events, keys, hours):
    return int((events.groupby(keys)["time"].diff() < hours).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder with " + VIIRS + " and " + SCANS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--start", type=pd.Timestamp, default=f"{FIRST_DAY} {DAY_STARTS}:00")
    parser.add_argument("--hours", type=int, default=24 * DAYS)
    parser.add_argument("--minutes", type=int, default=20, help="from one run to the next")
    parser.add_argument("--bbox", type=float, nargs=4, default=BOX)
    args = parser.parse_args()
    times = pd.date_range(args.start, args.start + args.hours * HOUR, freq=f"{args.minutes}min")
    given = args.data, args.folder, tuple(args.bbox), times.as_unit("ns")
    args.folder.mkdir(parents=True, exist_ok=True)
    with dask.config.set(scheduler="synchronous"):
        play(*given)
    for name, value in (figures := score(*given)).items():
        print(f"{name}: {value}")
    if figures["events lost"] or figures["events sent twice"]:
        raise SystemExit("Not every event was sent once.")


if __name__ == "__main__":
    main()
