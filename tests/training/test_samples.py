from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.utils.data import DataLoader

import wfxr
from wfxr.cube.clock import hours_of
from wfxr.cube.covariates import slope_and_aspect
from wfxr.cube.fire import LazyCube
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.fires.perimeters import enclosed
from wfxr.inference import patches
from wfxr.models import outlook_inputs
from wfxr.models.joint_inputs import CHANNELS
from wfxr.models.registry import architecture
from wfxr.training import augment, occlusion
from wfxr.training.loop import EpochSampler
from wfxr.training.losses import pixel_losses
from wfxr.training.outlook_samples import burned_within
from wfxr.training.samples import Samples
from wfxr.training.windows import Windows


def windows_of(data, history=5, leads=1, size=64, placement="centroid"):
    (fire,) = wfxr.open_fires(data)
    names = [*fire.variables, *fire.coverage]
    return Windows([fire], names, history=history, leads=leads, size=size, placement=placement)


def whole(cube):
    fire = LazyCube.from_cube(cube, name="a")
    return fire.window(fire.variables, fire.day_numbers, fire.grid.box, 24 * fire.day_numbers.stop)


@pytest.mark.parametrize("size", [40, 100])
def test_a_window_is_the_papers_crop_and_its_next_day(size):
    cube = wfxr.simulate(5, days=8, size=size)
    window, crop = windows_of(cube).read(1), cube.isel(time=slice(1, 6)).fire.crop_centroid(64)
    np.testing.assert_array_equal(window["active_fire"][:5], crop.active_fire)
    np.testing.assert_array_equal(
        window["active_fire"][5], cube.active_fire[6].reindex(y=crop.y, x=crop.x)
    )
    assert windows_of(cube).index["day"].tolist() == [5, 6, 7]  # those with five days before
    assert np.isnan(windows_of(cube, history=9).read(0)["active_fire"][:4]).all()


@pytest.mark.parametrize("hour", [None, 0, 13, 22])
def test_training_and_inference_hand_the_network_the_same_tensor(
    firms_table, firms_csv, monkeypatch, hour
):
    """For the daily forecast, and for outlooks at some hours."""
    firms_table.assign(frp=np.arange(54.0)).to_csv(firms_csv, index=False)
    cube = wfxr.open_firms(firms_csv, lost_days=["2021-08-15"]).fire.assume_wind(6, 200)
    model, (fire,) = wfxr.load_model(), wfxr.open_fires(cube)
    issued = pd.Timestamp("2021-08-17") + pd.Timedelta(hours=hour or 0)
    shown, encoder = [], patches._encoder

    def watched(*arguments):
        def encode(canvas, spots):
            x = encoder(*arguments)(canvas, spots)
            shown.extend((box, x[spot.within(canvas)]) for spot, box in spots.items())
            return x

        return encode

    with monkeypatch.context() as patch:
        patch.setattr(patches, "_encoder", watched)
        if hour is None:
            stage, _ = (
                model.forecaster,
                cube.sel(time=slice("2021-08-16")).fire.forecast().compute(),
            )
        else:
            stage, _ = model.outlook, cube.fire.outlook(as_of=issued).compute()
    ((box, inferred),) = shown
    window = fire.window(stage.reads.variables, fire.day_numbers, box, hours_of(issued))
    history = window.history(stage.reads.days)
    marks = np.zeros(box.shape, bool)
    marks[history.index_of(history.detections)[1:]] = True
    trained = stage.encode(history.assign(burned=enclosed(marks)[None]))
    channels = CHANNELS if hour is None else outlook_inputs.CHANNELS
    assert trained[channels["power"]].any() and trained[channels["east"]].all()
    # The sun's place and true north are worked out on lattices of different sizes.
    np.testing.assert_allclose(
        trained, inferred.transpose(2, 0, 1), atol=0 if hour is None else 0.02
    )


