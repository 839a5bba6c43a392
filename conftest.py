"""Fixtures for the tests, and what the examples in docstrings take for granted."""

import gzip
import io
import threading
import zipfile
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import h5py
import matplotlib
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine
from PIL import Image

import wfxr

matplotlib.use("agg")


SERVERS = ("WFXR_FIRMS_URL", "WFXR_GFS_URL", "WFXR_GOES_URL", "WFXR_TILES_URL")
MINUTE = pd.Timedelta(minutes=1)


class Site(ThreadingHTTPServer):
    """A local server of `files` by path, with byte ranges. It lists its `requests`.

    `mode` breaks it: "down" hangs up, "silent" never answers, "slow" sends a byte at a time, "cut"
    sends half, "html" sends a web page, and a number is a status. "gzip" packs the body, and "cut
    gzip" sends half of that as if it were all. It may be a function of the path and the range that
    gives one of those, or None.
    """

    request_queue_size = 64

    def __init__(self, files=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.mode = {} if files is None else files, [], None
        self.url, self.closing = f"http://127.0.0.1:{self.server_port}", threading.Event()

    def content(self, path):
        return self.files.get(path)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append((self.path, wanted := self.headers.get("Range")))
        mode = site.mode(self.path, wanted) if callable(site.mode) else site.mode
        if mode in ("down", "silent"):
            return site.closing.wait(None if mode == "silent" else 0)
        if mode == "html":
            content, wanted = b"<html><body>Please log in.</body></html>", None
        elif isinstance(mode, int) or (content := site.content(self.path)) is None:
            return self.send_error(mode if isinstance(mode, int) else 403)
        self.send_response(206 if wanted else 200)
        if wanted:
            first, last = wanted.removeprefix("bytes=").split("-")
            last = last or len(content) - 1
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
            content = content[int(first) : int(last) + 1]
        if mode in ("gzip", "cut gzip"):
            self.send_header("Content-Encoding", "gzip")
            content = gzip.compress(content)
            content = content if mode == "gzip" else content[: len(content) // 2]
        self.send_header("Content-Length", len(content))
        self.end_headers()
        with suppress(ConnectionError):
            while mode == "slow" and content and not site.closing.wait(0.2):
                content = content[self.wfile.write(content[:1]) :]
            self.wfile.write(content[: len(content) // 2] if mode == "cut" else content)

    def log_message(self, *_):
        pass


class TileMirror(Site):
    """Every tile but the `absent` ones, each of one colour: red is its x, and green its y."""

    absent = ()

    @staticmethod
    def jpeg(x, y, size=256):
        Image.new("RGB", (size, size), (x, y, 60)).save(content := io.BytesIO(), "JPEG")
        return content.getvalue()

    def content(self, path):
        key = tuple(map(int, path.removeprefix("/imagery/8/").removesuffix(".jpeg").split("/")))
        return None if key in self.absent else self.files.get(path, self.jpeg(*key))


class GoesBuckets(Site):
    """NOAA's two buckets. Each has a file for every time in `starts`, out four minutes later.

    `fires` lists (lon, lat, MW), with a mask code if it is not 10; or is a function of the
    satellite and the scan's start that gives such a list. `files` replaces a file, by its path.
    """

    starts, fires, page_size = (), (), 1000
    HEIGHT = 35_786_023.0

    def scan_between(self, first, last):
        """Every five minutes, at 17 seconds past the first, the sixth and so on."""
        self.starts = pd.date_range(first, last, freq="5min").floor("5min") + 77 * MINUTE / 60

    def downloads(self):
        return [path for path, _ in self.requests if path.endswith(".nc")]

    @staticmethod
    def key(satellite, start):
        s, e, c = (f"{start + n * MINUTE:%Y%j%H%M%S}0" for n in (0, 2.6, 4))
        return f"ABI-L2-FDCC/{start:%Y/%j/%H}/OR_ABI-L2-FDCC-M6_{satellite}_s{s}_e{e}_c{c}.nc"

    def content(self, path):
        bucket, key = urlsplit(path).path[1:].split("/", 1)
        satellite, query = f"G{bucket[-2:]}", parse_qs(urlsplit(path).query)
        if key:
            start = pd.to_datetime(key.split("_s")[1][:13], format="%Y%j%H%M%S")
            fires = self.fires(satellite, start) if callable(self.fires) else self.fires
            return self.files.get(path) or self.abi_file(satellite, start, fires)
        prefix, first = query["prefix"][0], int(query.get("continuation-token", [0])[0])
        keys = [self.key(satellite, at) for at in self.starts if f"/{at:%Y/%j/%H}/" in prefix]
        last = first + self.page_size
        return (
            '<?xml version="1.0" encoding="UTF-8"?>'
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<IsTruncated>{str(last < len(keys)).lower()}</IsTruncated>"
            + "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys[first:last])
            + f"<NextContinuationToken>{last}</NextContinuationToken></ListBucketResult>"
        ).encode()

    @classmethod
    def abi_file(cls, satellite, start, fires):
        """The whole CONUS sector in netCDF-4, clear but for the fires that lie in it."""
        is_east = satellite in ("G16", "G19")
        longitude, x_offset = (-75.0, -0.101332) if is_east else (-137.0, -0.069972)
        axes = {"y": (1500, -56e-6, 0.128212), "x": (2500, 56e-6, x_offset)}
        with h5py.File(content := io.BytesIO(), "w") as file:
            for axis, (size, scale, offset) in axes.items():
                file[axis] = np.arange(size, dtype="i2")
                file[axis].make_scale(axis)
                file[axis].attrs["scale_factor"] = np.float32([scale])
                file[axis].attrs["add_offset"] = np.float32([offset])
            maps = {"Mask": ("i2", 100, -99), "Power": ("f4", -9, -9), "DQF": ("i1", 1, -1)}
            for name, (dtype, clear, fill) in maps.items():
                file.create_dataset(
                    name, (1500, 2500), dtype, chunks=(250, 250), compression=1, fillvalue=clear
                ).attrs["_FillValue"] = np.array([fill], dtype)
                for dim, axis in zip(file[name].dims, axes, strict=True):
                    dim.attach_scale(file[axis])
            file["t"] = (start - pd.Timestamp("2000-01-01 12:00")).total_seconds() + 78
            file["goes_imager_projection"] = np.int32(-2147483647)
            file["goes_imager_projection"].attrs.update(
                grid_mapping_name=np.bytes_("geostationary"),
                perspective_point_height=[cls.HEIGHT],
                semi_major_axis=[6378137.0],
                semi_minor_axis=[6356752.31414],
                latitude_of_projection_origin=[0.0],
                longitude_of_projection_origin=[longitude],
                sweep_angle_axis=np.bytes_("x"),
            )
            project = pyproj.Proj(proj="geos", h=cls.HEIGHT, lon_0=longitude, sweep="x")
            for lon, lat, power, *code in fires:
                x, y = np.array(project(lon, lat)) / cls.HEIGHT
                row, col = np.round([(0.128212 - y) / 56e-6, (x - x_offset) / 56e-6])
                if 0 <= row < 1500 and 0 <= col < 2500:
                    for name, value in zip(maps, ([*code, 10][0], power, 0), strict=True):
                        file[name][int(row), int(col)] = value
        return content.getvalue()


class GfsBucket(Site):
    """NOAA's bucket of GFS, with the runs that `add_run` puts there."""

    @staticmethod
    @cache
    def message(value):
        """One GRIB2 message of the whole globe at 10 degrees, written by GDAL."""
        layout = {"width": 36, "height": 19, "count": 1, "dtype": "float32", "crs": "EPSG:4326"}
        with rasterio.MemoryFile() as plain, rasterio.MemoryFile(ext=".grib2") as packed:
            with plain.open(
                driver="GTiff", transform=Affine(10, 0, -185, 0, -10, 95), **layout
            ) as file:
                file.write(np.full((1, 19, 36), value, "float32"))
            rasterio.shutil.copy(plain.name, packed.name, driver="GRIB")
            return packed.read()

    def add_run(self, run, u=6, v=-2, *, r2=10, gust=14, rain=0.5, hours=range(0, 108, 3)):
        """The same everywhere and at every step: 300 K, and `rain` mm an hour."""
        for hour in hours:
            step = f"{hour} hour fcst" if hour else "anl"
            fields = {f"TMP:2 mb:{step}": 250, f"TMP:2 m above ground:{step}": 300}
            fields |= {f"RH:2 m above ground:{step}": r2, f"GUST:surface:{step}": gust}
            if hour:
                bucket = (hour - 1) // 6 * 6
                whole = f"0-{hour} hour" if hour % 24 else f"0-{hour // 24} day"
                fields[f"APCP:surface:{bucket}-{hour} hour acc fcst"] = rain * (hour - bucket)
                fields[f"APCP:surface:{whole} acc fcst"] = rain * hour
            fields |= {f"UGRD:10 m above ground:{step}": u, f"VGRD:10 m above ground:{step}": v}
            content, index = b"", ""
            for number, (label, value) in enumerate(fields.items(), start=1):
                index += f"{number}:{len(content)}:d={run:%Y%m%d%H}:{label}:\n"
                content += self.message(value)
            path = f"/gfs.{run:%Y%m%d/%H}/atmos/gfs.t{run:%H}z.pgrb2.0p25.f{hour:03}"
            self.files |= {path: content, f"{path}.idx": index.encode()}


@contextmanager
def serving(files):
    """Serve a dict of bytes by path, with byte ranges. Yields the address and the requests."""
    with Site(files) as site:
        yield site.url, site.requests


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test reaches a real service, or the user's cache."""
    with Site() as empty, pytest.MonkeyPatch.context() as patch:
        for setting in SERVERS:
            patch.setenv(setting, empty.url)
        patch.setenv("WFXR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("WFXR_NOW", raising=False)
        patch.delenv("WFXR_NOTIFY", raising=False)
        patch.delenv("WFXR_GFS_PATTERN", raising=False)
        yield


def site_fixture(kind, setting=None):
    @pytest.fixture
    def fixture(monkeypatch, tmp_path):
        with kind() as site:
            if setting:
                monkeypatch.setenv(setting, site.url)
            monkeypatch.setenv("WFXR_CACHE", str(tmp_path / "cache"))
            yield site

    return fixture


site = site_fixture(Site)
tile_mirror = site_fixture(TileMirror, "WFXR_TILES_URL")
goes_buckets = site_fixture(GoesBuckets, "WFXR_GOES_URL")
gfs_bucket = site_fixture(GfsBucket, "WFXR_GFS_URL")


@pytest.fixture
def impatient(monkeypatch):
    """Give up on a broken server within a second."""
    monkeypatch.setattr("wfxr.io.http.PATIENCE_S", 1.0)
    monkeypatch.setattr("wfxr.io.http.BACKOFF_S", 0.001)


@pytest.fixture(scope="session")
def serve():
    return serving


@pytest.fixture
def firms_table():
    """A small fire in California that creeps east for six days."""
    rows = [
        (37 + 0.004 * row, -120 + 0.004 * (2 * day + col), f"2021-08-{13 + day}", time, "N", "n")
        for day in range(6)
        for row in range(3)
        for col, time in enumerate(["0930", "2106", "2330"])
    ]
    columns = ["latitude", "longitude", "acq_date", "acq_time", "satellite", "confidence"]
    return pd.DataFrame(rows, columns=columns).round(5)


@pytest.fixture
def feeds(firms_table, monkeypatch, tmp_path):
    """Local feeds, on which the small fire burns until yesterday. Gives the files by path."""
    days = pd.to_datetime(firms_table.acq_date)
    days += (
        pd.Timestamp.now("UTC").tz_localize(None).normalize() - days.max() - pd.Timedelta(days=1)
    )
    table, files = firms_table.assign(acq_date=days.dt.strftime("%Y-%m-%d")), {}
    region = "USA_contiguous_and_Hawaii"
    for number in (1, 2):
        name = f"/noaa-{19 + number}-viirs-c2/csv/J{number}_VIIRS_C2_{region}_7d.csv"
        files[name] = table.assign(satellite=f"N{19 + number}").to_csv(index=False).encode()
    with serving(files) as (address, _):
        monkeypatch.setenv("WFXR_FIRMS_URL", address)
        monkeypatch.setenv("WFXR_CACHE", str(tmp_path / "cache"))
        yield files


@pytest.fixture(autouse=True)
def examples(request):
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    import matplotlib.pyplot as plt
    import torch

    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    request.getfixturevalue("firms_table").assign(frp=12).to_csv("fires.csv", index=False)
    if "open_live" in request.node.name:
        request.getfixturevalue("feeds")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("2021/fire_1/2021-08-01.tif", b"an image")
    with serving({"/wsts.zip": content.getvalue()}) as (address, _):
        request.getfixturevalue("doctest_namespace").update(
            wfxr=wfxr,
            np=np,
            pd=pd,
            xr=xr,
            torch=torch,
            ds=wfxr.simulate(seed=0, days=6, size=48),
            mirror=f"{address}/wsts.zip",
        )
        yield
    plt.close("all")
