"""wfxr's engine beside MONAI's sliding windows and the bare network. Needs `pip install monai`.

python pipelines/benchmark_inference.py dense
python pipelines/benchmark_inference.py continent FIRMS_FILE --date DAY --bbox W S E N
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import torch
import xarray as xr
from monai.inferers import sliding_window_inference

import wfxr
from wfxr.cube.features import geometry
from wfxr.cube.grid import Grid
from wfxr.cube.schema import observed_until
from wfxr.inference.forecasting import forecast
from wfxr.models.stage import channels_last

STAGE = wfxr.load_model().forecaster
TOMORROW = slice(STAGE.traits.filled, STAGE.traits.filled + 1)
WINDOWS = (256, 512, 768, 1024)  # MONAI gets whichever suits it best


def ready_tensor(cube, top, left, height, width):
    """Any window of the cube, encoded."""
    grid = Grid.of(cube).window(top, left, height, width)
    inside = cube.isel(y=slice(max(top, 0), top + height), x=slice(max(left, 0), left + width))
    inside = inside[["active_fire", "detection_time"]].isel(time=slice(-10, None)).compute()
    missing, (rows, cols) = 10 - inside.sizes["time"], inside.active_fire.shape[1:]
    rim = [
        (missing, 0),
        (max(-top, 0), height - rows - max(-top, 0)),
        (max(-left, 0), width - cols - max(-left, 0)),
    ]
    arrays = {
        name: np.pad(layer.values, rim, constant_values=np.nan) for name, layer in inside.items()
    }
    arrays["observed_until"] = np.pad(observed_until(inside), (missing, 0), constant_values=24)[
        :, None, None
    ]
    return channels_last(torch.from_numpy(STAGE.encode(arrays | geometry(grid))[None]))


def bare(x):
    return torch.from_numpy(STAGE.predict(x.numpy(), outputs=TOMORROW))


def monai(cube, window, halo):
    """MONAI's forecast, and the seconds of its inference alone.

    It is given one ready strip at a time, since the whole scene would not fit in memory.
    """
    grid, stride, seconds = Grid.of(cube), window - 2 * halo, 0.0
    top, left = (-(at % 8) for at in grid.origin)
    weights = torch.full((window, window), 1e-12)
    weights[halo:-halo, halo:-halo] = 1
    width, strips = -((left - grid.width) // stride) * stride, []
    for row in range(top, grid.height, stride):
        x = ready_tensor(cube, row - halo, left - halo, window, width + 2 * halo)
        start = time.perf_counter()
        overlap = (2 * halo - 1e-6) / window
        strip = sliding_window_inference(
            x, (window, window), 1, bare, overlap, roi_weight_map=weights
        )
        seconds += time.perf_counter() - start
        strips.append(strip[0, 0, halo:-halo, halo:-halo].numpy())
    return np.concatenate(strips)[-top:, -left:][: grid.height, : grid.width], seconds


def burning(side):
    """A scene with fire everywhere, on whole cells of the lattice."""
    fire = (np.random.default_rng(0).random((10, side, side), "float32") < 0.02).astype("float32")
    layers = {"active_fire": fire, "detection_time": np.where(fire == 1, np.float32(21), np.nan)}
    cube = xr.Dataset(
        {k: (("time", "y", "x"), v) for k, v in layers.items()},
        {"time": pd.date_range("2021-08-01", periods=10)},
    )
    return Grid("EPSG:5070", -1_500_000, 2_400_000, side, side).label(cube)


def same(ours, theirs):
    """The greatest difference, away from the scene's edge, which MONAI's padding moves."""
    return float(abs(ours - theirs)[64:-64, 64:-64].max())


def best_for_monai(cube):
    """The least halo that gives the same values, and the window that is fastest with it."""
    expected = forecast(cube).fire_probability.values[0]
    halo = next(h for h in range(8, 65, 8) if same(expected, monai(cube, 256, h)[0]) <= 1e-5)
    speeds = {}
    for window in WINDOWS:
        scene = burning((window - 2 * halo) * (1024 // window + (window > 512)))
        speeds[window] = scene.active_fire[0].size / min(
            monai(scene, window, halo)[1] for _ in range(2)
        )
    window = max(speeds, key=speeds.get)
    print(f"MONAI: halo {halo}, window {window}", flush=True)
    return window, halo


def seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def dense(_):
    cube = burning(3072)
    window, halo = best_for_monai(burning(512))
    lazy = cube.chunk(time=1, y=1024, x=1024)
    rates = {
        "wfxr": 3072**2 / seconds(lambda: forecast(lazy, skip=False).fire_probability.compute(), 2)
    }
    fitted = burning((window - 2 * halo) * (3072 // window))  # no window of MONAI's is part empty
    rates["MONAI"] = fitted.active_fire[0].size / min(
        monai(fitted, window, halo)[1] for _ in range(2)
    )
    for side in (128, *WINDOWS):
        x = ready_tensor(cube, 0, 0, side, side)
        rates[f"bare network, {side} x {side}"] = side**2 / seconds(lambda x=x: bare(x), 5)
    for name, rate in rates.items():
        print(
            f"{name}: {rate / 1e6:.2f} million pixels a second; "
            f"wfxr is {rates['wfxr'] / rate:.2f} times that"
        )


def continent(args):
    with tempfile.TemporaryDirectory() as out:
        command = [
            "forecast",
            args.file,
            "--date",
            args.date,
            "--bbox",
            *map(str, args.bbox),
            "--out",
            out,
        ]
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-c", "from wfxr.cli import main; main()", *command]
        )
        _, status, usage = os.wait4(process.pid, 0)
        ours = time.perf_counter() - start
        assert status == 0
        print(
            f"wfxr, from file to all products: {ours:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB",
            flush=True,
        )
        expected = xr.open_zarr(f"{out}/forecast.zarr").fire_probability[0].values
    cube = wfxr.open_firms(args.file, args.bbox, date=args.date)
    row, col = np.unravel_index(expected.argmax(), expected.shape)
    sample = cube.isel(y=slice(max(row - 384, 0), row + 384), x=slice(max(col - 384, 0), col + 384))
    values, theirs = monai(cube, *best_for_monai(sample))
    print(f"MONAI, inference alone: {theirs:.1f} s; wfxr is {theirs / ours:.1f} times as fast")
    print(
        f"{expected.size / 1e6:.0f} million pixels; "
        f"greatest difference {same(expected, values):.1e}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scene", choices=["dense", "continent"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--date")
    parser.add_argument("--bbox", nargs=4, type=float)
    arguments = parser.parse_args()
    {"dense": dense, "continent": continent}[arguments.scene](arguments)
