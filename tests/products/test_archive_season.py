"""An archive stays small and quick through a season, and whole through a kill."""

import itertools
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import wfxr
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.spread import Spread
from wfxr.products.archive import as_entries
from wfxr.products.reading import open_parts
from wfxr.sources.detections.regions import REGIONS
from wfxr.workflows.outlook_history import EarlierOutlooks

ISSUED, HOUR = pd.Timestamp("2021-08-09"), pd.Timedelta(hours=1)  # the end of `simulated`
EDGES = [0, 1e-30, 1e-5, 0.9999, 1 - 2**-24, 1, np.nan]


@pytest.fixture(scope="module")
def outlook(simulated):
    return simulated.fire.outlook().compute()


def at(outlook, hours, **facts):
    return outlook.assign_coords(issue_time=ISSUED + hours * HOUR, **facts)


@pytest.mark.parametrize("seed", range(2))
def test_probabilities_are_kept_to_four_places_and_none_becomes_certain(
    outlook, tmp_path_factory, seed
):
    values = np.random.default_rng(seed).random(outlook.burn_probability.shape, "float32") ** 6
    values.flat[: len(EDGES)] = EDGES
    entry = outlook.assign(burn_probability=outlook.burn_probability.copy(data=values))
    entry.fire.to_archive(store := tmp_path_factory.mktemp("kept") / "archive.zarr")
    kept = xr.open_zarr(store).burn_probability[0].values
    np.testing.assert_allclose(kept, values, atol=2e-5, rtol=0)
    np.testing.assert_array_equal([kept == 0, kept == 1], [values == 0, values == 1])


def test_an_entry_gives_the_range_that_was_issued_to_within_a_pixel(outlook, tmp_path):
    outlook.fire.to_archive(store := tmp_path / "archive.zarr")
    kept = wfxr.open_forecast(store).squeeze()
    then, now = (ExpectedGrowth.of(Spread.of(each)) for each in (outlook, kept))
    assert then.high_km2.max(axis=None) > 10
    np.testing.assert_allclose(
        [now.low_km2, now.high_km2], [then.low_km2, then.high_km2], atol=0.15
    )
    np.testing.assert_allclose(now.expected_km2, then.expected_km2, atol=0.01)


def test_an_old_entry_stays_exact_as_it_moves_to_the_earlier_issues(simulated, tmp_path):
    first = as_entries(forecast := simulated.fire.forecast())
    first = first.assign_coords(issue_time=first.issue_time - HOUR.to_timedelta64())
    first.assign_attrs(wfxr_format_version=3).fire.to_zarr(store := tmp_path / "archive.zarr")
    forecast.fire.to_archive(store)
    old, new = wfxr.open_forecast(store, every_issue=True).fire_probability.values
    np.testing.assert_array_equal(old, forecast.fire_probability)
    assert 0 < np.abs(new - old).max() < 1e-5


def test_a_run_touches_no_other_entrys_chunks(outlook, tmp_path, monkeypatch):
    for hours in range(3):
        at(outlook, hours).fire.to_archive(store := tmp_path / "archive.zarr")
    for chunk in store.glob("*/[01].*"):
        chunk.unlink()
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    (last,) = EarlierOutlooks.in_archive(store).last_entries(ISSUED + 3 * HOUR)
    at(outlook, 3).fire.to_archive(store)
    assert listed and not any(path.endswith("burn_probability") for path in listed)
    assert len(last.burn_probability.data.dask) < 10
    assert xr.open_zarr(store).sizes["issue_time"] == 4


def test_the_last_entries_are_of_the_last_real_issue_in_each_region(outlook, tmp_path):
    store = tmp_path / "archive.zarr"
    assert EarlierOutlooks.in_archive(store).last_entries(ISSUED) == []
    regions = [outlook.assign_attrs(region=name) for name in list(REGIONS)[:2]]
    for entry in [at(outlook, 3), at(outlook, 0), *(at(each, 1) for each in regions)]:
        entry.fire.to_archive(store)
    at(outlook, 2, what_if=np.uint8(1)).fire.to_archive(store)
    earlier = EarlierOutlooks.in_archive(store)
    last = earlier.last_entries(ISSUED + 3 * HOUR)
    assert {each.region for each in last} == {each.region for each in regions}
    assert all(each.issue_time.values[()] == ISSUED + HOUR for each in last)
    np.testing.assert_array_equal(last[0].fire_id, outlook.fire_id)
    assert earlier.last_entries(ISSUED) == []
    (store / "burn_probability/0.0.0.0").unlink()
    (store / "burn_probability/1.0.0.0").write_bytes(b"damage")
    assert earlier.last_entries(ISSUED + 4 * HOUR) == earlier.last_entries(ISSUED + HOUR) == []
    (store / ".zmetadata").write_bytes(b"damage")
    assert EarlierOutlooks.in_archive(store).last_entries(ISSUED + 4 * HOUR) == []


def test_a_kill_as_an_entry_moves_between_parts_leaves_no_duplicate(outlook, tmp_path, monkeypatch):
    def widths(store):
        return [
            part.sizes["x"] for part in open_parts(store) if ISSUED in part.indexes["issue_time"]
        ]

    narrow, write = outlook.isel(x=slice(20)), zarr.Array.__setitem__
    narrow.fire.to_archive(first := tmp_path / "first.zarr")
    for hours in (1, 2):  # a wider part, with a free slot that readers know of
        at(outlook, hours).fire.to_archive(first)
    zarr.open_array(first / "grid/issue_time", mode="r+")[1] = np.iinfo("int64").min
    for survived in range(3):
        dates = itertools.count()

        def killed(array, slot, value, dates=dates, survived=survived):
            if array.basename == "issue_time" and array.shape[0] and next(dates) == survived:
                raise KeyboardInterrupt
            write(array, slot, value)

        store = shutil.copytree(first, tmp_path / f"{survived}.zarr")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(zarr.Array, "__setitem__", killed)
            outlook.fire.to_archive(store, overwrite=True)
        assert len(widths(store)) <= 1
        outlook.fire.to_archive(store, overwrite=True)
        assert widths(store) == [outlook.sizes["x"]]
