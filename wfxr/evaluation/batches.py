"""A batch of windows, its masks, and networks run on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfxr.cube import masks
from wfxr.cube.crops import HISTORY
from wfxr.cube.features import Arrays
from wfxr.errors import InputError
from wfxr.models.stage import TILE, Stage


@dataclass
class Batch:
    windows: list[dict[str, np.ndarray]]
    days: int  # of history
    keys: tuple[int, int]

    def __post_init__(self) -> None:
        fire = np.stack([window["active_fire"] for window in self.windows])
        self.burning = fire == 1
        self.known = np.isfinite(fire) & np.stack([window["whole"] for window in self.windows])
        self.past = [{name: a[: self.days] for name, a in w.items()} for w in self.windows]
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


def run_stage(stage: Stage, pasts: Sequence[Arrays]) -> np.ndarray:
    days = stage.traits.history
    return stage.predict(
        np.stack([stage.encode({k: a[-days:] for k, a in p.items()}) for p in pasts])
    )


def fill_frames(stage: Stage, pasts: Sequence[Arrays], batch: Batch) -> np.ndarray:
    """The last five days, each on its own."""
    days = range(batch.days - HISTORY, batch.days)
    frames = [{k: a[: day + 1][-1:] for k, a in past.items()} for past in pasts for day in days]
    x = np.stack([stage.encode(frame) for frame in frames])
    noise = (
        batch.rng(2).random((len(x), 2, TILE, TILE), "float32")
        if stage.traits.always_samples
        else None
    )
    return stage.predict(x, noise).reshape(len(pasts), HISTORY, TILE, TILE)


def filled_in(past: Arrays, guess: np.ndarray) -> Arrays:
    fire = past["active_fire"].copy()
    np.copyto(fire[-len(guess) :], guess, where=np.isnan(fire[-len(guess) :]))
    return {**past, "active_fire": fire}
