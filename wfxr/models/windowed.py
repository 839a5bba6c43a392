"""Stages for users' own networks, which read what a `WindowDataset` or `OutlookDataset` gives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.windows import features as encoding
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError
from wfxr.models import outlook_inputs
from wfxr.models.contract import WINDOW_PIXELS, Output, Reads, horizons
from wfxr.models.gated import CELL
from wfxr.models.outlook_inputs import COUNT
from wfxr.models.stage import Forecaster, Stage

OUTLOOK_DAYS = 7  # that hold the channels' ten steps of twelve hours, at any hour and longitude


class WindowForecaster(Forecaster):
    """A forecaster whose last two channels on each day are visibility and visible fire."""

    fire_channels = 2

    @property
    def reads(self) -> Reads:
        return replace(super().reads, takes_unseen=True)

    def encode(self, history: Window) -> np.ndarray:
        return encoding.encode_frames(self.features, history).swapaxes(0, 1)


class WindowOutlook(Stage):
    """Any network from the outlook's channels, and the last day's features, to logits by horizon.

    It is run on windows of the size that it was trained on, wherever they hold a front.
    """

    role, fire_channels = "outlook", COUNT
    own_variables = outlook_inputs.VARIABLES
    knows_towns = False  # it reads them as channels, and nothing is built in

    @property
    def reads(self) -> Reads:
        reads = replace(super().reads, days=OUTLOOK_DAYS, context_days=1)
        return replace(reads, takes_unseen=True, by_fire=True)

    @property
    def gives(self) -> tuple[Output, ...]:
        return horizons(HORIZONS)

    @property
    def window_pixels(self) -> int:
        return self.trained_on.get("recipe", {}).get("window", WINDOW_PIXELS)

    def longest_run(self, outputs: Sequence[Output]) -> int:
        return self.window_pixels

    def encode(self, history: Window) -> np.ndarray:
        x = outlook_inputs.encode(history, spare=self.channels - COUNT)
        x[COUNT:] = encoding.encode(self.features, history.crop(days=history.days[-1:]))[:, 0]
        return x

    def calibrate(self, logits: Tensor, outputs: Sequence[Output]) -> Tensor:
        """No horizon falls below an earlier one, before or after its own calibration.

        Daily maps have no target for 12 hours. That logit is then untrained, and raises no other.
        """
        if not self.trained_on.get("had_rows", True):
            logits = logits.clone()
            logits[:, 0].clamp_(max=logits[:, 1])
        return super().calibrate(logits.cummax(dim=-3).values, outputs).cummax(dim=-3).values

    def share_kept(self, pixels: np.ndarray) -> np.ndarray:
        """A fire of any size keeps all the hazard that the network gives it."""
        return np.ones(len(pixels))

    def from_hazard(self, hazard: np.ndarray, outputs: Sequence[Output]) -> np.ndarray:
        return -np.expm1(-hazard)


def check_outlook_size(size: int) -> None:
    """The outlook's channels say by cell which ground was scanned."""
    if size % CELL:
        raise InputError(f"An outlook's window must be a multiple of {CELL} pixels, not {size}.")
