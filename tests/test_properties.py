"""Rules that hold for every cube."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

MODELS = st.sampled_from(["default", "two-stage"])
SEEDS = st.integers(0, 999)


@st.composite
def layouts(draw, strides=(1,)):
    """A function that crops, flips, strides, reorders and rechunks."""
    cuts = {
        dim: slice(
            draw(st.integers(0, 15)), draw(st.integers(30, 48)), draw(st.sampled_from(strides))
        )
        for dim in "yx"
    }
    flips = {dim: slice(None, None, draw(st.sampled_from([1, -1]))) for dim in "yx"}
    order, chunks = draw(st.permutations(["time", "y", "x"])), draw(st.none() | st.integers(7, 50))

    def arrange(ds):
        ds = ds.isel(cuts).isel(flips).transpose(*order)
        return ds.chunk(y=chunks, x=chunks + 3) if chunks else ds

    return arrange


@pytest.fixture(scope="module")
def cube(make_cube):
    rng = np.random.default_rng(0)
    cube = make_cube(rng.random((7, 48, 48)) < 0.1)
    hours = rng.uniform(0, 24, cube.active_fire.shape).astype("float32")
    return cube.assign(detection_time=(cube.active_fire * hours).where(cube.active_fire == 1))


@given(arrange=layouts(strides=(1, 2, 3)), seed=SEEDS)
def test_what_is_written_reads_back_the_same_at_its_place(cube, tmp_path_factory, arrange, seed):
    source, folder = cube.fire.corrupt(0.3, seed=seed), tmp_path_factory.mktemp("written")
    (part := arrange(source)).fire.to_zarr(folder / "a.zarr")
    stored = xr.open_zarr(folder / "a.zarr", decode_coords="all")
    expected = source.sel(y=stored.y.values, x=stored.x.values)
    assert stored.sizes == part.sizes and stored.rio.crs == cube.rio.crs
    for name in source:
        np.testing.assert_array_equal(stored[name], expected[name])
    part.fire.to_cog(folder / "a.tif", ["detection_time"])
    with rasterio.open(folder / "a.tif") as file:
        x, _ = file.xy([0] * file.width, range(file.width))
        _, y = file.xy(range(file.height), [0] * file.height)
        np.testing.assert_array_equal(file.read(), source.detection_time.sel(y=y, x=x))
        assert file.transform == stored.rio.transform()


@given(arrange=layouts(), model=MODELS, eta=st.floats(0, 1), seed=SEEDS)
def test_seen_pixels_survive_reconstruct_at_their_place(cube, arrange, model, eta, seed):
    hidden = cube.isel(time=slice(3)).fire.corrupt(eta, seed=seed)
    filled = arrange(hidden).fire.reconstruct(model).compute()
    seen = hidden.active_fire.sel(y=filled.y.values, x=filled.x.values).values
    np.testing.assert_array_equal(filled.active_fire.where(filled.observed == 1), seen)
    assert ((filled.active_fire >= 0) & (filled.active_fire <= 1)).all()


@given(arrange=layouts(), seed=SEEDS)
def test_a_forecast_does_not_depend_on_the_layout(cube, arrange, seed):
    part = arrange(hidden := cube.fire.corrupt(0.3, kind="block", seed=seed))
    plain = hidden.sel(y=sorted(part.y.values)[::-1], x=sorted(part.x.values))
    xr.testing.assert_allclose(part.fire.forecast(), plain.fire.forecast(), atol=1e-5)


@settings(max_examples=10)
@given(model=MODELS, seed=SEEDS, last=st.integers(4, 5))
def test_hidden_values_and_later_days_never_change_a_forecast(cube, model, seed, last):
    mask = np.random.default_rng(seed).random(cube.active_fire.shape) < 0.4
    kept = ~cube.active_fire.copy(data=mask) & (cube.time <= cube.time[last])
    other = cube.assign(
        active_fire=cube.active_fire.where(kept, 1 - cube.active_fire),
        detection_time=cube.detection_time.where(kept, 3),
    )
    # Masked by hand, so that its detection times are still there to leak.
    other["active_fire"] = other.active_fire.where(~mask)
    day = cube.indexes["time"][last]
    expected = cube.fire.hide(mask).sel(time=slice(None, day)).fire.forecast(model)
    found = other.fire.hindcast(day, day, model)
    np.testing.assert_array_equal(found.fire_probability[0], expected.fire_probability)
