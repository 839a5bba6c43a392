"""An outlook, and so an archive's entry, says when each source last looked."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr
from wfxr.products.archive import as_entries

LOOKS = ["last_viirs_look", "last_scan"]


def looks(ds):
    return [ds[name].dt.strftime("%d %H:%M").fillna("").values.tolist() for name in LOOKS]


@pytest.fixture(scope="module")
def cube(simulated):
    """VIIRS sees nothing after the 7th, and the scans stop at 06:00 on the 8th."""
    fire = simulated.active_fire.where(simulated.time < np.datetime64("2021-08-08"))
    spans = {
        "scan_start": pd.to_datetime(["2021-08-07 12:00"] * 2),
        "scan_end": pd.to_datetime(["2021-08-08 06:00", "2021-08-08 23:00"]),
        "scan_area": np.array(
            ["POLYGON ((-130 40, -110 40, -120 60, -130 40))", "POINT (0 0)"], object
        ),
    }
    return fire.to_dataset().assign_coords({key: ("scan_span", own) for key, own in spans.items()})


def test_each_entry_keeps_its_own_looks(cube, tmp_path):
    for time in ("2021-08-07T09:30", "2021-08-08T02:10", None):
        cube.fire.outlook(as_of=time).fire.to_archive(store := tmp_path / "archive.zarr")
    expected = [["07 09:30", "08 00:00", "08 00:00"], ["", "08 02:10", "08 06:00"]]
    assert looks(wfxr.open_forecast(store)) == looks(xr.open_zarr(store)) == expected


def test_an_older_archive_gains_the_looks_as_unknown(cube, tmp_path):
    first = as_entries(cube.fire.outlook(as_of="2021-08-08T02:10")).drop_vars(LOOKS)
    first.assign_attrs(wfxr_format_version=3).fire.to_zarr(store := tmp_path / "archive.zarr")
    assert looks(wfxr.open_forecast(store)) == [[""], [""]]
    cube.fire.outlook().fire.to_archive(store)
    assert looks(xr.open_zarr(store)) == [["", "08 00:00"], ["", "08 06:00"]]


def test_the_looks_are_lazy_and_survive_a_store(cube, tmp_path):
    lazy = cube.chunk(time=1).assign_coords(cube.coords)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
        outlook = lazy.fire.outlook()
        several = lazy.fire.outlook(as_of=["2021-08-07T09:30", "2021-08-09"])
    assert looks(several.compute()) == [["07 09:30", "08 00:00"], ["", "08 06:00"]]
    outlook.fire.to_zarr(tmp_path / "outlook.zarr")
    stored = wfxr.open_forecast(tmp_path)
    assert (stored.last_viirs_look.dt.hour, stored.last_scan.dt.hour) == (0, 6)
