from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import wfxr
from wfxr.cube.sparse import SparseMaps
from wfxr.cube.windows.features import Feature
from wfxr.inference.mosaic import pack
from wfxr.models.contract import Request, days_ahead, filled_days
from wfxr.models.model import Model
from wfxr.models.registry import architecture


def untrained(name, features=()):
    torch.manual_seed(0)
    stage = architecture(name).build(architecture(name).sizes["small"], features)
    return Model.of(name, replace(stage, calibration=((1.0, 1.0, 4.0),)))


@wfxr.register("echo", role="forecaster")
class Echo(torch.nn.Module):
    """Says nothing of a halo, so it runs on blended tiles."""

    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return (0.25 + x[:, -1, -1:] / 2).logit()


@pytest.mark.parametrize("speed", [None, 9])
def test_patches_equal_one_pass_over_the_scene(scattered, small_blocks, all_land, speed):
    cube = scattered if speed is None else scattered.fire.assume_wind(speed, 250)
    stage, (fire,) = wfxr.load_model().forecaster, wfxr.open_fires(cube)
    box, days = fire.grid.box.pad(48).snap(8), fire.day_numbers
    window = fire.window(stage.reads.variables, days, box, 24 * days.stop)
    whole = stage.predict([window], Request(filled_days(5) + days_ahead(3)))
    whole = whole[0, :, *fire.grid.box.within(box)]
    for same in (cube, cube.chunk(time=2, y=50, x=33)):
        result = same.fire.forecast(days=3).fire_probability
        np.testing.assert_allclose(result, whole[5:], atol=stage.network.floor + 1e-5)
    if speed is None:
        filled = cube.fire.reconstruct().active_fire[1:].values
        np.testing.assert_allclose(filled, cube.active_fire[1:].fillna(whole[:5]), atol=1e-5)


@pytest.mark.parametrize("name", ["maskunet", "maskvit", "maskcvae", "maskd3pm", "random"])
def test_tiled_and_seeded_models_do_not_depend_on_blocks(scattered, monkeypatch, name):
    model, cube = (
        name if name == "random" else untrained(name),
        scattered.isel(time=[0], y=slice(140), x=slice(150)),
    )
    members = 2 if name == "maskcvae" else None
    whole = cube.fire.reconstruct(model, members=members, seed=5)
    monkeypatch.setattr("wfxr.inference.scenes.CHUNK", 70)
    cut = cube.chunk(y=31).fire.reconstruct(model, members=members, seed=5).compute()
    xr.testing.assert_allclose(cut, whole, atol=1e-5)
    assert whole.active_fire.notnull().all()


@given(height=st.integers(1, 130), width=st.integers(1, 130), shift=st.integers(0, 47))
def test_blended_tiles_cover_every_pixel_exactly_once(make_cube, height, width, shift):
    fire = np.random.default_rng(shift).random((5, height, width)) < 0.5
    result = make_cube(fire, west=375.0 * (1600 + shift)).fire.forecast(
        Model.of("echo", architecture("echo").build({}))
    )
    np.testing.assert_allclose(result.fire_probability[0], 0.25 + fire[-1] / 2, atol=1e-6)


def test_the_range_grows_with_the_fire_the_wind_and_the_horizon(make_cube):
    def reach(side, horizon, speed=0):
        fire = np.zeros((2, 16, 16))
        fire[:, 4 : 4 + side, 4 : 4 + side] = 1
        outlook = make_cube(fire).fire.assume_wind(speed, 270).fire.outlook()
        reached = outlook.burn_probability.sel(horizon=horizon).max("y") > 0
        return (outlook.x[reached].max().item() - 600_000) / 375 - 4 - side

    assert 4 <= reach(1, "72h") <= 12 < reach(2, "12h") < 48 < reach(6, "12h")
    assert reach(6, "12h") < reach(6, "12h", 12) < reach(6, "72h") < reach(6, "72h", 12) <= 152


