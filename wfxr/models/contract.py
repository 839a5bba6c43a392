"""What a model reads, what it gives, and how it is asked. All callers go by these alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

import numpy as np

from wfxr.cube import noise
from wfxr.cube.space.box import Box
from wfxr.cube.windows.features import Feature
from wfxr.cube.windows.window import Window

WINDOW_PIXELS = (
    64  # pixels: the size of training windows, and of the tiles that most networks run on
)


class Question(StrEnum):
    FILLED = "filled"  # did it burn on the day that lies `step` days before the last?
    DAY = "day"  # will fire be detected on the day that lies `step` days after the last?
    WITHIN = "within"  # will it have burned within `step` hours of the issue time?


class Output(NamedTuple):
    """One map of probabilities."""

    question: Question
    step: int


def filled_days(count: int) -> tuple[Output, ...]:
    return tuple(Output(Question.FILLED, age) for age in reversed(range(count)))


def days_ahead(count: int) -> tuple[Output, ...]:
    return tuple(Output(Question.DAY, lead + 1) for lead in range(count))


def horizons(hours: Sequence[int]) -> tuple[Output, ...]:
    return tuple(Output(Question.WITHIN, step) for step in hours)


def answering(question: Question, outputs: Sequence[Output]) -> tuple[Output, ...]:
    return tuple(output for output in outputs if output.question is question)


@dataclass(frozen=True)
class Reads:
    days: int
    variables: tuple[str, ...]  # those that a cube lacks are left out, unless a feature needs them
    features: tuple[Feature, ...] = ()
    context_days: int = 1  # the last days, on which it reads covariates
    takes_unseen: bool = True
    near_fire: bool = False  # whether it gives zero wherever no fire is within its reach
    by_fire: bool = False  # whether it reads the active fires, and gives each its own hazard
    pixel_size: float | None = None  # metres; None suits any


@dataclass(frozen=True)
class Request:
    outputs: tuple[Output, ...]
    area: Box | None = None  # the part of the window to answer for; by default, all
    seed: int = 0
    member: int | None = None  # draw this one of many possible histories

    def noise(self, day: int, box: Box) -> np.ndarray:
        """Two planes of uniform noise, fixed to the ground and the day."""
        rows, cols = np.arange(box.top, box.bottom)[:, None], np.arange(box.left, box.right)
        planes = np.arange(2)[:, None, None]
        return noise.uniform(self.seed, self.member or 0, day, planes, rows, cols)


class Predictor(Protocol):
    """A single network, a two-stage pipeline, and either of them tiled over a scene."""

    @property
    def reads(self) -> Reads: ...

    @property
    def gives(self) -> tuple[Output, ...]: ...

    def receptive_field(self, outputs: Sequence[Output]) -> int:
        """How many pixels away a value can change these outputs."""

    def predict(self, windows: Sequence[Window], request: Request) -> np.ndarray:
        """Probabilities as (window, output, y, x), from each window's issue time."""
