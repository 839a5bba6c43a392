import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from xbatcher import BatchGenerator

import wfxr
from wfxr.errors import InputError, ModelError


@pytest.fixture(scope="module")
def cube():
    return wfxr.simulate(0, days=6, size=48)


def test_an_item_is_the_cubes_features_and_its_target_goes_back_on_the_map(cube):
    plain, turned = (
        wfxr.WindowDataset(cube, size=16, history=1, augment=a, seed=0) for a in (0, 1)
    )
    item, features = plain[-1], cube.fire.features(statistics=cube)
    where = plain.to_xarray(item["target"], item)
    before = features.sel(time=where.time - np.timedelta64(1, "D"), x=where.x, y=where.y)
    np.testing.assert_allclose(item["inputs"], before, atol=1e-4)
    assert plain.channels == features.channel.values.tolist()
    batch = next(iter(DataLoader(turned, batch_size=12)))
    assert len(batch["quarters"].unique()) > 2 and batch["mirror"].any()
    for n in range(len(batch["target"])):
        target = turned.to_xarray(batch["target"], batch, n)
        np.testing.assert_array_equal(
            target, cube.active_fire.sel(target.drop_vars("spatial_ref").coords)
        )


def test_saved_statistics_hold_for_other_fires(cube, tmp_path):
    first = wfxr.WindowDataset(cube, variables=["ndvi"], history=1, size=16)
    first.save_statistics(tmp_path / "s.json")
    greener = cube.assign(ndvi=cube.ndvi + first.features[0].std)
    other = wfxr.WindowDataset(greener, statistics=tmp_path / "s.json", history=1, size=16)
    np.testing.assert_allclose(other[0]["inputs"][0, 0], first[0]["inputs"][0, 0] + 1, atol=1e-4)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_draw_fresh_masks_each_epoch_and_the_same_for_a_seed(cube, start):
    lazy = cube[["active_fire"]].chunk()  # Dask's threads do not survive a fork
    windows = wfxr.WindowDataset(lazy, size=32, history=1, corruption=("pixel", 0.4))
    options = {
        "num_workers": 1 + (start == "fork"),
        "timeout": 120,
        "multiprocessing_context": start,
    }
    loader = DataLoader(windows, len(windows), persistent_workers=True, **options)
    first, second = (next(iter(loader))["inputs"][:, 0, 0] for _ in range(2))
    assert 0.57 < first.mean() < 0.63 and not torch.equal(first, second)
    windows.seed = 1
    assert torch.equal(windows[0]["inputs"], windows[0]["inputs"])


def test_there_are_no_workers_by_default_where_they_are_spawned(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing\n"
        "multiprocessing.set_start_method('spawn')\n"
        "from wfxr.training.hardware import loader_workers\n"
        "print(loader_workers(None), loader_workers(2))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == "0 2\n"


def test_a_generator_lays_out_the_windows(cube):
    tiles = BatchGenerator(cube, {"time": 3, "y": 16, "x": 16}, {"time": 2, "x": 8})
    windows = wfxr.WindowDataset(tiles, variables=[])
    burning = [tile.active_fire.values for tile in tiles if tile.active_fire[:2].any()]
    found = [torch.cat([item["inputs"][:, -1], item["target"]]).numpy() for item in windows]
    assert len(burning) > 4 and {a.tobytes() for a in burning} <= {a.tobytes() for a in found}
    assert {a.tobytes() for a in found} <= {tile.active_fire.values.tobytes() for tile in tiles}


def test_a_prediction_without_its_rim_lies_in_the_middle(cube):
    windows = wfxr.WindowDataset(cube, size=32, augment=True, seed=3)
    whole = windows.to_xarray((item := windows[2])["target"], item)
    inner = windows.to_xarray(item["target"][:, 4:-4, 4:-4], item)
    assert inner.equals(whole[:, 4:-4, 4:-4])
    with pytest.raises(InputError, match="16 x 16, but a window is 32"):
        windows.to_xarray(item["target"][:, ::2, ::2], item)


def own_network(channels, seed):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Flatten(1, 2), torch.nn.Conv2d(channels, 2, 1))


def test_a_network_of_ones_own_forecasts_from_the_channels_that_it_was_trained_on(cube, tmp_path):
    cloudy = cube.fire.corrupt(0.3, kind="cloud", seed=0)
    windows = wfxr.WindowDataset(cloudy, size=16, history=2, leads=2)
    network, item = own_network(2 * 42, 0), windows[-1]
    expected = windows.to_xarray(network(item["inputs"][None])[0].sigmoid(), item)
    model = windows.as_model(network)
    torch.nn.init.zeros_(network[1].weight)  # the model keeps the weights that it was made with
    past = cloudy.sel(time=slice(None, expected.time[0] - np.timedelta64(1, "D"))).chunk()
    found = past.fire.forecast(model, days=2).fire_probability.sel(x=expected.x, y=expected.y)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ModelError, match="state_dict"):
        model.save(tmp_path / "mine.safetensors")
    with pytest.raises(ModelError, match="cannot take inputs"):
        windows.as_model(own_network(5, 0))


def test_an_own_network_may_use_view_and_is_told_apart_by_any_setting(cube):
    class Tempered(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(x.view(len(x), -1, *x.shape[-2:])) / self.config.temperature

    windows = wfxr.WindowDataset(cube, size=16, history=2, variables=[])
    network, hashes = Tempered(4, 1, 1), set()
    for temperature in (1, 5):
        network.config = SimpleNamespace(temperature=temperature)
        hashes.add(cube.fire.forecast(windows.as_model(network)).compute().model_sha256)
    assert len(hashes) == 2


def test_seeds_are_compared_by_name_and_one_fire_has_no_interval(cube):
    windows = wfxr.WindowDataset(cube, size=16, history=2, leads=2, variables=[])
    models = {f"seed {n}": windows.as_model(own_network(4, n)) for n in (0, 1)}
    with pytest.raises(ModelError, match="was trained or validated on"):
        wfxr.evaluate(cube, models)
    scores = wfxr.evaluate(wfxr.simulate(5, days=7, size=64), models, conditions=[("pixel", 0.3)])
    brier = scores.sel(metric="brier_skill", subset="all", model=list(models)).squeeze()
    assert brier.value[0] != brier.value[1] and brier.value.notnull().all()
    assert scores.low.isnull().all() and scores.gain_high.isnull().all()
