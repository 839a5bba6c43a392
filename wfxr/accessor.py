"""`ds.fire`. Each method is one call into a package below, imported late if it needs torch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube import corruption, covariates, crops, features, hotspots, occlusion
from wfxr.cube.covariates import CovariateKind
from wfxr.cube.days import Day
from wfxr.cube.masks import MaskKind
from wfxr.io import cog, contours, covers, zarr_store
from wfxr.io.covers import CoverLike
from wfxr.io.sources import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from wfxr.evaluation.verification import Truth
    from wfxr.imputation.results import ImputerLike
    from wfxr.models.files import ModelLike
    from wfxr.plot.maps import Animation
    from wfxr.plot.web import WebMap
    from wfxr.synthesis.painting import Generator


@xr.register_dataset_accessor("fire")
class FireAccessor:
    """Methods return a new object, north up, and stay lazy on Dask."""

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds

    def hide(self, mask: xr.DataArray | np.ndarray) -> xr.Dataset:
        """Make the fire and its detection time unseen where `mask` is true, detections included."""
        return corruption.hide(self._ds, mask)

    def corrupt(
        self,
        eta: float,
        *,
        kind: MaskKind = "pixel",
        seed: int | None = None,
        on_fire: bool = False,
    ) -> xr.Dataset:
        """Hide a share `eta` of each day's fire map, as single pixels, blocks or cloud.

        A seed gives the same masks whatever the chunking. With `on_fire`, blocks are centred on
        burning pixels until a share `eta` of those is hidden: a stress test.
        """
        return corruption.corrupt(self._ds, eta, kind=kind, seed=seed, on_fire=on_fire)

    def occlude(
        self, *sources: CoverLike, day: Day | None = None, fire_mask: bool | None = None
    ) -> xr.Dataset:
        """Mark unseen what lay under real cloud or smoke. Detections stay seen.

        Args:
            sources: Rasters on any grid, files of polygons, or shapely polygons in degrees.
            day: The day they cover. By default the one in the data or the file's name, and
                failing that the cube's last.
            fire_mask: Whether rasters hold VNP14A1 or MOD14A1 `FireMask` classes, rather than 1
                for unseen. By default the name decides.
        """
        return occlusion.occlude(
            self._ds, covers.read_covers(sources, day=day, fire_mask=fire_mask)
        )

    def occlude_by_reflectance(self) -> xr.Dataset:
        """Mark unseen where WSTS's reflectance bands show cloud or smoke. Detections stay seen."""
        return occlusion.occlude_by_reflectance(self._ds)

    def lose_days(self, days: Iterable[Day]) -> xr.Dataset:
        """Mark whole days unseen. Detections stay seen."""
        return occlusion.lose_days(self._ds, days)

    def add_covariate(
        self, raster: Source | xr.DataArray, name: str, *, kind: CovariateKind | None = None
    ) -> xr.Dataset:
        """Regrid a static or daily raster onto the cube, as `name`.

        `kind` may be left out for floating-point values that are not angles.
        """
        return covariates.add_covariate(self._ds, covers.open_raster(raster), name, kind=kind)

    def add_terrain(self, elevation: Source | xr.DataArray) -> xr.Dataset:
        """Add `elevation`, `slope` and `aspect` from a raster of heights in metres."""
        return covariates.add_terrain(self._ds, covers.open_raster(elevation))

    def crop_centroid(self, size: int = 64, *, history: int = crops.HISTORY) -> xr.Dataset:
        """Cut a square round the fire last seen within `history` days, or else round the centre."""
        return crops.crop_centroid(self._ds, size, history=history)

    def scenarios(self, *, history: int = crops.HISTORY) -> xr.DataArray:
        """For each day but the first: fire_continues, fire_extinguished, new_fire or no_fire."""
        return crops.scenarios(self._ds, history=history)

    def features(self, variables: Sequence[str | features.Feature] | None = None) -> xr.DataArray:
        """Encode variables as (time, channel, y, x): for WSTS, the paper's 42 channels.

        Names are standardised by this cube's statistics, which reads them. A model's own
        `features` carry its training statistics.
        """
        return features.encode_cube(self._ds, variables)

    def reconstruct(
        self, model: ModelLike | None = None, *, members: int | None = None, seed: int = 0
    ) -> xr.Dataset:
        """Put a probability in `active_fire` wherever it is NaN.

        Adds `observed`, which is 1 at seen pixels, and the coordinate `fire_threshold`. With
        `members`, draws that many 0/1 histories along a new dimension `member` instead.
        """
        from wfxr.inference.reconstruction import reconstruct

        return reconstruct(self._ds, model, members=members, seed=seed)

    def forecast(
        self,
        model: ModelLike | None = None,
        *,
        days: int = 1,
        members: int | None = None,
        seed: int = 0,
    ) -> xr.Dataset:
        """The chance that VIIRS detects fire on each of the `days` UTC days after the last.

        Returns `fire_probability`, `new_fire_probability` and `days_since_seen`. With `members`,
        or on drawn histories, `fire_probability` is the mean of `member_probability`, and
        `fire_probability_std` their spread.
        """
        from wfxr.inference.forecasting import forecast

        return forecast(self._ds, model, days=days, members=members, seed=seed)

    def hindcast(
        self, start: Day, end: Day | None = None, model: ModelLike | None = None, *, days: int = 1
    ) -> xr.Dataset:
        """The forecasts that each day from `start` to `end` would have given, as an archive."""
        from wfxr.inference.forecasting import hindcast

        return hindcast(self._ds, start, end, model, days=days)

    def rank(self) -> pd.DataFrame:
        """A forecast's fires on its first day, largest first, with place and expected area.
        Static heat sources follow, ranked apart.
        """
        return hotspots.rank(self._ds)

    def verify(self, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
        """Score a forecast or an archive against later detections, beside two baselines.

        Args:
            truth: A cube, or FIRMS files, with the days forecast and the five before.
            allow_incomplete: Also score days that look incomplete.

        Returns:
            A row for each day and method. `attrs["notes"]` says what was not scored, and why.
        """
        from wfxr.evaluation.verification import verify

        return verify(self._ds, truth, allow_incomplete=allow_incomplete)

    def impute(self, model: ImputerLike | None = None, *, seed: int = 0) -> xr.Dataset:
        """The distribution of each missing value of monthly records, worked out in memory.

        Args:
            model: An imputer or its file; `neighbours` (also for None) or `cmiwae`, which are
                first trained on these records; or the baseline `climatology` or `glm`.
            seed: For that training, and for CMIWAE's samples.

        Returns:
            `cnt` and `ba` as given; `cnt_cdf` and `ba_cdf` at their thresholds; and for each its
            `_median`, and `_low` and `_high`, the ends of a 90% interval. A seen value is certain.
        """
        from wfxr.imputation.results import impute

        return impute(self._ds, model, seed=seed)

    def paint_scar(
        self,
        scar: xr.Dataset | xr.DataArray | Source | None = None,
        generator: Generator | str | os.PathLike[str] | None = None,
        *,
        threshold: float = 0.25,
        seed: int = 0,
    ) -> xr.Dataset:
        """Paint a burn scar onto the pre-fire image `pre`, as a synthetic `post` with its `mask`.

        Args:
            scar: A forecast, a fire cube or a raster, on any grid. Days are joined. By default,
                the image's own `mask`.
            generator: One from `wfxr.synthesis`, or a painter's file. By default, the bundled one.
            threshold: The probability from which ground is painted.
            seed: For a generator that draws noise.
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
        """Draw the largest fires: a cube's last `days`, or a forecast after its `history`, with
        the detections of `truth` on top. Monthly records and imagery get pictures of their own.
        """
        from wfxr.plot.choose import plot

        return plot(self._ds, history, truth=truth, days=days, fires=fires)

    def plot_covariates(self, day: Day | None = None) -> Figure:
        """Draw the fire and every covariate of one day, by default the last."""
        from wfxr.plot.layers import plot_covariates

        return plot_covariates(self._ds, day)

    def plot_detection_times(self) -> Figure:
        """Draw the day on which the largest fire reached each pixel, and the hour it was seen."""
        from wfxr.plot.layers import plot_detection_times

        return plot_detection_times(self._ds)

    def animate(
        self,
        history: xr.Dataset | None = None,
        *,
        truth: xr.Dataset | None = None,
        days: int | None = None,
    ) -> Animation:
        """As `plot`, but for the largest fire, a day a frame. `.save("fire.gif")` writes it."""
        from wfxr.plot.maps import animate

        return animate(self._ds, history, truth=truth, days=days)

    def explore(
        self,
        history: xr.Dataset | None = None,
        *,
        truth: xr.Dataset | None = None,
        basemap: str | None = palette.BASEMAP,
    ) -> WebMap:
        """An interactive map of a forecast or a cube's last day. `.save("map.html")` writes it.

        It needs `wfxr[maps]`. The page fetches nothing but the tiles of its `basemap`, which is
        a provider's name in xyzservices, or None.
        """
        from wfxr.plot.web import explore

        return explore(self._ds, history, truth=truth, basemap=basemap)

    def to_zarr(self, store: Source, *, overwrite: bool = False) -> None:
        """Write a Zarr store that GDAL opens, to a path or an fsspec URL."""
        zarr_store.to_zarr(self._ds, store, overwrite=overwrite)

    def to_cog(
        self,
        path: str | os.PathLike[str],
        variables: Sequence[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write a COG with a band for each variable and day. Band 1 of a forecast is its
        probability; a cube's bands are by default its fire maps, and an image's its colours.
        """
        cog.to_cog(self._ds, path, variables, overwrite=overwrite)

    def to_contours(
        self,
        path: str | os.PathLike[str],
        levels: Sequence[float] = contours.LEVELS,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the outlines of a forecast at each probability, as `.gpkg` or `.geojson`."""
        contours.to_contours(self._ds, path, levels, overwrite=overwrite)

    def to_archive(self, store: Source, *, overwrite: bool = False) -> None:
        """Add a forecast or hindcasts to an archive. A day that is there is replaced if asked."""
        from wfxr.io.archive import to_archive

        to_archive(self._ds, store, overwrite=overwrite)
