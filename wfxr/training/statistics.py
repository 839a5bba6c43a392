"""The features that some fires are encoded with, and their statistics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wfxr.cube.fire import LazyCube
from wfxr.cube.variables import Role, is_covariate
from wfxr.cube.windows import features as encoding
from wfxr.cube.windows.features import Feature
from wfxr.errors import InputError


def fitted(
    fires: Sequence[LazyCube], variables: Sequence[str] | None, kept: Sequence[Feature] = ()
) -> tuple[Feature, ...]:
    """The kept features as they are, then the new ones, with the training fires' statistics."""
    shared = [name for name in fires[0].variables if all(name in f.variables for f in fires)]
    weather = {name: f.weather[name] for f in fires if f.forcing for name in f.forcing.fields}  # type: ignore[index]
    if variables is None:
        entries = {name: fires[0].table[name] for name in filter(is_covariate, shared)}
        variables = [name for name, entry in entries.items() if not entry.is_observed]
    known = {"active_fire", *(feature.name for feature in kept)}
    names = [name for name in variables if name not in known]
    forcing = [name for name in names if name in weather and name not in shared]
    maps = [_feature(fires, name) for name in names if name not in forcing]
    check_covariates(fires, [*kept, *maps])
    fields = [replace(Feature.of(name, weather[name].attrs), kind="forcing") for name in forcing]
    days = _days(fires, [feature.name for feature in maps if feature.is_covariate])
    forecasts = {name: weather[name].values for name in forcing}
    return *kept, *encoding.fit(maps, days), *encoding.fit(fields, [forecasts])


def _feature(fires: Sequence[LazyCube], name: str) -> Feature:
    """A variable that only some of the fires have is optional."""
    having = [fire.variables[name] for fire in fires if name in fire.variables]
    feature = Feature.of(name, having[0] if having else {})
    return replace(feature, optional=0 < len(having) < len(fires))


def pixel_size(fires: Sequence[LazyCube]) -> float:
    sizes = {round(size, 3) for fire in fires for size in (fire.grid.dx, fire.grid.dy)}
    if len(sizes) > 1:
        raise InputError(f"The fires have pixels of different sizes: {sorted(sizes)}.")
    return sizes.pop()


def check_covariates(fires: Sequence[LazyCube], features: Sequence[Feature]) -> None:
    needed = [f.name for f in features if f.required and f.kind != "forcing"]
    for fire in fires:
        if missing := [name for name in needed if name not in fire.variables]:
            has = ", ".join(fire.variables)
            raise InputError(f"{fire.name} lacks {', '.join(missing)}; it has {has}.")


def _days(fires: Sequence[LazyCube], names: list[str]) -> Iterator[Mapping[str, np.ndarray]]:
    """Every day of every fire. A covariate that most of them lack is refused at the end."""
    days, empty = 0, Counter[str]()
    for fire in fires:
        own = [name for name in names if name in fire.variables]
        always_known = [name for name in own if fire.table[name].role is not Role.OBSERVED]
        for day in range(len(fire.days)):
            maps = fire.day_maps(own, day)
            yield maps
            days += 1
            empty.update(name for name in always_known if np.isnan(maps[name]).all())
    for name, count in empty.items():
        if count > days / 2:
            raise InputError(
                f"{name} is missing on {count:,} of the {days:,} days, so a model would learn "
                "little from it. Fill it in, or leave it out with --variable (variables=)."
            )
