"""Train the bundled models on the wildfires in a folder of FIRMS files.

    python pipelines/train_bundled.py FOLDER --gaps gaps.csv --weather wind.nc \\
        --stop-early north_america_2026.csv.gz
    python pipelines/train_bundled.py FOLDER --weather gfs --field humidity "RH:2 m above ground"

Writes `default` and `two-stage` as they are shipped in wfxr/models/weights, and a model file for
each of the paper's architectures. Run it again to resume.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import wfxr
from wfxr.cube.forcing import LAT, LON
from wfxr.models.paper.utae_resnet import UTAEResNet18
from wfxr.sources.firms.files import read_detections
from wfxr.sources.firms.wildfires import BRIEF_BURNS
from wfxr.training.recipe import SMALL

PAPER_MODELS = {"maskunet": 2000, "utae": 1200, "maskcvae": 1500, "maskvit": 2500, "maskd3pm": 1500}
# Small windows hold more front for the same work.
JOINT = replace(
    SMALL,
    window=40,
    batch_size=32,
    learning_rate=3e-3,
    weight_decay=0.05,
    max_steps=24_000,
    epochs=12,
    validation_windows=768,
    workers=0,
    precision="bf16-mixed",
)
SPLIT_SEED = 1  # of the first eight, the one whose share of large fires is nearest to 15%
GFS_SINCE = "2021-01-02"


def data_options(parser):
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gaps", help="a table of file and date: days that are incomplete")
    parser.add_argument(
        "--stop-early",
        action="append",
        default=[],
        metavar="FILE",
        help="a file whose listed days are sound until an hour before their last row",
    )
    parser.add_argument("--weather", help="a file of u10 and v10, or gfs for NOAA's archive")
    parser.add_argument(
        "--field",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "GFS_NAME"),
        help="a further field of the weather to train on",
    )


def split(args):
    """Training and validation fires, on separate ground."""
    with tempfile.TemporaryDirectory() as scratch:
        gaps = with_hours(args, Path(scratch, "gaps.csv")) if args.stop_early else args.gaps
        fires = wfxr.open_fires(args.folder, gaps=gaps, brief_burns=BRIEF_BURNS)
    if args.weather:
        weather = gfs_archive(fires, dict(args.field)) if args.weather == "gfs" else args.weather
        fires = wfxr.open_fires(fires, weather=weather)
    return wfxr.split_by_ground(fires, seed=SPLIT_SEED)


def with_hours(args, path):
    gaps = pd.read_csv(args.gaps, parse_dates=["date"]).assign(until=np.nan)
    for name in args.stop_early:
        last = read_detections(args.folder / name).groupby("day")["hour"].max()
        listed = gaps["file"].str.endswith(name)
        gaps.loc[listed, "until"] = (gaps["date"][listed].map(last) - 1).clip(lower=0)
    gaps.to_csv(path, index=False)
    return path


def gfs_archive(fires, fields):
    """What had appeared by each midnight and noon, over the rows and columns that have fires."""
    days = pd.DatetimeIndex(np.unique(np.concatenate([fire.days for fire in fires])))
    days = days[days >= GFS_SINCE]
    west, south, east, north = np.array([fire.grid.lonlat_bounds for fire in fires]).T
    region = {LAT: slice(south.min() - 3, north.max() + 3)}
    if (west < east).all():
        region[LON] = slice(west.min() - 6, east.max() + 6)
    times = days.append(days + pd.Timedelta(hours=12))
    return wfxr.GFS(fields).open(times, clip=lambda step: step.sel(region))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    data_options(parser)
    parser.add_argument("--out", type=Path, default=Path("runs/bundled"))
    parser.add_argument(
        "--models",
        nargs="+",
        default=["default", *PAPER_MODELS, "utae-on-recovered", "utae-resnet18"],
    )
    parser.add_argument("--start-from", help="a model whose joint network goes on training")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every run's steps")
    args = parser.parse_args()
    training, validation = split(args)
    print(f"{len(training)} fires to train on, {len(validation)} to validate on")

    def train(name, architecture, recipe, variables=(), **options):
        if not (path := args.out / f"{name}.safetensors").exists():
            wfxr.train(
                training,
                architecture,
                validation=validation,
                variables=variables,
                recipe=recipe,
                max_steps=max(round(args.scale * recipe.max_steps), 1),
                run_dir=args.out / name,
                **options,
            ).save(path)

    for name in args.models:
        if name == "default":
            fields = [field for field, _ in args.field]
            train(name, "joint", JOINT, variables=fields, start_from=args.start_from)
        elif name == "utae-on-recovered":  # the bundled U-TAE goes on with its MaskUNet's output
            recipe = replace(
                SMALL,
                max_steps=1000,
                epochs=4,
                learning_rate=2e-3,
                workers=0,
                validation_windows=256,
            )
            train(name, "utae", recipe, start_from="two-stage", reconstructor="two-stage")
        elif name == "utae-resnet18":
            recipe = replace(SMALL, max_steps=600, epochs=4, workers=0, validation_windows=256)
            train(name, name, replace(recipe, **UTAEResNet18.default_recipe))
        else:
            train(name, name, replace(SMALL, max_steps=PAPER_MODELS[name], workers=0))
    stages = [args.out / f"{name}.safetensors" for name in ("maskunet", "utae")]
    if all(path.exists() for path in stages):
        wfxr.load_model(stages).save(args.out / "two-stage.safetensors", overwrite=True)


if __name__ == "__main__":
    main()
