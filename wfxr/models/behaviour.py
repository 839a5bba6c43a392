"""What a user's network computes, as far as its code and its answer to a fixed input can tell."""

import builtins
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import replace
from inspect import isclass, isfunction
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import nn

from wfxr.cube.noise import uniform
from wfxr.models.contract import TILE
from wfxr.models.stage import Stage

SAMPLES = 64  # logits that are kept
TOLERANCE = 1e-3  # of their spread, which is well above the rounding of another processor
PLAIN = (bool, int, float, str, bytes, type(None))
LIBRARIES = tuple(sysconfig.get_paths()[key] for key in ("stdlib", "purelib"))


def probe(stage: Stage) -> list[float]:
    """Some of its logits for an input of noise, which is the same in every release."""
    shape = 1, *stage.input_shape, TILE, TILE
    x = 4 * uniform(np.arange(np.prod(shape))).reshape(shape) - 2
    with torch.random.fork_rng(devices=[]), replace(stage, device="cpu").running() as (running, _):
        torch.default_generator.manual_seed(0)
        logits = running.logits(torch.from_numpy(x)).flatten().numpy()
    chosen = (uniform(1, np.arange(SAMPLES)) * len(logits)).astype(int)
    return np.nan_to_num(logits[chosen], posinf=0, neginf=0).tolist()


def agrees(stage: Stage, saved: list[float]) -> bool:
    return np.allclose(probe(stage), saved, 1e-4, TOLERANCE * np.ptp(saved) + 1e-5)


def code_of(network: nn.Module) -> list[Any]:
    """Its layers' settings, their methods, and the functions and constants that those name."""
    facts: list[Any] = []
    seen: set[int] = set()
    torchs = vars(nn.Module())
    for module in network.modules():
        own = {name: value for name, value in vars(module).items() if name not in torchs}
        facts += [*_facts(type(module), seen), *_facts(own, seen)]
    return facts


def _facts(thing: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(thing, PLAIN):
        yield thing
    elif isinstance(thing, list | tuple | dict):
        for part in thing.items() if isinstance(thing, dict) else thing:
            yield from _facts(part, seen)
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_names, *_facts(thing.co_consts, seen))
    else:
        yield getattr(thing, "__name__", type(thing).__name__)
        if id(thing) not in seen and _is_the_users(thing):
            seen.add(id(thing))
            yield from _facts(_parts_of(thing), seen)


def _is_the_users(thing: Any) -> bool:
    """Whether it is a class or a function that no installed library holds."""
    module = sys.modules.get(getattr(thing, "__module__", ""))
    is_installed = str(getattr(module, "__file__", "")).startswith(LIBRARIES) or module is builtins
    return (isclass(thing) or isfunction(thing)) and not is_installed


def _parts_of(thing: Any) -> list[Any]:
    if isclass(thing):
        members = (value for name, value in vars(thing).items() if name != "__slotnames__")
        return [thing.__bases__, *(getattr(m, "__func__", getattr(m, "fget", m)) for m in members)]
    named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
    return [
        thing.__code__,
        thing.__defaults__,
        [v for v in named if not isinstance(v, list | dict)],
    ]
