"""Results that must stay as release 0.2.0 gave them.

To make `values.npz` again, run this file with that release installed, and without `statistics=`:
that is the changelog's upgrade step.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj

import wfxr

HERE = Path(__file__).parent
WEIGHTS = HERE / "default-0.2.0.safetensors"


def cloudy(days=7):
    cube = wfxr.simulate(3, days=days, size=64).isel(y=slice(3, 58), x=slice(5, None))
    return cube.fire.corrupt(0.4, kind="cloud", seed=1)


def tiled():
    """Wider than a tile. A cube that fits in one has been run as one since 0.5.0."""
    cube = wfxr.simulate(3, days=7, size=72).isel(y=slice(15, 58))
    return cube.fire.corrupt(0.4, kind="cloud", seed=1)


def morning_file(folder):
    """Twelve days of a simulated fire as a FIRMS file that stops after the night's overpass."""
    rows = wfxr.simulate(0, size=64).detection_time.to_series().dropna().reset_index(name="hour")
    to_degrees = pyproj.Transformer.from_crs(32610, 4326, always_xy=True)
    rows["longitude"], rows["latitude"] = to_degrees.transform(rows.x, rows.y)
    rows = pd.concat([rows.assign(hour=9.5), rows.assign(hour=21.0)[::2]])
    when = (rows.time + pd.to_timedelta(rows.hour, "h")).to_numpy()
    rows = rows.assign(acq_date=rows.time.dt.date, acq_time=(rows.hour * 60).astype(int))
    rows["acq_time"] += rows.acq_time // 60 * 40
    rows[when < when.max()].to_csv(path := Path(folder, "fires.csv"))
    return path


def from_firms(variable):
    with tempfile.TemporaryDirectory() as folder:
        return wfxr.open_firms(morning_file(folder)).fire.forecast(WEIGHTS)[variable]


def cut_short():
    return cloudy(3).assign_coords(observed_until=("time", [24, 24, 15]))


CASES = {
    "forecast": lambda: cloudy().fire.forecast(WEIGHTS, days=3).fire_probability,
    "days_since_seen": lambda: cloudy().fire.forecast(WEIGHTS).days_since_seen,
    "reconstruct": lambda: cloudy().fire.reconstruct(WEIGHTS).active_fire,
    "cut_short": lambda: cut_short().fire.forecast(WEIGHTS).fire_probability,
    "members": lambda: cloudy().fire.forecast(WEIGHTS, members=2).member_probability,
    "firms": lambda: from_firms("fire_probability"),
    "firms_new": lambda: from_firms("new_fire_probability"),
    "two_stage": lambda: tiled().fire.forecast("two-stage").fire_probability,
    "two_stage_members": lambda: tiled().fire.forecast("two-stage", members=2).member_probability,
    "joint_then_blur": lambda: cloudy().fire.forecast([WEIGHTS, "blur"]).fire_probability,
    "random": lambda: cloudy().fire.reconstruct("random", seed=2).active_fire,
    "features": lambda: cloudy(2).fire.features(statistics=cloudy(2))[:, :, ::9, ::9],
}

if __name__ == "__main__":
    np.savez_compressed(HERE / "values.npz", **{name: case() for name, case in CASES.items()})
