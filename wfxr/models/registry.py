"""The architectures that a model file may name. Loading never imports anything else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from torch import nn

from wfxr.errors import ModelError

Role = Literal["reconstructor", "forecaster", "joint"]
Network = TypeVar("Network", bound=type[nn.Module])


@dataclass(frozen=True)
class Architecture:
    name: str
    role: Role
    build: Callable[..., nn.Module]
    sizes: Mapping[str, Mapping[str, Any]]


ARCHITECTURES: dict[str, Architecture] = {}


def register(
    name: str, *, role: Role, sizes: Mapping[str, Mapping[str, Any]] | None = None
) -> Callable[[Network], Network]:
    """Make a `torch.nn.Module` trainable, savable and loadable under `name`.

    The class is built as `cls(channels, **sizes[size])`, and returns logits:

    - a reconstructor maps (batch, channels, y, x) to (batch, 1, y, x); its last two channels
      are visibility and visible fire;
    - a forecaster maps (batch, day, channels, y, x) to (batch, lead, y, x); its last channel is
      fire.

    `wfxr.models.stage.Traits` lists the attributes by which a network can say more of itself.
    """
    if role not in get_args(Role):
        raise ModelError(f"The role is one of {get_args(Role)}, not {role!r}.")

    def add(cls: Network) -> Network:
        if name in ARCHITECTURES and ARCHITECTURES[name].build.__module__.startswith("wfxr."):
            raise ModelError(f"{name!r} is a built-in architecture; choose another name.")
        ARCHITECTURES[name] = Architecture(name, role, cls, sizes or {"small": {}, "paper": {}})
        return cls

    return add


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise ModelError(
            f"There is no architecture {name!r}; there are {', '.join(sorted(ARCHITECTURES))}. "
            "For one of your own, first import the module that calls wfxr.register on it."
        )
    return ARCHITECTURES[name]