def test_seen_pixels_survive_and_reconstructing_first_changes_no_forecast(scattered):
    filled = scattered.fire.reconstruct()
    xr.testing.assert_equal(
        filled.active_fire.where(filled.observed).drop_vars("fire_threshold"), scattered.active_fire
    )
    assert (
        0 < filled.fire_threshold < 1
        and 0 <= filled.active_fire.min() <= filled.active_fire.max() <= 1
    )
    xr.testing.assert_identical(filled.fire.forecast(), scattered.fire.forecast())


@pytest.mark.parametrize("days", [1, 3, 12])
def test_the_default_model_takes_a_history_of_any_length(days):
    cube = wfxr.simulate(2, days=days, size=48).fire.corrupt(0.3, seed=0)
    result = cube.fire.forecast()
    assert (
        result.time
        == result.forecast_reference_time + result.forecast_period
        == cube.time[-1].values + np.timedelta64(1, "D")
    )
    assert (
        result.fire_probability.sum() > 0.1 and cube.fire.reconstruct().active_fire.notnull().all()
    )


def test_a_hindcast_knows_nothing_of_later_days(simulated):
    hindcast = simulated.fire.hindcast("2021-08-04", "2021-08-06").fire_probability.sel(
        forecast_reference_time="2021-08-05"
    )
    np.testing.assert_array_equal(
        hindcast, simulated.sel(time=slice("2021-08-05")).fire.forecast().fire_probability
    )


def test_a_day_cut_short_raises_the_forecast_and_says_so(simulated):
    late = (simulated.detection_time > 15) & (simulated.time == simulated.time[-1])
    cut = simulated.assign(active_fire=simulated.active_fire.where(~late, 0))
    told = cut.assign_coords(observed_until=("time", [24] * 7 + [15])).fire.forecast()
    assert told.fire_probability.sum() > 1.1 * cut.fire.forecast().fire_probability.sum()
    assert "stop at 15:00 UTC" in told.attrs["notes"]


def test_members_come_with_their_mean_and_spread(simulated):
    cube, models = (
        simulated.fire.corrupt(0.6, kind="block", seed=0),
        [untrained("maskcvae"), "blur"],
    )
    drawn = cube.fire.reconstruct(models[0], members=3)
    assert (
        drawn.active_fire.isin([0, 1]).all()
        and ((drawn.active_fire == cube.active_fire) | cube.active_fire.isnull()).all()
    )
    result = cube.fire.forecast(models, members=3)
    xr.testing.assert_allclose(
        result.member_probability, drawn.fire.forecast("blur").member_probability
    )
    np.testing.assert_allclose(
        result.fire_probability, result.member_probability.mean("member"), atol=1e-6
    )
    np.testing.assert_allclose(
        result.fire_probability_std, result.member_probability.std("member"), atol=1e-6
    )
    assert result.fire_probability_std.max() > 0.01


