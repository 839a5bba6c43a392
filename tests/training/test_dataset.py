import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import wfxr


@pytest.fixture(scope="module")
def cube():
    return wfxr.simulate(0, days=6, size=48)


def test_an_item_is_the_cubes_features_and_its_target_goes_back_on_the_map(cube):
    plain, turned = (
        wfxr.WindowDataset(cube, size=16, history=1, augment=a, seed=0) for a in (0, 1)
    )
    item, features = plain[-1], cube.fire.features()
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
