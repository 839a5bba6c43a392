"""A network together with all that is needed to use it on real data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube.noise import uniform
from wfxr.cube.variables import DETECTIONS
from wfxr.cube.windows import features as encoding
from wfxr.cube.windows.features import Feature
from wfxr.cube.windows.window import Window
from wfxr.errors import ModelError
from wfxr.models import devices
from wfxr.models.contract import WINDOW_PIXELS, Output, Reads, Request, days_ahead, filled_days

PROBED_LOGITS = 64
SCALARS = (bool, int, float, str)


@dataclass(frozen=True)
class Traits:
    """What a network may say of itself, in attributes of these names.

    They are read once, when the network is built, and are saved in its model file.

    Examples:
        >>> class Mine(torch.nn.Module):
        ...     history, halo = 3, 4
        >>> Traits.of(Mine()).history
        3
    """

    history: int = 5  # days that a forecaster reads
    leads: int = 1  # days ahead that it forecasts
    takes_unseen: bool = False  # whether a forecaster may be given unseen pixels
    focal: bool = True  # focal loss, or else cross-entropy
    halo: int | None = None  # pixels of context that make tiling exact; None for blended tiles
    cell: int = 1  # the stride of its coarsest level, if it has a halo
    always_samples: bool = False  # whether `sample(x, noise)` stands in for `forward`
    filled: int = 1  # days that it reconstructs at once
    context_days: int = 0  # days on which a joint network reads the features

    @classmethod
    def of(cls, network: nn.Module) -> Traits:
        stated = [f.name for f in fields(cls) if hasattr(network, f.name)]
        return cls(**{name: getattr(network, name) for name in stated})


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    """A `Predictor` of one network. Its subclasses differ in how a window becomes a tensor."""

    architecture: str
    settings: Mapping[str, Any]
    features: tuple[Feature, ...]
    network: nn.Module
    traits: Traits
    pixel_size: float | None = None
    calibration: tuple[tuple[float, float, float], ...] = ()  # for each output; see `calibrate`
    threshold: float = 0.5
    trained_on: Mapping[str, Any] = field(default_factory=dict)
    device: str | None = None  # that it predicts on; by default the first GPU, or else the CPU
    is_registered: bool = True  # whether its architecture and settings can build its network again

    role: ClassVar[str]  # as `wfxr.register` and model files name it
    fire_channels: ClassVar[int]  # that are counted with the features' when the network is built
    own_features: ClassVar[tuple[Feature, ...]] = ()  # that it is always trained with
    own_variables: ClassVar[tuple[str, ...]] = ("active_fire",)

    @property
    @abstractmethod
    def gives(self) -> tuple[Output, ...]: ...

    @abstractmethod
    def encode(self, history: Window) -> np.ndarray:
        """The network's input, from `window.history(self.reads.days)`."""

    @property
    def reads(self) -> Reads:
        names = dict.fromkeys([*self.own_variables, *(feature.name for feature in self.features)])
        return Reads(
            self.traits.history,
            tuple(names),
            self.features,
            self.traits.context_days or self.traits.history,
            self.traits.takes_unseen,
            pixel_size=self.pixel_size,
        )

    @property
    def channels(self) -> int:
        """The number of channels that its network is built with."""
        return sum(len(feature.channels) for feature in self.features) + self.fire_channels

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of what `encode` gives, before y and x."""
        return (self.channels,)

    @property
    def window_pixels(self) -> int:
        """The side of the windows that it is run on, unless it tiles exactly."""
        return WINDOW_PIXELS

    def longest_run(self, outputs: Sequence[Output]) -> int:
        """How many pixels past its network's view it can forecast fire."""
        return 0

    def receptive_field(self, outputs: Sequence[Output]) -> int:
        halo, cell = self.traits.halo, self.traits.cell
        return (WINDOW_PIXELS if halo is None else halo + cell - 1) + self.longest_run(outputs)

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        histories = [window.history(self.reads.days) for window in windows]
        x, noise = np.stack([self.encode(history) for history in histories]), None
        if request.member is not None or self.traits.always_samples:
            noise = np.stack([request.noise(each.days[-1], each.box) for each in histories])
        return self.probabilities(x, request.outputs, noise)

    def probabilities(
        self, x: np.ndarray, outputs: Sequence[Output], noise: np.ndarray | None = None
    ) -> np.ndarray:
        """The calibrated probabilities of a batch that is encoded already."""
        # A user's network gets the layout of a loader's batch, so that it may use `view`.
        laid_out = channels_last if is_built_in(type(self.network)) else Tensor.contiguous
        with self.running() as (stage, device):
            draws = None if noise is None else torch.as_tensor(noise, device=device)
            logits = stage.logits(laid_out(torch.as_tensor(x, device=device)), draws)
            return self.calibrate(logits[:, self.places(outputs)], outputs).cpu().numpy()

    def logits(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        """(batch, output, y, x). With `noise`, a network that can sample does so."""
        sample = getattr(self.network, "sample", None)
        logits = sample(x, noise) if sample and noise is not None else self.network(x)
        if logits.shape != (expected := (len(x), len(self.gives), *x.shape[-2:])):
            raise ModelError(
                f"{self.architecture} returned the shape {tuple(logits.shape)}, not {expected}."
            )
        return logits.float()

    def loss_weights(self, x: Tensor) -> Tensor | float:
        """Broadcastable to the logits. Weights that depend on the input alone leave the loss
        proper, and so the probabilities honest.
        """
        return 1.0

    def calibrate(self, logits: Tensor, outputs: Sequence[Output]) -> Tensor:
        """Beta calibration: the probability's logit is a log(p) - b log(1 - p) + c."""
        if self.calibration:
            a, b, c = logits.new_tensor(self.calibration)[self.places(outputs)].T[..., None, None]
            logits = a * logits + (b - a) * F.softplus(logits) + c
        return logits.sigmoid()

    def places(self, outputs: Sequence[Output]) -> list[int]:
        return [self.gives.index(output) for output in outputs]

    def probe(self) -> list[float]:
        """Some of the network's logits for an input of noise, which is the same in every release.

        They tell whether a network that wfxr did not write still computes what it did.
        """
        shape = 1, *self.input_shape, self.window_pixels, self.window_pixels
        x = 4 * uniform(np.arange(np.prod(shape))).reshape(shape) - 2
        with torch.random.fork_rng(devices=[]), replace(self, device="cpu").running() as (stage, _):
            torch.default_generator.manual_seed(0)
            logits = stage.logits(torch.from_numpy(x)).flatten().numpy()
        chosen = (uniform(1, np.arange(PROBED_LOGITS)) * len(logits)).astype(int)
        return np.nan_to_num(logits[chosen], posinf=0, neginf=0).tolist()

    def description(self) -> dict[str, Any]:
        """All that a model file keeps of the stage beside its weights."""
        if not self.is_registered:
            raise ModelError(
                f"wfxr cannot build {self.architecture} again. Save its state_dict and "
                "windows.save_statistics, and call as_model on those later. A reconstructor or an "
                "outlook network can be saved if its class and size are given to wfxr.register."
            )
        return {
            "role": self.role,
            "architecture": self.architecture,
            "settings": self.settings,
            "traits": asdict(self.traits),
            "features": [asdict(feature) for feature in self.features],
            "pixel_size": self.pixel_size,
            "calibration": self.calibration,
            "threshold": self.threshold,
            "trained_on": self.trained_on,
            "probe": None if is_built_in(type(self.network)) else self.probe(),
        }

    @contextmanager
    def running(self) -> Iterator[tuple[Self, str]]:
        """Yield the stage with its network ready to predict, and the device that it is on."""
        device = devices.resolve(self.device)
        placed = replace(self, network=devices.ready(self.network, device))
        precise = devices.full_precision() if device.startswith("cuda") else nullcontext()
        with devices.taking_turns(self.network), torch.inference_mode(), precise:
            yield placed, device


class Reconstructor(Stage):
    """The paper's Stage I: one day, as (channel, y, x)."""

    role, fire_channels = "reconstructor", 2

    @property
    def reads(self) -> Reads:
        return replace(super().reads, days=1, context_days=1, takes_unseen=True)

    @property
    def gives(self) -> tuple[Output, ...]:
        return filled_days(1)

    def encode(self, history: Window) -> np.ndarray:
        return encoding.encode_frames(self.features, history)[:, 0]


class Forecaster(Stage):
    """The paper's Stage II: several days, as (day, channel, y, x). Unseen reads as unburned."""

    role, fire_channels = "forecaster", 1

    @property
    def gives(self) -> tuple[Output, ...]:
        return days_ahead(self.traits.leads)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.traits.history, self.channels

    def encode(self, history: Window) -> np.ndarray:
        x = encoding.encode(self.features, history, spare=1)
        np.fmax(history["active_fire"], 0, out=x[-1])
        return x.swapaxes(0, 1)


class DailyJoint(Stage):
    """Both at once: each day's visible fire, each day's hidden mask, then each feature on the
    last `context_days`, as (channel, y, x).
    """

    role, fire_channels = "joint", 0
    own_variables: ClassVar[tuple[str, ...]] = ("active_fire", DETECTIONS)
    own_features: ClassVar[tuple[Feature, ...]] = (
        Feature("detection_time", "solar_time"),
        Feature("observed_until", "missed_overpasses"),
    )

    @property
    def gives(self) -> tuple[Output, ...]:
        return filled_days(self.traits.filled) + days_ahead(self.traits.leads)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (2 * self.traits.history + self.channels * self.reads.context_days,)

    def encode(self, history: Window) -> np.ndarray:
        fire = history["active_fire"]
        parts = [np.fmax(fire, 0), np.isnan(fire), self.context(history)]
        return np.concatenate(parts, dtype="float32")

    def context(self, history: Window) -> np.ndarray:
        recent = history.crop(days=history.days[-self.traits.context_days :])
        return encoding.encode(self.features, recent).reshape(-1, *history.box.shape)

    def loss_weights(self, x: Tensor) -> Tensor:
        """Tomorrow counts most, and large fires are kept from drowning small ones."""
        traits = self.traits
        outputs = x.new_tensor([0.4] * traits.filled + [1] + [0.15] * (traits.leads - 1))
        seen_fire = x[:, traits.history - traits.filled : traits.history].sum(dim=(1, 2, 3))
        return (outputs * (1 + seen_fire[:, None] / 30) ** -0.5)[..., None, None]


def is_built_in(network: Callable[..., nn.Module]) -> bool:
    """Whether a network's class is one of wfxr's own."""
    return network.__module__.startswith("wfxr.")


def layer_settings(network: nn.Module) -> list[Any]:
    """Each layer's class, and the numbers and texts that it holds, such as a dropout rate."""
    return [
        (type(layer).__name__, [item for item in vars(layer).items() if type(item[1]) in SCALARS])
        for layer in network.modules()
    ]


def channels_last(x: Tensor) -> Tensor:
    """The memory layout in which convolutions run fastest."""
    return x.movedim(-3, -1).contiguous().movedim(-1, -3)
