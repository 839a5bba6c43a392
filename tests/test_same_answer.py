"""The same data give the same answer."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import wfxr
from wfxr.cube.variables import Variable
from wfxr.cube.windows.features import Feature
from wfxr.models.model import Model
from wfxr.models.registry import architecture

START, ZONE = pd.Timestamp("2021-08-01"), 32610
BOX = (-122.3, 39.9, -121.9, 40.2)


def detections(seed, days=13):
    """A simulated fire that drifts east in three satellites' overpasses, in metres of UTM."""
    rng, rows = np.random.default_rng(seed), []
    for step in range(2 * days):
        for number, satellite in enumerate(["N", "N20", "N21"]):
            count, minutes = 7, 12 * 60 * step + 520 + 45 * number + rng.integers(20)
            x, y = rng.normal((570_000 + 350 * step, 4_435_000), 900, (count, 2)).T
            when, frp = START + pd.Timedelta(minutes=minutes), rng.lognormal(1.5, 1, count)
            rows.append(
                pd.DataFrame({"x": x, "y": y, "when": when, "satellite": satellite, "frp": frp})
            )
    return pd.concat(rows, ignore_index=True)


def saved(ds, folder, how):
    if how == "netcdf":
        ds.to_netcdf(folder / "cube.nc")
        return xr.load_dataset(folder / "cube.nc")
    ds.fire.to_zarr(folder / "a.zarr") if how == "ours" else ds.to_zarr(
        folder / "a.zarr", zarr_format=2
    )
    return xr.open_zarr(folder / "a.zarr")


def assert_same(result, expected, atol=1e-5):
    """Wherever both have pixels."""
    result, expected = xr.align(result.compute(), expected.compute())
    for name in expected:
        np.testing.assert_allclose(result[name], expected[name], rtol=0, atol=atol)
    assert max(layer.max() for layer in expected.values()) > 0.05


CHANGES = {
    "loaded": lambda ds, _: ds.compute(),
    "rechunked": lambda ds, _: ds.chunk(time=4, y=200, x=170),
    "in our Zarr": lambda ds, folder: saved(ds, folder, "ours"),
    "in xarray's Zarr": lambda ds, folder: saved(ds, folder, "zarr"),
    "in NetCDF": lambda ds, folder: saved(ds, folder, "netcdf"),
    "without attributes": lambda ds, _: ds.drop_attrs(deep=False),
    "without its first days": lambda ds, _: ds.isel(time=slice(-10, None)),
    "without far ground": lambda ds, _: ds.isel(y=slice(3, -5), x=slice(7, None)),
}


@pytest.mark.parametrize("change", CHANGES)
@settings(max_examples=2)
@given(seed=st.integers(0, 99), minutes=st.integers(0, 24 * 60), windy=st.booleans())
@example(seed=0, minutes=13 * 60, windy=True)
def test_no_way_of_holding_a_cube_changes_a_pixel(
    opened, tmp_path_factory, change, seed, minutes, windy
):
    cube = opened(detections(seed), as_of=START + pd.Timedelta(days=12, minutes=minutes))
    cube = cube.fire.assume_wind(7, 300) if windy else cube
    changed = CHANGES[change](cube, tmp_path_factory.mktemp("changed"))
    assert_same(changed.fire.forecast(days=2), cube.fire.forecast(days=2))
    assert_same(changed.fire.outlook(), cube.fire.outlook())


@settings(max_examples=6)
@given(seed=st.integers(0, 99), west=st.floats(-122.1, -121.95), wider=st.floats(0.01, 0.4))
def test_widening_the_box_changes_no_pixel(opened, seed, west, wider):
    rows = detections(seed)
    narrow = opened(rows, bbox=(west, *BOX[1:]))
    for wide in (opened(rows, bbox=tuple(np.add(BOX, [-wider, -wider, wider, 0]))), opened(rows)):
        for ask in (lambda ds: ds.fire.forecast(), lambda ds: ds.fire.outlook()):
            a, b = xr.align(ask(narrow).compute(), ask(wide).compute())
            assert all(layer.any() for name, layer in b.items() if "probability" in name)
            xr.testing.assert_allclose(
                a.reset_coords(drop=True), b.reset_coords(drop=True), atol=1e-5
            )