def test_further_layers_say_what_is_new_and_what_is_stale(make_cube):
    nan = np.nan
    result = make_cube([[[1, 0, 0, nan]], [[0, 0, nan, nan]], [[0, nan, nan, nan]]]).fire.forecast()
    np.testing.assert_array_equal(result.days_since_seen, [[0, 1, 2, nan]])
    np.testing.assert_array_equal(
        result.new_fire_probability, result.fire_probability * [0, 1, 1, 1]
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: untrained("utae"), "cannot take unseen.*reconstruct"),
        (
            lambda: untrained("utae", [Feature("ndvi"), Feature("slope")]),
            "reads ndvi, slope, which the cube lacks",
        ),
        (lambda: "dilation", "does not forecast"),
        (lambda: "utae", "wfxr train"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_fix(scattered, model, cause):
    with pytest.raises(wfxr.WfxrError, match=cause):
        scattered.fire.forecast(model())


def test_only_the_days_and_variables_needed_are_read():
    cube = wfxr.simulate(2, days=12, size=32).chunk(time=1)

    def guarded(block, first, block_id):
        assert block_id[0] >= first
        return block

    for name, first in (("active_fire", 2), ("ndvi", 99)):
        cube[name].data = cube[name].data.map_blocks(guarded, first, meta=cube[name].data)
    assert cube.fire.forecast().compute().fire_probability.any()


def test_detections_are_gridded_only_round_the_fire(firms_csv, small_blocks, monkeypatch):
    cube = wfxr.open_firms(firms_csv, (-120.5, 36.6, -119.5, 37.4), lost_days=["2021-08-17"])
    cube = cube.sel(time=slice("2021-08-14", None)).fire.lose_days(["2021-08-15"])
    dense, areas, grid = cube.compute(), [], SparseMaps.__getitem__

    def watched(*arguments):
        areas.append(np.prod(grid(*arguments).shape[-2:]))
        return grid(*arguments)

    monkeypatch.setattr(SparseMaps, "__getitem__", watched)
    xr.testing.assert_allclose(cube.fire.forecast().compute(), dense.fire.forecast(), atol=1e-5)
    assert 0 < max(areas) <= 80 * 80
    xr.testing.assert_allclose(
        cube.fire.reconstruct().compute(), dense.fire.reconstruct(), atol=1e-5
    )
    cube["active_fire"] *= 0
    assert not cube.fire.forecast().fire_probability.any()


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), max_size=60))
def test_packed_rectangles_never_touch(shapes):
    placed = []
    for size, corners in pack(shapes):
        canvas = np.zeros(size, bool)
        for number, (top, left) in corners.items():
            canvas[top : top + shapes[number][0], left : left + shapes[number][1]] = True
        assert ndimage.label(canvas, np.ones((3, 3)))[1] == len(corners)
        assert canvas.sum() == sum(np.prod(shapes[number]) for number in corners)
        placed += corners
    assert sorted(placed) == list(range(len(shapes)))


@pytest.mark.parametrize("prepare", [xr.open_zarr, lambda path: xr.open_zarr(path).persist()])
def test_a_store_of_many_blocks_gives_the_same_forecast(scattered, tmp_path, monkeypatch, prepare):
    scattered.chunk(time=1, y=40, x=50).to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    expected = scattered.fire.forecast("blur")
    monkeypatch.setattr("wfxr.inference.scenes.CHUNK", 48)
    prepare(tmp_path / "cube.zarr").fire.forecast("blur").fire.to_zarr(tmp_path / "f.zarr")
    xr.testing.assert_allclose(wfxr.open_forecast(tmp_path / "f.zarr"), expected, atol=1e-6)


@pytest.mark.parametrize("size", [64, 40])
def test_a_cube_that_fits_in_one_tile_is_one_tile(simulated, size):
    crop = simulated[["active_fire"]].fire.corrupt(0.5, seed=0).fire.crop_centroid(size)
    model, (fire,) = wfxr.load_model("two-stage"), wfxr.open_fires(crop)
    box, days = fire.grid.box.pad((64 - size) // 2), fire.day_numbers
    window = fire.window(["active_fire"], days, box, 24 * days.stop)
    filled = model.reconstructor.predict([window], Request(filled_days(1)))[0, 0]
    whole = crop.fire.reconstruct(model)
    expected = crop.active_fire[-1].fillna(filled[fire.grid.box.within(box)])
    np.testing.assert_allclose(whole.active_fire[-1], expected, atol=1e-5)

    (fire,) = wfxr.open_fires(whole.drop_vars("observed"))
    window = fire.window(["active_fire"], days, box, 24 * days.stop)
    expected = model.forecaster.predict([window], Request(days_ahead(1)))[0]
    result = crop.chunk(x=17).fire.forecast(model).fire_probability
    np.testing.assert_allclose(result, expected[:, *fire.grid.box.within(box)], atol=1e-5)
