"""What-ifs against real fires, from the place of each one's first detection alone.

python pipelines/ignition_skill.py FOLDER --gaps gaps.csv --weather wind.nc --stop-early FILE ...

It takes the data options of train_bundled.py, and the fires that passed 4 km² in their first day.
The baseline is a circle round that place.
"""

import argparse

import dask
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from train_bundled import data_options, split_tiles

import wfxr
from wfxr.cube.clock import times_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.fires.evidence import evidence_of, track
from wfxr.fires.perimeters import burned_pixels
from wfxr.fires.tracked import pixels_of
from wfxr.sources.detections.cubes import without_detections

UNCAUGHT_KM2, REACH_PIXELS = 4, 48


def first_days(tile):
    """Each fire's first row, and the ground that it burned within a day. One that began after a day
    which was not wholly seen may be older than it looks.
    """
    rows = tile.detections
    end, none = rows.time[-1] + 1, rows[:0]
    rows = track(evidence_of(rows, [], none, end), end, end).query("~static and fire >= 0")
    rows = rows[rows["time"] <= rows.groupby("fire")["time"].transform("min") + 24]
    for _, own in rows[rows.groupby("fire")["time"].transform("size") >= 15].groupby("fire"):
        first = own.iloc[0]
        box = Box(int(first.y), int(first.x), 1, 1).pad(REACH_PIXELS)
        burned = burned_pixels(pixels_of(own).within(box)).paint(box) > 0
        day = int(first.time // 24) - tile.day_numbers.start
        is_seen = day >= 3 and tile.whole_days[day - 1 : day + 2].sum() == 3
        if is_seen and burned.sum() * tile.grid.pixel_km**2 >= UNCAUGHT_KM2:
            yield first, box, burned


def scores(tile, first, box, burned, model, ground):
    issued = pd.Timestamp(times_of(first.time))
    cube = without_detections(np.array([[first.lon, first.lat]]), None, tile.grid.crs, issued)
    cube = cube.fire.add_ignition(first.lon, first.lat)
    cube = cube.fire.add_ground(ground) if ground else cube
    has_wind = (
        tile.forcing
        and np.isfinite(
            tile.forcing.ahead(first.time, np.array([first.lon]), np.array([first.lat]))["u10"][:2]
        ).all()
    )
    cube = cube.fire.add_weather(tile.weather) if has_wind else cube
    outlook = cube.fire.outlook(model)["burn_probability"].sel(horizon="24h")
    p = outlook.values[box.within(Grid.of(outlook).box)]
    circle = -np.hypot(*np.indices(box.shape) - REACH_PIXELS)
    return {
        "has_wind": bool(has_wind),
        "expected": float(outlook.sum()),
        "burned": burned.sum(),
        "ap": average_precision_score(burned.ravel(), p.ravel()),
        "ap_circle": average_precision_score(burned.ravel(), circle.ravel()),
    }


def report(name, table):
    for label, own in {"all": table, "with wind": table[table["has_wind"]]}.items():
        ratio, (ap, circle) = (
            own["expected"].sum() / own["burned"].sum(),
            own[["ap", "ap_circle"]].mean(),
        )
        skill = f"expected over burned {ratio:.2f}, AP {ap:.3f}, a circle's {circle:.3f}"
        print(f"{name}, {label}: {len(own)} fires, {skill}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    data_options(parser)
    parser.add_argument("--model")
    args = parser.parse_args()
    dask.config.set(scheduler="synchronous")
    model = wfxr.load_model(args.model)
    for name, tiles in zip(["training", "validation"], split_tiles(args), strict=True):
        fires = [(tile, *fire) for tile in tiles for fire in first_days(tile)]
        report(name, pd.DataFrame([scores(*fire, model, args.ground) for fire in fires]))


if __name__ == "__main__":
    main()
