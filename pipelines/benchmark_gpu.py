"""Training speed of a paper-size model: plain fp32 against bf16, channels-last and torch.compile.

Under bf16 the loaders send half the bytes. The aim is to wait for them under 10% of the time.

python pipelines/benchmark_gpu.py wsts.zarr [--model utae] [--size paper] [--steps 200]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

import wfxr

VARIANTS = {
    "fp32": {"precision": "32-true", "channels_last": False},
    "bf16": {"precision": "bf16-mixed", "channels_last": False},
    "bf16, channels-last": {"precision": "bf16-mixed"},
    "bf16, channels-last, compiled": {"precision": "bf16-mixed", "compile": True},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", help="a converted store")
    parser.add_argument("--model", default="utae")
    parser.add_argument("--size", default="paper")
    parser.add_argument("--steps", type=int, default=200, help="to warm up, and then to time")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--workers", type=int, help="by default, one for each spare core")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: timing the CPU.")
    fires, speeds = wfxr.open_fires(args.data)[:40], {}
    base = wfxr.Recipe(
        max_steps=2 * args.steps,
        epochs=2,
        batch_size=args.batch_size,
        validation_windows=args.batch_size,
        devices=1,
        workers=args.workers,
    )
    for name, options in VARIANTS.items():
        with tempfile.TemporaryDirectory() as run_dir:
            wfxr.train(
                fires,
                args.model,
                size=args.size,
                recipe=replace(base, **options),
                run_dir=run_dir,
                progress=False,
            )
            last = pd.read_csv(Path(run_dir, "history.csv")).iloc[-1]
        speeds[name] = last["samples_per_second"]
        print(
            f"{name}: {speeds[name]:.0f} samples a second "
            f"({speeds[name] / speeds['fp32']:.2f} times fp32), waiting {last['waiting_share']:.0%}"
        )


if __name__ == "__main__":
    main()
