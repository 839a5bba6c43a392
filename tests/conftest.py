import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from hypothesis import Phase, settings

import wfxr
import wfxr_cli
from wfxr.cube.environment import built_up, water

PIPELINES = Path(__file__).parent.parent / "pipelines"

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side
# No shrinking: an example costs a forecast, so a failure would take many minutes to report.
settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if "WFXR_TEST_DATA" not in os.environ:
        pytest.skip("needs real data: set WFXR_TEST_DATA")
    return Path(os.environ["WFXR_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def real_fire(data):
    return data / "wsts/2021/fire_25547912"


@pytest.fixture(scope="session")
def simulated():
    return wfxr.simulate(seed=1, days=8, size=72)


@pytest.fixture(scope="session")
def make_cube():
    def make(fire, *, start="2021-08-01", west=600_000.0, north=4_500_000.0):
        days, height, width = np.shape(fire)
        coords = {
            "time": pd.date_range(start, periods=days),
            "y": north - 375 * (np.arange(height) + 0.5),
            "x": west + 375 * (np.arange(width) + 0.5),
        }
        variables = {"active_fire": (("time", "y", "x"), np.array(fire, "float32"))}
        return xr.Dataset(variables, coords).rio.write_crs("EPSG:32610")

    return make


@pytest.fixture(scope="session")
def scattered(make_cube):
    """Several fires, some at edges, with holes, on a grid that is off the 8-pixel lattice."""
    rng = np.random.default_rng(0)
    fire = np.zeros((6, 170, 210))
    for row, col in [(0, 0), (60, 60), (62, 96), (160, 130), (100, 203), (125, 20)]:
        patch = fire[:, row : row + 9, col : col + 9]
        patch[...] = rng.random(patch.shape) < 0.4
    cube = make_cube(fire, west=600_000 + 3 * 375, north=4_500_000 - 5 * 375)
    cube["detection_time"] = xr.where(cube.active_fire == 1, 21.0, np.nan).astype("float32")
    return cube.fire.corrupt(0.3, kind="block", seed=0)


@pytest.fixture(scope="session")
def opened(tmp_path_factory):
    """A FIRMS cube of rows that have `when`, and `x` and `y` in metres of a UTM zone."""

    def opened(rows, zone=32610, **options):
        lon, lat = pyproj.Transformer.from_crs(zone, 4326, always_xy=True).transform(rows.x, rows.y)
        times = {"acq_date": rows.when.dt.date, "acq_time": rows.when.dt.strftime("%H%M")}
        path = tmp_path_factory.mktemp("rows") / "fires.csv"
        rows.assign(longitude=lon, latitude=lat, **times).to_csv(path, index=False)
        return wfxr.open_firms(path, crs=zone, **options)

    return opened


@pytest.fixture(scope="session")
def burn():
    """Rows for `opened`: one in each pixel of a rectangle, counted from a place far from water."""

    def burn(when, rows, cols, frp=20, corner=(480_000, 4_590_000)):
        row, col = (at.ravel() for at in np.meshgrid(rows, cols))
        places = {"x": corner[0] + 375 * (col + 0.5), "y": corner[1] - 375 * (row + 0.5)}
        return pd.DataFrame(places).assign(when=pd.Timestamp(when), frp=frp, satellite="N20")

    return burn


@pytest.fixture
def all_land(monkeypatch):
    """For tests that compare places, of which some lie in the sea or a town."""
    for own in (water.WATER, built_up.DEPTHS):
        monkeypatch.setattr(own, "_draw", lambda grid: 0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make the engine cut even a small scene into several blocks."""
    monkeypatch.setattr("wfxr.inference.scenes.CHUNK", 64)


@pytest.fixture
def no_compute():
    import dask

    def refuse(*args, **kwargs):
        raise AssertionError("Dask was asked to compute")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture
def firms_csv(firms_table, tmp_path):
    firms_table.to_csv(path := tmp_path / "fires.csv", index=False)
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line; return its exit status, output and error text."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wfxr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            wfxr_cli.main()
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def run_recipe(monkeypatch):
    monkeypatch.syspath_prepend(PIPELINES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(PIPELINES / name), run_name="__main__")

    return run
