"""Cubes that have not been read yet: the common ground of readers, training and evaluation."""

from __future__ import annotations

import multiprocessing
from collections import UserList
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import day_numbers
from wfxr.cube.detections import VIIRS, Detections, table_of
from wfxr.cube.environment.environment import Environment, tables_of
from wfxr.cube.environment.forcing import Forcing, forcing_of
from wfxr.cube.environment.geostationary import geostationary_rows
from wfxr.cube.gridding import ROW_MAPS, VIEWS, detections_in, views_of
from wfxr.cube.schema import DIMS, as_seen, standardise
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.cube.sparse import SparseMaps, sparse_source
from wfxr.cube.variables import (
    ATTRS,
    COVERAGE,
    DETECTIONS,
    ENVIRONMENT,
    Role,
    Variable,
    variables_of,
)
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.window import Window

# Given names, and slices of days, rows and columns that lie inside the fire: a (day, y, x) each.
Reader = Callable[[Sequence[str], slice, slice, slice], Mapping[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class LazyCube:
    """A named cube on disk or in a table, from which any window can be read without Dask."""

    name: str
    year: int
    grid: Grid
    days: pd.DatetimeIndex
    variables: Mapping[str, Mapping[str, Any]]  # the name and attributes of each map
    read: Reader
    coverage: Mapping[str, np.ndarray] = field(default_factory=dict)  # one number a day each
    attrs: Mapping[str, Any] = field(default_factory=dict)
    lost: Collection[pd.Timestamp] = ()  # days with detections missing, which are never targets
    weather: xr.Dataset | None = None
    tables: xr.Dataset = field(default_factory=xr.Dataset)  # its detections, imagery and scans

    @classmethod
    def from_table(
        cls,
        name: str,
        year: int,
        grid: Grid,
        days: pd.DatetimeIndex,
        unseen: np.ndarray,
        **facts: Any,
    ) -> LazyCube:
        """A cube whose maps are views of the detections in `tables`, and of the `unseen` days."""
        maps = views_of(facts["tables"], grid, days, unseen[:, None])
        return cls(name, year, grid, days, {key: ATTRS[key] for key in maps}, Layers(maps), **facts)

    @classmethod
    def from_cube(cls, ds: xr.Dataset, *, name: str, year: int | None = None) -> LazyCube:
        cube = as_seen(standardise(ds))
        days, names = cube.indexes["time"], variables_of(cube).keys() - {"static_source"}
        maps = [str(key) for key in cube.variables if key in names and "x" in cube[key].dims]
        coverage = {key: np.broadcast_to(cube[key], len(days)) for key in names.difference(maps)}
        layers = {key: sparse_source(cube[key].data) or cube.variables[key] for key in maps}
        described = {key: cube[key].attrs for key in maps}
        year = year or days[len(days) // 2].year
        lazy = cls(name, year, Grid.of(cube), days, described, Layers(layers), coverage, cube.attrs)
        return replace(lazy, weather=forcing_of(cube), tables=tables_of(cube))

    @cached_property
    def day_numbers(self) -> range:
        first = int(day_numbers(self.days[:1])[0])
        return range(first, first + len(self.days))

    @cached_property
    def hours_trusted(self) -> np.ndarray:
        """For each day, the UTC hour up to which it may serve as the truth."""
        until = np.nan_to_num(self.coverage.get("observed_until", 24.0), nan=24)
        if "observed_until" in self.variables:
            everywhere = (slice(0, size) for size in (len(self.days), *self.grid.shape))
            until = self.read(["observed_until"], *everywhere)["observed_until"].min(axis=(1, 2))
        until = np.where(self.coverage.get("missing_overpass", 0) > 0, 0, until)
        return np.where(self.days.isin(self.lost), 0, until).astype("float32")

    @property
    def whole_days(self) -> np.ndarray:
        return self.hours_trusted == 24

    @cached_property
    def environment(self) -> Environment:
        return Environment.of(self.grid, self.weather, self.tables)

    @property
    def forcing(self) -> Forcing | None:
        return self.environment.forcing

    @cached_property
    def detections(self) -> Detections:
        """VIIRS's rows, as far as its maps show them."""
        table, days = Detections.of(table_of(self.tables), self.grid), self.day_numbers
        names = [name for name in ROW_MAPS if name in self.variables]
        if maps := self.sparse_views:
            return detections_in({name: maps[name] for name in names}, days, self.grid, table)
        parts = []
        for day in range(len(days)):
            own = [name for name in names if name != "burn_day" or day == 0]
            shown = self.day_maps(own, day)
            parts.append(detections_in(shown, days[day : day + 1], self.grid, table))
        return Detections.join(parts)

    @cached_property
    def geostationary(self) -> Detections:
        return geostationary_rows(table_of(self.tables), self.grid)

    @cached_property
    def has_table(self) -> bool:
        """Whether the cube came as rows, and not as maps."""
        table = table_of(self.tables)
        return table is not None and VIIRS in table["acq_sensor"].values

    @property
    def sparse_views(self) -> dict[str, SparseMaps]:
        """The cube's views of its detections, if they are all sparse; otherwise none."""
        maps = self.read.maps if isinstance(self.read, Layers) else {}
        views = {name: maps.get(name) for name in VIEWS if name in self.variables}
        return views if all(isinstance(view, SparseMaps) for view in views.values()) else {}  # type: ignore[return-value]

    @cached_property
    def table(self) -> dict[str, Variable]:
        """The cube's rows of the table of variables."""
        described = {**COVERAGE, **self.variables}
        table = {name: Variable.of(name, attrs) for name, attrs in described.items()}
        return {**(self.forcing.variables if self.forcing else {}), **table}

    def day_maps(self, names: Sequence[str], day: int) -> Mapping[str, np.ndarray]:
        """The named variables over the whole grid, on a day that is counted from the first."""
        return self.read(names, slice(day, day + 1), *self.grid.box.within(self.grid.box))

    def with_maps(self, maps: xr.Dataset) -> LazyCube:
        """The cube with further variables on its grid, or others in place of its own."""
        new = {str(name): layer.variable for name, layer in maps.items()}
        variables = {**self.variables, **{name: layer.attrs for name, layer in new.items()}}
        if isinstance(self.read, Layers):
            return replace(self, variables=variables, read=Layers({**self.read.maps, **new}))
        return replace(self, variables=variables, read=partial(_read_both, self.read, Layers(new)))

    def window(self, names: Iterable[str], days: range, box: Box, issued: float) -> Window:
        """A window of the named variables that it has. Beyond its days and box, all is unseen."""
        names, own = list(names), self.day_numbers
        first = min(max(days.start, own.start), own.stop - 1)
        known = range(first, max(min(days.stop, own.stop), first + 1))
        span, inside = slice(first - own.start, known.stop - own.start), box & self.grid.box
        maps = [name for name in names if name in self.variables]
        layers = dict(self.read(maps, span, *inside.within(self.grid.box)))
        by_day = {**self.coverage, "trusted_until": self.hours_trusted}
        for name in by_day.keys() & names:
            layers[name] = by_day[name][span, None, None].astype("float32")
        coarse = CoarseFields.of(self.grid.over(box), self.forcing, issued).crop(inside)
        window = Window(layers, self.table, known, inside, issued, self.environment, coarse)
        if DETECTIONS in names:
            rows = self.detections.until(24 * days.stop)
            window = replace(window, detections=rows.within(inside))
        if ENVIRONMENT in names:
            window = replace(window, geostationary=self.geostationary.on(days).within(inside))
        return window.crop(box, days)

    def cube(self) -> xr.Dataset:
        """Open the fire.

        Returns:
            Its cube, on Dask.

        Examples:
            >>> wfxr.open_fires(wfxr.simulate(days=3, size=32))[0].cube().active_fire.shape
            (3, 32, 32)
        """
        ds = xr.Dataset(coords={"time": self.days.values}, attrs=dict(self.attrs))
        if isinstance(self.read, Layers):
            arrays = {name: self.read.on_dask(name) for name in self.variables}
        else:  # reading the fire leaves the covariates on disk; covariates share one read
            observed = [n for n in self.variables if self.table[n].role is Role.OBSERVED]
            arrays = _on_dask(self, observed)
            arrays |= _on_dask(self, [name for name in self.variables if name not in observed])
        for name, attrs in self.variables.items():
            data = arrays[name]
            data = data[0] if name == "burn_day" and data.ndim == 3 else data
            ds[name] = DIMS[-data.ndim :], data, dict(attrs)
        for name, values in self.coverage.items():
            ds.coords[name] = "time", values.astype("float32"), COVERAGE[name]
        if self.weather is not None:
            ds = ds.merge(self.weather, compat="override")
        return self.grid.label(ds.assign_coords(self.tables.coords))

    def __repr__(self) -> str:
        days = f"{self.days[0]:%Y-%m-%d} to {self.days[-1]:%Y-%m-%d}"
        size = f"{self.grid.height} x {self.grid.width} pixels"
        return f"<LazyCube {self.name}: {days}, {size}, {len(self.variables)} variables>"


@dataclass(frozen=True, eq=False)
class Layers:
    """A reader of maps that are sparse, or that xarray holds."""

    maps: Mapping[str, SparseMaps | xr.Variable]

    def __call__(
        self, names: Sequence[str], days: slice, rows: slice, cols: slice
    ) -> dict[str, np.ndarray]:
        found = {}
        for name in names:
            maps = self.maps[name]
            if isinstance(maps, SparseMaps):
                found[name] = maps[days if len(maps) > 1 else slice(1), rows, cols]
            else:
                # A forked loader worker inherits Dask's pool without its threads.
                scheduler = "synchronous" if multiprocessing.parent_process() else None
                cut = maps.isel(time=days, y=rows, x=cols, missing_dims="ignore")
                part = (cut.compute(scheduler=scheduler) if cut.chunks else cut).values
                found[name] = part.astype("float32", copy=False)[(None,) * (3 - part.ndim)]
        return found

    def on_dask(self, name: str) -> da.Array:
        maps = self.maps[name]
        if isinstance(maps, SparseMaps):
            return maps.to_dask()
        return maps.chunk({dim: 1 if dim == "time" else CHUNK for dim in maps.dims}).data


def _read_both(read: Reader, more: Layers, names: Sequence[str], *spans: slice) -> dict:
    own = [name for name in names if name not in more.maps]
    maps = more([name for name in names if name in more.maps], *spans)
    return {**(read(own, *spans) if own else {}), **maps}


def _on_dask(fire: LazyCube, names: list[str]) -> dict[str, da.Array]:
    shape = len(names), len(fire.days), *fire.grid.shape
    chunks = da.core.normalize_chunks((-1, 1, CHUNK, CHUNK), shape)
    key = f"fire-{tokenize(fire.read, names, fire.days, fire.grid)}"
    meta = np.empty((0, 0, 0, 0), "float32")
    stack = da.map_blocks(_read_chunk, fire.read, tuple(names), name=key, chunks=chunks, meta=meta)
    return {name: stack[band] for band, name in enumerate(names)}


def _read_chunk(read: Reader, names: Sequence[str], block_info: Any) -> np.ndarray:
    _, *spans = (slice(*span) for span in block_info[None]["array-location"])
    maps = read(names, *spans)
    return np.stack(np.broadcast_arrays(*(maps[name] for name in names)))


class Fires(UserList[LazyCube]):
    """A collection of fires, indexed by position or name. No pixel is read until it is needed.

    Examples:
        >>> fires = wfxr.open_fires([wfxr.simulate(seed, days=3, size=32) for seed in (0, 1)])
        >>> fires.years, fires["simulated_1"].name
        ([2021], 'simulated_1')
    """

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return {fire.name: fire for fire in self.data}[key]
        return super().__getitem__(key)

    @property
    def years(self) -> list[int]:
        """The years that the fires belong to, in order."""
        return sorted({fire.year for fire in self})

    def filter(
        self, keep: Callable[[LazyCube], bool] | None = None, *, years: Sequence[int] | None = None
    ) -> Fires:
        """Choose some of the fires.

        Args:
            keep: A test that each must pass.
            years: The years that they must belong to.

        Returns:
            Those that pass both.

        Examples:
            >>> fires = wfxr.open_fires([wfxr.simulate(days=n, size=32) for n in (3, 6)])
            >>> len(fires.filter(lambda fire: len(fire.days) > 4, years=[2021]))
            1
        """
        of_years = (fire for fire in self if years is None or fire.year in years)
        return Fires(filter(keep, of_years))

    def to_dataframe(self) -> pd.DataFrame:
        """List the fires.

        Returns:
            Each one's year, first and last day, height and width, by name.

        Examples:
            >>> int(wfxr.open_fires(wfxr.simulate(size=32)).to_dataframe().height.iloc[0])
            32
        """
        columns = ["name", "year", "first_day", "last_day", "height", "width"]
        rows = [(f.name, f.year, f.days[0], f.days[-1], *f.grid.shape) for f in self]
        return pd.DataFrame(rows, columns=columns).set_index("name")

    def __repr__(self) -> str:
        return f"<Fires: {len(self)}>\n{self.to_dataframe().to_string(max_rows=10)}"
