import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import wfxr
from wfxr.cube.covariates import slope_and_aspect
from wfxr.cube.features import TIMING, Feature
from wfxr.cube.fire import Fire
from wfxr.cube.grid import Grid
from wfxr.models.registry import architecture
from wfxr.models.stage import Stage
from wfxr.training import occlusion
from wfxr.training.augment import turn
from wfxr.training.losses import pixel_losses
from wfxr.training.samples import Samples, Stretch
from wfxr.training.windows import Windows


def windows_of(cube, history=5, leads=1, placement="centroid"):
    fires = [Fire.from_cube(cube, name="a")]
    return Windows(
        fires,
        ["active_fire", "detection_time"],
        history=history,
        leads=leads,
        size=64,
        placement=placement,
    )


@pytest.mark.parametrize("size", [40, 100])
def test_a_window_is_the_papers_crop_and_its_next_day(size):
    cube = wfxr.simulate(5, days=8, size=size)
    window, crop = windows_of(cube).read(5), cube.isel(time=slice(1, 6)).fire.crop_centroid(64)
    np.testing.assert_array_equal(window["active_fire"][:5], crop.active_fire)
    np.testing.assert_array_equal(
        window["active_fire"][5], cube.active_fire[6].reindex(y=crop.y, x=crop.x)
    )
    assert np.isnan(windows_of(cube).read(0)["active_fire"][:4]).all()


@given(mirror=st.booleans(), quarters=st.integers(0, 3))
def test_turned_directions_still_point_down_the_turned_slope(mirror, quarters):
    def directions(elevation):
        _, aspect = slope_and_aspect(elevation[0], Grid(None, 0, 0, 6, 6))
        return aspect[None], np.degrees(np.arctan(1 / np.tan(np.radians(aspect))))[None]

    elevation = np.random.default_rng(0).random((1, 8, 8))
    aspect, axis = directions(elevation)
    arrays = {
        "elevation": elevation,
        "aspect": aspect - 7,
        "axis": axis,
        "true_north": np.full((1, 1, 1), 7),
    }
    turned = turn(
        arrays,
        [Feature("aspect", "bearing"), Feature("axis", "axis")],
        mirror=mirror,
        quarters=quarters,
    )
    aspect, axis = directions(turned["elevation"])
    np.testing.assert_allclose(
        np.cos(np.radians(turned["aspect"] + turned["true_north"] - aspect)), 1
    )
    np.testing.assert_allclose(turned["axis"], axis, atol=1e-6)


def samples_for(name, cube):
    stage = Stage.build(
        name, architecture(name).sizes["small"], TIMING.values() if name == "joint" else ()
    )
    return Samples(windows_of(cube, stage.traits.history, stage.traits.leads), stage, seed=0)


def test_workers_and_processes_neither_repeat_nor_drop_a_sample(simulated):
    samples = samples_for("maskunet", simulated)
    count = len(samples.windows)
    for start in (0, count):
        assert sorted(samples.window_of(start + n) for n in range(count)) == list(range(count))
    alone, shared = (
        torch.cat([x for x, _ in DataLoader(samples, 3, sampler=Stretch(14, int), num_workers=n)])
        for n in (0, 2)
    )
    assert (
        torch.equal(alone, shared) and len(alone[:, 0].unique(dim=0)) == 14
    )  # all masks are fresh
    ranks = [Stretch(12, lambda: 24, rank, 3) for rank in range(3)]
    assert sorted(n for sampler in ranks for n in sampler) == list(range(24, 36))


def test_a_reconstructor_is_scored_on_hidden_pixels_only(simulated):
    x, target = samples_for("maskunet", simulated)[0]
    np.testing.assert_array_equal(np.isfinite(target[0]), x[0] == 0)


def test_training_masks_imitate_real_cloud_lost_days_and_short_histories():
    fire = np.zeros((10, 32, 32), "float32")
    fire[:, ::2, ::2] = 1
    rng, arrays = (
        np.random.default_rng(0),
        {"active_fire": fire, "whole": np.ones((10, 1, 1), bool)},
    )
    seen = np.stack([occlusion.of_every_kind(arrays, rng)["active_fire"] for _ in range(200)])
    no_zeros, some_ones = ~(seen == 0).any(axis=(2, 3)), (seen == 1).any(axis=(2, 3))
    assert (no_zeros & some_ones).any() and (no_zeros & ~some_ones)[:, -1].any()
    assert no_zeros[:, :7].all(axis=1).any() and np.isfinite(seen).all(axis=(1, 2, 3)).any()


def test_a_day_cut_short_keeps_its_night_detections():
    nan = np.nan
    arrays = {
        "active_fire": np.array([[[1, 1, 1, 0.0]]]),
        "first_detection_time": np.array([[[9, 9, 21, nan]]]),
        "detection_time": np.array([[[9, 21, 21, nan]]]),
        "observed_until": np.full((1, 1, 1), 24.0),
    }
    cut = occlusion.cut_short(arrays, 0, 15)
    np.testing.assert_array_equal(cut["active_fire"].ravel(), [1, 1, 0, 0])
    np.testing.assert_array_equal(cut["detection_time"].ravel(), [9, 9, nan, nan])


def test_focal_loss_worked_by_hand():
    losses = pixel_losses(
        torch.tensor([0.2, 0.2, 0.2]).logit(), torch.tensor([1, 0, torch.nan]), focal=True
    )
    np.testing.assert_allclose(
        losses, [-0.75 * 0.8**2 * np.log(0.2), -0.25 * 0.2**2 * np.log(0.8), 0], rtol=1e-5
    )
