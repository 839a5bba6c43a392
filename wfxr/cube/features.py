"""Turn a cube's variables into the channels that a network reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from wfxr.cube.bands import COVARIATES
from wfxr.cube.grid import Grid
from wfxr.cube.schema import NOT_COVARIATES, observed_until, standardise
from wfxr.errors import CubeError

# A cube's variables, each broadcastable to (..., time, y, x), plus `longitude`, `true_north`
# and `observed_until`.
Arrays = Mapping[str, np.ndarray]
Kind = Literal["continuous", "bearing", "axis", "classes", "solar_time", "missed_overpasses"]

# Local solar hours at which VIIRS may pass: about 01:30 and 13:30, give or take the swath's width
# and the spacing of its satellites.
OVERPASSES = np.add.outer([1.5, 13.5], [-1.0, -0.5, 0.0, 0.5, 1.0]).ravel()
RADIAN = np.pi / 180
SURVEY = 64  # pixels between the points at which longitude and true north are worked out


@dataclass(frozen=True)
class Feature:
    """One variable, and how it becomes channels. A missing value is 0 in all of them."""

    name: str
    kind: Kind = "continuous"
    mean: float = 0.0
    std: float = 1.0
    classes: tuple[int, ...] = ()
    units: str = ""

    @classmethod
    def of(cls, name: str, attrs: Mapping[Any, Any]) -> Feature:
        """The feature for a variable: by its `kind` or `flag_values`, or else its WSTS name."""
        if name in TIMING:
            return TIMING[name]
        attrs = {**COVARIATES.get(name, {}), **attrs}
        classes = tuple(int(value) for value in attrs.get("flag_values", ()))
        kind = attrs.get("kind", "classes" if classes else "continuous")
        if kind not in ("continuous", "bearing", "axis", "classes"):
            raise CubeError(f"{name} has kind={kind!r}: not continuous, bearing, axis or classes.")
        return cls(name, kind, classes=classes, units=str(attrs.get("units", "")))

    @property
    def required(self) -> bool:
        return self.name not in TIMING

    @property
    def channels(self) -> list[str]:
        suffixes = {
            "bearing": ["_sin", "_cos"],
            "solar_time": ["_sin", "_cos"],
            "axis": ["_sin"],
            "classes": [f"_{value}" for value in self.classes],
        }
        return [self.name + suffix for suffix in suffixes.get(self.kind, [""])]

    def encode(self, arrays: Arrays, out: np.ndarray) -> None:
        """Write the channels into `out`, which is (channel, ..., time, y, x) and zero."""
        if self.name not in arrays:
            return
        values = arrays[self.name]
        match self.kind:
            case "continuous":
                out[0] = values  # copied first, since arithmetic on a turned view is slow
                out -= self.mean
                out *= 1 / self.std
            case "bearing":  # from the grid's north, since that is what a network sees
                angle = np.add(values, arrays["true_north"], out=out[1])
                angle *= RADIAN
                np.sin(angle, out=out[0])
                np.cos(angle, out=out[1])
            case "axis":
                np.sin(np.multiply(values, RADIAN, out=out[0]), out=out[0])
            case "classes":
                values = np.ascontiguousarray(values)
                for channel, value in zip(out, self.classes, strict=True):
                    if (found := values == value).any():
                        channel[...] = found
            case "solar_time":  # only where fire is seen, so that a mask cannot leak
                seen = arrays["active_fire"] == 1
                lon = np.broadcast_to(arrays["longitude"], seen.shape)[seen]
                angle = np.radians(15 * values[seen] + lon)
                out[0][seen], out[1][seen] = np.sin(angle), np.cos(angle)
            case "missed_overpasses":
                if (values < 24).any():
                    out[0] = missed_overpasses(values, arrays["longitude"])
        if self.kind != "classes" and not np.isfinite(out).all():
            out[~np.isfinite(out)] = 0


TIMING = {
    "detection_time": Feature("detection_time", "solar_time"),
    "observed_until": Feature("observed_until", "missed_overpasses"),
}


def missed_overpasses(until: Any, longitude: Any) -> np.ndarray:
    """The share of a UTC day's overpasses that come after the UTC hour `until`."""
    late = [np.mod(hour - longitude / 15, 24) > until for hour in OVERPASSES.tolist()]
    return np.mean(late, axis=0, dtype="float32")


def encode(features: Sequence[Feature], arrays: Arrays, *, spare: int = 0) -> np.ndarray:
    """The features as (channel, ..., time, y, x), with `spare` empty channels at the end."""
    count = sum(len(feature.channels) for feature in features)
    out, start = np.zeros((count + spare, *arrays["active_fire"].shape), "float32"), 0
    for feature in features:
        stop = start + len(feature.channels)
        feature.encode(arrays, out[start:stop])
        start = stop
    return out


