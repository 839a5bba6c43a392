"""A daily forecast on a Dask cluster, safe to kill and to run again.

    python pipelines/daily_job.py s3://bucket/cube.zarr s3://bucket/wfxr --scheduler tcp://head:8786

It replaces OUT/latest and adds to OUT/archive.zarr. Then it hindcasts every day since the
archive's first that the archive lacks and the input has.
"""

import argparse

import pandas as pd
import xarray as xr
from distributed import Client

import wfxr


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input", help="a Zarr cube, or a FIRMS file or URL")
    parser.add_argument("out", help="a folder or an object-store URL")
    parser.add_argument("--bbox", nargs=4, type=float, help="fixes the grid of FIRMS input")
    parser.add_argument("--model")
    parser.add_argument("--scheduler", help="by default, a cluster on this machine")
    args = parser.parse_args()

    archive, is_cube = f"{args.out}/archive.zarr", args.input.rstrip("/").endswith(".zarr")
    with Client(args.scheduler):
        options = {"model": args.model, "bbox": args.bbox, "archive": archive, "overwrite": True}
        outcome = wfxr.run_forecast(args.input, f"{args.out}/latest", **options)
        print(*dict.fromkeys(outcome.summary + outcome.notes), sep="\n")

        archived = wfxr.open_forecast(archive).indexes["forecast_reference_time"]
        if len(gaps := pd.date_range(archived[0], archived[-1]).difference(archived)):
            cube = xr.open_zarr(args.input) if is_cube else wfxr.open_firms(args.input, args.bbox)
            for day in gaps.intersection(cube.indexes["time"]):
                cube.fire.hindcast(day, day, args.model).fire.to_archive(archive)
                print(f"Hindcast from {day:%Y-%m-%d}.")


if __name__ == "__main__":
    main()
