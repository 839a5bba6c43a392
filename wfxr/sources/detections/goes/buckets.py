"""The last day's scans of GOES-East and GOES-West, from NOAA's buckets or a mirror."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import HOUR, now
from wfxr.cube.detections import CLOUDY, UNTYPED
from wfxr.cube.space.projection import Bounds, outline
from wfxr.errors import InputError
from wfxr.io import cache, http
from wfxr.io.paths import blame, cache_folder
from wfxr.sources.detections.goes.abi import Scan, Sector, footprint, read_scan
from wfxr.sources.detections.goes.cadence import counted_once
from wfxr.sources.detections.goes.scans import SCAN, Scans, at_post, in_order, spans

CREDIT = "Geostationary fire detections: NOAA's GOES-East and GOES-West (ABI)"
PRODUCT = "ABI-L2-FDCC"
FILE_NAME = re.compile(rf"OR_{PRODUCT}-M\d_G\d\d_s(\d{{13}})\d_e\d{{14}}_c(\d{{13}})\d\.nc")
CACHE_FOLDER = "goes-1"  # the cache's folder, with the version of its layout
HISTORY, KEPT = 24.5 * HOUR, 72 * HOUR
OVERDUE = pd.Timedelta(minutes=20)  # a scan starts every 5 minutes, and is out within 12
LONGEST_PAUSE = HOUR  # between scans; a satellite's routine upkeep takes less
CELL_DEGREES = 0.02  # within which two satellites' detections are one pixel
MAX_PAGES = 50  # of an hour's listing


class Satellite(NamedTuple):
    name: str
    sector: Sector  # as planned; each file states its own


CONUS_Y = (0.128212, 0.044268)  # both sectors' scan angles from north to south
GOES_SATELLITES = (
    Satellite("GOES-East", Sector(-75, (-0.101332, 0.038612), CONUS_Y)),
    Satellite("GOES-West", Sector(-137, (-0.069972, 0.069972), CONUS_Y)),
)


def sees(bounds: Bounds | None) -> bool:
    """Whether either satellite scans any of a box. None is the whole Earth."""
    return bool(_satellites_over(bounds))


def fetch_scans(bounds: Bounds | None, issued: pd.Timestamp) -> Scans:
    """The scans of the 24.5 hours up to `issued` whose files had been made by then.

    Args:
        bounds: Only satellites that see some of it are asked. Their rows are not cut to it.
        issued: In UTC.

    Returns:
        What could be had. Any failure is a note, and leaves those scans not covered.
    """
    root = Path(cache_folder(), CACHE_FOLDER)
    cache.prune(root, min(issued, now()) - KEPT)
    buckets = [_Bucket(satellite, root, issued) for satellite in _satellites_over(bounds)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(_Bucket.fetch, buckets))
    rows = [bucket.rows() for bucket in buckets if bucket.scans]
    covered = [spans([], [], None), *(part for bucket in buckets for part in bucket.covered())]
    notes = [] if buckets else ["GOES does not see this area."]
    if troubles := [trouble for bucket in buckets if (trouble := bucket.trouble())]:
        notes.append(f"DEGRADED: {' '.join(troubles)}")
    detections = _merged(counted_once(in_order(pd.concat(rows) if rows else pd.DataFrame())))
    coverage = pd.concat(covered).sort_values("start", kind="stable", ignore_index=True)
    name = " and ".join(f"NOAA {bucket.satellite.name}" for bucket in buckets) or "NOAA GOES"
    return Scans(detections, coverage, name, notes)


def _satellites_over(bounds: Bounds | None) -> list[Satellite]:
    box = outline(bounds or (-180, -90, 180, 90))
    return [each for each in GOES_SATELLITES if footprint(each.sector).intersects(box)]


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    """Where both satellites saw fire in one cell and slot, keep the one that saw more power.
    A clear view comes before a cloudy one.
    """
    rows = rows.sort_values(["type", "frp"], ascending=False, kind="stable")
    cell = [rows["time"].dt.floor(SCAN), rows["lon"] // CELL_DEGREES, rows["lat"] // CELL_DEGREES]
    stronger = rows["satellite"].groupby(cell).transform("first")
    return rows[rows["satellite"] == stronger].sort_index(ignore_index=True)


@dataclass
class _Bucket:
    """One satellite's fetch. Each has its own deadline, so that one cannot hold up the other."""

    satellite: Satellite
    root: Path
    issued: pd.Timestamp
    scans: dict[pd.Timestamp, Scan] = field(default_factory=dict)  # by their starts, in order
    failures: list[InputError] = field(default_factory=list)

    @property
    def code(self) -> str:
        return str(at_post(self.satellite.name, self.issued))

    @property
    def url(self) -> str:
        bucket = f"noaa-goes{self.code[1:]}"
        if mirror := os.environ.get("WFXR_GOES_URL"):
            return f"{mirror.rstrip('/')}/{bucket}"
        return f"https://{bucket}.s3.amazonaws.com"

    def fetch(self) -> None:
        hours = pd.date_range((self.issued - HISTORY).floor("h"), self.issued, freq="h")[::-1]
        names: dict[pd.Timestamp, str] = {}  # by their scans' starts
        with http.Client(silence_s=http.BUCKET_SILENCE_S) as client:
            listings = http.gather(partial(self._names, client), hours, self.failures)
            # The newest come first; so does the later file of a scan that was made twice.
            for name in sorted(chain(*listings.values()), reverse=True):
                start, created = _times_of(name)
                if start >= self.issued - HISTORY and created <= self.issued:
                    names.setdefault(start, name)
            scans = http.gather(lambda at: self._scan(client, at, names[at]), names, self.failures)
        self.scans = dict(sorted(scans.items()))
        # A bucket that has fallen behind may yet fill the hours since its last scan.
        for hour in hours[hours + HOUR > max(self.scans, default=hours[-1])]:
            (self._folder(hour) / "listing.json").unlink(missing_ok=True)

    def rows(self) -> pd.DataFrame:
        scans = self.scans.values()
        lon, lat, frp, cloudy = np.hstack([(s.lon, s.lat, s.frp, s.is_cloudy) for s in scans])
        times = pd.DatetimeIndex(list(self.scans)).repeat([len(scan.lon) for scan in scans])
        table = pd.DataFrame({"time": times, "lon": lon, "lat": lat, "frp": frp})
        return table.assign(satellite=self.code, type=np.where(cloudy, CLOUDY, UNTYPED))

    def covered(self) -> list[pd.DataFrame]:
        starts: dict[shapely.Geometry, list[pd.Timestamp]] = {}
        for start, scan in self.scans.items():
            starts.setdefault(scan.area, []).append(start)
        return [spans(at, [start + SCAN for start in at], area) for area, at in starts.items()]

    def trouble(self) -> str | None:
        newest, name = max(self.scans, default=None), self.satellite.name
        cause = f" {blame(self.url, self.failures[0])}" if self.failures else ""
        if newest is None:
            return f"No scans from {name}.{cause}"
        if newest < min(self.issued, now()) - OVERDUE:
            return f"{name}'s scans end at {newest:%Y-%m-%d %H:%M} UTC.{cause}"
        starts = pd.DatetimeIndex([self.issued - HISTORY, *self.scans])
        start, end = max(pairwise(starts), key=lambda pause: pause[1] - pause[0])
        if end - start > LONGEST_PAUSE:
            hole = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
            return f"{name} has no scans {hole}.{cause}"
        return f"Some of {name}'s scans are missing.{cause}" if cause else None

    def _folder(self, time: pd.Timestamp) -> Path:
        return cache.day_folder(self.root, time) / self.code / f"{time:%H}"

    def _names(self, client: http.Client, hour: pd.Timestamp) -> list[str]:
        """An hour's files; if the server will not list them, those that are in the cache."""
        is_over = min(self.issued, now()) >= hour + HOUR + OVERDUE
        try:
            return cache.cached(
                self._folder(hour) / "listing.json",
                lambda: json.dumps(self._list(client, hour)).encode(),
                lambda content: list(filter(FILE_NAME.fullmatch, json.loads(content))),
                # An hour with no scan at all may be an outage, which NOAA can fill later.
                is_final=lambda names: len(names) >= (1 if is_over else HOUR / SCAN),
            )
        except InputError as error:
            self.failures.append(error)
            return [path.stem for path in self._folder(hour).glob("*.json") if _is_scan(path.stem)]

    def _list(self, client: http.Client, hour: pd.Timestamp) -> list[str]:
        query, keys = {"list-type": "2", "prefix": _prefix(hour)}, []
        for _ in range(MAX_PAGES):
            try:
                page = ElementTree.fromstring(client.get(f"{self.url}/?{urlencode(query)}"))
            except ElementTree.ParseError:
                break
            if not page.tag.endswith("ListBucketResult"):
                break
            keys += [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                names = [key.removeprefix(_prefix(hour)) for key in keys]
                return [name for name in names if _is_scan(name)]
            query["continuation-token"] = page.findtext("{*}NextContinuationToken", "")
        raise InputError("its answer is not a whole listing of a bucket.")

    def _scan(self, client: http.Client, start: pd.Timestamp, name: str) -> Scan:
        url, path = f"{self.url}/{_prefix(start)}{name}", self._folder(start) / f"{name}.json"
        return cache.cached(path, lambda: _as_json(read_scan(client.get(url))), _parse_scan)


def _prefix(time: pd.Timestamp) -> str:
    return f"{PRODUCT}/{time:%Y/%j/%H}/"


def _times_of(name: str) -> pd.DatetimeIndex:
    """When the scan started and when its file was made, to the second; NaT if it is no scan."""
    match = FILE_NAME.fullmatch(name)
    stamps = list(match.groups()) if match else [None, None]
    return pd.to_datetime(stamps, format="%Y%j%H%M%S", errors="coerce").as_unit("ns")


def _is_scan(name: str) -> bool:
    return not _times_of(name).hasnans


def _as_json(scan: Scan) -> bytes:
    pixels = np.column_stack([scan.lon, scan.lat, scan.frp]).round(5)
    clear, cloudy = pixels[~scan.is_cloudy].tolist(), pixels[scan.is_cloudy].tolist()
    return json.dumps({"pixels": clear, "cloudy": cloudy, "area": scan.area.wkb_hex}).encode()


def _parse_scan(content: bytes) -> Scan:
    stored = json.loads(content)
    clear, cloudy = stored["pixels"], stored.get("cloudy", [])  # 0.4.0 kept no cloudy ones
    lon, lat, frp = np.array(clear + cloudy, float).reshape(-1, 3).T
    return Scan(lon, lat, frp, np.arange(len(lon)) >= len(clear), shapely.from_wkb(stored["area"]))