def test_results_cover_the_box_and_no_margin(opened):
    cube = opened(detections(0), bbox=BOX)
    x, y = pyproj.Transformer.from_crs(4326, ZONE, always_xy=True).transform(
        *np.meshgrid(BOX[::2], BOX[1::2])
    )
    expected = np.floor(np.array([x.min(), y.min(), x.max() + 375, y.max() + 375]) / 375) * 375
    for result in (
        cube.fire.forecast(),
        cube.fire.outlook(),
        cube.fire.reconstruct().fire.forecast(),
    ):
        np.testing.assert_allclose(result.rio.bounds(), expected)


def test_the_real_fire_just_outside_a_box_counts(data):
    path, options = data / "viirs/test/california_2016.csv.gz", {"date": "2016-07-27", "crs": ZONE}
    whole = wfxr.open_firms(path, (-122.2, 36.1, -121.4, 36.7), **options)
    beside = wfxr.open_firms(path, (-121.76, 36.2, -121.5, 36.6), **options)
    assert_same(beside.fire.forecast(), whole.fire.forecast())


@settings(max_examples=6)
@given(seed=st.integers(0, 99), minutes=st.integers(2 * 24 * 60, 12 * 24 * 60))
@example(seed=1, minutes=11 * 24 * 60 + 570)  # between two satellites' overpasses
def test_no_row_after_the_issue_time_changes_an_outlook(opened, seed, minutes):
    rows, issued = detections(seed), START + pd.Timedelta(minutes=minutes)
    known = rows[rows.when <= issued]
    other = detections(seed + 1).assign(x=lambda rows: rows.x + 3000)
    other = other[(other.when > issued) & (other.when.dt.hour < 12)]  # with gaps to be found
    expected = opened(known, as_of=issued).fire.outlook()
    for later in (rows, pd.concat([known, other])):
        xr.testing.assert_equal(opened(later, as_of=issued).fire.outlook(), expected)
    assert_same(opened(rows).fire.outlook(as_of=issued), expected)


@settings(max_examples=4)
@given(seed=st.integers(0, 99), minutes=st.integers(2 * 24 * 60, 5 * 24 * 60))
def test_no_row_after_the_issue_time_changes_any_result(opened, tmp_path_factory, seed, minutes):
    """A spot that is a fire at first, and proves to be industry only later; and later scans."""
    nights = START + pd.Timedelta("9h") + pd.to_timedelta(range(40), "D")
    works = pd.DataFrame(
        {"when": nights, "x": 590_000, "y": 4_440_000, "satellite": "N", "frp": 90}
    )
    rows, issued = pd.concat([detections(seed), works]), START + pd.Timedelta(minutes=minutes)
    scans = pd.DataFrame({"when": pd.date_range(START, periods=1800, freq="5min")})
    scans = scans.assign(latitude=40.07, longitude=-122.15, satellite="G18", frp=range(1800))
    mapped = {"name": ["Later"], "CreateDate": [issued + pd.Timedelta("1h")]}
    mapped = gpd.GeoDataFrame(mapped, geometry=[shapely.box(-122.2, 40, -122.1, 40.1)], crs=4326)

    def with_scans(cube, scans):
        times = {"acq_date": scans.when.dt.date, "acq_time": scans.when.dt.strftime("%H%M")}
        scans.assign(**times).to_csv(path := tmp_path_factory.mktemp("scans") / "goes.csv")
        return cube.fire.add_geostationary(path)

    def results(cube):
        outlook = cube.fire.outlook(as_of=issued).compute()
        return outlook, cube.fire.incidents(outlook).drop(columns="near_edge"), outlook.fire.rank()

    known = with_scans(opened(rows[rows.when <= issued], as_of=issued), scans[scans.when <= issued])
    whole = with_scans(opened(rows), scans).fire.add_perimeters(mapped)
    (outlook, *tables), (expected, *expected_tables) = results(whole), results(known)
    assert_same(outlook, expected)
    for table, other in zip(tables, expected_tables, strict=True):
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(t).select_dtypes(exclude="geometry") for t in (table, other)), atol=1e-3
        )
    day = issued.normalize() - pd.Timedelta("1D")
    assert whole.static_source.any()
    assert_same(whole.sel(time=slice(day)).fire.forecast(), opened(rows, date=day).fire.forecast())


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 99), hour=st.integers(0, 23), zone=st.sampled_from([50, 55, 45, 30]))
def test_a_fire_moved_round_the_world_with_its_clock_gives_the_same_map(
    opened, all_land, seed, hour, zone
):
    rows, issued = detections(seed), START + pd.Timedelta(days=12, hours=hour)
    shift = pd.Timedelta(minutes=24 * (zone - 10))
    moved = opened(rows.assign(when=rows.when - shift), 32600 + zone, as_of=issued - shift)
    here = opened(rows, as_of=issued).fire.assume_wind(8, 20).fire.outlook()
    assert_same(moved.fire.assume_wind(8, 20).fire.outlook(), here.drop_vars("fire_id"), atol=1e-4)


