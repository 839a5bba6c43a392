"""A real scheduler and worker processes on localhost, and a local S3 server."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import fsspec
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer

import wfxr
from wfxr.products.zarr_store import Draft
from wfxr.sources.inputs import Inputs
from wfxr.workflows.forecast import run_forecast

BLOCKS = 8


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**options, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def scene(make_cube, tmp_path_factory):
    """A strip of eight blocks that burn all over, and its undisturbed forecast."""
    cube = make_cube(np.random.default_rng(0).random((2, 256, BLOCKS * 1024)) < 0.01)
    cube.fire.to_zarr(path := tmp_path_factory.mktemp("scene") / "cube.zarr")
    return path, cube.fire.forecast().fire_probability


def start_job(client, path, out):
    command = [
        "forecast",
        path,
        "--out",
        out,
        "--scheduler",
        client.scheduler.address,
        "--overwrite",
    ]
    return subprocess.Popen([sys.executable, "-c", "from wfxr_cli import main; main()", *command])


def wait_for_chunks(job, out, count):
    deadline = time.monotonic() + 180
    while len(chunks := list(out.glob(".*.partial/fire_probability/0.0.?"))) < count:
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    return chunks


def test_a_killed_worker_and_then_a_killed_client_cost_only_time(
    client, scene, simulated, tmp_path
):
    path, expected = scene
    simulated.fire.forecast().fire.to_zarr(tmp_path / "forecast.zarr")
    workers = list(client.run(os.getpid).values())
    with start_job(client, path, tmp_path) as job:
        wait_for_chunks(job, tmp_path, 1)
        os.kill(workers[0], signal.SIGKILL)
        done = {chunk.name: chunk.stat().st_mtime_ns for chunk in wait_for_chunks(job, tmp_path, 4)}
        job.kill()
    (draft,) = (folder.parent for folder in tmp_path.glob(".*.partial/fire_probability"))
    assert len(list(draft.glob("fire_probability/0.0.?"))) < BLOCKS
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(draft)
    assert "simulated" in xr.open_zarr(tmp_path / "forecast.zarr").attrs  # yesterday's

    assert start_job(client, path, tmp_path).wait(300) == 0
    xr.testing.assert_allclose(
        xr.open_zarr(tmp_path / "forecast.zarr").fire_probability, expected, atol=1e-5
    )
    assert all(
        (tmp_path / "forecast.zarr/fire_probability" / name).stat().st_mtime_ns == at
        for name, at in done.items()
    )
    assert not list(tmp_path.glob(".*"))


def test_the_model_is_one_task_and_a_cluster_gives_the_same_values(client, scattered, small_blocks):
    for model, members in (("default", None), ("two-stage", 2)):
        result = scattered.chunk(time=1).fire.forecast(model, members=members)
        keys = [key for key in result.__dask_graph__() if str(key).startswith("model-")]
        assert len(keys) == 1
        xr.testing.assert_allclose(
            client.compute(result).result(),
            scattered.fire.forecast(model, members=members),
            atol=1e-5,
        )


@pytest.mark.parametrize("change", ["input", "model"])
def test_a_draft_from_another_input_or_model_is_not_resumed(
    simulated, tmp_path, monkeypatch, change
):
    cube, model, inputs = (
        simulated[["active_fire"]],
        wfxr.load_model("blur"),
        Inputs([tmp_path / "cube.zarr"]),
    )
    cube.fire.to_zarr(tmp_path / "cube.zarr")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Draft, "count", lambda _: 1 / 0)
        run_forecast(inputs, tmp_path / "out", model=model)
    if change == "input":  # in place, so that only the chunks differ
        cube = cube.roll(x=9)
        cube.drop_vars(list(cube.coords)).drop_attrs().to_zarr(
            tmp_path / "cube.zarr", region={"time": slice(None)}
        )
    else:
        model = replace(wfxr.load_model("persistence"), name="blur")
    run_forecast(inputs, tmp_path / "out", model=model, overwrite=True)
    np.testing.assert_array_equal(
        xr.open_zarr(tmp_path / "out/forecast.zarr").fire_probability,
        cube.fire.forecast(model).fire_probability,
    )


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "key": "test",
        "secret": "test",
    }
    monkeypatch.setitem(
        fsspec.config.conf, "s3", options | {"client_kwargs": {"region_name": "us-west-2"}}
    )
    fsspec.filesystem("s3").mkdir("fires")
    yield "s3://fires"
    fsspec.filesystem("s3").rm("fires", recursive=True)  # moto's servers share their buckets
    server.stop()


def test_a_mistyped_bucket_is_not_made(bucket, firms_csv, run):
    for option in (
        ["--out", "s3://fries/a"],
        ["--out", f"{bucket}/a", "--archive", "s3://fries/a"],
    ):
        status, _, error = run("forecast", firms_csv, *option)
        assert status == 1 and "s3://fries/a cannot be written" in error
    assert fsspec.filesystem("s3").ls("", refresh=True) == ["fires"]


@pytest.mark.parametrize("on_s3", [False, True])
def test_two_writers_lose_no_day_of_an_archive(bucket, simulated, tmp_path, on_s3):
    store = f"{bucket if on_s3 else tmp_path}/both.zarr"
    days = simulated.fire.hindcast("2021-08-03", model="blur").fire_probability
    halves = [days[start::2].to_dataset() for start in (0, 1)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda half: half.fire.to_archive(store), halves))
    np.testing.assert_allclose(wfxr.open_forecast(store).fire_probability, days, atol=1e-5)


def test_a_scheduler_with_no_workers_is_named(firms_csv, tmp_path, run, monkeypatch):
    monkeypatch.setattr("wfxr.scheduling.PATIENCE", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty:
        address = empty.scheduler_address
        status, _, error = run("forecast", firms_csv, "--out", tmp_path, "--scheduler", address)
    assert status == 5 and "no workers" in error


def test_input_products_and_archive_on_s3(client, bucket, simulated, run):
    client.run(lambda options: fsspec.config.conf.update(s3=options), fsspec.config.conf["s3"])
    cube = simulated[["active_fire"]]
    cube.fire.to_zarr(f"{bucket}/cube.zarr")
    command = (
        "forecast",
        f"{bucket}/cube.zarr",
        "--out",
        f"{bucket}/out",
        "--archive",
        f"{bucket}/all.zarr",
        "--scheduler",
        client.scheduler.address,
    )
    assert run(*command, "--date", "2021-08-07")[0] == 0
    assert run(*command)[0] == 1 and run(*command, "--overwrite")[0] == 0
    assert "Nothing has changed" in run(*command)[1]
    expected = cube.fire.forecast().fire_probability
    xr.testing.assert_allclose(
        xr.open_zarr(f"{bucket}/out/forecast.zarr").fire_probability, expected, atol=1e-5
    )
    np.testing.assert_allclose(
        xr.open_zarr(f"{bucket}/all.zarr").fire_probability[1], expected, atol=1e-5
    )
    names = fsspec.filesystem("s3").ls("fires/out", refresh=True)
    assert "fires/out/forecast_2021-08-09.tif" in names and not any(
        "partial" in name for name in names
    )
