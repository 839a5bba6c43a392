"""Turn a window's variables into the channels that a network reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wfxr.cube.clock import missed_overpasses
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.variables import ATTRS, Role, Variable
from wfxr.cube.windows.window import Window

RADIAN = np.pi / 180
STANDARDISED = ("continuous", "forcing")


@dataclass(frozen=True)
class Feature:
    """One variable, and how it becomes channels. A missing value is 0 in all of them.

    An optional one may be absent, or cover only a part, and the network is told where.
    """

    name: str
    kind: str = "continuous"  # an encoding from the table of variables, or "forcing"
    mean: float = 0.0
    std: float = 1.0
    classes: tuple[int, ...] = ()
    units: str = ""
    optional: bool = field(default=False, repr=False)  # a last channel then says where it is known

    @classmethod
    def of(cls, name: str, attrs: Mapping[Any, Any]) -> Feature:
        encoding, attrs = Variable.of(name, attrs).kind.encoding, {**ATTRS.get(name, {}), **attrs}
        classes = tuple(int(value) for value in attrs.get("flag_values", ()))
        return cls(name, encoding, classes=classes, units=str(attrs.get("units", "")))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Feature:
        """A feature from its fields, as JSON gives them back."""
        return cls(**{**fields, "classes": tuple(fields["classes"])})

    @property
    def required(self) -> bool:
        return not self.optional and self.is_covariate

    @property
    def is_covariate(self) -> bool:
        return self.kind not in ("solar_time", "missed_overpasses")

    @property
    def channels(self) -> list[str]:
        suffixes = {
            "bearing": ["_sin", "_cos"],
            "solar_time": ["_sin", "_cos"],
            "axis": ["_sin"],
            "classes": [f"_{value}" for value in self.classes],
            "forcing": [f"_{hours}h" for hours in HORIZONS],
        }
        known = ["_known"] if self.optional else []
        return [self.name + suffix for suffix in (*suffixes.get(self.kind, [""]), *known)]

    def encode(self, window: Window, out: np.ndarray) -> None:
        """Write the channels into `out`, which is (channel, day, y, x) and zero."""
        if self.kind == "forcing" and self.name in window.coarse.forcing:
            means = window.coarse.in_pixels(window.coarse.forcing[self.name])
            out[...] = np.nan_to_num((means - self.mean) / self.std)[:, None]
        if self.name not in window:
            return
        values = window[self.name]
        if self.optional:
            out[-1], out = np.isfinite(values), out[:-1]
        match self.kind:
            case "continuous":
                np.subtract(values, self.mean, out=out[0])
                out *= 1 / self.std
            case "bearing":  # from the grid's north, since that is what a network sees
                angle = np.add(values, window.true_north, out=out[1])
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
            case "solar_time":
                at = np.nonzero(window["active_fire"] == 1)
                longitude = np.broadcast_to(window.longitude, window.shape)[at]
                angle = np.radians(15 * window.at(self.name, *at) + longitude)
                out[0][at], out[1][at] = np.sin(angle), np.cos(angle)
            case "missed_overpasses":
                if (values < 24).any():
                    out[0] = missed_overpasses(values, window.longitude)
        if self.kind != "classes" and not np.isfinite(np.vdot(out, out)):  # the quickest check
            out[~np.isfinite(out)] = 0
        if self.is_covariate and window.variables[self.name].role is Role.OBSERVED:
            out *= np.isfinite(window["active_fire"])  # so that a user's own mask cannot leak


def encode(features: Sequence[Feature], window: Window, *, spare: int = 0) -> np.ndarray:
    """The features as (channel, day, y, x), with `spare` empty channels at the end."""
    count = sum(len(feature.channels) for feature in features)
    out, start = np.zeros((count + spare, *window.shape), "float32"), 0
    for feature in features:
        stop = start + len(feature.channels)
        feature.encode(window, out[start:stop])
        start = stop
    return out


def frame_channels(features: Sequence[Feature]) -> list[str]:
    """The names of the channels that `encode_frames` gives."""
    return [*(name for feature in features for name in feature.channels), "visibility", "fire"]


def encode_frames(features: Sequence[Feature], window: Window) -> np.ndarray:
    """The paper's Stage I input: the features, then visibility, then visible fire."""
    out, seen = encode(features, window, spare=2), np.isfinite(window["active_fire"])
    out[-2] = seen
    np.copyto(out[-1], window["active_fire"], where=seen)
    return out


def fit(
    features: Sequence[Feature], samples: Iterable[Mapping[str, np.ndarray]]
) -> tuple[Feature, ...]:
    """Learn means, deviations and any unlisted classes, in one pass over the samples."""
    sums = {feature: np.zeros(3) for feature in features if feature.kind in STANDARDISED}
    unlisted = [f for f in features if f.kind == "classes" and not f.classes]
    found: dict[Feature, set[int]] = {feature: set() for feature in unlisted}
    for arrays in samples if sums or found else ():
        for feature in (*sums, *found):
            values = arrays.get(feature.name, np.zeros(0))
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
