"""Gather an outlook's environment for all its regions at once.

The services are asked side by side, so that a run waits for the slowest alone. One that is down
degrades the run, but a user's own file that cannot be read stops it.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from wfxr.cube.environment.imagery import Key
from wfxr.cube.schema import with_notes
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.errors import CubeError, InputError
from wfxr.io.paths import Source
from wfxr.sources import environment
from wfxr.sources.detections import goes
from wfxr.sources.detections.regions import WHOLE
from wfxr.sources.environment import ScansLike, TileSet, WeatherLike, names_service
from wfxr.sources.weather.cubes import add_weather, assume_wind, wind_notes

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Cubes = Mapping[str, xr.Dataset]
RECENT = pd.Timedelta(days=10)  # since a detection, for which its ground's imagery is wanted
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvironmentSources:
    """Each is as for its method of `ds.fire`, or `"none"`."""

    weather: WeatherLike | None = None
    wind: tuple[float, float] | None = None  # assumed: its speed and direction
    ground: Source | None = None
    geostationary: ScansLike | None = None
    perimeters: Source | GeoDataFrame | None = None
    barriers: Source | GeoDataFrame | None = None
    date_format: str | None = None
    ignition: ArrayLike = ()  # a longitude and a latitude, or several such
    is_live: bool = False  # a watch goes on when its weather has run out

    def __post_init__(self) -> None:
        if self.wind and self.weather is not None:
            raise InputError("Give the weather (--weather) or a wind to assume (--wind), not both.")

    def with_live_defaults(self, area: Bounds | None) -> EnvironmentSources:
        return replace(
            self,
            weather="gfs" if self.weather is None and not self.wind else self.weather,
            ground=self.ground or "tiles",
            is_live=True,
            geostationary=self.geostationary or ("goes" if goes.sees(area) else None),
        )

    def scans(self, area: Bounds | None, issued: pd.Timestamp) -> goes.Scans | None:
        if not _is_given(self.geostationary):
            return None
        return environment.scans_for(self.geostationary, area, issued, self.date_format)  # type: ignore[arg-type]

    def mapped(self) -> GeoDataFrame | None:
        if self.perimeters is None:
            return None
        from wfxr.sources.shapes.perimeters import read_unless_down  # GeoPandas is slow to import

        return read_unless_down(self.perimeters, self.date_format)

    def added_to(self, cubes: Cubes, issued: pd.Timestamp) -> dict[str, xr.Dataset]:
        """The cubes with their environment. Scans and perimeters go to a scene's one cube alone,
        since those of a split scene are shared out with its fires.
        """
        if (perimeters := self.mapped()) is not None:
            cubes = {WHOLE: environment.with_all_mapped(cubes[WHOLE], perimeters)}
        for lon, lat in environment.checked_places(self.ignition):
            cubes = {WHOLE: environment.with_ignition(cubes[WHOLE], lon, lat)}
        if self.barriers is not None:
            barred = environment.all_with_barriers(cubes.values(), self.barriers)
            cubes = dict(zip(cubes, barred, strict=True))
        area = Grid.of(cubes[WHOLE]).lonlat_bounds if _is_given(self.geostationary) else None
        with ThreadPoolExecutor() as pool:
            weather = pool.submit(self._with_weather, cubes, issued)
            scanning = pool.submit(self.scans, area, issued)
            ground = pool.submit(self._tiles, cubes, issued)
        cubes, scans, tiles = dict(weather.result()), scanning.result(), ground.result()
        if scans:
            cubes[WHOLE] = environment.with_geostationary(cubes[WHOLE], scans)
            tiles = tiles and tiles.read(_near_fire(cubes, issued))  # of fires that only they saw
        return {name: tiles.added_to(cube) if tiles else cube for name, cube in cubes.items()}

    def _with_weather(self, cubes: Cubes, issued: pd.Timestamp) -> Cubes:
        """A region that the weather misses runs without it, unless it misses all."""
        if self.wind:
            return {name: assume_wind(cube, *self.wind) for name, cube in cubes.items()}
        if not _is_given(self.weather):
            return cubes
        try:
            weather = environment.weather_for(
                self.weather, issued, cubes.values(), self.date_format
            )
        except InputError as error:
            if not names_service(self.weather, "gfs"):
                raise
            log.warning(note := f"DEGRADED: no wind, as the weather is down. {error}")
            return {name: with_notes(cube, note) for name, cube in cubes.items()}
        windy, missed = {}, []
        for name, cube in cubes.items():
            try:
                windy[name] = add_weather(cube, weather)
            except CubeError as error:
                missed.append(error)
        if not windy:
            raise missed[0]
        if self.is_live and not any(wind_notes(cube, issued)[0] for cube in windy.values()):
            log.warning(note := "DEGRADED: no wind, as the weather that was given has run out.")
            return {name: with_notes(cube, note) for name, cube in cubes.items()}
        return {**cubes, **windy}

    def _tiles(self, cubes: Cubes, issued: pd.Timestamp) -> TileSet | None:
        if not _is_given(self.ground):
            return None
        return TileSet(self.ground).read(_near_fire(cubes, issued))  # type: ignore[arg-type]


def _near_fire(cubes: Cubes, issued: pd.Timestamp) -> list[Key]:
    return [key for cube in cubes.values() for key in environment.tiles_for(cube, issued - RECENT)]


def _is_given(source: object) -> bool:
    return source is not None and not names_service(source, "none")
