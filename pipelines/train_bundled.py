"""Train the bundled models on the detections in a folder of FIRMS files.

    python pipelines/train_bundled.py FOLDER --gaps gaps.csv --weather wind.nc \\
        --stop-early north_america_2026.csv.gz --ground TILES \\
        --geostationary west.csv north.csv --scans scans.csv
    python pipelines/train_bundled.py FOLDER --weather gfs --field humidity "RH:2 m above ground"

Writes `default` and `two-stage` as they are shipped in wfxr/models/weights, and a model file for
each of the paper's architectures. `default` is `daily` and `outlook` together.
Run it again to resume.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import wfxr
from wfxr.cube.environment.forcing import LAT, LON
from wfxr.models.model import Model
from wfxr.models.paper.utae_resnet import UTAEResNet18
from wfxr.sources.detections import goes
from wfxr.sources.detections.files import read_detections
from wfxr.sources.detections.wildfires import BRIEF_BURNS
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
OUTLOOK = replace(
    JOINT,
    window=48,
    batch_size=24,
    learning_rate=4e-3,
    weight_decay=0.1,
    max_steps=14_000,
    epochs=7,
    validation_windows=1024,
)
# The outlook then goes on with windows of 39 km, in which it sees where its runs end.
FAR_FIELD = replace(
    OUTLOOK,
    window=104,
    batch_size=12,
    learning_rate=2e-4,
    max_steps=600,
    epochs=1,
    validation_windows=512,
)
# The south-west corners of the tiles on which the outlook is validated, in all years: eastern
# Oregon, the Okanogan, Utah, the Mississippi Delta, central Alaska and southern Spain.
VALIDATION_TILES = [(-120, 44), (-120, 48), (-112, 36), (-92, 32), (-152, 64), (-8, 36)]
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
    parser.add_argument("--ground", help="a folder of imagery, or tiles for NASA's")
    parser.add_argument("--geostationary", nargs="+", default=[], help="tables of GOES's rows")
    parser.add_argument("--scans", help="a table of the scans that those had")
    parser.add_argument(
        "--field",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "GFS_NAME"),
        help="a further field of the weather to train on",
    )


def opened(args, **options):
    with tempfile.TemporaryDirectory() as scratch:
        gaps = with_hours(args, Path(scratch, "gaps.csv")) if args.stop_early else args.gaps
        fires = wfxr.open_fires(args.folder, gaps=gaps, **options)
    if args.weather:
        weather = gfs_archive(fires, dict(args.field)) if args.weather == "gfs" else args.weather
        fires = wfxr.open_fires(fires, weather=weather)
    return fires


def split(args):
    """Training and validation fires, on separate ground."""
    return wfxr.split_by_ground(opened(args, brief_burns=BRIEF_BURNS), seed=SPLIT_SEED)


def split_tiles(args):
    """Training and validation tiles, for the outlook."""
    scans = [goes.read_table(table, args.scans) for table in args.geostationary]
    tiles = opened(args, by_tile=True, ground=args.ground, geostationary=scans)
    held_out = tiles.filter(lambda tile: tuple(tile.attrs["tile"][:2]) in VALIDATION_TILES)
    return tiles.filter(lambda tile: tile not in held_out), held_out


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
    return wfxr.GFS(fields, "1p00", fire_weather=False).open(
        times, clip=lambda step: step.sel(region)
    )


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
    fields, data = [field for field, _ in args.field], cache(lambda how: how(args))

    def train(name, architecture, recipe, variables=(), **options):
        if not (path := args.out / f"{name}.safetensors").exists():
            training, validation = data(split_tiles if architecture == "outlook" else split)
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
        return path

    def daily():
        return train("daily", "joint", JOINT, variables=fields, start_from=args.start_from)

    def outlook():
        near = train("outlook-near", "outlook", OUTLOOK, variables=fields)
        return train("outlook", "outlook", FAR_FIELD, variables=fields, start_from=near)

    for name in args.models:
        if name == "default":
            stages = wfxr.load_model(daily()).forecaster, wfxr.load_model(outlook()).outlook
            Model.of(name, *stages).save(args.out / "default.safetensors", overwrite=True)
        elif name in ("daily", "outlook"):
            daily() if name == "daily" else outlook()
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
