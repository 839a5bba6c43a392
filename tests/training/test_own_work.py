"""A researcher's own networks and rasters."""

import time

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import wfxr
from wfxr.errors import CubeError, InputError, ModelError
from wfxr.models.devices import torch_threads

SOURCE = """
import torch, wfxr
SCALE = 1.0

def shifted(x):
    return x - 3

@wfxr.register("edited", role="forecaster")
class Edited(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first = torch.nn.Conv2d(5 * channels, 4, 3, dilation=1, padding="same")
        self.drop, self.last = torch.nn.Dropout(0.1), torch.nn.Conv2d(4, 1, 1)

    def hidden(self, x):
        return torch.relu(self.first(x.flatten(1, 2))) * SCALE

    def forward(self, x):
        return shifted(self.last(self.drop(self.hidden(x))))

    def loss_terms(self, x, target):
        return self(x), target, 0.5 * self.last.weight.square().sum()
"""
EDITS = [
    ("dilation=1", "dilation=2"),
    ("Dropout(0.1)", "Dropout(0.2)"),
    ("torch.relu", "torch.tanh"),
    ("SCALE = 1.0", "SCALE = 1.0001"),
    ("x - 3", "x - 4"),
]
TRAINING_EDITS = [
    ("0.5 * self.last", "0.7 * self.last"),
    ("self.drop(self.hidden(x))", "torch.dropout(self.hidden(x), 0.3, self.training)"),
    ("self.hidden(x))))", "self.hidden(x).detach())))"),  # changes the gradient alone
    ("super().__init__()", "super().__init__(); self.warmup_steps = 500"),
]
SHORT = wfxr.Recipe(max_steps=1, epochs=1, batch_size=2, validation_windows=2, workers=0)


def train(source, run_dir):
    exec(source, {"__name__": "plugin"})
    fires = [wfxr.simulate(seed, days=6, size=32) for seed in range(2)]
    return wfxr.train(fires, "edited", variables=[], recipe=SHORT, run_dir=run_dir, progress=False)


def test_only_the_very_same_run_is_reused_and_that_is_said(tmp_path, caplog):
    edits = [*EDITS, *TRAINING_EDITS]
    for source in (SOURCE, *(SOURCE.replace(*edit) for edit in edits)):
        train(source, tmp_path)
    assert len(list(tmp_path.glob("*/finished"))) == 1 + len(edits)
    assert "very run" not in caplog.text
    train(f"# a comment\n{SOURCE}", tmp_path)
    assert "Nothing is trained" in caplog.text


def test_a_run_is_known_again_on_more_threads(tmp_path, caplog):
    fires = [wfxr.simulate(seed, days=6, size=64) for seed in range(2)]
    options = {"recipe": SHORT, "settings": {"pretrained": ""}, "progress": False}
    for threads in (1, 2):  # batch norms round differently on each
        with torch_threads(threads):
            wfxr.train(fires, "utae-resnet18", run_dir=tmp_path, **options)
    assert "Nothing is trained" in caplog.text


def test_as_model_tells_edited_networks_with_the_same_weights_apart(simulated):
    windows = wfxr.WindowDataset(simulated, size=32, variables=[])

    def digest(source):
        exec(source, names := {"__name__": "plugin"})
        torch.manual_seed(0)
        return windows.as_model(names["Edited"](len(windows.channels))).digest

    edited = {digest(SOURCE.replace(*edit)) for edit in EDITS}
    assert len(edited | {digest(SOURCE)}) == 1 + len(EDITS)
    assert digest(f"# a comment\n{SOURCE}") == digest(SOURCE)


def test_a_file_knows_that_its_network_has_been_edited(tmp_path):
    train(SOURCE, tmp_path).save(path := tmp_path / "model.safetensors")
    exec(SOURCE.replace(*EDITS[1]), {"__name__": "plugin"})  # dropout is off when it predicts
    wfxr.load_model(path)
    for edit in EDITS[::2]:
        exec(SOURCE.replace(*edit), {"__name__": "plugin"})
        with pytest.raises(ModelError, match="no longer computes what it did"):
            wfxr.load_model(path)


@pytest.fixture
def heights():
    lon, lat = np.arange(-121, -119, 0.01), np.arange(38, 36, -0.01)
    raster = xr.DataArray(np.add.outer(1000 * (lat - 36), 0 * lon), {"y": lat, "x": lon})
    return raster.rio.write_crs(4326)


def test_firms_fires_take_ones_own_rasters(run, firms_table, heights, tmp_path, caplog):
    moved = (firms_table.assign(longitude=firms_table.longitude + east) for east in (0, 0.5, 9))
    pd.concat(moved).to_csv(table := tmp_path / "fires.csv", index=False)
    heights.rio.to_raster(dem := tmp_path / "dem.tif")
    fires = wfxr.open_fires(table, terrain=heights, covariates={"fuel:classes": heights // 500})
    assert len(fires) == 2 and "Left out 1 of 3 fires" in caplog.text
    cube = fires[0].cube()
    assert (
        float(cube.elevation.mean()) == pytest.approx(1004, abs=5) and cube.fuel.kind == "classes"
    )

    options = "--terrain", dem, "--covariate", f"fuel:continuous={dem}"
    store = tmp_path / "fires.zarr"
    assert run("convert", table, "--out", store, *options)[0] == 0
    np.testing.assert_allclose(wfxr.open_fires(store)[0].cube().slope[0], cube.slope, atol=1e-4)
    options += (
        "--model",
        "utae",
        "--max-steps",
        1,
        "--workers",
        0,
        "--out",
        tmp_path / "a.safetensors",
    )
    status, said, _ = run("train", table, *options)
    assert status == 0 and "elevation, slope, aspect, fuel" in said


def test_a_fire_that_came_as_images_takes_them_too(tmp_path):
    wfxr.write_wsts(cube := wfxr.simulate(days=3, size=32), tmp_path / "fire_1")
    (fire,) = wfxr.open_fires(
        tmp_path / "fire_1", covariates={"fuel": cube.ndvi[0].drop_vars("time")}
    )
    np.testing.assert_allclose(fire.cube().fuel[2], cube.ndvi[0], rtol=1e-4)
    assert torch.isfinite(wfxr.WindowDataset(fire, size=16, history=1)[0]["inputs"]).all()


@pytest.mark.parametrize("nothing", [np.nan, -9999.0])
def test_a_layer_with_no_value_is_refused(firms_csv, heights, nothing):
    with pytest.raises(CubeError, match="all of it is no data"):
        wfxr.open_firms(firms_csv).fire.add_covariate(heights * 0 + nothing, "fuel")
    with pytest.raises(InputError, match="cover none"):
        wfxr.open_fires(firms_csv, terrain=heights * 0 + nothing)


def test_every_public_name_is_listed():
    assert {"train", "evaluate", "WindowDataset", "synthesis"} <= set(dir(wfxr))


def test_a_network_that_keeps_state_runs_in_one_thread_at_a_time(simulated, small_blocks):
    class Recurrent(torch.nn.Module):
        halo = 0

        def forward(self, x):
            self.state = x[:, -1, -1:]
            time.sleep(0.01)
            return 9 * self.state - 5

    model = wfxr.WindowDataset(simulated, size=32, history=2, variables=[]).as_model(Recurrent())
    forecast = simulated.chunk().fire.forecast(model)
    xr.testing.assert_equal(forecast.compute(num_workers=4), forecast.compute(scheduler="sync"))
