"""Windows as one stage learns from them: turned, occluded and encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import Dataset

from wfxr.cube.fire import LazyCube
from wfxr.cube.variables import DETECTIONS
from wfxr.cube.windows.window import Window
from wfxr.models.contract import Question, Request, answering
from wfxr.models.pipeline import fill_last
from wfxr.models.stage import Stage
from wfxr.training import augment, occlusion
from wfxr.training.targets import targets
from wfxr.training.windows import Windows

TRIES = 4  # to draw a window whose future is known
RECOVERED_SHARE = 0.75  # of samples that a reconstructor, if there is one, has filled in


class StageSamples(Dataset):
    """An endless series of (input, target). Sample n follows from a seed and n alone, so neither
    loader workers nor a restart can repeat or drop one. A target is NaN where it is not scored.
    """

    stage: Stage

    def sample(self, number: int) -> tuple[Window, np.ndarray]:
        """What the model is shown, and its targets."""
        raise NotImplementedError

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        shown, target = self.sample(number)
        return self.stage.encode(shown), target

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker needs no network, which may be on a GPU or defined in a notebook."""
        return vars(self) | {"stage": replace(self.stage, network=nn.Identity())}


@dataclass(frozen=True, eq=False)
class Samples(StageSamples):
    """The samples of a stage that reconstructs or forecasts whole days."""

    windows: Windows
    stage: Stage
    seed: int
    augment: bool = True
    reconstructor: Stage | None = None  # fills in masked windows, for a forecaster to learn from
    mask: occlusion.Masker | None = None  # by default, a reconstructor's windows get the paper's
    regrid: bool = True  # whether `augment` also grids rows afresh, and puts errors in the wind

    def window_of(self, number: int) -> int:
        """The window of a sample. Each pass takes every window once, in a new order."""
        passes, place = divmod(number, len(self.windows))
        return int(_order(self.seed, passes, len(self.windows))[place])

    def sample(self, number: int) -> tuple[Window, np.ndarray]:
        rng = np.random.default_rng([self.seed, number])
        window, filled = self.window_of(number), len(answering(Question.FILLED, self.stage.gives))
        for _ in range(TRIES):
            shown, target = self.draw(window, rng)
            if len(target) == filled or np.isfinite(target[filled:]).any():
                break
            window = int(rng.integers(len(self.windows)))
        return shown, target

    def draw(self, window: int, rng: np.random.Generator) -> tuple[Window, np.ndarray]:
        """A sample of one window."""
        stage = self.stage
        as_maps = rng.random() < 0.7  # as a cube that was not made from rows
        truth = self._read(window, 0.85 if as_maps else 0.5, rng)
        shown = truth.history(stage.reads.days)
        if stage.role == "joint":
            shown = _degraded(shown, as_maps, rng)
        elif self.mask or stage.role == "reconstructor":
            shown = (self.mask or occlusion.as_in_the_paper)(shown, rng=rng)
        elif self.reconstructor and rng.random() < RECOVERED_SHARE:
            kind, eta = rng.choice(["pixel", "block"]), rng.integers(1, 9) / 10
            masked = occlusion.of_one_kind(shown, kind, eta, rng)
            (filled,) = fill_last(self.reconstructor, [masked], stage.reads.days, Request(()))
            shown = masked.assign(active_fire=filled)
        return shown, targets(stage.gives, truth, shown)

    def _read(self, window: int, single: float, rng: np.random.Generator) -> Window:
        """`single` is the probability that one satellite's rows alone are shown."""
        windows, fire = self.windows, self.windows.fire(window)
        if not self.augment:
            return windows.read(window)
        shift = windows.random_shift(rng)
        if self.regrid and (fire.has_table or DETECTIONS in windows.variables):
            days, box, issued = windows.place(window, shift)
            redraw = augment.Redrawing.random(box, rng, fire)
            names = [*windows.variables, DETECTIONS, "trusted_until", "satellites_at_work"]
            truth = fire.window(names, days, redraw.needs, issued)
            truth = redraw(augment.with_some_satellites(truth, single, rng))
        else:
            truth = windows.read(window, shift)
            truth = augment.Turn.random(truth, rng).of(truth)
        return augment.with_wind_errors(truth, rng) if self.regrid else truth


def training_windows(
    fires: Sequence[LazyCube], stage: Stage, size: int, first: Stage | None = None, **layout: Any
) -> Windows:
    """The windows that a stage learns from. `layout` is their `placement` and `overlap`."""
    names = [*stage.reads.variables, *(first.reads.variables if first else ())]
    history, leads = stage.reads.days, len(answering(Question.DAY, stage.gives))
    windows = Windows(fires, names, history=history, leads=leads, size=size, **layout)
    return windows.to_learn_from(near_fire=stage.reads.near_fire)


def _degraded(history: Window, as_maps: bool, rng: np.random.Generator) -> Window:
    """A training window with random masks and missing inputs."""
    if "detection_time" in history and rng.random() < 0.12:
        history = history.cut_off(history.issued - rng.uniform(0, 24))
    if rng.random() < (1 if as_maps else 0.4):
        history = occlusion.of_every_kind(history, rng)
    if rng.random() < 0.1 and len(history.days) > 1:
        history = augment.cold_start(history, int(rng.integers(1, len(history.days))))
    if as_maps:
        history = augment.as_daily_maps(history)
    if rng.random() < (0.85 if as_maps else 0.05):
        history = augment.without_power(history)
    return augment.without_times(history) if as_maps and rng.random() < 0.1 else history


@lru_cache(maxsize=4)
def _order(seed: int, passes: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, passes, 1]).permutation(length)
