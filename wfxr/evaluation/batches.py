"""A batch of windows and its masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wfxr.cube.hiding import masks
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError
from wfxr.models.contract import TILE, Output, Predictor, Reads, Request


@dataclass
class Batch:
    windows: list[Window]
    days: int  # of history
    keys: tuple[int, int]

    def __post_init__(self) -> None:
        fire = np.stack([window["active_fire"] for window in self.windows])
        self.burning = fire == 1
        whole = [np.broadcast_to(w["trusted_until"] == 24, w.shape) for w in self.windows]
        self.known = np.isfinite(fire) & whole
        self.past = [window.history(self.days) for window in self.windows]
        self.shape = len(self.windows), self.days, TILE, TILE
        self.clean: dict[str, np.ndarray] = {}  # each forecaster's output with nothing hidden

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.keys, stream])

    @cached_property
    def block_order(self) -> np.ndarray:
        rng, frames = self.rng(1), range(self.shape[0] * self.days)
        return np.reshape([masks.block_order((TILE, TILE), 1, rng) for _ in frames], self.shape)

    def mask(self, kind: str, eta: float) -> np.ndarray:
        if kind == "pixel":
            return self.rng(0).random(self.shape, "float32") < eta
        if kind == "block":
            return self.block_order < eta
        if kind == "cloud":
            frames = range(self.shape[0] * self.days)
            return np.reshape(
                [masks.mask("cloud", eta, (*self.keys, n), (TILE, TILE)) for n in frames],
                self.shape,
            )
        if kind == "last_day":
            return np.broadcast_to(
                np.arange(self.days)[:, None, None] == self.days - 1, self.shape
            ) & (eta > 0)
        raise InputError(f"The kind of mask is pixel, block, cloud or last_day, not {kind!r}.")


@dataclass(frozen=True)
class Remembered:
    """A `Predictor` for one batch under one mask, which several pipelines can share."""

    stage: Predictor
    answers: dict[float, np.ndarray] = field(default_factory=dict)

    @property
    def reads(self) -> Reads:
        return self.stage.reads

    @property
    def gives(self) -> tuple[Output, ...]:
        return self.stage.gives

    def receptive_field(self, outputs: Sequence[Output]) -> int:
        return self.stage.receptive_field(outputs)

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        if (issued := windows[0].issued) not in self.answers:
            self.answers[issued] = self.stage.predict(
                windows, Request(self.gives, seed=request.seed)
            )
        return self.answers[issued][:, [self.gives.index(output) for output in request.outputs]]