def test_a_fire_moved_to_australia_gives_the_same_map(opened, all_land):
    rows, issued, shift = detections(0), START + pd.Timedelta("12D13h"), pd.Timedelta(hours=18)
    south = 1920 * 375  # whole cells of every lattice; this puts it at 44 degrees south
    moved = opened(
        rows.assign(when=rows.when - shift, y=rows.y + south), 32755, as_of=issued - shift
    )
    there = moved.fire.outlook()
    assert_same(
        there.assign_coords(y=there.y - south),
        opened(rows, as_of=issued).fire.outlook().drop_vars("fire_id"),
        1e-3,
    )


@given(
    height=st.integers(1, 220), width=st.integers(1, 160), place=st.tuples(*[st.floats(0, 1)] * 2)
)
@example(height=105, width=152, place=(1, 0.5))
@example(height=210, width=152, place=(0.97, 0.1))
def test_any_size_of_cube_with_fire_anywhere_is_forecast(make_cube, height, width, place):
    fire, (row, col) = (
        np.zeros((2, height, width)),
        np.multiply(place, (height - 1, width - 1)).astype(int),
    )
    fire[:, max(row - 3, 0) : row + 1, col : col + 4] = fire[:, 0, 0] = 1
    result = make_cube(fire).fire.forecast().fire_probability
    assert result.shape == (1, height, width) and result[0, row, col] > 0.01


@pytest.mark.parametrize("name", ["joint", "daily-joint", "maskunet"])
def test_a_static_covariate_is_the_same_as_one_repeated(simulated, name):
    spec = architecture(name)
    model = Model.of(
        name, spec.build(spec.sizes["small"], [Feature("elevation", mean=1e3, std=300)])
    )
    repeated = simulated.isel(time=[0]).fire.corrupt(0.3, seed=0)
    repeated = xr.concat(
        [repeated, repeated.assign_coords(time=repeated.time + np.timedelta64(1, "D"))], "time"
    )
    static = repeated.assign(elevation=repeated.elevation[0].drop_vars("time"))
    filled = [cube.fire.reconstruct(model).active_fire for cube in (static, repeated)]
    xr.testing.assert_equal(*filled)


def test_a_stored_forecast_converts_to_netcdf(simulated, tmp_path):
    for result in (simulated.fire.forecast(), simulated.fire.outlook()):
        result.fire.to_zarr(tmp_path / "r.zarr", overwrite=True)
        wfxr.open_forecast(tmp_path / "r.zarr").to_netcdf(tmp_path / "r.nc")
        back = xr.load_dataset(tmp_path / "r.nc", decode_coords="all")
        xr.testing.assert_equal(back, result)
        assert back.rio.crs == result.rio.crs


def test_areas_are_on_the_ground_in_any_crs(simulated, tmp_path):
    result = simulated.fire.forecast()
    for crs in (3857, 4326):
        other = result.rio.reproject(crs, resampling=5).fillna(0)  # 5 takes the mean
        assert other.fire.rank().expected_km2.sum() == pytest.approx(
            result.fire.rank().expected_km2.sum(), rel=0.03
        )


@pytest.mark.parametrize("name", ["frp", "heat", "flame"])
def test_what_is_observed_with_the_fire_is_hidden_with_it(simulated, name):
    attrs = {"heat": {"units": "MW"}, "flame": {"role": "observed"}}.get(name, {})
    cube = simulated.assign({name: (30 * simulated.active_fire).drop_attrs().assign_attrs(attrs)})
    hidden = cube.fire.corrupt(0.5, seed=0)
    xr.testing.assert_equal(hidden[name].isnull(), hidden.active_fire.isnull())


@pytest.mark.parametrize("name", ["fire_radiative_power", "lightning_detections"])
def test_a_name_that_looks_like_fire_is_refused_until_its_role_is_declared(simulated, name):
    cube = simulated.assign({name: xr.ones_like(simulated.active_fire).drop_attrs()})
    with pytest.raises(wfxr.WfxrError, match="attribute role"):
        cube.fire.corrupt(0.5, seed=0)
    cube[name].attrs["role"] = "forcing"
    assert cube.fire.corrupt(0.5, seed=0)[name].notnull().all()


