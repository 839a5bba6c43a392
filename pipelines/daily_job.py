"""A daily forecast on a Dask cluster, safe to kill and to run again.

    python pipelines/daily_job.py s3://bucket/cube.zarr s3://bucket/wfxr --scheduler tcp://head:8786

It replaces OUT/latest and adds to OUT/archive.zarr, after hindcasting any days that were missed.
"""

import argparse

import fsspec
import numpy as np
import xarray as xr
from distributed import Client

import wfxr
from wfxr.sources.inputs import Inputs
from wfxr.workflows.forecast import run_forecast
from wfxr.workflows.summary import summarise


def last_archived(archive):
    filesystem, path = fsspec.url_to_fs(archive)
    if filesystem.exists(f"{path}/.zmetadata"):
        return np.nanmax(xr.open_zarr(archive).forecast_reference_time.values)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input", help="a Zarr cube, or a FIRMS file or URL")
    parser.add_argument("out", help="a folder or an object-store URL")
    parser.add_argument("--bbox", nargs=4, type=float, help="fixes the grid of FIRMS input")
    parser.add_argument("--model")
    parser.add_argument("--scheduler", help="by default, a cluster on this machine")
    args = parser.parse_args()

    inputs, archive = Inputs([args.input], bbox=args.bbox), f"{args.out}/archive.zarr"
    days, done = inputs.open().time.values, last_archived(archive)
    missed = [] if done is None else days[days > done]
    with Client(args.scheduler):
        options = {"archive": archive, "since": next(iter(missed), None), "overwrite": True}
        outcome = run_forecast(inputs, wfxr.load_model(args.model), f"{args.out}/latest", **options)
    print(*summarise(outcome.result, outcome.survey), sep="\n")


if __name__ == "__main__":
    main()