@given(mirror=st.booleans(), quarters=st.integers(0, 3))
def test_turned_directions_still_point_down_the_turned_slope(make_cube, mirror, quarters):
    def directions(elevation):
        _, aspect = slope_and_aspect(np.pad(elevation, 1, "edge"), Grid(None, 0, 0, 6, 6))
        east, north = np.sin(np.radians(aspect)), np.cos(np.radians(aspect))
        axis = np.degrees(np.arctan(north / east))
        return {"aspect": aspect, "forecast_wind_direction": axis, "u10": east, "v10": north}

    elevation = np.random.default_rng(0).random((6, 6))
    maps = {"elevation": elevation, **directions(elevation)}
    cube = make_cube(np.zeros((1, 6, 6))).assign({k: (("y", "x"), v) for k, v in maps.items()})
    turned = augment.Turn(mirror, quarters).of(whole(cube))
    for name, expected in directions(turned["elevation"][0]).items():
        np.testing.assert_allclose((turned[name][0] - expected + 180) % 360, 180, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_a_redrawn_fire_still_creeps_downwind(creeping, seed):
    stage, windows = wfxr.load_model().forecaster, creeping
    (days, box, issued), (fire,) = (
        windows.place(windows.index["day"].idxmax(), (0, 0)),
        windows.fires,
    )
    redraw = augment.Redrawing.random(box, np.random.default_rng(seed), fire)
    window = redraw(fire.window(stage.reads.variables, days, redraw.needs, issued))
    x = stage.encode(window.history(10))
    steps = [np.argwhere(step) for step in x[CHANNELS["fire"]] if step.any()]
    new, old = np.vstack(steps[:2]).mean(axis=0), np.vstack(steps[-2:]).mean(axis=0)
    wind = x[CHANNELS["south"]][0, 0, 0], x[CHANNELS["east"]][0, 0, 0]
    assert np.dot(new - old, wind) / np.linalg.norm(new - old) > 0.97


@pytest.fixture
def creeping(firms_csv):
    weather = wfxr.open_firms(firms_csv).fire.assume_wind(5, 270)
    return windows_of(wfxr.open_fires(firms_csv, weather=weather), 10, 1, 48, "front")


@pytest.mark.parametrize("seed", range(4))
def test_a_redrawn_window_keeps_its_rasters_under_its_fire(firms_csv, seed):
    cube = wfxr.open_firms(firms_csv)
    cube["scar"] = cube.burn_day.notnull().astype("float32").drop_attrs()
    (fire,), rng = wfxr.open_fires(cube), np.random.default_rng(seed)
    redraw = augment.Redrawing.random(
        Box.around(fire.detections.row, fire.detections.col).pad(9), rng, fire
    )
    window = redraw(
        fire.window(["active_fire", "scar", "detection"], fire.day_numbers, redraw.needs, 1e9)
    )
    burned, scar = (window["active_fire"] == 1).any(axis=0), window["scar"][-1] == 1
    assert burned.sum() > 20 and not (burned & ~ndimage.maximum_filter(scar, 3)).any()


def test_an_outlooks_targets_are_the_ground_that_incidents_then_hold(firms_csv):
    (fire,), issued = wfxr.open_fires(firms_csv), pd.Timestamp("2021-08-15 13:00")
    names = ["active_fire", "detection", "trusted_until"]
    truth = fire.window(names, fire.day_numbers, fire.grid.box, hours_of(issued))
    areas = [
        wfxr.open_firms(firms_csv, as_of=issued + pd.Timedelta(hours=hours))
        .fire.incidents()
        .geometry.area[0]
        for hours in (12, 24, 48, 72)
    ]
    found = burned_within(truth, truth.detections, np.zeros(truth.box.shape, bool))
    np.testing.assert_array_equal(found.sum(axis=(1, 2)) * 375**2, areas)
    late = replace(truth, issued=truth.issued + 24).crop(
        days=range(truth.days.start, truth.days.stop + 1)
    )
    assert np.isnan(
        burned_within(late, truth.detections, found[0] == 1)[3]
    ).all()  # the file has ended


def samples_for(name, cube):
    stage = architecture(name).build(architecture(name).sizes["small"])
    return Samples(windows_of(cube[["active_fire"]], stage.reads.days, 0), stage, seed=0)


def test_workers_and_processes_neither_repeat_nor_drop_a_sample(simulated):
    samples = samples_for("maskunet", simulated)
    count = len(samples.windows)
    for start in (0, count):
        assert sorted(samples.window_of(start + n) for n in range(count)) == list(range(count))
    alone, shared = (
        torch.cat(
            [x for x, _ in DataLoader(samples, 3, sampler=EpochSampler(14, int), num_workers=n)]
        )
        for n in (0, 2)
    )
    assert torch.equal(alone, shared) and len(alone[:, 0].unique(dim=0)) == 14  # all are fresh
    ranks = [EpochSampler(12, lambda: 24, rank, 3) for rank in range(3)]
    assert sorted(n for sampler in ranks for n in sampler) == list(range(24, 36))


def test_a_reconstructor_is_scored_on_hidden_pixels_only(simulated):
    x, target = samples_for("maskunet", simulated)[0]
    np.testing.assert_array_equal(np.isfinite(target[0]), x[0] == 0)


def test_training_masks_imitate_real_cloud_and_lost_days(make_cube):
    fire = np.zeros((10, 32, 32), "float32")
    fire[:, ::2, ::2] = 1
    rng, window = np.random.default_rng(0), whole(make_cube(fire))
    seen = np.stack([occlusion.of_every_kind(window, rng)["active_fire"] for _ in range(200)])
    no_zeros, some_ones = ~(seen == 0).any(axis=(2, 3)), (seen == 1).any(axis=(2, 3))
    assert (no_zeros & some_ones).any() and (no_zeros & ~some_ones)[:, -1].any()
    assert np.isfinite(seen).all(axis=(1, 2, 3)).any()


def test_a_day_cut_short_keeps_its_night_detections(make_cube):
    nan = np.nan
    layers = {
        "night_time": [9, 9, nan, nan],
        "detection_time": [9, 21, 21, nan],
        "frp": [2, 40, 7, nan],
        "night_frp_share": [1, 0.1, nan, nan],
    }
    cube = make_cube([[[1, 1, 1, 0]]])
    cube = cube.assign({name: cube.active_fire.copy(data=[[row]]) for name, row in layers.items()})
    fire = LazyCube.from_cube(cube, name="a")
    window = fire.window([*fire.variables, "detection"], fire.day_numbers, fire.grid.box, 1e9)
    cut = window.cut_off(24 * fire.day_numbers.start + 15)
    np.testing.assert_array_equal(cut["active_fire"].ravel(), [1, 1, 0, 0])
    np.testing.assert_array_equal(cut["detection_time"].ravel(), [9, 9, nan, nan])
    np.testing.assert_allclose(cut["frp"].ravel(), [2, 4, nan, nan])


def test_focal_loss_worked_by_hand():
    losses = pixel_losses(
        torch.tensor([0.2, 0.2, 0.2]).logit(), torch.tensor([1, 0, torch.nan]), focal=True
    )
    np.testing.assert_allclose(
        losses, [-0.75 * 0.8**2 * np.log(0.2), -0.25 * 0.2**2 * np.log(0.8), 0], rtol=1e-5
    )
