"""An archive takes every run, on whatever grid."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wfxr
from wfxr.cube.results import kind_of
from wfxr.errors import OutputError
from wfxr.products.reading import open_parts
from wfxr.sources.inputs import Inputs

NEAR, FAR, OVERSEAS = (1.5, 0.5), (6, 2), (145, -57)  # degrees east and north of the first fire
BOX, WIDE = (-120.3, 36.8, -119.7, 37.2), (-120.3, 36.8, -118, 37.8)


@pytest.fixture
def season(firms_table, tmp_path):
    """Run on a day of August, with further fires. Gives the sum of each part, as archived."""

    def run(day, *others, bbox=None, job=wfxr.run_outlook, **options):
        table = firms_table
        moved = (
            table.assign(longitude=table.longitude + east, latitude=table.latitude + north)
            for east, north in others
        )
        pd.concat([table, *moved]).to_csv(path := tmp_path / "fires.csv", index=False)
        inputs = Inputs([path], date=f"2021-08-{day}")
        if job is wfxr.run_outlook:
            inputs, options["as_of"] = path, f"2021-08-{day}T13:00Z"
        out, archive = tmp_path / "out", tmp_path / "archive.zarr"
        job(inputs, out, bbox=bbox, archive=archive, overwrite=True, **options)
        return [kept(part[kind_of(part).variable].values).sum() for part in open_parts(out)]

    return run


def kept(p):
    return np.where(p > 0, np.maximum(np.round(p * 2**16) / 2**16, 2**-24), 0).astype(float)


def total(layer):
    return layer.sum([dim for dim in layer.dims if dim != layer.dims[0]]).values


@pytest.mark.parametrize("job", [wfxr.run_outlook, wfxr.run_forecast])
def test_a_grid_that_follows_the_fires_may_grow_and_shrink(season, tmp_path, job):
    runs = [season(15, job=job), season(16, NEAR, job=job), season(17, job=job)]
    archive = wfxr.open_forecast(tmp_path / "archive.zarr")
    name = "burn_probability" if job is wfxr.run_outlook else "fire_probability"
    assert len(open_parts(tmp_path / "archive.zarr")) == 2 and archive[name].notnull().all()
    assert runs[1][0] > 1.5 * runs[0][0]
    np.testing.assert_allclose(total(archive[name]), np.ravel(runs), rtol=1e-4)


def test_going_to_regions_and_back_hides_no_run(season, tmp_path, run):
    runs = [season(15, OVERSEAS), season(16), season(17, OVERSEAS), season(18, FAR)]
    store = tmp_path / "archive.zarr"
    held = pd.concat(
        part.burn_probability.sum(["horizon", "y", "x"]).to_series() for part in open_parts(store)
    )
    np.testing.assert_allclose(held.groupby(level=0).sum(), list(map(sum, runs)), rtol=1e-4)
    archive = wfxr.open_forecast(store)
    assert archive.issue_time.dt.day.values.tolist() == [15, 16, 17, 18]
    assert "resampled" in archive.notes and "by themselves: 54S_0E" in archive.notes
    near_first = archive.rio.clip_box(*BOX, crs="EPSG:4326").burn_probability
    assert float(near_first[1].sum()) == pytest.approx(runs[1][0], rel=0.1)
    assert "Days: 4" in run("info", store)[1]
    assert run("info", tmp_path / "out/briefing.json") == run("info", tmp_path / "out")
    status, said, _ = run("verify", store, tmp_path / "fires.csv", "--json")
    assert status == 0 and len({row["issue_time"] for row in json.loads(said)["scores"]}) == 4


def test_an_entry_answers_for_its_own_box_alone(season, tmp_path):
    season(15, NEAR, bbox=BOX)
    season(16, NEAR, bbox=WIDE)
    archive = wfxr.open_forecast(tmp_path / "archive.zarr").isel(horizon=[1])
    assert archive.burn_probability.isnull().any(["horizon", "y", "x"]).values.tolist() == [1, 0]
    scores = archive.fire.verify(tmp_path / "fires.csv").reset_index().query("fire != 'scene'")
    assert scores.groupby("issue_time").size().tolist() == [1, 2]
    assert (
        "expected_km2" in json.loads((tmp_path / "out/briefing.json").read_text())["last_outlook"]
    )


def test_the_same_issue_on_another_grid_replaces_the_first(season, tmp_path):
    season(15, NEAR, bbox=BOX)
    (wide,) = season(15, NEAR, bbox=WIDE)
    (part,) = open_parts(tmp_path / "archive.zarr")
    assert total(part.burn_probability) == pytest.approx([wide])


def test_the_same_issue_for_other_ground_joins_the_first(season, tmp_path, site):
    runs = season(15, NEAR, bbox=BOX), season(15, NEAR, bbox=(-118.8, 37.3, -118.2, 37.7))
    files = (path for path in tmp_path.glob("archive.zarr/**/*") if path.is_file())
    site.files = {f"/{path.relative_to(tmp_path)}": path.read_bytes() for path in files}
    site.mode = lambda path, _: None if path in site.files else 404
    held = [total(part.burn_probability) for part in open_parts(f"{site.url}/archive.zarr")]
    np.testing.assert_allclose(held, runs, rtol=1e-4)


def test_a_what_if_on_its_own_grid_is_not_scored_with_the_real_ones(season, tmp_path, run):
    season(15, bbox=BOX)
    season(16, bbox=WIDE, wind=(20, 270))
    said = json.loads(run("verify", tmp_path / "archive.zarr", tmp_path / "fires.csv", "--json")[1])
    assert {row["issue_time"] for row in said["scores"]} == {"2021-08-15T13:00Z"}


@pytest.mark.parametrize("file", [".zmetadata", "issue_time/0", "burn_probability/0.0.0.0"])
def test_a_damaged_archive_never_costs_the_briefing(season, tmp_path, file):
    season(15)
    sound = (path := tmp_path / "archive.zarr" / file).read_bytes()
    path.write_bytes(b"damage")
    if file.startswith("burn"):
        season(16)
    else:
        with pytest.raises(OutputError, match=r"All is published .* NOT ARCHIVED"):
            season(16)
    content = json.loads((tmp_path / "out/briefing.json").read_text())
    assert content["issued"].startswith("2021-08-16")
    assert any("the archive cannot be read" in alert for alert in content["alerts"])
    path.write_bytes(sound)
    season(16)
    assert wfxr.open_forecast(tmp_path / "archive.zarr").sizes["issue_time"] == 2


@pytest.mark.parametrize("held", ["outlook.gpkg", "outlook.zarr"])
def test_a_product_that_is_held_open_leaves_the_last_run_whole(season, tmp_path, monkeypatch, held):
    season(15)
    out, replace = tmp_path / "out", Path.replace
    before = {path: path.read_bytes() for path in out.glob("*.*") if path.is_file()}

    def refuse(path, target):
        if path == out / held:
            raise PermissionError(13, "it is being used by another process")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OutputError, match=f"{held} cannot be"):
        patch.setattr(Path, "replace", refuse)
        season(16)
    assert {path: path.read_bytes() for path in before} == before
    assert wfxr.open_forecast(out).issue_time.dt.day == 15
    season(16)
    assert wfxr.open_forecast(out).issue_time.dt.day == 16


def test_a_seasons_times_and_facts_open_in_one_read_each(simulated, tmp_path):
    times = pd.date_range("2021-08-06", periods=3, freq="8h")
    simulated.fire.outlook(as_of=times).fire.to_archive(store := tmp_path / "archive.zarr")
    assert wfxr.open_forecast(store).indexes["issue_time"].equals(times)
    for name in ("issue_time", "model_sha256"):
        assert [path.name for path in (store / name).glob("[0-9]*")] == ["0"]
