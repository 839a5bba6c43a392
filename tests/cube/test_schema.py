import numpy as np
import pytest
import xarray as xr

import wfxr


@pytest.mark.parametrize(
    "remake",
    [
        lambda ds: ds.sortby("y"),
        lambda ds: ds.sortby("x", ascending=False).transpose("x", "time", "y"),
        lambda ds: ds.astype("int8"),
        lambda ds: ds.astype(bool).chunk(time=2, x=17),
        lambda ds: ds.assign_coords(time=ds.time + np.timedelta64(12, "h")).isel(
            time=slice(None, None, -1)
        ),
    ],
)
def test_a_cube_made_by_someone_else_gives_the_same_forecast(simulated, remake):
    cube = simulated[["active_fire"]]
    xr.testing.assert_allclose(remake(cube).fire.forecast().compute(), cube.fire.forecast())


def test_a_skipped_day_is_unseen(simulated):
    filled = simulated.drop_isel(time=3).fire.reconstruct()
    assert filled.observed.any(("y", "x")).values.tolist() == [True] * 3 + [False] + [True] * 4


@pytest.mark.parametrize("key", ["_FillValue", "nodata"])
def test_nodata_is_unseen(make_cube, key):
    cube = make_cube([[[0, 255, 1]]]).astype("uint8")
    cube["fuel"] = ("y", "x"), [[-9999, 3, 0]], {key: -9999}
    cube.active_fire.attrs[key] = 255
    filled = cube.fire.reconstruct("dilation")
    assert filled.observed.values.ravel().tolist() == [1, 0, 1]
    np.testing.assert_equal(filled.fuel.values, [[np.nan, 3, 0]])


def test_a_cube_with_no_crs_is_told_so_if_the_model_goes_by_solar_time(simulated):
    bare = simulated[["active_fire"]].drop_vars("spatial_ref")
    for result in (bare.fire.forecast(), bare.fire.outlook()):
        assert "no CRS" in result.attrs["notes"]
    for result in (bare.fire.forecast("blur"), simulated.fire.forecast()):
        assert "no CRS" not in result.attrs.get("notes", "")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda ds: ds.rename(active_fire="fire"), "needs the variable active_fire"),
        (lambda ds: ds.isel(time=0), "select with a list"),
        (lambda ds: ds.isel(time=[0, 0]), "more than once"),
        (lambda ds: xr.concat([ds, ds], "case"), "several fires in a list"),
        (lambda ds: ds.rename(x="easting"), "ds.rename"),
        (lambda ds: ds.isel(time=slice(0)), "at least one date"),
        (lambda ds: ds.isel(x=[0, 1, 5]), "not evenly spaced"),
        (lambda ds: ds.assign(active_fire=ds.active_fire * 9), "must be 1 for burning"),
        (
            lambda ds: ds.isel(x=slice(None, None, 2), y=slice(None, None, 2)),
            "pixels of 375 m.*reproject",
        ),
    ],
)
def test_a_dataset_that_is_no_fit_cube_is_refused_with_the_cause(simulated, spoil, cause):
    with pytest.raises(wfxr.WfxrError, match=cause):
        spoil(simulated).fire.forecast()


def test_everything_stays_lazy_on_dask(simulated, no_compute):
    with no_compute():
        cube = simulated.chunk(time=1).fire.corrupt(0.3, kind="cloud", seed=0)
        cube = cube.fire.occlude_by_reflectance().fire.lose_days(["2021-08-03"])
        results = [
            cube.fire.reconstruct().fire.forecast(),
            cube.fire.forecast("two-stage", members=2),
        ]
        assert cube.fire.scenarios().chunks and all(r.fire_probability.chunks for r in results)
