"""The time of every command and `ds.fire` method, on an input and on one ten times as large.

    python pipelines/benchmark_commands.py methods | commands [--seed N] [--only NAME...]

The inputs are simulated, and another seed gives others. `fetch` waits on a network and `demo`
takes no input, so they are left out.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dask
import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from benchmark_inference import command
from PIL import Image

import wfxr
from wfxr import imputation, synthesis

DAYS, START = 12, pd.Timestamp("2021-08-01")
LAST_DAY, ISSUED = "2021-08-08", "2021-08-08T13:00Z"


@dataclass
class Inputs:
    """`scale` multiplies the fires, the area and the assets."""

    folder: Path
    scale: int
    seed: int

    def side(self, length):
        return round(length * self.scale**0.5)

    def places(self, count):
        rng = np.random.default_rng([self.seed, count])
        return (-115, 36) + rng.random((count * self.scale, 2)) * 3 * self.scale**0.5

    @cached_property
    def firms(self):
        """Fires of all sizes that drift through two overpasses a day."""
        rng, rows = np.random.default_rng(self.seed), []
        for place in self.places(20):
            count, drift = int(min(rng.pareto(1.2), 20) * 8) + 1, rng.normal(0, 0.003, 2)
            step = np.repeat(np.arange(2 * DAYS), count)
            points = (
                place + step[:, None] * drift + rng.normal(0, 0.002 * count**0.5, (len(step), 2))
            )
            when = START + pd.to_timedelta(9.5 + 12 * step, "h")
            table = pd.DataFrame(points, columns=["longitude", "latitude"]).round(5)
            rows.append(table.assign(acq_datetime=when, frp=rng.lognormal(2, 1, len(step))))
        pd.concat(rows).to_csv(path := self.folder / "fires.csv", index=False)
        return path

    @cached_property
    def sparse(self):
        return wfxr.open_firms(self.firms, date=LAST_DAY)

    @cached_property
    def dense(self):
        return wfxr.simulate(self.seed, days=8, size=self.side(128))

    @cached_property
    def forecast(self):
        return self.sparse.fire.forecast().compute()

    @cached_property
    def outlook(self):
        return self.sparse.fire.outlook().compute()

    @cached_property
    def assets(self):
        assets = gpd.GeoDataFrame(geometry=shapely.points(self.places(1000)), crs=4326)
        assets.to_file(path := self.folder / "assets.gpkg")
        return path

    @cached_property
    def shapes(self):
        circles = shapely.buffer(shapely.points(self.places(20)), 0.03)
        gpd.GeoDataFrame(geometry=circles, crs=4326).to_file(path := self.folder / "shapes.gpkg")
        return path

    @cached_property
    def scans(self):
        times = pd.date_range(end=ISSUED.removesuffix("Z"), periods=288, freq="5min")
        places = pd.DataFrame(self.places(20), columns=["longitude", "latitude"])
        rows = places.merge(pd.DataFrame({"acq_datetime": times}), "cross")
        rows.assign(satellite="G18", frp=80).to_csv(path := self.folder / "goes.csv", index=False)
        return path

    @cached_property
    def tiles(self):
        for x, y in np.ndindex(12, 12):
            (folder := self.folder / f"imagery/8/{44 + x}").mkdir(parents=True, exist_ok=True)
            Image.effect_noise((256, 256), 30).convert("RGB").save(folder / f"{91 + y}.jpeg")
        return self.folder / "imagery"

    @cached_property
    def weather(self):
        axes = {"time": pd.date_range(START, periods=8 * DAYS, freq="3h")}
        axes |= {"latitude": np.arange(30, 50, 0.25), "longitude": np.arange(-120, -100, 0.25)}
        wind = pd.Series(5.0, pd.MultiIndex.from_product(axes.values(), names=axes)).to_xarray()
        return wind.to_dataset(name="u10").assign(v10=wind)

    @cached_property
    def raster(self):
        self.dense.elevation[0].rio.reproject(4326).rio.to_raster(path := self.folder / "dem.tif")
        return path

    @cached_property
    def records(self):
        whole = imputation.simulate_records(self.seed, size=self.side(12))
        return imputation.hide_values(whole, years=[2003, 2007])

    @cached_property
    def imputer(self):
        return imputation.train(self.records, members=1, max_steps=2)

    @cached_property
    def table(self):
        rows = self.records.to_dataframe().query("in_region == 1").reset_index()
        rows = rows.assign(lon=rows.x, lat=rows.y, year=rows.time.dt.year, month=rows.time.dt.month)
        columns = ["lon", "lat", "year", "month", "cnt", "ba", "fuel", "heat"]
        rows[columns].to_csv(path := self.folder / "records.csv", index=False)
        return path

    @cached_property
    def scene(self):
        return synthesis.simulate_scenes(1, seed=self.seed, size=self.side(448))[0]

    @cached_property
    def scenes(self):
        for scene in synthesis.simulate_scenes(3 * self.scale, seed=self.seed):
            (folder := self.folder / "scenes" / scene.attrs["name"]).mkdir(parents=True)
            for name in ("pre", "post", "mask"):
                scene[name].astype("uint8").rio.to_raster(folder / f"{name}.tif")
        return self.folder / "scenes"

    @cached_property
    def wsts(self):
        for number in range(3 * self.scale):
            fire = wfxr.simulate(self.seed + number, days=8, size=96)
            wfxr.write_wsts(fire, self.folder / f"wsts/2021/fire_{number}")
        return self.folder / "wsts"

    def out(self, name):
        return Path(tempfile.mkdtemp(dir=self.folder), name)


METHODS = {
    "hide": lambda i: i.dense.fire.hide(i.dense.ndvi > 0),
    "corrupt": lambda i: i.dense.fire.corrupt(0.4, kind="cloud", seed=0),
    "occlude": lambda i: i.dense.fire.occlude(i.dense.elevation[0] > 900),
    "occlude_by_reflectance": lambda i: i.dense.fire.occlude_by_reflectance(),
    "lose_days": lambda i: i.dense.fire.lose_days(["2021-08-03"]),
    "add_covariate": lambda i: i.dense.fire.add_covariate(i.raster, "height", kind="continuous"),
    "add_terrain": lambda i: i.dense.fire.add_terrain(i.raster),
    "add_weather": lambda i: i.sparse.fire.add_weather(i.weather).u10,
    "assume_wind": lambda i: i.sparse.fire.assume_wind(8, 270).u10,
    "add_ground": lambda i: i.sparse.fire.add_ground(i.tiles).ground_jpeg,
    "add_geostationary": lambda i: i.sparse.fire.add_geostationary(i.scans).acq_time,
    "add_perimeters": lambda i: i.sparse.fire.add_perimeters(i.shapes).acq_time,
    "add_barriers": lambda i: i.sparse.fire.add_barriers(i.shapes).acq_time,
    "crop_centroid": lambda i: i.sparse.fire.crop_centroid(),
    "scenarios": lambda i: i.dense.fire.scenarios(),
    "features": lambda i: i.dense.fire.features(),
    "reconstruct": lambda i: i.dense.fire.corrupt(0.4, seed=0).fire.reconstruct(),
    "forecast": lambda i: i.sparse.fire.forecast(),
    "outlook": lambda i: i.sparse.fire.outlook(),
    "hindcast": lambda i: i.sparse.fire.hindcast("2021-08-06", "2021-08-07"),
    "members": lambda i: i.outlook.fire.members(10).burned.sum(),
    "rank": lambda i: i.forecast.fire.rank(),
    "incidents": lambda i: i.sparse.fire.incidents(i.outlook),
    "exposure": lambda i: i.outlook.fire.exposure(i.assets),
    "verify a forecast": lambda i: i.forecast.fire.verify(i.firms),
    "verify an outlook": lambda i: i.outlook.fire.verify(i.firms),
    "impute": lambda i: i.records.fire.impute(i.imputer),
    "paint_scar": lambda i: i.scene.fire.paint_scar(),
    "plot": lambda i: i.forecast.fire.plot(i.sparse).savefig(i.out("a.png")),
    "plot_covariates": lambda i: i.dense.fire.plot_covariates().savefig(i.out("a.png")),
    "plot_detection_times": lambda i: i.sparse.fire.plot_detection_times().savefig(i.out("a.png")),
    "animate": lambda i: i.forecast.fire.animate(i.sparse).save(i.out("a.gif")),
    "explore": lambda i: i.forecast.fire.explore(i.sparse).save(i.out("a.html")),
    "to_zarr": lambda i: i.forecast.fire.to_zarr(i.out("a.zarr")),
    "to_cog": lambda i: i.forecast.fire.to_cog(i.out("a.tif")),
    "to_contours": lambda i: i.forecast.fire.to_contours(i.out("a.gpkg")),
    "to_archive": lambda i: i.forecast.fire.to_archive(i.out("a.zarr")),
}
COMMANDS = {
    "info": lambda i: ["info", i.firms],
    "forecast": lambda i: ["forecast", i.firms, "--date", LAST_DAY, "--out", i.folder / "f"],
    "verify a forecast": lambda i: ["verify", i.folder / "f", i.firms],
    "outlook": lambda i: [
        *("outlook", i.firms, "--as-of", ISSUED, "--assets", i.assets, "--out", i.folder / "o")
    ],
    "verify an outlook": lambda i: ["verify", i.folder / "o", i.firms],
    "convert": lambda i: ["convert", i.wsts, "--out", i.out("a.zarr")],
    "train": lambda i: [
        *("train", i.wsts, "--model", "maskvit", "--max-steps", 5, "--out", i.out("a.safetensors"))
    ],
    "evaluate": lambda i: ["evaluate", i.wsts, "--model", "default", "--out", i.out("report")],
    "impute": lambda i: [
        *("impute", i.table, "--members", 1, "--max-steps", 5, "--out", i.out("a.zarr"))
    ],
    "synthesize": lambda i: ["synthesize", i.scenes, "--generator", "bundled", "--out", i.out("a")],
}


def method_seconds(name, inputs):
    """Of a second call, once imports and inputs are ready."""
    for _ in range(2):
        start = time.perf_counter()
        dask.compute(METHODS[name](inputs), traverse=False)
        plt.close("all")
    return time.perf_counter() - start


def command_seconds(name, inputs):
    return command(*COMMANDS[name](inputs))[0]


if __name__ == "__main__":
    parts = {"methods": (METHODS, method_seconds), "commands": (COMMANDS, command_seconds)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    names, seconds = parts[args.part]
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        sizes = Inputs(Path(one), 1, args.seed), Inputs(Path(other), 10, args.seed)
        for name in args.only or names:
            small, large = (seconds(name, inputs) for inputs in sizes)
            print(f"{name:24}{small:7.2f} s{large:7.2f} s{large / small:6.1f} times", flush=True)
