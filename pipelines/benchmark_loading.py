"""How fast training windows of WSTS's size (5 days, 128 x 128 pixels, all variables) get ready.

    python pipelines/benchmark_loading.py [--only-loader] [--workers N]

The fires are simulated, at WSTS's size. Each loader has one thread and a warm page cache. Windows
of 64 pixels are first timed through a `DataLoader`, in 32 bits and in 16.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch.utils.data import DataLoader
from xbatcher import BatchGenerator

import wfxr
from wfxr.cube.variables import WSTS_COVARIATES
from wfxr.cube.windows.features import Feature
from wfxr.models.registry import architecture
from wfxr.training.hardware import loader_workers
from wfxr.training.loop import collated
from wfxr.training.recipe import SMALL
from wfxr.training.samples import Samples, training_windows

FIRES, DAYS, SIDE, WINDOW = 6, 16, 272, 128
BATCH, BATCHES_A_WORKER = 16, 40
UTAE = architecture("utae")
STAGE = UTAE.build(UTAE.sizes["small"], [Feature.of(*item) for item in WSTS_COVARIATES.items()])
BANDS = list(STAGE.reads.variables)
SMALLEST = wfxr.open_fires(wfxr.simulate(days=5, size=WINDOW))[0]
BLANK = SMALLEST.window(BANDS, days := SMALLEST.day_numbers, SMALLEST.grid.box, 24 * days.stop)


def rate(load, count):
    load(0)
    start = time.perf_counter()
    for number in range(count):
        assert load(number).shape[::3] == (5, WINDOW)
    return count / (time.perf_counter() - start)


def ours(store):
    windows = wfxr.WindowDataset(store, size=WINDOW, history=5, augment=True, seed=0)
    return lambda number: windows[number * 37 % len(windows)]["inputs"]


def through_a_loader(samples, length, workers, collate=None):
    """Bytes, and CPU seconds of all processes, for each window; and windows a second."""
    count = BATCH * BATCHES_A_WORKER * max(workers, 1)
    numbers = np.random.default_rng(0).integers(length, size=count).tolist()
    loader = DataLoader(samples, BATCH, sampler=numbers, num_workers=workers, collate_fn=collate)
    sent, start, before = 0, time.perf_counter(), sum(os.times()[:4])
    for batch in loader:
        sent += sum(part.nbytes for part in (batch.values() if isinstance(batch, dict) else batch))
    seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - before
    return {"bytes": sent // count, "CPU ms": 1000 * cpu / count, "a second": count / seconds}


def time_loaders(store, workers):
    samples = Samples(training_windows(wfxr.open_fires(store), STAGE, 64), STAGE, seed=0)
    features, found = wfxr.WindowDataset(store).features, []
    for dtype in 3 * (torch.float32, torch.bfloat16):
        windows = wfxr.WindowDataset(store, statistics=features, augment=True, dtype=dtype)
        collate = partial(collated, dtype=dtype, channels_last=True)
        for name, figures in {
            "WindowDataset": through_a_loader(windows, len(windows), workers),
            "train": through_a_loader(samples, len(samples.windows), workers, collate),
        }.items():
            found.append({"windows of": name, "sent as": str(dtype), **figures})
    print(f"Through a DataLoader with {workers} worker(s), for each window (medians of three):")
    print(pd.DataFrame(found).groupby(["windows of", "sent as"], sort=False).median().round(1))


def plain_xbatcher(path):
    cube = xr.open_zarr(path)[BANDS]
    batches = BatchGenerator(cube, {"time": 6, "y": WINDOW, "x": WINDOW}, {"time": 5})
    return lambda n: encode_as_wfxr(np.stack([batches[n % len(batches)][k][:5] for k in BANDS], 1))


def encode_plainly(crop):
    """One torch operation after another on the whole stack, as in WSTS's own loader."""
    x = torch.from_numpy(crop).clone()
    cover = x[:, BANDS.index("land_cover")].nan_to_num(17).long() - 1
    classes = torch.eye(17)[cover].permute(0, 3, 1, 2)
    angles = x[:, [BANDS.index(name) for name in ("wind_direction", "aspect")]].deg2rad()
    x = (x - torch.full((1, 23, 1, 1), 0.5)) / torch.full((1, 23, 1, 1), 2.0)
    return torch.cat([x[:, :20], angles.sin(), angles.cos(), classes], dim=1).nan_to_num()


