"""What Dask holds at once does not grow with the scene."""

import tracemalloc
from dataclasses import replace

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from dask.callbacks import Callback

import wfxr
from wfxr.cube.clock import end_of_data
from wfxr.cube.space.grid import Grid
from wfxr.inference.scenes import Scene


def most_bytes_held(work):
    held = [0]

    def count(_key, _result, _graph, state, _worker):
        arrays = (value for value in state["cache"].values() if isinstance(value, np.ndarray))
        held.append(sum(array.nbytes for array in arrays if all(array.strides)))

    with dask.config.set(scheduler="synchronous"), Callback(posttask=count):
        work()
    return max(held)


def test_a_wider_dense_scene_holds_no_more_of_its_input(small_blocks):
    def held(blocks):
        fire = dask.array.random.default_rng(0).random((5, 512, 64 * blocks), chunks=(5, 64, 64))
        days = {"time": pd.date_range("2021-08-01", periods=5)}
        cube = xr.Dataset({"active_fire": (("time", "y", "x"), (fire < 0.01).astype("f4"))}, days)
        cube = Grid("EPSG:32610", 0, 4_500_000, *fire.shape[1:]).label(cube)
        return most_bytes_held(cube.fire.forecast("blur").fire_probability.sum().compute)

    assert held(24) < 1.25 * held(8)


def test_an_outlooks_blocks_are_let_go_as_its_assets_are_assessed(firms_table, tmp_path):
    fires = (firms_table.assign(longitude=firms_table.longitude + 4.4 * n) for n in range(8))
    pd.concat(fires).to_csv(path := tmp_path / "fires.csv", index=False)
    outlook = wfxr.open_firms(path).fire.outlook()
    assets = gpd.GeoDataFrame(geometry=gpd.points_from_xy([-120], [37]), crs=4326)
    assert most_bytes_held(lambda: outlook.fire.exposure(assets)) < outlook.nbytes / 3


def wide_cube(make_cube):
    fire = np.random.default_rng(0).random((5, 256, 1024)) < 0.01
    return make_cube(fire.astype("f4"))


def test_a_cube_in_memory_enters_the_graph_once(make_cube, small_blocks):
    cube, blur = wide_cube(make_cube), wfxr.load_model("blur")
    scene = replace(Scene.of(cube, blur.forecaster.reads, end_of_data(cube)), lazy=True)
    scene.map_blocks(print, blur, 1, scene.grid.box, 8)  # the first call imports modules
    tracemalloc.start()
    _lazy = scene.map_blocks(print, blur, 1, scene.grid.box, 8)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 * cube.active_fire.nbytes


def test_a_reduction_over_the_scene_is_not_repeated_for_each_group(make_cube, small_blocks):
    cube, reads = wide_cube(make_cube).chunk(y=64, x=64), []
    heat = cube.active_fire.data.map_blocks(
        lambda maps: reads.append(1) or maps, meta=np.empty((0, 0, 0), "f4")
    )
    cube["active_fire"] = cube.active_fire.copy(data=(heat > heat.mean()).astype("f4"))
    cube.fire.forecast("blur").compute()
    assert len(reads) <= 2 * heat.npartitions
