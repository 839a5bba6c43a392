"""Fixtures for the tests, and what the examples in docstrings take for granted."""

import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr

matplotlib.use("agg")


@contextmanager
def serving(files):
    """Serve a dict of bytes by path, with byte ranges. Yields the address and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, wanted := self.headers.get("Range")))
            if (content := files.get(self.path)) is None:
                return self.send_error(403)
            self.send_response(206 if wanted else 200)
            if wanted:
                first, last = wanted.removeprefix("bytes=").split("-")
                last = last or len(content) - 1
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
                content = content[int(first) : int(last) + 1]
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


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
        monkeypatch.setenv("WFXR_GFS_URL", address)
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
