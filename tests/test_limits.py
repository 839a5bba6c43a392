"""Input past a limit, stray rows, and files that are not what they claim."""

import gzip
import json
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import wfxr


def test_help_imports_nothing_heavy():
    code = "import sys, wfxr_cli; wfxr_cli.app(['--help'], standalone_mode=False); "
    code += "print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


@pytest.mark.parametrize(
    ("date", "message"), [("1970-01-01", "row 56"), ("2022-08-18", "stray row")]
)
def test_a_stray_date_is_named(firms_table, firms_csv, date, message):
    pd.concat([firms_table, firms_table[:1].assign(acq_date=date)]).to_csv(firms_csv, index=False)
    with pytest.raises(wfxr.WfxrError, match=message):
        wfxr.open_firms(firms_csv)


def test_a_row_at_0_0_does_not_stretch_the_grid(firms_table, firms_csv):
    clean = wfxr.open_firms(firms_csv).sizes
    stray = firms_table[:1].assign(latitude=0, longitude=0)
    pd.concat([firms_table, stray]).to_csv(firms_csv, index=False)
    assert wfxr.open_firms(firms_csv).sizes == clean


def test_too_many_rows_bytes_or_pixels_are_refused(firms_table, firms_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("wfxr.io.tables.MAX_ROWS", 50)
    with pytest.raises(wfxr.WfxrError, match="limit of 50 rows"):
        wfxr.open_firms(firms_csv)
    firms_table.to_excel(book := tmp_path / "fires.xlsx")
    (packed := tmp_path / "records.rda").write_bytes(gzip.compress(bytes(10**6)))
    monkeypatch.setattr("wfxr.io.paths.MAX_BYTES", book.stat().st_size)
    for read, path in ((wfxr.open_firms, book), (wfxr.open_records, packed)):
        with pytest.raises(wfxr.WfxrError, match="unpacks to over"):
            read(path)
    coords = {
        "time": pd.to_datetime(["2021-08-01"]),
        "y": np.arange(40_000),
        "x": np.arange(40_000),
    }
    planet = xr.Dataset({"active_fire": (list(coords), da.zeros((1, 40_000, 40_000)))}, coords)
    with pytest.raises(wfxr.WfxrError, match="over the limit"):
        planet.fire.forecast()


@pytest.mark.parametrize("name", ["fires.csv", "fires.xlsx"])
@pytest.mark.parametrize(
    "body", ["Invalid MAP_KEY.", "<html>\n<style>p{}</style>\n<p>Invalid MAP_KEY."]
)
def test_a_services_error_is_shown_as_it_is(run, tmp_path, name, body):
    (tmp_path / name).write_text(body)
    status, _, error = run("info", tmp_path / name)
    assert status == 1 and "It says: 'Invalid MAP_KEY.'" in error


def test_a_wsts_folder_may_hold_sidecars_and_stray_files(simulated, tmp_path):
    wfxr.write_wsts(simulated, fire := tmp_path / "2021/fire_1")
    clean = wfxr.open_wsts(fire).load()
    for name in ("._2021-08-01.tif", "2021-08-01.tif.aux.xml", "2021-08-01 copy.tif", "Thumbs.db"):
        (fire / name).write_text("<PAMDataset/>")
    (tmp_path / "2021/notes.txt").touch()
    xr.testing.assert_equal(wfxr.open_wsts(tmp_path)[0].cube(), clean)


@pytest.fixture(scope="module")
def model_files(tmp_path_factory):
    records = wfxr.imputation.simulate_records(years=3, size=6)
    models = {
        "stages": wfxr.load_model(),
        "imputer": wfxr.imputation.train(records, "cmiwae", members=1, max_steps=1),
        "painter": wfxr.synthesis.Painter.load(),
    }
    folder = tmp_path_factory.mktemp("models")
    for kind, model in models.items():
        model.save(folder / kind)
    return [folder / kind for kind in models]


HOSTILE = st.sampled_from([None, -1, 10**12, "os.system", [], [10**6] * 9, {"a": {}}, float("nan")])


@given(data=st.data())
def test_a_tampered_header_loads_or_is_refused_clearly(model_files, data):
    source = data.draw(st.sampled_from(model_files))
    with safe_open(source, "pt") as file:
        node = header = json.loads(file.metadata()["wfxr"])
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if (
            not (node[key] and isinstance(node[key], dict | list))
            or data.draw(st.integers(0, 4)) == 4
        ):
            break
        node = node[key]
    node[key] = data.draw(HOSTILE)
    save_file(load_file(source), path := source.with_suffix(".bad"), {"wfxr": json.dumps(header)})
    try:
        assert "parameters" in repr(wfxr.load_model(path))
    except wfxr.WfxrError as error:
        assert str(path) in str(error)
