"""How a dense Zarr scene with all covariates scales with area and with workers.

    python pipelines/benchmark_cluster.py area | workers

The scene repeats one simulated tile, with fire all over it. The model is the default network with
all 22 covariates, and its weights are random: only time and memory are measured.
"""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import xarray as xr
from distributed import Client

import wfxr
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import WSTS_COVARIATES
from wfxr.cube.windows.features import Feature
from wfxr.models.model import Model
from wfxr.models.registry import architecture

TILE, DAYS, MEMORY = 512, 4, "3GB"
RUNS = {  # tiles, and workers
    "area": [((3, 3), 2), ((9, 10), 2)],
    "workers": [((4, 4), 1), ((4, 4), 2)],  # an even number of blocks
}


def write_scene(path, tiles):
    tile = wfxr.simulate(0, days=DAYS, size=TILE)
    fire = np.random.default_rng(0).random(tile.active_fire.shape) < 0.01
    tile["active_fire"].data = fire.astype("float32")
    shape = (DAYS, tiles[0] * TILE, tiles[1] * TILE)
    empty = da.empty(shape, chunks=(1, TILE, TILE), dtype="float32")
    scene = xr.Dataset(
        {name: (v.dims, empty, v.attrs) for name, v in tile.items()}, {"time": tile.time}
    )
    scene = Grid("EPSG:5070", -1_500_000, 2_700_000, *shape[1:]).label(scene)
    scene.to_zarr(path, zarr_format=2, compute=False)
    corner = {"time": slice(None), "y": slice(TILE), "x": slice(TILE)}
    tile.drop_vars(list(tile.coords)).drop_encoding().to_zarr(
        path, region=corner, write_empty_chunks=True
    )
    for name in tile:
        for day, row, col in np.ndindex(DAYS, *tiles):
            if row or col:
                os.link(path / f"{name}/{day}.0.0", path / f"{name}/{day}.{row}.{col}")
    return scene.nbytes


def measure(scene, model, workers):
    """From store to store: seconds, and the CPU seconds and peak memory of all processes."""
    with Client(
        n_workers=workers, threads_per_worker=1, memory_limit=MEMORY, dashboard_address=None
    ) as client:
        client.run(lambda: wfxr.load_model() and None)  # imports are no part of the job
        processes, peak, done = (
            [psutil.Process(), *psutil.Process().children(recursive=True)],
            [0],
            threading.Event(),
        )

        def watch():
            while not done.wait(0.2):
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in processes))

        def cpu():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        threading.Thread(target=watch, daemon=True).start()
        start, used = time.perf_counter(), cpu()
        result = xr.open_zarr(scene).fire.forecast(model)
        result.fire.to_zarr(scene.with_name("forecast.zarr"), overwrite=True)
        done.set()
        return time.perf_counter() - start, cpu() - used, peak[0] / 2**30


def main(folder, runs):
    features = [Feature.of(*item) for item in WSTS_COVARIATES.items()]
    joint = architecture("joint")
    features += joint.stage.own_features
    model = Model.of("all covariates", joint.build(joint.sizes["small"], features))
    results = []
    for number, (tiles, workers) in enumerate(runs):
        size = write_scene(scene := folder / str(number), tiles)
        seconds, cpu, peak = measure(scene, model, workers)
        results.append((cpu, peak))
        print(
            f"{size / 1e9:.1f} GB, {workers} x {MEMORY}: {seconds:.1f} s, "
            f"{cpu:.1f} CPU s, {peak:.2f} GiB",
            flush=True,
        )
    time_ratio, memory_ratio = np.divide(results[1], results[0])
    print(f"The second takes {time_ratio:.2f} times the CPU, {memory_ratio:.2f} times the memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("vary", choices=RUNS)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), RUNS[parser.parse_args().vary])
