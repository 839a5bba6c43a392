"""Run every CUDA path, the GPU benchmark and a short run of each `paper` size, on simulated data.

    python pipelines/check_gpu.py [--device cuda] [--only NAME...]

Each check prints its seconds and what it found, and the exit status counts the failures. The last
three take the default device. With `--device cpu` the script checks only itself.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from distributed import Client
from torch.utils.data import DataLoader

import wfxr
from wfxr import imputation, synthesis
from wfxr.evaluation.experiment import PAPER_MODELS
from wfxr.training.losses import pixel_losses

FIRES = [wfxr.simulate(seed, days=8, size=96) for seed in range(4)]
SCENE = FIRES[0].fire.corrupt(0.4, kind="cloud", seed=0).fire.assume_wind(8, 270)
TOLERANCE = 1e-4  # of a probability, between a device and the CPU
SHORT = wfxr.Recipe(max_steps=4, epochs=1, batch_size=4, validation_windows=4, devices=1, workers=0)


def differs_by(ask, device):
    ours, cpu = (ask(each).compute() for each in (device, "cpu"))
    largest = max(float(abs(ours[name] - cpu[name]).max()) for name in cpu if cpu[name].ndim == 3)
    assert largest < TOLERANCE, largest
    return largest


def prediction(device):
    asks = [
        lambda on: SCENE.fire.reconstruct(device=on)[["active_fire"]],
        lambda on: SCENE.fire.forecast(days=3, device=on),
        lambda on: SCENE.fire.forecast("two-stage", device=on),
        lambda on: SCENE.chunk().fire.outlook(device=on),
    ]
    return f"differs from the CPU by {max(differs_by(ask, device) for ask in asks):.1e}"


def cached_model(device):
    """It must stay on the CPU, or later graphs would carry the device's tensors."""
    SCENE.fire.forecast(device=device)
    sent = pickle.loads(pickle.dumps(wfxr.load_model()))
    assert {weights.device.type for weights in sent.forecaster.network.parameters()} == {"cpu"}
    return "stays on the CPU"


def users_tf32(device):
    convolutions = torch.backends.cudnn.conv
    convolutions.fp32_precision = "tf32"
    largest = differs_by(lambda on: SCENE.chunk().fire.forecast(device=on), device)
    assert convolutions.fp32_precision == "tf32"
    return f"is kept, and the forecast differs by {largest:.1e}"


def cluster(device):
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        largest = differs_by(lambda on: SCENE.chunk().fire.outlook(device=on), device)
    return f"differs from the CPU by {largest:.1e}"


def trained(name, size, recipe):
    """The model must also work on the CPU afterwards."""
    settings = {"pretrained": ""} if name == "utae-resnet18" else {}  # so that it needs no network
    model = wfxr.train(FIRES, name, size=size, recipe=recipe, settings=settings, progress=False)
    if model.forecaster:
        values = FIRES[0].fire.forecast(model, device="cpu").fire_probability
    else:
        values = SCENE.fire.reconstruct(model, device="cpu").active_fire
    assert np.isfinite(values).all(), name
    return model


def paper_sizes(device):
    names = [*PAPER_MODELS, "utae-resnet18"]
    for name in names:
        trained(name, "paper", replace(SHORT, device=device))
    return ", ".join(names)


def precisions(device):
    """Where it is mixed, the workers send 16 bits, which are widened on the device."""
    kinds = ["32-true", "bf16-mixed", *(["16-mixed"] if device != "cpu" else [])]
    for precision in kinds:
        # fp16's gradient scaler skips the first steps.
        recipe = replace(SHORT, device=device, precision=precision, workers=2, max_steps=30)
        assert trained("joint", "small", recipe).forecaster.network.rim.any(), "it learned nothing"
    return ", ".join(kinds)


def own_loops(device):
    """Each task from batches in 16 bits, under autocast; then served on the device."""
    kind, largest = torch.device(device).type, 0
    half = torch.float16 if kind == "cuda" else torch.bfloat16  # not every GPU has bf16
    options = {"size": 32, "variables": [], "dtype": half}
    tasks = {
        "reconstruct": wfxr.WindowDataset(FIRES, role="reconstructor", **options),
        "forecast": wfxr.WindowDataset(FIRES, **options),
        "outlook": wfxr.OutlookDataset(FIRES, **options),
    }
    for task, windows in tasks.items():
        batch = next(iter(DataLoader(windows, 4, num_workers=2, pin_memory=kind == "cuda")))
        x, target = (batch[key].to(device, non_blocking=True) for key in ("inputs", "target"))
        layer = torch.nn.Conv2d(x.shape[1:-2].numel(), target.shape[1], 3, padding=1)
        network = torch.nn.Sequential(torch.nn.Flatten(1, -3), layer).to(device)
        with torch.autocast(kind, half):
            pixel_losses(network(x), target, focal=False).mean().backward()
        assert layer.weight.grad.isfinite().all() and layer.weight.grad.any(), task
        ask = partial(getattr(SCENE[["active_fire"]].fire, task), windows.as_model(network))
        largest = max(largest, differs_by(lambda on, ask=ask: ask(device=on), device))
    return f"differ from the CPU by {largest:.1e}"


def several_devices(device):
    count = 2 if device == "cpu" else torch.cuda.device_count()
    if count < 2:
        return "NOT RUN: there is one GPU"
    trained("utae", "small", replace(SHORT, device=device, devices=count, compile=True))
    return f"{count}, compiled"


def cmiwae(_):
    records = imputation.hide_values(imputation.simulate_records(), years=[2003])
    model = imputation.train(records, "cmiwae", size="paper", members=1, max_steps=2)
    assert np.isfinite(records.fire.impute(model).cnt_median).any()
    return "paper size"


def painter(_):
    scenes = synthesis.simulate_scenes()
    model = synthesis.train(scenes.tiles(), max_steps=10)
    scenes[0].fire.paint_scar(generator=model)
    return "trains and paints"


def benchmark(device):
    steps = "2" if device == "cpu" else "40"
    with tempfile.TemporaryDirectory() as scratch:
        wfxr.convert(FIRES, store := Path(scratch, "fires.zarr"))
        script = Path(__file__).with_name("benchmark_gpu.py")
        return subprocess.check_output([sys.executable, script, store, "--steps", steps], text=True)


CHECKS = {
    check.__name__: check
    for check in (
        *(prediction, cached_model, users_tf32, cluster, paper_sizes, precisions),
        *(own_loops, several_devices, cmiwae, painter, benchmark),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    args, failures = parser.parse_args(), 0
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        sys.exit("There is no CUDA GPU here.")
    for name in args.only:
        start = time.perf_counter()
        try:
            found = CHECKS[name](args.device)
        except Exception:
            found, failures = f"FAILED\n{traceback.format_exc()}", failures + 1
        print(f"{name} ({time.perf_counter() - start:.0f} s): {found}", flush=True)
    sys.exit(failures)
