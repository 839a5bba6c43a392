"""The architectures that a model file may name. Loading never imports anything else."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from torch import nn

from wfxr.cube.windows.features import Feature
from wfxr.errors import ModelError
from wfxr.models.stage import DailyJoint, Forecaster, Reconstructor, Stage, Traits, is_built_in
from wfxr.models.windowed import WindowOutlook

Network = TypeVar("Network", bound=type[nn.Module])
Sizes = Mapping[str, Mapping[str, Any]]
Role = Literal["reconstructor", "forecaster", "joint", "outlook"]
STAGES = {stage.role: stage for stage in (Reconstructor, Forecaster, DailyJoint, WindowOutlook)}


@dataclass(frozen=True)
class Architecture:
    name: str
    stage: type[Stage]
    network: Callable[..., nn.Module]
    sizes: Sizes

    def build(self, settings: Mapping[str, Any], features: Sequence[Feature] = ()) -> Stage:
        """A stage with fresh weights. It keeps the defaulted settings too, so that a later
        change of a default leaves its file as it was.
        """
        parameters = list(inspect.signature(self.network).parameters.values())[1:]
        plain = (bool, int, float, str, list, tuple)
        defaults = {p.name: p.default for p in parameters if type(p.default) in plain}
        chosen = sorted({**defaults, **settings}.items())
        settings = {name: list(v) if isinstance(v, tuple) else v for name, v in chosen}
        channels = sum(len(feature.channels) for feature in features) + self.stage.fire_channels
        network = self.network(channels, **settings)
        return self.stage(self.name, settings, tuple(features), network, Traits.of(network))


ARCHITECTURES: dict[str, Architecture] = {}


def register(name: str, *, role: Role, sizes: Sizes | None = None) -> Callable[[Network], Network]:
    """Make a `torch.nn.Module` trainable, savable and loadable.

    `wfxr.models.stage.Traits` lists the attributes by which a network can say more of itself.

    Args:
        name: What `train` and model files call it.
        role: What it takes and returns, which is always logits. A reconstructor maps (batch,
            channels, y, x) to (batch, 1, y, x); its last two channels are visibility and visible
            fire. A forecaster maps (batch, day, channels, y, x) to (batch, lead, y, x); its last
            channel is fire. A joint network maps each day's fire, each day's hidden mask and the
            features, as (batch, channels, y, x), to the filled days and then the days ahead. An
            outlook network maps `OutlookDataset`'s inputs to (batch, horizon, y, x).
        sizes: Named settings. The class is built as `cls(channels, **sizes[size])`.

    Returns:
        A decorator for the class.

    Examples:
        >>> @wfxr.register("pointwise", role="reconstructor")
        ... class Pointwise(torch.nn.Conv2d):
        ...     def __init__(self, channels):
        ...         super().__init__(channels, 1, 1)
    """
    if role not in STAGES:
        raise ModelError(f"The role is one of {tuple(STAGES)}, not {role!r}.")
    return register_stage(name, STAGES[role], sizes)


def register_stage(
    name: str, stage: type[Stage], sizes: Sizes | None
) -> Callable[[Network], Network]:
    def add(cls: Network) -> Network:
        if name in ARCHITECTURES and is_built_in(ARCHITECTURES[name].network):
            raise ModelError(f"{name!r} is a built-in architecture; choose another name.")
        ARCHITECTURES[name] = Architecture(name, stage, cls, sizes or {"small": {}, "paper": {}})
        return cls

    return add


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise ModelError(
            f"There is no architecture {name!r}; there are {', '.join(sorted(ARCHITECTURES))}. "
            "For one of your own, first import the module that calls wfxr.register on it."
        )
    return ARCHITECTURES[name]
