"""A continent's forecast, beside an earlier wfxr and MONAI's sliding windows.

python pipelines/benchmark_inference.py job FIRMS_FILE --date DAY --bbox W S E N --before CHECKOUT
python pipelines/benchmark_inference.py monai FIRMS_FILE --date DAY --bbox W S E N
python pipelines/benchmark_inference.py changed FIRMS_FILE --date DAY --bbox W S E N

`monai` needs `pip install monai`. `changed` times a cube that was sliced and lost a day.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import torch

import wfxr
from wfxr.cube.environment.water import OPEN_WATER, water_over
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.models.contract import days_ahead
from wfxr.models.gated import CELL

WINDOWS = (256, 512, 768)  # MONAI gets whichever suits it best
HALO = 32  # too little for the longest runs, which spares MONAI work


def command(*arguments, checkout=""):
    """The seconds and the peak GiB of one run of the command line."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", "from wfxr_cli import main; main()", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": checkout},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    peak, ended = [0], threading.Event()

    def watch():
        """The command may fork. A page that the forks share counts once."""
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                family = [own := psutil.Process(process.pid), *own.children()]
                peak.append(sum(each.memory_full_info().pss for each in family) / 2**30)

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    assert status == 0, arguments
    return time.perf_counter() - start, max(usage.ru_maxrss / 2**20, *peak)


def forecast(args, out, *options, checkout=""):
    where = ["--date", args.date, "--bbox", *args.bbox]
    return command("forecast", args.file, *where, "--out", out, *options, checkout=checkout)


def job(args):
    with tempfile.TemporaryDirectory() as out:
        runs = {"forecast": forecast(args, f"{out}/a")}
        runs["an identical rerun"] = forecast(args, f"{out}/a")
        runs["forecast --html"] = forecast(args, f"{out}/b", "--html")
        runs["verify"] = command("verify", f"{out}/a/forecast.zarr", args.file)
        runs["--help"] = command("--help")
        if args.before:
            runs["the checkout's forecast"] = forecast(args, f"{out}/c", checkout=args.before)
    table = pd.DataFrame(runs, ["seconds", "GiB"]).T
    ratios = (table / table.loc["forecast"]).add_suffix(" over forecast's")
    print(table.join(ratios).round(2).to_string())


def sliding(stage, fire, box, window):
    """MONAI's forecast of a box, and the seconds of its inference alone.

    It is given one ready strip at a time, since the whole scene would not fit in memory.
    """
    from monai.inferers import sliding_window_inference

    def network(x):
        return torch.from_numpy(stage.probabilities(x.numpy(), days_ahead(1)))

    stride, whole, stop = window - 2 * HALO, box.cells(CELL).scale(CELL), fire.day_numbers.stop
    weights = torch.full((window, window), 1e-12)
    weights[HALO:-HALO, HALO:-HALO] = 1
    width, strips, seconds = -(-whole.width // stride) * stride, [], 0.0
    for top in range(whole.top, whole.bottom, stride):
        strip, days = Box(top, whole.left, stride, width), range(stop - stage.reads.days, stop)
        x = stage.encode(fire.window(stage.reads.variables, days, strip.pad(HALO), 24 * stop))
        start, overlap = time.perf_counter(), (2 * HALO - 1e-6) / window
        out = sliding_window_inference(
            torch.from_numpy(x[None]), (window, window), 1, network, overlap, roi_weight_map=weights
        )
        seconds += time.perf_counter() - start
        strips.append(out[0, 0, HALO:-HALO, HALO:-HALO].numpy())
    return np.concatenate(strips)[box.within(whole)], seconds


def monai(args):
    with tempfile.TemporaryDirectory() as out:
        ours, _ = forecast(args, out)
        expected = wfxr.open_forecast(out).fire_probability[0].compute()
    stage, box = wfxr.load_model().forecaster, Grid.of(expected).box
    (fire,) = wfxr.open_fires(wfxr.open_firms(args.file, args.bbox, date=args.date))

    def cost(window):
        side = (window - 2 * HALO) * (max(WINDOWS) // window)
        corner = box.cells(CELL).scale(CELL)
        return sliding(stage, fire, Box(corner.top, corner.left, side, side), window)[1] / side**2

    values, theirs = sliding(stage, fire, box, window := min(WINDOWS, key=cost))
    print(f"wfxr, from file to all products: {ours:.1f} s")
    print(
        f"MONAI, inference alone, in windows of {window}: {theirs:.1f} s, {theirs / ours:.1f} times"
    )
    on_land = water_over(Grid.of(expected), box) != OPEN_WATER  # wfxr gives water no fire
    difference = abs(expected.values - values)[on_land].max()
    print(f"{values.size / 1e6:.0f} million pixels; on land they differ by {difference:.1e}")


def changed(args):
    cube = wfxr.open_firms(args.file, args.bbox, date=args.date)
    sliced = cube.isel(time=slice(1, None))
    cubes = {
        "untouched": cube,
        "sliced, and a day lost": sliced.fire.lose_days([sliced.time.values[-3]]),
    }
    seconds = pd.DataFrame(
        {
            name: timeit.timeit(lambda ds=ds: ds.fire.forecast().compute(), number=1)
            for name, ds in cubes.items()
        }
        for _ in range(4)
    ).min()
    print(seconds.round(2).to_string(), f"\n{seconds.iloc[1] / seconds.iloc[0]:.2f} times")


if __name__ == "__main__":
    parts = {"job": job, "monai": monai, "changed": changed}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("file")
    parser.add_argument("--date", required=True)
    parser.add_argument("--bbox", nargs=4, type=float, required=True)
    parser.add_argument("--before", help="a checkout of an earlier wfxr")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
