"""The daily job loses nothing, mislabels nothing, and tells an operator what happened."""

import errno
import json
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wfxr
from wfxr.io import lock
from wfxr.io.object_store import place_at
from wfxr.io.paths import public_name
from wfxr.products.cog import Cog

BOX = ["--bbox", -120.2, 36.9, -119.7, 37.2]


@pytest.fixture
def forecast(run, firms_csv, tmp_path):
    return lambda *options: run("forecast", firms_csv, "--out", tmp_path / "out", *options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def listed_by(folder):
    """For each item, the last day used by each COG and store that it lists."""

    def last_day(path):
        if path.suffix == ".zarr":
            return xr.open_zarr(path).attrs["days_used"][-2:]
        with rasterio.open(path) as raster:
            return raster.tags()["days_used"][-2:]

    items = {path.stem[-2:]: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert all((folder / name).exists() for item in items.values() for name in item["assets"])
    return {
        day: [last_day(folder / name) for name in item["assets"] if name.endswith(("tif", "zarr"))]
        for day, item in items.items()
    }


@pytest.mark.parametrize("quietly", [False, True])
def test_a_full_disk_replaces_nothing(forecast, tmp_path, monkeypatch, quietly):
    assert forecast()[0] == 0
    before, write = contents(tmp_path / "out"), Cog._write_header

    def cut_short(cog):
        write(cog)
        if not quietly:
            raise OSError(errno.ENOSPC, "No space left on device")
        cog.path.write_bytes(cog.path.read_bytes()[:300])  # as GDAL leaves it

    monkeypatch.setattr(Cog, "_write_header", cut_short)
    status, _, error = forecast("--model", "blur", "--overwrite")
    assert status == 1 and "written" in error
    assert {path: path.read_bytes() for path in before} == before


def test_no_item_lists_another_runs_files(forecast, tmp_path):
    out = tmp_path / "out"
    forecast("--date", "2021-08-16", "--days", 3, "--html")
    forecast("--date", "2021-08-17", "--overwrite")
    assert listed_by(out) == {"17": ["16", "16"], "18": ["17", "17"]}
    assert (
        "A later run's COG stays" in forecast("--date", "2021-08-16", "--days", 2, "--overwrite")[1]
    )
    assert listed_by(out) == {"17": ["16", "16"], "18": ["17"]}
    assert not list(out.glob("*.html")) and not list(out.glob("*-19.*"))


@pytest.mark.parametrize("renames", [2, 7, 11])
def test_a_kill_between_renames_mixes_no_runs(forecast, tmp_path, monkeypatch, renames):
    out, move, moves = tmp_path / "out", Path.replace, iter(range(renames))
    forecast("--model", "persistence")
    old = {path: content for path, content in contents(out).items() if path.parent == out}

    def dying(source, target):
        if out in (source.parent, Path(target).parent) and next(moves, None) is None:
            raise SystemExit(9)
        move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert forecast("--model", "blur", "--overwrite")[0] == 9
    there = [path for path in old if path.exists() and path.suffix in (".tif", ".csv", ".json")]
    assert len({path.read_bytes() == old[path] for path in there}) <= 1
    assert forecast("--model", "blur", "--overwrite")[0] == 0
    assert xr.open_zarr(out / "forecast.zarr").model == "blur" and not list(out.glob(".*"))


def test_an_identical_rerun_does_nothing_and_another_needs_overwrite(forecast, firms_csv, tmp_path):
    first = json.loads(forecast("--json")[1])
    before = contents(tmp_path / "out")
    status, text, log = forecast("--json")
    assert status == 0 and json.loads(text) == first | {"unchanged": True}
    assert first["stale"] and "STALE" in log and contents(tmp_path / "out") == before
    assert sorted(first["files"]) == sorted(path.name for path in (tmp_path / "out").iterdir())
    (tmp_path / "out/forecast_2021-08-19.tif").unlink()
    assert not json.loads(forecast("--json", "--overwrite")[1])["unchanged"]
    pd.read_csv(firms_csv)[1:].to_csv(firms_csv, index=False)
    assert forecast()[0] == 1


def test_exit_statuses_tell_the_causes_apart(run, forecast, firms_csv, tmp_path):
    assert run("--version")[:2] == (0, f"wfxr {wfxr.__version__}\n")
    assert forecast("--date", "2021-08-01")[0] == 1
    assert forecast("--days", "many")[0] == 2
    assert forecast("--date", "2021-08-19", *BOX)[0] == 3 and not (tmp_path / "out").exists()
    assert forecast()[0] == 0 and run("verify", tmp_path / "out", firms_csv)[0] == 4


def test_a_box_with_no_fire_gets_an_empty_forecast(forecast, tmp_path):
    far = "--bbox", -116, 40, -115.8, 40.2
    assert forecast(*far)[0] == 1
    status, text, _ = forecast(*far, "--date", "2021-08-17", "--html")
    assert status == 0 and "no detections in the box" in text
    assert (wfxr.open_forecast(tmp_path / "out").fire_probability == 0).all()


def test_hindcasts_never_replace_what_was_issued(forecast, tmp_path):
    archive = "--archive", tmp_path / "all.zarr", *BOX, "--overwrite"
    forecast(*archive, "--date", "2021-08-16", "--model", "persistence")
    issued = wfxr.open_forecast(tmp_path / "all.zarr").fire_probability[0].values
    assert forecast(*archive, "--since", "2021-08-15")[0] == 0
    stored = wfxr.open_forecast(tmp_path / "all.zarr")
    assert stored.hindcast.values.tolist() == [1, 0, 1, 0] and (stored.satellites == "N").all()
    np.testing.assert_array_equal(stored.fire_probability[1], issued)
    forecast(*archive, "--date", "2021-08-17")
    assert wfxr.open_forecast(tmp_path / "all.zarr").hindcast.values.tolist() == [1, 0, 0, 0]


def test_an_archive_holds_several_issues_a_day(firms_csv, tmp_path):
    store, issues = tmp_path / "all.zarr", {}
    for hour in (12, 22, 10, 12):
        cube = wfxr.open_firms(firms_csv, BOX[1:], as_of=f"2021-08-18T{hour}:00")
        issues[hour] = cube.fire.forecast().compute()
        issues[hour].fire.to_archive(store)
    assert xr.open_zarr(store).issue_time.dt.hour.values.tolist() == [22]
    np.testing.assert_allclose(
        wfxr.open_forecast(store).fire_probability[0], issues[22].fire_probability, atol=1e-5
    )
    every = wfxr.open_forecast(store, every_issue=True)
    assert every.issue_time.dt.hour.values.tolist() == [10, 12, 22]
    np.testing.assert_allclose(every.fire_probability[1], issues[12].fire_probability, atol=1e-5)


def test_a_killed_writer_does_not_block_the_next(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LAPSE_S", 0.3)
    (tmp_path / ".all.zarr.lock.elsewhere.1.a").touch()
    script = f"""
import os
from wfxr.io import lock, object_store
with lock.locked(object_store.place_at(r"{tmp_path}"), "all.zarr", ""):
    os._exit(9)
"""
    simulated.fire.forecast("blur").fire.to_archive(tmp_path / "all.zarr")
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    monkeypatch.setattr(lock, "LAPSE_S", 1e6)  # on this machine, a dead process is known at once
    simulated.fire.forecast("blur").fire.to_archive(tmp_path / "all.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["all.zarr"]


def test_a_living_writer_is_waited_for_and_then_named(forecast, tmp_path, monkeypatch):
    for name, seconds in {"PATIENCE_S": 1.5, "BEAT_S": 0.05, "LAPSE_S": 1}.items():
        monkeypatch.setattr(lock, name, seconds)
    (tmp_path / "out").mkdir()
    with lock.locked(place_at(tmp_path / "out"), "forecast", "out"):
        status, _, error = forecast()
    assert status == 5 and "another job" in error


def test_a_forecast_with_a_chunk_missing_is_refused(forecast, run, tmp_path):
    forecast()
    (tmp_path / "out/forecast.zarr/fire_probability/0.0.0").unlink()
    status, _, error = run("info", tmp_path / "out")
    assert status == 1 and "fire_probability/0.0.0 is missing" in error


@pytest.mark.parametrize("ours", [False, True])
def test_a_worker_that_cannot_see_the_cube_forecasts_nothing(simulated, tmp_path, ours):
    from wfxr.sources.inputs import Inputs

    simulated[["active_fire"]].fire.to_zarr(path := tmp_path / "cube.zarr")
    lazy = (Inputs([path]).open() if ours else xr.open_zarr(path)).fire.forecast()
    shutil.rmtree(path)
    with pytest.raises(wfxr.WfxrError, match="cannot see"):
        lazy.compute()


def test_products_carry_their_metadata(forecast, tmp_path):
    forecast()
    stored = xr.open_zarr(tmp_path / "out/forecast.zarr")
    assert stored.Conventions.startswith("CF-") and stored.time.standard_name == "time"
    assert stored[stored.time.bounds].dt.day.values.tolist() == [[19, 20]]
    item = json.loads((tmp_path / "out/forecast_2021-08-19.json").read_text())
    assert item["properties"]["forecast:reference_datetime"] == "2021-08-18T23:30:00Z"
    assert item["assets"]["forecast.zarr"]["type"] == "application/vnd.zarr; version=2"


def test_fire_that_runs_off_the_grid_counts_as_missed(firms_table, firms_csv, tmp_path):
    run_off = firms_table[-9:].assign(longitude=lambda rows: rows.longitude + 0.3)
    pd.concat([firms_table, run_off]).assign(type=0).to_csv(later := tmp_path / "later.csv")
    for box in (None, BOX[1:]):
        result = wfxr.open_firms(firms_csv, box, date="2021-08-17").fire.forecast()
        calm, ran = (result.fire.verify(truth) for truth in (firms_csv, later))
        if box:
            assert "just outside" in " ".join(ran.attrs["notes"]) and calm.equals(ran)
        else:
            assert (ran.detected_km2 > 1.5 * calm.detected_km2).all() and (ran.ap <= calm.ap).all()


SECRET = (
    st.text("abc123@:!$/", min_size=1, max_size=8)
    .map("Zq{}".format)
    .filter(lambda s: "@" not in s or "/" not in s)
)


@given(st.sampled_from(["me", "me@example.org"]), SECRET, st.sampled_from(["://", ":/"]))
def test_no_password_or_token_is_part_of_a_name(user, secret, slashes):
    url = f"https{slashes}{user}:{secret}@host:80/a.csv?token={secret}"
    assert public_name(url) == "https://host:80/a.csv"


def test_no_secret_reaches_a_product_or_a_message(run, serve, firms_csv, tmp_path):
    with serve({"/a.csv": firms_csv.read_bytes()}) as (address, _):
        url = address.replace("//", "//me@example.org:hunter2x@") + "/a.csv"
        assert run("forecast", url, "--out", tmp_path / "out")[0] == 0
    assert not any(b"hunter2x" in content for content in contents(tmp_path / "out").values())
    secret = f"{address}/b?token=hunter2x"
    for command in (
        ["forecast", firms_csv, "--out", secret],
        ["forecast", firms_csv, "--out", tmp_path / "b", "--archive", secret],
        ["synthesize", secret, "--out", tmp_path / "c"],
    ):
        status, text, error = run(*command)
        assert status == 1 and "hunter2x" not in text + error


@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        ("400 Bad\r\nContent-Length: 18\r\n\r\nInvalid day range.", 1, "Invalid day range."),
        ("429 Busy\r\nContent-Length: 9\r\n\r\nSlow down", 3, "Slow down"),
        ("200 OK\r\nContent-Length: 99999\r\n\r\n{rows}", 3, "cut off"),
        ("200 OK\r\nContent-Length: 99999\r\n\r\n", 3, "sent nothing"),
    ],
)
def test_a_failed_download_names_its_cause(
    run, firms_csv, tmp_path, monkeypatch, answer, status, cause
):
    monkeypatch.setattr("wfxr.io.http.PATIENCE_S", 1)

    def respond():
        with server.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(
                f"HTTP/1.1 {answer.format(rows=Path(firms_csv).read_text())}".encode()
            )
            if cause == "sent nothing":
                connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=respond, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.csv"
        result = run("forecast", url, "--out", tmp_path / "out")
    assert result[0] == status and cause in result[2]