def encode_frames(features: Sequence[Feature], arrays: Arrays) -> np.ndarray:
    """The paper's Stage I input: the features, then visibility, then visible fire."""
    out, seen = encode(features, arrays, spare=2), np.isfinite(arrays["active_fire"])
    out[-2] = seen
    np.copyto(out[-1], arrays["active_fire"], where=seen)
    return out


def fit(features: Sequence[Feature], samples: Iterable[Arrays]) -> tuple[Feature, ...]:
    """Learn means, deviations and any unlisted classes, in one pass over the samples."""
    sums = {feature: np.zeros(3) for feature in features if feature.kind == "continuous"}
    found: dict[Feature, set[int]] = {
        feature: set() for feature in features if feature.kind == "classes" and not feature.classes
    }
    for arrays in samples if sums or found else ():
        for feature in (*sums, *found):
            values = arrays[feature.name]
            values = values[np.isfinite(values)].astype("float64")
            if feature in sums:
                sums[feature] += np.array([values.size, values.sum(), values @ values])
            else:
                found[feature].update(np.unique(values).astype(int).tolist())

    def fitted(feature: Feature) -> Feature:
        if feature in found:
            return replace(feature, classes=tuple(sorted(found[feature])))
        if feature not in sums or not sums[feature][0]:
            return feature
        mean, square = (sums[feature][1:] / sums[feature][0]).tolist()
        std = max(square - mean**2, 0) ** 0.5
        return replace(feature, mean=mean, std=std if std > 1e-6 * abs(mean) else 1.0)

    return tuple(map(fitted, features))


def geometry(grid: Grid) -> dict[str, np.ndarray]:
    """Each pixel's `longitude` and `true_north`, from a lattice anchored to the CRS's origin."""
    top, left = grid.origin
    rows, heights = np.unique((top + np.arange(grid.height)) // SURVEY, return_counts=True)
    cols, widths = np.unique((left + np.arange(grid.width)) // SURVEY, return_counts=True)
    surveyed = grid.orientation((rows[:, None] + 0.5) * SURVEY - top, (cols + 0.5) * SURVEY - left)
    return {
        name: values.astype("float32").repeat(widths, axis=1).repeat(heights, axis=0)[None]
        for name, values in zip(("longitude", "true_north"), surveyed, strict=True)
    }


def covariates_of(ds: xr.Dataset) -> list[str]:
    maps = (name for name, variable in ds.items() if {"y", "x"} <= set(variable.dims))
    return [str(name) for name in maps if name not in NOT_COVARIATES]


def encode_cube(ds: xr.Dataset, variables: Sequence[str | Feature] | None = None) -> xr.DataArray:
    """The cube as (time, channel, y, x). Variables given by name take the cube's statistics."""
    cube = standardise(ds)
    variables = covariates_of(cube) if variables is None else variables
    names = [item if isinstance(item, str) else item.name for item in variables]
    if missing := [name for name in names if name not in cube.variables and name not in TIMING]:
        raise CubeError(f"The cube lacks {', '.join(missing)}; it has {', '.join(map(str, cube))}.")
    features = [_described(cube, item) if isinstance(item, str) else item for item in variables]
    arrays = {name: cube[name].variable for name in ("active_fire", *names) if name in cube}
    arrays["observed_until"] = xr.Variable("time", observed_until(cube))
    arrays |= {key: xr.Variable(("y", "x"), a[0]) for key, a in geometry(Grid.of(cube)).items()}
    channels = [*(name for item in features for name in item.channels), "visibility", "fire"]
    encoded = xr.apply_ufunc(
        lambda *blocks: np.moveaxis(
            encode_frames(features, dict(zip(arrays, np.broadcast_arrays(*blocks), strict=True))),
            0,
            -1,
        ),
        *arrays.values(),
        output_core_dims=[["channel"]],
        dask="parallelized",
        output_dtypes=["float32"],
        dask_gufunc_kwargs={"output_sizes": {"channel": len(channels)}, "allow_rechunk": True},
        keep_attrs=False,
    )
    coords = {**cube.active_fire.coords, "channel": channels}
    return xr.DataArray(encoded, coords, name="features").transpose(..., "channel", "y", "x")


def _described(cube: xr.Dataset, name: str) -> Feature:
    feature = Feature.of(name, cube[name].attrs if name in cube else {})
    days = cube[name].data if feature.required else []
    return fit([feature], ({name: np.asarray(day)} for day in days))[0]