def encode_as_wfxr(crop):
    return STAGE.encode(BLANK.assign(**dict(zip(BANDS, crop.swapaxes(0, 1), strict=True))))


def whole_frames(paths, encode):
    def load(number):
        day, top, left = np.random.default_rng(number).integers([DAYS - 6, *[SIDE - WINDOW] * 2])
        with h5py.File(paths[number % len(paths)]) as file:
            frames = file["data"][day : day + 6]
        return encode(frames[:5, :, top : top + WINDOW, left : left + WINDOW])

    return load


def train(store, run_dir):
    """The share of time spent waiting for data, and this process's and its loaders' peak memory."""
    multiprocessing.set_start_method("fork", force=True)  # as in a script, or no loader would start
    recipe = replace(SMALL, max_steps=80, epochs=1, batch_size=8, validation_windows=16)
    wfxr.train(store, "utae", recipe=recipe, run_dir=run_dir, progress=False)
    peak = sum(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    waiting = pd.read_csv(run_dir / "history.csv")["waiting_share"].mean()
    print(
        f"{len(wfxr.open_fires(store))} fires: waits for data {waiting:.1%} of the time, "
        f"peak memory {peak / 1024:.0f} MiB"
    )


def tenfold(store, copy):
    shutil.copytree(store, copy, copy_function=os.link)
    for number in range(FIRES, 10 * FIRES):
        shutil.copytree(store / str(number % FIRES), copy / str(number), copy_function=os.link)
        facts = json.loads((attrs := copy / f"{number}/.zattrs").read_text())
        attrs.unlink()
        attrs.write_text(json.dumps(facts | {"name": f"copy_{number}"}))


def main(folder, workers, only_loader):
    torch.set_num_threads(1)
    cubes = [wfxr.simulate(9 * seed, days=DAYS, size=SIDE) for seed in range(FIRES)]
    wfxr.convert(cubes, store := folder / "fires.zarr")
    time_loaders(store, loader_workers(workers))
    if only_loader:
        return
    cubes[0].chunk(time=1).to_zarr(folder / "cube.zarr", zarr_format=2)
    paths = [folder / f"{number}.hdf5" for number in range(FIRES)]
    for path, cube in zip(paths, cubes, strict=True):
        with h5py.File(path, "w") as file:
            file["data"] = np.stack([cube[name] for name in BANDS], axis=1)
    loaders = {
        "wfxr": (ours(store), 200),
        "whole frames from HDF5": (whole_frames(paths, encode_plainly), 50),
        "whole frames from HDF5, with wfxr's encoder": (whole_frames(paths, encode_as_wfxr), 50),
        "plain xbatcher over Dask": (plain_xbatcher(folder / "cube.zarr"), 10),
    }
    rounds = [{name: rate(*loader) for name, loader in loaders.items()} for _ in range(3)]
    rates = pd.DataFrame(rounds).median()
    for name, speed in rates.items():
        print(
            f"{name}: {speed:.1f} windows a second; wfxr is {rates['wfxr'] / speed:.1f} times that"
        )
    del cubes
    tenfold(store, folder / "tenfold.zarr")
    for data in (store, folder / "tenfold.zarr"):
        process = multiprocessing.get_context("forkserver").Process(
            target=train, args=(data, data.with_suffix(".run"))
        )
        process.start()
        process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only-loader", action="store_true", help="time the DataLoader alone")
    parser.add_argument("--workers", type=int, help="by default, one for each spare core")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
