"""A `WindowDataset`'s windows as one stage learns from them: issued, occluded and encoded."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import Dataset

from wfxr.cube.variables import OVERPASSES
from wfxr.cube.windows.window import Window
from wfxr.models.contract import Question, Request, answering
from wfxr.models.pipeline import fill_last
from wfxr.models.stage import Stage
from wfxr.sources.firms.wildfires import DetectedFire
from wfxr.training import augment, occlusion
from wfxr.training.dataset import WindowDataset
from wfxr.training.targets import targets
from wfxr.training.windows import Windows

TRIES = 4  # to draw a window whose future is known
OUTLOOKS = 0.5  # the share of samples that are issued within a day, if a model gives outlooks
RECOVERED = 0.75  # the share of samples that a reconstructor, if there is one, has filled in
# What FIRMS files give and other cubes lack.
FROM_POINTS = (*(n for pair in OVERPASSES.values() for n in pair), "satellite_count", "burn_day")


@dataclass(frozen=True, eq=False)
class Samples(Dataset):
    """An endless series of (input, target). Sample n follows from `seed` and n alone, so neither
    loader workers nor a restart can repeat or drop one. A target is NaN where it is not scored.
    """

    windows: Windows
    stage: Stage
    seed: int
    augment: bool = True
    reconstructor: Stage | None = None  # fills in masked windows, for a forecaster to learn from

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker needs no network, which may be on a GPU or defined in a notebook."""
        return vars(self) | {"stage": replace(self.stage, network=nn.Identity())}

    @cached_property
    def dataset(self) -> WindowDataset:
        return WindowDataset(self.windows, statistics=self.stage.features, augment=self.augment)

    def window_of(self, number: int) -> int:
        """Each pass takes every window once, in a new order."""
        passes, place = divmod(number, len(self.windows))
        return int(_order(self.seed, passes, len(self.windows))[place])

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, number])
        window, filled = self.window_of(number), len(answering(Question.FILLED, self.stage.gives))
        for _ in range(TRIES):
            shown, target = self.draw(window, rng)
            if len(target) == filled or np.isfinite(target[filled:]).any():
                break
            window = int(rng.integers(len(self.windows)))
        return self.stage.encode(shown), target

    def draw(self, window: int, rng: np.random.Generator) -> tuple[Window, np.ndarray]:
        """What the model is shown, and its targets."""
        stage = self.stage
        hour = self._issue_hour(window, rng)
        bare = hour == 0 and rng.random() < 0.6  # as a cube that was not made from points
        truth = self._read(window, hour, 0.85 if bare else 0.5, rng)
        shown = truth.history(stage.reads.days)
        if answering(Question.FILLED, stage.gives):
            forecasts = answering(Question.DAY, stage.gives)
            shown = (
                _degraded(shown, bare, rng) if forecasts else occlusion.as_in_the_paper(shown, rng)
            )
        elif self.reconstructor and rng.random() < RECOVERED:
            masked = occlusion.of_one_kind(
                shown, rng.choice(["pixel", "block"]), rng.integers(1, 9) / 10, rng
            )
            (filled,) = fill_last(self.reconstructor, [masked], stage.reads.days, Request(()))
            shown = masked.assign(active_fire=filled)
        return shown, targets(stage.gives, truth, shown)

    def _issue_hour(self, window: int, rng: np.random.Generator) -> float:
        """Midnight UTC for a forecast. An outlook is most often issued about 06:00 or 18:00."""
        fire = self.windows.fire(window)
        if not answering(Question.WITHIN, self.stage.gives) or "night_time" not in fire.variables:
            return 0
        trusted = fire.hours_trusted[self.windows.day(window)]
        if rng.random() > OUTLOOKS and trusted == 24:
            return 0
        longitude, _ = fire.grid.lonlat(0, 0)
        solar = rng.normal(6, 1) if rng.random() < 0.75 else rng.uniform(0, 12)
        later = 12 * rng.integers(2) if trusted == 24 else 0
        return max(round(60 * ((solar - longitude / 15) % 12 + later)), 1) / 60

    def _read(self, window: int, hour: float, single: float, rng: np.random.Generator) -> Window:
        windows, fire, shift = self.windows, self.windows.fire(window), self.dataset.shift(rng)
        if not self.augment:
            return windows.read(window, shift, hour)
        if isinstance(fire, DetectedFire):
            satellites = augment.some_satellites(fire.at_work[windows.day(window)], single, rng)
            truth = augment.redraw(fire, *windows.place(window, shift, hour), satellites, rng)
        else:
            truth, _, _ = self.dataset.turned(windows.read(window, shift, hour), rng)
        return augment.with_wind_errors(truth, rng)


def _degraded(history: Window, bare: bool, rng: np.random.Generator) -> Window:
    """A history with the holes and wants that a joint model must cope with."""
    midnight = history.issued % 24 == 0
    if midnight and "detection_time" in history and rng.random() < 0.12:
        history = history.cut_off(rng.uniform(0, 24))
    if rng.random() < (1 if bare else 0.4 if midnight else 0.1):
        history = occlusion.of_every_kind(history, rng)
    if rng.random() < 0.1:  # a short history
        recent = (
            history.days[rng.integers(1, len(history.days)) :] if len(history.days) > 1 else None
        )
        history = history.drop("burn_day").crop(days=recent).crop(days=history.days)
    if bare:
        history = history.drop(*FROM_POINTS)
    if rng.random() < (0.85 if bare else 0.05):
        history = history.drop("frp")
    return history.drop("detection_time") if bare and rng.random() < 0.1 else history


@lru_cache(maxsize=4)
def _order(seed: int, passes: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, passes, 1]).permutation(length)
