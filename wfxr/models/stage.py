"""A network together with all that is needed to use it on real data."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube import features as encoding
from wfxr.cube.features import Arrays, Feature
from wfxr.errors import ModelError
from wfxr.models.registry import Role, architecture

TILE = 64  # pixels: the size of training windows, and of the tiles that most networks run on

_MOVING = threading.Lock()
_DEVICES: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()


@dataclass(frozen=True)
class Traits:
    """What a network may say of itself, in attributes of these names."""

    history: int = 5  # days that a forecaster reads
    leads: int = 1  # days ahead that it forecasts
    takes_unseen: bool = False  # whether a forecaster may be given unseen pixels
    focal: bool = True  # focal loss, or else cross-entropy
    halo: int | None = None  # pixels of context that make tiling exact; None for blended tiles
    cell: int = 1  # the stride of its coarsest level, if it has a halo
    always_samples: bool = False  # whether `sample(x, noise)` stands in for `forward`
    filled: int = 1  # days that it reconstructs at once
    context_days: int = 0  # days on which a joint network reads the features


@dataclass(frozen=True, eq=False)
class Stage:
    architecture: str
    settings: Mapping[str, Any]
    features: tuple[Feature, ...]
    network: nn.Module
    pixel_size: float | None = None  # metres; None suits any
    calibration: tuple[tuple[float, float, float], ...] = ()  # for each output; see `calibrate`
    threshold: float = 0.5
    trained_on: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def build(
        cls, name: str, settings: Mapping[str, Any], features: Sequence[Feature] = (), **more: Any
    ) -> Stage:
        """A stage with fresh weights."""
        spec = architecture(name)
        channels = sum(len(feature.channels) for feature in features)
        channels += {"reconstructor": 2, "forecaster": 1, "joint": 0}[spec.role]
        return cls(name, dict(settings), tuple(features), spec.build(channels, **settings), **more)

    @cached_property
    def role(self) -> Role:
        return architecture(self.architecture).role

    @cached_property
    def traits(self) -> Traits:
        said = {f.name: getattr(self.network, f.name, f.default) for f in fields(Traits)}
        said |= {"history": 1, "leads": 0} if self.role == "reconstructor" else {}
        said |= {"filled": 0} if self.role == "forecaster" else {}
        return Traits(**said)  # type: ignore[arg-type]

    @property
    def variables(self) -> list[str]:
        """The maps that it reads, whether required or not."""
        names = (feature.name for feature in self.features if feature.name != "observed_until")
        return ["active_fire", *names]

    @property
    def inputs(self) -> int:
        """The channels of a joint network's input."""
        channels = sum(len(feature.channels) for feature in self.features)
        return 2 * self.traits.history + channels * self.traits.context_days

    def encode(self, arrays: Arrays) -> np.ndarray:
        """One sample's input from its `history` days of arrays, each (time, y, x)."""
        fire = arrays["active_fire"]
        if self.role == "reconstructor":
            return encoding.encode_frames(self.features, arrays)[:, 0]
        if self.role == "forecaster":
            x = encoding.encode(self.features, arrays, spare=1)
            np.fmax(fire, 0, out=x[-1])
            return x.swapaxes(0, 1)
        recent = {name: array[-self.traits.context_days :] for name, array in arrays.items()}
        context = encoding.encode(self.features, recent).reshape(-1, *fire.shape[1:])
        return np.concatenate([np.fmax(fire, 0), np.isnan(fire), context], dtype="float32")

    def logits(self, x: Tensor, noise: Tensor | None = None, **more: Tensor) -> Tensor:
        """The filled days, then the days ahead: (batch, output, y, x).

        With uniform `noise`, (batch, 2, y, x), a network that can sample does so.
        """
        sample = getattr(self.network, "sample", None)
        logits = sample(x, noise) if sample and noise is not None else self.network(x, **more)
        expected = (len(x), self.traits.filled + self.traits.leads, *x.shape[-2:])
        if logits.shape != expected:
            raise ModelError(
                f"{self.architecture} returned the shape {tuple(logits.shape)}, not {expected}."
            )
        return logits.float()

    def calibrate(self, logits: Tensor, outputs: slice = slice(None)) -> Tensor:
        """Beta calibration: the probability's logit is a log(p) - b log(1 - p) + c."""
        if self.calibration:
            a, b, c = logits.new_tensor(self.calibration[outputs]).T[..., None, None]
            logits = a * logits + (b - a) * F.softplus(logits) + c
        return logits.sigmoid()

    def predict(
        self,
        x: np.ndarray,
        noise: np.ndarray | None = None,
        outputs: slice = slice(None),
        **more: np.ndarray,
    ) -> np.ndarray:
        """Calibrated probabilities for a batch, worked out on the GPU if there is one."""
        device = self._ready()
        # TF32 would make the result depend on the shape of the batch.
        precise = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.inference_mode(), precise if device == "cuda" else nullcontext():
            draws = None if noise is None else torch.as_tensor(noise, device=device)
            extras = {name: torch.as_tensor(value, device=device) for name, value in more.items()}
            logits = self.logits(channels_last(torch.as_tensor(x, device=device)), draws, **extras)
            return self.calibrate(logits[:, outputs], outputs).cpu().numpy()

    def _ready(self) -> str:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        with _MOVING:
            if self.network.training or _DEVICES.get(self.network) != device:
                self.network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
                _DEVICES[self.network] = device
        return device


def channels_last(x: Tensor) -> Tensor:
    """The memory layout in which convolutions run fastest."""
    return x.movedim(-3, -1).contiguous().movedim(-1, -3)
