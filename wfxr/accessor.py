"""`ds.fire`. Each method is one call into a package below, imported late if it needs torch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube import covariates
from wfxr.cube.clock import Day, Time
from wfxr.cube.covariates import CovariateKind
from wfxr.cube.hiding import corruption, occlusion
from wfxr.cube.hiding.masks import MaskKind
from wfxr.cube.windows import crops, encoding
from wfxr.cube.windows.features import Feature
from wfxr.io.paths import Source
from wfxr.io.staging import LocalPath
from wfxr.products import archive, contours, zarr_store
from wfxr.sources import environment
from wfxr.sources.ground import masks, rasters
from wfxr.sources.ground.masks import MaskLike
from wfxr.sources.ground.rasters import RasterLike
from wfxr.sources.weather import cubes as weather
from wfxr.sources.weather.gfs import GFS
from wfxr.workflows import by_content

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.figure import Figure

    from wfxr.evaluation.truth import Truth
    from wfxr.imputation.results import ImputerLike
    from wfxr.models.files import ModelLike
    from wfxr.models.model import Model
    from wfxr.plot.maps import Animation
    from wfxr.plot.web import WebMap
    from wfxr.synthesis.painting import Generator


@xr.register_dataset_accessor("fire")
class FireAccessor:
    """Methods return a new object, north up, and stay lazy on Dask.

    In the examples, `ds` is `wfxr.simulate(seed=0, days=6, size=48)`.
    """

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds

    def hide(self, mask: xr.DataArray | np.ndarray) -> xr.Dataset:
        """Make the fire unseen, detections included, with all that is observed along with it.

        Args:
            mask: True where to hide, over any of the cube's dimensions.

        Returns:
            The cube with NaN there. Covariates stay.

        Examples:
            >>> int(ds.fire.hide(ds.active_fire == 1).active_fire.max())
            0
        """
        return corruption.hide(self._ds, mask)

    def corrupt(
        self,
        eta: float,
        *,
        kind: MaskKind = "pixel",
        seed: int | None = None,
        on_fire: bool = False,
    ) -> xr.Dataset:
        """Hide part of each day's fire map at random.

        Args:
            eta: The share of pixels to hide.
            kind: `pixel`, `block` or `cloud`.
            seed: Gives the same masks whatever the chunking.
            on_fire: Centre blocks on burning pixels until `eta` of those are hidden: a stress test.

        Returns:
            The cube, as `hide` leaves it.

        Examples:
            >>> round(float(ds.fire.corrupt(0.3, seed=0).active_fire.isnull().mean()), 1)
            0.3
        """
        return corruption.corrupt(self._ds, eta, kind=kind, seed=seed, on_fire=on_fire)

    def occlude(
        self, *sources: MaskLike, day: Day | None = None, fire_mask: bool | None = None
    ) -> xr.Dataset:
        """Mark unseen what lay under real cloud or smoke. Detections stay seen.

        Args:
            sources: Rasters on any grid, files of polygons, or shapely polygons in degrees.
            day: The day they cover. By default the one in the data or the file's name, and
                failing that the cube's last.
            fire_mask: Whether rasters hold VNP14A1 or MOD14A1 `FireMask` classes, rather than 1
                for unseen. By default the name decides.

        Returns:
            The cube with NaN under the masks.

        Examples:
            >>> import shapely
            >>> smoke = shapely.box(-125, 40, -120, 50)
            >>> bool(ds.fire.occlude(smoke, day="2021-08-02").active_fire[1].isnull().any())
            True
        """
        return occlusion.occlude(self._ds, masks.read_masks(sources, day=day, fire_mask=fire_mask))

    def occlude_by_reflectance(self) -> xr.Dataset:
        """Mark unseen where WSTS's reflectance bands show cloud or smoke. Detections stay seen.

        Returns:
            The cube with NaN there.

        Examples:
            >>> int(ds.fire.occlude_by_reflectance().active_fire.isnull().sum())  # a clear sky
            0
        """
        return occlusion.occlude_by_reflectance(self._ds)

    def lose_days(self, days: Iterable[Day]) -> xr.Dataset:
        """Mark whole days unseen. Detections stay seen.

        Args:
            days: UTC days.

        Returns:
            The cube with NaN in place of 0 on those days.

        Examples:
            >>> int(ds.fire.lose_days(["2021-08-03"]).active_fire[2].min())
            1
        """
        return occlusion.lose_days(self._ds, days)

    def add_covariate(
        self, raster: RasterLike, name: str, *, kind: CovariateKind | None = None
    ) -> xr.Dataset:
        """Regrid a static or daily raster onto the cube.

        Args:
            raster: A GeoTIFF, NetCDF, GRIB or Zarr file, a variable, or a dataset. Of several
                variables, the one called `name` is taken.
            name: What to call it, in snake_case.
            kind: `continuous`, `classes` or `bearing`. It may be left out for floating-point
                values that are not angles.

        Returns:
            The cube with the covariate. A day that the raster lacks is NaN, and is noted.

        Examples:
            >>> fuel = ds.land_cover.isel(time=0, drop=True)
            >>> ds.fire.add_covariate(fuel, "fuel", kind="classes").fuel.dims
            ('y', 'x')
        """
        values = rasters.open_raster(raster, name)
        return covariates.add_covariate(self._ds, values, name, kind=kind)

    def add_terrain(self, elevation: RasterLike) -> xr.Dataset:
        """Work out the terrain on the cube's grid.

        Args:
            elevation: A raster of heights, in metres unless its units say feet.

        Returns:
            The cube with `elevation`, `slope` and `aspect`.

        Examples:
            >>> heights = ds.elevation.isel(time=0, drop=True)
            >>> list(ds[["active_fire"]].fire.add_terrain(heights))
            ['active_fire', 'elevation', 'slope', 'aspect']
        """
        return covariates.add_terrain(self._ds, rasters.open_raster(elevation, *rasters.HEIGHTS))

    def add_weather(
        self, source: Source | xr.Dataset | pd.DataFrame | GFS, *, date_format: str | None = None
    ) -> xr.Dataset:
        """Give the cube the wind, and any other weather, at its own steps and resolution.

        Args:
            source: A NetCDF, GRIB or Zarr file or a dataset, with `u10` and `v10`. Or `"gfs"`, or
                a `wfxr.GFS`, to fetch the newest run that had appeared by the end of the data.
                Or a table for one place, as a file or a DataFrame, with times, speeds and
                directions, whose units and time zone are stated.
            date_format: For a table's dates that could be day-first or month-first.

        Returns:
            The cube with the weather's fields, in place of any weather that it had.

        Examples:
            >>> axes = {"time": pd.date_range("2021-08-06", "2021-08-11"), "lat": [45, 50]}
            >>> calm = xr.DataArray(np.zeros((6, 2, 2)), axes | {"lon": [-130, -120]})
            >>> ds.fire.add_weather(xr.Dataset({"u10": calm + 5, "v10": calm})).u10.dims
            ('weather_step', 'weather_lat', 'weather_lon')
        """
        return environment.with_weather(self._ds, source, date_format)

    def assume_wind(self, speed: float, direction: float) -> xr.Dataset:
        """Ask what if: one steady wind, everywhere and at all hours.

        Args:
            speed: In m/s, at 10 m.
            direction: Whence it blows, in degrees clockwise from true north.

        Returns:
            The cube with that wind.

        Examples:
            >>> ds.fire.assume_wind(speed=12, direction=45).fire.outlook().attrs["weather"]
            'assumed: 12 m/s from 45 degrees'
        """
        return weather.assume_wind(self._ds, speed, direction)

    def add_ground(self, source: Source) -> xr.Dataset:
        """Give the cube true-colour imagery near its fires: an outlook's stand-in for fuel.

        Args:
            source: `"tiles"`, to fetch NASA's Blue Marble and cache it; or a folder that
                holds `imagery/8/X/Y.jpeg`.

        Returns:
            The cube with the tiles that could be had. Its notes tell of those that could not.

        Examples:
            >>> import os
            >>> from PIL import Image
            >>> os.makedirs("ground/imagery/8/39")
            >>> Image.new("RGB", (256, 256), "olive").save("ground/imagery/8/39/89.jpeg")
            >>> ds.fire.add_ground("ground").sizes["ground_tile"]
            1
        """
        return environment.with_ground(self._ds, source)

    def add_geostationary(self, source: Source, *, date_format: str | None = None) -> xr.Dataset:
        """Give the cube the detections of geostationary satellites, which scan every few minutes.

        Args:
            source: `"goes"`, to fetch NOAA's scans of the last day of the data; or a table, which
                covers the box round its rows until its last row.
            date_format: For a table's dates, if they could be day-first or month-first.

        Returns:
            The cube with those rows, in place of any that it had, and with what the scans covered.

        Examples:
            >>> with open("goes.csv", "w") as file:
            ...     print("latitude,longitude,acq_date,acq_time,satellite,frp", file=file)
            ...     print("47.3,-124.05,2021-08-06,2330,G18,120", file=file)
            >>> str(ds.fire.add_geostationary("goes.csv").fire.incidents().last_geostationary[0])
            '2021-08-06 23:30:00'
        """
        return environment.with_geostationary(self._ds, source, date_format)

    def add_perimeters(
        self, source: Source | GeoDataFrame, *, date_format: str | None = None
    ) -> xr.Dataset:
        """Give the cube mapped perimeters. Their ground has burned, and their names name its fires.

        Args:
            source: NIFC's perimeters or any other polygons. Each counts from the latest of its
                dates, and one with no date always. Those labelled as no wildfire are left out.
            date_format: For dates that could be day-first or month-first.

        Returns:
            The cube with those that lie near it, beside any that it had.

        Examples:
            >>> import geopandas, shapely
            >>> shapes = [shapely.box(-124.06, 47.29, -124.04, 47.31)]
            >>> mapped = geopandas.GeoDataFrame({"name": ["Ridge"]}, geometry=shapes, crs=4326)
            >>> ds.fire.add_perimeters(mapped).fire.incidents().name[0]
            'Ridge'
        """
        return environment.with_perimeters(self._ds, source, date_format)

    def add_ignition(self, lon: float, lat: float) -> xr.Dataset:
        """Ask what if: a fire starts here at the issue time, and is not caught.

        Args:
            lon: Its longitude, in degrees.
            lat: Its latitude.

        Returns:
            The cube with that ignition, beside any others. Its outlooks are marked as what-ifs.

        Examples:
            >>> lit = ds.fire.add_ignition(-123.95, 47.3)
            >>> sorted(lit.fire.incidents(lit.fire.outlook())["name"])[-1]
            'Ignition 1'
        """
        return environment.with_ignition(self._ds, lon, lat)

    def add_barriers(self, source: Source | GeoDataFrame) -> xr.Dataset:
        """Ask what if: these hold, so that fire goes round them, and over them only as embers do.

        Args:
            source: Lines and polygons, in any vector file. Planned ones hold only if all are so.

        Returns:
            The cube with those that lie near it. Its outlooks are marked as what-ifs.

        Examples:
            >>> import geopandas, shapely
            >>> line = shapely.LineString([(-124, 47.2), (-124, 47.4)])
            >>> line = geopandas.GeoDataFrame(geometry=[line], crs="EPSG:4326")
            >>> int(ds.fire.add_barriers(line).fire.outlook().what_if)
            1
        """
        return environment.with_barriers(self._ds, source)

    def crop_centroid(self, size: int = 64, *, history: int = crops.HISTORY) -> xr.Dataset:
        """Cut a square round the fire, as the two-stage paper does.

        Args:
            size: Pixels a side.
            history: The last days in which to look for fire. With none, the centre is taken.

        Returns:
            The square round the last fire seen. Beyond the scene it is unseen.

        Examples:
            >>> ds.fire.crop_centroid(16).active_fire.shape
            (6, 16, 16)
        """
        return crops.crop_centroid(self._ds, size, history=history)

    def scenarios(self, *, history: int = crops.HISTORY) -> xr.DataArray:
        """Sort the days into the two-stage paper's four scenarios.

        Args:
            history: The days before each that count.

        Returns:
            For each day but the first: fire_continues, fire_extinguished, new_fire or no_fire.

        Examples:
            >>> ds.fire.scenarios()[0].item()
            'fire_continues'
        """
        return crops.scenarios(self._ds, history=history)

    def features(
        self,
        variables: Sequence[str | Feature] | None = None,
        *,
        statistics: xr.Dataset | None = None,
    ) -> xr.DataArray:
        """Encode the cube as a network reads it.

        Args:
            variables: By default, all covariates. A model's or a dataset's `features` carry the
                statistics of its training.
            statistics: A cube whose means and deviations standardise the variables that are given
                by name. By default WSTS's variables take typical ones and others stay as they are,
                so that a tile is encoded as its whole cube is.

        Returns:
            (time, channel, y, x), ending in visibility and visible fire.

        Examples:
            >>> ds.fire.features().sizes["channel"]  # the paper's, for WSTS's variables
            42
        """
        return encoding.encode_cube(self._ds, variables, statistics)

    def reconstruct(
        self,
        model: ModelLike | None = None,
        *,
        members: int | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> xr.Dataset:
        """Fill in what was not seen.

        Args:
            model: A model, its file or its name. By default, the bundled one.
            members: Draw so many 0/1 histories, along a new dimension `member`.
            seed: For those draws.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.

        Returns:
            The cube with a probability in `active_fire` wherever it was NaN; `observed`, which is
            1 at seen pixels; and the coordinate `fire_threshold`.

        Examples:
            >>> int(ds.fire.corrupt(0.3, seed=0).fire.reconstruct().active_fire.isnull().sum())
            0
        """
        from wfxr.inference.reconstruction import reconstruct

        return reconstruct(self._ds, _placed(model, device), members=members, seed=seed)

    def forecast(
        self,
        model: ModelLike | None = None,
        *,
        days: int = 1,
        members: int | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> xr.Dataset:
        """Forecast whether VIIRS detects fire on each of the UTC days after the last.

        Args:
            model: A model, its file or its name. By default, the bundled one.
            days: How many days ahead.
            members: Forecast so many drawn histories.
            seed: For those draws.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.

        Returns:
            `fire_probability`, `new_fire_probability` and `days_since_seen`. With members,
            `fire_probability` is the mean of `member_probability`, and `fire_probability_std`
            their spread.

        Examples:
            >>> ds.fire.forecast(days=2).fire_probability.shape
            (2, 48, 48)
        """
        from wfxr.inference.forecasting import forecast

        return forecast(self._ds, _placed(model, device), days=days, members=members, seed=seed)

    def outlook(
        self,
        model: ModelLike | None = None,
        *,
        as_of: Time | Sequence[Time] | None = None,
        device: str | None = None,
    ) -> xr.Dataset:
        """Forecast whether ground has burned within 12, 24, 48 and 72 hours from now.

        Args:
            model: A model, its file or its name. By default, the bundled one.
            as_of: An earlier issue time, from which nothing later is read; or several, to
                hindcast along a dimension `issue_time`. By default, the end of the data.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.

        Returns:
            `burn_probability(horizon, y, x)`, which never falls with the horizon, and is 1
            inside the perimeter of a fire that is not out; `fire_id`, the fire that most threatens
            each pixel; `unknown`, where nothing can be called safe; and the coordinate
            `issue_time`. The grid is widened by as far as a fire can run, unless the cube was
            opened with a box.

        Examples:
            >>> outlook = ds.fire.outlook(as_of="2021-08-05T06:00-07:00")
            >>> str(outlook.issue_time.values)[:16], outlook.sizes["horizon"]
            ('2021-08-05T13:00', 4)
        """
        from wfxr.inference.outlook import outlook

        return outlook(self._ds, _placed(model, device), as_of=as_of)

    def members(self, count: int, *, seed: int = 0) -> xr.Dataset:
        """Draw whole outcomes of an outlook. Over many, each pixel burns with its probability.

        Args:
            count: How many. The first few are the same whatever the count.
            seed: For the draws, which do not depend on chunks or on a slice.

        Returns:
            `burned(member, horizon, y, x)`, lazily.

        Examples:
            >>> ds.fire.outlook().fire.members(20).burned.dims
            ('member', 'horizon', 'y', 'x')
        """
        from wfxr.fires.members import members

        return members(self._ds, count, seed)

    def hindcast(
        self,
        start: Day,
        end: Day | None = None,
        model: ModelLike | None = None,
        *,
        days: int = 1,
        device: str | None = None,
    ) -> xr.Dataset:
        """Make the forecasts that past days would have given.

        Args:
            start: The first day to forecast from.
            end: The last. By default, the cube's.
            model: A model, its file or its name. By default, the bundled one.
            days: How many days ahead.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.

        Returns:
            An archive: `fire_probability(forecast_reference_time, forecast_period, y, x)`.

        Examples:
            >>> ds.fire.hindcast("2021-08-04").fire_probability.shape
            (3, 1, 48, 48)
        """
        from wfxr.inference.forecasting import hindcast

        return hindcast(self._ds, start, end, _placed(model, device), days=days)

    def rank(self) -> pd.DataFrame:
        """List the fires of a forecast's first day, or of an outlook's first 24 hours.

        Returns:
            Each fire's place and expected area on the ground, largest first. An outlook's fires
            are those of `incidents`, with their `id`. A forecast's static heat is ranked apart.

        Examples:
            >>> ds.fire.forecast().fire.rank().kind[0]
            'fire'
        """
        from wfxr.fires.ranking import rank

        return rank(self._ds)

    def incidents(self, outlook: xr.Dataset | None = None) -> GeoDataFrame:
        """List the cube's fires, with their perimeters. Those that have gone out stay listed.

        Args:
            outlook: One of this cube. The fires are then as they were at its issue time, and
                have the new area that it expects of each.

        Returns:
            A row for each, in the cube's CRS: fires by expected or recent growth, then volcanoes
            and industry. The manual's page on the briefing lists the columns.

        Examples:
            >>> fires = ds.fire.incidents(ds.fire.outlook())
            >>> fires.id[0], bool(fires.low_24h_km2[0] < fires.high_24h_km2[0])
            ('20210801_47.299N_124.051W', True)
        """
        from wfxr.workflows.incidents import incidents

        return incidents(self._ds, outlook)

    def exposure(self, assets: Source | GeoDataFrame) -> GeoDataFrame:
        """Say how far each asset is from the fire of an outlook, and how likely it is to burn.

        Args:
            assets: Points, lines or polygons: any vector file, a table with longitude and
                latitude, or a GeoDataFrame.

        Returns:
            The assets, with `distance_km` to the front, the `fire` that threatens each, and for
            each horizon the `probability_` that it is reached anywhere and the `share_` of it that
            is expected to burn. Beyond the model's range these are NaN, and `status` is
            `not assessed`. It is `reached` for one that touches a perimeter, and `unknown` for one
            under 10% on the outlook's `unknown` ground.

        Examples:
            >>> with open("huts.csv", "w") as file:
            ...     print("name,lon,lat\\nnear,-124.12,47.3\\nfar,-120,47", file=file)
            >>> ds.fire.outlook().fire.exposure("huts.csv").status.tolist()
            ['assessed', 'not assessed']
        """
        from wfxr.briefing.exposure import exposure
        from wfxr.sources.shapes.assets import read_assets

        return exposure(self._ds, read_assets(assets))

    def verify(self, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
        """Score a forecast, an outlook or an archive against later detections, beside baselines.

        Args:
            truth: A cube, or FIRMS files, with the days forecast and the five before.
            allow_incomplete: Also score days whose data stop early.

        Returns:
            For a forecast, a row for each day and method. For an outlook, at each horizon that has
            passed, one for the `scene` and one for each fire. `attrs["notes"]` says what was not
            scored, and why.

        Examples:
            >>> scores = ds.isel(time=slice(-1)).fire.forecast().fire.verify(ds)
            >>> scores.index.unique("method").tolist()
            ['forecast', 'blurred history', 'persistence']
        """
        from wfxr.evaluation.verification import verify

        return verify(self._ds, truth, allow_incomplete=allow_incomplete)

    def impute(
        self, model: ImputerLike | None = None, *, seed: int = 0, device: str | None = None
    ) -> xr.Dataset:
        """Give each missing value of monthly records a distribution, worked out in memory.

        Args:
            model: An imputer or its file; `neighbours` (also for None) or `cmiwae`, which are
                first trained on these records; or the baseline `climatology` or `glm`.
            seed: For that training, and for CMIWAE's samples.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.

        Returns:
            `cnt` and `ba` as given; `cnt_cdf` and `ba_cdf` at their thresholds; and for each its
            `_median`, and `_low` and `_high`, the ends of a 90% interval. A seen value is certain.

        Examples:
            >>> whole = wfxr.imputation.simulate_records(years=3, size=6)
            >>> records = wfxr.imputation.hide_values(whole, years=[2001])
            >>> "cnt_median" in records.fire.impute("climatology")
            True
        """
        from wfxr.imputation.results import impute

        return impute(self._ds, model, seed=seed, device=device)

    def paint_scar(
        self,
        scar: xr.Dataset | xr.DataArray | Source | None = None,
        generator: Generator | LocalPath | None = None,
        *,
        threshold: float = 0.25,
        seed: int = 0,
    ) -> xr.Dataset:
        """Paint a burn scar onto the pre-fire image `pre`.

        Args:
            scar: A forecast, an outlook, a fire cube or a raster, on any grid. Its days or
                horizons are joined. By default, the image's own `mask`.
            generator: One from `wfxr.synthesis`, or a painter's file. By default, the bundled one.
            threshold: The probability from which ground is painted.
            seed: For a generator that draws noise.

        Returns:
            The image with a synthetic `post` and its `mask`.

        Examples:
            >>> "synthetic" in wfxr.synthesis.simulate_scenes(1)[0].fire.paint_scar().attrs
            True
        """
        from wfxr.synthesis.scars import paint_scar

        return paint_scar(self._ds, scar, generator, threshold=threshold, seed=seed)

    def plot(
        self,
        history: xr.Dataset | None = None,
        *,
        truth: xr.Dataset | None = None,
        days: int = 5,
        fires: int = 3,
    ) -> Figure:
        """Draw the largest fires of a cube, a forecast or an outlook.

        Monthly records and imagery get pictures of their own.

        Args:
            history: The cube that a result was made from, to draw before it.
            truth: A later cube, whose detections are drawn on top of the result.
            days: How many of the cube's last days to draw.
            fires: How many fires, each in a row.

        Returns:
            The figure.

        Examples:
            >>> ds.fire.forecast().fire.plot(ds, days=2).savefig("forecast.png")
        """
        return by_content.plot(self._ds, history, truth=truth, days=days, fires=fires)

    def plot_covariates(self, day: Day | None = None) -> Figure:
        """Draw the fire and every covariate.

        Args:
            day: The day to draw. By default, the last.

        Returns:
            The figure.

        Examples:
            >>> ds[["active_fire", "ndvi"]].fire.plot_covariates("2021-08-03").savefig("ndvi.png")
        """
        from wfxr.plot.layers import plot_covariates

        return plot_covariates(self._ds, day)

    def plot_detection_times(self) -> Figure:
        """Draw the day on which the largest fire reached each pixel, and the hour it was seen.

        Returns:
            The figure.

        Examples:
            >>> ds.fire.plot_detection_times().savefig("times.png")
        """
        from wfxr.plot.layers import plot_detection_times

        return plot_detection_times(self._ds)

    def animate(
        self,
        history: xr.Dataset | None = None,
        *,
        truth: xr.Dataset | None = None,
        days: int | None = None,
    ) -> Animation:
        """Draw the largest fire in motion, a panel of `plot` a frame.

        Args:
            history: The cube that a result was made from.
            truth: A later cube.
            days: How many of the cube's last days to draw. By default, all.

        Returns:
            An animation, which plays in a notebook.

        Examples:
            >>> ds.fire.animate(days=2).save("fire.gif", writer="pillow")
        """
        from wfxr.plot.maps import animate

        return animate(self._ds, history, truth=truth, days=days)

    def explore(
        self,
        history: xr.Dataset | None = None,
        *,
        truth: xr.Dataset | None = None,
        basemap: str | None = palette.BASEMAP,
    ) -> WebMap:
        """Make an interactive map of a result or of a cube's last day. It needs `wfxr[maps]`.

        Args:
            history: The cube that a result was made from.
            truth: A later cube.
            basemap: A provider's name in xyzservices, or None. Its tiles are all that the page
                fetches.

        Returns:
            A map, which shows in a notebook.

        Examples:
            >>> ds.fire.forecast().fire.explore(ds).save("map.html")
        """
        from wfxr.plot.web import explore

        return explore(self._ds, history, truth=truth, basemap=basemap)

    def to_zarr(self, store: Source, *, overwrite: bool = False) -> None:
        """Write a Zarr store that GDAL opens.

        Args:
            store: A path or an fsspec URL.
            overwrite: Replace a store that is there.

        Examples:
            >>> ds.fire.outlook().fire.to_zarr("outlook.zarr")
        """
        zarr_store.to_zarr(self._ds, store, overwrite=overwrite)

    def to_cog(
        self,
        path: LocalPath,
        variables: Sequence[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write a Cloud-Optimized GeoTIFF with a band for each variable and day or horizon.

        Args:
            path: A local file.
            variables: By default a result's probabilities, a cube's fire maps, or an image's
                colours.
            overwrite: Replace a file that is there.

        Examples:
            >>> ds.fire.forecast().fire.to_cog("forecast.tif")
        """
        by_content.to_cog(self._ds, path, variables, overwrite=overwrite)

    def to_contours(
        self,
        path: LocalPath,
        levels: Sequence[float] = contours.LEVELS,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the outlines of a forecast or an outlook.

        Args:
            path: A local `.gpkg`, `.geojson`, `.kml` or `.kmz` file.
            levels: The probabilities to outline.
            overwrite: Replace a file that is there.

        Examples:
            >>> ds.fire.forecast().fire.to_contours("contours.gpkg", [0.1, 0.5])
        """
        contours.to_contours(self._ds, path, levels, overwrite=overwrite)

    def to_archive(self, store: Source, *, overwrite: bool = False) -> None:
        """Add a forecast, an outlook or hindcasts to an archive.

        Args:
            store: A path or an fsspec URL. The first result makes the archive.
            overwrite: Replace an issue that is there already, rather than keep it.

        Examples:
            >>> ds.fire.hindcast("2021-08-05").fire.to_archive("archive.zarr")
        """
        archive.to_archive(self._ds, store, overwrite=overwrite)


def _placed(model: ModelLike | None, device: str | None) -> Model:
    from wfxr.models.files import load_model

    return load_model(model).on(device)