def test_only_a_declared_vector_is_turned_as_one():
    assert Variable.of("v_index").kind.turning is Variable.of("ndvi").kind.turning
    assert Variable.of("v_index").partner is None and Variable.of("v10").partner == "u10"


def test_weather_never_takes_the_place_of_a_covariate(simulated):
    axes = {"time": pd.date_range("2021-08-08", "2021-08-13"), "lat": [40, 50], "lon": [-130, -120]}
    ones = xr.DataArray(1.0, axes, list(axes))
    cube = simulated.fire.add_weather(xr.Dataset({"u10": ones, "v10": ones, "ndvi": ones}))
    xr.testing.assert_equal(
        cube.ndvi.reset_coords(drop=True), simulated.ndvi.reset_coords(drop=True)
    )
    assert "weather_ndvi" in cube and "weather_ndvi" in cube.attrs["notes"]


def test_pixels_of_web_mercator_are_not_taken_at_their_nominal_size(simulated):
    stretched = simulated[["active_fire"]].rio.reproject(3857, resolution=375)
    with pytest.raises(wfxr.WfxrError, match=r"about 25\d m on the ground"):
        stretched.fire.forecast()


def test_a_box_cuts_the_results_of_a_cube_that_is_open(opened, tmp_path):
    cube, box = opened(detections(0)), (-122.15, 40.03, -122.05, 40.1)
    wfxr.run_forecast(cube, tmp_path, bbox=box)
    result = wfxr.open_forecast(tmp_path)
    np.testing.assert_allclose(result.rio.transform_bounds(4326), box, atol=0.006)
    assert_same(result, cube.fire.forecast())


def test_no_attribute_changes_a_verdict(opened):
    rows = detections(0)
    rows = pd.concat([rows, rows[-20:].assign(x=lambda rows: rows.x + 30_000)])
    result = opened(rows, date="2021-08-12").fire.forecast()
    truth = opened(rows, as_of="2021-08-14")
    scores, bare = (one.fire.verify(truth) for one in (result, result.drop_attrs(deep=False)))
    assert "counts as missed" in " ".join(scores.attrs["notes"])
    pd.testing.assert_frame_equal(scores, bare)


def test_hiding_a_first_detection_hides_its_scar(firms_csv):
    cube = wfxr.open_firms(firms_csv)
    hidden = cube.fire.hide(cube.time == cube.time[0])
    assert hidden.burn_day.min() == cube.burn_day.min() + 1 and hidden.frp[0].isnull().all()


def test_a_covariate_that_most_days_lack_is_not_taken_in_silence(simulated):
    with pytest.warns(UserWarning, match="heat is missing on 6 of 8 days"):
        cube = simulated.fire.add_covariate(simulated.max_temperature[:2], "heat")
    assert "heat is missing" in cube.fire.forecast().attrs["notes"]
    with pytest.raises(wfxr.WfxrError, match="heat is missing on 6 of the 8 days"):
        wfxr.train(cube, "utae", variables=["heat"])


def test_a_joint_model_before_a_baseline_is_evaluated_as_a_pipeline(simulated):
    model = wfxr.load_model(["default", "blur"])
    scores = wfxr.evaluate(simulated, model, conditions=[("pixel", 0), ("block", 0.8)])
    ap = scores.value.sel(subset="all", metric="ap", model=["default+blur", "blur"])
    clean, hidden = ap.sel(kind="pixel", eta=0).values, ap.sel(kind="block", eta=0.8).values
    assert clean[0] == clean[1] and hidden[0] != hidden[1]


def test_cubes_with_different_tables_are_joined_along_time(opened):
    rows = detections(0)
    whole, is_early = opened(rows, bbox=BOX), rows.when < "2021-08-05"
    parts = [opened(rows[is_early], bbox=BOX, date="2021-08-04"), opened(rows[~is_early], bbox=BOX)]
    names = ["active_fire", "detection_time"]
    joined = xr.concat(
        [part.drop_vars(["as_of", "observed_until"], errors="ignore") for part in parts],
        "time",
        "minimal",
        "minimal",
        "override",
        join="outer",
    )
    xr.testing.assert_equal(
        joined[names].reset_coords(drop=True), whole[names].reset_coords(drop=True)
    )
    assert len(joined.fire.incidents(joined.fire.outlook())) == len(whole.fire.incidents())


def test_a_cube_with_no_crs_has_an_outlook(simulated):
    bare = simulated[["active_fire"]].drop_vars("spatial_ref").drop_attrs().drop_encoding()
    assert 0 < bare.fire.outlook().burn_probability.where(lambda p: p < 1).max() < 1
