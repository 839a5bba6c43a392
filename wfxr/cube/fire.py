"""A fire that has not been read yet: the common ground of readers, training and evaluation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from wfxr.cube.features import covariates_of
from wfxr.cube.grid import Grid
from wfxr.cube.schema import DIMS, FIRE_ATTRS, UNTIL_ATTRS, observed_until, standardise

# Given variable names and in-range slices of days, rows and columns: float32 (time, band, y, x).
Reader = Callable[[Sequence[str], slice, slice, slice], np.ndarray]
CHUNK = 1024  # pixels


@dataclass(frozen=True, eq=False)
class Fire:
    """A named cube on disk or in a table, from which any window can be read without Dask."""

    name: str
    year: int
    grid: Grid
    days: pd.DatetimeIndex
    variables: Mapping[str, Mapping[str, Any]]  # name to attributes
    read: Reader
    observed_until: Mapping[pd.Timestamp, float] = field(default_factory=dict)  # where under 24
    attrs: Mapping[str, Any] = field(default_factory=dict)
    lost: Collection[pd.Timestamp] = ()  # days with detections missing, which are never targets

    @classmethod
    def from_cube(cls, ds: xr.Dataset, *, name: str, year: int | None = None) -> Fire:
        cube = standardise(ds)
        names = [key for key in FIRE_ATTRS if key in cube] + covariates_of(cube)
        days = pd.DatetimeIndex(cube["time"].values)
        return cls(
            name,
            year or days[len(days) // 2].year,
            Grid.of(cube),
            days,
            {key: cube[key].attrs for key in names},
            _CubeReader(cube),
            {d: h for d, h in zip(days, observed_until(cube).tolist(), strict=True) if h < 24},
            cube.attrs,
        )

    @property
    def hours_observed(self) -> np.ndarray:
        return np.array([self.observed_until.get(day, 24) for day in self.days], "float32")

    @property
    def whole_days(self) -> np.ndarray:
        return (self.hours_observed == 24) & ~self.days.isin(self.lost)

    def stack(self, names: Sequence[str], *, before: int = 0, after: int = 0) -> xr.Variable:
        """The variables as a lazy (time, band, y, x), with unseen days before and after."""
        lazy = indexing.LazilyIndexedArray(_Stack(self, list(names), before, after))
        return xr.Variable(("time", "band", "y", "x"), lazy)

    def cube(self) -> xr.Dataset:
        """The fire cube, on Dask."""
        ds = xr.Dataset(coords={"time": self.days.values}, attrs=dict(self.attrs))
        names = [name for name in self.variables if name != "first_detection_time"]
        # Reading the fire leaves the covariates on disk; covariates share one read.
        for group in ([n for n in names if (n in FIRE_ATTRS) == fire] for fire in (True, False)):
            if group:
                stack = self.stack(group).chunk({"time": 1, "y": CHUNK, "x": CHUNK}).data
                for band, name in enumerate(group):
                    ds[name] = DIMS, stack[:, band], dict(self.variables[name])
                    _ORIGINS[ds[name].data.name] = self
        if self.observed_until:
            ds.coords["observed_until"] = "time", self.hours_observed, UNTIL_ATTRS
        return self.grid.label(ds)

    def __repr__(self) -> str:
        return (
            f"<Fire {self.name}: {self.days[0]:%Y-%m-%d} to {self.days[-1]:%Y-%m-%d}, "
            f"{self.grid.height} x {self.grid.width} pixels, {len(self.variables)} variables>"
        )


# A Dask array's name changes with any change to its values, so a name found here is proof that the
# array still is what the fire's reader gives.
_ORIGINS: WeakValueDictionary[str, Fire] = WeakValueDictionary()


def origin_of(cube: xr.Dataset, names: Sequence[str]) -> Fire | None:
    """The fire that these variables were opened from, if they have not been touched since."""
    origins = {_ORIGINS.get(getattr(cube[name].data, "name", "")) for name in names}
    return origins.pop() if len(origins) == 1 else None


class Fires(Sequence[Fire]):
    """A collection of fires, indexed by position or name. No pixel is read until it is needed."""

    def __init__(self, fires: Sequence[Fire] | Iterator[Fire] = ()) -> None:
        self._fires = tuple(fires)

    @overload
    def __getitem__(self, key: int | str) -> Fire: ...
    @overload
    def __getitem__(self, key: slice) -> Fires: ...
    def __getitem__(self, key: int | str | slice) -> Fire | Fires:
        if isinstance(key, str):
            return {fire.name: fire for fire in self._fires}[key]
        return Fires(self._fires[key]) if isinstance(key, slice) else self._fires[key]

    def __len__(self) -> int:
        return len(self._fires)

    def __add__(self, other: Sequence[Fire]) -> Fires:
        return Fires([*self, *other])

    @property
    def years(self) -> list[int]:
        return sorted({fire.year for fire in self})

    def filter(
        self, keep: Callable[[Fire], bool] | None = None, *, years: Sequence[int] | None = None
    ) -> Fires:
        """The fires of the given years that pass the test `keep`."""
        of_years = (fire for fire in self if years is None or fire.year in years)
        return Fires(filter(keep, of_years))

    def to_dataframe(self) -> pd.DataFrame:
        columns = ["name", "year", "first_day", "last_day", "height", "width"]
        rows = [(f.name, f.year, f.days[0], f.days[-1], *f.grid.shape) for f in self]
        return pd.DataFrame(rows, columns=columns).set_index("name")

    def __repr__(self) -> str:
        return f"<Fires: {len(self)}>\n{self.to_dataframe().to_string(max_rows=10)}"


class _Stack(BackendArray):
    def __init__(self, fire: Fire, names: list[str], before: int, after: int) -> None:
        self.fire, self.names, self.before, self.days = fire, names, before, len(fire.days)
        self.shape = (before + self.days + after, len(names), *fire.grid.shape)
        self.dtype = np.dtype("float32")

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._get)

    def _get(self, key: tuple[Any, ...]) -> np.ndarray:
        days, bands, rows, cols = (
            slice(*k.indices(size)[:2]) if isinstance(k, slice) else slice(k, k + 1)
            for k, size in zip(key, self.shape, strict=True)
        )
        shape = [max(span.stop - span.start, 0) for span in (days, bands, rows, cols)]
        start, stop = days.start - self.before, days.stop - self.before
        real = slice(max(start, 0), min(stop, self.days))
        if real == slice(start, stop) and all(shape):
            block = self.fire.read(self.names[bands], real, rows, cols)
        else:
            block = np.full(shape, np.nan, "float32")
            if real.start < real.stop and all(shape):
                part = self.fire.read(self.names[bands], real, rows, cols)
                block[real.start - start : real.stop - start] = part
        return block[tuple(slice(None, None, k.step) if isinstance(k, slice) else 0 for k in key)]


@dataclass(frozen=True, eq=False)
class _CubeReader:
    cube: xr.Dataset

    def __call__(self, names: Sequence[str], days: slice, rows: slice, cols: slice) -> np.ndarray:
        window = {"time": days, "y": rows, "x": cols}
        parts = [self.cube.variables[name].isel(window, missing_dims="ignore") for name in names]
        shape = [span.stop - span.start for span in window.values()]
        return np.stack([np.broadcast_to(p.values, shape) for p in parts], axis=1, dtype="float32")
